"""The data for mapping. Each function takes the data folder, and returns what to write, by path."""

from pathlib import Path

import h5py
import numpy as np
import pandas as pd
from anndata import AnnData

import cytolabe as cyl

from . import sources
from .reading import from_r_sparse, from_table, labels, read_r, read_table, with_positions

# The types of the dissociated preoptic cells that MERFISH has too, and their names there.
PREOPTIC_TYPES = {
    "Astrocytes": "Astrocyte",
    "Endothelial": "Endothelial",
    "Ependymal": "Ependymal",
    "Excitatory": "Excitatory",
    "Inhibitory": "Inhibitory",
    "Microglia": "Microglia",
    "Immature oligodendrocyte": "OD Immature",
    "Mature oligodendrocyte": "OD Mature",
    "Mural": "Pericytes",
}
# Model-labelled: ten types of the cortex, each merged from the authors' types in SNARE-seq and in STARmap.
CORTEX_TYPES = {
    "Astro": (["Astro"], ["Astro"]),
    "CGE": (["CGE", "Npy"], ["Vip", "Npy"]),
    "L23": (["L2/3"], ["ExcitatoryL2and3"]),
    "L45": (["L4/5"], ["ExcitatoryL4", "ExcitatoryL5"]),
    "L6": (["L6"], ["ExcitatoryL6"]),
    "Micro": (["MGC"], ["Micro"]),
    "Oligo": (["Oligo"], ["Olig"]),
    "Pvalb": (["Pvalb"], ["Pvalb"]),
    "Sst": (["Sst"], ["Sst"]),
    "Vascular": (["Endo", "Peri"], ["Endo", "Smc"]),
}


def fly(folder: Path) -> dict[str, AnnData]:
    cells, atlas = cyl.datasets.fly_embryo(folder / "fly")
    sources.DREAM.save_in(folder / "fly")
    return {"fly/cells.h5ad": cells, "fly/atlas.h5ad": atlas}


def xenium(folder: Path) -> dict[str, AnnData]:
    return {"xenium/section.h5ad": cyl.datasets.xenium_brain(folder / "xenium")}


def intestine(folder: Path) -> dict[str, AnnData]:
    return {"intestine/cells.h5ad": cyl.datasets.intestine(folder / "intestine")}


def visium(folder: Path) -> dict[str, AnnData]:
    """Stays as Space Ranger wrote it."""
    sources.SCANPY_COUNTS.save_in(folder / "visium")
    sources.SCANPY_IMAGES.save_in(folder / "visium" / "spatial")
    return {}


def osmfish(folder: Path) -> dict[str, AnnData]:
    (cells_file,) = sources.TISSUE.fetch(folder)
    (loom_file,) = sources.GIOTTO.fetch(folder)
    with h5py.File(loom_file) as loom:
        columns = loom["col_attrs"]
        counts = pd.DataFrame(
            loom["matrix"][:].T, columns["CellID"].asstr()[:], loom["row_attrs/Gene"].asstr()[:]
        )
        atlas = from_table(counts, dense=True)
        atlas.obs["cluster"] = labels(columns["ClusterName"].asstr()[:])
        atlas.obs["region"] = labels(columns["Region"].asstr()[:])
        atlas.obs["valid"] = columns["Valid"][:]
        atlas.obsm["spatial"] = np.column_stack([columns["X"], columns["Y"]])
    return {
        "osmfish/cells.h5ad": from_table(read_table(cells_file, "\t").T, dense=True),
        "osmfish/atlas.h5ad": atlas[atlas.obs["valid"] == 1].copy(),
    }


def starmap(folder: Path) -> dict[str, AnnData]:
    (workspace,) = sources.BASS.fetch(folder)
    counts = read_r(workspace, "starmap_cnts")
    tables = read_r(workspace, "starmap_info")

    def section(name: str) -> AnnData:
        adata = from_table(counts[name].to_pandas().T, dense=True)
        adata.obs["cell_type"] = labels(tables[name]["c"])
        adata.obs["layer"] = labels(tables[name]["z"])
        return with_positions(adata, tables[name][["x", "y"]])

    return {
        "starmap/cells.h5ad": section("20180417_BZ5_control"),
        "starmap/atlas.h5ad": section("20180424_BZ14_control"),
    }


