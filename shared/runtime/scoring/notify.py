"""The third step: asks other holders to rescore, where a new record bears on their charts too.

That is so when a result has moved from one patient to another, when two patients are merged, or when a Location or a
Medication that a chart refers to has changed. The other holder may be on another partition, so it is asked by message.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain

import msgspec

from febris.shared.chart.facts import DIRECTORY, Record, type_of
from febris.shared.runtime.deferred import SLICE
from febris.shared.runtime.handler import UnitOfWork
from febris.shared.runtime.messages import RescoreRequest, event
from febris.shared.runtime.records import RecordStore
from febris.shared.runtime.scoring.save import Change
from febris.shared.runtime.scoring.wake import reload_timer
from febris.shared.storage.ports import StorageError

_MOST_KEYS_IN_REQUEST = 500


class Requests:
    """Requests gathers what other holders are asked to do, so that each gets one message."""

    def __init__(self) -> None:
        self.keys: dict[str, set[str]] = defaultdict(set)
        self.reloads: set[str] = set()
        self.watchers: set[str] = set()
        """These patients refer to a record of the directory that has changed."""

    def add(self, holder: str, keys: Collection[str] = (), *, reload: bool = False) -> None:
        """Ask a holder to read these resources again, or to build its chart afresh."""
        self.keys[holder].update(keys)
        if reload:
            self.reloads.add(holder)

    def send(self, scope: str, work: UnitOfWork) -> None:
        """Put the messages for the consumer group `scope` in the outbox."""
        for holder, keys in self.keys.items():
            if holder in self.reloads or len(keys) > _MOST_KEYS_IN_REQUEST:
                request = RescoreRequest(scope, reload=True)
            else:
                request = RescoreRequest(scope, tuple(sorted(keys)))
            work.outbox.append(event(holder, request))


def notify_others(changes: Mapping[str, Change], scope: str, store: RecordStore, work: UnitOfWork) -> None:
    """Send a request to each holder whom another's new records affect. A failure is noted in that other's change."""
    requests = Requests()
    _read_ahead(changes, store)
    for holder, change in changes.items():
        try:
            _find_affected(holder, change.saved, store, requests)
        except StorageError:
            raise
        except Exception as error:
            if holder == DIRECTORY:  # It cannot be told whose verdict this bears on, so the batch must not pass.
                raise
            change.error = error
    if len(requests.watchers) > SLICE:  # So many messages would hold up the log. Timers send them a few at a time.
        since = min(change.received or work.now for change in changes.values())
        work.timers.update(dict.fromkeys(map(reload_timer, requests.watchers), min(since, work.now)))
    else:
        for patient in requests.watchers:
            requests.add(patient, reload=True)
    requests.send(scope, work)


def _read_ahead(changes: Mapping[str, Change], store: RecordStore) -> None:
    """Read for many holders at once most of what each is about to need, since the store keeps what it has read."""
    patients = [holder for holder, change in changes.items() if holder in change.saved]
    if len(patients) < 2:
        return
    store.holders_of([key for holder in patients for key in changes[holder].saved if key not in store.only_versions])
    with suppress(msgspec.DecodeError):  # It is raised again for the one patient whom it concerns.
        versions = chain.from_iterable(store.versions(patients).values())
        store.bearers({*patients, *(name for version in versions for name in version.names)})


def _may_concern_others(holder: str, key: str, store: RecordStore) -> bool:
    """Tell whether to look further. A resource's only version, unless of a Patient, concerns its holder alone."""
    if holder in (DIRECTORY, key):
        return True
    only_version = store.only_versions.get(key)
    return only_version is None or only_version.put_to is not None


def _find_affected(holder: str, saved: Collection[str], store: RecordStore, requests: Requests) -> None:
    """Add the requests that follow from one holder's new versions of these resources."""
    keys = [key for key in saved if _may_concern_others(holder, key, store)]
    if not keys:
        return
    versions = store.versions(keys)
    records = list(chain.from_iterable(versions.values()))
    holders_by_key = {key: {record.holder for record in some} for key, some in versions.items()}
    watched: set[str] = set()  # The directory has no chart, so its records concern the patients who watch them.
    if holder == DIRECTORY:
        holders_by_key |= store.named(keys)  # These are the resources that a conditional delete names.
        watched.update(holders_by_key, (name for record in records for name in record.identifiers))

    def ask(others: set[str], key: str, *, reload: bool = False) -> None:
        for other in others - {DIRECTORY}:
            requests.add(other, [key], reload=reload)
        if DIRECTORY in others:
            watched.add(key)

    for key, holders in holders_by_key.items():
        if type_of(key) == "Patient":
            ask((holders | _linked_to_patient(store, key)) - {holder}, key, reload=True)
        else:
            ask(holders - {holder}, key)
    for key, holders in chain(_matched_by_puts(store, records), _adopters(store, records)):
        ask(holders, key)
    requests.watchers |= store.watchers_of(watched)


def _linked_to_patient(store: RecordStore, key: str) -> set[str]:
    """Return every patient who is, or once was, tied to this one by a merge or by an identifier."""
    versions = store.versions([key]).get(key, ())
    links = {link for version in versions for link in version.replaced_by + version.replaces}
    names = {key, *(name for version in versions for name in version.names)}
    for linked in chain.from_iterable(store.versions(links).values()):
        names.update(linked.identifiers)
    return links | store.named(names).keys()


def _matched_by_puts(store: RecordStore, records: Sequence[Record]) -> Iterator[tuple[str, set[str]]]:
    """Yield the resources that share an identifier that one of the records was put to, each with its holders."""
    for bearers in store.bearers({record.put_to for record in records if record.put_to}).values():
        if len(bearers) > 1:
            yield from bearers.items()


def _adopters(store: RecordStore, records: Sequence[Record]) -> Iterator[tuple[str, set[str]]]:
    """Yield the key of each record that names no patient, with the holders of what it belongs with."""
    links = {link for record in records for link in record.belongs_with or ()}
    found = {link: {link: holders} for link, holders in store.holders_of(links).items()} | store.bearers(links)
    for record in records:
        for link in record.belongs_with or ():
            for key, holders in found.get(link, {}).items():
                yield record.key, holders - {DIRECTORY}
                if DIRECTORY in holders:  # It names no patient either, so its patient is among those who watch it.
                    yield key, {DIRECTORY}
