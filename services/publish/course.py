"""Works out an assessment's course for its page: each change with its cause, and the plot.

A revision does not store its cause. It is found on reading, from the records that the revision and the one before it
rest on, and from when each version of those records arrived.
"""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from febris.services.publish.amendments import Amendment, Amendments, Happening, arrival_of
from febris.services.publish.history import Change
from febris.services.publish.versions import Pointer
from febris.shared.chart.chart import Chart
from febris.shared.chart.time import MINUTE
from febris.shared.modelling.assessment import Revision

WIDTH, HEIGHT = 600, 110

_QUEUED = MINUTE
"""A record may have been waiting to be scored for this long when a revision was made without it."""
_SKEW = 2.0
"""The clock of the machine that received a record may be this many seconds ahead of the one that scored it."""
_MOST_NAMED = 4

_FIRST = "First assessment."
_MERGE = "Two records of this patient were merged, or a merge was undone."
_TIME_PASSED = "Time passed. No new record had arrived."
_TIME_OR_REPLAY = "No new record had arrived. Time passed, or Febris read the same records afresh."
_OTHER_RECORD = "Time passed, or a record arrived that is not among the inputs."
_NOT_KEPT = "The records behind this change are no longer kept."
_NO_EARLIER = "The version before this one is no longer kept."
_WHY_VOID = {
    Happening.CORRECTED: "It rested on a record that has since been corrected.",
    Happening.RETRACTED: "It rested on a record that has since been retracted.",
    Happening.MOVED: "It rested on a record that was another patient's.",
}


class CourseRow(NamedTuple):
    """A CourseRow is one change of the verdict, or of the figure as it is shown."""

    revision: Revision
    causes: list[str]
    """Each of these is a sentence."""
    void: list[str]
    """These sentences say why a superseded row should never have been relied on."""


class Stretch(NamedTuple):
    """A Stretch draws one revision as a level line, in the plot's own coordinates."""

    left: float
    right: float
    y: float
    point: Pointer


class _Span(NamedTuple):
    """A _Span is the time in which the cause of a change is looked for."""

    since: float
    until: float

    def holds(self, time: float) -> bool:
        return self.since < time <= self.until


def _sentence(heading: str, things: Iterable[str]) -> list[str]:
    """Return a sentence that names the first few things, or none if there are none."""
    named = list(dict.fromkeys(filter(None, things)))
    more = f"; and {len(named) - _MOST_NAMED:,} more" if len(named) > _MOST_NAMED else ""
    return [f"{heading}: {'; '.join(named[:_MOST_NAMED])}{more}."] if named else []


def _cited(revision: Revision) -> tuple[str, ...]:
    """Return what a revision rests on. Every model reads the patient's age, whether or not it cites that."""
    return *revision.assessment.basis, revision.patient


