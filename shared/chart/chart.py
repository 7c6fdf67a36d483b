"""This module defines the Chart: a patient's current facts at one as-of time, which is all that a model sees.

A method that reads the index first notes that read in the cache, which is what makes `Chart.cached` safe. A new
method should be built from the existing ones, or else reach the index through `_untracked`.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from datetime import UTC, datetime
from functools import lru_cache
from typing import TypeVar, TypeVarTuple

from dateutil.relativedelta import relativedelta

from febris.shared.chart.cache import ANYTHING, ResultCache
from febris.shared.chart.facts import Fact, Record
from febris.shared.chart.index import (
    CONCEPTS,
    FIRST_RECORD,
    REFERENCES,
    Changes,
    ChartIndex,
    container_of,
    sorting_key,
    sorting_time,
)
from febris.shared.chart.numbers import preferred_identifier
from febris.shared.chart.selection import Versions
from febris.shared.chart.series import Series
from febris.shared.chart.ties import is_unusable_signal, packable
from febris.shared.chart.time import DAY, FOREVER, MONTH, first_given, latest, soonest

__all__ = ["FIRST_RECORD", "REFERENCES", "Chart"]

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

_SPARE_CACHE_ENTRIES = 500
"""An update empties a chart's cache if that has this many more entries than the chart has resources."""

_ENTRIES_PER_PAGE = 4
_MANY_FACTS, _MANY_PAGES = 24, 4


@lru_cache(maxsize=16384)
def _seconds_until_age(date_of_birth: str, months: int) -> float:
    born = datetime.fromisoformat(date_of_birth).replace(tzinfo=UTC)
    return (born + relativedelta(months=months) - born).total_seconds()


