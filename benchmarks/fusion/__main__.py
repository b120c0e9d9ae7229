"""Fusion against its peers: `python -m benchmarks.fusion [part ...]`."""

from ..measure import command_line
from .accuracy import held_out, patchseq, purity, thinned
from .honesty import calibration, conflict, missing, overconfidence
from .speed import known, versus_harmony, versus_peers
from .studies import batches, bulk, mosaics, new_batch, replicates, sorted_lanes, wrong_pairs

ACCURACY = purity, patchseq, thinned, held_out
HONESTY = calibration, overconfidence, conflict, missing
STUDIES = batches, sorted_lanes, new_batch, mosaics, wrong_pairs, bulk, replicates
SPEED = versus_peers, versus_harmony, known
TABLES = {table.__name__: table for table in (*ACCURACY, *HONESTY, *STUDIES, *SPEED)}

arguments = command_line(TABLES, __doc__).parse_args()
for name in arguments.parts:
    table = TABLES[name](arguments.data).round(3).to_string()
    print(f"\n{name}: {TABLES[name].__doc__}\n{table}", flush=True)
