"""This module works out which antibiotics a patient is on, by joining each drug's records into courses.

`treatment` gives the widest bounds that each record allows, which is what a guard needs. This module gives the most
likely account, for a model or a worklist that must say what is being taken now.
"""

from dataclasses import dataclass
from typing import NamedTuple

from febris.shared.chart.chart import Chart
from febris.shared.chart.facts import Fact, Kind
from febris.shared.chart.time import DAY, FOREVER, latest, soonest
from febris.shared.clinical.regimen_omissions import Omission, evidence_at, omissions_by_drug
from febris.shared.clinical.regimen_rules import DOSE_LASTS, Caveat, Reader, Reading, State
from febris.shared.clinical.regimen_uses import ENTERAL, LONGEST_GAP, PARENTERAL, Use, uses_by_drug
from febris.shared.clinical.treatment import MEDICINE_CONCEPTS, OMISSION, USUAL_COURSE

__all__ = ["ENTERAL", "PARENTERAL", "REGIMEN_CONCEPTS", "Caveat", "DrugCourse", "State", "drug_courses", "next_change"]

REGIMEN_CONCEPTS = (*MEDICINE_CONCEPTS, OMISSION, "encounter")

_PRECEDENCE = {State.RUNNING: 3, State.UNCERTAIN: 2, State.ON_HOLD: 1}
"""A course has the state of the record that is highest here, or else of the one that ended last."""


