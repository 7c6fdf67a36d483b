"""This module holds every threshold by which a kidney is said to have a cortical defect.

They are Febris's own, set on phantoms and on 14 real pictures, and have had no clinical review.
"""

# A focal defect is a piece without which a normal kidney fits far better. Its evidence is in multiples of the noise,
# and its share is of the kidney's uptake. A large or wide wedge needs less evidence than a small, narrow one.
SMALLEST_SHARE, SMALL_WEDGE_EVIDENCE = 0.04, 10
LARGE_WEDGE_SHARE, LARGE_WEDGE_EVIDENCE = 0.075, 8
CUT_EVIDENCE = 6.5  # for a pole or an outer margin that is cut straight
SMALLEST_MARGIN_SHARE = 0.075  # normal outer margins differ more than poles do
FAINTEST_LOSS = 0.35  # of the uptake within the piece. Less is the thin part of a normal kidney
MOST_WEDGES = 2  # in one kidney

# The spleen or the liver often flattens the upper outer margin. A piece there is a defect only if it is pointed, makes
# a notch, or is plainer or larger than such an impression.
IMPRESSION_BEARINGS = (-70, -20)  # degrees, where -90 is the upper pole
IMPRESSION_HALF_ANGLE = 55  # degrees, where 90 is a straight edge
IMPRESSION_NOTCH = 0.09  # of the kidney's peak
IMPRESSION_EVIDENCE, IMPRESSION_SHARE = 20, 0.16

# A kidney is small if its area or its length is under this share of the other's.
SMALL_AREA, SMALL_LENGTH = 0.76, 0.82

# A kidney is weak if its uptake is under this share of the other's, which is a split of 44.4% less background. A weak
# kidney is small at a milder lack of area, and its loss is diffuse if its peak is under this share of the other's.
WEAK_UPTAKE = 0.8
WEAK_AND_SMALL_AREA, WEAK_AND_FAINT_PEAK = 0.86, 0.82

# Loss is diffuse in both if neither peak is this many times its surroundings.
POOR_CONTRAST = 3.0

# Uptake is patchy if no one piece is missing, and yet it is this far from smooth, in multiples of the noise.
PATCHY_UNEVENNESS = 0.55

# Both kidneys are small if the longer has under this share of the usual length for the child's age.
SHORT_FOR_AGE = 0.72

# A lone kidney's side is known if it lies this many of its own lengths from the middle of the body.
OFF_THE_MIDLINE = 0.2

# With fewer counts of its own than this, noise could hide a defect in a kidney.
FEWEST_COUNTS_TO_SEARCH = 10_000


def usual_length_mm(months: float) -> float:
    """Return a kidney's mean length at an age, by ultrasound in 550 children.

    The two lines are from Kim and others, "Kidney Length in Normal Korean Children", J Korean Soc Ultrasound Med 2010.
    """
    return min(45.953 + 1.064 * months, 62.173 + 0.203 * months)


def is_short_for_age(length_mm: float, months: float) -> bool:
    """Say whether a kidney is too short for a child of this age."""
    return length_mm < SHORT_FOR_AGE * usual_length_mm(months)
