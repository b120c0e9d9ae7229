"""A fit remembers what it saw, and owns exactly what it wrote."""

from pathlib import Path

import anndata as ad
import mudata as md
import numpy as np
import pytest
from scipy import sparse

import cytolabe as cyl

GENES = ["gap1", "dv1", "pair_rule1"]


@pytest.fixture(scope="module")
def study():
    mdata, atlas = cyl.datasets.simulated_embryo(150, n_sites=100, n_markers=20, n_genes=70, n_proteins=8)
    for adata in mdata.mod.values():
        adata.X = sparse.csr_array(adata.X).toarray().astype(np.float32)
    return mdata, atlas[:, :20].copy()


@pytest.fixture
def pair(study):
    return study[0]["rna"].copy(), study[1].copy()


def per(total, x):
    return x / x.sum(axis=1, keepdims=True) * total


FORMS = {
    "counts": lambda x: x,
    "per million": lambda x: per(1e6, x),
    "log of 10,000": lambda x: np.log1p(per(1e4, x)),
    "log2 of a million": lambda x: np.log2(1 + per(1e6, x)),
    "scaled": lambda x: np.log1p(x) - np.log1p(x).mean(axis=0),
}


def on(form, adata):
    return ad.AnnData(FORMS[form](adata.X).astype(np.float32), obs=adata.obs[[]], var=adata.var[[]])


def mapped(data, atlas, **options):
    return cyl.tl.map_to_atlas(data, atlas, temperature=0.2, copy=True, **options)


@pytest.mark.parametrize("fitted", FORMS)
def test_new_cells_are_converted_or_refused(pair, fitted):
    adata, atlas = pair
    reference = mapped(on(fitted, adata), atlas)
    for form in FORMS:
        new = on(form, adata)[:40].copy()
        if (form == "scaled") != (fitted == "scaled"):
            with pytest.raises(ValueError, match=r"adata holds .*, but the fit was made on"):
                cyl.tl.place_cells(new, reference, atlas)
            assert not new.obsm
        else:
            cyl.tl.place_cells(new, reference, atlas)
            np.testing.assert_allclose(
                cyl.get.plan(new), cyl.get.plan(reference)[:40], atol=1e-4, err_msg=form
            )


def test_new_cells_are_normalised_over_the_genes_of_the_fit(pair):
    adata, atlas = pair
    reference = mapped(adata[:, :-10], atlas)
    placed = cyl.tl.place_cells(adata, reference, atlas, copy=True)
    np.testing.assert_allclose(cyl.get.plan(placed), cyl.get.plan(reference), atol=1e-5)
    adata.X[:, ~adata.var_names.isin(atlas.var_names)] *= 9
    with pytest.raises(ValueError, match="lacks genes that held"):
        cyl.tl.place_cells(adata[:, atlas.var_names].copy(), mapped(adata, atlas), atlas)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("layer", [None, "counts"])
def test_a_projection_ignores_the_genes_that_were_dropped(pair, form, layer):
    adata, atlas = pair
    cells = on(form, adata)
    cells.layers["counts"] = adata.X
    cells = mapped(cells, atlas)
    whole = cyl.tl.project_genes(cells, atlas, genes=GENES, layer=layer).X
    for n_kept in (1, 3):
        cut = cyl.tl.project_genes(cells[:, GENES[:n_kept]].copy(), atlas, layer=layer).X
        np.testing.assert_allclose(cut, whole[:, :n_kept], atol=1e-4)


@pytest.mark.parametrize("modality", ["rna", "protein"])
def test_a_modalitys_projection_ignores_them_too(study, modality):
    mdata, atlas = study
    mdata = mapped(mdata, atlas)
    genes = mdata[modality].var_names[:2]
    whole = cyl.tl.project_genes(mdata, atlas, genes=genes, modality=modality).X
    mdata.mod[modality] = mdata[modality][:, genes].copy()
    np.testing.assert_allclose(cyl.tl.project_genes(mdata, atlas, modality=modality).X, whole, atol=1e-5)


def names(data):
    variables = [column for each in getattr(data, "mod", {"": data}).values() for column in each.var]
    return sorted([*data.obs, *data.obsm, *data.uns, *variables])


@pytest.mark.parametrize("holder", [ad.AnnData, md.MuData])
def test_a_new_map_removes_what_the_old_one_led_to_and_nothing_else(study, holder):
    mdata, atlas = study
    data = (mdata if holder is md.MuData else mdata["rna"]).copy()
    data.obs["atlas_mass"] = data.obs["atlas_library"] = data.obs["atlas_label_mine"] = 7
    fresh = mapped(data, atlas[:50].copy())
    data = mapped(data, atlas)
    cyl.tl.transfer_labels(data, atlas, "germ_layer")
    cyl.tl.assign_cells(data, atlas)
    cyl.tl.rank_spatial_genes(data, atlas)
    data = mapped(data, atlas[:50].copy())
    assert names(data) == names(fresh)
    assert (data.obs[["atlas_mass", "atlas_library", "atlas_label_mine"]] == 7).all(axis=None)


def test_a_map_of_format_1_owns_its_slots_too():
    folder = Path(__file__).parents[1] / "saved"
    cells, atlas = (ad.read_h5ad(folder / f"{name}-1.h5ad") for name in ("cells", "atlas"))
    cells.obs["atlas_label_old"] = cells.obs["atlas_mass"] = 1.0
    cyl.tl.assign_cells(cells, atlas)
    cells = mapped(cells, atlas)
    assert {"atlas_label_old", "atlas_assigned_site", "atlas_mass"} & {*cells.obs} == {"atlas_mass"}


def test_a_key_of_the_users_is_not_overwritten(pair):
    adata, atlas = pair
    adata.uns["spatial"] = {"image": 1}
    with pytest.raises(ValueError, match="holds something that cytolabe did not write"):
        mapped(adata, atlas, key_added="spatial")


def test_options_that_would_do_nothing_are_refused(pair):
    adata, atlas = pair
    adata.obs["lane"] = np.arange(adata.n_obs) % 2
    with pytest.raises(ValueError, match="`batch_key` does nothing"):
        mapped(adata, atlas, cost="sqeuclidean", batch_key="lane")
    with pytest.raises(ValueError, match="`structure` does nothing"):
        cyl.tl.reconstruct_tissue(adata, cyl.geometry.line(5), structure=0.5)
