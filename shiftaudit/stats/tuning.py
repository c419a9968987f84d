"""The default method's tuned numbers. docs/method.md gives the equations that they enter.

Those marked "simulation" were set on chest radiographs. `python -m benchmarks.ablations` shows what each
rule is worth.
"""

# Sharing alpha (simulation)

COVARIATE_SHARE = 0.42
"""The image question's share of alpha, which embeddings and headers halve. The findings divide the rest."""
COVARIATE_SHARE_UNLABELLED = 0.6
"""The same, where no finding has labels."""
OWN_WEIGHTS = {"prevalence": 0.54, "outputs": 0.04}
"""Within a finding. The prevalence question has the least power, so it gets the most."""
VIEW_WEIGHTS = {"coarse": 5.0, "fine": 2.0, "subgroups": 2.0, "shape": 1.0}
DISEASES_WEIGHT = 0.25
"""Of the diseases behind a class, together, against the class itself."""

# Naming a shift that has been detected (simulation)

STRICTEST = 0.007
"""No follow-up level is lower."""
SECOND_SHIFT_PATIENTS, SECOND_SHIFT_LOOSEST = 6, 0.08
"""The level for "more than the class mix changed" is the first over the patients, up to the second."""
MIXED_PATIENTS, MIXED_LOOSEST = 7, 0.06
"""The same for "the class mix changed as well as the images"."""
SECOND_SHIFT_PROPORTION = 0.4
"""Beside an overwhelming change of class mix, a second shift needs this part of its z to count."""

# The class mix

MIN_CLASS_PATIENTS = 3
RELIABLE_CLASS_PATIENTS = 10
INFORMATIVE_Z = 2.0
"""A signal must part a class from the rest by this many standard errors."""
MOVED_LEVEL = 0.1
"""Over the number of conditions, the level at which one is taken to have moved."""
MOST_MOVED = 8
"""Conditions that may move at once. Each takes one direction away from the image question."""
IMPOSSIBLE_SHARE = 0.1
"""A further condition is not taken to have moved if that puts some share this much further out of 0 to 1."""
RELIABLE_IMAGE_SHIFT = 0.7
"""The largest image shift that may have been missed, as a part of the class signal's change."""
OVERSHOOT_LEVEL, OVERSHOOT_TESTS = 1e-3, 10
"""A target beyond every possible mix counts below this level, and as one of this many tests."""
RESOLVED_POINTS, RESOLVED_PROPORTION = 0.1, 0.5
"""A class's share is resolved if a change of the smaller of these would be found."""

# The embeddings (simulation)

MAX_COMPONENTS, PATIENTS_A_COMPONENT = 256, 3
COARSE_RANK, FINE_RANK = 12, 96
"""A change of population shows in the leading components, and one of processing in the later ones."""
COARSE_WIDTH = 24
LEADING_WIDTH = 32
"""The components in which subgroups and shape are sought."""
SUBGROUPS, SUBGROUP_STARTS, SUBGROUP_STEPS, SUBGROUP_SAMPLE = 4, 16, 30, 4000
"""Of projection pursuit: the directions kept and tried, its steps, and the images that it looks at."""
SUBGROUP_SHARPNESS = 2.0
"""The slope of the step from one subgroup to the other, per standard deviation."""
LANDMARKS, LANDMARK_QUANTILE, SHAPE_RANK, IMAGES_A_SHAPE = 48, 0.9, 16, 6
"""The shape view compares each image with landmarks, none of which is an outlier."""
DEEPEST_RANK = 3 / 8
"""Where there are few components, no rank named here lies deeper among them than this."""
PROBE_WIDTH, PROBE_RANK, FOLDS = 128, 32, 10
"""The probe's components, the one whose variance is its ridge, and its folds of patients."""
PROBE_LABELS = 3000
"""With more labels than this, the probe's ridge shrinks in proportion."""

# How far changed images drag the class signal (simulation)

NUISANCE_WEIGHT = 400.0
"""The probe treats harmless processing as if it varied this many times as much as in the examples."""
DRAG_WEIGHT = 0.12
"""The drag's variance, as a multiple of the shift's squared size in a typical direction."""
STEADY_DRAG_WEIGHTS = 0.03, 0.004
"""The same for a probe that disregards processing: of the shift that it does not know, and of all of it."""
SCORE_DRAG_WEIGHT = 2.0
"""The same, as a multiple of the drag that a strong model's own logits show."""
MISFIT_LEVEL = 1e-3
"""Below this p-value, the scores' own misfit bounds their drag as well."""
ADJUSTED_LEVEL = 0.01
"""Below this p-value, a header is adjusted for."""

# Headers

MAX_LEVELS, FEWEST_OF_A_LEVEL = 12, 5
"""A level that fewer images have might be an identifier."""
MOST_NUMERIC_LEVELS = 4
"""A number with more distinct values than this is compared by rank."""
HEADER_PATIENTS, HEADER_WIDTH = 20, 64
"""A header is read from this many components, if this many patients have it."""
READABLE_VARIANCE, READABLE_Z = 0.05, 3.0
"""A header shows in the images if they explain this much of it, by this many standard errors."""
FOLLOWED_SHARE, FOLLOWED_Z = 0.5, 3.5
"""The images must show this part of a header's change, or lag it by under this many standard errors."""
CONTRAST_VARIANCE = 0.5
"""A header changed on every image if its effect has a larger error than this, in one image's variance."""

# Case mix or processing (simulation)

MOST_AXES, PATIENTS_AN_AXIS, AXES_Z = 128, 4, 3.0
"""The baseline's principal axes that are looked at, and the standard errors by which they must move."""
MINOR_PER_MAJOR = 0.5
"""How much of a shift in case mix may lie along minor axes, for each part along the major ones."""
MOSTLY_UNEXPLAINED = 0.5
"""A shift along minor axes is still one of case mix if such headers leave less of it than this."""
LIKENESS_FOLDS, HEADER_SCALE = 5, 2.0
"""For each image's place along the shift. A header names a subgroup with less noise than a component."""
TAIL_SHARE, TAIL_IMAGES = 0.01, 5
"""Overlap ends at the baseline's most target-like part, of at least this share and this many images."""
DIFFERS_AUC, DIFFERS_Z = 0.05, 4.0
"""Two sides plainly differ if that place parts them by this much over chance, and this many errors."""

# What is reported

NEGLIGIBLE_SIZE = 0.15
"""In standard deviations."""
NEGLIGIBLE_POINTS, NEGLIGIBLE_PROPORTION = 0.05, 0.25
"""A class's change is negligible below both: in share, and as a part of its own share."""
CAUSE_LEVEL, NOTICE_LEVEL = 0.01, 1e-3
SUBSTANTIAL_SHARE, SLIGHT_SHARE = 0.2, 0.02
"""A header names the origin if it explains the first, or the second with a p-value under NOTICE_LEVEL."""
MISSING_CHANGE = 0.25
"""A header's share of missing values must move this far to be mentioned."""
TYPICAL_CASES, MAP_WIDTH = 5, 64
FREQUENT_PATIENT = 2
"""A patient with this many times the usual number of images is allowed their own spread."""
KEPT_IMAGES, KEPT_QUANTILE = 4, 0.9
"""A patient gives this many images, or as many as this share of patients have at most."""
