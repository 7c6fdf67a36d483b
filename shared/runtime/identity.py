"""Who a patient is. Facts stay under the alias that they came with; merges and identifiers link the aliases."""

from shared.chart.facts import Record, identifier_in, is_derived
from shared.chart.versions import order, standing
from shared.runtime.records import RecordStore


class Identities:
    """Reads each link once, so an instance serves one batch."""

    def __init__(self, store: RecordStore) -> None:
        self._store = store
        self._patients: dict[str, tuple[Record, bool] | None] = {}
        self._mentions: dict[str, list[str]] = {}

    def survivor(self, alias: str) -> str:
        """The alias under which this patient is scored. An identifier that two patients bear belongs to neither."""
        path = [alias]
        while (following := self._next(path[-1], path)) is not None:
            if following in path:
                return min(name for name in path[path.index(following) :] if not identifier_in(name))
            path.append(following)
        # A link to an identifier that no patient bears leads nowhere.
        return next((name for name in reversed(path) if not identifier_in(name)), alias)

    def aliases(self, survivor: str) -> set[str]:
        found, queue = {survivor}, [survivor]
        for alias in queue:
            record = self._patient(alias)
            for other in (*(record.names if record else ()), *self._mentioning(alias)):
                if other not in found and self.survivor(other) == survivor:
                    found.add(other)
                    queue.append(other)
        return found

    def _next(self, alias: str, path: list[str]) -> str | None:
        if identifier_in(alias):
            return self._bearer(alias, path)
        return self._merged_into(alias)

    def _merged_into(self, alias: str) -> str | None:
        record = self._patient(alias)
        if record and record.replaced_by:
            return record.replaced_by[0]
        others = (self._patient(key) for key in self._mentioning(alias))
        if claims := [other for other in others if other and alias in other.replaces]:
            return max(claims, key=lambda other: (other.updated or 0.0, other.key)).key
        if record and record.identifiers and is_derived(alias):
            # A Patient sent without an id is the one that the sender knows under the same identifier.
            known = [key for key in self._bearers(record.identifiers[0]) if not is_derived(key)]
            return known[0] if len(known) == 1 else None
        return None

    def _bearer(self, identifier: str, path: list[str]) -> str | None:
        ends = {self._end_of_merges(key) for key in self._bearers(identifier) if key not in path}
        return ends.pop() if len(ends) == 1 else None

    def _end_of_merges(self, key: str) -> str:
        path = [key]
        while (following := self._merged_into(path[-1])) is not None and not identifier_in(following):
            if following in path:
                return min(path[path.index(following) :])
            path.append(following)
        return path[-1]

    def _bearers(self, identifier: str) -> list[str]:
        entries = ((key, self._entry(key)) for key in self._mentioning(identifier))
        return [key for key, entry in entries if entry and not entry[1] and identifier in entry[0].identifiers]

    def _mentioning(self, name: str) -> list[str]:
        if name not in self._mentions:
            self._mentions[name] = sorted(self._store.named([name]))
        return self._mentions[name]

    def _patient(self, key: str) -> Record | None:
        entry = self._entry(key)
        return entry[0] if entry else None

    def _entry(self, key: str) -> tuple[Record, bool] | None:
        """A Patient's latest content, and whether it has been deleted: EHRs delete the loser of a merge."""
        if key not in self._patients:
            versions = self._store.versions([key]).get(key, [])
            content = max((version for version in versions if not version.retracted), key=order, default=None)
            self._patients[key] = (content, standing(versions).retracted) if content else None
        return self._patients[key]
