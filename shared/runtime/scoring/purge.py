"""Deletes what a scoring stage has of erased patients."""

from collections.abc import Collection, Sequence

from msgspec.structs import replace

from febris.shared.chart.facts import DIRECTORY, Record
from febris.shared.runtime.charts import LOST_INPUT
from febris.shared.runtime.erasures import versions_in
from febris.shared.runtime.handler import UnitOfWork
from febris.shared.runtime.holdings import HELD
from febris.shared.runtime.messages import encode
from febris.shared.runtime.pages import page_removal, stored_summaries
from febris.shared.runtime.patient_state import FAILING_PATIENTS, PATIENT_STATES
from febris.shared.runtime.records import OUTDATED, RECORDS, WATCHING, RecordStore, stored_records
from febris.shared.runtime.scoring.wake import reload_timer
from febris.shared.storage.ports import Entry


def not_naming(losses: Record, holders: Collection[str]) -> Record:
    """Return the record of lost input, without these among the patients whom it lists."""
    facts = []
    for loss in losses.facts:
        others = tuple(patient for patient in loss.parts if patient not in holders)
        if others or not loss.parts:  # A loss that lists nobody may be anybody's.
            facts.append(replace(loss, parts=others))
    return replace(losses, facts=tuple(facts))


def purge_charts(tombstones: Sequence[Entry], work: UnitOfWork) -> None:
    """Delete the records, state and timers of the holders whom these tombstones name."""
    store = RecordStore(work)
    holders = {tombstone.key for tombstone in tombstones} - {DIRECTORY}
    of_directory = {version for each in tombstones if each.key == DIRECTORY for version in versions_in(each)}
    keys = store.keys_held_by(holders) | {key for key, _ in of_directory}
    erased = [
        record
        for record in stored_records(work, keys)
        if record.holder in holders or (record.holder == DIRECTORY and (record.key, record.digest) in of_directory)
    ]
    work.rows += store.removal(erased)
    # A damaged record cannot be decoded, but its field still says whose it is.
    for key, fields in work.read(RECORDS, keys).items():
        work.rows += [(RECORDS, key, field, None) for field in fields if field.rpartition(" ")[0] in holders]
    for holder, references in work.read(WATCHING, holders).items():
        work.rows += store.unwatching(holder, references)
    for table in (HELD, OUTDATED, PATIENT_STATES, FAILING_PATIENTS):
        work.delete(table, holders)
    summaries = stored_summaries(work, holders)
    work.rows += page_removal(summaries, summaries)
    work.timers.update(dict.fromkeys((*holders, *map(reload_timer, holders))))
    for losses in stored_records(work, [LOST_INPUT]):
        if (rest := not_naming(losses, holders)) != losses:
            work.rows.append((RECORDS, LOST_INPUT, f"{DIRECTORY} {losses.digest}", encode(rest)))
