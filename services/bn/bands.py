"""This module holds the cuts and grades by which a test's result becomes a state of one of the network's nodes.

The nodes and states are named as in structure.toml.
"""

from dataclasses import dataclass, replace
from math import nextafter
from typing import NamedTuple


@dataclass(frozen=True)
class Bands:
    """Bands divide a measurement into a node's states. `states` runs from low to high, with one more than `cuts`."""

    node: str
    label: str
    unit: str
    cuts: tuple[float, ...]
    states: tuple[str, ...]

    def band(self, value: float) -> int:
        """Return a value's band, from 0. One on the lowest cut is in the band above, and on any other in that below."""
        if value < self.cuts[0]:
            return 0
        return 1 + sum(value > cut for cut in self.cuts[1:])

    def state(self, value: float) -> str:
        """Return the node's state for a value in this unit."""
        return self.states[self.band(value)]


class GradedTest(NamedTuple):
    """A GradedTest is a dipstick or microscopy result that is reported as a grade."""

    node: str
    label: str
    states: tuple[str | None, ...]
    """This gives the node's state for each of GRADES. A bare "positive" often settles no state, and has None."""


HIGHEST = {
    "crp": Bands("CRPLevel", "CRP", "mg/L", (15, 70), ("Below15", "Btw15And70", "Above70")),
    "wbc": Bands("WCCLevel", "blood white cell count", "×10⁹/L", (10, 18), ("Below10", "Btw10And18", "Above18")),
    "neutrophils": Bands("NeutLevel", "blood neutrophil count", "×10⁹/L", (8, 15), ("Below8", "Btw8And15", "Above15")),
    "temperature": Bands(
        "TemperatureLvl2",
        "temperature",
        "°C",
        (36.5, 37.5, 38.5),
        ("Below365", "Btw365and375", "Btw375and385", "Abv385"),
    ),
}
"""The episode's highest result of each of these concepts sets a node."""

# The paper prints its cuts "per high power field", but its figures fit the count per µL that Australian laboratories
# report. The cuts per field, 3 to 19 and from 20, are their equivalents. The authors have not confirmed this.
URINE_WBC = Bands("Urin_Leuc", "urine white cells", "per µL", (10, 100), ("Low", "Moderate", "High"))
URINE_WBC_PER_FIELD = replace(URINE_WBC, unit="per field", cuts=(3, nextafter(20, 0)))

GRADES = ("negative", "trace", "1+", "2+", "3+", "4+", "positive")
GRADED = {
    "urine-esterase": GradedTest(
        "Urin_LeucEst", "leucocyte esterase", ("NotDetected", "Low", "Low", "Moderate", "High", "High", None)
    ),
    "urine-nitrite": GradedTest("Urin_Nitrite", "nitrite", ("NotDetected", *["Detected"] * 6)),
    "urine-bacteria": GradedTest(
        "Microscopy_bacts", "bacteria on microscopy", ("NotSeen", "Few", "Few", "Moderate", "Many", "Many", None)
    ),
    "urine-epithelials": GradedTest(
        "Epithelials", "epithelial cells", ("Low", "Low", "Low", "Moderate", "Moderate", "Moderate", None)
    ),
}