@dataclass(frozen=True)
class DrugCourse:
    """A DrugCourse is one unbroken course of one drug, joined from its orders, doses, supplies and statements."""

    drug: str
    is_identified: bool
    """An unidentified medicine has its name as sent, and may be no antibiotic at all."""
    state: State
    began: float | None
    ended: float | None
    """This is when it ended or is due to end. It is None where no record says."""
    route: str | None
    """This is `enteral` or `parenteral`, by the record that decides the state."""
    doses: int
    last_dose: float | None
    is_ordered: bool
    facts: tuple[Fact, ...]
    caveat: Caveat | None = None
    """This says why the state is UNCERTAIN."""
    possible: tuple[float, float] = (-FOREVER, FOREVER)
    """These are the earliest and the latest time at which it may have been taken."""
    listed: tuple[float, ...] = ()
    """Where it is known only from medicine lists that give no dates, these are the times of those lists."""

    def day(self, at: float) -> int | None:
        """Return the day of the course, from 1, or None if it is undated, has not begun or is over by then."""
        is_over = self.state in (State.STOPPED, State.FINISHED) and at >= (self.ended or self.possible[1])
        if self.began is None or at < self.began or is_over:
            return None
        return int((at - self.began) // DAY) + 1

    def may_be_taken_at(self, time: float) -> bool:
        """Return whether the patient may have been on it at a time. A dose counts for the day that follows it."""
        is_dose_acting = self.last_dose is not None and self.last_dose <= time <= self.last_dose + DOSE_LASTS
        return is_dose_acting or self.possible[0] <= time <= self.possible[1]

    def may_be_running_at(self, time: float) -> bool:
        """Return whether it may have been treatment at a time. A list speaks only for a usual course around it."""
        is_far_from_its_lists = bool(self.listed) and all(abs(time - each) > USUAL_COURSE for each in self.listed)
        return self.may_be_taken_at(time) and not is_far_from_its_lists


class _Part(NamedTuple):
    """A _Part is one record of a course, with what it shows."""

    use: Use
    reading: Reading

    @property
    def shown_until(self) -> float:
        """Return until when the record shows that the course went on. What is only possible bridges no gap."""
        if self.reading.state is State.RUNNING:
            return self.reading.possible_until
        ended = None if self.reading.state is State.UNCERTAIN else self.reading.ended
        return latest(self.use.last_sign, ended) or -FOREVER


def _unbroken(parts: list[_Part]) -> list[list[_Part]]:
    """Split a drug's records into courses. What is undated or still to come is a course apart."""
    heads = sorted((part for part in parts if not part.use.order), key=lambda part: part.use.start or -FOREVER)
    undated: list[_Part] = []
    coming: list[list[_Part]] = []
    begun: list[list[_Part]] = []
    shown_until = -FOREVER
    for part in heads:
        if part.use.start is None:
            undated.append(part)
        elif part.reading.state is State.NOT_STARTED:
            coming.append([part])
        else:
            if part.use.start > shown_until + LONGEST_GAP:
                begun.append([])
            begun[-1].append(part)
            shown_until = max(shown_until, part.shown_until)
    courses = [course for course in (undated, *begun, *coming) if course]
    course_of = {part.use: course for course in courses for part in course}
    for part in parts:
        if part.use.order:  # A dose or a supply goes with its order.
            course_of[part.use.order].append(part)
    return courses


def _is_overruled(part: _Part, halts: list[_Part]) -> bool:
    """Return whether a stop or a hold ends what an earlier record shows. An order that is running stands by itself."""
    use = part.use
    if part.reading.is_halted:
        return False
    for halt in halts:
        is_order = use.fact.kind is Kind.PRESCRIPTION
        if is_order and part.reading.state is State.RUNNING:
            continue
        limit = halt.use.course.earliest_start if is_order else halt.reading.possible_until
        is_earlier = not use.order and use.shares_route_with(halt.use) and use.course.earliest_start < limit
        if use.order is halt.use or is_earlier:
            return True
    return False


def _despite(part: _Part, omissions: list[Omission]) -> _Part:
    """Return what a record still shows, given omissions that nothing followed. It may have ended with its last dose."""
    use, reading = part
    if not any(each.is_about(use) and each.earliest < (reading.ended or reading.possible_until) for each in omissions):
        return part
    if reading.state is State.RUNNING:
        return _Part(use, reading._replace(state=State.UNCERTAIN, caveat=Caveat.NOT_TAKEN))
    if reading.state in (State.FINISHED, State.STOPPED) and use.fact.kind is not Kind.DOSE:
        return _Part(use, reading._replace(ended=use.doses[-1].start if use.doses else None))
    return part


def _weight(part: _Part) -> tuple[int, bool, float]:
    """Return a key by which the record that decides a course's state comes last. An injected drug reaches furthest."""
    precedence = _PRECEDENCE.get(part.reading.state, 0)
    if precedence:
        return precedence, part.use.route == PARENTERAL, part.use.course.earliest_start
    return precedence, part.use.order is None, part.reading.possible_until


def _count(doses: list[Use]) -> int:
    """Count doses. Two that were given at the very same time are one, which two systems have recorded."""
    timed = [dose.start for dose in doses if dose.start is not None and not dose.fact.uncertainty]
    return len(doses) - len(timed) + len(set(timed))


def _course(drug: str, is_identified: bool, parts: list[_Part], omissions: list[Omission]) -> DrugCourse:
    if omissions:
        last_evidence = max(evidence_at(part.use) for part in parts)
        unanswered = [each for each in omissions if each.latest >= last_evidence]
        parts = [_despite(part, unanswered) for part in parts]
    halts = [part for part in parts if part.reading.is_halted]
    standing = [part for part in parts if not _is_overruled(part, halts)]
    deciding = max(standing, key=_weight)
    ends = [part.reading.ended for part in standing if part.reading.state is deciding.reading.state]
    is_open = None in ends and deciding.reading.state in _PRECEDENCE
    uses = [part.use for part in parts]
    doses = [use for use in uses if use.fact.kind is Kind.DOSE]
    lists = [use.listed_at for use in uses]
    began = soonest(*(use.start for use in uses))
    # An earlier record's route says nothing of what is taken now, so it is used only for a course that is over.
    telling = deciding.use.doses if deciding.reading.state in _PRECEDENCE else uses
    routes = (use.route for use in (deciding.use, *reversed(telling)) if use.route)
    return DrugCourse(
        drug=drug,
        is_identified=is_identified,
        state=deciding.reading.state,
        began=began,
        ended=None if is_open else latest(*ends),
        route=next(routes, None),
        doses=_count(doses),
        last_dose=latest(*(dose.start for dose in doses)),
        is_ordered=any(use.fact.kind is Kind.PRESCRIPTION for use in uses),
        facts=tuple(dict.fromkeys(use.fact for use in uses)),
        caveat=deciding.reading.caveat,
        possible=(
            began or min(use.course.earliest_start for use in uses),
            max(part.reading.possible_until for part in standing),
        ),
        listed=() if None in lists else tuple(filter(None, lists)),
    )


def _is_of_a_coming_encounter(chart: Chart, course: DrugCourse) -> bool:
    """Return whether it is undated and of encounters that had not yet begun, which a chart that looks back shows."""
    return course.began is None and all(chart.is_coming(fact.encounter) for fact in course.facts)


def _regimen(chart: Chart) -> tuple[tuple[DrugCourse, ...], float | None]:
    reader, omissions = Reader(chart), chart.cached(omissions_by_drug)
    courses = [
        _course(drug, is_identified, parts, omissions.get(drug, []))
        for (drug, is_identified), uses in chart.cached(uses_by_drug).items()
        for parts in _unbroken([_Part(use, reader.read(use)) for use in uses])
    ]
    courses = [course for course in courses if not _is_of_a_coming_encounter(chart, course)]
    courses.sort(key=lambda course: (course.began or -FOREVER, course.drug))
    return tuple(courses), reader.next_change


def drug_courses(chart: Chart) -> list[DrugCourse]:
    """Return the courses of antibiotics and of unidentified medicines at the as-of time, the oldest first."""
    return list(chart.cached(_regimen)[0])


def next_change(chart: Chart) -> float | None:
    """Return the first time at which a course's state could change with no new data."""
    return chart.cached(_regimen)[1]