class Causes:
    """Causes explains the changes of one assessment. `needs` are the concepts that its model reads."""

    def __init__(self, chart: Chart, amendments: Amendments, needs: Collection[str], *, has_cuts: bool) -> None:
        """Take `has_cuts` to mean that each revision's last note names the settings that decide its verdict."""
        self._chart, self._amendments, self._has_cuts = chart, amendments, has_cuts
        self._merges = amendments.merges()
        self._arrivals = [
            arrival_of(version)
            for versions in chart.versions.values()
            for version in versions
            if any(fact.concept in needs for fact in version.facts)
        ]

    def rows(self, changes: Sequence[Change]) -> list[CourseRow]:
        """Return a row for each change, the newest first."""
        rows, later = list[CourseRow](), set[Amendment]()
        replaced: Revision | None = None  # This is the last revision that the row stands for.
        for change in reversed(changes):
            causes, amendments = self._of(change)
            void = self._why_void(change.revision, replaced, later) if rows else []
            rows.append(CourseRow(change.revision, causes, void))
            later.update(amendments)
            replaced = change.before
        return rows

    def _why_void(self, first: Revision, last: Revision | None, later: Collection[Amendment]) -> list[str]:
        """Say which of a row's records turned out to be wrong. `later` holds the causes of the rows above it."""
        happened = {
            each.happening
            for revision in filter(None, (first, last))
            for key in _cited(revision)
            for each in self._amendments.of(key)
            if each.was_wrong and (each.time > revision.as_of or each in later)
        }
        return [why for happening, why in _WHY_VOID.items() if happening in happened]

    def _of(self, change: Change) -> tuple[list[str], list[Amendment]]:
        """Return the causes of a change, and the amendments among them."""
        before, after = change.before, change.revision
        if before is None:
            return [_FIRST if change.number == 1 else _NO_EARLIER], []
        causes = self._besides_records(before, after)
        for span in (_Span(before.as_of, after.as_of), _Span(before.as_of - _QUEUED, after.as_of + _SKEW)):
            keys = dict.fromkeys((*_cited(before), *_cited(after)))
            amendments = [each for key in keys for each in self._amendments.of(key) if span.holds(each.time)]
            causes += self._in_records(before, after, span, amendments)
            if causes:
                return causes, amendments
        return [self._without_a_record(before, after)], []

    def _besides_records(self, before: Revision, after: Revision) -> list[str]:
        """Return the causes that lie with the model or with the hospital's settings."""
        assessment = after.assessment
        # Only Febris itself takes a verdict away with nothing cited, and the reason then says why.
        if after.withdrawn or (before.assessment.basis and not assessment.basis):
            return [assessment.reason]
        if before.version != after.version:
            return [f"A new version of the model came into use: {after.version}, in place of {before.version}."]
        if not before.assessment.basis:
            return ["The patient was assessed again."] if assessment.basis else []
        earlier, cuts = (each.notes[-1] if each.notes else "" for each in (before.assessment, assessment))
        # A revision of an earlier release has no note of the cuts, and one that has ended has another note after it.
        are_both_cuts = self._has_cuts and earlier.partition(":")[0] == cuts.partition(":")[0]
        if are_both_cuts and cuts != earlier:
            return [f"The hospital changed the model's settings. {cuts}"]
        return []

    def _in_records(self, before: Revision, after: Revision, span: _Span, amended: list[Amendment]) -> list[str]:
        """Return a sentence for each kind of thing that happened to the records within a span."""
        is_merged = any(map(span.holds, self._merges))
        causes = [_MERGE] if is_merged else []
        for happening in Happening:
            causes += _sentence(happening, (each.what for each in amended if each.happening is happening))
        explained = {*before.assessment.basis, *(each.key for each in amended)}
        # A replacement under another id has been told of as a correction.
        explained |= {remover.key for each in amended if (remover := self._chart.remover_of(each.key))}
        new, older = list[str](), list[str]()
        for key in after.assessment.basis:
            if key not in explained:
                arrival = self._amendments.arrival(key)
                is_new = arrival is None or arrival > before.as_of - _QUEUED
                (new if is_new and not is_merged else older).append(self._amendments.stated(key, after.as_of))
        return causes + _sentence("New", new) + _sentence("Now counted", older)

    def _without_a_record(self, before: Revision, after: Revision) -> str:
        """Return the cause of a change that no new or amended input explains."""
        if any(not self._chart.versions_of(key) and not self._chart.has(key) for key in after.assessment.basis):
            return _NOT_KEPT
        has_news = any(map(_Span(before.as_of, after.as_of).holds, self._arrivals))
        dropped = (key for key in before.assessment.basis if key not in after.assessment.basis)
        lapsed = _sentence("No longer counted", (self._amendments.stated(key, before.as_of) for key in dropped))
        # A replay or an upgrade leaves no trace in a revision, so time is named alone only where it shows.
        has_window_closed = before.assessment.preliminary and not after.assessment.preliminary
        without_news = _TIME_PASSED if lapsed or has_window_closed else _TIME_OR_REPLAY
        return " ".join([_OTHER_RECORD if has_news else without_news, *lapsed])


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
