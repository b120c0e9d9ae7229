from ._read_atlas import read_atlas as read_atlas
from ._write_explorer import write_explorer as write_explorer
