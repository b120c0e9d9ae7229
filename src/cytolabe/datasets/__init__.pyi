from ._fly_embryo import fly_embryo as fly_embryo
from ._intestine import intestine as intestine
from ._simulated_embryo import simulated_embryo as simulated_embryo
from ._snare_cortex import snare_cortex as snare_cortex
from ._teaseq_pbmc import teaseq_pbmc as teaseq_pbmc
from ._three_assays import three_assays as three_assays
from ._xenium_brain import xenium_brain as xenium_brain
