"""This module proposes `[units]`: the unknown spellings in which known tests' numbers come."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from febris.mapping.entries import DraftEntry, Suggestion
from febris.mapping.site.collector import DOUBTFUL, SURE, entry, results_in
from febris.services.ingest.fhir.codings import meaning_of_code
from febris.services.ingest.fhir.resources import Resource
from febris.services.ingest.terminology.terms import Terminology
from febris.services.ingest.terminology.values import UnusableError, scale_of

_MOST_SAMPLED = 200
_SHORT_FORMS = {
    r"\bper\b|\bpro\b": "/",
    r"lit(re|er)s?|ltrs?": "l",
    r"gram(me)?s?|gms?\b": "g",
    r"moles?": "mol",
    r"equivalents?": "eq",
    r"cubic ?(millimet(re|er)s?|mm)|cu\.? ?mm": "mm3",
    r"millimet(re|er)s?": "mm",
    r"milli": "m",
    r"micro|\bmc": "u",
    r"deci": "d",
    r"nano": "n",
    r"pico": "p",
    r"kilos?\b": "kg",
    r"kilo": "k",
    r"thous(ands?)?|\bx? ?1000": "10*3",
    r"(of )?mercury": "hg",
    r"\bdeg(rees?)?\.?|cells?|beats?|breaths?|resps?": "",
    r"centigrade": "c",
    r"minutes?|mins\b": "min",
    r"hours?": "h",
    r"high[ -]?power(ed)?[ -]?field": "hpf",
}
"""Each pattern in turn is replaced, so that "milligrams per litre" becomes "mg/l"."""


def _shortened(spelling: str) -> str:
    for pattern, short in _SHORT_FORMS.items():
        spelling = re.sub(pattern, short, spelling, flags=re.IGNORECASE)
    return spelling


class UnitSpellings:
    """UnitSpellings collects the numbers that came in each unknown unit, by their concept."""

    def __init__(self, terms: Terminology) -> None:
        self._terms = terms
        self._counts: Counter[str] = Counter()
        self._numbers: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))

    def add(self, resource: Resource, key: str) -> None:
        """Take note of each quantity whose unit does not convert to its concept's."""
        for result in results_in(resource):
            given = result.value_quantity
            if not (given and given.units and isinstance(given.value, float)):
                continue
            concept = meaning_of_code(self._terms, result.code).concept
            if concept and concept.type == "quantity" and not self._converts(concept.key, *given.units):
                spelling = given.units[-1][:60]
                self._counts[spelling] += 1
                if len(numbers := self._numbers[spelling][concept.key]) < _MOST_SAMPLED:
                    numbers.append(given.value)

    def _converts(self, concept: str, *spellings: str) -> bool:
        try:
            scale_of(self._terms, concept, *spellings)
        except UnusableError:
            return False
        return True

    def _is_possible(self, concept: str, unit: str, number: float) -> bool:
        try:
            scale_of(self._terms, concept, unit).interval(number, number, "")
        except UnusableError:
            return False
        return True

    def entries(self) -> Iterator[DraftEntry]:
        """Yield each spelling. A known unit of the wrong kind is left out: the test is what is mapped wrongly."""
        units = self._terms.units
        dimensions = {unit.dimension for unit in units.named.values()}
        for spelling, count in self._counts.most_common():
            if not any(units.find(dimension, spelling) for dimension in dimensions):
                seen = "; ".join(
                    f"{self._terms.title_of(concept)} from {min(numbers):g} to {max(numbers):g}"
                    for concept, numbers in self._numbers[spelling].items()
                )
                yield entry("units", spelling, "Units", count, self._suggestions(spelling, seen), display=seen)

    def _suggestions(self, spelling: str, seen: str) -> list[Suggestion]:
        """Return the unit that the words spell out, or else the only one in which the numbers are possible."""
        units, by_concept = self._terms.units, self._numbers[spelling]
        fitting = [name for name in units.named if all(self._converts(concept, name) for concept in by_concept)]
        short = _shortened(spelling)
        if spelt := [name for name in fitting if units.find(units.named[name].dimension, short) == units.named[name]]:
            return [Suggestion(name, SURE, f'"{spelling}" spells it out; {seen}') for name in spelt]
        numbers = [(concept, number) for concept, each in by_concept.items() for number in each]
        possible = [
            name
            for name in fitting
            if sum(self._is_possible(concept, name, number) for concept, number in numbers) >= 0.95 * len(numbers)
        ]
        if len(possible) == 1 and len(numbers) >= 5:
            return [Suggestion(possible[0], DOUBTFUL, f"By the values alone, which no other unit allows: {seen}")]
        return []
