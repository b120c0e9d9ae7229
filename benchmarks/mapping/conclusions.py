"""Whether what is built on a map keeps its promises."""

from pathlib import Path

import anndata as ad
import numpy as np
from anndata import AnnData
from scipy.spatial import KDTree
from sklearn.metrics import roc_auc_score

import cytolabe as cyl
from cytolabe._numerics.moments import pearson

from ..measure import show
from .accuracy import folds
from .data import NAMES, load, normalized
from .peers import PEERS


def halves(section: AnnData, seed: int) -> tuple[AnnData, AnnData]:
    order = np.random.default_rng(seed).permutation(section.n_obs)
    return section[order[::2]].copy(), section[order[1::2]].copy()


def thinned(adata: AnnData, share: float) -> AnnData:
    result = adata.copy()
    result.X.data = np.random.default_rng(0).binomial(result.X.data.astype(int), share).astype(np.float32)
    return result


def median_error(positions: np.ndarray, truth: np.ndarray) -> float:
    return float(np.nanmedian(np.linalg.norm(positions - truth, axis=1)))


def positions(folder: Path) -> None:
    """Coverage and size of the 90% sets. The simulations' seeds were not used in designing the method."""
    cells, atlas = halves(ad.read_h5ad(folder / "xenium" / "section.h5ad"), 1)
    cases = {
        "Xenium, random halves": (cells, atlas),
        "the same, cells thinned to 25%": (thinned(cells, 0.25), atlas),
        "osmFISH, random halves": halves(load(folder, "osmfish")[1], 1),
        **{
            f"simulated, seed {seed}": cyl.datasets.simulated_embryo(rng=seed)
            for seed in (11, 12, 13, 16, 17, 18, 19, 20)
        },
        "simulated, depth 300": cyl.datasets.simulated_embryo(depth=300, rng=14),
        "simulated, 15 markers": cyl.datasets.simulated_embryo(n_markers=15, n_genes=50, rng=15),
    }
    rows = []
    for name, (cells, atlas) in cases.items():
        truth = cells.obsm.pop("spatial" if "spatial" in cells.obsm else "true_position")
        cyl.tl.map_to_atlas(cells, atlas)
        cells.obsm["known"] = np.where(np.arange(cells.n_obs)[:, None] < 300, truth, np.nan)
        tested = np.arange(300, min(cells.n_obs, 4300))
        true_site = KDTree(atlas.obsm["spatial"]).query(truth[tested])[1]
        row = {"data": name, "median error": median_error(cells.obsm["X_atlas"], truth)}
        for label, known in (("", None), (", 300 known", "known")):
            sets = cyl.get.likely_sites(cells, cells=tested, known=known)
            row[f"coverage{label}"] = sets[np.arange(len(tested)), true_site].mean()
            row[f"% of sites{label}"] = 100 * sets.mean()
        rows.append(row)
    show("Sets of mass 0.9", rows)


def position_errors(folder: Path) -> None:
    cells, atlas = next(folds(*load(folder, "xenium")))[:2]
    truth = cells.obsm["spatial"]
    plan = PEERS["novoSpaRc"](cells, atlas)
    estimates = {
        "X_atlas": cyl.tl.map_to_atlas(cells, atlas, copy=True).obsm["X_atlas"],
        "novoSpaRc, mean": plan @ atlas.obsm["spatial"] / plan.sum(axis=1, keepdims=True),
        "novoSpaRc, likeliest site": atlas.obsm["spatial"][plan.argmax(axis=1)],
    }
    errors = {name: median_error(each, truth) for name, each in estimates.items()}
    show("Median error on Xenium, um", [errors])


def sorted_types(folder: Path) -> None:
    """Each type of 60 or more cells is mapped alone, onto a section whose types are known."""
    rows = []
    for name in ("starmap", "preoptic"):
        cells, atlas = load(folder, name)
        shares = []
        for label in cells.obs["cell_type"].value_counts().loc[lambda counts: counts >= 60].index:
            part = cells[cells.obs["cell_type"] == label]
            home = (atlas.obs["cell_type"] == label).to_numpy()
            maps = (cyl.tl.map_to_atlas(part, atlas, partial=each, copy=True) for each in (False, "auto"))
            shares.append([home.mean(), *(each.obsm["atlas_plan"].mean(axis=0) @ home for each in maps)])
        means = dict(zip(("by chance", "partial=False", "default"), np.mean(shares, axis=0), strict=True))
        rows.append({"data": name, "types": len(shares), **means, "lowest": np.min(shares, axis=0)[2]})
    show("Share of the plan on sites of the cells' own type", rows)


