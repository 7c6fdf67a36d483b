"""Keeps the ledger: the current version of every assessment, with its lists, feedback and follow-up marks."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import msgspec
from prometheus_client import Counter, Histogram

from febris.services.publish.history import Course, History
from febris.services.publish.monitoring import Tallies
from febris.services.publish.ranking import rank_of
from febris.services.publish.versions import (
    CardKind,
    Version,
    as_kept,
    calls_for_card,
    next_version,
    stored_versions,
    warning_stem,
)
from febris.shared.chart.facts import is_derived
from febris.shared.chart.time import DAY, FOREVER
from febris.shared.modelling.assessment import Feedback, FollowUp, Lane, Revision
from febris.shared.modelling.model import ModelSpec
from febris.shared.runtime.handler import UnitOfWork
from febris.shared.runtime.messages import encode
from febris.shared.runtime.revisions import revisions_in
from febris.shared.storage.ports import Entry, Log, State, StorageError, is_rebuilding
from febris.shared.worklists.worklist import PatientWorklist, RankedWorklist

DELAY = Histogram(
    "febris_assessment_delay_seconds",
    "From the receipt of input until the assessment that it changed is readable",
    buckets=(0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60, 300, 1800),
)

FEEDBACK = Counter("febris_card_feedback", "What clinicians did with cards", ["model", "outcome"])

SCOPE = "ledger"
CURRENT_TABLE = "current"  # id -> its latest version
SUBJECTS_TABLE = "subjects"  # patient, or their identifier -> id
CARDS_TABLE = "cards"  # the stem of a card's uuid -> id
OVERRIDDEN_TABLE = "overridden"  # a card's uuid
FEEDBACK_TABLE = "feedback"  # id -> card, outcome and time -> Feedback
FOLLOW_UPS_TABLE = "follow-ups"  # the patient, as known at the time -> the id of a mark or an undoing -> FollowUp
_EPISODES = "episodes"  # id -> its _Listing, or nothing where an earlier release wrote the row
_SILENT = "silent"  # a rank and the id of each current silent assessment
_BY_NUMBER = "by-number"  # has a row once a patient who came with no id has been assessed

_LISTED_AFTER_END = 14 * DAY


class Place(NamedTuple):
    """A Place is an assessment's row in the table behind a list, and the time at which it leaves that list."""

    table: str
    key: str
    until: float
    value: bytes = b""


class _Listing(msgspec.Struct, frozen=True, array_like=True):
    """A _Listing places an episode on the current list without its being read. It is part of the stored format."""

    rank: str
    model: str
    end: float


_decode_listing = msgspec.msgpack.Decoder(_Listing).decode


def names_in(revision: Revision) -> list[str]:
    """Return the names under which an assessment is filed: its patient's key, and their identifier if they have one."""
    return [name for name in (revision.patient, revision.identifier) if name]


def _by_risk(revision: Revision) -> str:
    """Return a text by which long-term risks sort from the lowest to the highest."""
    relative_risk = revision.assessment.predictions[0].relative_risk or 0.0
    return f"{revision.probability or 0.0:.6f} {relative_risk:08.2f} {revision.id}"


