"""Time and peak memory of every public function, at 1x, 10x and 100x cells or sites.

    python -m benchmarks.scale.growth [names...]

A name is any part of a row's name, such as `pl.` or `map_to_atlas`. Memory is what a call takes above its
inputs, result included. A plot's time includes saving it as a PNG. The last column is how many times longer
the largest size takes than the middle one: 10 is linear.
"""

import inspect
import io
import subprocess
import sys
import warnings
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import anndata as ad
import matplotlib.pyplot as plt
import numpy as np

import cytolabe as cyl

from ..measure import peak_memory

SIZES = (2_000, 20_000, 200_000)
GENES = ["pair_rule1", "gap1", "dv1"]


class Inputs:
    """A simulated embryo and the results that later calls need, each made when first asked for."""

    def __init__(self, folder: Path, **sizes: int) -> None:
        self.folder = folder
        self._sizes = sizes
        self.n_cells = sizes["n_cells"]
        self.n_sites = sizes["n_sites"]

    @cached_property
    def _embryo(self) -> tuple[Any, ad.AnnData]:
        mdata, atlas = cyl.datasets.simulated_embryo(**self._sizes, n_proteins=20)
        mdata.obs["type"] = mdata["rna"].obs["type"] = atlas.obs["germ_layer"][mdata.obs["true_site"]].array
        return mdata, atlas[:, ~atlas.var_names.isin(mdata["protein"].var_names)].copy()

    @property
    def assays(self) -> Any:
        return self._embryo[0]

    @property
    def atlas(self) -> ad.AnnData:
        return self._embryo[1]

    @property
    def cells(self) -> ad.AnnData:
        """The counts, in an object that no call has written to."""
        rna = self.assays["rna"]
        return ad.AnnData(rna.X, obs=rna.obs.copy(), var=rna.var.copy())

    @property
    def spots(self) -> ad.AnnData:
        """For each site, the counts of three cells together."""
        rna = self.cells
        picks = np.random.default_rng(0).integers(self.n_cells, size=(3, self.n_sites))
        return ad.AnnData(rna.X[picks[0]] + rna.X[picks[1]] + rna.X[picks[2]], var=rna.var)

    @cached_property
    def shares(self) -> ad.AnnData:
        return cyl.tl.deconvolve(self.cells, self.spots, "type")

    @cached_property
    def mapped(self) -> ad.AnnData:
        cyl.tl.map_to_atlas(cells := self.cells, self.atlas, store_plan=False)
        return cells

    @cached_property
    def labelled(self) -> ad.AnnData:
        cyl.tl.transfer_labels(self.mapped, self.atlas, "germ_layer")
        return self.mapped

    @cached_property
    def fused(self) -> Any:
        cyl.tl.fuse_modalities(self.assays)
        return self.assays

    @cached_property
    def projected(self) -> ad.AnnData:
        return cyl.tl.project_genes(self.mapped, self.atlas)

    @cached_property
    def table(self) -> Path:
        """The atlas as a CSV file."""
        path = self.folder / f"atlas{self.n_sites}.csv"
        x, y, z = self.atlas.obsm["spatial"].T
        self.atlas.to_df().assign(x=x, y=y, z=z).round(3).to_csv(path, index_label="site")
        return path


def plot(function: Callable[..., Any], *arguments: Any, **options: Any) -> Callable[[], None]:
    def draw_and_save() -> None:
        function(*arguments, **options).figure.savefig(io.BytesIO(), format="png")
        plt.close("all")

    return draw_and_save


# Each entry takes the function and the inputs, and returns the call to measure.
Case = Callable[[Callable[..., Any], Inputs], Callable[[], Any]]

