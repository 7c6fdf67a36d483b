"""Deletes what the ledger and write-back have of erased patients, and serves nothing of them until that is done."""

import asyncio
from collections.abc import Callable, Collection, Iterable, Sequence

import msgspec
from msgspec.structs import replace
from starlette.requests import Request

from febris.services.publish import history, ledger, writeback
from febris.services.publish.monitoring import Tallies
from febris.services.publish.versions import Version, card_stem, stored_versions, warning_stem
from febris.shared.chart.time import Clock
from febris.shared.modelling.assessment import Feedback
from febris.shared.runtime.handler import UnitOfWork
from febris.shared.storage.ports import Entry, Message, State, StorageError
from febris.shared.web.appender import Appender
from febris.shared.web.audit import Audit


def _current_versions(rows: State | UnitOfWork, patients: Collection[str]) -> list[Version]:
    ids = {each for fields in rows.read(ledger.SUBJECTS_TABLE, patients).values() for each in fields}
    found = stored_versions(rows, ledger.CURRENT_TABLE, ids).values()
    return [version for version in found if version.revision.patient in patients]


def versions_of(rows: State | UnitOfWork, patients: Collection[str]) -> list[Version]:
    """Return every version of these patients' assessments that the ledger holds whole. The log has the others."""
    current = _current_versions(rows, patients)
    copies = stored_versions(rows, history.COPIES_TABLE, [key for each in current for key in history.copy_keys(each)])
    return [*copies.values(), *current]


def purge_ledger(lists: ledger.Lists, tombstones: Sequence[Entry], work: UnitOfWork) -> None:
    """Delete the assessments, cards, feedback and follow-up marks of the patients whom these tombstones name."""
    patients = {tombstone.key for tombstone in tombstones}
    work.delete(ledger.FOLLOW_UPS_TABLE, patients)
    for revision in (version.revision for version in versions_of(work, patients)):
        work.rows += [(ledger.SUBJECTS_TABLE, name, revision.id, None) for name in ledger.names_in(revision)]
        work.rows += [(place.table, place.key, "", None) for place in lists.places_of(revision)]
    latest, tallies = {version.revision.id: version for version in _current_versions(work, patients)}, Tallies(work)
    for version in latest.values():
        revision = version.revision
        work.delete(history.COPIES_TABLE, history.copy_keys(version))
        work.delete(history.PAGES_TABLE, history.page_keys(version))
        stems = [card_stem(revision.id, number) for number in range(1, version.number + 1)]
        work.delete(ledger.CARDS_TABLE, [*stems, warning_stem(revision.id)])
        tallies.replace(revision, replace(revision, assessment=replace(revision.assessment, watch=None)))
    tallies.save()
    work.delete(ledger.CURRENT_TABLE, latest)
    feedback = (value for fields in work.read(ledger.FEEDBACK_TABLE, latest).values() for value in fields.values())
    work.delete(ledger.OVERRIDDEN_TABLE, {msgspec.msgpack.decode(value, type=Feedback).card for value in feedback})
    work.delete(ledger.FEEDBACK_TABLE, latest)
    work.timers.update(dict.fromkeys(latest))


def purge_write_back(tombstones: Sequence[Entry], work: UnitOfWork) -> None:
    """Delete these patients' deliveries, and their rows in the tables that go by patient or by assessment."""
    patients = {tombstone.key for tombstone in tombstones}
    ids = {each for deliveries in work.read(writeback.DELIVERIES_TABLE, patients).values() for each in deliveries}
    work.delete(writeback.DELIVERIES_TABLE, patients)
    for table in writeback.LISTED:
        work.delete(table, patients | ids)
    work.timers.update(dict.fromkeys(patients))


class ErasureCheckingAudit(Audit):
    """An ErasureCheckingAudit stops an answer from a state that is older than an erasure, as all answers pass here."""

    def __init__(self, appender: Appender, clock: Clock, is_being_erased: Callable[[str], bool]) -> None:
        super().__init__(appender, clock)
        self._is_being_erased = is_being_erased

    async def record(
        self,
        request: Request,
        patients: Iterable[str],
        client: str = "",
        action: str = "",
        changes: Sequence[Message] = (),
    ) -> None:
        """Audit a read, or raise StorageError if any of these patients may be still in an older state."""
        patients = set(patients)
        if await asyncio.to_thread(any, map(self._is_being_erased, patients)):
            raise StorageError("The state is older than an erasure, and is catching up with it.")
        await super().record(request, patients, client, action, changes)
