"""Which of a patient's orders, doses and statements are of a systemic antibiotic."""

from dataclasses import dataclass

from shared.chart.chart import Chart
from shared.chart.facts import Fact

MEDICINE_CONCEPTS = ("antibiotic", "medicine", "product")


@dataclass(frozen=True)
class Antibiotic:
    fact: Fact
    names: frozenset[str]
    """Empty for a medicine that cannot be identified, and so may be one."""


def _names(chart: Chart, fact: Fact) -> frozenset[str] | None:
    """None for a medicine that is known to be no systemic antibiotic."""
    chain = [link for link in (fact, *chart.follow(fact.parts)) if link.concept in MEDICINE_CONCEPTS]
    names = frozenset(link.answer for link in chain if link.answer)
    unidentified = any(not link.parts or not all(map(chart.has, link.parts)) for link in chain)
    return names if names or unidentified else None


def antibiotics(chart: Chart) -> list[Antibiotic]:
    found = ((fact, _names(chart, fact)) for concept in ("antibiotic", "medicine") for fact in chart.facts(concept))
    return [Antibiotic(fact, names) for fact, names in found if names is not None]
