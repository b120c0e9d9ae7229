"""A simulated embryo."""

import numpy as np
import pandas as pd
from anndata import AnnData, concat
from mudata import MuData
from scipy import sparse
from scipy.special import expit

from .._runtime.threads import split
from ._modalities import combine

_SEMI_AXES = np.array([200.0, 72.0, 75.0])  # in micrometres
_PATTERNS = ("gap", "pair_rule", "dv", "gap", "patch", "dv")
_BACKGROUND = 0.03
_PROTEIN_BACKGROUND = 0.15
_PROTEIN_COUNTS = 30
_GAMMA_SHAPE = 10.0  # of the cell-to-cell variation that is not counting noise


def simulated_embryo(
    n_cells: int = 1500,
    *,
    n_sites: int = 3000,
    n_markers: int = 60,
    n_genes: int = 400,
    depth: float = 2000,
    n_proteins: int = 0,
    rng: int | np.random.Generator | None = 0,
) -> tuple[AnnData | MuData, AnnData]:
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
    n_proteins
        Adds an assay of this many proteins (`protein1`, ...), all of them in the atlas too. The cells are
        then a MuData of `rna` and `protein`.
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
    # A gene without a pattern is the same share of the counts everywhere, or normalising would give it one.
    is_flat = (kinds == "flat").to_numpy()
    output = abundance[~is_flat] @ patterns[~is_flat]
    relative_output = output / output.mean()
    abundance *= depth / (abundance @ patterns.mean(axis=1))
    origin = generator.integers(n_sites, size=n_cells)
    size = generator.lognormal(0, 0.35, n_cells)
    rates = patterns.T * abundance
    rates[:, is_flat] *= relative_output[:, None]
    counts = _counts(rates, origin, size, generator)

    site_names = np.array([f"site{site}" for site in range(n_sites)], object)
    layers = pd.cut(around, [0, 0.25, 0.7, 1], labels=["mesoderm", "neuroectoderm", "dorsal ectoderm"])
    atlas = AnnData(
        _measured(patterns[:n_markers].T, generator),
        obs=pd.DataFrame({"germ_layer": layers}, index=site_names),
        var=pd.DataFrame(index=names[:n_markers]),
        obsm={"spatial": coordinates},
    )
    adata = AnnData(
        counts,
        obs=pd.DataFrame(
            {"true_site": pd.Categorical(site_names[origin])},
            index=[f"cell{cell}" for cell in range(n_cells)],
        ),
        var=pd.DataFrame({"pattern": pd.Categorical(kinds)}, index=names),
        obsm={"true_position": coordinates[origin]},
        varm={"true_pattern": patterns},
    )
    if not n_proteins:
        return adata, atlas
    proteins = pd.DataFrame(index=[f"protein{protein + 1}" for protein in range(n_proteins)])
    levels = np.column_stack(
        [
            _PROTEIN_BACKGROUND + _pattern(kind, along, around, generator)
            for kind in np.resize(_PATTERNS, n_proteins)
        ]
    )
    counts = _counts(_PROTEIN_COUNTS * levels, origin, generator.lognormal(0, 0.35, n_cells), generator)
    mdata = combine({"rna": adata, "protein": AnnData(counts, obs=adata.obs[[]], var=proteins)})
    mdata.obs["true_site"] = adata.obs["true_site"]
    mdata.obsm["true_position"] = adata.obsm["true_position"]
    stained = AnnData(_measured(levels, generator), obs=atlas.obs[[]], var=proteins)
    return mdata, concat([atlas, stained], axis=1, merge="first")


def _counts(
    rates: np.ndarray, origin: np.ndarray, size: np.ndarray, rng: np.random.Generator
) -> sparse.csr_matrix:
    """Cells of these sizes, drawn from the rates at their sites of origin."""
    means = (rates[origin[cells]] * size[cells, None] for cells in split(len(origin), 4096))
    blocks = (rng.negative_binomial(_GAMMA_SHAPE, _GAMMA_SHAPE / (_GAMMA_SHAPE + each)) for each in means)
    return sparse.vstack([sparse.csr_matrix(block, dtype=np.float32) for block in blocks], format="csr")


def _measured(levels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return (levels * rng.lognormal(0, 0.1, levels.shape)).astype(np.float32, order="C")


def _half_ellipsoid(n_sites: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Even sites: how far each is from anterior to posterior and from ventral to dorsal, and its place."""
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
