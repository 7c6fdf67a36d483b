"""Finds the partition that wrote each row of format 1, which did not note that.

Where the state is spread, a row must be on its partition's server, or the loss of a server would leave a gap that no
rebuild fills.
"""

from collections.abc import Sequence
from functools import cached_property

import msgspec

from febris.maintenance.upgrade.format_1 import FEED, LEDGER, SCANS, WRITE_BACK, OldScope
from febris.services.imaging.jobs import decode_job
from febris.services.publish.versions import Version
from febris.shared.storage.ports import Log

StoredRow = tuple[str, str, str, bytes]

_decode_version = msgspec.msgpack.Decoder(Version).decode


def _holder_in_scoring(table: str, key: str, field: str, value: bytes) -> str:
    match table:
        case "records":
            return field.rpartition(" ")[0]
        case "names":
            return value.decode()
        case "watchers":
            return field
    return key


def _assessment_in_ledger(table: str, key: str, field: str, value: bytes) -> str:
    match table:
        case "history":
            return key.rpartition("/")[0]
        case "subjects":
            return field
        case "cards":
            return value.decode()
        case "high-risk":
            return key.rpartition(" ")[2]
    return key


class Placer:
    """A Placer gives the partitions under which to write the rows of one old scope."""

    def __init__(self, scope: OldScope, log: Log) -> None:
        self._scope, self._log = scope, log

    def partitions_of(self, rows: Sequence[StoredRow]) -> list[Sequence[int]]:
        """Return each row's partition. A row that names no patient, such as an overridden card, goes to all."""
        found: list[Sequence[int]] = []
        for (table, key, _, _), message_key in zip(rows, self._message_keys(rows), strict=True):
            if table == "tallies":
                found.append([int(key.split()[0])])
            else:
                found.append(self._log.partitions() if message_key is None else [self._log.partition_of(message_key)])
        return found

    def _message_keys(self, rows: Sequence[StoredRow]) -> Sequence[str | None]:
        """Return the key of the messages that led to each row."""
        name = self._scope.name
        if name == LEDGER:
            current = self._values("current", [_assessment_in_ledger(*row) for row in rows])
            return [_decode_version(value).revision.patient if value else None for value in current]
        if name == WRITE_BACK:
            return [self._rejected_patients.get(key) if table == "rejected" else key for table, key, _, _ in rows]
        if name == SCANS:
            jobs = self._values("jobs", [key for _, key, _, _ in rows])
            return [decode_job(value).asked.holder if value else None for value in jobs]
        return ["" if name == FEED else _holder_in_scoring(*row) for row in rows]

    def _values(self, table: str, keys: Sequence[str]) -> list[bytes | None]:
        return [fields.get("") for fields in self._scope.read([(table, key) for key in keys])]

    @cached_property
    def _rejected_patients(self) -> dict[str, str]:
        """Return the patient of each assessment that the EHR has refused."""
        rejected = {key for keys in self._scope.batches("rejected") for _, key in keys}
        found: dict[str, str] = {}
        for keys in self._scope.batches("deliveries"):
            for (_, patient), deliveries in zip(keys, self._scope.read(keys), strict=True):
                found |= dict.fromkeys(deliveries.keys() & rejected, patient)
        return found
