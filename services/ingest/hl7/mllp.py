"""The MLLP listener. `AA` follows a durable write."""

import asyncio
import socket
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from prometheus_client import Counter

from services.ingest import intake
from services.ingest.door import Door
from services.ingest.fhir.body import UnreadableError
from services.ingest.hl7.message import MAX_BYTES, Segment, header_of
from shared.hl7.wire import END, START, framed, new_control_id, timestamp
from shared.runtime.messages import Leftovers, SetAside
from shared.storage.ports import StorageError
from shared.telemetry.logs import describe, logger

ACKNOWLEDGEMENTS = Counter("febris_hl7_messages", "HL7 v2 messages that came over MLLP, by their answer", ["answer"])

_FRAME_SECONDS = 60


def acknowledgement(header: Segment, answer: str, text: str, now: float) -> bytes:
    """In the sender's own delimiters, so that its fields can go back as they came."""
    marks, raw = header.delimiters, header.raw
    kind = marks.component.join(["ACK", marks.escaped(header.first(9)[2]), "ACK"])
    parties = raw(5) or "FEBRIS", raw(6), raw(3), raw(4)
    msh = (
        "MSH",
        marks.declared,
        *parties,
        timestamp(now),
        "",
        kind,
        new_control_id(),
        raw(11) or "P",
        raw(12) or "2.5.1",
    )
    msa = "MSA", answer, raw(10), marks.escaped(text[:200])
    return "".join(marks.field.join(fields).rstrip(marks.field) + "\r" for fields in (msh, msa)).encode()


class Listener:
    def __init__(self, door: Door) -> None:
        self._door = door
        self._connections: set[asyncio.StreamWriter] = set()

    async def _answer(self, message: bytes) -> tuple[str, str]:
        """AE means that resending is of no use, and AR that it is."""
        try:
            try:
                reading = await self._door.take(intake.Input(self._door.now(), message, kind="hl7"))
            except UnreadableError as error:
                await self._door.appender.append(Leftovers([SetAside("MLLP", str(error))]).messages())
                return "AE", str(error)
        except StorageError as error:
            logger.error("storage failed", cause=str(error))
            return "AR", "Storage is not available. Send this again."
        except Exception as error:
            logger.error("reading an HL7 message failed", **describe(error))
            return "AR", "Febris failed on this message. Its log has the place."
        aside = reading.leftovers().set_aside
        return "AA", f"Stored, with {len(aside)} set aside. {aside[0].cause}" if aside else ""

    async def _reply(self, writer: asyncio.StreamWriter, message: bytes, answer: str, text: str) -> None:
        ACKNOWLEDGEMENTS.labels(answer).inc()
        writer.write(framed(acknowledgement(header_of(message), answer, text, self._door.now())))
        await writer.drain()

    async def _converse(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Anything but frames ends the connection. That keeps out a web page which posts a frame to a local port."""
        while (byte := await reader.read(1)) and (byte == START or byte.isspace()):
            if byte != START:
                continue
            try:
                async with asyncio.timeout(_FRAME_SECONDS):
                    frame = await reader.readuntil(END[:1])
            except asyncio.LimitOverrunError:
                cause = f"The message is over the limit of {MAX_BYTES >> 20} MiB."
                await self._reply(writer, await reader.read(10_000), "AE", cause)
                while (rest := await reader.read(1 << 20)) and END[:1] not in rest:
                    pass
                continue
            message = frame[:-1].rpartition(START)[2]  # a sender that broke off begins again
            await self._reply(writer, message, *await self._answer(message))

    async def _connected(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._connections.add(writer)
        try:
            with suppress(OSError, asyncio.IncompleteReadError):
                writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
                await self._converse(reader, writer)
        finally:
            self._connections.discard(writer)
            writer.close()

    @asynccontextmanager
    async def serving(self, listener: socket.socket, tls: ssl.SSLContext | None) -> AsyncIterator[None]:
        server = await asyncio.start_server(self._connected, sock=listener, ssl=tls, limit=MAX_BYTES)
        try:
            yield
        finally:
            server.close()
            for writer in list(self._connections):  # what was not acknowledged is sent again
                writer.close()
