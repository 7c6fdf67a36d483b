"""This module keeps a chart up to date as records arrive and time passes, and says what each update changed.

Models never see the index. They read it through `Chart`, which notes what they read.
"""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import partial
from weakref import proxy

from febris.shared.chart.facts import Fact, Rank, Record
from febris.shared.chart.links import names_of
from febris.shared.chart.selection import Selection, Versions
from febris.shared.chart.time import DAY, FOREVER, soonest
from febris.shared.chart.versions import is_only_skewed

FIRST_RECORD = "first-record"
"""A model needs this pseudo-concept if it reads the patient's earliest record, of whatever kind."""

REFERENCES = "references"
"""A model needs this pseudo-concept if it asks, with `Chart.has`, whether a resource has arrived."""

CONCEPTS = "concepts"
"""This pseudo-concept changes when the chart gains its first fact of a concept, or loses its last."""

CULTURE_DELAY = 3 * DAY
"""Looking back, a culture with no time of issue is taken to be known this long after its collection."""


def sorting_time(fact: Fact) -> float:
    """Return the time by which a fact is sorted, which puts an undated one before all others."""
    return -FOREVER if fact.time is None else fact.time


def sorting_key(fact: Fact) -> tuple[float, str]:
    """Return the key by which a concept's facts are sorted."""
    return sorting_time(fact), fact.source


def _age_order(record: Record) -> tuple[float, str]:
    """Return the key by which the first record is chosen.

    Pruning keeps that record for ever, so the choice among records of one time must not rest on the order of loading.
    """
    return record.time or 0.0, record.key


def container_of(reference: str) -> str:
    """Return the key of the resource that holds a contained one: `Observation/7` for `Observation/7#specimen`."""
    return reference.rpartition("#")[0] or reference


class Changes:
    """Changes lists all that one update of the index may have changed."""

    __slots__ = ("names", "times_by_concept")

    def __init__(self) -> None:
        self.times_by_concept: dict[str, list[float]] = defaultdict(list)
        """For each concept, this holds the sorting times of the facts that came, went or were revised."""
        self.names: set[str] = set()
        """These keys and identifiers may now lead to something else."""

    def add_facts(self, facts: Iterable[Fact]) -> None:
        """Count these facts as changed, other than any that has no concept."""
        for fact in facts:
            if fact.concept:
                self.times_by_concept[fact.concept].append(sorting_time(fact))

    def add_concept(self, concept: str) -> None:
        """Count a concept as changed at all times."""
        self.times_by_concept[concept] += -FOREVER, FOREVER


