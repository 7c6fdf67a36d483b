"""This module reads, stores and counts input of every kind, however it came."""

import asyncio
from collections.abc import Callable

from prometheus_client import Counter, Gauge

from febris.services.ingest import intake
from febris.services.ingest.fhir.records import EntryStatus, ParsedInput
from febris.services.ingest.hl7.long_batches import read_in_parts
from febris.services.ingest.pools import WorkerPools
from febris.services.ingest.refusals import Refusals
from febris.services.ingest.terminology.terms import Terminology
from febris.services.ingest.throttle import Throttle, is_bulk, portions
from febris.shared.chart.time import Clock
from febris.shared.runtime.clock import ArrivalClock
from febris.shared.runtime.messages import UnusedInput
from febris.shared.runtime.senders import LoadNote
from febris.shared.storage.ports import Message
from febris.shared.web.appender import Appender
from febris.shared.web.outcomes import Json

ENTRIES = Counter("febris_entries", "Entries stored, by what became of them", ["fate"])
UNKNOWN_CODES = Counter("febris_unknown_codes", "Codings that the terminology does not know")
LAST_INPUT = Gauge("febris_last_input_timestamp_seconds", "When input was last stored")


class Receiver:
    """The Receiver is what the HTTP routes and the MLLP listener share to store input durably.

    `terms` returns the terminology that is now in force, and `now` stamps input with its time of arrival.
    """

    def __init__(self, appender: Appender, terms: Callable[[], Terminology], clock: Clock, throttle: Throttle) -> None:
        self._throttle, self._turn_of_bulk = throttle, asyncio.Lock()
        self.appender = appender
        self.terms = terms
        self.now = ArrivalClock(clock)
        self.pools = WorkerPools()
        self.refusals = Refusals(appender, clock)
        self._entries = {fate: ENTRIES.labels(fate) for fate in EntryStatus}
        self._tally = dict.fromkeys(EntryStatus, 0)

    def status(self) -> Json:
        """Return, for `/status`, how many entries this process has read, left unused and set aside."""
        return {"entries": dict(self._tally)}

    async def take(self, received: intake.Input) -> ParsedInput:
        """Read an input and store it durably. Raise UnreadableError, BusyError or StorageError if that fails."""

        def read() -> tuple[ParsedInput, list[Message]]:
            if received.kind == "hl7-batch":
                return read_in_parts(received, self.terms())
            reading = intake.read(received, self.terms())
            return reading, intake.messages(received, reading)

        async def store(found: tuple[ParsedInput, list[Message]]) -> ParsedInput:
            reading, messages = found
            await self.store(received, reading, messages)
            return reading

        return await self.pools.run(len(received.body), read, store)

    async def store(self, received: intake.Input, reading: ParsedInput, messages: list[Message]) -> None:
        """Append the messages of an input that has been read, and count its entries once they are durable."""
        if received.load is not None:
            messages = UnusedInput(load=LoadNote(received.load, "sending", received.received)).messages() + messages
        await (self._append_bulk(messages) if is_bulk(messages) else self.appender.append(messages))
        for fate, count in reading.tally.items():
            if count:
                self._tally[fate] += count
                self._entries[fate].inc(count)
        if reading.unknown:
            UNKNOWN_CODES.inc(reading.unknown.total())
        LAST_INPUT.set(received.received)

    async def _append_bulk(self, messages: list[Message]) -> None:
        """Append a portion at a time, in turn with other bulk input, so that live input can come in between."""
        for portion in portions(messages):
            async with self._turn_of_bulk:
                await asyncio.to_thread(self._throttle.admit, portion)
                await self.appender.append(portion)
