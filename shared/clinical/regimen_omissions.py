"""This module finds the records which say that an antibiotic was not given, collected or taken."""

from typing import NamedTuple

from febris.shared.chart.chart import Chart
from febris.shared.chart.facts import Fact, Kind, Status
from febris.shared.chart.time import FOREVER, first_given, latest
from febris.shared.clinical.regimen_uses import Use
from febris.shared.clinical.treatment import OMISSION, linked_facts


class Omission(NamedTuple):
    """An Omission says that a drug was not being taken, at some time from `earliest` to `latest`."""

    earliest: float
    latest: float
    orders: frozenset[str]
    """It is only about these orders. With none, it is about every record of the drug."""

    def is_about(self, use: Use) -> bool:
        """Return whether it speaks against a use."""
        return not self.orders or not self.orders.isdisjoint((use.fact.source, (use.order or use).fact.source))


def _omission(chart: Chart, fact: Fact) -> Omission:
    """Date an omission. One that gives no time may be of any, until its record was written or received."""
    named = fact.dosing.orders if fact.dosing else ()
    orders = frozenset(found.source for order in named for found in chart.resolve(order))
    if fact.time is not None:
        return Omission(fact.time, fact.time + fact.uncertainty, orders)
    written = latest(*(version.updated or version.received for version in chart.versions_of(fact.source)))
    return Omission(-FOREVER, written or FOREVER, orders)


def omissions_by_drug(chart: Chart) -> dict[str, list[Omission]]:
    """Return the omissions of each antibiotic, which a record may name itself, or by its product or its order."""
    found: dict[str, list[Omission]] = {}
    for fact in chart.facts(OMISSION):
        for drug in {link.answer for link in (fact, *linked_facts(chart, fact)) if link.answer}:
            found.setdefault(drug, []).append(_omission(chart, fact))
    return found


def evidence_at(use: Use) -> float:
    """Return when a use last spoke for the drug's being taken. An order does so when it is written."""
    fact = use.fact
    is_going_on = fact.kind is not Kind.STATEMENT or fact.status is Status.ACTIVE
    return first_given(fact.noted if is_going_on else None, fact.time) or -FOREVER
