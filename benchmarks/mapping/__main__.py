"""Mapping against its peers: `python -m benchmarks.mapping [part ...]`."""

import argparse
import logging
import warnings
from pathlib import Path

import cytolabe as cyl

from . import accuracy, conclusions, speed, spots

PARTS = {
    "published": accuracy.published,
    "accuracy": accuracy.ours,
    "solver": speed.solver,
    "whole-call": speed.whole_call,
    "interfaces": speed.interfaces,
    "growth": speed.growth,
    "positions": conclusions.positions,
    "intervals": conclusions.intervals,
    "missing-types": conclusions.missing_types,
    "spatial-genes": conclusions.spatial_genes,
    "panels": conclusions.marker_panels,
    "information": conclusions.information,
    "two-assays": conclusions.two_assays,
    "spots": spots.composition,
    "peer-accuracy": accuracy.peers,
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("parts", nargs="*", default=list(PARTS), help=f"of {', '.join(PARTS)}; all by default")
parser.add_argument("--data", type=Path, default=Path("../shared/data"), help="the folder of published data")
arguments = parser.parse_args()
cyl.settings.progress = False
warnings.simplefilter("ignore")
logging.disable(logging.WARNING)
for part in arguments.parts:
    PARTS[part](arguments.data)
