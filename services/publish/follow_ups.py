"""Works out from the nurses' marks which rows of a worklist have been followed up, and which are still open."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from hashlib import sha256
from typing import NamedTuple

from febris.services.publish.sources import Sources
from febris.shared.modelling.assessment import FollowUp
from febris.shared.web.access import FOLLOW_UPS
from febris.shared.worklists.worklist import Row


class Outcome(NamedTuple):
    """An Outcome is what came of following a result up."""

    label: str
    closes: bool = True
    """Nothing is left to do, so the row leaves the open ones."""


OUTCOMES = {
    "treatment-changed": Outcome("Family reached; treatment started, changed or stopped"),
    "no-change": Outcome("Family reached; no change needed"),
    "told-to-return": Outcome("Family reached; told to come back"),
    "handed-over": Outcome("Another clinician has taken it over"),
    "contaminant": Outcome("Judged to be a contaminant"),
    "reviewed": Outcome("Reviewed; no call needed"),
    "not-reached": Outcome("Could not reach the family", closes=False),
}
"""The keys are part of the stored format."""


def _hashed(*texts: str) -> str:
    """Return a short name that is fit for an address, and tells nothing of the texts."""
    return sha256("\n".join(texts).encode(errors="replace")).hexdigest()[:32]


def subjects_of(worklist: str, rows: Sequence[Row]) -> list[list[str]]:
    """Return for each row the names under which its marks may be stored, the present one first.

    A row that cannot be marked has none. An earlier name that fits two of a patient's rows counts for neither.
    """
    named = [
        (row.revision.patient, [key.subject, *key.earlier_subjects] if (key := row.follow_up) else []) for row in rows
    ]
    uses = Counter((patient, name) for patient, names in named for name in set(names))
    return [
        [_hashed(worklist, name) for name in names if name == names[0] or uses[patient, name] == 1]
        for patient, names in named
    ]


def digest_of(row: Row | None) -> str | None:
    """Return what a mark keeps of the result that a row shows now, or None if there is no such row."""
    return _hashed(row.follow_up.digest) if row and row.follow_up else None


def address_of(worklist: str, assessment_id: str, subject: str) -> str:
    """Return the address of the page on which a row is marked. It names no patient."""
    return f"{FOLLOW_UPS}{worklist}/{assessment_id}/{subject}"


@dataclass(frozen=True)
class Progress:
    """Progress says how far the follow-up of one result has got."""

    entries: Sequence[FollowUp]
    """These are its marks and their undoings, oldest first."""
    digest: str | None
    """This stands for the result as it is now. It is None if the result has left the list."""
    address: str | None = None
    """The row links to this page. It is None on that page itself."""

    @property
    def marks(self) -> list[FollowUp]:
        """Return the marks, undone or not, oldest first."""
        return [each for each in self.entries if each.undoes is None]

    def undoing_of(self, mark_id: str) -> FollowUp | None:
        """Return the entry that undid a mark, if one has."""
        return next((each for each in self.entries if each.undoes == mark_id), None)

    @property
    def standing(self) -> FollowUp | None:
        """Return the latest mark that has not been undone."""
        undone = {each.undoes for each in self.entries}
        return next((mark for mark in reversed(self.marks) if mark.id not in undone), None)

    def is_outdated(self, mark: FollowUp) -> bool:
        """Tell whether the result is no longer what the maker of a mark saw."""
        return self.digest not in (None, mark.digest)

    @property
    def is_done(self) -> bool:
        """Tell whether the result as it is now needs no more following up."""
        mark = self.standing
        return mark is not None and not self.is_outdated(mark) and OUTCOMES[mark.outcome].closes


def entries_of(sources: Sources, patient: str, subjects: Collection[str]) -> list[FollowUp]:
    """Return a result's marks and undoings, oldest first, with those made before the patient's records were merged."""
    stored = sources.ledger.follow_ups(sources.lookup.aliases(patient))
    return [each for each in stored if each.subject in subjects]


def is_followed_up(row: Row) -> bool:
    """Tell whether a row belongs below the open ones."""
    return row.progress is not None and row.progress.is_done


def open_first(sources: Sources, worklist: str, rows: Sequence[Row]) -> list[Row]:
    """Give each row that can be marked its progress, and move those that are followed up to the end."""

    def with_progress(row: Row, subjects: list[str]) -> Row:
        if not subjects:
            return row
        entries = entries_of(sources, row.revision.patient, subjects)
        address = address_of(worklist, row.revision.id, subjects[0])
        return row._replace(progress=Progress(entries, digest_of(row), address))

    return sorted(map(with_progress, rows, subjects_of(worklist, rows)), key=is_followed_up)
