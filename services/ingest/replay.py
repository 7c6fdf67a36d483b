"""Reading all stored input again, under today's terminology and site profile."""

from collections import Counter
from collections.abc import Callable

from services.ingest import intake
from services.ingest.fhir.body import UnreadableError
from services.ingest.fhir.records import Fate
from services.ingest.terminology.terms import Terminology
from shared.runtime.messages import Leftovers, Replayed, SetAside, event
from shared.storage.ports import Log, Message

_MESSAGES_PER_APPEND = 500


def replay(log: Log, terms: Terminology, progress: Callable[[], None] = lambda: None) -> Counter[Fate]:
    """Patients are rescored only at the end, so that nothing is published from a chart that is half replayed."""
    tally: Counter[Fate] = Counter()
    holders: set[str] = set()
    pending: list[Message] = []
    log.append(Leftovers(starts_over=True).messages())
    for received in intake.stored_inputs(log):
        try:
            if received is None:
                raise UnreadableError("It is damaged.")
            reading = intake.read(received, terms)
        except UnreadableError as error:
            tally[Fate.SET_ASIDE] += 1
            pending += Leftovers([SetAside("stored input", f"Stored input is unreadable. {error}")]).messages()
            continue
        tally.update(reading.tally)
        holders.update(record.holder for record in reading.records)
        pending += intake.arrivals(reading.records, replayed=True) + reading.leftovers().messages()
        if len(pending) >= _MESSAGES_PER_APPEND or len(received.body) > 1 << 16:
            log.append(pending)
            pending = []
        progress()
    log.append(pending + [event(holder, Replayed()) for holder in sorted(holders)])
    return +tally
