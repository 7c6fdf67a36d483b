"""This module reads all stored input again, under today's terminology and site profile."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence

from febris.services.ingest import intake
from febris.services.ingest.fhir.body import UnreadableError
from febris.services.ingest.fhir.records import EntryStatus, ParsedInput
from febris.services.ingest.losses import Loss, known_losses, record_of
from febris.services.ingest.parts import surviving
from febris.services.ingest.terminology.terms import Terminology
from febris.services.ingest.throttle import Throttle, portions
from febris.shared.chart.facts import DIRECTORY
from febris.shared.chart.time import iso
from febris.shared.runtime.erasures import Erasures, is_tombstone
from febris.shared.runtime.messages import Arrival, Replayed, UnusedInput, event
from febris.shared.storage.ports import Log, Message, Topic, scan

_MESSAGES_PER_APPEND = 500
_MANY_RECORDS = 100


class _Losses:
    """A _Losses gathers what is damaged or missing, less what an operator has since had sent again."""

    def __init__(self) -> None:
        self._found: list[Loss] = []
        self._resent: set[str] = set()
        self.any_ever = False

    def read(self, stored: intake.StoredInput, terms: Terminology) -> ParsedInput | None:
        """Read a stored input. If it is a loss, or a note on one, keep account of it and return None."""
        received = stored.input
        if received is None:
            self._found.append(Loss(stored.place, "It is damaged.", stored.holders, stored.resources))
        elif received.kind == "gap":
            self._found.append(Loss(stored.place, received.body.decode(), None))
        elif received.kind == "resent":
            self._resent.update(received.body.decode().splitlines())
        else:
            try:
                return intake.read(received, terms)
            except UnreadableError as error:
                cause = f"It was received at {iso(received.received)}, and is unreadable. {error}"
                self._found.append(Loss(stored.place, cause, stored.holders, stored.resources))
        self.any_ever = True
        return None

    def outstanding(self) -> list[Loss]:
        return [loss for loss in self._found if loss.place not in self._resent]


def _announcing(losses: Sequence[Loss], holders: Collection[str], log: Log) -> list[Message]:
    """Return the messages that tell of the losses.

    Every partition gets their record before it rescores its patients.
    """
    record = record_of(losses, version=sum(log.ends(Topic.INPUT).values()))
    one_for_each_partition = {log.partition_of(holder): holder for holder in (*holders, DIRECTORY)}
    arrivals = [event(holder, Arrival([record], replayed=True)) for holder in one_for_each_partition.values()]
    return arrivals + UnusedInput([loss.set_aside() for loss in losses]).messages()


def replay(
    log: Log, terms: Terminology, progress: Callable[[], None] = lambda: None, throttle: Throttle | None = None
) -> Counter[EntryStatus]:
    """Append new facts for all stored input, and return what became of its entries.

    Patients are rescored only at the end, so that nothing is published from a chart that is half replayed. A
    `throttle` keeps the replay from getting far ahead of a scoring stage that is running.
    """

    def append(messages: Sequence[Message]) -> None:
        for portion in portions(messages):
            if throttle:
                throttle.admit(portion)
            log.append(portion)

    tally: Counter[EntryStatus] = Counter()
    holders: set[str] = set()
    pending: list[Message] = []
    losses, erasures = _Losses(), Erasures(log)
    log.append(UnusedInput(starts_over=True).messages())
    for stored in (surviving(each, erasures, terms) for each in intake.stored_in(log)):
        if (reading := losses.read(stored, terms)) is None:
            holders.update(stored.holders or ())
            continue
        tally.update(reading.tally)
        holders.update(record.holder for record in reading.records)
        pending += intake.arrivals(reading.records, replayed=True) + reading.unused_by_record().messages()
        if len(pending) >= _MESSAGES_PER_APPEND or len(reading.records) >= _MANY_RECORDS:
            append(pending)
            pending = []
        progress()
    if losses.any_ever:
        holders.update(_assessed_patients(log, erasures))
        pending += _announcing(losses.outstanding(), holders, log)
        tally[EntryStatus.SET_ASIDE] += len(losses.outstanding())
    append(pending + [event(holder, Replayed()) for holder in sorted(holders)])
    return +tally  # without the counts of zero


def _assessed_patients(log: Log, erasures: Erasures) -> set[str]:
    """Return everyone who has an assessment, since all of a patient's input may be among what was lost."""
    entries = (entry for entry in scan(log, Topic.ASSESSMENTS) if entry.key and not is_tombstone(entry))
    return {
        entry.key
        for entry in entries
        if not erasures.covers(Topic.ASSESSMENTS, log.partition_of(entry.key), entry.offset, entry.key)
    }


def note_gap(log: Log, cause: str, now: float) -> None:
    """Put on record that the log lacks some input. It takes effect with the next replay."""
    log.append(intake.stored_as(intake.Input(now, cause.encode(), kind="gap"), ()))


def note_resent(log: Log, now: float) -> None:
    """Put on record that every known loss has been made good. It takes effect with the next replay."""
    places = "\n".join(item.place for item in known_losses(log))
    log.append(intake.stored_as(intake.Input(now, places.encode(), kind="resent"), ()))