class ChartIndex:
    """A ChartIndex holds the facts of the records that `Selection` chooses to show, by concept and in order of time."""

    def __init__(self, aliases: frozenset[str], as_of: float, *, live: bool) -> None:
        self.aliases, self.as_of, self._live = aliases, as_of, live
        # A bound method would make a cycle, which only a long pause of the garbage collector could free.
        self.selection = Selection(aliases, partial(ChartIndex.is_known, proxy(self)))
        self.shown: dict[str, Record] = {}
        """This holds the record that the chart shows for each resource, by key."""
        self.by_concept: dict[str, list[Fact]] = {}
        """This holds the facts of the shown records. No list is empty."""
        self.first_record: Record | None = None
        self.unusable: set[str] = set()
        """These are the keys of the shown records that have a fact which was set aside."""
        self.rivals: dict[str, list[Fact]] = {}
        """For each resource, this holds the facts of the versions that lost but may in truth be the latest."""
        self.waiting: dict[str, float] = {}
        """For each resource with a version that is not yet known, this holds when the next one will be."""
        self.early: dict[str, float] = {}
        """For each shown record with a fact that is dated after the as-of time, this holds the latest such date."""
        self._asked_for: set[str] = set()
        """`has` has looked up these names, so REFERENCES changes when one of them does."""

    # Looking up

    def known_at(self, record: Record) -> float | None:
        """Return when a version became known, or None if it always was."""
        is_unstamped_culture = record.culture and record.issued is None and record.updated is None
        if is_unstamped_culture and not self._live and record.known is not None:
            return record.known + CULTURE_DELAY
        return record.known

    def is_known(self, record: Record) -> bool:
        """Return whether a version is known at the as-of time."""
        known = record.known if self._live else self.known_at(record)
        return known is None or known <= self.as_of or (self._live and is_only_skewed(record))

    def sources_for(self, reference: str) -> list[str]:
        """Return the resources that a reference leads to: the bearers of an identifier, or a key or its stand-in."""
        if bearers := self.selection.named.get(reference):
            return sorted(bearers)
        return [reference if reference in self.shown else self.selection.stand_in(reference)]

    def stated_by(self, source: str) -> list[Fact]:
        """Return the shown facts of one resource, which may be contained in another."""
        record = self.shown.get(source) or self.shown.get(container_of(source))
        return [fact for fact in record.facts if fact.source == source] if record else []

    def ask_for(self, reference: str) -> tuple[bool, set[str]]:
        """Return whether the resource referred to is shown, and the names on which that answer rests."""
        keys = self.selection.named.get(reference) or {container_of(reference)}
        stand_ins = {self.selection.stand_in(key) for key in keys}
        names = {reference, *keys, *stand_ins}
        self._asked_for |= names
        return not self.shown.keys().isdisjoint(stand_ins), names

    def first_known(self, key: str) -> float | None:
        """Return when a result was first known, in any version, as any copy, or under an id that it has replaced."""
        selection = self.selection
        versions = list(selection.versions[key])
        for copy in selection.copies_of(key):
            versions += selection.versions[copy.key]
        if own := selection.current.get(key):  # A correction may come under an id of its own.
            namesakes = (other for name in own.identifiers for other in selection.named[name])
            hidden = (selection.current[other] for other in namesakes if other not in self.shown)
            may_mend_time = own.rank is Rank.CORRECTED
            versions += [old for old in hidden if old.code == own.code and (old.time == own.time or may_mend_time)]
        return soonest(*(self.known_at(version) for version in versions if not version.retracted))

    def unknown_versions(self, key: str) -> list[Record]:
        """Return the versions of a resource that are not yet known at the as-of time."""
        return [version for version in self.selection.versions[key] if not self.is_known(version)]

    # Updating

    def advance(self, as_of: float) -> Changes | None:
        """Move the as-of time on, and take in the versions that are known by then. Return None if there are none."""
        self.as_of = as_of
        if self.early:
            self.early = {key: time for key, time in self.early.items() if time > as_of}
        due = {key: self.selection.versions[key] for key, known in self.waiting.items() if known <= as_of}
        return self.put(due, {}) if due else None

    def put(self, versions_by_key: Versions, puts: Versions) -> Changes:
        """Take all the versions of some resources, and all the conditional PUTs to some identifiers."""
        changes, first_before = Changes(), self.first_record
        if not self._live:
            puts = {name: list(filter(self.is_known, versions)) for name, versions in puts.items()}
        plain, affected = self.selection.put(versions_by_key, puts)
        changes.names.update(plain, affected)
        for key, record in plain.items():
            if key not in affected:
                changes.names.update(record.identifiers)
                self._show(key, record, changes)
        for key in sorted(affected):
            self._update(key, changes)
        for key in affected.intersection(versions_by_key):
            self._note_versions(key, changes)
        if first_before and self.shown.get(first_before.key) is not first_before:
            dated = (record for record in self.shown.values() if record.time is not None)
            self.first_record = min(dated, key=_age_order, default=None)
        if self.first_record is not first_before:
            changes.add_concept(FIRST_RECORD)
        if not self._asked_for.isdisjoint(changes.names):
            changes.add_concept(REFERENCES)
        return changes

    def without(self, keys: Collection[str]) -> "ChartIndex":
        """Return a new index of all but these resources, on which nothing else may depend."""
        index, selection = ChartIndex(self.aliases, self.as_of, live=self._live), self.selection
        versions = {key: each for key, each in selection.versions.items() if key not in keys}
        puts = {name: each for name, each in selection.puts.items() if any(put.key not in keys for put in each)}
        index.put(versions, puts)
        index._asked_for = self._asked_for
        return index

    def _update(self, key: str, changes: Changes) -> None:
        """Bring a resource's shown record and its rivals into line with the selection."""
        if current := self.selection.current.get(key):
            changes.names.update(current.identifiers)
        rivals_before, rivals = self.rivals.pop(key, []), self.selection.rival_facts(key)
        if rivals:
            self.rivals[key] = rivals
        if rivals != rivals_before:
            changes.add_facts((*rivals_before, *rivals))
        before, record = self.shown.get(key), self.selection.shown(key)
        if record != before:
            if before is not None:
                self._hide(key, changes)
            if record is not None:
                self._show(key, record, changes)

    def _note_versions(self, key: str, changes: Changes) -> None:
        """Count every version as changed, since one that lost, or is not yet known, can still bear on a model."""
        versions = self.selection.versions[key]
        for version in versions:
            changes.add_facts(version.facts)
            changes.names.update(version.identifiers)
        was_waiting = self.waiting.pop(key, None) is not None
        if unknown := self.unknown_versions(key):
            self.waiting[key] = min(self.known_at(version) or 0.0 for version in unknown)
        if unknown or was_waiting:
            self._note_what_it_may_replace(versions, changes)

    def _note_what_it_may_replace(self, versions: Sequence[Record], changes: Changes) -> None:
        """Count as changed what these versions could correct or retract, which is in doubt while they wait."""
        for version in versions:
            for reference in (*names_of(version), *version.lists):
                for source in self.sources_for(reference):
                    changes.add_facts(self.stated_by(source))

    def _show(self, key: str, record: Record, changes: Changes) -> None:
        self.shown[key] = record
        for fact in record.facts:
            if fact.problem:
                self.unusable.add(key)
            if fact.time is not None and fact.time > self.as_of:
                self.early[key] = max(fact.time, self.early.get(key, fact.time))
            if fact.concept:
                self._insert(fact.concept, fact, changes)
        first = self.first_record
        if record.time is not None and (first is None or _age_order(record) < _age_order(first)):
            self.first_record = record

    def _insert(self, concept: str, fact: Fact, changes: Changes) -> None:
        time, facts = sorting_time(fact), self.by_concept.get(concept)
        changes.times_by_concept[concept].append(time)
        if facts is None:
            self.by_concept[concept] = [fact]
            changes.add_concept(CONCEPTS)
        elif time > sorting_time(facts[-1]):  # Most facts arrive in order.
            facts.append(fact)
        else:
            insort(facts, fact, key=sorting_key)

    def _hide(self, key: str, changes: Changes) -> None:
        record = self.shown.pop(key)
        self.unusable.discard(key)
        self.early.pop(key, None)
        changes.add_facts(record.facts)
        for fact in record.facts:
            if fact.concept:
                facts = self.by_concept[fact.concept]
                del facts[facts.index(fact, bisect_left(facts, sorting_key(fact), key=sorting_key))]
                if not facts:
                    del self.by_concept[fact.concept]
                    changes.add_concept(CONCEPTS)
