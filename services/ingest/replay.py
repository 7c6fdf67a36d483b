"""Reading all stored input again, under today's terminology and site profile."""

from collections import Counter
from collections.abc import Callable

import msgspec

from services.ingest import intake
from services.ingest.fhir.body import UnreadableError
from services.ingest.fhir.records import Fate
from services.ingest.terminology.terms import Terminology
from shared.runtime.messages import Leftovers, Replayed, SetAside, event
from shared.storage.ports import Log, Message, Topic, scan

_MESSAGES_PER_APPEND = 500


def replay(log: Log, terms: Terminology, progress: Callable[[], None] = lambda: None) -> Counter[Fate]:
    """Patients are rescored only at the end, so that nothing is published from a chart that is half replayed."""
    tally: Counter[Fate] = Counter()
    holders: set[str] = set()
    pending: list[Message] = []
    stored = scan(log, Topic.INPUT)
    log.append([Leftovers(starts_over=True).message()])
    for entry in stored:
        try:
            reading = intake.read(msgspec.msgpack.decode(entry.value, type=intake.Input), terms)
        except (msgspec.DecodeError, UnreadableError) as error:
            tally[Fate.SET_ASIDE] += 1
            pending.append(
                Leftovers([SetAside(f"input {entry.offset}", f"Stored input is unreadable: {error}")]).message()
            )
            continue
        tally += reading.tally
        holders.update(record.holder for record in reading.records)
        pending += intake.arrivals(reading.records, replayed=True) + intake.leftovers(reading)
        if len(pending) >= _MESSAGES_PER_APPEND or len(entry.value) > 1 << 16:
            log.append(pending)
            pending = []
        progress()
    log.append(pending + [event(holder, Replayed()) for holder in sorted(holders)])
    return tally
