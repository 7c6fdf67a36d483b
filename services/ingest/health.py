"""This module keeps running counts of the input that cannot be used, and of the events that Subscriptions missed."""

from collections import defaultdict
from collections.abc import Sequence
from typing import TypeVar

import msgspec
from prometheus_client import Gauge

from febris.services.ingest.load_watch import LoadWatch
from febris.services.ingest.pull_watch import PullWatch
from febris.services.ingest.set_aside_index import BLOCKS, ListedRecord, id_of, records_before, row_for
from febris.services.ingest.unmapped import MOST_REFUSALS, Reports, by_need, keys_in, unused_input_in, update_reports
from febris.shared.chart.facts import DIRECTORY
from febris.shared.runtime.handler import UnitOfWork
from febris.shared.runtime.messages import FlawedRecord, Notice, Refusal, SetAside, UnknownCode, UnusedInput, encode
from febris.shared.storage.ports import Entry, Log, Row, State
from febris.shared.web.outcomes import Json

SCOPE = "feed"
_CODES, _CAUSES, _SUBSCRIPTIONS, _RESOURCES, _REFUSALS = "codes", "causes", "subscriptions", "resources", "refusals"
_COUNTED_AFRESH = _CODES, _CAUSES, _RESOURCES, BLOCKS
MISSED = Gauge("febris_subscription_events_missed", "Events that Subscriptions have counted and Febris has not had")

_MOST_AWAITED = 1000
T = TypeVar("T")


class _Tally(msgspec.Struct):
    """A _Tally counts one unknown code, or one cause of setting input aside. It is part of the stored format."""

    count: int = 0
    display: str = ""
    resembles: str = ""
    numbered: int = 0
    """This many records have ever been listed under the cause."""


class _Resource(msgspec.Struct, array_like=True):
    """A _Resource is what is known of one resource that has had a flaw. It is part of the stored format."""

    reports: Reports
    numbers: list[int] = []
    """Each item of its current report is listed under its cause with this number."""


class Subscription(msgspec.Struct):
    """A Subscription holds the event counts of one of the EHR's Subscriptions. It is part of the stored format."""

    events: int
    """This is the highest event number that the sender has told of."""
    missed: int = 0
    awaited: set[int] = set()
    """These are the numbers of the latest missed events. A sender's retries may yet bring them."""
    heard: float = 0.0
    """This is when the last notification came."""
    lost: float = 0.0
    """This is when the count of missed events last rose."""

    def learn(self, notice: Notice) -> None:
        """Update the counts from a notification. Any event number that it skips is missed."""
        if notice.type == "handshake" and notice.events_so_far < self.events:  # the sender counts afresh
            self.events = notice.events_so_far
            self.awaited = set()
        latest = max(notice.events_so_far, *notice.events, self.events)
        first_awaited = max(self.events, latest - _MOST_AWAITED - len(notice.events)) + 1
        self.awaited.update(range(first_awaited, latest + 1))
        arrived = self.awaited.intersection(notice.events)
        newly_missed = latest - self.events - len(arrived)  # negative when retries bring what had been missed
        self.missed += newly_missed
        if newly_missed > 0:
            self.lost = notice.time
        self.awaited = set(sorted(self.awaited - arrived)[-_MOST_AWAITED:])
        self.events = latest
        self.heard = max(self.heard, notice.time)


def _events_before(notice: Notice) -> int:
    """Return a Subscription's count before the first notice that Febris has had. Earlier events were not missed."""
    announced = len(notice.events)
    if announced == 0 and notice.type == "event-notification":
        announced = 1
    return max(0, notice.events_so_far - announced)


def _read(state: State, table: str, keys: Sequence[str], kind: type[T]) -> dict[str, T]:
    return {key: msgspec.msgpack.decode(fields[""], type=kind) for key, fields in state.read(table, keys).items()}


def purge_counts(_: Sequence[Entry], work: UnitOfWork) -> None:
    """Delete the counts after an erasure. They and the lists of records are all made afresh."""
    for table in _COUNTED_AFRESH:
        work.delete(table, list(work.state.keys(table)))


def _key_of(code: UnknownCode) -> str:
    return msgspec.json.encode((code.resource_type, code.system, code.code)).decode()


class _Counts:
    """A _Counts works out what one batch changes in the stored counts and lists."""

    def __init__(self, state: State, *, starts_over: bool) -> None:
        self._state, self._starts_over = state, starts_over
        self._tallies: dict[tuple[str, str], _Tally] = {}
        self._rows: list[Row] = []

    def _stored(self, table: str, keys: Sequence[str], kind: type[T]) -> dict[str, T]:
        return {} if self._starts_over or not keys else _read(self._state, table, keys, kind)

    def _tally(self, table: str, key: str) -> _Tally:
        if (table, key) not in self._tallies:
            self._tallies[table, key] = self._stored(table, [key], _Tally).get(key) or _Tally()
        return self._tallies[table, key]

    def _count_code(self, code: UnknownCode, change: int) -> None:
        tally = self._tally(_CODES, _key_of(code))
        tally.count += change
        tally.display, tally.resembles = tally.display or code.display, tally.resembles or code.resembles

    def _list(self, item: SetAside, record: FlawedRecord | None) -> int:
        """Count an item and list it under its cause. Return its number there."""
        tally = self._tally(_CAUSES, item.cause)
        key, holder, received = (record.key, record.holder, record.received) if record else ("", DIRECTORY, None)
        listed = ListedRecord(key, item.place, holder, item.detail, received)
        self._rows.append(row_for(item.cause, tally.numbered, listed))
        tally.count += 1
        tally.numbered += 1
        return tally.numbered - 1

    def _replace(self, resource: _Resource, before: FlawedRecord | None) -> None:
        """Take a resource's earlier report out of the counts and lists, and put its current one in."""
        if before:
            for code in before.unknown:
                self._count_code(code, -1)
            for item, number in zip(before.set_aside, resource.numbers, strict=True):
                self._tally(_CAUSES, item.cause).count -= 1
                self._rows.append(row_for(item.cause, number, None))
        resource.numbers = []
        if now := resource.reports.current:
            for code in now.unknown:
                self._count_code(code, 1)
            resource.numbers = [self._list(item, now) for item in now.set_aside]

    def rows_for(self, messages: Sequence[UnusedInput]) -> list[Row]:
        """Return the writes that add these messages."""
        resources = self._stored(_RESOURCES, list({key for each in messages for key in keys_in(each)}), _Resource)
        reports = defaultdict(Reports, {key: each.reports for key, each in resources.items()})
        before = {key: each.current for key, each in reports.items()}
        for message in messages:
            update_reports(reports, message)
            for code, count in message.unknown:
                self._count_code(code, count)
            for item in message.set_aside:
                self._list(item, None)
        for key, each in reports.items():
            resource = resources.get(key) or _Resource(each)
            if each.current != before.get(key):
                self._replace(resource, before.get(key))
            self._rows.append((_RESOURCES, key, "", encode(resource)))
        counts = [(*place, "", encode(tally) if tally.count else None) for place, tally in self._tallies.items()]
        return self._rows + counts