def dissected(folder: Path) -> None:
    """The cells of one part of a section, onto 2,000 others from all of it."""
    rows = []
    for name, section in (
        ("Xenium", ad.read_h5ad(folder / "xenium" / "section.h5ad")),
        ("osmFISH", load(folder, "osmfish")[1]),
    ):
        order = np.random.default_rng(100).permutation(section.n_obs)
        atlas = section[order[:2000]].copy()
        others = section[order[2000:4800]]
        scores = []
        for angle in np.arange(0.5, 6) * np.pi / 3:
            along = others.obsm["spatial"] @ [np.cos(angle), np.sin(angle)]
            cells = others[along < np.quantile(along, 0.25)].copy()
            true_site = KDTree(atlas.obsm["spatial"]).query(cells.obsm["spatial"])[1]
            cyl.tl.map_to_atlas(cells, atlas)
            sets = cyl.get.likely_sites(cells)
            scores.append([sets[np.arange(cells.n_obs), true_site].mean(), sets.mean()])
        coverage, size = np.transpose(scores)
        row = {"data": name, "coverage": coverage.mean(), "lowest": coverage.min(), "highest": coverage.max()}
        rows.append(row | {"% of sites": 100 * size.mean()})
    show("Sets of mass 0.9, for six quarters of a section", rows)


def verdicts(folder: Path) -> None:
    """Pairs that belong together, with and without allowing for their make-up; and pairs that do not."""
    names = (*NAMES, "preoptic", "cortex_spots")
    pairs = {name: load(folder, name) for name in names}
    bulb = ad.read_h5ad(folder / "olfactory_bulb" / "atlas.h5ad")
    pairs["pancreas onto olfactory bulb"] = ad.read_h5ad(folder / "pdac" / "cells_all_genes.h5ad"), bulb
    pairs["intestine onto Xenium brain"] = (
        ad.read_h5ad(folder / "intestine" / "cells.h5ad"),
        pairs["xenium"][1],
    )
    pairs["intestine onto olfactory bulb"] = pairs["intestine onto Xenium brain"][0], bulb
    rows = []
    for name, (cells, atlas) in pairs.items():
        mapped = cyl.tl.map_to_atlas(cells, atlas, copy=True)
        record = mapped.uns["atlas"]
        whole = cyl.tl.map_to_atlas(cells, atlas, partial=False, copy=True) if record["partial"] else mapped
        scores = ("partial", "shuffled_r", "held_out_r", "attainable_r", "better_than_shuffled")
        row = {"data": name, **{score: record[score] for score in scores}}
        row["share"] = record["held_out_r"] / record["attainable_r"]
        row["r with partial=False"] = whole.uns["atlas"]["held_out_r"]
        row["% of sites a cell covers"] = 100 * 2 ** mapped.obs["atlas_entropy"].mean() / atlas.n_obs
        rows.append(row)
    show("Verdicts", rows)


def missing_types(folder: Path) -> None:
    """Each type of 60 or more cells is removed from one half in turn, and looked for in the other."""
    rows = []
    for name, key in (("osmfish", "cluster"), ("starmap", "cell_type"), ("preoptic", "cell_type")):
        cells, section = load(folder, name)
        atlas = section
        if name == "preoptic":  # across technologies, with the same number of cells of each type
            section = cells
        else:
            cells, atlas = halves(section, 0)
        scores = {}
        for label in section.obs[key].value_counts().loc[lambda counts: counts >= 60].index:
            cyl.tl.map_to_atlas(cells, atlas[atlas.obs[key] != label])
            scores[label] = roc_auc_score(cells.obs[key] == label, -cells.obs["atlas_match"].fillna(0))
        values = np.array(list(scores.values()))
        row = {
            "data": name,
            "types": len(values),
            "at least 0.9": (values >= 0.9).sum(),
            "median": np.median(values),
        }
        rows.append(
            row | {"lowest": values.min(), "highest": values.max(), "best found": max(scores, key=scores.get)}
        )
    show("AUROC of atlas_match for a type that the atlas lacks", rows)


