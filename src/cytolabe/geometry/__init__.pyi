from ._mask import from_mask as from_mask
from ._points import from_points as from_points
from ._shapes import disc as disc
from ._shapes import ellipsoid as ellipsoid
from ._shapes import grid as grid
from ._shapes import line as line
from ._shapes import sphere as sphere
