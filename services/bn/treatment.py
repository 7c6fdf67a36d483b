"""The antibiotics around an episode. An order is not a dose: it counts only where doubt is the safer reading."""

from dataclasses import dataclass

from services.bn.episodes import Episode
from shared.chart.facts import Fact, Kind, Status
from shared.chart.medicines import Antibiotic
from shared.chart.time import DAY, FOREVER, first_given

NARROW = frozenset({"amoxicillin", "trimethoprim", "benzylpenicillin", "cefalexin", "cefazolin", "erythromycin"})

_STILL_ACTING = 2 * DAY
_USUAL_COURSE = 14 * DAY
_OPEN_ENDED_COURSE = 90 * DAY  # it may be prophylaxis, or an entry that nobody closed


@dataclass(frozen=True)
class Course:
    fact: Fact
    names: frozenset[str]
    earliest_start: float
    latest_start: float
    certain: bool
    """It is an antibiotic, and was being taken or was given, at arrival or later."""


def _course(episode: Episode, antibiotic: Antibiotic) -> Course | None:
    fact = antibiotic.fact
    dated = first_given(fact.time, fact.noted, episode.chart.when(fact))
    if dated is None:
        return Course(fact, antibiotic.names, -FOREVER, FOREVER, False) if fact.status is Status.ACTIVE else None
    # A home medicine that is written down during the visit, with no dates of its own, was being taken on arrival.
    at_home = fact.kind is Kind.STATEMENT and fact.time is None and episode.visit_at(dated) == 0
    start = episode.opens if at_home else dated
    last_seen = max(dated + fact.slack, fact.noted or dated) if fact.status is Status.ACTIVE else dated + fact.slack
    lasting = fact.kind is not Kind.DOSE and (fact.status is Status.ACTIVE or fact.kind is Kind.PRESCRIPTION)
    sure_end = first_given(fact.end, last_seen + (_USUAL_COURSE if lasting else 0.0)) or 0.0
    open_ended = lasting and fact.end is None and fact.status is Status.ACTIVE
    if (
        last_seen + _OPEN_ENDED_COURSE if open_ended else sure_end
    ) < episode.arrival - _STILL_ACTING or start > episode.end:
        return None
    taken = fact.kind is not Kind.PRESCRIPTION and sure_end >= episode.arrival - _STILL_ACTING
    return Course(
        fact, antibiotic.names, start, start + fact.slack, taken and bool(antibiotic.names) and not fact.problem
    )


@dataclass(frozen=True)
class Treatment:
    episode: Episode
    courses: list[Course]

    @classmethod
    def of(cls, episode: Episode, antibiotics: list[Antibiotic]) -> "Treatment":
        return cls(episode, [course for antibiotic in antibiotics if (course := _course(episode, antibiotic))])

    @property
    def possibly_from(self) -> float:
        return min((course.earliest_start for course in self.courses), default=FOREVER)

    def on_record_before(self, time: float) -> bool:
        """Given or taken, or else prescribed before this episode and so presumably taken at home."""
        return any(
            course.latest_start < (time if course.certain else self.episode.opens)
            for course in self.courses
            if course.names
        )

    @property
    def at_arrival(self) -> list[Course]:
        arrival = self.episode.arrival
        return [
            c
            for c in self.courses
            if c.certain and (c.latest_start if c.fact.kind is Kind.DOSE else c.earliest_start) < arrival
        ]

    @property
    def ordered(self) -> list[Fact]:
        """A dose in the visit was ordered too, whether or not the feed carries the order."""
        named = (course.fact for course in self.courses if course.names and course.fact.kind is not Kind.STATEMENT)
        return [fact for fact in named if self.episode.holds(fact)]
