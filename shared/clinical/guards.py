"""This module defines guards, which are the rows of a table that says when a model must not give a verdict."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Generic, Protocol, TypeVar

from febris.shared.chart.amounts import is_bare_code
from febris.shared.chart.chart import Chart
from febris.shared.chart.facts import Fact
from febris.shared.clinical.windows import Window

OURS = "Febris"
"""This is the source of a guard that no study gave. Such a guard has had no clinical review."""

MOST_FACTS = 5
"""A guard cites no more facts than this, so that an assessment does not grow with every reading of a monitor."""


class Occasion(Protocol):
    """An Occasion is what a model assesses: a visit, an admission, a lumbar puncture or a scan."""

    @property
    def chart(self) -> Chart:
        """Return the chart of the patient who is being assessed."""

    @property
    def moment(self) -> float:
        """Return the time that guards count from, such as the arrival."""

    @property
    def end(self) -> float:
        """Return the time until which a guard counts, unless it has an `until` of its own."""

    @property
    def encounters(self) -> frozenset[str]:
        """Return the keys of the occasion's own encounters, whose undated diagnoses count."""


AnOccasion = TypeVar("AnOccasion", bound=Occasion, contravariant=True)


@dataclass(frozen=True)
class Sign(Generic[AnOccasion]):
    """A Sign is a named clinical predicate, such as neutropenia."""

    description: str
    """This says what counts, as the model card prints it."""
    concepts: frozenset[str]
    """These concepts can show it. A record that may be of one of them, but is not understood, is a doubt.

    A sign that names none is looked for in every chart.
    """
    find: Callable[[AnOccasion, Window], Iterable[Fact]]
    """This returns the facts in the window that show it."""
    also_reads: frozenset[str] = frozenset()
    """A chart must keep these concepts for it too, for life, but they raise no doubt."""


@dataclass(frozen=True)
class Guard(Generic[AnOccasion]):
    """A Guard says that a sign, within some time of the occasion, stands against a verdict."""

    says: str
    """An assessment uses these words for it. Several rows may share their words."""
    sign: Sign[AnOccasion]
    since: float | None = None
    """It counts from this many seconds before the occasion's moment. It is None for a sign that needs no window."""
    until: float | None = None
    """It counts until this many seconds after that moment. None means until the occasion's end."""
    source: str = OURS

    def window(self, occasion: Occasion) -> Window:
        """Return the stretch of time in which the sign counts for this occasion."""
        end = occasion.end if self.until is None else occasion.moment + self.until
        return Window(occasion.chart, occasion.moment - (self.since or 0.0), end, occasion.encounters)


Dangers = dict[str, list[Fact]]
"""Dangers map the words of each guard that holds to the facts that show it."""


def dangers_in(occasion: AnOccasion, guards: Sequence[Guard[AnOccasion]]) -> Dangers:
    """Return the guards that hold for an occasion, each with a few of the facts that show it."""
    dangers: Dangers = {}
    on_record = set(occasion.chart.concepts)
    for guard in guards:
        if guard.sign.concepts and guard.sign.concepts.isdisjoint(on_record):
            continue
        if facts := list(islice(guard.sign.find(occasion, guard.window(occasion)), MOST_FACTS)):
            dangers.setdefault(guard.says, []).extend(facts)
    return dangers


def each_danger_in_words(dangers: Dangers) -> list[str]:
    """Return each danger with the organisms, drugs or diagnoses that show it: "purpura (Petechiae)"."""
    sayings = []
    for says, facts in dangers.items():
        named = (fact.name for fact in facts if fact.name and not is_bare_code(fact.name))
        names = sorted({name for name in named if name.casefold() not in says.casefold()})
        sayings.append(f"{says} ({', '.join(names[:3])})" if names else says)
    return sayings


def dangers_in_words(dangers: Dangers) -> str:
    """Return all the dangers as one text."""
    return "; ".join(each_danger_in_words(dangers))


def facts_behind(dangers: Dangers) -> list[Fact]:
    """Return the facts that show the dangers, for an assessment to cite."""
    return [fact for facts in dangers.values() for fact in facts]
