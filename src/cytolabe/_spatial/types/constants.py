"""The constants of the model of cell types. `docs/benchmarks/types.md` says how much each matters."""

# The reference

MOST_GENES = 2000  # those that differ most between the types; more only add time
FEWEST_GENES = 10  # below, an efficiency for each gene leaves too little to tell types apart
FEWEST_CELLS = 25  # of a type; with fewer, its profile is largely the noise of those cells
CELLS_PER_TYPE = 500  # sampled to find its subtypes
SUBTYPE_AXES = 2  # each end of each seeds a subtype: four a type, however many cells it has
SUBTYPE_STEPS = 5  # of k-means, from those seeds
TYPE_PRIOR_COUNTS = 1.0  # pull a type's level of a gene to that of all types, so that a 0 forbids nothing
SUBTYPE_PRIOR_COUNTS = 15.0  # pull a subtype's to its type's, since most genes do not differ within a type

# The section

PRIOR_FIDELITY = 0.9  # the share of a gene's counts that follows the types, until the sites say otherwise
FIDELITY_PRIOR_COUNTS = 30.0  # the evidence that this guess is worth
FIDELITY_RANGE = (0.02, 0.99)  # some background always remains, so that one stray count rules out no type
# The make-up has two witnesses: the section's total counts, since efficiencies tend to be alike, and its
# sites. The errors of both are shared among many genes and sites, so each counts for a limited number.
INDEPENDENT_GENES = 100.0
INDEPENDENT_SITES = 1000.0
PRIOR_SITES = 1.0  # of each type alike, so that the reference's make-up has no say

# Sites as single cells

LEAST_PURITY = 0.75  # the mean share of a site's main type: 0.76-0.95 for cells, and 0.35-0.74 for spots
PURITY_ROUNDS = 20  # of the fit that measures it
LABEL_ROUNDS = 10
BURST = 5.0  # counts of one gene in one cell, beyond which more say little: transcription comes in bursts
N_NEIGHBOURS = 15  # in expression, not in space; they even out one site's noise
N_COMPONENTS = 20  # in which those are found
OWN_WEIGHT = 0.4  # of a site's own evidence: a rare type then wins with a sixth of the neighbours
EXAMPLE_MARGIN = 0.02  # nats a cell, by which the reference's cells must beat its profiles to have the say
VOTE_ROUNDS = 2  # of EM for the make-up under their vote; more let the commoner label swallow the rarer
UNKNOWN_MISFIT = 4.0  # times the section's median, from which a misfit marks sites of no known type,
UNKNOWN_SHARE = 0.5  # if it is also this large beside what their best type explains

# Sites as spots

FITTED_SPOTS = 1000  # sampled to fit a section
SPOT_ROUNDS = 40  # an absent type's share falls by a steady factor a round, so this takes longer than labels
STEPS_PER_ROUND = 3
FINAL_STEPS = 40
EVEN_START = 0.1  # of a spot's first guess; a type that the sample missed could not rise from 0
MOMENTUM = 0.8  # of each step, carried into the next, since plain steps are slow to separate like types
# A cell's genes err together, so several counts make one observation: 1 and this many times the standard
# deviation beyond counting noise. In proportion to the variance, noisy assays would lose true types.
SHARED_EXCESS = 4.0
MOST_DISPERSION = 20.0  # of one gene in that measure, so that a few wild genes do not set it
SPARSITY = 0.1  # the Dirichlet weight of each type in a spot; below 1, a spot holds few types
ERROR_FACTOR = 2.0  # halves of the genes share their cells, and show about half of the true error
SUBTYPE_PRIOR = 3.0  # observations that pull a spot's mix of a type's subtypes to the reference's

# An atlas without counts

SUBTYPE_PRIOR_CELLS = 5.0  # pull a subtype's mean to its type's
SLOPE_PRIOR = 100.0  # the evidence for a slope of 1 between the two sides, which matters only with few sites
