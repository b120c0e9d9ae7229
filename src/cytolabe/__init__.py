"""Map single cells onto spatial atlases and fuse their modalities, with honest uncertainty."""

import lazy_loader

__version__ = "0.2.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
