"""The type of a block of rows."""

from typing import TypeAlias

import numpy as np
from scipy import sparse

Block: TypeAlias = np.ndarray | sparse.csr_array
