"""Print the fusion tables of docs/benchmarks.md."""

import argparse
import warnings
from pathlib import Path

import matplotlib

import cytolabe as cyl

from .accuracy import held_out, patchseq, purity, thinned
from .honesty import calibration, conflict, missing, overconfidence
from .speed import growth, known, versus_peers

ACCURACY, HONESTY = (purity, patchseq, thinned, held_out), (calibration, overconfidence, conflict, missing)
TABLES = {table.__name__: table for table in (*ACCURACY, *HONESTY, versus_peers, growth, known)}

parser = argparse.ArgumentParser(prog="python -m benchmarks.fusion", description=__doc__)
parser.add_argument(
    "data", nargs="?", type=Path, default=Path("../shared/data"), help="the folder that holds fusion/"
)
parser.add_argument("--only", nargs="+", choices=TABLES, default=TABLES, help="tables to make (default: all)")
arguments = parser.parse_args()

matplotlib.use("Agg")
warnings.simplefilter("ignore")  # the peers' deprecation notices would bury the tables
cyl.settings.progress = False
for name in arguments.only:
    table = TABLES[name](arguments.data).round(3).to_string()
    print(f"\n{name}: {TABLES[name].__doc__}\n{table}", flush=True)
