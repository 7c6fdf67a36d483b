"""Shrinks a cluster's ledger from format 1, in which every version of every assessment was a copy in the state."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from febris.services.publish.history import COPIES_TABLE, copy_keys, row_key, with_pointer
from febris.services.publish.ledger import CURRENT_TABLE, SUBJECTS_TABLE, names_in
from febris.services.publish.versions import Version, stored_versions
from febris.shared.runtime.messages import encode
from febris.shared.runtime.revisions import revisions_in
from febris.shared.storage.ports import Log, Row, State, Topic, scan_partition

_ASSESSMENTS_PER_COMMIT = 100

Offsets = dict[str, dict[int, int]]
"""This gives, by an assessment's id and a revision's sequence, the offset of that revision."""


def point_into_log(state: State, log: Log) -> None:
    """Replace with a pointer each copy that the log has too. It fences the ledger's stage, and bears repeating."""
    ends = log.ends(Topic.ASSESSMENTS)
    for partition in state.positions():
        claim, offsets = state.claim(partition), _offsets_in(log, partition, ends[partition])
        ids = list(offsets)
        for start in range(0, len(ids), _ASSESSMENTS_PER_COMMIT):
            current = stored_versions(state, CURRENT_TABLE, ids[start : start + _ASSESSMENTS_PER_COMMIT]).values()
            old = (version for version in current if not version.pointers)
            state.commit(
                claim, [row for each in old for row in _rows(state, each, offsets[each.revision.id])], {}, None
            )


def _offsets_in(log: Log, partition: int, end: int) -> Offsets:
    offsets: Offsets = defaultdict(dict)
    for entry in scan_partition(log, Topic.ASSESSMENTS, partition, 0, end):
        for revision in revisions_in([entry]):
            if not revision.mark:
                offsets[revision.id].setdefault(revision.sequence, entry.offset)
    return offsets


def _latest_in_log(copies: Mapping[str, Version], latest: Version, offsets: Mapping[int, int]) -> Iterator[Version]:
    """Yield the versions, the latest first, as far back as the log has them all."""
    version: Version | None = latest
    while version and version.revision.sequence in offsets:
        yield version
        version = copies.get(row_key(latest, version.number - 1))


def _rows(state: State, latest: Version, offsets: Mapping[int, int]) -> list[Row]:
    """Return the rows that give one assessment its pointers, and delete the copies that those stand for."""
    rows: list[Row] = []
    pointed: Version | None = None
    copies = stored_versions(state, COPIES_TABLE, copy_keys(latest))
    for version in reversed(list(_latest_in_log(copies, latest, offsets))):
        pointed = with_pointer(pointed, version, offsets[version.revision.sequence], rows)
        rows.append((COPIES_TABLE, row_key(latest, version.number), "", None))
        # An erasure finds the row under a former identifier only by its copy.
        former = set(names_in(version.revision)).difference(names_in(latest.revision))
        rows += [(SUBJECTS_TABLE, name, latest.revision.id, None) for name in former]
    if pointed:
        rows.append((CURRENT_TABLE, latest.revision.id, "", encode(pointed)))
    return rows
