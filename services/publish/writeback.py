"""Holds the write-back stage, which sends the EHR the latest version of whatever is due, the sickest child first."""

import time
from collections.abc import Collection, Sequence
from copy import copy
from zlib import crc32

import msgspec
from msgspec.structs import replace

from febris.services.publish.calls import Call, Calls
from febris.services.publish.delivery import CREATE_SETTLE_SECONDS, SETTLE_SECONDS, Delivery
from febris.services.publish.ehr import Ehr, RejectedError, UnconfirmedError
from febris.services.publish.load_holds import LoadHolds
from febris.services.publish.outages import LONGEST_PAUSE, Outages
from febris.shared.chart.numbers import first_public_number
from febris.shared.chart.time import DAY, FOREVER, HOUR, MINUTE, Clock
from febris.shared.modelling.assessment import Lane, Mark, Revision
from febris.shared.runtime.deferred import SLICE, deferred
from febris.shared.runtime.erasures import Erasures
from febris.shared.runtime.handler import UnitOfWork
from febris.shared.runtime.messages import encode
from febris.shared.runtime.revisions import revisions_in
from febris.shared.storage.ports import Entry, Log, Message, State, Topic, scan

SCOPE = "write-back"

DELIVERIES_TABLE = "deliveries"  # patient -> assessment id -> delivery
_WAITING = "waiting"  # patients with something to send
_REJECTED = "rejected"  # assessment id -> whose it is, and why
_HELD = "held"  # those of the waiting patients who wait only for a back-load
LISTED = (_WAITING, _REJECTED, _HELD)

_SECONDS_PER_STEP = 0.5
_POLL_SECONDS = 0.05
"""A step waits this long for its calls to end. Those that have not are collected by a later step."""

_decode = msgspec.msgpack.Decoder(Delivery).decode

Deliveries = dict[str, dict[str, Delivery]]
Queues = dict[str, list[Delivery]]


def _marked(revision: Revision, mark: Mark) -> Message:
    return Message(Topic.ASSESSMENTS, revision.patient, encode(replace(revision, mark=mark)))


def send_again(log: Log, now: float) -> None:
    """Have every current assessment sent again. After a loss from the log, the EHR may hold unknown versions."""
    erasures, latest = Erasures(log), {}
    for entry in scan(log, Topic.ASSESSMENTS):
        is_erased = erasures.covers(Topic.ASSESSMENTS, log.partition_of(entry.key), entry.offset, entry.key)
        for revision in revisions_in([] if is_erased else [entry]):
            if revision.mark in (Mark.SENDING, Mark.SENT) and not revision.is_over(now):
                latest[revision.id] = _marked(revision, Mark.DOUBTED)
    log.append(list(latest.values()))


def backlog(state: State) -> int:
    """Count the patients who have an assessment waiting to be sent."""
    return state.count(_WAITING)


def held(state: State) -> int:
    """Count those patients of the backlog who wait only for a back-load to be whole."""
    return state.count(_HELD)


def rejected(state: State) -> int:
    """Count the assessments that the EHR has refused and does not have."""
    return state.count(_REJECTED)


def rejections(state: State) -> dict[str, str]:
    """Return for each assessment that the EHR has not taken the patient and the cause."""
    return {key: fields[""].decode() for key, fields in state.read(_REJECTED, list(state.keys(_REJECTED))).items()}


def _listing(delivery: Delivery) -> bytes:
    revision = delivery.latest
    number = f" ({found})" if (found := first_public_number([revision.identifier or ""])) else ""
    return f"{revision.patient}{number}: {delivery.rejection}".encode()


def _is_retry(queue: Sequence[Delivery]) -> bool:
    return all(delivery.rejections for delivery in queue)


def _can_wait(queue: Sequence[Delivery]) -> bool:
    """Tell whether these are all long-term risks, which are written only when no episode's verdict is on its way."""
    return all(delivery.latest.assessment.horizon for delivery in queue)


def _longest_wait_to_retry(delivery: Delivery) -> float:
    return MINUTE if delivery.is_urgent else 10 * MINUTE


def _as_of(queue: Sequence[Delivery]) -> float:
    return max(delivery.latest.as_of for delivery in queue)


