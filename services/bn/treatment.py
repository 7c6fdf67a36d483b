"""The antibiotics around an episode. An order is not a dose: it counts only where doubt is the safer reading."""

from dataclasses import dataclass

from services.bn.episodes import Episode
from shared.chart.facts import Fact, Kind, Status
from shared.chart.time import DAY, FOREVER, first_given
from shared.clinical.medicines import Antibiotic

NARROW = frozenset({"amoxicillin", "trimethoprim", "benzylpenicillin", "cefalexin", "cefazolin", "erythromycin"})

UNNAMED = "an unnamed antibiotic"

_STILL_ACTING = 2 * DAY
_USUAL_COURSE = 14 * DAY


@dataclass(frozen=True)
class Course:
    fact: Fact
    names: frozenset[str]
    earliest_start: float
    latest_start: float
    certain: bool
    """It is an antibiotic, and was being taken or was given, at arrival or later."""
    stale: bool = False
    """It is old but still marked active: prophylaxis, or an entry that nobody closed."""


def _is_home_medicine(episode: Episode, antibiotic: Antibiotic, dated: float, others: list[Antibiotic]) -> bool:
    """One that is written down during the visit with no dates of its own, unless this visit has prescribed it."""
    if antibiotic.fact.kind is not Kind.STATEMENT or antibiotic.fact.time is not None or episode.visit_at(dated) != 0:
        return False
    same = (other.fact for other in others if other.names & antibiotic.names and other.fact.kind is not Kind.STATEMENT)
    return not any(fact.time is not None and episode.arrival <= fact.time <= dated for fact in same)


def _course(episode: Episode, antibiotic: Antibiotic, others: list[Antibiotic]) -> Course | None:
    fact, names = antibiotic.fact, antibiotic.names
    active = fact.status is Status.ACTIVE and fact.kind is not Kind.DOSE
    dated = first_given(fact.time, fact.noted, episode.chart.when(fact))
    if dated is None:
        may_be_now = active or fact.problem or fact.kind is Kind.DOSE
        return Course(fact, names, -FOREVER, FOREVER, certain=False, stale=True) if may_be_now else None
    start = episode.opens if _is_home_medicine(episode, antibiotic, dated, others) else dated
    last_seen = max(dated + fact.slack, (active and fact.noted) or dated)
    likely_end = last_seen + (0.0 if fact.kind is Kind.DOSE else _USUAL_COURSE) if fact.end is None else fact.end
    sure_end = likely_end if active or fact.end is not None else last_seen
    stale = likely_end < episode.arrival - _STILL_ACTING
    if start > episode.end or (stale and not (active and fact.end is None)):
        return None
    taken = fact.kind is not Kind.PRESCRIPTION and sure_end >= episode.arrival - _STILL_ACTING
    return Course(fact, names, start, start + fact.slack, taken and bool(names) and not fact.problem, stale)


@dataclass(frozen=True)
class Treatment:
    episode: Episode
    courses: list[Course]

    @classmethod
    def of(cls, episode: Episode, antibiotics: list[Antibiotic]) -> "Treatment":
        return cls(episode, [course for each in antibiotics if (course := _course(episode, each, antibiotics))])

    @property
    def possibly_from(self) -> float:
        return min((course.earliest_start for course in self.courses), default=FOREVER)

    def on_record_before(self, time: float) -> bool:
        """Given or taken, or else prescribed before this episode and so presumably taken at home."""
        return any(
            course.latest_start < (time if course.certain else self.episode.opens)
            for course in self.courses
            if course.names and not course.stale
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