class Lists:
    """Lists knows the ledger's tables behind the worklists: one of recent episodes, and those of single lists."""

    def __init__(self, specs: Collection[ModelSpec]) -> None:
        self._cards = {spec.name: spec.card for spec in specs}
        offered = [(spec.name, worklist) for spec in specs for worklist in spec.worklists]
        self._ranked = {
            (model, each.verdict): each.index for model, each in offered if isinstance(each, RankedWorklist)
        }
        self._of_patients = {each.name: each.index for _, each in offered if isinstance(each, PatientWorklist)}

    def listing_of(self, revision: Revision) -> _Listing:
        """Return what places an episode on the current list. One whose model is not installed has no rank."""
        card = self._cards.get(revision.model)
        return _Listing(rank_of(card, revision) if card else "", revision.model, revision.period[1])

    def _place_of_live(self, revision: Revision) -> Place | None:
        """Return a live assessment's place among the recent episodes or on a ranked list, if it has one."""
        if not revision.assessment.horizon:
            listing = encode(self.listing_of(revision))
            return Place(_EPISODES, revision.id, revision.period[1] + _LISTED_AFTER_END, listing)
        table = self._ranked.get((revision.model, revision.assessment.verdict))
        if table is None or revision.ended is not None:
            return None
        return Place(table, _by_risk(revision), FOREVER)

    def _place_of_silent(self, revision: Revision) -> Place | None:
        """Return a silent assessment's place on its page, which is in the order of the current list."""
        if (card := self._cards.get(revision.model)) is None:
            return None
        key = f"{rank_of(card, revision)} {revision.id}"
        if not revision.assessment.horizon:
            return Place(_SILENT, key, revision.period[1])
        return None if revision.ended is not None else Place(_SILENT, key, FOREVER)

    def places_of(self, revision: Revision | None) -> list[Place]:
        """Return where an assessment is listed. For clinicians, a silent one is only on a PatientWorklist."""
        if revision is None or revision.withdrawn:
            return []
        places = [
            Place(self._of_patients[name], revision.id, until)
            for name, until in revision.listed_until.items()
            if name in self._of_patients
        ]
        if place := self._place_of_live(revision) if revision.lane is Lane.LIVE else self._place_of_silent(revision):
            places.append(place)
        return places

    def may_have_card(self, revision: Revision) -> bool:
        """Tell whether a live assessment can be shown on a card, so that feedback may come for it."""
        card, kinds = self._cards.get(revision.model), (CardKind.VIEW, CardKind.ORDER)
        return card is None or any(calls_for_card(card, revision.assessment, kind) for kind in kinds)

    def update(self, revision: Revision, work: UnitOfWork) -> None:
        """Put an assessment on its lists or take it off. If the clock may be ahead, a timer can bring it back."""
        if not (places := self.places_of(revision)):
            return
        work.rows += [(place.table, place.key, "", place.value if place.until > work.now else None) for place in places]
        ends = (place.until for place in places if work.trusted < place.until < FOREVER)
        work.timers[revision.id] = min((end if end > work.now else work.now + DAY for end in ends), default=None)


