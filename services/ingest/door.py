"""Where input of every kind is read, stored and counted, however it came."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

from prometheus_client import Counter, Gauge

from services.ingest import intake
from services.ingest.fhir.body import GZIP_MAGIC
from services.ingest.fhir.records import Fate, Reading
from services.ingest.terminology.terms import Terminology
from shared.chart.time import Clock
from shared.runtime.clock import ArrivalClock
from shared.storage.ports import Message
from shared.web.appender import Appender
from shared.web.outcomes import Json

ENTRIES = Counter("febris_entries", "Entries stored, by what became of them", ["fate"])
UNKNOWN_CODES = Counter("febris_unknown_codes", "Codings that the terminology does not know")
LAST_INPUT = Gauge("febris_last_input_timestamp_seconds", "When input was last stored")

_SMALL_BODY = 256 << 10
_SMALL_GZIP = 4 << 10

T = TypeVar("T")


class Door:
    def __init__(self, appender: Appender, terms: Callable[[], Terminology], clock: Clock) -> None:
        self.appender, self.terms, self.now = appender, terms, ArrivalClock(clock)
        self._large_bodies = asyncio.Semaphore(2)
        self._entries = {fate: ENTRIES.labels(fate) for fate in Fate}
        self._tally = dict.fromkeys(Fate, 0)

    def status(self) -> Json:
        return {"entries": dict(self._tally)}

    async def sized(self, body: bytes, read: Callable[[], T]) -> T:
        """A small body is read on the event loop; a larger one on a thread, so that other requests go on."""
        if len(body) <= (_SMALL_GZIP if body.startswith(GZIP_MAGIC) else _SMALL_BODY):
            return read()
        async with self._large_bodies:
            return await asyncio.to_thread(read)

    async def take(self, received: intake.Input) -> Reading:
        """Raises UnreadableError and StorageError."""

        def read() -> tuple[Reading, list[Message]]:
            reading = intake.read(received, self.terms())
            return reading, intake.messages(received, reading)

        reading, messages = await self.sized(received.body, read)
        await self.store(received, reading, messages)
        return reading

    async def store(self, received: intake.Input, reading: Reading, messages: list[Message]) -> None:
        await self.appender.append(messages)
        for fate, count in reading.tally.items():
            if count:
                self._tally[fate] += count
                self._entries[fate].inc(count)
        if reading.unknown:
            UNKNOWN_CODES.inc(reading.unknown.total())
        LAST_INPUT.set(received.received)
