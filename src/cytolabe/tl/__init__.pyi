from ._fuse_modalities import fuse_modalities as fuse_modalities
from ._map_to_atlas import map_to_atlas as map_to_atlas
from ._predict_modality import predict_modality as predict_modality
from ._project_genes import project_genes as project_genes
