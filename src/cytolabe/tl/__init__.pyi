from ._map_to_atlas import map_to_atlas as map_to_atlas
from ._project_genes import project_genes as project_genes
