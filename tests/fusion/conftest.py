import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from mudata import MuData
from scipy import sparse


def _simulate(n_cells=600, seed=0):
    """Four cell types. RNA cannot tell the last two apart; protein can."""
    biology = np.random.default_rng(0)
    rng = np.random.default_rng(seed + 1)
    types = rng.integers(4, size=n_cells)
    activity = rng.normal(size=(n_cells, 2))
    counts = {}
    for name, width, depth, groups in (("rna", 400, 600, np.minimum(types, 2)), ("adt", 20, 900, types)):
        logs = biology.normal(size=width) + 0.8 * biology.normal(size=(4, width))[groups]
        rates = np.exp(logs + 0.3 * activity @ biology.normal(size=(2, width)))
        rates *= depth * rng.lognormal(0, 0.4, (n_cells, 1)) / rates.sum(axis=1, keepdims=True)
        counts[name] = rng.poisson(rates).astype(np.float32)
    return counts, types


def _bundle(matrices, **obs):
    modalities = {}
    for name, matrix in matrices.items():
        adata = matrix if isinstance(matrix, AnnData) else AnnData(matrix)
        if adata is not matrix:
            adata.var_names = [f"{name}{column}" for column in range(adata.n_vars)]
        modalities[name] = adata
    mdata = MuData(modalities)
    for column, values in obs.items():
        mdata.obs[column] = pd.Categorical(values)
    return mdata


@pytest.fixture(scope="session")
def simulate():
    return _simulate


@pytest.fixture(scope="session")
def bundle():
    """Make a MuData of matrices or AnnDatas."""
    return _bundle


@pytest.fixture(scope="session")
def fuse():
    import cytolabe as cyl

    return lambda matrices, **options: cyl.tl.fuse_modalities(_bundle(matrices), copy=True, **options)


@pytest.fixture(scope="session")
def purity():
    from sklearn.neighbors import NearestNeighbors

    def by_type(embedding, labels, cells=slice(None)):
        labels = np.asarray(labels)
        neighbours = NearestNeighbors(n_neighbors=20, algorithm="brute").fit(embedding).kneighbors()[1]
        shares = pd.Series((labels[neighbours] == labels[:, None]).mean(axis=1), labels)[cells]
        return shares.groupby(level=0).mean().drop("unknown", errors="ignore").mean()

    return by_type


@pytest.fixture
def counts():
    return _simulate()[0]


@pytest.fixture(scope="session")
def types():
    return _simulate()[1]


@pytest.fixture(scope="session")
def fitted(fuse):
    """The simulated cells, fused once with no options. Do not write to it."""
    return fuse({name: sparse.csr_matrix(matrix) for name, matrix in _simulate()[0].items()})
