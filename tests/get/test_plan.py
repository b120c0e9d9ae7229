import numpy as np
import pytest

import cytolabe as cyl


@pytest.mark.parametrize("cells", [["cell7", "cell2"], [7, 2], np.array([7, 2]), slice(7, 1, -5)])
def test_picks_rows(mapped, cells):
    np.testing.assert_allclose(
        cyl.get.plan(mapped[0], cells=cells), mapped[0].obsm["atlas_plan"][[7, 2]], atol=1e-5
    )


def test_reads_only_the_factors(mapped):
    adata = mapped[0]
    expected, mask = adata.obsm.pop("atlas_plan"), adata.obs["atlas_entropy"] > 3
    np.testing.assert_allclose(cyl.get.plan(adata, cells=mask), expected[mask], atol=1e-5)
    assert cyl.get.plan(adata, cells=[]).shape == (0, 500)


def test_top_k(mapped):
    dense, top = cyl.get.plan(mapped[0]), cyl.get.plan(mapped[0], top_k=3)
    np.testing.assert_array_equal(top.toarray(), np.where(dense >= np.sort(dense)[:, [-3]], dense, 0))


def test_errors(mapped):
    adata = mapped[0]
    with pytest.raises(KeyError, match="No cell is named 'nobody'"):
        cyl.get.plan(adata, cells="nobody")
    with pytest.raises(IndexError, match="400"):
        cyl.get.plan(adata, cells=400)
    adata.uns["atlas"]["format_version"] = 99
    with pytest.raises(ValueError, match="Upgrade cytolabe"):
        cyl.get.plan(adata)
