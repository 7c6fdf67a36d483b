"""This module turns a result as it was sent into a number in its concept's unit."""

import math
import re
from functools import lru_cache

from msgspec import Struct

from febris.services.ingest.terminology.terms import Concept, Terminology
from febris.services.ingest.terminology.units import Unit
from febris.shared.chart.facts import Breakpoint

LONGEST_TEXT = 10_000

_NUMBER = r"\d+(?:,\d+)*(?:\.\d+)?|\.\d+"
_RESULT = re.compile(
    rf"(?P<sign><=|>=|[<>≤≥=]|[gl][te]\b|(?:greater|more|less) than|over|under)? ?(?P<first>{_NUMBER})"
    rf"(?: ?(?:-|–|~|to) ?(?P<second>{_NUMBER})|(?P<plus>\+))? ?(?P<unit>(?:[^\d,.+-]|(?<= )10\D).*)?",
    re.IGNORECASE,
)
_FLAG = re.compile(r" ?\((A|H|HH|abn(ormal)?|high|!)\)$", re.IGNORECASE)
_FULL_WIDTH_TO_ASCII = {wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF5F)}  # as East Asian keyboards type them
_SIGNS = {"≤": "<=", "le": "<=", "lt": "<", "less than": "<", "under": "<", "≥": ">=", "ge": ">=", "gt": ">"}
_SIGNS |= {"greater than": ">", "more than": ">", "over": ">", "=": ""}


class UnusableError(Exception):
    """An UnusableError says why a result must be set aside.

    Its message completes a sentence that starts with the concept's name, and never quotes a value.
    """


class Amount(Struct, frozen=True, gc=False):
    """An Amount is a number or a range as it was sent. A single number has `low` equal to `high`."""

    low: float
    high: float
    sign: str = ""
    """This is the comparator, such as `<` or `>=`, or empty."""
    units: tuple[str, ...] = ()
    """These are the spellings of one unit. A FHIR Quantity has two: its code and its text."""


class Value(Struct, frozen=True, gc=False):
    """A Value is what one result says about one concept, ready to become a Fact.

    A number lies in [low, high], in the concept's unit. A coded or worded result has an `answer`.
    """

    concept: str
    low: float | None = None
    high: float | None = None
    answer: str | None = None
    unfinished: bool = False
    name: str = ""
    material: str | None = None
    is_normal: bool = False
    breakpoint: Breakpoint | None = None
    read_as: str | None = None


def tidy(text: str) -> str:
    """Return a text without the flags and full stops that laboratories append, as in `MOD*.` and `Large (A)`."""
    if len(text) > LONGEST_TEXT:
        raise UnusableError(f"has a text of over {LONGEST_TEXT} characters")
    return _FLAG.sub("", " ".join(text.translate(_FULL_WIDTH_TO_ASCII).split()).rstrip("*. !"))


def _number(text: str) -> float:
    """Read a number whose commas mark decimals or thousands. One such as `1,500`, which may be either, is unusable."""
    if re.fullmatch(r"\d+,\d\d?|0,\d+", text):
        return float(text.replace(",", "."))
    if "," in text and not re.fullmatch(r"\d{1,3}((,\d{3}){2,}|(,\d{3})+\.\d+)", text):
        raise UnusableError("has a comma that may mark either decimals or thousands")
    return float(text.replace(",", ""))


def amount_in(text: str) -> Amount | None:
    """Read a text such as `12`, `>182`, `GT 45`, `3-5`, `100+` or `38.5 C`. Return None if it is no number."""
    found = _RESULT.fullmatch(text)
    if found is None:
        return None
    low = _number(found["first"])
    high = _number(found["second"]) if found["second"] else low
    sign = (found["sign"] or "").lower()
    if found["plus"] and low < 10:  # a grade such as 2+
        return None
    sign = ">=" if found["plus"] else _SIGNS.get(sign, sign)
    return Amount(low, high, sign, (found["unit"],) if found["unit"] else ())


