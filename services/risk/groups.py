"""The exposure groups of the study, with each one's relative risk of invasive E. coli disease against everyone else."""

from collections.abc import Set
from enum import StrEnum
from typing import NamedTuple

OVERALL_RATE = 24
"""Cases in a year for each 100,000 adults."""


class Exposure(StrEnum):
    OLDER = "aged 60 or over"
    DIABETES = "type 2 diabetes"
    UTI = "a UTI in the last two years"
    INPATIENT = "an inpatient stay in the last two years"


class Group(NamedTuple):
    exposures: tuple[Exposure, ...]
    relative_risk: float
    rate: int | None
    """For each 100,000 in a year, where it can be derived from the paper."""


GROUPS = (
    Group((Exposure.OLDER,), 4.90, 55),
    Group((Exposure.DIABETES,), 5.01, 95),
    Group((Exposure.UTI,), 6.05, 118),
    Group((Exposure.OLDER, Exposure.DIABETES), 6.30, 125),
    Group((Exposure.INPATIENT,), 6.31, 98),
    Group((Exposure.OLDER, Exposure.INPATIENT), 9.94, None),
    Group((Exposure.OLDER, Exposure.UTI), 10.56, 217),
    Group((Exposure.UTI, Exposure.INPATIENT), 14.90, None),
    Group((Exposure.OLDER, Exposure.UTI, Exposure.INPATIENT), 20.44, 438),
)


def highest_group(exposures: Set[Exposure]) -> Group | None:
    """Risks are never multiplied: that would give 187 for the group in which the study found 20.44."""
    within = (group for group in GROUPS if exposures >= set(group.exposures))
    return max(within, key=lambda group: group.relative_risk, default=None)
