"""The constants that shape a learned sensor."""

# What an assay is taken for
LARGEST_PANEL = 300  # features; antibody panels reach about 280, and so do most chosen by hand for imaging
ANTIBODY_NAMES = 0.3  # the share of names like CD4: over 0.6 in antibody panels, under 0.2 in gene panels
ANTIBODY_DETECTION = 0.75  # background puts an antibody in nearly every cell; a gene is in a minority
MOST_COMPONENTS = 128  # users keep 10 to 100
# The root mean square correlation of features, beyond chance. Features that are worth fusing have over 0.2.
# Components have 0, and a little more after Harmony or subsetting, when their order still gives them away.
UNCORRELATED = 0.1
NEARLY_UNCORRELATED = 0.2

# Transforms
TARGET_DEPTHS = 5  # median totals; the larger, the more a gene's detection counts beside its level
PANEL_FACTOR = 1 / 3  # log(3 + count): in a panel, background of a count or two should not look like a change

# Axes
SAMPLE_CELLS = 10_000  # more change no benchmark, and learning takes time in proportion
QUERY_SAMPLE_CELLS = 1000  # enough to tell the scale of new cells, and which features their batches lack
MAX_RANK = 50
MOST_MARKERS = 100  # among so few genes, each was chosen to show something that the others do not
MOST_FEATURES = 1500
MOST_PEAKS = 20_000  # each peak tells far less than a gene
DENSE_VALUES = 2**25  # the largest sample that is made dense
FEWEST_DETECTIONS = 3
NOISE_FLOOR = 0.4  # of the median feature's noise; keeps the rarest features from being chosen first
MARKER_NOISE_FLOOR = 0.1  # of the mean noise, so that the brightest antibodies do not take every axis
LEAST_RESIDUAL = 0.05  # of a feature's variance; without it two near copies make an axis that has no noise
MOST_RESIDUAL_FLOOR = 0.5  # the floor rises to this when there are as many features as samples
ROWS_PER_FEATURE = 10  # with fewer, the smallest eigenvalue of a sample is under half of the true one

# Depth
PROBE_CELLS = 1500
HALVINGS = 8  # down to 0.4% of the median depth
SHALLOW = 0.25  # of the median depth; shallower cells are too noisy to learn predictions of features from
MOST_EXTRAPOLATION = 4.0  # times the deepest probe

# Panels
MOST_PANELS = 64  # each has a precision matrix of its own; any other pattern of gaps only adds noise
PANEL_CELLS = 20  # that share a pattern of gaps, which makes it a panel however many other cells have gaps
MOST_GROUPS = 4  # of markers with axes of their own: what two panels share, what each adds, and one more
GROUP_MARKERS = 10  # fewer would lose too much by being normalised apart
LEAST_PRECISION = 1e-3  # of the whole panel's; along such a direction a smaller panel reads nothing
FREE_SIZE = 1e3  # times its usual variance: a smaller panel may have been sequenced to any depth
IMPUTATION_ROUNDS = 4  # after each doubling of the number of factors
COMPLETION_ROUNDS = 30
