"""Build the data that the benchmarks and the tests read, from the published sources.

python -m benchmarks.data data [SET ...]
"""

import argparse
import sys
import warnings
from pathlib import Path

import anndata as ad

from cytolabe._runtime.files import drafted

from . import multimodal, spatial

SETS = {
    build.__name__: build
    for build in (
        spatial.fly,
        spatial.osmfish,
        spatial.starmap,
        spatial.xenium,
        spatial.intestine,
        spatial.pdac,
        spatial.preoptic,
        spatial.hippocampus,
        spatial.olfactory_bulb,
        spatial.cortex_spots,
        spatial.visium,
        multimodal.cite_liu,
        multimodal.cite_wang,
        multimodal.teaseq,
        multimodal.snare_cortex,
        multimodal.patchseq,
        multimodal.p22_brain,
        multimodal.tcga_breast,
        multimodal.droplets,
    )
}
UNSTABLE = {
    "xenium": "its files are only on an unmerged pull request",
    "teaseq": "its files are only on a branch named `legacy`",
}


def build_set(name: str, folder: Path) -> None:
    for relative, data in SETS[name](folder).items():
        path = folder / relative
        path.parent.mkdir(parents=True, exist_ok=True)
        with drafted(path) as draft:
            data.write(draft, compression="gzip")


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.data", description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="where to write; the tests and benchmarks look in `data`")
    parser.add_argument("sets", nargs="*", default=list(SETS), help=f"of {', '.join(SETS)}; all by default")
    options = parser.parse_args()
    if str(options.folder) in SETS:
        parser.error(f"name the folder first, as in: data {options.folder}")
    if unknown := [name for name in options.sets if name not in SETS]:
        parser.error(f"there is no set {', '.join(unknown)}. Choose from {', '.join(SETS)}.")
    warnings.simplefilter("ignore")  # of R's classes, and of names that two assays share
    ad.settings.allow_write_nullable_strings = True

    failed = []
    for name in options.sets:
        remark = f" (no stable source: {UNSTABLE[name]})" if name in UNSTABLE else ""
        try:
            build_set(name, options.folder.expanduser())
        except (OSError, ValueError) as error:
            failed.append(name)
            print(f"{name}: NOT BUILT{remark}. {error}", flush=True)
        else:
            print(f"{name}: built{remark}", flush=True)
    if failed:
        sys.exit(f"Not built: {', '.join(failed)}. The other sets can be used.")


if __name__ == "__main__":
    main()
