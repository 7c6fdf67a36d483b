"""This module reads which medicine the pharmacy segments name, and how it is given.

These are RXO (order), RXE (encoded order), RXG (give), RXD (dispense) and RXA (administration), with their RXC
(component) and RXR (route).
"""

import re
from typing import NamedTuple

from febris.services.ingest.hl7.message import Segment, find
from febris.services.ingest.hl7.restating import Json, code, coded, is_empty


class _FieldNumbers(NamedTuple):
    product: int
    form: int


_FIELDS = {
    "RXO": _FieldNumbers(1, 5),
    "RXE": _FieldNumbers(2, 6),
    "RXG": _FieldNumbers(4, 8),
    "RXD": _FieldNumbers(2, 6),
    "RXA": _FieldNumbers(5, 8),
}
_DAYS_IN = {"D": 1, "DAY": 1, "DAYS": 1, "W": 7, "WK": 7, "WEEK": 7, "WEEKS": 7, "L": 30, "MO": 30}
_DURATION = re.compile(r"([DWL])(\d{1,4})", re.ASCII)
_DOSES = re.compile(r"X(\d{1,4})", re.ASCII)
_CATEGORIES = {"I": "inpatient", "O": "community"}
_COUNT = re.compile(r"\d{1,4}(\.\d{1,4})?", re.ASCII)


def product_of(segment: Segment) -> Json:
    """Return the medicine that a pharmacy segment names. An order in free text has it in RXO-6, and no RXO-1."""
    product = coded(segment.first(_FIELDS[segment.name].product))
    if is_empty(product) and segment.name == "RXO":
        return product | {"text": " ".join(line.text(2) or line.text(1) for line in segment.all(6))}
    return product


def belonging_to(segment: Segment, order: list[Segment], name: str) -> list[Segment]:
    """Return the segments of this name that follow a pharmacy segment, or else all that its order has."""
    start = next(number for number, each in enumerate(order) if each is segment)
    own = []
    for each in order[start + 1 :]:
        if each.name == name:
            own.append(each)
        elif each.name in _FIELDS and (own or each.name != segment.name):  # several doses may share one route
            break
    return own or [each for each in order if each.name == name]


def routes_of(segment: Segment, order: list[Segment]) -> list[Json]:
    """Return a pharmacy segment's routes as CodeableConcepts. There is always at least one, which may be empty."""
    return [coded(rxr.first(1), "HL70162") for rxr in belonging_to(segment, order, "RXR")] or [{}]


def medicine_of(segment: Segment, order: list[Segment]) -> Json:
    """Return the fields by which a FHIR resource names this medicine. Only a Medication holds a form or components."""
    product, form = product_of(segment), coded(segment.first(_FIELDS[segment.name].form))
    components = [coded(rxc.first(2)) for rxc in order if rxc.name == "RXC"]
    ingredients = [{"itemCodeableConcept": component} for component in components if not is_empty(component)]
    if not ingredients and (is_empty(form) or is_empty(product)):
        return {"medicationCodeableConcept": product}
    medication = {"resourceType": "Medication", "id": "medicine", "code": product, "form": form}
    return {"contained": [medication | {"ingredient": ingredients}], "medicationReference": {"reference": "#medicine"}}


def duration_of(order: list[Segment]) -> Json:
    """Return an order's duration in days: by TQ1-6, such as `7^d`, or the older `D7` in RXE-1 or ORC-7."""
    duration = find(order, "TQ1").first(6)
    if _COUNT.fullmatch(duration[1]) and (days := _DAYS_IN.get(duration[2].upper())):
        return {"value": float(duration[1]) * days, "code": "d"}
    if found := _DURATION.fullmatch(_older_timing(order, 3).upper()):
        return {"value": float(found[2]) * _DAYS_IN[found[1]], "code": "d"}
    return {}


def _older_timing(order: list[Segment], component: int) -> str:
    """Return a component of the quantity and timing that versions before 2.5 give in RXE-1 or ORC-7."""
    return find(order, "RXE").first(1)[component] or find(order, "ORC").first(7)[component]


def instruction_of(order: list[Segment]) -> Json:
    """Return a Dosage with an order's repeat pattern, its number of doses and its instructions in words."""
    tq1 = find(order, "TQ1")
    patterns = [each[1] for each in tq1.all(3)] or [_older_timing(order, 2)]
    doses = _DOSES.fullmatch(_older_timing(order, 3).upper())
    count = tq1[14] or _older_timing(order, 12) or (doses[1] if doses else "")
    to_the_giver = find(order, "RXE").all(7) or find(order, "RXO").all(7)
    texts = [tq1[11] or _older_timing(order, 8), *(each.text(2) or each.text(1) for each in to_the_giver)]
    if _priority(order) == "PRN":
        texts.append("as needed")
    timing = {
        "code": {"coding": [{"code": pattern} for pattern in patterns if pattern]},
        "repeat": {"count": float(count)} if _COUNT.fullmatch(count) and float(count) else {},
    }
    return {"timing": timing, "text": "; ".join(filter(None, texts))}


def has_schedule(order: list[Segment]) -> bool:
    """Return whether an order says how often it is given, by a repeat pattern, a number of doses or a priority."""
    timing = instruction_of(order)["timing"]
    return bool(timing["code"]["coding"] or timing["repeat"] or _priority(order))


def _priority(order: list[Segment]) -> str:
    return (find(order, "TQ1")[9] or _older_timing(order, 6)).upper()


def is_stat(order: list[Segment]) -> bool:
    """Return whether an order's priority is stat."""
    return _priority(order) in ("S", "STAT")


def category_of(orc: Segment) -> list[Json]:
    """Return a MedicationRequest's categories, by whether ORC-29 calls it an inpatient or an outpatient order."""
    category = _CATEGORIES.get(orc[29].upper())
    return [code("", category)] if category else []
