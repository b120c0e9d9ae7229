from ._contributions import contributions as contributions
from ._covariance import covariance as covariance
from ._loadings import loadings as loadings
from ._plan import plan as plan
from ._predictive_level import predictive_level as predictive_level
