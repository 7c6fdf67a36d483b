"""Finds when each of a patient's records was corrected, updated or retracted, from the versions in their chart."""

from collections.abc import Iterator, Sequence
from enum import StrEnum
from functools import cache
from itertools import pairwise
from typing import NamedTuple

from febris.services.publish.explanation import FactWords, is_preliminary, kind_of_record, with_article, worth_a_line
from febris.services.publish.plain_words import lower_first
from febris.shared.chart.chart import Chart
from febris.shared.chart.facts import Fact, Kind, Rank, Record
from febris.shared.chart.steps import current
from febris.shared.chart.versions import is_only_skewed

_MOST_VERSIONS = 30
"""Of a resource that is sent again and again, as a long stay is, only so many of the latest arrivals are told apart."""
_AHEAD_OF_THE_CLOCK = 0.001
"""Ingest gives each input a later time than the last, so a time of receipt may be ahead by this many seconds."""
_MOST_FACTS = 4
_STATED_ONCE = (Kind.RESULT, Kind.REPORT, Kind.PATIENT)
"""A change to one of these is a correction. A visit or a prescription changes in the ordinary course of care."""


class Happening(StrEnum):
    """A Happening is what became of a record, worded as a page says it."""

    CORRECTED = "Corrected"
    RETRACTED = "Retracted"
    MOVED = "Moved to another patient"
    UPDATED = "Updated"
    FINAL = "Now final"


class Amendment(NamedTuple):
    """An Amendment is one change to a record that Febris already had."""

    key: str
    time: float
    """Febris learnt of it at this time."""
    happening: Happening
    what: str
    """This says what changed, such as `urine nitrite from positive to negative`."""

    @property
    def was_wrong(self) -> bool:
        """Tell whether the record's earlier version should never have counted."""
        return self.happening in (Happening.CORRECTED, Happening.RETRACTED, Happening.MOVED)


def arrival_of(version: Record) -> float:
    """Return when a version first counted: on its receipt or, if it was stamped in the future, at that time."""
    received = version.received - _AHEAD_OF_THE_CLOCK
    return received if is_only_skewed(version) else max(received, version.known or 0.0)


def _states(versions: Sequence[Record]) -> Iterator[tuple[float, Record]]:
    """Yield each arrival's time, with the resource's current version after it."""
    arrived = sorted(versions, key=lambda version: (arrival_of(version), version.position))
    for count in range(max(1, len(arrived) - _MOST_VERSIONS), len(arrived) + 1):
        yield arrival_of(arrived[count - 1]), current(arrived[:count])


def _links(patient: Record) -> tuple[str, ...]:
    return patient.replaced_by + patient.replaces


class Amendments:
    """Amendments tells the history of one chart's records. It stores nothing, and knows only what is still kept."""

    def __init__(self, chart: Chart, words: FactWords) -> None:
        self._chart, self._words = chart, words
        self.of = cache(self._of)
        """This returns the amendments of a resource, the oldest first."""

    def is_corrected(self, key: str) -> bool:
        """Tell whether a resource's value has been corrected."""
        return any(each.happening is Happening.CORRECTED for each in self.of(key))

    def arrival(self, key: str) -> float | None:
        """Return when a resource first counted, or None if the chart holds no version of it in memory."""
        return min(map(arrival_of, filter(self._chart.is_own, self._chart.versions_of(key))), default=None)

    def stated(self, key: str, at: float) -> str:
        """Return what a resource said at a time, such as `urine nitrite (positive)`, or nothing if that is not kept."""
        states = [version for time, version in _states(self._chart.versions_of(key)) if time <= at]
        if states:
            return self._in_words(states[-1].facts) if self._chart.is_own(states[-1]) else ""
        return self._in_words(self._chart.resolve(key))

    def merges(self) -> list[float]:
        """Return each time at which one of the patient's records was linked to another, or the link was undone."""
        times = []
        for alias in self._chart.aliases:
            links: tuple[str, ...] = ()
            for time, version in _states(self._chart.versions_of(alias)):
                if _links(version) != links:
                    links = _links(version)
                    times.append(time)
        return times

    def _in_words(self, facts: Sequence[Fact]) -> str:
        return ", ".join(list(dict.fromkeys(map(self._fact_in_words, worth_a_line(facts))))[:_MOST_FACTS])

    def _fact_in_words(self, fact: Fact) -> str:
        name = lower_first(self._words.name(fact))
        value = ", ".join(filter(None, (self._words.value(fact), "preliminary" if is_preliminary(fact) else "")))
        return f"{name} ({value})" if value else name

    def _of(self, key: str) -> list[Amendment]:
        states = list(_states(self._chart.versions_of(key)))
        # A resource may also go with its report or its specimen, or be replaced under another id.
        if (remover := self._chart.remover_of(key)) and remover.key != key:
            states.append((arrival_of(remover), remover))
        found = (self._between(key, old, new, time) for (_, old), (time, new) in pairwise(states))
        return [each for each in found if each and each.time <= self._chart.as_of]

    def _between(self, key: str, old: Record, new: Record, time: float) -> Amendment | None:
        """Return how one version differs from the one before, or None if it says the same."""
        if old.retracted or not self._chart.is_own(old):
            return None
        if new.retracted or not self._chart.is_own(new):
            what = self._in_words(old.facts) or with_article(kind_of_record(key))
            return Amendment(key, time, Happening.RETRACTED if new.retracted else Happening.MOVED, what)
        before, after = worth_a_line(old.facts), worth_a_line(new.facts)
        if not (before or after):
            return None
        was_provisional = any(map(is_preliminary, before))
        if what := self._difference(before, after):
            was_settled = bool(before) and before[0].kind in _STATED_ONCE and not was_provisional
            is_correction = was_settled or new.rank is Rank.CORRECTED
            return Amendment(key, time, Happening.CORRECTED if is_correction else Happening.UPDATED, what)
        if was_provisional and not any(map(is_preliminary, after)):
            return Amendment(key, time, Happening.FINAL, self._in_words(after))
        return None

    def _values(self, facts: Sequence[Fact]) -> dict[str, str]:
        """Return the values of a version's facts, by their names."""
        values: dict[str, dict[str, None]] = {}
        for fact in facts:
            values.setdefault(lower_first(self._words.name(fact)), {})[self._words.value(fact)] = None
        return {name: " and ".join(filter(None, each)) for name, each in values.items()}

    def _difference(self, before: Sequence[Fact], after: Sequence[Fact]) -> str:
        """Say which values differ between two versions or, where none does, that the time does."""
        old, new = self._values(before), self._values(after)
        changed = [
            f"{name} from {old.get(name) or 'no value'} to {new.get(name) or 'no value'}"
            for name in old | new
            if (old.get(name) or "") != (new.get(name) or "")
        ]
        if not changed and before and after and before[0].time not in (None, after[0].time):
            return f"the time of {self._in_words(after)}"
        return ", ".join(changed[:_MOST_FACTS])
