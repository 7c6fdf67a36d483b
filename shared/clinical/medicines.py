"""Which of a patient's orders, doses and statements are of a systemic antibiotic, or of another class of drug."""

from dataclasses import dataclass

from shared.chart.chart import Chart
from shared.chart.facts import Fact, Kind, Status
from shared.chart.time import DAY, FOREVER, first_given
from shared.clinical.stays import encounter_of

MEDICINE_CONCEPTS = ("antibiotic", "medicine", "product")

_USUAL_COURSE = 14 * DAY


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


def is_during(chart: Chart, use: Fact, start: float, end: float) -> bool:
    """Whether a dose, an order or a statement may reach into this time. One that is still open lasts a fortnight.

    A dose with no time, or anything whose time was set aside, may lie anywhere in its encounter.
    """
    if use.time is None and use.noted is None and (use.problem or use.kind is Kind.DOSE):
        visit = encounter_of(chart, use)
        since, until = (visit.time, visit.end) if visit else (None, None)
        if (since or -FOREVER) <= end and (first_given(use.end, until) or FOREVER) >= start:
            return True
    began = first_given(use.time, use.noted, chart.when(use))
    if began is None:
        return use.status is Status.ACTIVE
    ended = began + (_USUAL_COURSE if use.status is Status.ACTIVE else use.slack) if use.end is None else use.end
    return began <= end and ended >= start


def uses_of(chart: Chart, drug_class: str) -> list[Fact]:
    """The orders, doses and statements that name a drug of this class, or refer to a product that is one."""
    by_product = (f for f in chart.facts("medicine") if any(p.concept == drug_class for p in chart.follow(f.parts)))
    return [use for use in (*chart.facts(drug_class), *by_product) if use.kind is not Kind.PRODUCT]
