"""A table of a SpatialData as the atlas."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import cytolabe as cyl


@pytest.fixture(params=["shapes", "points"])
def sdata(request, sd, embryo):
    """The atlas's side view. The element lists the sites in another order than the table."""
    atlas = embryo[1]
    models = sd.models
    atlas.obsm["spatial"] = atlas.obsm["spatial"][:, [0, 2]]
    atlas.obs["element"] = pd.Categorical(["sites"] * atlas.n_obs)
    atlas.obs["site"] = np.arange(atlas.n_obs)[::-1]
    points = atlas.obsm["spatial"][::-1].copy()
    if request.param == "shapes":
        element = models.ShapesModel.parse(points, geometry=0, radius=3)
    else:
        element = models.PointsModel.parse(points)
    table = models.TableModel.parse(atlas, region="sites", region_key="element", instance_key="site")
    return sd.SpatialData(**{request.param: {"sites": element}}, tables={"table": table})


def test_results_on_the_sites_are_tables_of_the_same_element(sd, sdata, embryo, tmp_path):
    cells = embryo[0]
    cyl.tl.map_to_atlas(cells, sdata["table"], temperature=0.1)
    sdata["projected"] = cyl.tl.project_genes(cells, sdata["table"], genes=["gap1", "dv1"])
    sdata.write(tmp_path / "embryo.zarr")
    saved = sd.read_zarr(tmp_path / "embryo.zarr")
    assert saved.get_annotated_regions(saved["projected"]) in ("sites", ["sites"])
    values = sd.get_values("dv1", sdata=saved, element_name="sites", table_name="projected")["dv1"]
    expected = cyl.tl.project_genes(cells, saved["table"], genes="dv1").X[:, 0]
    assert_allclose(values.sort_index(ascending=False), expected, rtol=1e-4)


@pytest.mark.parametrize("key", ["cell type", "rna:type", "layer/type"])
def test_a_table_that_receives_labels_can_still_be_written(key, sd, sdata, embryo, tmp_path):
    cells = embryo[0]
    table = sdata["table"]
    cells.obs[key] = table.obs["germ_layer"][cells.obs["true_site"]].array
    cyl.tl.map_to_atlas(cells, table, temperature=0.1)
    cyl.tl.transfer_labels(cells, table, key, to="sites")
    sdata.write(tmp_path / "embryo.zarr")
    obs = sd.read_zarr(tmp_path / "embryo.zarr")["table"].obs
    assert (obs.filter(like="atlas_label").iloc[:, 0] == obs["germ_layer"]).mean() > 0.85


def test_coordinates_that_are_only_in_an_element(sd, sdata, embryo):
    cells = embryo[0]
    table = sdata["table"]
    expected = table.obsm.pop("spatial")
    with pytest.raises(KeyError, match=r"spatialdata\.get_centroids"):
        cyl.tl.map_to_atlas(cells, table)
    centroids = sd.get_centroids(sdata["sites"]).compute()
    table.obsm["spatial"] = centroids.loc[table.obs["site"]].to_numpy()
    assert_allclose(table.obsm["spatial"], expected)


def test_the_whole_object_is_not_taken_for_its_table(sdata, embryo):
    with pytest.raises(TypeError, match=r"SpatialData.*table"):
        cyl.tl.map_to_atlas(embryo[0], sdata)