def _unit(terms: Terminology, key: str, spellings: tuple[str, ...]) -> Unit | None:
    """Return the unit that was sent, if it converts to the concept's. A quantity's two spellings must agree."""
    concept = terms.concepts[key]
    own_unit = terms.units.named[concept.unit]
    found = {unit for spelling in spellings if (unit := terms.units.find(own_unit.dimension, spelling))}
    # Some concepts also convert from another dimension, as between mass and molar concentration.
    for name, in_own_unit in (("mmol/L", concept.per_mmol), ("mg/dL", concept.per_mg_dl)):
        if in_own_unit and not found:
            base = terms.units.named[name]
            others = (terms.units.find(base.dimension, spelling) for spelling in spellings)
            factor = in_own_unit * own_unit.factor / base.factor
            found = {Unit(unit.factor * factor) for unit in others if unit}
    if len(found) > 1:
        raise UnusableError(f"has two units that disagree, {' and '.join(spellings)}")
    return found.pop() if found else None


class Scale(Struct, frozen=True):
    """A Scale converts numbers from `unit`, in which they were sent, to `canonical`, which is the concept's own."""

    concept: Concept
    unit: Unit
    canonical: Unit
    fraction: Unit | None
    """If this is set, it is the unit of any number up to 1: the concept is sent as a fraction or a percentage."""

    def interval(self, low: float, high: float, sign: str) -> tuple[float, float]:
        """Convert a number or a range, and apply its comparator. Raise UnusableError if it is impossible."""
        concept, canonical = self.concept, self.canonical
        unit = self.fraction if self.fraction and high <= 1 else self.unit
        if unit is not canonical:
            low, high = round(unit.convert(low, canonical), 6), round(unit.convert(high, canonical), 6)
        least, most = concept.possible
        if not (least <= low <= high and (high <= most or high == math.inf) and low <= most):
            raise UnusableError(f"is outside the possible range of {least:g} to {most:g} {concept.unit}")
        return censored(low, high, sign, least) if sign and sign != "=" else (low, high)


@lru_cache(maxsize=4096)
def scale_of(terms: Terminology, key: str, *given: str) -> Scale:
    """Return the conversion to a concept's unit from the one spelt as `given`, or raise UnusableError.

    The unit may select a related concept: white cells in urine are one concept per field, and another per microlitre.
    """
    concept, named = terms.concepts[key], terms.units.named
    spellings = tuple(dict.fromkeys(filter(str.strip, given)))
    if not spellings and concept.only_unit:
        spellings = (concept.unit,)
    if not spellings:
        raise UnusableError("has no unit")
    unit = _unit(terms, key, spellings)
    if unit is None and concept.otherwise and (unit := _unit(terms, concept.otherwise, spellings)):
        concept = terms.concepts[concept.otherwise]
    if unit is None:
        # What follows a number in a text may be anything, so only a short one is quoted as a unit.
        shown = f'in "{spellings[-1]}"' if len(spellings[-1]) <= 20 else "in this unit"
        raise UnusableError(f"{shown} cannot be converted to {concept.unit}")
    if concept.fraction:
        return Scale(concept, unit=named["%"], canonical=named[concept.unit], fraction=named["1"])
    return Scale(concept, unit=unit, canonical=named[concept.unit], fraction=None)


def quantity(terms: Terminology, concept: Concept, amount: Amount, usual: tuple[str, ...] = ()) -> Value:
    """Return an amount in its concept's unit, or raise UnusableError.

    `usual` holds the unit that the site or the reference range gives, for an amount with none.
    """
    scale = scale_of(terms, concept.key, *(amount.units or usual))
    return Value(scale.concept.key, *scale.interval(amount.low, amount.high, amount.sign))


def censored(low: float, high: float, sign: str, least: float) -> tuple[float, float]:
    """Return the interval that a comparator allows. `<5` runs from the least possible value to just below 5."""
    match sign:
        case "<" | "<=":
            return least, high if sign == "<=" else max(least, math.nextafter(high, -math.inf))
        case ">" | ">=":
            return low if sign == ">=" else math.nextafter(low, math.inf), math.inf
    raise UnusableError("has a comparator other than <, <=, =, >= and >")
