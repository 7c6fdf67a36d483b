"""Keeps the earlier versions of assessments: as pointers into the log, which has them all, or as copies.

A cluster's state is in memory and its log is kept for ever, so it has only pointers. One machine may trim its log, and
its state is on disk, so it has copies too. Format 1 had only copies, and those are read in either case.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from febris.services.publish.versions import Pointer, Version, as_kept, stored_versions
from febris.services.publish.wording import figure, verdict_in_words
from febris.shared.modelling.assessment import Revision, in_percent
from febris.shared.runtime.messages import encode
from febris.shared.runtime.revisions import revisions_in
from febris.shared.storage.ports import Entry, Log, Row, State, StorageError, Topic

# These tables and the size of a page are part of the stored format.
COPIES_TABLE = "history"  # id/number -> that version
PAGES_TABLE = "pointers"  # id/number -> the pointers to the versions that end with that one
_POINTERS_PER_PAGE = 32

_POINTS_IN_COURSE = 200
_VERDICTS_IN_COURSE = 50
_FIGURES_IN_COURSE = 30
_VERSIONS_SEARCHED = 256
"""Changes of the figure are looked for among so many versions at a time, from the latest back."""
_MOST_SEARCHES = 16
_ENTRIES_PER_READ = 200
"""Versions that lie within so many entries of one another are fetched together."""
_NO_OFFSET = -1

_decode_page = msgspec.msgpack.Decoder(tuple[Pointer, ...]).decode


class Change(NamedTuple):
    """A Change is a version whose verdict, or whose figure as it is shown, differs from that of the one before."""

    number: int
    revision: Revision
    before: Revision | None
    """This is None for the first version, and where the log has dropped the one before."""


class Course(NamedTuple):
    """A Course is how an assessment has changed over time. Both lists have the oldest first."""

    points: list[Pointer]
    """Of a long history these are an even sample, and the versions on either side of each change of verdict."""
    changes: list[Change]
    """These are the latest changes. The last of them always shows what the current version shows."""
    has_earlier_changes: bool


def row_key(latest: Version, number: int) -> str:
    """Return the key of the copy of one of an assessment's versions, or of the page that ends with it."""
    return f"{latest.revision.id}/{number}"


def copy_keys(latest: Version) -> list[str]:
    """Return every key under which an assessment may have a copy."""
    return [row_key(latest, number) for number in range(1, latest.number + 1)]


def page_keys(latest: Version) -> list[str]:
    """Return every key under which an assessment may have a page of pointers."""
    return [row_key(latest, number) for number in range(_POINTERS_PER_PAGE, latest.number, _POINTERS_PER_PAGE)]


def with_pointer(before: Version | None, version: Version, offset: int, rows: list[Row]) -> Version:
    """Return a new version with its pointers. If those of the one before fill a page, add that page to `rows`."""
    pointers = before.pointers if before else ()
    if before and pointers and before.number % _POINTERS_PER_PAGE == 0:
        rows.append((PAGES_TABLE, row_key(before, before.number), "", encode(pointers)))
        pointers = ()
    return replace(version, pointers=(*pointers, version.pointer(offset)))


def _numbered(page: Sequence[Pointer], last: int) -> dict[int, Pointer]:
    """Return a page's pointers by their versions' numbers. A page is short if the earlier ones have only copies."""
    return dict(enumerate(page, last - len(page) + 1))


def _shown(revision: Revision) -> tuple[str, str]:
    return verdict_in_words(revision), figure(revision)


def _percent_of(point: Pointer) -> str | None:
    return None if point.probability is None else in_percent(point.probability)