class Chart:
    """A Chart holds one patient's facts by concept and time, and is updated one resource at a time.

    A `live` chart is the present: whatever it holds has arrived. Any other looks back, and shows only what was
    known at its as-of time.
    """

    def __init__(
        self, patient: str, aliases: Iterable[str], as_of: float, *, live: bool = True, series: Series | None = None
    ) -> None:
        self.patient = patient
        self.aliases = frozenset(aliases) | {patient}
        self.live = live
        self.series = series
        """This has the monitor readings that are packed and not in memory. Only the runtime looks at it."""
        self._codes_kept_for: Collection[str] | None = None
        self._index = ChartIndex(self.aliases, as_of, live=live)
        self._cache = ResultCache()

    def __len__(self) -> int:
        return len(self.versions)

    def cached(self, function: Callable[["Chart", *Arguments], T], *arguments: *Arguments) -> T:
        """Return `function(chart, *arguments)`, and compute it again only after something that it read has changed.

        The chart tracks the reads itself, also through nested calls. The function must be pure, and its arguments
        hashable. A result lasts longest if it reads by `between` or `around`, and asks `has_passed` for the time.
        """
        return self._cache.result_of(function, self, arguments)

    @property
    def _untracked(self) -> ChartIndex:
        """Return the index for a read that is not tracked closely, so that any change drops a cached result."""
        self._cache.note_concept(ANYTHING)
        return self._index

    # Time

    @property
    def as_of(self) -> float:
        """Return the time that the chart describes. Setting it leaves the same records on show, unlike `advance`."""
        self._cache.note_concept(ANYTHING)
        return self._index.as_of

    @as_of.setter
    def as_of(self, time: float) -> None:
        self._index.as_of = time
        self._cache.clear()

    def has_passed(self, time: float) -> bool:
        """Return whether the as-of time is later than this one."""
        if self._index.as_of > time:
            return True
        self._cache.note_not_passed(time)
        return False

    # Facts by concept

    @property
    def concepts(self) -> Collection[str]:
        """Return the concepts of which the chart has a fact."""
        self._cache.note_concept(CONCEPTS)
        loaded = self._index.by_concept.keys()
        return loaded | self.series.concepts if self.series else loaded

    def facts(self, concept: str) -> Sequence[Fact]:
        """Return a concept's facts: the undated ones first, and then from the oldest to the latest."""
        if self.series and concept in self.series.concepts:
            return self.between(concept, -FOREVER, FOREVER)
        self._cache.note_concept(concept)
        return self._index.by_concept.get(concept, ())

    def facts_of(self, concepts: Iterable[str]) -> list[Fact]:
        """Return the facts of several concepts, one concept after another."""
        return [fact for concept in concepts for fact in self.facts(concept)]

    def between(self, concept: str, start: float, end: float) -> list[Fact]:
        """Return a concept's facts from `start` to `end`, both included. An undated fact lies at -FOREVER."""
        self._cache.note_concept(concept, start, end)
        facts = self._index.by_concept.get(concept)
        found = (
            facts[bisect_left(facts, start, key=sorting_time) : bisect_right(facts, end, key=sorting_time)]
            if facts
            else []
        )
        if self.series and concept in self.series.concepts:
            loaded = self._index.selection.versions
            if packed := [fact for fact in self.series.between(concept, start, end) if fact.source not in loaded]:
                return sorted(found + packed, key=sorting_key)
        return found

    def has_many(self, concept: str, start: float, end: float) -> bool:
        """Return whether a span has so many facts of a concept that it is better read in cached parts.

        The answer changes as readings are packed, so no result may depend on it, and the read is not noted.
        """
        facts = self._index.by_concept.get(concept, ())
        if len(facts) > _MANY_FACTS:
            count = bisect_right(facts, end, key=sorting_time) - bisect_left(facts, start, key=sorting_time)
            if count > _MANY_FACTS:
                return True
        if self.series is None or concept not in self.series.concepts:
            return False
        return len(self.series.pages_between(start, end)) > _MANY_PAGES

    def undated(self, concept: str) -> list[Fact]:
        """Return a concept's facts that have no time of their own."""
        self._cache.note_concept(concept, -FOREVER, -FOREVER)
        facts = self._index.by_concept.get(concept)
        return self.between(concept, -FOREVER, -FOREVER) if facts and facts[0].time is None else []

    def around(self, concept: str, start: float, end: float) -> list[Fact]:
        """Return a concept's undated facts, and then those that are dated from `start` to `end`."""
        return self.undated(concept) + self.between(concept, start, end)

    def unusable_facts(self) -> list[Fact]:
        """Return the facts that were set aside, of whatever concept, and those that stand for dropped readings.

        A monitor's readings are left out, as there may be no end of them. See `concepts_with_unusable_readings`.
        """
        facts = [fact for fact in self._loaded_unusable_facts() if not is_unusable_signal(fact)]
        return facts + self.series.gaps if self.series else facts

    def concepts_with_unusable_readings(self) -> set[str]:
        """Return the concepts of which a monitor's reading may have been set aside. `between` gives those readings."""
        loaded = {fact.concept or "" for fact in self._loaded_unusable_facts() if is_unusable_signal(fact)}
        return loaded | self.series.set_aside if self.series else loaded

    def _loaded_unusable_facts(self) -> list[Fact]:
        index = self._untracked
        return [fact for key in sorted(index.unusable) for fact in index.shown[key].facts if fact.problem]

    def flawed_records(self) -> list[Record]:
        """Return the shown records that have an unknown code, or a part that was set aside, unless they are packed."""
        return [record for record in self._untracked.shown.values() if record.flaw]

    # Facts by reference

    def resolve(self, reference: str | None) -> list[Fact]:
        """Return the facts of the resource referred to. There are none while it has not arrived."""
        if reference is None:
            return []
        sources = self._index.sources_for(reference)
        if self._cache.running:
            self._cache.note_names((reference, *sources, *map(container_of, sources)))
        if self.series and (packed := self._packed(reference)):
            return list(packed.facts)
        return [fact for source in sources for fact in self._index.stated_by(source)]

    def is_packed(self, fact: Fact) -> bool:
        """Return whether a fact of this chart is packed, so that its resource states nothing but readings."""
        return self.series is not None and not self.versions_of(container_of(fact.source))

    def _packed(self, reference: str) -> Record | None:
        """Return the record referred to, if it is packed and not loaded."""
        may_be_packed = reference.startswith("Observation/") and reference not in self._index.selection.versions
        return self.series.record(reference) if self.series and may_be_packed else None

    def has(self, reference: str) -> bool:
        """Return whether the resource referred to is shown, even if it states nothing that a model reads."""
        is_shown, names = self._index.ask_for(reference)
        self._cache.note_names(names)
        return is_shown or self._packed(reference) is not None

    def withdrawn_at(self, reference: str) -> float | None:
        """Return by when the resource referred to was cancelled or deleted, or None if it is shown or has not come."""
        if self.has(reference):
            return None
        selection = self._index.selection
        keys = {reference, *selection.named.get(reference, ()), *selection.once_named.get(reference, ())}
        self._cache.note_names(keys)
        return latest(
            *(each.updated or each.received for key in keys for each in selection.known(key) if each.retracted)
        )

    def is_coming(self, reference: str | None) -> bool:
        """Return whether the resource referred to lies wholly after the as-of time."""
        if reference is None:
            return False
        self._cache.note_names([reference])
        return reference in self._index.waiting and reference not in self._index.selection.current

    def identifiers_of(self, key: str) -> tuple[str, ...]:
        """Return a shown resource's identifiers, each as `Type?identifier=system|value`."""
        self._cache.note_names([key])
        record = self._index.shown.get(key)
        return record.identifiers if record else ()

    def follow(self, references: Iterable[str], *, upwards: bool = False) -> Iterator[Fact]:
        """Yield the facts referred to, their parts and so on down, or else what they are part of and so on up."""
        queue = list(dict.fromkeys(references))
        seen = set(queue)
        for reference in queue:
            for fact in self.resolve(reference):
                yield fact
                links = fact.part_of if upwards else fact.parts
                further = [link for link in links if link not in seen]
                seen.update(further)
                queue += further

    def when(self, fact: Fact) -> float | None:
        """Return a fact's own time, or else that of its specimen or its encounter."""
        if fact.time is not None:
            return fact.time
        return first_given(*(other.time for ref in (fact.specimen, fact.encounter) for other in self.resolve(ref)))

    # Versions

    @property
    def versions(self) -> Versions:
        """Return every stored version of every resource, by key. A model should prefer `versions_of`."""
        return self._untracked.selection.versions

    def versions_of(self, key: str) -> Sequence[Record]:
        """Return every stored version of one resource, whoever holds it and whether or not it is known yet."""
        self._cache.note_names([key])
        return self._index.selection.versions.get(key, ())

    def remover_of(self, key: str) -> Record | None:
        """Return the record that retracted or replaced a resource, or moved it to another patient, if one did."""
        return self._untracked.selection.remover_of(key)

    def ever_stated(self, source: str) -> list[Fact]:
        """Return the facts of every known version of a resource, not only of the current one. Steps are left out."""
        versions, index = self.versions_of(source), self._index
        own = (version for version in versions if index.selection.ownership.is_own(version))
        return [fact for version in own if index.is_known(version) and not version.step for fact in version.facts]

    def first_known(self, fact: Fact) -> float | None:
        """Return when any version of a fact was first known, which decides whether it falls in a window."""
        selection = self._index.selection
        key = fact.source if fact.source in selection.versions else container_of(fact.source)
        if self.series and key not in selection.versions:
            self._cache.note_concept(fact.concept or "", sorting_time(fact), sorting_time(fact))
            return self.series.known_at(fact)
        current = selection.current.get(key)
        self._cache.note_names((key, *current.identifiers) if current else (key,))
        return self._index.first_known(key)

    def rival_facts(self) -> list[Fact]:
        """Return the facts of every version that is not the current one, but may in truth be the latest."""
        rivals = self._untracked.rivals
        return [fact for key in sorted(rivals) for fact in rivals[key]]

    def is_own(self, record: Record) -> bool:
        """Return whether a version is this patient's, and not another's or shared reference data."""
        return self._untracked.selection.ownership.is_own(record)

    # Records that are dated in the future

    @property
    def has_future(self) -> bool:
        """Return whether any version is not yet known, or any shown fact is dated after the as-of time."""
        index = self._untracked
        return bool(index.waiting or index.early)

    def waiting_versions(self) -> list[tuple[str, Record]]:
        """Return the versions that are not yet known, each after the key of its resource."""
        index = self._untracked
        return [(key, version) for key in sorted(index.waiting) for version in index.unknown_versions(key)]

    def shown_early(self) -> list[Record]:
        """Return the records that are shown although a fact of theirs is dated after the as-of time."""
        index = self._untracked
        return [index.shown[key] for key in sorted(index.early) if index.early[key] > index.as_of]

    # The patient

    @property
    def identifier(self) -> str | None:
        """Return the patient's record number. It is a social security number or the like only if they have no other."""
        names = self.identifiers_of(self.patient)
        return preferred_identifier(names, self._index.shown[self.patient].private_numbers) if names else None

    @property
    def first_record(self) -> Record | None:
        """Return the earliest shown record that has a time, of whatever kind."""
        self._cache.note_concept(FIRST_RECORD)
        return self._index.first_record

    @property
    def codes_kept_for(self) -> Collection[str] | None:
        """Return the model versions whose codes were kept from the start, or None if all that are read were kept."""
        return self._codes_kept_for

    @codes_kept_for.setter
    def codes_kept_for(self, versions: Collection[str] | None) -> None:
        self._codes_kept_for = versions
        self._cache.clear()

    def about_patient(self, concept: str) -> Fact | None:
        """Return a demographic fact. After a merge, the survivor's own record is preferred."""
        facts = self.facts(concept)
        if len(facts) < 2:
            return facts[0] if facts else None
        return next((fact for fact in facts if fact.source == self.patient), facts[0])

    def birthday(self, *, months: int) -> tuple[float, float] | None:
        """Return the earliest and latest times at which the patient turns this age. They differ for a partial date."""
        birth = self.about_patient("birth")
        if birth is None or birth.time is None or birth.answer is None:
            return None
        earliest = birth.time + _seconds_until_age(birth.answer, months)
        is_partial = birth.uncertainty > 2 * DAY
        return earliest, earliest + (birth.uncertainty - DAY if is_partial else 0)

    def has_turned(self, *, months: int, at: float) -> bool | None:
        """Return whether the patient has reached this age, or None where the date of birth does not settle it."""
        birthday = self.birthday(months=months)
        if birthday is None or birthday[0] <= at < birthday[1]:
            return None
        return at >= birthday[1]

    def age_in_months(self, at: float) -> float | None:
        """Return the patient's age, which for a partial date of birth is the oldest that they can be."""
        birth = self.about_patient("birth")
        return None if birth is None or birth.time is None else (at - birth.time) / MONTH

    def died(self) -> float | None:
        """Return the time of death if it has come, and the as-of time for a death with no date."""
        death = self.about_patient("death")
        if death is None:
            return None
        if death.time is None:
            return self.as_of
        return death.time if death.time <= self.as_of else None

    # The same chart at another time

    def as_it_was(self, time: float) -> "Chart":
        """Return a new chart that shows only what was known at an earlier time."""
        selection = self._untracked.selection
        if self.series:
            raise ValueError("A chart with packed readings cannot look back. Build one from the records.")
        past = Chart(self.patient, self.aliases, time, live=False)
        past.put(selection.versions, selection.puts)
        return past

    def as_it_will_be(self, time: float, coming: Collection[Record]) -> "Chart":
        """Return a new chart at a later time, with the `coming` versions and no other that is not yet known."""
        index, coming_ids = self._untracked, set(map(id, coming))

        def will_be_known(version: Record) -> bool:
            return index.is_known(version) or id(version) in coming_ids

        future = Chart(self.patient, self.aliases, time, series=self.series)
        known = {key: list(filter(will_be_known, versions)) for key, versions in index.selection.versions.items()}
        future.put(known, index.selection.puts)
        return future

    # What only the runtime uses

    @property
    def next_change(self) -> float | None:
        """Return when `advance` will next change something: a version becomes known, or a recorded death comes."""
        index, death = self._untracked, self.about_patient("death")
        coming = death.time if death and death.time is not None and death.time > index.as_of else None
        return soonest(coming, *index.waiting.values())

    @property
    def last_event(self) -> float | None:
        """Return the latest time that any of the patient's own versions bears."""
        times = [death.time for death in self.facts("death")]
        for versions in self.versions.values():
            for version in filter(self.is_own, versions):
                times += self._index.known_at(version), version.time, version.end
        return latest(*times)

    def deciders(self, key: str) -> set[str]:
        """Return the other resources that decide whether this one is shown. None may be pruned before it."""
        return self._untracked.selection.deciders(key)

    def forget_results(self) -> None:
        """Empty the cache of results."""
        self._cache.clear()

    def packable(self) -> list[Record]:
        """Return the monitor readings that can be packed, which those of the latest hour cannot."""
        return packable(self._untracked)

    def pack(self, keys: Collection[str], series: Series) -> None:
        """Let go of these resources, which `series` now has. The chart shows the same, so cached results stay."""
        self.series = series
        if keys:
            self._index = self._index.without(keys)

    def advance(self, as_of: float) -> set[str]:
        """Move the as-of time on, never back, and return the concepts that changed."""
        if as_of <= self._index.as_of:
            return set()
        was_alive = self.died() is None
        self._cache.time_moved(as_of)
        self._limit_cache()
        changes = self._index.advance(as_of)
        changed = self._apply(changes) if changes else set()
        if was_alive and self.died() is not None:
            changed.add("death")
        return changed

    def put(self, versions_by_key: Versions, puts: Versions | None = None) -> set[str]:
        """Take all the versions of each resource, whoever holds them, and return the concepts that changed.

        `puts` holds all the conditional PUTs to each of their identifiers.
        """
        return self._apply(self._index.put(versions_by_key, puts or {}))

    def _apply(self, changes: Changes) -> set[str]:
        """Drop the cached results that the changes have made stale, and return the concepts that changed."""
        self._cache.chart_changed(changes.times_by_concept, changes.names)
        self._limit_cache()
        return changes.times_by_concept.keys() - {CONCEPTS}

    def _limit_cache(self) -> None:
        """Empty a cache that has outgrown the chart, as results that nobody asks for again would make it."""
        pages = len(self.series.summaries) if self.series else 0
        if len(self._cache) > len(self._index.selection.versions) + _ENTRIES_PER_PAGE * pages + _SPARE_CACHE_ENTRIES:
            self._cache.clear()
