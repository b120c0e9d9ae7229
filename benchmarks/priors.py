"""Labels from a reference, and niches: `python -m benchmarks.priors [part ...]`."""

import contextlib
import io
import itertools
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import anndata as ad
import matplotlib.pyplot as plt
import mudata as md
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score, balanced_accuracy_score, roc_auc_score
from sklearn.neighbors import KNeighborsClassifier

import cytolabe as cyl

from .measure import command_line, peak_memory, show

SECTIONS = {"starmap/atlas": "layer", "starmap/cells": "layer", "osmfish/atlas": "region"}
N_DRAWS = 3


def thinned(adata: ad.AnnData, share: float, rng: np.random.Generator) -> ad.AnnData:
    counts = sparse.csr_matrix(adata.X, copy=True)
    counts.data = rng.binomial(counts.data.astype(int), share).astype(np.float32)
    counts.eliminate_zeros()
    return ad.AnnData(counts, obs=adata.obs, var=adata.var, obsm=dict(adata.obsm))


def some_cells(mdata: md.MuData, cells: np.ndarray) -> md.MuData:
    part = md.MuData({name: adata[cells].copy() for name, adata in mdata.mod.items()})
    part.obs["cell_type"] = mdata.obs["cell_type"].to_numpy(str)[cells]
    return part


def studies(folder: Path) -> Iterator[tuple[str, md.MuData, md.MuData]]:
    """A name, a reference of 60% of a study's cells, and a query of the others."""
    liu = md.read_h5mu(folder / "fusion" / "cite_liu.h5mu")
    found = {
        f"cite_liu {batch}": some_cells(liu, np.flatnonzero(liu.obs["Batch"] == batch)[::2])
        for batch in ("B2", "B3")
    }
    for name in ("teaseq", "cite_wang"):
        found[name] = md.read_h5mu(folder / "fusion" / f"{name}.h5mu")
    for name, mdata in found.items():
        is_query = np.random.default_rng(0).random(mdata.n_obs) < 0.4
        yield name, some_cells(mdata, np.flatnonzero(~is_query)), some_cells(mdata, np.flatnonzero(is_query))


def annotated(query: md.MuData, reference: md.MuData, batch_key: str | None = None) -> pd.DataFrame:
    cyl.tl.fuse_modalities(query, reference=reference, batch_key=batch_key)
    cyl.tl.transfer_labels(query, reference, "cell_type", fused_key="fused")
    return query.obs


def labels(folder: Path) -> None:
    rng = np.random.default_rng(0)
    rows = []
    for study, reference, query in studies(folder):
        cyl.tl.fuse_modalities(reference)
        truth = query.obs["cell_type"].to_numpy(str)
        vote = KNeighborsClassifier(15).fit(reference.obsm["X_fused_scaled"], reference.obs["cell_type"])
        designs = [("all counts", query.mod), ("RNA alone", {"rna": query["rna"]})]
        for _ in range(N_DRAWS):
            designs.append(
                ("3% of counts", {name: thinned(each, 0.03, rng) for name, each in query.mod.items()})
            )
        for design, modalities in designs:
            cells = md.MuData(dict(modalities))
            result = annotated(cells, reference)
            found = result["fused_label_cell_type"].to_numpy(str)
            voted = vote.predict(cells.obsm["X_fused_scaled"])
            scores = {
                "balanced": balanced_accuracy_score(truth, found),
                "vote balanced": balanced_accuracy_score(truth, voted),
                "accuracy": np.mean(found == truth),
                "vote accuracy": np.mean(voted == truth),
                "confidence": result["fused_confidence_cell_type"].mean(),
            }
            rows.append({"study": study, "query": design, **scores})
    means = pd.DataFrame(rows).groupby(["study", "query"], sort=False).mean()
    show("Labels, against a vote of 15 neighbours", means.reset_index().to_dict("records"))


def novelty(folder: Path) -> None:
    rows = []
    for study, reference, query in itertools.islice(studies(folder), 3):
        truth = query.obs["cell_type"]
        whole = []
        rare = []
        for label in truth.value_counts().index[:8]:
            others = some_cells(reference, np.flatnonzero(reference.obs["cell_type"] != label))
            cyl.tl.fuse_modalities(others)
            is_new = (truth == label).to_numpy()
            for scores, most in ((whole, len(truth)), (rare, 8)):
                cells = np.flatnonzero(~is_new | (np.cumsum(is_new) <= most))
                scores.append(
                    roc_auc_score(is_new[cells], annotated(some_cells(query, cells), others)["fused_novelty"])
                )
        rows.append(
            {"study": study, "median": np.median(whole), "worst": min(whole), "8 cells": np.median(rare)}
        )
    show("AUROC for a type that the reference lacks", rows)


