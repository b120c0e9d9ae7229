"""The constants that shape annotation and niches, each with its reason."""

# Neighbours

N_NEIGHBORS = 15  # those that touch a cell and a few more; wider ranges are walks on this graph
SAMPLE_CELLS = 20_000  # a correlation is then known to 0.01
MOST_AXES = 32  # bounds time and memory; later axes are hardly smoother than noise
SHUFFLES = 4  # of the cells among their places, to see how smooth an axis looks by chance
CHANCE_MARGIN = 1.25  # the smoothest axis of shuffled cells varies by about a tenth between shuffles
RIDGE = 0.1  # of the mean variance: keeps axes that hardly vary from being blown up
NOISE_UNDONE = 0.5  # stated noise errs on the high side, so undoing all of it would overrate neighbours
MOST_EXPLAINED = 0.95  # of an axis's variance: neighbours never stand in for the cell's own reading
STRANGER_ODDS = 0.1  # that a cell has nothing to do with its surroundings, as an infiltrating one

# Niches

PROTOTYPES = 40  # more than a tissue has common types
CELLS_PER_PROTOTYPE = 8  # in a small tissue, so that a prototype is no single cell
PROTOTYPE_WIDTH = 0.35  # of a cell's squared distance to its prototype: each is like a few
STATE_WEIGHT = 0.4  # against likenesses, whose spread is about 0.8: the state keeps what varies within a type
FOLDS = 10  # holding out a tenth of the cells leaves the tissue's density nearly as it is
RANGE_TOLERANCE = 0.05  # of what neighbours explain: given up for smoothness, as a domain outlasts a clump
MOST_STEPS = 16  # a walk then covers some 300 cells, enough to average their noise away

# Labels

CELLS_PER_LABEL = 1000  # of the reference: more hardly sharpen a mean, and would let one label rule the rest
WELL_MEASURED = 0.75  # of the label's best-measured cells: the states of worse ones lean towards the average
BORROWED_CELLS = 4  # for each axis: a label's covariance is its own only once it has more cells than that
ERROR_WEIGHT = 0.25  # states hold most of their error already; this keeps unmeasured axes open
LEAST_SCALE = 2**-10  # a reading this faint says nothing, so fainter ones need no grid of their own
DOUBLINGS_PER_STRATUM = 3  # noise changes its shape only over a wide range of depths
NOISE_CELLS = 4000  # of a stratum: some 50 for each axis of a reading
NOISE_ROUNDS = 2  # of expectation-maximisation; more begin to take real differences for noise
STATED_NOISE_CELLS = 2  # for each axis of a reading: what the stated noise counts for against the query's
SHARE_ROUNDS = 10  # of expectation-maximisation; stopping early keeps shares of twin labels from drifting
TRIAL_FOLDS = 5  # each fit keeps most of a rare label's cells
TRIAL_CELLS = 3000  # their accuracy is then known to 0.01
TRIAL_TAILS = 12  # of Student's t: with Gaussian noise, shallow cells' confidence was 0.02 higher, too high
TEMPERATURES = (0.5, 20.0)  # bounds for a reference whose labels are never, or always, mistaken

# Novelty

LANDMARKS = 1024  # for each label: a new type that is 2% of it has a neighbourhood to itself
CROWD = 20  # cells whose mean is compared: noise falls by that factor, and a small type still fills it
OUTLIERS = 0.01  # the share of a known type's cells that lie far enough out to score 1 by themselves
