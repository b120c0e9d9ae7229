"""The data for fusion. Each function takes the data folder, and returns what to write, by path."""

from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import rdata
from mudata import MuData
from scipy import sparse

import cytolabe as cyl

from . import sources
from .reading import from_r_sparse, from_table, labels, named, read_r, read_table

PATCHSEQ_COLUMNS = {
    "RNA family": "rna_family",
    "RNA type": "rna_type",
    "Cre": "cre_line",
    "Inferred layer": "layer",
    "Mouse": "mouse",
    "Sequencing batch": "seq_batch",
}
P22_CHANNELS = 100  # along each side of the chip
P22_BARCODE_LENGTH = 8  # of each channel


def teaseq(folder: Path) -> dict[str, MuData]:
    return {"fusion/teaseq.h5mu": cyl.datasets.teaseq_pbmc(folder / "fusion" / "teaseq")}


def cite_liu(folder: Path) -> dict[str, MuData]:
    (path,) = sources.M3.fetch(folder)
    cells = ad.read_h5ad(path)
    assays = {}
    for name, kind in {"rna": "Gene Expression", "adt": "Antibody Capture"}.items():
        assay = cells[:, cells.var["feature_types"] == kind]
        assays[name] = named(sparse.csr_matrix(assay.X), assay.obs_names, assay.var_names)
    table = cells.obs.rename(columns={"mergedcelltype": "cell_type"})
    return {"fusion/cite_liu.h5mu": _labelled(assays, table)}


def cite_wang(folder: Path) -> dict[str, MuData]:
    rna_file, adt_file, types_file = sources.BREMSC.fetch(folder)
    assays = {"rna": from_r_sparse(rdata.read_rds(rna_file)), "adt": from_r_sparse(rdata.read_rds(adt_file))}
    assays["rna"].var_names_make_unique()
    table = read_table(types_file).rename(columns={"trueType": "cell_type"})
    return {"fusion/cite_wang.h5mu": _labelled(assays, table)}


def snare_cortex(folder: Path) -> dict[str, MuData]:
    cells = cyl.datasets.snare_cortex(folder / "fusion" / "snare_cortex")
    counts_file, regions_file = sources.SCMOMAT.fetch(folder)
    counts = sparse.csr_matrix(sparse.load_npz(counts_file).T, dtype=np.float32)
    assays = {
        "rna": named(cells.X, cells.obs_names, cells.var_names),
        "atac": named(counts, cells.obs_names, regions_file.read_text().split()),
    }
    return {"fusion/snare_cortex.h5mu": _labelled(assays, cells.obs)}


def patchseq(folder: Path) -> dict[str, MuData]:
    (workspace,) = sources.SCMNC.fetch(folder)
    table_file, ephys_file, morph_file = sources.MINI_ATLAS.fetch(folder)
    rna = from_table(read_r(workspace, "gdata").to_pandas().T, dense=True)
    assays = {"rna": rna}
    for name, path in {"ephys": ephys_file, "morph": morph_file}.items():
        features = read_table(path).select_dtypes("number")
        assays[name] = from_table(features[features.index.isin(rna.obs_names)], dense=True)
    table = pd.read_csv(table_file, sep="\t", index_col="Cell", dtype=str)[list(PATCHSEQ_COLUMNS)]
    return {"fusion/patchseq.h5mu": _labelled(assays, table.rename(columns=PATCHSEQ_COLUMNS))}


def p22_brain(folder: Path) -> dict[str, MuData]:
    (clusters,) = map(read_table, sources.P22_CLUSTERS.fetch(folder))
    assays = {}
    for name, path in zip(("rna", "atac"), sources.SPAMOSAIC.fetch(folder), strict=True):
        components = pd.DataFrame(np.load(path), clusters.index).add_prefix(name, axis=1)  # joined by row
        assays[name] = from_table(components, dense=True)
    mdata = _labelled(assays, clusters)
    mdata.obsm["spatial"] = _chip_positions(clusters.index)
    return {"fusion/p22_brain.h5mu": mdata}


def tcga_breast(folder: Path) -> dict[str, MuData]:
    (workspace,) = sources.MIXOMICS.fetch(folder)
    parts = read_r(workspace, "breast.TCGA").values()
    assays = {
        name: from_table(pd.concat(part[name].to_pandas() for part in parts if name in part), dense=True)
        for name in ("mrna", "mirna", "protein")
    }
    subtypes = [subtype for part in parts for subtype in part["subtype"]]
    return {
        "fusion/tcga_breast.h5mu": _labelled(
            assays, pd.DataFrame({"subtype": subtypes}, assays["mrna"].obs_names)
        )
    }


def droplets(folder: Path) -> dict[str, MuData]:
    cells_file, empty_file = sources.DSB.fetch(folder)
    matrices = {
        "cell": read_r(cells_file, "cells_citeseq_mtx"),
        "empty": read_r(empty_file, "empty_drop_citeseq_mtx"),
    }
    kinds = {kind: from_table(matrix.to_pandas().T) for kind, matrix in matrices.items()}
    both = ad.concat(kinds, label="droplet", index_unique="_")
    return {
        "fusion/droplets.h5mu": _labelled({"adt": named(both.X, both.obs_names, both.var_names)}, both.obs)
    }


def _labelled(assays: dict[str, ad.AnnData], table: pd.DataFrame) -> MuData:
    """Put the assays together, and join the columns of `table` to the cells by name."""
    mdata = MuData(assays)
    for name, column in table.loc[mdata.obs_names].items():
        mdata.obs[name] = labels(column)
    return mdata


def _chip_positions(barcodes: pd.Index) -> np.ndarray:
    """A pixel's barcode is those of the two channels that cross there.

    The pixels are listed by their channels' numbers, sorted as text, so a channel that lies wholly on the
    tissue gives the number of every barcode. The first set of channels is numbered backwards.
    """
    first = barcodes.str[:P22_BARCODE_LENGTH]
    second = barcodes.str[P22_BARCODE_LENGTH:]
    crossed = second[first == first.value_counts().idxmax()]
    numbers = pd.Series(sorted(range(1, P22_CHANNELS + 1), key=str), crossed, dtype=float)
    return np.column_stack([P22_CHANNELS + 1 - numbers[first], numbers[second]])
