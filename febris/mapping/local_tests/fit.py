"""Weighs a concept against the unit and the values of a local test, and proposes a unit where none was sent."""

import re
from statistics import median_low
from typing import NamedTuple

from febris.mapping.local_tests.lists import lists
from febris.mapping.local_tests.sightings import Sightings, is_known_unit
from febris.services.ingest.terminology.terms import Concept, Terminology
from febris.services.ingest.terminology.values import UnusableError, scale_of

_SAYS_SHARE = re.compile(r"%|percent|\brel(ative)?\b|/ ?100", re.IGNORECASE)
_PCT = re.compile(r"\bpct\b", re.IGNORECASE)
"""This means a percentage beside a count of cells, and is otherwise procalcitonin."""
_SAYS_COUNT = re.compile(r"#(?! ?[1-9]\b)|(?<![a-z])abs|(?<!st)abs\b|\b(anc|alc)\b", re.IGNORECASE)
_WORDS_OF_UNITS = re.compile(r"[^\s(),\[\]]+")
_LOOSE_UNITS = frozenset({"1", "mm", "units", "ratio", "score", "points"})
"""Senders put these on anything, or cut a unit short, so they rule nothing out."""
_COMMON_UNITS = ("mg/dL", "mmol/L", "umol/L", "g/L", "g/dL", "mg/L", "[degF]", "kPa", "/uL", "[lb_av]", "g", "1")


class Fit(NamedTuple):
    """A Fit multiplies a suggestion's score, and says why. A factor of 0 rules the concept out."""

    factor: float
    reason: str = ""
    is_confirmed: bool = False
    """The unit is one of the concept's, and no value speaks against it."""


def _converted(terms: Terminology, concept: Concept, number: float, unit: str) -> float | None:
    """Return a number in the concept's unit, or None if it cannot be converted or is impossible."""
    try:
        return scale_of(terms, concept.key, unit).interval(number, number, "")[0]
    except UnusableError:
        return None


def _converts(terms: Terminology, concept: Concept, unit: str) -> bool:
    try:
        return scale_of(terms, concept.key, unit).concept.key == concept.key
    except UnusableError:
        return False


def _is_typical(terms: Terminology, concept: Concept, number: float, unit: str) -> bool:
    least, most = lists().typical.get(concept.key, concept.possible)
    converted = _converted(terms, concept, number, unit)
    return converted is not None and least <= converted <= most


def has_typical_values(terms: Terminology, concept: Concept, seen: Sightings) -> bool:
    """Say whether a test has numbers with a unit, and their middle is typical of a concept."""
    numbers = seen.numbers_in(seen.unit) if seen.unit and concept.key in lists().typical else []
    return bool(numbers) and _is_typical(terms, concept, median_low(numbers), seen.unit)


def likely_units(terms: Terminology, concept: Concept, seen: Sightings) -> list[str]:
    """Return the units that would make sense of the numbers that came with none, the likeliest first."""
    numbers = seen.numbers_in("")
    if concept.type != "quantity" or not numbers:
        return []
    middle, named = median_low(numbers), terms.units.named
    spellings = [seen.unit, *_WORDS_OF_UNITS.findall(seen.name)]
    stated = [
        name
        for spelling in filter(None, spellings)
        for name, unit in named.items()
        if terms.units.find(unit.dimension, spelling) == unit and _converted(terms, concept, middle, name) is not None
    ]
    common = dict.fromkeys((concept.unit, *_COMMON_UNITS))
    return stated[:1] or [unit for unit in common if _is_typical(terms, concept, middle, unit)]


def _fit_of_unit(terms: Terminology, concept: Concept, seen: Sightings) -> Fit:
    if not _converts(terms, concept, seen.unit):
        if is_known_unit(terms, seen.unit) and seen.unit.lower() not in _LOOSE_UNITS:
            return Fit(0.0)
        return Fit(0.7, f"its unit does not convert to {concept.unit}")
    numbers = seen.numbers_in(seen.unit)
    if numbers and _converted(terms, concept, median_low(numbers), seen.unit) is None:
        return Fit(0.65, "its values are impossible in that unit")
    if numbers and not _is_typical(terms, concept, median_low(numbers), seen.unit):
        return Fit(0.9, "its unit fits, but its values are unusual")
    return Fit(1.0, "its unit fits", is_confirmed=True)


def _fit_of_quantity(terms: Terminology, concept: Concept, seen: Sightings) -> Fit:
    if seen.unit:
        return _fit_of_unit(terms, concept, seen)
    is_share, says_share, says_count = concept.unit == "%", _SAYS_SHARE.search(seen.name), _SAYS_COUNT.search(seen.name)
    if concept.key != "procalcitonin":
        says_share = says_share or _PCT.search(seen.name)
    if (says_count and not says_share) if is_share else (says_share and not says_count):
        return Fit(0.0)
    if seen.text_count > len(seen.numbers):
        return Fit(0.7, "its values are mostly not numbers")
    if seen.numbers and not likely_units(terms, concept, seen):
        return Fit(0.7, "its values are unusual in every unit")
    return Fit(0.95)


def fit_of(terms: Terminology, concept: Concept, seen: Sightings) -> Fit:
    """Return how well the unit and the values of a test suit a concept."""
    if concept.type == "quantity":
        return _fit_of_quantity(terms, concept, seen)
    if concept.key == "blood-pressure" and seen.numbers:
        return Fit(0.7, "its values are single numbers")
    if concept.type == "culture" and concept.key != "colony-count" and len(seen.numbers) > seen.text_count:
        is_a_tick_box = not (seen.unit or seen.specimens) and set(seen.numbers_in("")) <= {0, 1}
        return Fit(0.0) if is_a_tick_box else Fit(0.7, "its values are numbers")
    if concept.type == "grade" and (seen.unit or len(seen.numbers) > seen.text_count):
        return Fit(0.8)
    is_graded = concept.type == "grade" and any(terms.worded("grade", text) for text in seen.texts)
    return Fit(1.0, "its values are grades") if is_graded else Fit(0.95)