def batches(folder: Path) -> None:
    liu = md.read_h5mu(folder / "fusion" / "cite_liu.h5mu")
    parts = {
        name: some_cells(liu, np.flatnonzero(liu.obs["Batch"] == name)[::4]) for name in ("B1", "B2", "B3")
    }
    rows = []
    for old, new in (("B3", "B1"), ("B3", "B2"), ("B2", "B3")):
        reference = cyl.tl.fuse_modalities(parts[old], copy=True)
        query = parts[new].copy()
        query.obs["batch"] = new
        result = annotated(query, reference, "batch")
        truth = result["cell_type"].to_numpy(str)
        is_known = np.isin(truth, reference.obs["cell_type"])
        vote = KNeighborsClassifier(15).fit(reference.obsm["X_fused_scaled"], reference.obs["cell_type"])
        rows.append(
            {
                "reference": old,
                "query": new,
                "accuracy": np.mean((result["fused_label_cell_type"].to_numpy(str) == truth)[is_known]),
                "vote": vote.score(query.obsm["X_fused_scaled"][is_known], truth[is_known]),
                "confidence": result["fused_confidence_cell_type"][is_known].mean(),
                "AUROC": roc_auc_score(~is_known, result["fused_novelty"]),
            }
        )
    show("Labels from another batch", rows)


def agreement(points: np.ndarray, truth: pd.Series) -> float:
    searches = [KMeans(truth.nunique(), n_init=10, random_state=seed) for seed in range(N_DRAWS)]
    return np.mean([adjusted_rand_score(truth, each.fit_predict(points)) for each in searches])


def banksy(section: ad.AnnData, n_neighbors: int, max_m: int, weight: float) -> np.ndarray:
    """The 20 principal components of the published package's matrix, from counts scaled to one total."""
    from banksy.embed_banksy import generate_banksy_matrix
    from banksy.initialize_banksy import initialize_banksy

    counts = sparse.csr_array(section.X).toarray()
    totals = counts.sum(axis=1, keepdims=True).clip(1)
    adata = ad.AnnData(
        counts / totals * np.median(totals), obsm={"spatial": np.array(section.obsm["spatial"], float)}
    )
    no_plots = {"plt_edge_hist": False, "plt_nbr_weights": False, "plt_theta": False}
    with contextlib.redirect_stdout(io.StringIO()):
        graphs = initialize_banksy(adata, ("x", "y", "spatial"), n_neighbors, max_m=max_m, **no_plots)
        _, matrix = generate_banksy_matrix(adata, graphs, [weight], max_m, verbose=False)
    return PCA(20, random_state=0).fit_transform(np.nan_to_num(matrix.X))


def domains(folder: Path) -> None:
    rows = []
    for name, key in SECTIONS.items():
        section = ad.read_h5ad(folder / f"{name}.h5ad")
        truth = section.obs[key]
        plain = cyl.tl.fuse_modalities(section, copy=True)
        scores = []
        for seed in range(N_DRAWS):
            cyl.tl.fuse_modalities(section, spatial_key="spatial", rng=seed)
            scores.append(agreement(section.obsm["X_fused_niche"], truth))
        settings = itertools.product((15, 30, 60), (0, 1), (0.8, 1.0))
        peer = {each: agreement(banksy(section, *each), truth) for each in settings}
        rows.append(
            {
                "section": name,
                "no space": agreement(plain.obsm["X_fused_scaled"], truth),
                "niche": np.mean(scores),
                "worst seed": min(scores),
                "BANKSY": peer[15, 1, 0.8],
                "at its best": max(peer.values()),
                "k, m, lambda": str(max(peer, key=peer.get)),
            }
        )
    show("ARI of k-means with the authors' domains", rows)


def halves(folder: Path) -> None:
    rng = np.random.default_rng(0)
    names = ("starmap/atlas", "osmfish/atlas", "preoptic/atlas", "hippocampus/atlas", "olfactory_bulb/atlas")
    sections = {name: ad.read_h5ad(folder / f"{name}.h5ad") for name in names}
    xenium = ad.read_h5ad(folder / "xenium" / "section.h5ad")
    sections["xenium"] = xenium[np.argsort(xenium.obsm["spatial"][:, 0])[-8000:]].copy()
    sections["xenium, 20% of counts"] = thinned(sections["xenium"], 0.2, rng)
    rows = []
    for name, section in sections.items():
        first = thinned(section, 0.5, rng)
        second = ad.AnnData(sparse.csr_matrix(section.X) - first.X, obs=first.obs, var=first.var)
        row = {"section": name}
        for method, options in {"plain": {}, "spatial": {"spatial_key": "spatial"}}.items():
            cyl.tl.fuse_modalities(first, **options)
            cyl.tl.fuse_modalities(second, reference=first)
            [modality] = second.uns["fused"]["modalities"]
            expected = first.obsm["X_fused"] @ first.uns["fused"]["sensors"][modality]["observation"].T
            errors = ((second.obsm[f"fused_reading_{modality}"] - expected) ** 2).mean(axis=1)
            row[f"{method} error"] = np.nanmean(errors * second.obsm["fused_scales"][:, 0].clip(max=1))
            row[f"{method} cover"] = np.mean(cyl.get.predictive_level(first, second)[modality].dropna() < 0.9)
        rows.append({**row, "ratio": row["spatial error"] / row["plain error"]})
    show("One half of the counts, predicted from the other", rows)