class WriteBack:
    """WriteBack is the stage's handler. It has one writer for each patient, so their writes keep their order.

    A patient's timer stays due while their call is under way, and a later step stores what came of it.
    """

    def __init__(
        self, ehr: Ehr, resend_points: float, clock: Clock, only: Collection[str] = (), holds: LoadHolds | None = None
    ) -> None:
        """Write to `ehr`. If `only` names any models, no other model's assessments are sent.

        `holds` says which writes wait for a back-load.
        """
        self._holds = holds
        self._points, self._clock, self._only = resend_points, clock, only
        self._only_creates: bool = getattr(ehr, "only_creates", False)
        self._lead = 0.0
        """The stage's time is this far ahead of the clock, as it is for a while after that has stepped back."""
        self._outages = Outages(self._now)
        self._calls = Calls(ehr, self._outages)

    @property
    def fault(self) -> str:
        """Return why the EHR is taking nothing, or is leaving writes unanswered, while that is so."""
        return self._outages.fault or self._calls.fault

    def _now(self) -> float:
        return self._clock() + self._lead

    def forget(self) -> None:
        """Abandon the calls that are under way."""
        self._calls.abandon()

    def handle(self, entries: Sequence[Entry], work: UnitOfWork) -> None:
        """Note each live revision in its delivery, and set the patient's timer. Only `wake` sends anything."""
        about_ehr = (each for each in revisions_in(entries) if not each.feedback and not each.follow_up)
        live = (each for each in about_ehr if each.lane is Lane.LIVE)
        revisions = [each for each in live if not self._only or each.model in self._only]
        patients = self._load({each.patient for each in revisions}, work)
        for logged in revisions:
            revision = replace(logged, received=None, mark=None)
            delivery = patients[revision.patient].setdefault(revision.id, Delivery(revision))
            delivery.learn(revision, logged.mark, work.now)
        self._look_up_loads(patients, work)
        for patient, deliveries in patients.items():
            self._store(patient, deliveries, work)
        self._set_timers(patients, work)

    def wake(self, keys: Sequence[str], work: UnitOfWork, log: Log) -> None:
        """Begin the writes that are due, and store what came of those that have ended. It may be called early."""
        patients = self._load(keys, work)
        self._look_up_loads(patients, work)
        idle = (patient for patient in keys if patient not in self._calls)
        queues = {patient: queue for patient in idle if (queue := self._queue(patients[patient].values(), work.now))}
        pressing = {patient: queue for patient, queue in queues.items() if work.is_deferred or not _can_wait(queue)}
        chosen = self._choose(pressing, work.now)
        self._record_intents(chosen, work, log)
        self._begin(chosen)
        self._calls.wait_for(keys, _POLL_SECONDS)
        for patient, deliveries in patients.items():
            if call := self._calls.collect(patient):
                self._settle(call, deliveries, work)
            elif patient in self._calls and patient in chosen:
                for delivery in chosen[patient]:
                    delivery.doubt(work.now, self._to_write(delivery))
            if call or patient in chosen or (patient not in queues and patient not in self._calls):
                self._store(patient, deliveries, work)
        self._set_timers(patients, work)

    def _look_up_loads(self, patients: Deliveries, work: UnitOfWork) -> None:
        if self._holds:
            self._holds.look_up([each for deliveries in patients.values() for each in deliveries.values()], work)

    def _due(self, delivery: Delivery, now: float) -> float:
        """Return when to send a delivery, or to ask again whether its back-load is whole."""
        due = delivery.due(now, self._points)
        return max(due, self._holds.held_until(delivery, now)) if self._holds and due <= now else due

    def _waiting(self, deliveries: Collection[Delivery], now: float) -> list[Delivery]:
        return sorted((d for d in deliveries if d.due(now, self._points) < FOREVER), key=lambda d: d.latest.sequence)

    def _queue(self, deliveries: Collection[Delivery], now: float) -> list[Delivery]:
        """Return a patient's deliveries that are due now, in their order. Nothing overtakes a write in doubt."""
        waiting = self._waiting(deliveries, now)
        if any(delivery.in_doubt and not delivery.rejections and delivery.not_before > now for delivery in waiting):
            return []
        return [delivery for delivery in waiting if self._due(delivery, now) <= now]

    def _turn_of(self, patient: str, queue: Sequence[Delivery]) -> float:
        return self._outages.turn_of(patient, is_retry=_is_retry(queue), as_of=_as_of(queue))

    def _choose(self, queues: Queues, now: float) -> Queues:
        """Choose whom to write for now. A hash breaks ties, as patients whom the EHR refuses may have similar ids."""
        outages = self._outages
        # After a long run of failures, the latest patient is the least likely to share the others' trouble.
        wants_the_latest = outages.is_pacing_all and not outages.is_away

        def place(patient: str) -> tuple[float, ...]:
            queue = queues[patient]
            failures = min(delivery.rejections for delivery in queue)
            if wants_the_latest:
                return failures, -_as_of(queue)
            return failures, outages.suspects(patient), -max(each.urgency for each in queue), crc32(patient.encode())

        allowed = [patient for patient, queue in queues.items() if self._turn_of(patient, queue) <= now]
        if not self._calls.has_room_to_retry():
            allowed = [patient for patient in allowed if not _is_retry(queues[patient])]
        if not allowed or not self._calls.wait_for_room(time.monotonic() + _POLL_SECONDS):
            return {}
        allowed.sort(key=place)
        is_probe = outages.is_pacing_all or (outages.is_on and _is_retry(queues[allowed[0]]))
        return {patient: queues[patient] for patient in allowed[: 1 if is_probe else SLICE]}

    def _to_write(self, delivery: Delivery) -> Revision:
        """Return the revision to write. A create in doubt is settled first, unless there is news since."""
        return (delivery.unsettled(self._points) if self._only_creates else None) or delivery.latest

    def _record_intents(self, queues: Queues, work: UnitOfWork, log: Log) -> None:
        """Log the writes before they begin, so that even after a crash a withdrawal follows what the EHR may have."""
        writes = [(delivery, self._to_write(delivery)) for queue in queues.values() for delivery in queue]
        if first_tries := [revision for delivery, revision in writes if delivery.attempted < revision.sequence]:
            log.append([_marked(revision, Mark.SENDING) for revision in first_tries])
        begun = []
        for delivery, revision in writes:
            delivery.attempt(revision)
            begun.append(copy(delivery))
            begun[-1].doubt(work.now, revision)
        work.write([(DELIVERIES_TABLE, each.latest.patient, each.latest.id, encode(each)) for each in begun])

    def _begin(self, queues: Queues) -> None:
        """Begin as many calls as there is room for within a step. An outage that shows meanwhile stops the rest."""
        until = time.monotonic() + _SECONDS_PER_STEP
        for patient, queue in queues.items():
            if not self._calls.wait_for_room(until):
                return
            if self._turn_of(patient, queue) <= self._now():
                self._outages.trying(patient, is_retry=_is_retry(queue))
                self._calls.begin(patient, [replace(each, latest=self._to_write(each)) for each in queue])

    def _settle(self, call: Call, deliveries: dict[str, Delivery], work: UnitOfWork) -> None:
        """Note what came of a call. Newer revisions may have come meanwhile, and the patient may have been erased."""
        now, is_suspect = self._now(), self._outages.suspects(call.patient)
        begun = {key: delivery for key, delivery in deliveries.items() if delivery.attempted}
        for before in call.deliveries:
            if delivery := begun.get(before.latest.id):
                delivery.undoubt(before)
        for revision, error, is_outage in call.outcomes:
            if (delivery := begun.get(revision.id)) is None:
                continue
            if error is None:
                delivery.written(revision)
                work.outbox.append(_marked(revision, Mark.SENT))
            elif isinstance(error, RejectedError):
                delivery.refused(str(error), now, HOUR)
                delivery.unconfirmed = isinstance(error, UnconfirmedError)
            else:
                if is_outage:
                    delivery.rejection, delivery.excused = error.in_full, True
                else:
                    longest = LONGEST_PAUSE if is_suspect else _longest_wait_to_retry(delivery)
                    delivery.refused(error.in_full, now, longest, excused=is_suspect)
                    delivery.hold(now, min(error.wait, HOUR))
                if error.maybe_written:
                    delivery.doubt(now, revision, CREATE_SETTLE_SECONDS if self._only_creates else SETTLE_SECONDS)

    def _load(self, patients: Collection[str], work: UnitOfWork) -> Deliveries:
        self._lead = max(work.now - self._clock(), 0.0)
        stored = work.read(DELIVERIES_TABLE, patients)
        found = {key: {field: _decode(value) for field, value in stored.get(key, {}).items()} for key in patients}
        for deliveries in found.values():
            for delivery in deliveries.values():
                delivery.follow_the_clock(work.now)
        return found

    def _store(self, patient: str, deliveries: dict[str, Delivery], work: UnitOfWork) -> None:
        waiting, is_held = False, True
        for assessment_id, delivery in deliveries.items():
            due = delivery.due(work.now, self._points)
            delivery.note_whether_due(work.now, is_due=due <= max(work.now, delivery.not_before))
            refused = delivery.rejections > 0 and due < FOREVER
            if due <= delivery.not_before and (delivery.excused or not refused):
                waiting = True
                is_held &= self._due(delivery, work.now) > due
            work.rows.append((DELIVERIES_TABLE, patient, assessment_id, encode(delivery)))
            work.rows.append((_REJECTED, assessment_id, "", _listing(delivery) if refused else None))
        work.rows.append((_WAITING, patient, "", b"" if waiting else None))
        work.rows.append((_HELD, patient, "", b"" if waiting and is_held else None))

    def _set_timers(self, patients: Deliveries, work: UnitOfWork) -> None:
        check_at = work.now + self._calls.seconds_to_next_check()  # any call that is under way may end an outage
        for patient, deliveries in patients.items():
            work.timers[patient] = self._timer(patient, deliveries.values(), work.now, check_at)

    def _timer(self, patient: str, deliveries: Collection[Delivery], now: float, check_at: float) -> float | None:
        """Return when to wake for a patient. The longest overdue come first, so an urgent one's is in the past."""
        if patient in self._calls:
            return 0.0
        if not (waiting := self._waiting(deliveries, now)):
            return min((at for each in deliveries if (at := each.second_look) > now), default=None)
        soonest = min(self._due(delivery, now) for delivery in waiting)
        in_doubt = (each.not_before for each in waiting if each.in_doubt and not each.rejections)
        queue = self._queue(deliveries, now) or waiting
        turn = min(check_at, self._turn_of(patient, queue))
        if (due := max(soonest, turn, *in_doubt)) > now:
            return due
        if _can_wait(queue):  # A correction goes before a first risk.
            return deferred(now - DAY if any(each.sent for each in waiting) else now)
        return now - DAY if any(each.is_urgent and not each.rejections for each in waiting) else now
