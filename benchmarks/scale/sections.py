"""Large sections grown from real counts, and peers that can predict genes on them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
from scipy import sparse
from scipy.stats import zscore
from sklearn.cluster import KMeans, MiniBatchKMeans
from sklearn.decomposition import PCA
from sklearn.preprocessing import normalize

from cytolabe._numerics.moments import group_means, pearson

from ..mapping.data import normalized

KEPT_COUNTS = 0.7
N_TYPES = 20
RARE_SHARE = 0.001


@dataclass(frozen=True)
class Pair:
    """Cells and sites from the two halves of the Xenium section. The atlas lacks every fifth gene."""

    cells: ad.AnnData
    atlas: ad.AnnData
    unseen: pd.Index
    truth: np.ndarray

    @classmethod
    def grown(cls, section: ad.AnnData, copies: int) -> "Pair":
        """Each half, copied side by side; every copy keeps its own 70% of the counts."""
        rng = np.random.default_rng(0)
        cells = _grown(section[0::2], copies, rng)
        sites = _grown(section[1::2], copies, rng)
        is_unseen = np.arange(sites.n_vars) % 5 == 0
        totals = np.asarray(sites.X.sum(axis=1))
        truth = np.log1p(sites.X[:, is_unseen].toarray() * (np.median(totals) / np.maximum(totals, 1)))
        return cls(cells, sites[:, ~is_unseen].copy(), sites.var_names[is_unseen], truth)

    def score(self, predicted: np.ndarray) -> float:
        """The mean r of the unseen genes."""
        return float(pearson(np.asarray(predicted, np.float32), self.truth).mean())


def labelled_section(folder: Path) -> ad.AnnData:
    """The section, with clusters of all its genes as `obs["type"]`."""
    section = ad.read_h5ad(folder / "xenium" / "section.h5ad")
    components = PCA(30, random_state=0).fit_transform(normalized(section).X)
    clusters = KMeans(N_TYPES, n_init=1, random_state=0).fit_predict(components)
    section.obs = pd.DataFrame({"type": pd.Categorical(clusters.astype(str))}, section.obs_names)
    return section


def with_a_rare_type(section: ad.AnnData) -> tuple[ad.AnnData, str]:
    """The section without most of its most distinct type, so that one cell in a thousand has that type."""
    types = section.obs["type"].cat
    profiles = normalize(group_means(zscore(normalized(section).X), types.codes.to_numpy()))
    rare = np.sort(profiles @ profiles.T)[:, -2].argmin()
    members = np.flatnonzero(types.codes == rare)
    others = np.flatnonzero(types.codes != rare)
    kept = np.random.default_rng(0).choice(members, round(RARE_SHARE * len(others)), replace=False)
    return section[np.r_[kept, others]].copy(), types.categories[rare]


def _grown(half: ad.AnnData, copies: int, rng: np.random.Generator) -> ad.AnnData:
    counts = sparse.vstack([half.X] * copies, format="csr").astype(np.float32)
    counts.data[:] = rng.binomial(counts.data.astype(int), KEPT_COUNTS)
    counts.eliminate_zeros()
    places = half.obsm["spatial"]
    step = 1.1 * np.ptp(places[:, 0])
    obs = pd.concat([half.obs] * copies, ignore_index=True).rename(index=str)
    shifted = np.vstack([places + np.array([copy * step, 0]) for copy in range(copies)])
    return ad.AnnData(counts, obs=obs, var=half.var[[]], obsm={"spatial": shifted}, uns={"step": step})


def _standardised(pair: Pair) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The cells' markers, the sites' markers, and the logs of all the cells' genes."""
    logs = normalized(pair.cells).X
    markers = logs[:, pair.cells.var_names.get_indexer(pair.atlas.var_names)]
    return np.nan_to_num(zscore(markers)), np.nan_to_num(zscore(normalized(pair.atlas).X)), logs


def landmark_ridge(pair: Pair, n_landmarks: int) -> np.ndarray:
    """Kernel ridge with exp(3 (cosine - 1)), on random cells as landmarks."""
    cells, sites, logs = _standardised(pair)
    cells = normalize(cells)
    landmarks = cells[np.random.default_rng(0).choice(len(cells), n_landmarks, replace=False)]

    def kernel(points: np.ndarray) -> np.ndarray:
        return np.exp(3 * (points @ landmarks.T - 1))

    features = kernel(cells)
    means = logs.mean(axis=0)
    gram = (features.T @ features).astype(float) + 3 * kernel(landmarks)
    weights = np.linalg.solve(gram, features.T @ (logs - means))
    return kernel(normalize(sites)) @ weights.astype(np.float32) + means


def harmony(pair: Pair, k: int) -> np.ndarray:
    """Harmony on 30 joint components, then each site's nearest cells in an inverted index of Faiss."""
    import faiss
    import harmonypy

    cells, sites, logs = _standardised(pair)
    components = PCA(30, random_state=0).fit_transform(np.vstack([cells, sites]))
    sides = pd.DataFrame({"side": ["cells"] * len(cells) + ["sites"] * len(sites)})
    corrected = np.asarray(harmonypy.run_harmony(components, sides, "side", verbose=False).Z_corr)
    cells, sites = np.vsplit(normalize(corrected).astype(np.float32), [len(cells)])
    index = faiss.index_factory(cells.shape[1], "IVF256,Flat")
    index.train(cells)
    index.add(cells)
    index.nprobe = 8
    nearest = index.search(sites, k)[1]
    parts = (nearest >= 0).ravel().astype(np.float32), nearest.clip(0).ravel(), np.arange(len(sites) + 1) * k
    return normalize(sparse.csr_array(parts, (len(sites), len(cells))), "l1") @ logs


def tacco(pair: Pair, n_clusters: int) -> np.ndarray:
    """Each site's shares of clusters of the cells, times the clusters' means."""
    import tacco as tc

    logs = normalized(pair.cells).X
    components = PCA(30, random_state=0).fit_transform(logs)
    clusters = MiniBatchKMeans(n_clusters, batch_size=4096, random_state=0).fit_predict(components)
    cells = pair.cells[:, pair.atlas.var_names].copy()
    cells.obs["cluster"] = pd.Categorical(clusters)
    options = {"bisections": 0, "epsilon": 0.02, "assume_valid_counts": True, "verbose": 0}
    shares = tc.tl.annotate(pair.atlas.copy(), cells, "cluster", **options)
    shares = shares.reindex(index=pair.atlas.obs_names, columns=range(clusters.max() + 1))
    return shares.fillna(0).to_numpy() @ group_means(logs, clusters)


# Each returns sites by all the cells' genes.
PEERS: dict[str, Callable[[Pair], np.ndarray]] = {
    **{f"kernel ridge, {n:,} landmarks": partial(landmark_ridge, n_landmarks=n) for n in (256, 1024)},
    "Harmony, 50 approximate neighbours": partial(harmony, k=50),
    **{f"TACCO, {n} clusters": partial(tacco, n_clusters=n) for n in (60, 300)},
}