class History:
    """A History stores and finds the versions that came before an assessment's current one."""

    def __init__(self, state: State, log: Log, *, keeps_copies: bool) -> None:
        self._state, self._log, self._keeps_copies = state, log, keeps_copies

    def add(self, before: Version | None, version: Version, offset: int, rows: list[Row]) -> Version:
        """Return a version as it is stored while it is current, and add to `rows` what keeps the one before it."""
        if before and (self._keeps_copies or not before.pointers):
            rows.append((COPIES_TABLE, row_key(before, before.number), "", encode(replace(before, pointers=()))))
        return with_pointer(before, version, offset, rows)

    def versions(self, latest: Version, numbers: Sequence[int]) -> list[Version]:
        """Return the versions with these numbers, in the same order, less any that the log has dropped."""
        earlier = {number for number in numbers if number < latest.number}
        found = self._copies(latest, earlier)
        found |= self._from_log(latest, self._pointers(latest, earlier - found.keys()))
        found[latest.number] = latest
        return [found[number] for number in numbers if number in found]

    def course(self, latest: Version) -> Course:
        """Return an assessment's course. Only its changes, and the version before each, are read from the log."""
        step = -(-latest.number // _POINTS_IN_COURSE)
        points = self._points(latest, range(latest.number, 0, -step))
        while wanted := {n for each in points.values() for n in (each.since, each.since - 1) if n} - points.keys():
            more = self._points(latest, wanted)
            if not more or len(points) > 3 * _POINTS_IN_COURSE:
                break
            points |= more
        numbers = sorted(points)
        of_verdict = [number for number in numbers if points[number].since == number]
        of_figure, has_all_figures = self._changes_of_figure(latest)
        wanted = {*of_verdict[-_VERDICTS_IN_COURSE:], *of_figure}
        changes = self._changes(latest, wanted)
        is_whole = has_all_figures and wanted.issuperset(of_verdict) and changes[0].number == 1
        return Course([points[number] for number in numbers], changes, not is_whole)

    def _changes_of_figure(self, latest: Version) -> tuple[list[int], bool]:
        """Return the numbers of the latest versions at which the figure may have changed, and whether that is all."""
        # A pointer has no relative risk, so each version of a long-term risk must be read. There are few.
        is_long_term = latest.revision.assessment.horizon is not None
        found = []
        for last in range(latest.number, 1, -_VERSIONS_SEARCHED)[:_MOST_SEARCHES]:
            points = self._points(latest, range(max(1, last - _VERSIONS_SEARCHED), last + 1))
            for number in range(last, max(1, last - _VERSIONS_SEARCHED), -1):
                pair = [points[each] for each in (number - 1, number) if each in points]
                if is_long_term or len(set(map(_percent_of, pair))) > 1:
                    found.append(number)
            if len(found) > _FIGURES_IN_COURSE:
                return found[:_FIGURES_IN_COURSE], False
        return found, latest.number <= _MOST_SEARCHES * _VERSIONS_SEARCHED

    def _changes(self, latest: Version, numbers: Collection[int]) -> list[Change]:
        """Return those of these versions that show something new, and the current one unless they end as it does."""
        needed = {each for number in (*numbers, latest.number) for each in (number - 1, number) if each}
        read = {version.number: version.revision for version in self.versions(latest, sorted(needed))}
        candidates = (Change(number, read[number], read.get(number - 1)) for number in sorted(read.keys() & numbers))
        changes = [each for each in candidates if each.before is None or _shown(each.before) != _shown(each.revision)]
        if not changes or _shown(changes[-1].revision) != _shown(latest.revision):
            changes.append(Change(latest.number, latest.revision, read.get(latest.number - 1)))
        return changes

    def _points(self, latest: Version, numbers: Collection[int]) -> dict[int, Pointer]:
        found = self._pointers(latest, numbers)
        others = self._copies(latest, set(numbers) - found.keys()) | {latest.number: latest}
        return {number: version.pointer(_NO_OFFSET) for number, version in others.items()} | found

    def _copies(self, latest: Version, numbers: Collection[int]) -> dict[int, Version]:
        keys = [row_key(latest, number) for number in numbers]
        return {version.number: version for version in stored_versions(self._state, COPIES_TABLE, keys).values()}

    def _pointers(self, latest: Version, numbers: Collection[int]) -> dict[int, Pointer]:
        found = _numbered(latest.pointers, latest.number)
        ends = {number + -number % _POINTERS_PER_PAGE for number in numbers if number not in found}
        pages = {row_key(latest, end): end for end in ends}
        for key, fields in self._state.read(PAGES_TABLE, pages).items():
            found |= _numbered(_decode_page(fields[""]), pages[key])
        return {number: found[number] for number in numbers if number in found}

    def _from_log(self, latest: Version, pointers: Mapping[int, Pointer]) -> dict[int, Version]:
        """Follow the pointers. Raise StorageError if the log has something else there, as a restored one may."""
        numbers = {pointer.offset: number for number, pointer in pointers.items()}
        found = {}
        for entry in self._entries(self._log.partition_of(latest.revision.patient), sorted(numbers)):
            number, revision = numbers[entry.offset], next(revisions_in([entry]), None)
            expected = latest.revision.id, pointers[number].as_of, None
            if revision is None or (revision.id, revision.as_of, revision.mark) != expected:
                raise StorageError("The assessments topic does not hold what the ledger has read from it.")
            found[number] = Version(number, as_kept(revision), pointers[number].since)
        return found

    def _entries(self, partition: int, offsets: list[int]) -> Iterator[Entry]:
        """Yield the entries at these offsets, which are in order. Any that has been trimmed is left out."""
        while offsets:
            near = {offset for offset in offsets if offset < offsets[0] + _ENTRIES_PER_READ}
            entries = self._log.read(Topic.ASSESSMENTS, partition, offsets[0], max(near) - offsets[0] + 1)
            if not entries:
                if offsets[-1] >= self._log.ends(Topic.ASSESSMENTS)[partition]:
                    raise StorageError("The assessments topic ends before what the ledger has read from it.")
                return
            wanted = set(offsets)
            yield from (entry for entry in entries if entry.offset in wanted)
            offsets = [offset for offset in offsets if offset > entries[-1].offset]
