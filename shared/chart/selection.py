"""This module selects the records that a chart shows, and finds the others that may in truth be the latest.

It decides in steps: whose each record is, which version of each resource is current, what has been replaced under
another id, what went with a retracted report or specimen, and what is a copy. The outcome depends only on the set
of records, so a chart that is kept up to date equals one that is loaded afresh.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partial
from weakref import proxy

from msgspec.structs import replace

from febris.shared.chart.copies import Candidate, Slots, find_copies, unmatched_corrections, with_context_of
from febris.shared.chart.facts import DIRECTORY, Fact, Rank, Record
from febris.shared.chart.links import Listings, origins_of, placed_under
from febris.shared.chart.ownership import Ownership
from febris.shared.chart.replacements import Replacement, replaced_by_puts, superseded
from febris.shared.chart.retractions import Retractions
from febris.shared.chart.steps import current
from febris.shared.chart.versions import contested, in_order, order, winning_version

NO_PATIENT = "The resource names no patient."
_MAY_HAVE_MOVED = "A version that may be the latest is not for this patient."
_RETRACTED = Rank.RETRACTED  # Reading an enum's member is slow, and this one is read for every record.

Versions = Mapping[str, Sequence[Record]]


def _unusable(facts: Sequence[Fact], problem: str) -> tuple[Fact, ...]:
    return tuple(replace(fact, problem=fact.problem or problem) for fact in facts)


class Selection:
    """A Selection holds all the stored versions of one patient's resources, and what has been decided about them."""

    def __init__(self, aliases: frozenset[str], is_known: Callable[[Record], bool]) -> None:
        self._aliases, self._is_known = aliases, is_known
        self.versions: dict[str, Sequence[Record]] = {}
        self.puts: dict[str, Sequence[Record]] = {}
        """This holds the conditional PUTs to each identifier, whichever patient they were for."""
        self.current: dict[str, Record] = {}
        """This holds the winning version of each resource, which another resource may still replace or retract."""
        self.named: dict[str, set[str]] = defaultdict(set)
        """This holds the keys of the current records that bear each identifier."""
        self.once_named: dict[str, set[str]] = defaultdict(set)
        """This holds, by each identifier that they bore, the keys that have at some time had no current record."""
        self.ownership = Ownership(aliases, self.versions)
        self.retractions = Retractions(partial(Selection._history, proxy(self)))  # This avoids a cycle.
        self._listings, self._slots = Listings(), Slots(self.versions)
        self._replaced: dict[str, Replacement] = {}
        self._disputes: dict[str, list[Replacement]] = {}
        """For each key, this holds the doubtful replacements that it had a part in."""
        self._copies: dict[str, str] = {}
        """For each copy that is not shown, this holds the key of the one that counts in its place."""
        self._copies_of: dict[str, set[str]] = defaultdict(set)
        self._unmatched_corrections: dict[str, str] = {}

    def put(self, versions_by_key: Versions, puts: Versions) -> tuple[dict[str, Record], set[str]]:
        """Take all the versions of some resources.

        Return the new records that are shown just as they are, and the keys of all else that may have changed.
        """
        plain: dict[str, Record] = {}
        affected: set[str] = set()
        for key, versions in versions_by_key.items():
            if key not in self.versions and len(versions) == 1 and self._is_plain(only := versions[0]):
                plain[key] = self.current[key] = only
                for name in only.identifiers:
                    self.named[name].add(key)
            else:
                affected.add(key)
                for version in versions:
                    self.ownership.note(version)
                    if version.holder == DIRECTORY or version.holder in self._aliases:
                        self._listings.add(version)
            self.versions[key] = versions
        affected |= self.ownership.update(versions_by_key)
        if affected or puts:
            self.puts.update(puts)
            affected = self._settle_with_related(affected, puts.keys())
        changed = plain.keys() | affected if affected else plain.keys()
        if self.retractions.bear_on(changed):
            affected |= self.retractions.update(filter(None, map(self._unreplaced, self.current)))
            changed = plain.keys() | affected
        for group in self._slots.groups(changed):
            self._find_copies(group)
            affected |= group
        return plain, affected

    def shown(self, key: str) -> Record | None:
        """Return what the chart shows of a resource, which takes on the context of any that it stands in for."""
        record = None if key in self._copies else self._valid(key)
        if record is None:
            return None
        for old in self._replaced_by(key):
            record = placed_under(record, self._listings.of(old))
        for copy in self.copies_of(key):
            record = placed_under(with_context_of(record, copy), self._listings.of(copy))
        return record

    def stand_in(self, key: str) -> str:
        """Return the key that a reference now leads to: its own, a PUT's that replaced it, or its other copy's."""
        key = self._last_put_over(key)
        return self._copies.get(key, key)

    def copies_of(self, key: str) -> list[Record]:
        """Return the hidden copies in whose place this resource counts."""
        return [self.current[copy] for copy in sorted(self._copies_of.get(key, ()))]

    def rival_facts(self, key: str) -> list[Fact]:
        """Return what the chart would show of a resource if a version that lost were in truth the latest."""
        facts = [fact for old, new, _ in self._disputes.get(key, ()) for fact in self._rival_facts(old, new)]
        cause = self.retractions.taken.get(key)
        if cause is not None:
            return list(self.current[key].facts) if self._may_be_live(cause) else []
        if key not in self._replaced and len(known := self.known(key)) > 1:
            winner = winning_version(known)
            for loser in sorted(contested(known), key=order):
                facts += self._rival_facts(loser, winner)
        if correction := self._unmatched_corrections.get(key):
            facts += [replace(fact, source=key) for fact in self.current[correction].facts]
        return facts

    def deciders(self, key: str) -> set[str]:
        """Return the other resources that decide whether this one is shown, or could yet."""
        record = self.current.get(key)
        if record is None or record.retracted:
            return set()
        links = {*(record.belongs_with or ()), *origins_of(record)}
        deciders = links | {bearer for link in links for bearer in self.named.get(link, ())} | {self.stand_in(key)}
        if record.facts or record.lists or record.belongs_with is not None:
            deciders |= self._listings.of(record)
        return deciders

    def remover_of(self, key: str) -> Record | None:
        """Return the record that retracted, replaced or moved a resource, or None if it stands or is not known."""
        return self._remover_of(key) if self._valid(key) is None and self.known(key) else None

    def known(self, key: str) -> list[Record]:
        """Return the versions of a resource that are known at the as-of time."""
        return [version for version in self.versions.get(key, ()) if self._is_known(version)]

    # Which version of a resource is current

    def _is_plain(self, record: Record) -> bool:
        """Return whether a new record can be shown with nothing to be decided, as nearly every new result can."""
        if record.step or record.lists or record.rank is _RETRACTED or record.holder not in self._aliases:
            return False
        if record.identifiers and any(map(self.named.get, record.identifiers)):
            return False
        return self._is_known(record)

    def _settle_with_related(self, keys: set[str], identifiers: Collection[str]) -> set[str]:
        """Settle these resources and any that share an identifier with them, and return the keys of all."""
        names = {*identifiers, *(name for key in keys for name in self._settle(key))}
        # Whatever stands in for a listed result takes its place in the report.
        members = {member for key in keys for version in self.versions[key] for member in version.lists}
        members.update([bearer for member in members for bearer in self.named.get(member, ())])
        stood_in_for = {member for member in members if self.stand_in(member) != member}
        related = keys | stood_in_for | {bearer for name in names for bearer in self.named.get(name, ())}
        related |= {self.stand_in(member) for member in stood_in_for} & self.versions.keys()
        self._find_replacements(related)
        return related

    def _settle(self, key: str) -> tuple[str, ...]:
        """Choose a resource's current version, and return the identifiers that it has or had."""
        before = self.current.pop(key, None)
        names = before.identifiers if before else ()
        for name in names:
            self.named[name].discard(key)
        record = self._choose_current(key)
        if record is None:
            for name in {name for version in self.versions[key] for name in version.identifiers}:
                self.once_named[name].add(key)
            return names
        self.current[key] = record
        for name in record.identifiers:
            self.named[name].add(key)
        return names + record.identifiers

    def _choose_current(self, key: str) -> Record | None:
        """Return a resource's current version, or None if it is retracted, another patient's, or not yet known."""
        # Two patients may be sent with one visit number, as a mother and her baby are. Each has their own steps.
        known = [version for version in self.known(key) if not version.step or version.holder in self._aliases]
        if not known:
            return None
        record = current(known)
        # A retraction of a resource that we know speaks of that resource alone, and not of its replacement.
        if record.retracted and not all(version.retracted for version in known):
            return None
        if self.ownership.concerns(record):
            return record
        if record.holder == DIRECTORY and any(map(self.ownership.is_own, known)):
            return replace(record, facts=_unusable(record.facts, NO_PATIENT))
        return None

    # What has been replaced under another id

    def _find_replacements(self, keys: set[str]) -> None:
        for key in keys:
            self._replaced.pop(key, None)
            self._disputes.pop(key, None)
        names = {name for key in keys if (record := self.current.get(key)) for name in record.identifiers}
        for name in sorted(names):
            for replacement in self._replacements_under(name):
                old, new, _ = replacement
                if old.key in keys and old.key in self.named[name]:
                    self._replaced.setdefault(old.key, replacement)
                party = old.key if old.key in self.named[name] else new.key
                if party in keys and replacement.is_doubtful:
                    self._disputes.setdefault(party, []).append(replacement)
        for key in keys:
            self.retractions.note(key, self._retraction_of(key))

    def _replacements_under(self, name: str) -> Iterator[Replacement]:
        bearers = {key: self.current[key] for key in sorted(self.named[name])}
        if puts := [put for put in self.puts.get(name, ()) if self._is_first_under(name, put)]:
            for replacement in replaced_by_puts(list(bearers.values()), puts, self.ownership.concerns):
                bearers.pop(replacement.old.key, None)
                yield replacement
        if len(bearers) > 1:
            by_code = defaultdict(list)
            for record in bearers.values():
                by_code[record.code].append(record)
            revised = {key for key in bearers if self._has_uncorrected_version(key)}
            for code, siblings in by_code.items():
                if code:
                    yield from superseded(siblings, revised)

    def _is_first_under(self, name: str, put: Record) -> bool:
        """Return whether a PUT gave its resource the identifier. Otherwise it matches that resource, and no other."""
        others = (*self.versions.get(put.key, ()), *self.puts[name])
        bearers = (version for version in others if version.key == put.key and name in version.identifiers)
        return in_order((put, *bearers))[0] is put

    def _has_uncorrected_version(self, key: str) -> bool:
        """Return whether a resource has a version, at its present time, from before any correction."""
        time = self.current[key].time
        return any(version.rank < Rank.CORRECTED and version.time == time for version in self.versions[key])

    def _last_put_over(self, key: str) -> str:
        """Follow the conditional PUTs that replaced a resource, and return the key of the last."""
        passed = {key}
        while (found := self._replaced.get(key)) and found.by_put and found.new.key not in passed:
            key = found.new.key
            passed.add(key)
        return key

    def _replaced_by(self, key: str) -> list[Record]:
        """Return the records that this resource replaced by a conditional PUT."""
        record = self.current.get(key)
        if record is None or not self.puts:
            return []
        others = {other for name in record.identifiers if name in self.puts for other in self.named[name]} - {key}
        return [self.current[other] for other in sorted(others) if self._last_put_over(other) == key]

    def _unreplaced(self, key: str) -> Record | None:
        record = self.current.get(key)
        return None if record is None or record.retracted or key in self._replaced else record

    # What went with a retracted report or specimen

    def _retraction_of(self, key: str) -> Record | None:
        """Return the record that retracts a resource, if there is one."""
        if found := self._replaced.get(key):
            # A cancelled report of another time may be of a rejected specimen, and not of the one taken again.
            is_of_it = found.by_put or found.new.time in (None, found.old.time)
            return found.new if found.new.retracted and is_of_it else None
        known = self.known(key)
        if any(map(self.ownership.concerns, known)) and (latest := winning_version(known)).retracted:
            return latest
        return None

    def _history(self, key: str) -> list[Record]:
        return [*filter(self.ownership.concerns, self.known(key)), *self._replaced_by(key)]

    def _valid(self, key: str) -> Record | None:
        """Return the current version, unless it was retracted, replaced, or taken with a retracted report."""
        return None if key in self.retractions.taken else self._unreplaced(key)

    def _may_be_live(self, key: str) -> bool:
        """Return whether a retraction may in truth be older than a version that it beat."""
        return key in self._disputes or any(not loser.retracted for loser in contested(self.known(key)))

    # What is a copy

    def _find_copies(self, group: set[str]) -> None:
        results = []
        for key in group:
            self._copies.pop(key, None)
            self._copies_of.pop(key, None)
            self._unmatched_corrections.pop(key, None)
            known = self.known(key)
            if history := [version for version in known if self.ownership.is_own(version) and version.facts]:
                valid = self._valid(key)
                results.append(Candidate(history, valid or self._remover_of(key), is_shown=valid is not None))
        copies = find_copies(results)
        self._copies |= copies
        for copy, kept in copies.items():
            self._copies_of[kept].add(copy)
        self._unmatched_corrections |= unmatched_corrections(results, copies)

    def _remover_of(self, key: str) -> Record:
        """Return the record that retracted or replaced a resource, or moved it to another patient."""
        if key in self.retractions.taken:
            return self.retractions.retracted[self.retractions.taken[key]]
        return self._replaced[key].new if key in self._replaced else winning_version(self.known(key))

    # What may in truth be the latest

    def _rival_facts(self, loser: Record, winner: Record) -> Sequence[Fact]:
        if loser.retracted:
            return ()
        shown = self._valid(winner.key)
        if self.ownership.concerns(loser):
            return [fact for fact in loser.facts if shown is None or fact not in shown.facts]
        return _unusable(shown.facts, _MAY_HAVE_MOVED) if shown else ()
