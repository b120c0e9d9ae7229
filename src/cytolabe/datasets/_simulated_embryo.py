"""A simulated embryo."""

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse
from scipy.special import expit

from ..transport.threads import split

_SEMI_AXES = np.array([200.0, 72.0, 75.0])  # in micrometres
_PATTERNS = ("gap", "pair_rule", "dv", "gap", "patch", "dv")
_BACKGROUND = 0.03
_GAMMA_SHAPE = 10.0  # of the cell-to-cell variation that is not counting noise


def simulated_embryo(
    n_cells: int = 1500,
    *,
    n_sites: int = 3000,
    n_markers: int = 60,
    n_genes: int = 400,
    depth: float = 2000,
    rng: int | np.random.Generator | None = 0,
) -> tuple[AnnData, AnnData]:
    """Simulate half a blastoderm, an atlas of its markers, and cells dissociated from it.

    Genes form broad bands along the long axis (`gap1`, ...), seven stripes (`pair_rule1`, ...), dorsoventral
    bands (`dv1`, ...) or patches (`patch1`, ...). Half of those that are not markers have no pattern
    (`flat1`, ...). Counts are negative binomial, and cells differ in depth.

    Parameters
    ----------
    n_cells, n_sites
        The numbers of cells and of sites. Each cell comes from a random site.
    n_markers, n_genes
        The genes in the atlas, and in the cells.
    depth
        About the counts in a typical cell.
    rng
        The seed.

    Returns
    -------
    adata
        Counts, with the truth: `obs["true_site"]`, `obsm["true_position"]`, `var["pattern"]`, and
        `varm["true_pattern"]` (genes by sites).
    atlas
        Noisy intensities of the markers. In `obsm["spatial"]`, x runs from anterior to posterior and z from
        ventral to dorsal. `obs["germ_layer"]` labels three dorsoventral territories.

    Examples
    --------
    >>> import cytolabe as cyl
    >>> adata, atlas = cyl.datasets.simulated_embryo()
    >>> adata.shape, atlas.shape
    ((1500, 400), (3000, 60))
    """
    if min(n_cells, n_sites, n_markers) < 1 or n_genes < n_markers or depth <= 0:
        raise ValueError("Every size and `depth` must be positive, and `n_genes` at least `n_markers`.")
    generator = np.random.default_rng(rng)
    along, around, coordinates = _half_ellipsoid(n_sites)
    kinds = pd.Series([_PATTERNS[gene % len(_PATTERNS)] for gene in range(n_genes)])
    kinds[n_markers + (n_genes - n_markers) // 2 :] = "flat"
    names = list(kinds + (kinds.groupby(kinds).cumcount() + 1).astype(str))
    patterns = np.array(
        [_BACKGROUND + _pattern(kind, along, around, generator) for kind in kinds], np.float32
    )

    abundance = generator.lognormal(0, 0.7, n_genes)
    abundance *= depth / (abundance @ patterns.mean(axis=1))
    origin, size = generator.integers(n_sites, size=n_cells), generator.lognormal(0, 0.35, n_cells)
    blocks = []
    for cells in split(n_cells, 4096):
        means = patterns[:, origin[cells]].T * abundance * size[cells, None]
        counts = generator.negative_binomial(_GAMMA_SHAPE, _GAMMA_SHAPE / (_GAMMA_SHAPE + means))
        blocks.append(sparse.csr_matrix(counts, dtype=np.float32))

    site_names = np.array([f"site{site}" for site in range(n_sites)], object)
    layers = pd.cut(around, [0, 0.25, 0.7, 1], labels=["mesoderm", "neuroectoderm", "dorsal ectoderm"])
    atlas = AnnData(
        patterns[:n_markers].T * generator.lognormal(0, 0.1, (n_sites, n_markers)).astype(np.float32),
        obs=pd.DataFrame({"germ_layer": layers}, index=site_names),
        var=pd.DataFrame(index=names[:n_markers]),
        obsm={"spatial": coordinates},
    )
    adata = AnnData(
        sparse.vstack(blocks, format="csr"),
        obs=pd.DataFrame(
            {"true_site": pd.Categorical(site_names[origin])},
            index=[f"cell{cell}" for cell in range(n_cells)],
        ),
        var=pd.DataFrame({"pattern": pd.Categorical(kinds)}, index=names),
        obsm={"true_position": coordinates[origin]},
        varm={"true_pattern": patterns},
    )
    return adata, atlas


def _half_ellipsoid(n_sites: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Evenly spread sites: each one's way from anterior to posterior, from ventral to dorsal, and its place."""
    polar = np.linspace(0, np.pi, 1000)
    area = np.cumsum(np.sin(polar) * np.hypot(_SEMI_AXES[0] * np.sin(polar), _SEMI_AXES[2] * np.cos(polar)))
    rank = np.arange(n_sites) + 0.5
    polar = np.interp(rank / n_sites, area / area[-1], polar)
    around = rank * (np.sqrt(5) - 1) / 2 % 1  # a golden-ratio lattice
    unit = np.column_stack(
        [-np.cos(polar), np.sin(polar) * np.sin(np.pi * around), -np.sin(polar) * np.cos(np.pi * around)]
    )
    return (unit[:, 0] + 1) / 2, around, unit * _SEMI_AXES


def _pattern(kind: str, along: np.ndarray, around: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    def band(position: np.ndarray, half_width: float) -> np.ndarray:
        return expit((half_width - np.abs(position - rng.uniform())) / (0.2 * half_width))

    if kind == "gap":
        return band(along, rng.uniform(0.05, 0.15))
    if kind == "dv":
        return band(around, rng.uniform(0.1, 0.3))
    if kind == "patch":
        return band(along, rng.uniform(0.1, 0.25)) * band(around, rng.uniform(0.2, 0.4))
    if kind == "pair_rule":
        stripes = rng.uniform(0.24, 0.32) + 0.08 * np.arange(7)
        bent = along + 0.06 * (around - 0.5) * (along - 0.55)  # stripes splay toward the belly
        return np.exp(-0.5 * ((bent[:, None] - stripes) / 0.013) ** 2).sum(axis=1)
    return np.full(len(along), 0.3)
