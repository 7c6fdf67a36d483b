"""The write-back stage: one writer for each patient, sending the latest version of whatever is due, oldest first."""

from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor

import msgspec
from msgspec.structs import replace
from prometheus_client import Counter

from services.publish.delivery import SETTLE_SECONDS, Delivery
from services.publish.ehr import Ehr, RejectedError, UnavailableError
from shared.chart.time import FOREVER, HOUR, MINUTE, Clock
from shared.modelling.assessment import Issued, Lane, Mark
from shared.runtime.messages import encode
from shared.runtime.revisions import revisions_in
from shared.runtime.stage import Work
from shared.storage.ports import Entry, Log, Message, State, Topic
from shared.telemetry.logs import logger

WRITES = Counter("febris_writes", "Tries at writing an assessment to the EHR", ["result"])

SCOPE = "write-back"

_DELIVERIES = "deliveries"  # patient -> assessment id -> delivery
_WAITING = "waiting"  # patients with something to send
_REJECTED = "rejected"  # assessment id -> why
LISTED = (_WAITING, _REJECTED)

_WRITERS = 4
_PATIENTS_PER_STEP = 32

_decode = msgspec.msgpack.Decoder(Delivery).decode

Deliveries = dict[str, dict[str, Delivery]]


def _marked(issued: Issued, mark: Mark) -> Message:
    return Message(Topic.ASSESSMENTS, issued.patient, encode(replace(issued, mark=mark)))


def backlog(state: State) -> int:
    return state.count(_WAITING)


def rejected(state: State) -> int:
    return state.count(_REJECTED)


def rejections(state: State) -> dict[str, str]:
    return {key: fields[""].decode() for key, fields in state.read(_REJECTED, list(state.keys(_REJECTED))).items()}


class WriteBack:
    def __init__(self, ehr: Ehr, resend_points: float, clock: Clock, only: Collection[str] = ()) -> None:
        """With `only`, no other model's assessments are sent."""
        self._ehr, self._points, self._clock, self._only = ehr, resend_points, clock, only
        self._outages = 0
        self._resume_at = 0.0
        self.fault = ""
        """Why the EHR is taking nothing, while that is so."""

    def forget(self) -> None:
        """It caches nothing."""

    def handle(self, entries: Sequence[Entry], work: Work) -> None:
        live = (each for each in revisions_in(entries) if each.lane is Lane.LIVE and not each.feedback)
        revisions = [each for each in live if not self._only or each.model in self._only]
        patients = self._load({issued.patient for issued in revisions}, work)
        for issued in revisions:
            revision = replace(issued, received=None, mark=None)
            patients[issued.patient].setdefault(issued.id, Delivery(revision)).learn(revision, issued.mark, work.now)
        self._store(patients, work)

    def wake(self, keys: Sequence[str], work: Work, log: Log) -> None:
        if work.now < self._resume_at:
            work.timers.update(dict.fromkeys(keys, self._resume_at))
            return
        at_once = 1 if self._outages else _PATIENTS_PER_STEP
        work.timers.update(dict.fromkeys(keys[at_once:], work.now))
        patients = self._load(keys[:at_once], work)
        queues = [self._queue(deliveries.values(), work.now) for deliveries in patients.values()]
        self._record_intents([delivery for queue in queues for delivery in queue], work, log)
        with ThreadPoolExecutor(_WRITERS) as writers:
            failures = [failure for failure in writers.map(self._send, queues) if failure]
        sent = (d.latest for queue in queues for d in queue if d.sent is d.latest)
        work.outbox += [_marked(issued, Mark.SENT) for issued in sent]
        if failures:
            self._outages += 1
            pause = max(min(2.0 ** min(self._outages - 1, 10), MINUTE), min(max(f.wait for f in failures), HOUR))
            self._resume_at, self.fault = self._clock() + pause, str(failures[0])
            logger.warning("the EHR is not taking writes", cause=self.fault, retry_in_seconds=pause)
        elif any(queues):
            self._outages, self.fault = 0, ""
        self._store(patients, work)

    def _queue(self, deliveries: Collection[Delivery], now: float) -> list[Delivery]:
        """Nothing overtakes a write that is in doubt."""
        waiting = sorted((d for d in deliveries if d.due(now, self._points) < FOREVER), key=lambda d: d.latest.sequence)
        if any(delivery.in_doubt and not delivery.rejections and delivery.not_before > now for delivery in waiting):
            return []
        return [delivery for delivery in waiting if delivery.due(now, self._points) <= now]

    @staticmethod
    def _record_intents(deliveries: Sequence[Delivery], work: Work, log: Log) -> None:
        """So that after a crash, or the loss of the state, a withdrawal still follows what the EHR may have got."""
        if first_tries := [each.latest for each in deliveries if each.attempted < each.latest.sequence]:
            log.append([_marked(issued, Mark.SENDING) for issued in first_tries])
        for delivery in deliveries:
            delivery.attempted = delivery.latest.sequence
        begun = (replace(each, in_doubt=True, not_before=work.now + SETTLE_SECONDS) for each in deliveries)
        work.write([(_DELIVERIES, each.latest.patient, each.latest.id, encode(each)) for each in begun])

    def _send(self, queue: Sequence[Delivery]) -> UnavailableError | None:
        for delivery in queue:
            try:
                self._ehr.put(delivery.latest, amends=delivery.sent is not None)
            except UnavailableError as error:
                WRITES.labels("unavailable").inc()
                if error.maybe_written:
                    delivery.in_doubt, delivery.not_before = True, self._clock() + SETTLE_SECONDS
                return error
            except RejectedError as error:
                WRITES.labels("rejected").inc()
                logger.error("the EHR rejected an assessment; `febris rejected` says why", model=delivery.latest.model)
                delivery.rejections += 1
                delivery.rejection = str(error)
                delivery.not_before = self._clock() + min(2.0 ** min(delivery.rejections, 12), HOUR)
            else:
                WRITES.labels("written").inc()
                delivery.sent, delivery.in_doubt, delivery.not_before = delivery.latest, False, 0.0
                delivery.rejections, delivery.rejection = 0, ""
        return None

    @staticmethod
    def _load(patients: Collection[str], work: Work) -> Deliveries:
        stored = work.read(_DELIVERIES, patients)
        return {key: {field: _decode(value) for field, value in stored.get(key, {}).items()} for key in patients}

    def _store(self, patients: Deliveries, work: Work) -> None:
        for patient, deliveries in patients.items():
            soonest, held_until, waiting = FOREVER, self._resume_at, False
            for assessment_id, delivery in deliveries.items():
                due = delivery.due(work.now, self._points)
                refused = delivery.rejections > 0 and due < FOREVER
                soonest = min(soonest, due)
                waiting |= due <= delivery.not_before and not refused
                if delivery.in_doubt and not refused:
                    held_until = max(held_until, delivery.not_before)
                work.rows.append((_DELIVERIES, patient, assessment_id, encode(delivery)))
                work.rows.append((_REJECTED, assessment_id, "", delivery.rejection.encode() if refused else None))
            work.rows.append((_WAITING, patient, "", b"" if waiting else None))
            work.timers[patient] = None if soonest == FOREVER else max(soonest, held_until, work.now)
