"""What one assay says of each cell."""

from .embedding import Readings as Readings
