"""Compile loops with Numba."""

import numba

# Infinities stay meaningful: a site of zero density has potential -inf.
compiled = numba.njit(
    cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract", "nsz", "nnan"}
)
