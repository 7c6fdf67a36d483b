"""Every version of every assessment, as the read API serves them."""

from collections.abc import Collection, Sequence

import msgspec

from services.publish.revisions import revisions_in
from shared.modelling.assessment import Issued
from shared.runtime.messages import encode
from shared.runtime.stage import Work
from shared.storage.ports import Entry, State

_CURRENT = "current"  # id -> its latest version
_HISTORY = "history"  # id/number -> that version
_SUBJECTS = "subjects"  # patient, or their identifier -> id


class Version(msgspec.Struct, frozen=True):
    """Part of the stored format."""

    number: int
    issued: Issued


_decode = msgspec.msgpack.Decoder(Version).decode


class Ledger:
    def __init__(self, state: State) -> None:
        self._state = state

    def _versions(self, table: str, keys: Collection[str]) -> dict[str, Version]:
        return {key: _decode(fields[""]) for key, fields in self._state.read(table, keys).items()}

    def current(self, assessment_id: str) -> Version | None:
        return self._versions(_CURRENT, [assessment_id]).get(assessment_id)

    def history(self, assessment_id: str, numbers: Sequence[int]) -> list[Version]:
        keys = [f"{assessment_id}/{number}" for number in numbers]
        found = self._versions(_HISTORY, keys)
        return [found[key] for key in keys if key in found]

    def of_subject(self, subject: str) -> list[Version]:
        """The latest episode first."""
        found = self._versions(_CURRENT, self._state.read(_SUBJECTS, [subject]).get(subject, {})).values()
        still = (version for version in found if subject in (version.issued.patient, version.issued.identifier))
        return sorted(still, key=lambda v: (v.issued.withdrawn, -v.issued.period[0], v.issued.id))

    def handle(self, entries: Sequence[Entry], work: Work) -> None:
        revisions = list(revisions_in(entries))
        latest = self._versions(_CURRENT, {issued.id for issued in revisions})
        changed = {}
        for issued in revisions:
            before = latest.get(issued.id)
            if before is not None and issued.sequence <= before.issued.sequence:
                continue
            version = latest[issued.id] = Version(before.number + 1 if before else 1, issued)
            changed[issued.id] = encode(version)
            work.rows.append((_HISTORY, f"{issued.id}/{version.number}", "", changed[issued.id]))
            if before is None or before.issued.identifier != issued.identifier:
                work.rows += [(_SUBJECTS, name, issued.id, b"") for name in (issued.patient, issued.identifier) if name]
        work.rows += [(_CURRENT, assessment_id, "", value) for assessment_id, value in changed.items()]

    def wake(self, keys: Sequence[str], work: Work) -> None:
        """It sets no timers."""

    def forget(self) -> None:
        """It caches nothing."""
