import warnings
from pathlib import Path

import pytest

# What other packages say of their own code, as (message, module). Any other warning fails the test.
OTHERS_WARNINGS = [
    ("The inplace keyword", "squidpy|mudata"),
    ("From 0.4 .update", "mudata"),
    ("This setting will be removed", "mudata"),
    ("The set_bad function", "squidpy"),
    ("The method obs_vector", "squidpy"),
    ("No data for colormapping", "squidpy"),
    ("Writing zarr v2 data", "anndata"),
    ("zarr v3 autosharding", "contextlib"),
    ("Call to deprecated class Scaler", "ome_zarr"),
]


def pytest_collection_modifyitems(items):
    filters = [f"ignore:{message}::{module}" for message, module in OTHERS_WARNINGS]
    for item in items:
        if Path(__file__).parent in item.path.parents:
            item.add_marker(pytest.mark.filterwarnings(*filters))


@pytest.fixture(scope="session")
def sq():
    """Squidpy, which takes seconds to import."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* is not a valid key", module="docrep")
        import squidpy

    return squidpy


@pytest.fixture(scope="session")
def sd(sq):
    import spatialdata

    return spatialdata
