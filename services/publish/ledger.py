"""Every version of every assessment, as the read API serves them."""

from collections.abc import Collection, Sequence

import msgspec
from msgspec.structs import replace
from prometheus_client import Histogram

from services.publish.watching import Tallies
from shared.modelling.assessment import Issued
from shared.runtime.messages import encode
from shared.runtime.revisions import revisions_in
from shared.runtime.stage import Work
from shared.storage.ports import Entry, Log, State, StorageError, is_rebuilding

DELAY = Histogram(
    "febris_assessment_delay_seconds",
    "From the receipt of input until the assessment that it changed is readable",
    buckets=(0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60, 300, 1800),
)

_CURRENT = "current"  # id -> its latest version
_HISTORY = "history"  # id/number -> that version
_SUBJECTS = "subjects"  # patient, or their identifier -> id


class Version(msgspec.Struct, frozen=True):
    """Part of the stored format."""

    number: int
    issued: Issued


_decode = msgspec.msgpack.Decoder(Version).decode


class Ledger:
    def __init__(self, state: State, partitions: Sequence[int]) -> None:
        self._state, self._partitions = state, partitions

    def _require_whole(self) -> None:
        """Asked after reading: half a ledger would pass an old verdict off as current, or a patient as having none."""
        if is_rebuilding(self._state.positions(), self._partitions):
            raise StorageError("The assessments are being rebuilt from the log.")

    def _versions(self, table: str, keys: Collection[str]) -> dict[str, Version]:
        return {key: _decode(fields[""]) for key, fields in self._state.read(table, keys).items()}

    def current(self, assessment_id: str) -> Version | None:
        found = self._versions(_CURRENT, [assessment_id])
        self._require_whole()
        return found.get(assessment_id)

    def history(self, assessment_id: str, numbers: Sequence[int]) -> list[Version]:
        keys = [f"{assessment_id}/{number}" for number in numbers]
        found = self._versions(_HISTORY, keys)
        return [found[key] for key in keys if key in found]

    def of_subject(self, subject: str) -> list[Version]:
        """The latest episode first."""
        found = self._versions(_CURRENT, self._state.read(_SUBJECTS, [subject]).get(subject, {})).values()
        self._require_whole()
        still = (version for version in found if subject in (version.issued.patient, version.issued.identifier))
        return sorted(still, key=lambda v: (v.issued.withdrawn, -v.issued.period[0], v.issued.id))

    def handle(self, entries: Sequence[Entry], work: Work) -> None:
        revisions = [issued for issued in revisions_in(entries) if not issued.mark]
        latest = self._versions(_CURRENT, {issued.id for issued in revisions})
        changed, tallies = {}, Tallies(work)
        for issued in revisions:
            before = latest.get(issued.id)
            if before is not None and issued.sequence <= before.issued.sequence:
                continue
            if issued.received is not None and not work.rebuilding:
                DELAY.observe(work.now - issued.received)
            tallies.replace(before.issued if before else None, issued)
            version = latest[issued.id] = Version(before.number + 1 if before else 1, replace(issued, received=None))
            changed[issued.id] = encode(version)
            work.rows.append((_HISTORY, f"{issued.id}/{version.number}", "", changed[issued.id]))
            if before is None or before.issued.identifier != issued.identifier:
                work.rows += [(_SUBJECTS, name, issued.id, b"") for name in (issued.patient, issued.identifier) if name]
        work.rows += [(_CURRENT, assessment_id, "", value) for assessment_id, value in changed.items()]
        tallies.save()

    def wake(self, keys: Sequence[str], work: Work, log: Log) -> None:
        """It sets no timers."""

    def forget(self) -> None:
        """It caches nothing."""
