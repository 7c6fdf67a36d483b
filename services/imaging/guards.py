"""This module lists what on record turns an even split into `needs-review`. The card's table is made from these rows.

Damage to both kidneys splits evenly, and in the paper 12 of 29 children with reflux had a recurrence.
"""

from febris.services.imaging.eligibility import Scanned
from febris.shared.chart.time import FOREVER
from febris.shared.clinical import signs
from febris.shared.clinical.doubts import Scope
from febris.shared.clinical.guards import Guard

REFLUX = "vesicoureteral reflux"

AGAINST_LOW_RISK: list[Guard[Scanned]] = [
    Guard(REFLUX, signs.chronic_diagnosis("Reflux of any grade", "reflux"), since=FOREVER),
    Guard(
        "scarring, or disease that may affect both kidneys",
        signs.chronic_diagnosis(
            "A scarred, small, cystic or obstructed kidney, a malformed urinary tract, or chronic kidney disease",
            "kidney-damage",
        ),
        since=FOREVER,
    ),
    Guard(
        "an abnormal ultrasound",
        signs.ABNORMAL_ULTRASOUND,
        since=FOREVER,
    ),
]
"""Any one of these keeps a child from `low-risk`. A row that names no source is Febris's own."""

SCOPE = Scope(AGAINST_LOW_RISK, inputs={}, unknown_results=None)
"""A record in this scope that was not understood also keeps a child from `low-risk`."""
