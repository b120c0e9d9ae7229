from ._contributions import contributions as contributions
from ._covariance import covariance as covariance
from ._likely_sites import likely_sites as likely_sites
from ._loadings import loadings as loadings
from ._plan import plan as plan
from ._predictive_level import predictive_level as predictive_level
from ._similar_genes import similar_genes as similar_genes
