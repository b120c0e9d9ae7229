import anndata as ad
import numpy as np
import pytest

import cytolabe as cyl


def measure(adata, atlas, **options):
    return cyl.tl.positional_information(cyl.tl.map_to_atlas(adata, atlas, copy=True, **options), atlas)


def test_counting_noise_is_what_a_deep_sample_lacks():
    deep, shallow = (
        measure(*cyl.datasets.simulated_embryo(800, n_sites=1500, n_genes=120, depth=depth))
        for depth in (1e6, 200)
    )
    lost = deep.bits - shallow.bits
    assert lost > 1
    assert shallow.imprecision["counting"] == pytest.approx(lost, rel=0.4)
    assert deep.imprecision["counting"] < 0.15
    assert shallow.bits + shallow.imprecision.sum() == pytest.approx(np.log2(1500))


def test_four_stripes_along_one_axis_give_two_bits():
    rng = np.random.default_rng(0)
    coordinates = np.indices((80, 10)).reshape(2, -1).T
    stripes = np.eye(4)[coordinates[:, 0] // 20].repeat([1, 1, 1, 3], axis=1)
    cells, atlas = (ad.AnnData(stripes + rng.normal(0, sd, stripes.shape)) for sd in (0.1, 0.01))
    atlas.obsm["spatial"] = coordinates
    result = measure(cells, atlas, temperature=0.1)
    assert result.bits == pytest.approx(2, abs=0.35)
    assert result.per_axis["x"] == pytest.approx(2, abs=0.35)
    assert result.per_axis["y"] < 0.05
    assert result.imprecision["atlas"] > 0.9 * (result.possible - result.bits)
    assert np.isnan(result.imprecision["counting"])
    np.testing.assert_allclose(result.per_site, result.bits, atol=0.5)


def test_the_only_marker_of_an_axis_is_worth_most(embryo):
    adata, atlas = embryo
    markers = [*atlas.var_names[atlas.var_names.str.startswith("gap")], "dv1"]
    assert measure(adata, atlas, markers=markers, temperature=0.1).per_marker.idxmax() == "dv1"