BY_CELLS: dict[str, Case] = {
    "datasets.simulated_embryo": lambda f, d: partial(f, d.n_cells),
    "datasets.three_assays": lambda f, d: f,
    "tl.map_to_atlas": lambda f, d: partial(f, d.cells, d.atlas),
    "tl.project_genes": lambda f, d: partial(f, d.mapped, d.atlas),
    "tl.place_cells": lambda f, d: partial(f, d.cells, d.mapped, d.atlas),
    "tl.transfer_labels": lambda f, d: partial(f, d.mapped, d.atlas, "germ_layer"),
    "tl.assign_cells": lambda f, d: partial(f, d.mapped, d.atlas),
    "tl.deconvolve": lambda f, d: partial(f, d.cells, d.spots, "type"),
    "tl.positional_information": lambda f, d: partial(f, d.mapped, d.atlas),
    "tl.rank_markers": lambda f, d: partial(f, d.cells, d.atlas, n_markers=20),
    "tl.rank_spatial_genes": lambda f, d: partial(f, d.mapped, d.atlas),
    "tl.reconstruct_tissue": lambda f, d: partial(f, d.cells, d.atlas, markers=GENES),
    "tl.fuse_modalities": lambda f, d: partial(f, d.assays),
    "tl.predict_modality": lambda f, d: partial(f, d.fused, "protein"),
    "get.plan": lambda f, d: partial(f, d.mapped, top_k=10),
    "get.likely_sites": lambda f, d: partial(f, d.mapped),
    "get.probabilities": lambda f, d: partial(f, d.labelled, "germ_layer"),
    "get.separation": lambda f, d: partial(f, d.fused, "type"),
    "get.variance_explained": lambda f, d: partial(f, d.fused),
    "get.contributions": lambda f, d: partial(f, d.fused),
    "get.covariance": lambda f, d: partial(f, d.fused, dims=(0, 1)),
    "get.loadings": lambda f, d: partial(f, d.fused, "rna"),
    "get.predictive_level": lambda f, d: partial(f, d.fused, d.fused),
    "pl.cell_location": lambda f, d: plot(f, d.mapped, d.atlas, "cell0"),
    "pl.marker_fit": lambda f, d: plot(f, d.mapped),
    "pl.temperature": lambda f, d: plot(f, d.mapped),
    "pl.verdict": lambda f, d: plot(f, d.mapped),
    "pl.separation": lambda f, d: plot(f, d.fused, "type"),
    "pl.variance_explained": lambda f, d: plot(f, d.fused),
    "pl.contributions": lambda f, d: plot(f, d.fused, groupby="type"),
    "pl.ellipses": lambda f, d: plot(f, d.fused, color="type"),
    "pl.fusion_steps": lambda f, d: plot(f, d.fused, "cell0"),
    "pl.measurements": lambda f, d: plot(f, d.fused, "cell0"),
}
BY_SITES: dict[str, Case] = {
    "geometry.line": lambda f, d: partial(f, d.n_sites),
    "geometry.grid": lambda f, d: partial(f, d.n_sites // 100, 100),
    "geometry.disc": lambda f, d: partial(f, d.n_sites),
    "geometry.sphere": lambda f, d: partial(f, d.n_sites),
    "geometry.ellipsoid": lambda f, d: partial(f, d.n_sites),
    "geometry.from_mask": lambda f, d: partial(f, np.tri(1000, dtype=bool), n_sites=d.n_sites),
    "geometry.from_points": lambda f, d: partial(f, d.atlas.obsm["spatial"], markers=d.atlas.to_df()),
    "io.read_atlas": lambda f, d: partial(f, d.table),
    "io.write_explorer": lambda f, d: partial(f, d.projected, d.folder / "genes.html", measured=d.atlas),
    "tl.deconvolve": BY_CELLS["tl.deconvolve"],
    "tl.group_genes": lambda f, d: partial(f, d.projected),
    "get.type_expression": lambda f, d: partial(f, d.shares, d.spots, "mesoderm"),
    "get.similar_genes": lambda f, d: partial(f, d.projected, GENES[0]),
    "pl.virtual_embryo": lambda f, d: plot(f, d.projected, GENES, measured=d.atlas),
    "pl.cell_location": BY_CELLS["pl.cell_location"],
    "pl.ellipses": lambda f, d: plot(f, d.mapped),
}

_IMPORT = """
import re, time
def peak(): return 1024 * int(re.findall(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[0])
before, start = peak(), time.perf_counter()
{}
print(time.perf_counter() - start, peak() - before)
"""


def public_functions() -> dict[str, Callable[..., Any]]:
    """All but the loaders of published files, whose size is fixed."""
    modules = [name for name in cyl.__all__ if inspect.ismodule(getattr(cyl, name))]
    functions = {
        f"{module}.{name}": getattr(getattr(cyl, module), name)
        for module in modules
        for name in getattr(cyl, module).__all__
    }
    return {
        name: each for name, each in functions.items() if "folder" not in inspect.signature(each).parameters
    }


def print_row(name: str, grown: str, measurements: list[tuple[float, float]]) -> None:
    cells = "".join(f"{seconds:9.3f}{size / 2**20:7.0f}" for seconds, size in measurements)
    growth = f"{measurements[-1][0] / measurements[-2][0]:8.1f}" if len(measurements) > 1 else ""
    print(f"{name:27}{grown:6}{cells}{growth}", flush=True)


def main(names: list[str]) -> None:
    functions = public_functions()
    if missing := functions.keys() - BY_CELLS - BY_SITES.keys():
        sys.exit(f"These public functions have no row: {', '.join(sorted(missing))}.")
    rows = ["import cytolabe", *functions]
    if unknown := [name for name in names if not any(name in row for row in rows)]:
        sys.exit(f"No row is named like {', '.join(unknown)}. The rows are {', '.join(rows)}.")
    wanted = [row for row in rows if not names or any(name in row for name in names)]

    plt.switch_backend("Agg")
    warnings.filterwarnings("ignore", module="mudata")
    cyl.settings.progress = False
    print(" " * 33 + "".join(f"{size:16,}" for size in SIZES))
    print(f"{'function':27}{'of':6}" + f"{'s':>9}{'MiB':>7}" * len(SIZES) + f"{'growth':>8}")
    if "import cytolabe" in wanted:
        for name, code in {
            "import cytolabe": "",
            "  and tl.map_to_atlas": "; cytolabe.tl.map_to_atlas",
        }.items():
            output = subprocess.check_output([sys.executable, "-c", _IMPORT.format(f"import cytolabe{code}")])
            seconds, size = map(float, output.split())
            print_row(name, "", [(seconds, size)])
    for grown, cases, fixed in (
        ("cells", BY_CELLS, {"n_sites": 3000, "n_markers": 60, "n_genes": 400}),
        ("sites", BY_SITES, {"n_cells": 1000, "n_markers": 30, "n_genes": 100}),
    ):
        with TemporaryDirectory() as folder:
            inputs = [Inputs(Path(folder), **fixed, **{f"n_{grown}": size}) for size in SIZES]
            for name in (name for name in cases if name in wanted):
                prepare = partial(cases[name], functions[name])
                prepare(inputs[0])()  # compiles and imports
                print_row(name, grown, [peak_memory(prepare(each))[:2] for each in inputs])


if __name__ == "__main__":
    main(sys.argv[1:])
