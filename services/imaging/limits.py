"""This module holds every threshold by which a kidney is said to have a cortical defect.

They are Febris's own, set on phantoms and on 14 real pictures, and have had no clinical review.
"""

# A focal defect is a piece without which a normal kidney fits far better. Its evidence is in multiples of the noise,
# and its share is of the kidney's uptake. A large wedge needs less evidence than a small one.
SMALLEST_SHARE, SMALL_WEDGE_EVIDENCE = 0.04, 10
LARGE_WEDGE_SHARE, LARGE_WEDGE_EVIDENCE = 0.075, 8
POLE_EVIDENCE = 6.5
FAINTEST_LOSS = 0.35  # of the uptake within the piece. Less is the thin part of a normal kidney
MOST_WEDGES = 2  # in one kidney

# The spleen or the liver often flattens the upper outer margin. A piece there is a defect only if it is pointed, makes
# a notch, or is plainer than such an impression.
IMPRESSION_BEARINGS = (-70, -5)  # degrees, where -90 is the upper pole
IMPRESSION_HALF_ANGLE = 50  # degrees, where 90 is a straight edge
IMPRESSION_NOTCH = 0.09  # of the kidney's peak
IMPRESSION_EVIDENCE = 20

# A kidney is small if its area or its length is under this share of the other's.
SMALL_AREA, SMALL_LENGTH = 0.76, 0.82

# A kidney is weak if its uptake is under this share of the other's, which is a split of 43.5% less background. A weak
# kidney is small at a milder lack of area, and its loss is diffuse if its peak is under this share of the other's.
WEAK_UPTAKE = 0.77
WEAK_AND_SMALL_AREA, WEAK_AND_FAINT_PEAK = 0.86, 0.82

# Loss is diffuse in both if neither peak is this many times its surroundings.
POOR_CONTRAST = 3.0

# Uptake is patchy if no one piece is missing, and yet it is this far from smooth, in multiples of the noise.
PATCHY_UNEVENNESS = 0.55

# Both kidneys are small if the longer has under this share of the usual length for the child's age.
SHORT_FOR_AGE = 0.72

# With fewer counts of its own than this, noise could hide a defect in a kidney.
FEWEST_COUNTS_TO_SEARCH = 10_000


def usual_length_mm(months: float) -> float:
    """Return a kidney's mean length at an age, by ultrasound in 550 children.

    The two lines are from Kim and others, "Kidney Length in Normal Korean Children", J Korean Soc Ultrasound Med 2010.
    """
    return min(45.953 + 1.064 * months, 62.173 + 0.203 * months)
