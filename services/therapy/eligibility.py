"""This module says who is assessed: a patient of any age with a culture of urine, blood or cerebrospinal fluid."""

from dataclasses import dataclass
from functools import cached_property

from febris.services.therapy.absences import NO_RESULT
from febris.shared.chart.chart import Chart
from febris.shared.chart.time import DAY, first_given, moment, soonest
from febris.shared.clinical.cultures import Culture, Outcome, cultures

MATERIALS = ("urine", "blood", "csf", None)
"""Cultures of these are assessed. One whose material is not on record may be of any of them."""

JUDGED_TOGETHER = 7 * DAY
"""A culture that is collected within this time of an episode's first belongs to that episode."""

CURRENT_FOR = 14 * DAY
"""What a culture shows counts for this long from its collection."""

LONGEST_EPISODE = JUDGED_TOGETHER + CURRENT_FOR

_AFTER_A_LATE_RESULT = 3 * DAY  # a slow result counts for this long, within the longest episode
_SHORTEST_TURNAROUND, _USUAL_TURNAROUND = DAY / 2, 2 * DAY


def collected_at(culture: Culture) -> float | None:
    """Return when a culture was collected or, failing that, reported or received."""
    return first_given(culture.collection.time, culture.reported, culture.received)


def is_undated(culture: Culture) -> bool:
    """Say whether the record gives a culture no time at all, so that only its receipt places it."""
    return culture.collection.time is None and culture.reported is None


def known_at(culture: Culture) -> float:
    """Return when a culture's result was known. Without a credible time, it is two days after the collection."""
    collected = collected_at(culture) or 0.0
    if culture.reported is not None and culture.reported >= collected + _SHORTEST_TURNAROUND:
        return culture.reported
    return collected + _USUAL_TURNAROUND


def current_until(culture: Culture) -> float:
    """Return until when what a culture shows counts."""
    collected = collected_at(culture) or 0.0
    return min(max(collected + CURRENT_FOR, known_at(culture) + _AFTER_A_LATE_RESULT), collected + LONGEST_EPISODE)


def current_cultures(chart: Chart, at: float) -> list[Culture]:
    """Return the cultures of any material that count at a time. One that nothing dates always does."""
    return [
        culture
        for culture in cultures(chart)
        if is_undated(culture) or (collected_at(culture) or 0.0) <= at < current_until(culture)
    ]


@dataclass(frozen=True)
class TherapyEpisode:
    """A TherapyEpisode is a patient's cultures of one week, which are judged together."""

    chart: Chart
    name: str
    cultures: tuple[Culture, ...]
    """These are the oldest first, and include those that are still awaited."""

    @property
    def moment(self) -> float:
        """Guards count from the first collection."""
        return collected_at(self.cultures[0]) or 0.0

    @property
    def reported(self) -> list[Culture]:
        """Return the cultures that have a result."""
        return [culture for culture in self.cultures if culture.outcome is not Outcome.AWAITED]

    @cached_property
    def end(self) -> float:
        """The episode ends when none of its results counts any more."""
        return min(max(map(current_until, self.reported or self.cultures)), self.moment + LONGEST_EPISODE)

    @property
    def encounter(self) -> str | None:
        """Return the key of the first encounter that one of its cultures names."""
        return next((culture.encounter.source for culture in self.cultures if culture.encounter), None)

    @property
    def encounters(self) -> frozenset[str]:
        """The episode lies in the encounters of its cultures."""
        return frozenset(culture.encounter.source for culture in self.cultures if culture.encounter)

    @property
    def over_since(self) -> float | None:
        """Return when the episode ended or the patient died, or None while it is open."""
        closes = soonest(self.end, self.chart.died()) or self.end
        return closes if closes <= self.chart.as_of else None


def _name(start: float) -> str:
    """Name an episode by its first day, which stays as later cultures, their encounters and corrections arrive."""
    return f"cultures of {moment(start):%Y-%m-%d}"


def episodes_in(chart: Chart) -> list[TherapyEpisode]:
    """Return the chart's episodes, the earliest first, including those whose cultures are all awaited."""
    dated = [(time, each) for each in cultures(chart) if each.material in MATERIALS and (time := collected_at(each))]
    groups: dict[float, list[Culture]] = {}
    start = None
    for time, culture in sorted(dated, key=lambda each: (each[0], each[1].key)):
        if start is None or time > start + JUDGED_TOGETHER:
            start = time
        groups.setdefault(start, []).append(culture)
    return [TherapyEpisode(chart, _name(first), tuple(group)) for first, group in groups.items()]


def why_not_lately(chart: Chart) -> str:
    """Return why the latest week's cultures are not judged yet, or "" if one of them has a result."""
    episodes = episodes_in(chart)
    is_awaited = episodes and not episodes[-1].reported and episodes[-1].over_since is None
    return NO_RESULT if is_awaited else ""
