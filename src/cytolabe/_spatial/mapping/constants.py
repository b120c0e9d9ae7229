"""The constants that shape a mapping. Temperatures are in units where unrelated points cost 2."""

# The search.
N_FOLDS = 5  # each plan still sees four fifths of the markers
SEARCH_SIDE = 4096  # it solves problems of this many cells by this many sites, or as large
FEWEST_SITES = 1024  # however many cells a site has
JUDGED_CELLS = 1024  # whose held-out markers are predicted from their sites; more change no choice
SEARCH_TOLERANCE = 3e-2  # scores move in the fourth decimal beyond this
PILOT_TEMPERATURE = 0.15  # real pairs end between 0.1 and 0.3, so the other settings are compared here
TEMPERATURES = tuple(1.6 * 0.5**step for step in range(10))  # from almost uniform to almost one to one
FIRST_RUNG = 2  # of those: just above where real pairs end
UNCHECKED_TEMPERATURE = 0.1  # where one marker leaves none to hold out
FUSED_SHARES = (0.5, 1.0)  # of a marker that its prediction from the fused state may make up
LEAST_FUSED_GAIN = 0.003  # in r: fused states blur what is a cell's own, which a slighter gain does not repay
GAIN_WORTH_AN_OPTION = 1.0  # standard errors over markers, by which a setting must beat a plainer one

# Whatever needs a site's neighbours is scored on patches of a large atlas.
PATCH_SITES = 128  # most of them then have all their neighbours
SITES_FOR_SCORES = 6144
SITES_FOR_WEIGHTS = 32_768  # these cost no solve, so they can cover small regions too

# The part that cells and atlas share.
ROWS_FOR_SHARED_PART = 2048  # of each side
N_GROUPS = 24  # of similar rows on each side: about the types that a tissue has
ROWS_PER_GROUP = 15  # at the least, on average, or a group's mean is mostly noise
N_GROUP_AXES = 20  # principal components in which the groups are found
MAKE_UP_PENALTY = 4.0  # per nat by which a side's make-up is changed
LEVEL_FLOOR = 0.05  # of the median marker's mean: background, which keeps absent markers' ratios finite
VARIANCE_FLOOR = 0.1  # of a marker's variance, so that one that is off in the shared part is not blown up
LEAST_SHIFT = 0.05  # in standard deviations: what two sections of one tissue differ by
FEWEST_FOR_LEVELS = 10  # markers; fewer cannot tell a make-up from their own efficiencies

# The verdict.
N_SCORED_MARKERS = 200  # with the strongest patterns; the rest of a transcriptome is mostly noise at a site
DEPTH_DEGREE = 2  # of the polynomial in log depth: a normalised count first rises with depth, then levels
ROWS_PER_DEPTH_TERM = 10
CHANCE_OF_PASSING = 0.00135  # for unrelated cells: three standard errors, which covers the search's picking
SMALL_SHARE = 0.5  # of the attainable r; right pairs reach 0.7 or more, and other organs stay below 0.5
