from ._cell_location import cell_location as cell_location
from ._marker_fit import marker_fit as marker_fit
from ._temperature import temperature as temperature
from ._virtual_embryo import virtual_embryo as virtual_embryo
