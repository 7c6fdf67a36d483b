"""Merges what several models' services had stored under one key, into what one stage for all models would have.

Each service kept every record, but only the facts that its own model read. Each function takes the values of the
services that had any.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from febris.maintenance.upgrade.format_1 import Fields
from febris.maintenance.upgrade.placing import StoredRow
from febris.shared.chart.facts import Record
from febris.shared.chart.time import soonest
from febris.shared.runtime.holdings import HELD, entries_in, rows_listing
from febris.shared.runtime.messages import encode
from febris.shared.runtime.patient_state import PATIENT_STATES, PatientState, decoded_state
from febris.shared.runtime.records import RECORDS
from febris.shared.storage.ports import Position

_PROGRESS = "scored-with"
"""This table is left out, so that the new stage checks itself against all that is published, and rescores everyone."""

_decode_record = msgspec.msgpack.Decoder(Record).decode


def merged_position(positions: Sequence[Position], start: int, *, from_start: bool) -> Position:
    """Return where the merged stage resumes in a partition whose oldest entry is at `start`.

    It reads again what any service had yet to read, or everything `from_start`, and publishes nothing until it is as
    far as the furthest was. If even that one had not reached `start`, the position stays in the gap, and stops it.
    """
    least = 0 if from_start else min(each.offset for each in positions)
    furthest = max(each.offset for each in positions)
    return Position(
        offset=min(max(least, start), furthest),
        rebuild_until=max(furthest, *(each.rebuild_until for each in positions)),
        outbox=tuple(message for each in positions for message in each.outbox),
    )


def _merged_record(values: Sequence[bytes]) -> bytes:
    """Return one version with the facts of all its copies. Of each concept, the copy that was written last counts."""
    copies = []
    for value in values:
        with suppress(msgspec.DecodeError):
            copies.append(_decode_record(value))
    if len(copies) < len(values):
        return b"\xc1"  # It stays damaged, so that its patient has no verdict until a replay has mended it.
    latest, *others = sorted(copies, key=lambda copy: -copy.offset)
    facts = list(latest.facts)
    for other in others:
        concepts = {fact.concept for fact in facts}
        facts += [fact for fact in other.facts if fact.concept not in concepts]
    return encode(replace(latest, facts=tuple(facts)))


def _merged_state(values: Sequence[bytes]) -> bytes:
    """Return a patient's state with every model's assessments. What only saves work is left for the next scoring."""
    merged = PatientState()
    for state in map(decoded_state, values):
        merged.revisions |= state.revisions
        merged.frozen |= state.frozen
        merged.looks |= state.looks
        merged.why_not |= state.why_not
        merged.codes_kept_for |= state.codes_kept_for
        merged.prune_at = soonest(merged.prune_at, state.prune_at)
        merged.failures = max(merged.failures, state.failures)
        merged.damaged |= state.damaged
    return encode(merged)


_MERGERS = {RECORDS: _merged_record, PATIENT_STATES: _merged_state}
"""In any other table, the services that have a field agree on its value."""


def _values_by_field(copies: Sequence[Fields]) -> Mapping[str, list[bytes]]:
    values: dict[str, list[bytes]] = {}
    for fields in copies:
        for field, value in fields.items():
            values.setdefault(field, []).append(value)
    return values


def merged_rows(table: str, key: str, copies: Sequence[Fields]) -> Iterator[StoredRow]:
    """Yield the rows that stand for all the services' copies of one key."""
    if table == HELD:
        yield from rows_listing(key, sorted({entry for lists in copies for entry in entries_in(lists.values())}))
    elif table != _PROGRESS:
        merge = _MERGERS.get(table)
        for field, values in _values_by_field(copies).items():
            yield table, key, field, merge(values) if merge else values[0]
