"""Works out what an assessment's page shows besides the assessment: its course, and its inputs."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from febris.services.publish.versions import Pointer
from febris.shared.chart.chart import Chart
from febris.shared.chart.facts import SAMPLE_PANEL, UNKNOWN_DIAGNOSIS, UNKNOWN_RESULT, Fact, Kind, type_of
from febris.shared.chart.time import HOUR
from febris.shared.dicom.requests import SCAN
from febris.shared.modelling.assessment import Revision

WIDTH, HEIGHT = 600, 110
_KINDS = {
    Kind.CONDITION: "on record",
    Kind.ORDER: "ordered",
    Kind.PRESCRIPTION: "ordered",
    Kind.DOSE: "given",
    Kind.DISPENSE: "dispensed",
    Kind.STATEMENT: "said to be taken",
}
_UNTOLD = frozenset({"stay", "coded", "commensal", "indication", SAMPLE_PANEL})
_NOT_UNDERSTOOD = (UNKNOWN_RESULT, UNKNOWN_DIAGNOSIS)


class InputLine(NamedTuple):
    """An InputLine is one row in the table of what an assessment rests on."""

    name: str
    value: str
    time: float | None
    is_day: bool
    problem: str | None = None


class Stretch(NamedTuple):
    """A Stretch draws one revision as a level line, in the plot's own coordinates."""

    left: float
    right: float
    y: float
    point: Pointer


def _value(fact: Fact) -> str:
    if fact.concept == SCAN:
        return ""
    answer = "" if fact.answer == "present" or fact.concept in _NOT_UNDERSTOOD else (fact.answer or "")
    name = "" if fact.concept in _NOT_UNDERSTOOD else fact.name
    return ", ".join(filter(None, [fact.sent or name or answer, _KINDS.get(fact.kind)]))


def _input(fact: Fact, chart: Chart, name_of: Callable[[str], str]) -> InputLine:
    name, problem = name_of(fact.concept or ""), fact.problem
    if fact.concept in _NOT_UNDERSTOOD:
        name, problem = fact.name or type_of(fact.source), problem or "Febris has not understood this."
    is_date_only = fact.uncertainty > 3 * HOUR  # A time in the hour that the clocks change is less uncertain.
    return InputLine(name, _value(fact), chart.when(fact), is_date_only, problem)


def inputs(revision: Revision, chart: Chart, name_of: Callable[[str], str]) -> list[InputLine]:
    """Return a line for each fact that an assessment rests on, the latest first."""
    found: dict[InputLine, None] = {}
    for key in revision.assessment.basis:
        facts = [fact for fact in chart.resolve(key) if fact.concept and fact.concept not in _UNTOLD]
        found |= dict.fromkeys(_input(fact, chart, name_of) for fact in facts)
        if not chart.has(key):
            found[InputLine(type_of(key), "no longer kept, or changed since", None, False)] = None
    return sorted(found, key=lambda each: (-(each.time or -1e18), each.name))


def stretches(course: Sequence[Pointer], now: float) -> tuple[list[Stretch], float]:
    """Return the plot's lines, and the probability at its top. A revision with no probability leaves a gap."""
    highest = max((point.probability or 0.0 for point in course), default=0.0)
    top = next(limit for limit in (0.001, 0.01, 0.05, 0.2, 0.5, 1.0, highest) if highest <= limit)
    start, last = course[0].as_of, course[-1].as_of
    # The present revision gets a fifth of the width at most, so that a long quiet does not squeeze out the changes.
    span = max((last - start) * 1.25, 1e-3) if last > start else max(now - start, 1e-3)
    edges = [round(WIDTH * (point.as_of - start) / span, 1) for point in course] + [WIDTH]
    return [
        Stretch(left, right, round(HEIGHT * (1 - point.probability / top), 1), point)
        for point, left, right in zip(course, edges, edges[1:], strict=False)
        if point.probability is not None
    ], top