def spatial_genes(folder: Path) -> None:
    """Real genes, dealt out to the cells anew and added as noise, must be called at the nominal rate."""
    rows = []
    for name in ("fly", "xenium"):
        cells, atlas = load(folder, name)
        cells = normalized(cells)
        rng = np.random.default_rng(0)
        noise = AnnData(
            rng.permuted(cells.X[:, rng.integers(cells.n_vars, size=5000)], axis=0), obs=cells.obs
        )
        both = ad.concat([cells, noise], axis=1)
        cyl.tl.map_to_atlas(both, atlas)
        cyl.tl.rank_spatial_genes(both, atlas)
        real = both.var[: cells.n_vars]
        null = both.var[cells.n_vars :]
        row = {
            "data": name,
            **{f"noise p < {alpha}": (null["atlas_pval"] < alpha).mean() for alpha in (0.05, 0.01, 0.001)},
        }
        is_called = real["atlas_qval"] < 0.05
        rows.append(
            row | {"real genes called": is_called.sum(), "markers called": is_called[atlas.var_names].mean()}
        )
    show("Genes called", rows)


def marker_panels(folder: Path) -> None:
    """Held-out r on each quarter of the fly's markers in turn, which no panel may pick from."""
    cells, atlas = load(folder, "fly")
    cells = normalized(cells)
    scores = {}
    for quarter in range(4):
        hidden = atlas.var_names[quarter::4]
        pool = atlas[:, ~atlas.var_names.isin(hidden)]
        panels = [
            ("rank_markers", cyl.tl.rank_markers(cells, pool, n_markers=40).index),
            ("most variable in the cells", cells[:, pool.var_names].to_df().var().nlargest(40).index),
            ("most variable in the atlas", pool.to_df().var().nlargest(40).index),
            *(("random", np.random.default_rng(seed).permutation(pool.var_names)) for seed in range(5)),
        ]
        for name, genes in panels:
            for size in (20, 40):
                cyl.tl.map_to_atlas(cells, pool, markers=genes[:size], temperature=0.15, relax=1, smooth=0.7)
                r = pearson(cyl.tl.project_genes(cells, pool, genes=hidden).X, atlas[:, hidden].X.toarray())
                scores.setdefault(name, {}).setdefault(size, []).extend(r)
    show(
        "Panels",
        [{"panel": name, **{size: np.mean(r) for size, r in each.items()}} for name, each in scores.items()],
    )


def information(folder: Path) -> None:
    """In a simulation, counting noise is what a very deep sample of the same embryo does not have."""

    def measure(cells: AnnData, atlas: AnnData) -> dict[str, float]:
        result = cyl.tl.positional_information(cyl.tl.map_to_atlas(cells, atlas, copy=True), atlas)
        return {"bits": result.bits, "possible": result.possible, **result.imprecision, **result.per_axis}

    deep = measure(*cyl.datasets.simulated_embryo(depth=1e6))
    rows = [{"data": "fly", **measure(*load(folder, "fly"))}, {"data": "simulated, depth 1e6", **deep}]
    for depth in (2000, 500, 150):
        row = measure(*cyl.datasets.simulated_embryo(depth=depth))
        rows.append({"data": f"simulated, depth {depth}", **row, "true counting": deep["bits"] - row["bits"]})
    show("Positional information, bits", rows)


def two_assays(folder: Path) -> None:
    """Median position error from each assay alone, from both, and from their fusion."""
    from mudata import MuData

    cells, atlas = halves(ad.read_h5ad(folder / "xenium" / "section.h5ad")[::3], 0)
    split = {"deep": cells[:, ::2].copy(), "shallow": thinned(cells[:, 1::2], 0.3)}
    simulated, embryo = cyl.datasets.simulated_embryo(depth=300, n_markers=30, n_proteins=15)
    cases = {
        "Xenium, genes split": (MuData(split), atlas, cells.obsm["spatial"]),
        "simulated RNA and protein": (simulated, embryo, simulated.obsm["true_position"]),
    }
    rows = []
    for name, (mdata, sites, truth) in cases.items():
        cyl.tl.fuse_modalities(mdata)
        runs = dict(zip(("first alone", "second alone"), mdata.mod.values(), strict=True)) | {
            "both": mdata,
            "fused": mdata,
        }
        row = {"data": name}
        for label, data in runs.items():
            cyl.tl.map_to_atlas(data, sites, fused_key="fused" if label == "fused" else None)
            errors = np.linalg.norm(data.obsm["X_atlas"] - truth, axis=1)
            row[label] = f"{np.nanmedian(errors):.3g} / {np.nanmean(errors):.3g}"
        rows.append(row)
    show("Position error, median / mean, um", rows)
