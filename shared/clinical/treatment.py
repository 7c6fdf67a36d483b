"""This module works out courses of treatment: what a patient may have been taking, and from when until when."""

from dataclasses import dataclass

from febris.shared.chart.chart import Chart
from febris.shared.chart.facts import Fact, Kind, Status
from febris.shared.chart.time import DAY, FOREVER, first_given
from febris.shared.clinical.stays import encounter_of
from febris.shared.clinical.windows import Window

MEDICINE_CONCEPTS = ("antibiotic", "medicine", "product")

OMISSION = "omission"
"""A fact has this concept if its record says that a medicine was not taken. It never counts as a use of the drug."""

USUAL_COURSE = 14 * DAY
"""An order, a supply or a reported medicine is taken to last this long where its record does not say."""


@dataclass(frozen=True)
class Course:
    """A Course is what one order, dose, supply or statement says of a treatment, with bounds as wide as it allows."""

    fact: Fact
    names: frozenset[str]
    """These are the drugs of the class that was asked for. It is empty for a medicine that cannot be identified."""
    earliest_start: float
    latest_start: float

    @property
    def is_open(self) -> bool:
        """Return whether it is still marked as being taken, as prophylaxis or an entry that nobody closed may be."""
        may_be_active = self.fact.status is Status.ACTIVE or self.fact.problem is not None
        return may_be_active and self.fact.end is None and self.fact.kind is not Kind.DOSE

    def latest_end(self, usual_length: float = USUAL_COURSE) -> float:
        """Return the latest that it may have ended. With no end on record, all but a dose last `usual_length`."""
        if self.fact.end is not None:
            return self.fact.end
        if self.is_open:
            return FOREVER
        return self.latest_start if self.fact.kind is Kind.DOSE else self.latest_start + usual_length

    def may_overlap(self, window: Window, usual_length: float = USUAL_COURSE) -> bool:
        """Return whether the patient may have been on it at some time in the window."""
        return window.overlaps(self.earliest_start, self.latest_end(usual_length))


def has_own_start(use: Fact) -> bool:
    """Return whether a record says when a medicine began. The time at which it was merely written down does not."""
    return use.time is not None and not (use.kind is Kind.STATEMENT and use.time == use.noted)


def course_of(chart: Chart, use: Fact, names: frozenset[str] = frozenset()) -> Course:
    """Return the course that an order, dose, supply or statement shows, dated by its encounter if need be."""
    if use.time is not None and has_own_start(use):
        return Course(use, names, use.time, use.time + use.uncertainty)
    encounter = encounter_of(chart, use)
    arrived, left = (encounter.time, encounter.end) if encounter else (None, None)
    latest = first_given(use.end, use.noted, left) or FOREVER
    if use.kind is Kind.DOSE and not use.problem:
        return Course(use, names, arrived or -FOREVER, latest)
    # It may have been taken at home or at another hospital, and entered only after the sample was collected.
    known = [time for time in (use.end, use.noted, arrived) if time is not None]
    return Course(use, names, min(known, default=-FOREVER) - USUAL_COURSE, latest)


def linked_facts(chart: Chart, use: Fact) -> list[Fact]:
    """Return a use of a medicine, with the order and the products that it refers to."""
    return [link for link in (use, *chart.cached(_followed, use.parts)) if link.concept in MEDICINE_CONCEPTS]


def _followed(chart: Chart, references: tuple[str, ...]) -> tuple[Fact, ...]:
    """Return the orders and products that these references lead to. All the doses of one order share them."""
    return tuple(chart.follow(references))


def antibiotics(chart: Chart) -> list[Course]:
    """Return the courses of systemic antibiotics."""
    return list(chart.cached(_antibiotics))


def _antibiotics(chart: Chart) -> list[Course]:
    uses = chart.facts_of(("antibiotic", "medicine"))
    named = ((use, frozenset(link.answer for link in linked_facts(chart, use) if link.answer)) for use in uses)
    return [course_of(chart, use, names) for use, names in named if names]


def unidentified_medicines(chart: Chart) -> list[Course]:
    """Return the courses of a drug that no table knows, or of a product that has not arrived."""
    return list(chart.cached(_unidentified_medicines))


def _unidentified_medicines(chart: Chart) -> list[Course]:
    return [course_of(chart, use) for use in chart.facts("medicine") if chart.cached(_is_dead_end, use.parts)]


def _is_dead_end(chart: Chart, references: tuple[str, ...]) -> bool:
    """Return whether there are no references, or any leads to a record that has not arrived or names no drug."""
    links = (link for link in chart.cached(_followed, references) if link.concept in MEDICINE_CONCEPTS)
    onwards = [references, *(link.parts for link in links if not link.answer)]
    return not all(parts and all(map(chart.has, parts)) for parts in onwards)


def courses_of_class(chart: Chart, drug_class: str) -> list[Course]:
    """Return the courses that name a drug of this class, or that refer to a product or an order which does."""
    return list(chart.cached(_courses_of_class, drug_class))


def _courses_of_class(chart: Chart, drug_class: str) -> list[Course]:
    if not (of_class := chart.facts(drug_class)):
        return []
    found = [(use, [use]) for use in of_class if use.kind is not Kind.PRODUCT]
    for use in chart.facts("medicine"):
        found.append((use, [part for part in chart.cached(_followed, use.parts) if part.concept == drug_class]))
    return [course_of(chart, use, frozenset(drug.name for drug in drugs)) for use, drugs in found if drugs]
