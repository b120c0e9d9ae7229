"""One modality's matrix."""

from .source import Source

Modality = Source
