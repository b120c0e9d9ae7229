"""The constants that shape how assays' readings are joined, each with its reason."""

# The shared state.

# Cells of each modality, and of each pair of them, that the state is learned from: variances to 0.5%.
JOINT_CELLS = 100_000
# In units of a typical cell's noise: a weaker axis tells next to nothing about any one cell.
LEAST_VARIANCE = 0.1
# Cell states have heavier tails than a Gaussian, so a prior of their exact variance pulls rare ones in too
# far. This much more variance, in units of a typical cell's noise, keeps predictive regions true.
PRIOR_SLACK = 2.0
# Precisions are rounded by at most 4%, so that cells share covariances and few have to be factorised.
STEPS_PER_DOUBLING = 8

# The metric in which neighbours are sought.

# A modality counts by this power of its share of signal. At 1 a noisy assay blurs a clean one, and at 2 it
# loses the types that only it can tell apart.
SIGNAL_POWER = 1.5
# What only one modality sees is more often technical than what another confirms.
UNCONFIRMED_WEIGHT = 0.05
# A low power of the variances keeps the largest axes from hiding the rest.
VARIANCE_POWER = 0.4
# With this many axes or fewer, length is too much of what there is to know for rows to be scaled to 1.
FEW_AXES = 3
# Clusters stand in for cell types: a tissue has about this many, and a few draws even out k-means' luck.
METRIC_CLUSTERS = 30
METRIC_DRAWS = 3
METRIC_CELLS = 4000  # about a hundred for each cluster
# An axis is stretched by this power of the share of its variance that lies between clusters, plus the
# weight: gently, since a gradient within a type is biology too.
BETWEEN_POWER = 0.25
WITHIN_WEIGHT = 0.2
METRIC_RIDGE = 1e-4  # of a unit row's squared length: an axis that hardly varies is not blown up

# Links between modalities.

# The usual rule for a regression: with fewer cells for each axis, it fits their noise.
CELLS_PER_LINKED_AXIS = 10
# Fewer shared cells could link no more than the largest cell types, and could not show a wrong pairing.
FEWEST_LINKING_CELLS = 50
# How often unrelated modalities may pass as linked. Real links lie many orders of magnitude beyond it.
CHANCE_OF_FALSE_LINK = 1e-4
# Wrong pairs are sought on the few best-linked axes, which tell the main cell types apart.
PAIRING_AXES = 6
PAIRING_ROUNDS = 40
# Beyond this share of wrong pairs, too many of them pass as right for the fusion to beat one modality alone.
MOSTLY_WRONG = 0.6
# Pairs look this wrong at a correlation of 0.3 on one axis. Published assays reach 0.8 on their best.
NEARLY_CHANCE = 0.85

# Batches.

# Cells of a batch that its shifts are learned from; they are compared with twice as many.
MATCHED_CELLS = 2000
# Where there are hundreds of batches, each gives only this many, which still fix its shift to 5% of a spread.
FEWEST_MATCHED_CELLS = 500
# The shift of a whole batch is found between the centres of clusters, in a few rounds.
COARSE_CLUSTERS = 100
COARSE_ROUNDS = 4
# Two cells are a pair if each is among the other's nearest, this many. More also pair related types.
PARTNERS = 5
# Between raw readings (1), where the largest axes decide alone, and whitened ones (0), where noise does.
MATCHING_POWER = 0.7
# A pair further apart than usual counts less, by this power of the squared distance: it may join two types.
MISMATCH_DECAY = 5
# Two different types, laid on each other, agree by up to a third; whole samples by a half to nine tenths.
CONFIRMING_AGREEMENT = 0.45
# Two searches that end at the same shift differ by a few percent; one that matches more types, by far more.
CLEARLY_BETTER = 1.25
# About the number of cell types in a tissue. Finer states would pair subtypes that only one batch holds.
STATES = 20
# The second round pairs the states that lay too far off in the first.
STATE_ROUNDS = 2
# In cells: a state with no more good pairs than this keeps mostly the shift of its whole batch.
STATE_SHRINKAGE = 1.0
# A state's weight in a cell's shift falls with this power of their squared distance, so an outlier, such as
# a cell of a rare type, takes an even blend and is not torn from its like.
STATE_SHARPNESS = 4
# A cell's spacing is the distance to this neighbour; a low one, so that a type of a few cells has its own.
SPACING_NEIGHBORS = 3
# By sampling alone, the other side's cells lie up to this share further off, in squared distance.
USUAL_EXCESS = 0.15
# A state twice as isolated as usual needs 2 to this power times as many pairs before it is moved.
ISOLATION_POWER = 6
# A gap is not trusted along axes on which cells vary more than on average, and more than this many times the
# usual squared deviation of a state: a make-up that differs by a fifth of their spread would explain it.
PROTECTED_OVER_SHIFTS = 25
# Along an axis where one side has this many times the other's variance, the other lacks some cell types.
WIDER = 2
# There a shift is dropped if the surplus variance is more than this many times its usual square on an axis.
UNSHARED_OVER_SHIFTS = 10
# Spreads are compared within clusters so small that each holds one type, which rescaling leaves in place.
CLUSTERS = 200
CELLS_PER_CLUSTER = 20
# In cells: about as many as it takes to show the covariance of a reading's 50 axes.
SPREAD_SHRINKAGE = 400
# A batch with fewer cells of a modality is left as it is: its shift would be mostly their own noise.
FEWEST_BATCH_CELLS = 6

# Cells that lack an assay, and new batches.

# Cells that a fit keeps, of each modality and pair: a type that is one in 200 has a full set of lenders.
ANCHORS = 3000
# A cell borrows from this many similar anchors, as many as scanpy takes for neighbours.
LENDERS = 15
# The share of their spread that it takes on. With none, cells that lack the assay are each other's only
# neighbours; with all of it, they stray from their type.
BORROWED_SPREAD = 0.7

# Doublets.

MADE_UP_DOUBLETS = 3000  # about ten for each of the classifier's coefficients
FEWEST_CELLS_FOR_DOUBLETS = 100  # fewer give sums that repeat the same cells
DOUBLET_LANDMARKS = 256  # enough for a bump on each pair of some twenty cell types
DOUBLET_ODDS = 0.05  # the usual rate of a droplet run
DOUBLET_RIDGE = 0.1  # keeps the fit finite where doublets and cells do not overlap
