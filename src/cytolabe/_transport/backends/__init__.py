"""Where a plan's passes over cells x sites run.

`exact` visits every pair, `sampled` a sample of a large plan's, and `stored` reads a solve's kernel again.
The solver's own pass runs in `kernel`, `sampled_kernel` or `cuda`. `dask` does both on a cluster.
"""
