"""Fusion against its peers: `python -m benchmarks.fusion [part ...]`."""

from ..measure import command_line
from .accuracy import held_out, patchseq, purity, thinned
from .honesty import calibration, conflict, missing, overconfidence
from .speed import known, versus_peers

ACCURACY, HONESTY = (purity, patchseq, thinned, held_out), (calibration, overconfidence, conflict, missing)
TABLES = {table.__name__: table for table in (*ACCURACY, *HONESTY, versus_peers, known)}

arguments = command_line(TABLES, __doc__).parse_args()
for name in arguments.parts:
    table = TABLES[name](arguments.data).round(3).to_string()
    print(f"\n{name}: {TABLES[name].__doc__}\n{table}", flush=True)
