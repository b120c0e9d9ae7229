"""The constants that shape what a map says about each cell."""

# A cell's site is looked for in regions of the tissue.
N_SPLITS = 8  # 256 regions: fine enough for stripes, and cheap to blur for every cell
FEWEST_SPLITS = 4  # on each of many slides
BLUR_IN_RADII = 0.15  # wide enough to outweigh a lone site, too narrow to join two stripes

# The match compares how many cells and how many sites there are around each landmark.
N_LANDMARKS = 1024  # a type that is 1% of the cells still has ten
LANDMARK_WIDTH = 0.075  # of the cost between unrelated points: about the spread of one type
N_COMPARED = 2048  # cells, and as many sites
N_KERNELS = 256  # around some of the cells: several for each type
KERNEL_WIDTH = 0.5  # of the cost between unrelated points: wide, so that single cells' noise averages out
KERNEL_PENALTY = 10.0  # about the number of cells that it takes to show an excess
UNSHRINKING = 2.0  # the penalty and the averaging over landmarks about halve a log ratio
USUAL_EXCESS = 0.3  # a log ratio; if over a quarter of the cells exceed it, the regression sees a make-up
LEAST_SHARE = 0.02  # of either side at any point, which keeps their log ratio finite

# The position posterior, and the stand-ins that calibrate it.
NEIGHBOR_SHARE = 0.8  # of a site's profile: a position is a neighbourhood, not one noisy site
N_TRIALS = 1000  # they give a 90% coverage to within 1%
N_PARTIAL_TRIALS = 3000  # as closely for a partial sample, whose stand-ins repeat few sites
SITES_PER_HELD_OUT = 8  # holding out more at a time would thin the neighbourhoods
SHARPNESS_RANGE = (2, 256)  # from almost flat to a single site, where unrelated points cost 2
N_SHARPNESSES = 15  # steps of the root of 2
LOST_TRIAL = 0.01  # of an even share: the floor of a trial's probability, so that no outlier sets the fit
N_SIMILAR_CELLS = 20  # among which a stand-in draws its noise
NOISE_ALONG_TISSUE = 0.8  # times the noise across it, which alone shows; set on split sections
# A site's squared difference from its closest neighbour, over that from any: smooth atlases stay below the
# first, and sections of single cells above the second.
NOISY_BETWEEN = (0.5, 0.75)
MOST_NOISE = 4.0  # times the cells' own residuals
FEWEST_KNOWN = 20  # cells of known position; fewer cannot give a 95% quantile

# The fit to the markers that built a plan is no evidence, so beyond these pairs a small sample will do.
IN_SAMPLE_PAIRS = 2**22
IN_SAMPLE_SIDE = 1500

INFORMATION_CELLS = 512  # that are thinned, and on which each axis and marker is measured
MOST_BINS = 100  # along an axis, when its information is measured on a sample of cells