def pdac(folder: Path) -> dict[str, AnnData]:
    (counts_file,) = sources.CARDSPA.fetch(folder)
    types_file, spots_file, positions_file = sources.CARD.fetch(folder)
    (workspace,) = sources.REDECONVE.fetch(folder)
    cells = from_r_sparse(read_r(counts_file, "sc_count"))
    cells.obs["cell_type"] = labels(read_r(types_file, "sc_meta").loc[cells.obs_names, "cellType"])
    all_genes = _numbered(from_r_sparse(read_r(workspace, "sc")))
    all_genes.obs["cell_type"] = labels(read_r(workspace, "annotations")["annotations"])
    spots = from_r_sparse(read_r(spots_file, "spatial_count"))
    return {
        "pdac/cells.h5ad": cells,
        "pdac/cells_all_genes.h5ad": all_genes,
        "pdac/atlas.h5ad": with_positions(spots, read_r(positions_file, "spatial_location")),
    }


def preoptic(folder: Path) -> dict[str, AnnData]:
    cells = _spacexr_reference(sources.SPACEXR_PREOPTIC, folder)
    cells.obs["cell_type"] = labels(cells.obs["cell_type"].map(PREOPTIC_TYPES))
    cells = cells[cells.obs["cell_type"].notna() & (cells.to_df().sum(axis=1) > 0)].copy()

    values_file, table_file = sources.BULK2SPACE.fetch(folder)
    table = read_table(table_file).query("Cell_type != 'Ambiguous'")
    values = read_table(values_file).T.loc[table.index, cells.var_names]
    # Each cell's counts were divided by its volume, so its smallest positive value stands for one molecule.
    counts = values.div(values.where(values > 0).min(axis=1), axis=0).round()
    atlas = from_table(counts)
    atlas.obs["cell_type"] = labels(table["Cell_type"])
    return {
        "preoptic/cells.h5ad": cells,
        "preoptic/atlas.h5ad": with_positions(atlas, table[["xcoord", "ycoord"]]),
    }


def hippocampus(folder: Path) -> dict[str, AnnData]:
    counts, positions = map(read_table, sources.SPACEXR_VISIUM.fetch(folder))
    return {
        "hippocampus/cells.h5ad": _spacexr_reference(sources.SPACEXR_HIPPOCAMPUS, folder),
        "hippocampus/atlas.h5ad": with_positions(from_table(counts.T), positions),
    }


def olfactory_bulb(folder: Path) -> dict[str, AnnData]:
    (workspace,) = sources.MERINGUE.fetch(folder)
    bulb = read_r(workspace, "mOB")
    return {
        "olfactory_bulb/atlas.h5ad": with_positions(from_table(bulb["counts"].to_pandas().T), bulb["pos"])
    }


def cortex_spots(folder: Path) -> dict[str, AnnData]:
    cells = cyl.datasets.snare_cortex(folder / "fusion" / "snare_cortex")
    merged = {part: name for name, (parts, _) in CORTEX_TYPES.items() for part in parts}
    cells.obs = pd.DataFrame({"cell_type": labels(cells.obs["cell_type"].map(merged))}, cells.obs_names)
    cells = _numbered(cells[cells.obs["cell_type"].notna()].copy())

    files = sources.SPATIAL_BENCHMARKING.fetch(folder)
    counts, positions, members = (pd.read_csv(path, sep="\t") for path in files)
    atlas = with_positions(from_table(counts), positions)
    true_cells = pd.DataFrame({name: members[parts].sum(axis=1) for name, (_, parts) in CORTEX_TYPES.items()})
    atlas.obsm["true_cells"] = true_cells.set_axis(atlas.obs_names)
    return {
        "cortex_spots/cells.h5ad": cells,
        "cortex_spots/atlas.h5ad": atlas[true_cells.any(axis=1).to_numpy()].copy(),
    }


def _spacexr_reference(source: sources.Published, folder: Path) -> AnnData:
    counts, types = map(read_table, source.fetch(folder))
    cells = from_table(counts.T)
    cells.obs["cell_type"] = labels(types.loc[cells.obs_names, "x"])
    return cells


def _numbered(adata: AnnData) -> AnnData:
    adata.obs_names = [str(cell) for cell in range(adata.n_obs)]
    return adata
