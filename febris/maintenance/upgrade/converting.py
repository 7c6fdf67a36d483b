"""Writes format 1's scopes into the present format, through the State port. Every step bears repeating."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from febris.maintenance.upgrade.format_1 import MODEL_SCOPES, OldScope
from febris.maintenance.upgrade.merging import merged_position, merged_rows
from febris.maintenance.upgrade.placing import Placer, StoredRow
from febris.services.ingest.replay import note_gap
from febris.shared.storage.kafka_log import KafkaLog
from febris.shared.storage.ports import Claim, Position, State, Topic

Claims = Mapping[int, Claim]


def _write(rows: Sequence[StoredRow], placer: Placer, state: State, claims: Claims) -> None:
    by_partition = defaultdict(list)
    for row, partitions in zip(rows, placer.partitions_of(rows), strict=True):
        for partition in partitions:
            by_partition[partition].append(row)
    for partition, some in by_partition.items():
        state.commit(claims[partition], some, {}, None)


def copy_scope(scope: OldScope, state: State, claims: Claims, log: KafkaLog) -> None:
    """Copy a scope's rows, timers and positions as they are."""
    placer = Placer(scope, log)
    for keys in scope.batches():
        stored = zip(keys, scope.read(keys), strict=True)
        _write([(*key, *item) for key, fields in stored for item in fields.items()], placer, state, claims)
    positions = scope.positions()
    for partition, claim in claims.items():
        for timers in scope.timers(partition):
            state.commit(claim, (), timers, None)
        state.commit(claim, (), {}, positions.get(partition))


def _merged_batches(scopes: Sequence[OldScope]) -> Iterator[list[StoredRow]]:
    """Yield the merged rows of every key, when going through the first scope that has it."""
    for index, scope in enumerate(scopes):
        for keys in scope.batches():
            new = keys
            for earlier in scopes[:index]:
                new = [key for key, fields in zip(new, earlier.read(new), strict=True) if not fields]
            copies = zip(*(each.read(new) for each in scopes[index:]), strict=True)
            yield [row for key, fields in zip(new, copies, strict=True) for row in merged_rows(*key, fields)]


def merge_scopes(scopes: Sequence[OldScope], state: State, claims: Claims, log: KafkaLog, now: float) -> None:
    """Merge the models' scopes into one. Their timers are not needed, since the new stage rescores everyone.

    The charts still lack what no old service kept, and the replay after the upgrade supplies that. If the input has
    been trimmed, all the facts are read again as well. If some service had yet to read facts that are gone too, nothing
    can supply them, and a gap is put on record.
    """
    placer = Placer(scopes[0], log)
    for rows in _merged_batches(scopes):
        _write(rows, placer, state, claims)

    is_input_whole = not any(log.starts(Topic.INPUT).values())
    stored, starts, ends = [scope.positions() for scope in scopes], log.starts(Topic.FACTS), log.ends(Topic.FACTS)
    has_gap = len(scopes) < len(MODEL_SCOPES) and any(starts.values())
    for partition, claim in claims.items():
        positions = [each.get(partition, Position(rebuild_until=ends[partition])) for each in stored]
        has_gap |= any(each.offset < starts[partition] for each in positions)
        state.commit(claim, (), {}, merged_position(positions, starts[partition], from_start=not is_input_whole))
    if has_gap and not is_input_whole:
        note_gap(log, "Before the upgrade, some model's service had not read facts that Kafka has dropped.", now)
