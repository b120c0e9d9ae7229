"""Peers' calls. Each takes cells from `with_components` and sites, and returns a cells x sites plan."""

import contextlib
import io
from functools import partial
from unittest.mock import patch

import anndata as ad
import numpy as np
from anndata import AnnData
from scipy.stats import zscore


def novosparc(cells: AnnData, sites: AnnData, *, alpha: float, epsilon: float, neighbors: int) -> np.ndarray:
    """Each marker is first brought to a peak of 1 on both sides, as in its atlas."""
    import novosparc

    # Its own limits, a change of 1e-9 or 1,000 steps, are too slow for hundreds of runs.
    solver = novosparc.rc._GWadjusted
    sooner = partial(
        solver.gromov_wasserstein_adjusted_norm, tol=1e-6 if sites.n_vars else 1e-9, max_iter=200
    )
    markers = cells[:, sites.var_names].copy() if sites.n_vars else cells[:, :1].copy()
    markers.X = markers.X / np.maximum(markers.X.max(axis=0), 1e-9)
    tissue = novosparc.cm.Tissue(markers, sites.obsm["spatial"])
    with (
        contextlib.redirect_stdout(io.StringIO()),
        patch.object(solver, "gromov_wasserstein_adjusted_norm", sooner),
    ):
        site_neighbors = 3 if sites.obsm["spatial"].shape[1] == 1 else 7
        tissue.setup_smooth_costs(cells.obsm["X_pca"], neighbors, site_neighbors, verbose=False)
        if sites.n_vars:
            tissue.setup_linear_cost(np.arange(sites.n_vars), sites.X / sites.X.max(axis=0))
        tissue.reconstruct(alpha_linear=alpha if sites.n_vars else 0, epsilon=epsilon, verbose=False)
    return tissue.gw


def moscot(cells: AnnData, sites: AnnData, *, alpha: float, epsilon: float) -> np.ndarray:
    """Its fused problem on standardised markers; `alpha` is the weight of the structure."""
    from moscot.problems.generic import FGWProblem, GWProblem

    def side(adata: AnnData, points: np.ndarray, name: str) -> AnnData:
        padded = np.pad(points, [(0, 0), (0, 30 - points.shape[1])]).astype(np.float32)
        values = zscore(adata[:, sites.var_names].X) if sites.n_vars else np.zeros((len(points), 1))
        return AnnData(values, obs={"side": [name] * len(points)}, obsm={"points": padded})

    both = ad.concat(
        [side(cells, cells.obsm["X_pca"], "a"), side(sites, sites.obsm["spatial"], "b")], index_unique="-"
    )
    both.obs["side"] = both.obs["side"].astype("category")
    with contextlib.redirect_stdout(io.StringIO()):
        if sites.n_vars:
            problem = FGWProblem(both).prepare(
                "side", joint_attr={"attr": "X"}, x_attr="points", y_attr="points"
            )
            problem = problem.solve(alpha=alpha, epsilon=epsilon)
        else:
            problem = GWProblem(both).prepare("side", x_attr="points", y_attr="points").solve(epsilon=epsilon)
    return np.asarray(next(iter(problem.solutions.values())).transport_matrix)


def settings_to_try(peer: str, tissue: str) -> list[partial]:
    """Noise-free cells favour cold plans, and real ones warm plans."""
    if peer == "moscot":
        grid = [(0.2, 0.1), (0.2, 0.01), (0.5, 0.1), (0.5, 0.02)]
        return [partial(moscot, alpha=alpha, epsilon=epsilon) for alpha, epsilon in grid]
    own = [(0.1, 1e-3), (0.3, 1e-3), (0.5, 2e-3)] if tissue == "bdtnp" else [(0.5, 3e-2)]
    grid = [*own, (0.2, 3e-3), (0.5, 1e-2), (0.8, 5e-3)]
    return [partial(novosparc, alpha=alpha, epsilon=epsilon, neighbors=10) for alpha, epsilon in grid]
