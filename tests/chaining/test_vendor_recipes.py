"""The manual's recipes for vendors' folders, on small folders in each vendor's layout."""

import re
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import cytolabe as cyl

PAGE = Path(__file__).parents[2] / "docs" / "tables.md"
pytestmark = pytest.mark.skipif(not PAGE.exists(), reason="needs the manual's source")


def merscope(counts, points):
    Path("merscope").mkdir()
    ids = pd.Index(3 * 10**18 + 7 * np.arange(len(counts)))
    counts.assign(**{"Blank-1": 1}).set_axis(ids.rename("cell")).to_csv("merscope/cell_by_gene.csv")
    cells = pd.DataFrame({"fov": 0, "volume": 9.5, "center_x": points[:, 0], "center_y": points[:, 1]})
    cells.set_axis(ids.rename("EntityID"))[::-1].to_csv("merscope/cell_metadata.csv")


def cosmx(counts, points):
    Path("cosmx").mkdir()
    fields, cells = np.divmod(np.arange(len(counts)), 20)
    ids = pd.DataFrame({"fov": fields + 1, "cell_ID": cells + 1})
    ids.join(counts)[::-1].to_csv("cosmx/exprMat_file.csv", index=False)
    ids[["CenterX_local_px", "CenterY_local_px"]] = points % 10
    ids[["CenterX_global_px", "CenterY_global_px"]] = points
    ids.to_csv("cosmx/metadata_file.csv", index=False)


def visium_hd(counts, points):
    folder = Path("binned_outputs/square_016um")
    (folder / "spatial").mkdir(parents=True)
    barcodes = [f"s_016um_00001_{row:05}-1" for row in range(len(counts))]
    matrix = sparse.csr_matrix(counts.to_numpy(np.int32))
    with h5py.File(folder / "filtered_feature_bc_matrix.h5", "w") as file:
        for name in ("data", "indices", "indptr"):
            file[f"matrix/{name}"] = getattr(matrix, name)
        file["matrix/shape"] = matrix.shape[::-1]
        file["matrix/barcodes"] = np.array(barcodes, "S")
        file["matrix/features/id"] = file["matrix/features/name"] = np.array(list(counts), "S")
        file["matrix/features/feature_type"] = np.array(["Gene Expression"] * counts.shape[1], "S")
    bins = {"barcode": barcodes, "pxl_row_in_fullres": points[:, 1], "pxl_col_in_fullres": points[:, 0]}
    pd.DataFrame(bins)[::-1].to_parquet(folder / "spatial" / "tissue_positions.parquet")


@pytest.fixture
def section(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    counts = rng.poisson(rng.gamma(1, 20, (60, 15)))
    return pd.DataFrame(counts, columns=[f"Gene{gene}" for gene in range(15)]), rng.uniform(0, 900, (60, 2))


@pytest.mark.parametrize(
    ("write", "word"), [(merscope, "vizgen"), (cosmx, "nanostring"), (visium_hd, "016um")]
)
def test_a_recipe_gives_each_cell_its_counts_and_its_place(sq, section, write, word):
    counts, points = section
    write(counts, points)
    (recipe,) = (
        code for code in re.findall(r"```python\n(.*?)```", PAGE.read_text("utf-8"), re.S) if word in code
    )
    names = {}
    exec(recipe, names)
    atlas = names["atlas"]
    assert_array_equal(atlas.to_df(), counts)
    assert_allclose(atlas.obsm["spatial"], points)
    cells = cyl.tl.map_to_atlas(atlas, atlas, temperature=0.01, copy=True)
    assert_allclose(cells.obsm["X_atlas"], points, rtol=1e-6)


def test_merscopes_tables_are_read_and_cosmxs_are_sent_to_squidpy(section):
    merscope(*section)
    atlas = cyl.io.read_atlas("merscope/cell_by_gene.csv", "merscope/cell_metadata.csv")
    assert_allclose(atlas.obsm["spatial"], section[1])
    cosmx(*section)
    with pytest.raises(ValueError, match=r"squidpy\.read\.nanostring"):
        cyl.io.read_atlas("cosmx/exprMat_file.csv", "cosmx/metadata_file.csv")
