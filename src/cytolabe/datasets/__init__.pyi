from ._fly_embryo import fly_embryo as fly_embryo
from ._simulated_embryo import simulated_embryo as simulated_embryo
from ._three_assays import three_assays as three_assays