class Ledger:
    """The Ledger is the handler that stores each revision, and what the API, the hooks and the pages read."""

    def __init__(
        self, state: State, log: Log, lists: Lists, order_checkers: Collection[str] = (), *, keeps_copies: bool = False
    ) -> None:
        """Keep the ledger in `state`. `order_checkers` names the models whose assessments can have warning cards.

        Earlier versions are read from the log, unless the ledger `keeps_copies` of them.
        """
        self._state, self._partitions, self._lists = state, log.partitions(), lists
        self._order_checkers = order_checkers
        self._history = History(state, log, keeps_copies=keeps_copies)

    def _require_whole(self) -> None:
        """Raise during a rebuild. Half a ledger would pass off an old verdict as current, so ask after reading."""
        if is_rebuilding(self._state.positions(), self._partitions):
            raise StorageError("The assessments are being rebuilt from the log.")

    def _current(self, ids: Collection[str]) -> dict[str, Version]:
        return stored_versions(self._state, CURRENT_TABLE, ids)

    def current(self, assessment_id: str) -> Version | None:
        """Return an assessment's latest version, or None if there is no such assessment."""
        found = self._current([assessment_id])
        self._require_whole()
        return found.get(assessment_id)

    def history(self, latest: Version, numbers: Sequence[int]) -> list[Version]:
        """Return those of an assessment's versions that have these numbers, less any that the log has dropped."""
        found = self._history.versions(latest, numbers)
        self._require_whole()
        return found

    def of_subject(self, subject: str) -> list[Version]:
        """Return the assessments of a patient's key or identifier, the latest episode first."""
        found = self._current(self._state.read(SUBJECTS_TABLE, [subject]).get(subject, {})).values()
        self._require_whole()
        still = (version for version in found if subject in (version.revision.patient, version.revision.identifier))
        return sorted(still, key=lambda v: (v.revision.withdrawn, -v.revision.period[0], v.revision.id))

    def course(self, latest: Version) -> Course:
        """Return how an assessment has changed over time."""
        found = self._history.course(latest)
        self._require_whole()
        return found

    def episodes(self) -> list[Revision]:
        """Return the live assessments of episodes that are going on, or ended in the last fortnight."""
        found = self._current(list(self._state.keys(_EPISODES)))
        self._require_whole()
        return [version.revision for version in found.values()]

    def going_on(self, models: Collection[str], now: float) -> list[str]:
        """Return the ids of these models' live episodes that are not over, in the order of the current list.

        Only an assessment whose row has no rank is read, which it has once it next changes.
        """
        rows = self._state.read(_EPISODES, set(self._state.keys(_EPISODES)))
        listings = {key: _decode_listing(fields[""]) for key, fields in rows.items() if fields[""]}
        for key, version in self._current(rows.keys() - listings.keys()).items():
            listings[key] = self._lists.listing_of(version.revision)
        self._require_whole()
        ranked = ((each.rank, key) for key, each in listings.items() if each.model in models and each.end > now)
        return [key for _, key in sorted(ranked, reverse=True)]

    def patients_on(self, worklist: PatientWorklist) -> list[str]:
        """Return the patients whom scoring, in either lane, has put on a list."""
        found = self._current(list(self._state.keys(worklist.index)))
        self._require_whole()
        return sorted({version.revision.patient for version in found.values()})

    def _in_order(self, table: str) -> list[str]:
        return [key.rpartition(" ")[2] for key in sorted(self._state.keys(table), reverse=True)]

    def ranked(self, worklist: RankedWorklist) -> list[str]:
        """Return the ids of the assessments on a ranked list, the highest risk first."""
        return self._in_order(worklist.index)

    def silent(self) -> list[str]:
        """Return the ids of the current silent assessments, the most urgent first."""
        return self._in_order(_SILENT)

    def revisions(self, ids: Sequence[str]) -> list[Revision]:
        """Return the latest revisions of these assessments, in the same order."""
        found = self._current(ids)
        self._require_whole()
        return [found[each].revision for each in ids if each in found]

    def knows_some_by_number(self) -> bool:
        """Tell whether any patient has been assessed who came with a record number and no id."""
        return bool(self._state.read(_BY_NUMBER, [_BY_NUMBER]))

    def of_card(self, uuid: str) -> Version | None:
        """Return the latest version of the assessment that a card was about."""
        stem = warning_stem(uuid) if uuid.endswith(CardKind.WARNING) else uuid[:-1]
        fields = self._state.read(CARDS_TABLE, [stem]).get(stem)
        self._require_whole()
        return self.current(fields[""].decode()) if fields else None

    def overridden(self, cards: Collection[str]) -> set[str]:
        """Return those of these cards' uuids that a clinician has overridden."""
        return set(self._state.read(OVERRIDDEN_TABLE, cards))

    def feedback(self, assessment_id: str) -> list[Feedback]:
        """Return what clinicians did with an assessment's cards, oldest first."""
        stored = self._state.read(FEEDBACK_TABLE, [assessment_id]).get(assessment_id, {}).values()
        return sorted((msgspec.msgpack.decode(value, type=Feedback) for value in stored), key=lambda each: each.time)

    def follow_ups(self, patients: Collection[str]) -> list[FollowUp]:
        """Return the marks and undoings that were made under any of a patient's aliases, in order for each result."""
        stored = self._state.read(FOLLOW_UPS_TABLE, patients).values()
        self._require_whole()
        found = (msgspec.msgpack.decode(value, type=FollowUp) for fields in stored for value in fields.values())
        return sorted({each.id: each for each in found}.values(), key=lambda each: (each.number, each.time, each.id))

    @staticmethod
    def _note_feedback(notes: Sequence[Revision], work: UnitOfWork) -> None:
        """Store and count each piece of feedback once, although an EHR may tell of it more often."""
        stored = work.read(FEEDBACK_TABLE, {revision.id for revision in notes})
        for revision, feedback in ((revision, revision.feedback) for revision in notes if revision.feedback):
            field, known = f"{feedback.card} {feedback.outcome} {feedback.time}", stored.setdefault(revision.id, {})
            if field not in known:
                known[field] = encode(feedback)
                work.rows.append((FEEDBACK_TABLE, revision.id, field, known[field]))
                if feedback.outcome == "overridden":
                    work.rows.append((OVERRIDDEN_TABLE, feedback.card, "", b""))
                if not work.rebuilding:
                    FEEDBACK.labels(revision.model, feedback.outcome).inc()

    def _index(self, before: Revision | None, version: Version, work: UnitOfWork) -> None:
        revision = version.revision
        if before is None or before.identifier != revision.identifier:
            if before and before.identifier:
                work.rows.append((SUBJECTS_TABLE, before.identifier, revision.id, None))
            work.rows += [(SUBJECTS_TABLE, name, revision.id, b"") for name in names_in(revision)]
        self._relist(before, revision, work)
        if revision.lane is not Lane.LIVE:
            return
        if before is None and is_derived(revision.patient):
            work.rows.append((_BY_NUMBER, _BY_NUMBER, "", b""))
        if revision.model in self._order_checkers:
            work.rows.append((CARDS_TABLE, warning_stem(revision.id), "", revision.id.encode()))
        if version.first_of_card == version.number and self._lists.may_have_card(revision):
            work.rows.append((CARDS_TABLE, version.card(CardKind.VIEW)[:-1], "", revision.id.encode()))

    def _relist(self, before: Revision | None, revision: Revision, work: UnitOfWork) -> None:
        """Move an assessment from the places that it had on the lists to those that it has now."""
        is_redated = before is not None and revision.as_of < before.as_of
        was = self._lists.places_of(before)
        is_silent = revision.lane is Lane.SILENT  # An earlier release did not list those.
        if was != self._lists.places_of(revision) or is_redated or is_silent:
            work.rows += [(place.table, place.key, "", None) for place in was]
            self._lists.update(revision, work)

    def handle(self, entries: Sequence[Entry], work: UnitOfWork) -> None:
        """Store each revision that is newer than the last as its assessment's next version."""
        said = [(entry.offset, revision) for entry in entries for revision in revisions_in([entry])]
        self._note_feedback([revision for _, revision in said if revision.feedback], work)
        work.rows += [
            (FOLLOW_UPS_TABLE, each.patient, each.follow_up.id, encode(each.follow_up))
            for _, each in said
            if each.follow_up
        ]
        revisions = [(offset, revision) for offset, revision in said if not revision.mark]
        latest = self._current({revision.id for _, revision in revisions})
        changed, tallies = {}, Tallies(work)
        for offset, revision in revisions:
            before = latest.get(revision.id)
            if before is not None and revision.sequence <= before.revision.sequence:
                continue
            if revision.received is not None and not work.rebuilding:
                DELAY.observe(max(work.now - revision.received, 0.0))
            tallies.replace(before.revision if before else None, revision)
            version = self._history.add(before, next_version(before, as_kept(revision)), offset, work.rows)
            latest[revision.id] = changed[revision.id] = version
            self._index(before.revision if before else None, version, work)
        work.rows += [(CURRENT_TABLE, assessment_id, "", encode(each)) for assessment_id, each in changed.items()]
        tallies.save()

    def wake(self, keys: Sequence[str], work: UnitOfWork, log: Log) -> None:
        """Take assessments off their lists when their time is up."""
        for version in self._current(keys).values():
            self._lists.update(version.revision, work)

    def forget(self) -> None:
        """Do nothing, as the ledger caches nothing."""
