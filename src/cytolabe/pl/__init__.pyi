from ._cell_location import cell_location as cell_location
from ._contributions import contributions as contributions
from ._ellipses import ellipses as ellipses
from ._fusion_steps import fusion_steps as fusion_steps
from ._marker_fit import marker_fit as marker_fit
from ._measurements import measurements as measurements
from ._temperature import temperature as temperature
from ._virtual_embryo import virtual_embryo as virtual_embryo
