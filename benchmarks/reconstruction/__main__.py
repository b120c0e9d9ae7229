"""Reconstruction against its peers: `python -m benchmarks.reconstruction [part ...]`."""

from pathlib import Path

from ..measure import command_line
from . import accuracy, speed

PARTS = {
    "scale": speed.scale,
    "speed": speed.fly,
    "intestine": accuracy.villus,
    "accuracy": accuracy.ours,
    "peer-accuracy": accuracy.of_peers,
}

parser = command_line(PARTS, __doc__)
parser.add_argument("--draws", type=int, default=10, help="of markers, for each number of them")
parser.add_argument("--tissues", nargs="+", help="the cases of `accuracy` to run; all by default")
parser.add_argument("--keep", type=Path, default=Path("build"), help="the folder for the peers' scores")
arguments = parser.parse_args()
for part in arguments.parts:
    PARTS[part](arguments)
