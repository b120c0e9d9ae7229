"""Reconstruction against its peers: `python -m benchmarks.reconstruction [part ...]`."""

import argparse
import logging
import warnings
from pathlib import Path

import cytolabe as cyl

from . import accuracy, speed

PARTS = {
    "scale": speed.scale,
    "speed": speed.fly,
    "intestine": accuracy.villus,
    "accuracy": accuracy.ours,
    "peer-accuracy": accuracy.of_peers,
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("parts", nargs="*", default=list(PARTS), help=f"of {', '.join(PARTS)}; all by default")
parser.add_argument("--data", type=Path, default=Path("../shared/data"), help="the folder of published data")
parser.add_argument("--draws", type=int, default=10, help="of markers, for each number of them")
parser.add_argument("--tissues", nargs="+", help="the cases of `accuracy` to run; all by default")
parser.add_argument("--keep", type=Path, default=Path("build"), help="the folder for the peers' scores")
arguments = parser.parse_args()
cyl.settings.progress = False
warnings.simplefilter("ignore")
logging.disable(logging.WARNING)
for part in arguments.parts:
    PARTS[part](arguments)