def lone_cells(folder: Path) -> None:
    section = ad.read_h5ad(folder / "xenium" / "section.h5ad")
    rng = np.random.default_rng(0)
    moved = rng.choice(section.n_obs, 500, replace=False)
    section.obsm["spatial"][moved] = section.obsm["spatial"][rng.permutation(moved)]
    cyl.tl.fuse_modalities(section)
    types = KMeans(12, n_init=1, random_state=0).fit(section.obsm["X_fused_scaled"])
    cyl.tl.fuse_modalities(section, spatial_key="spatial")
    kept = types.predict(section.obsm["X_fused_scaled"]) == types.labels_
    rows = [{"moved": kept[moved].mean(), "others": np.delete(kept, moved).mean()}]
    show("Cells that stay in their cluster of the plain fusion", rows)


def picture(folder: Path) -> None:
    brain = md.read_h5mu(folder / "fusion" / "p22_brain.h5mu")
    plain = cyl.tl.fuse_modalities(brain, copy=True)
    cyl.tl.fuse_modalities(brain, spatial_key="spatial")
    states = {"Without space": plain.obsm["X_fused_scaled"], "X_fused_niche": brain.obsm["X_fused_niche"]}
    panels = {title: KMeans(18, n_init=3, random_state=0).fit_predict(each) for title, each in states.items()}
    panels["The authors' ATAC clusters"] = pd.factorize(brain.obs["ATAC_clusters"])[0]
    figure, axes = plt.subplots(1, 3, figsize=(9, 3.4), layout="constrained")
    for ax, (title, clusters) in zip(axes, panels.items(), strict=True):
        ax.scatter(*brain.obsm["spatial"].T, c=clusters, cmap="tab20", vmin=0, vmax=19, s=5, marker="s", lw=0)
        ax.set(title=title, aspect=1)
        ax.set_axis_off()
    figure.savefig(Path(__file__).parents[1] / "docs" / "images" / "niches.png", dpi=100)


def simulated_tissue(n_cells: int, n_genes: int) -> ad.AnnData:
    """Thirty types in eight bands; a cell shows about a fifth of the genes."""
    rng = np.random.default_rng(0)
    profiles = rng.lognormal(-2, 1.3, (30, n_genes))
    limits = rng.dirichlet(np.full(30, 0.3), 8).cumsum(axis=1)
    positions = rng.random((n_cells, 2))
    types = np.zeros(n_cells, int)
    blocks = []
    for cells in np.array_split(np.arange(n_cells), n_cells // 20_000 + 1):
        bands = (8 * positions[cells, 0]).astype(int)
        types[cells] = (rng.random((len(cells), 1)) > limits[bands, :-1]).sum(axis=1)
        rates = profiles[types[cells]] * rng.lognormal(0, 0.4, (len(cells), 1))
        blocks.append(sparse.csr_matrix(rng.poisson(rates), dtype=np.float32))
    tissue = ad.AnnData(sparse.vstack(blocks), obsm={"spatial": positions})
    tissue.obs["cell_type"] = pd.Categorical(types)
    return tissue


def scale(n_cells: int, n_genes: int) -> None:
    tissue = simulated_tissue(n_cells, n_genes)
    reference = tissue[:10_000].copy()
    cyl.tl.fuse_modalities(reference, spatial_key="spatial")
    calls = {
        "plain fusion": partial(cyl.tl.fuse_modalities, tissue),
        "with spatial_key": partial(cyl.tl.fuse_modalities, tissue, spatial_key="spatial"),
        "fusion with a reference": partial(cyl.tl.fuse_modalities, tissue, reference=reference),
        "its labels": partial(cyl.tl.transfer_labels, tissue, reference, "cell_type", fused_key="fused"),
    }
    rows = []
    for name, call in calls.items():
        seconds, n_bytes, _ = peak_memory(call)
        rows.append({"call": name, "seconds": seconds, "GiB": n_bytes / 2**30})
    show(f"{n_cells:,} cells, {n_genes:,} genes, {tissue.obsm['X_fused'].shape[1]} state axes", rows)


if __name__ == "__main__":
    parts = {
        part.__name__: part
        for part in (labels, novelty, batches, domains, halves, lone_cells, picture, scale)
    }
    parser = command_line(parts, __doc__)
    parser.add_argument("--cells", type=int, default=1_000_000, help="the size of `scale`")
    parser.add_argument("--genes", type=int, default=300, help="the width of `scale`")
    arguments = parser.parse_args()
    for name in arguments.parts:
        if name == "scale":
            scale(arguments.cells, arguments.genes)
        else:
            parts[name](arguments.data)