class FeedHealth:
    """FeedHealth is the stage handler that counts the set-aside topic, for `/feed` and `/status`."""

    def __init__(self, state: State, loads: LoadWatch, pulls: PullWatch) -> None:
        """Hand `loads` and `pulls` what those senders say of themselves, which comes on the same topic."""
        self._state, self._loads, self._pulls = state, loads, pulls

    def handle(self, entries: Sequence[Entry], work: UnitOfWork) -> None:
        """Add a batch's unknown codes, causes, refusals and notifications to what is stored."""
        messages = [unused_input_in(entry) for entry in entries]
        starts = [place for place, message in enumerate(messages) if message.starts_over]
        if starts:
            purge_counts((), work)
        work.rows += _Counts(self._state, starts_over=bool(starts)).rows_for(messages[max(starts, default=0) :])
        self._add_notices([message.notice for message in messages if message.notice], work)
        self._loads.handle([message.load for message in messages if message.load], work)
        self._pulls.handle([message.pull for message in messages if message.pull], work)
        if refusals := [refusal for message in messages for refusal in message.refusals]:
            work.rows.append((_REFUSALS, "latest", "", encode([*self._refusals(), *refusals][-MOST_REFUSALS:])))

    def _refusals(self) -> list[Refusal]:
        return _read(self._state, _REFUSALS, ["latest"], list[Refusal]).get("latest", [])

    def _add_notices(self, notices: list[Notice], work: UnitOfWork) -> None:
        known = _read(self._state, _SUBSCRIPTIONS, [notice.subscription for notice in notices], Subscription)
        for notice in notices:
            known.setdefault(notice.subscription, Subscription(_events_before(notice))).learn(notice)
        work.rows += [(_SUBSCRIPTIONS, key, "", encode(each)) for key, each in known.items()]

    def wake(self, keys: Sequence[str], work: UnitOfWork, log: Log) -> None:
        """Follow the back-loads, which alone set timers here."""
        self._loads.wake(keys, work, log)

    def forget(self) -> None:
        """Do nothing, since this handler caches nothing."""

    def _all(self, table: str, kind: type[T]) -> dict[str, T]:
        return _read(self._state, table, list(self._state.keys(table)), kind)

    def _commonest_first(self, table: str) -> list[tuple[str, _Tally]]:
        return sorted(self._all(table, _Tally).items(), key=lambda item: -item[1].count)

    def last_loss(self) -> float | None:
        """Return when a Subscription that still lacks an event last missed one, or None if none lacks any."""
        subscriptions = self._all(_SUBSCRIPTIONS, Subscription).values()
        return max((each.lost for each in subscriptions if each.awaited), default=None)

    def sender_warning(self, now: float) -> str:
        """Return a sentence for clinicians on any pull or back-load that leaves charts incomplete, or ""."""
        return self._pulls.warning(now) or self._loads.warning(now)

    def status(self, now: float) -> Json:
        """Return the missed events, the back-loads and the pulls for `/status`, and bring their gauges up to date."""
        missed = sum(each.missed for each in self._all(_SUBSCRIPTIONS, Subscription).values())
        MISSED.set(missed)
        return {"subscription_events_missed": missed} | self._loads.status(now) | self._pulls.status(now)

    def report(self) -> Json:
        """Return the counts for `/feed`, in the order in which they are shown. They hold no patient's values."""
        codes = [
            (
                UnknownCode(*msgspec.json.decode(key, type=tuple[str, str, str]), each.display, each.resembles),
                each.count,
            )
            for key, each in self._all(_CODES, _Tally).items()
        ]
        return {
            "codes": by_need(codes),
            "causes": [(each.count, cause, id_of(cause)) for cause, each in self._commonest_first(_CAUSES)],
            "refusals": self._refusals()[::-1],
            "subscriptions": self._all(_SUBSCRIPTIONS, Subscription),
        }

    def set_aside_for(self, cause_id: str, before: int | None) -> Json | None:
        """Return a page of the records that are set aside for a cause, or None if none is. They are patient data."""
        for cause, tally in self._all(_CAUSES, _Tally).items():
            if id_of(cause) == cause_id:
                page = records_before(self._state, cause, min(before or tally.numbered, tally.numbered))
                return {"cause": cause, "count": tally.count, "records": page.records, "older": page.older}
        return None
