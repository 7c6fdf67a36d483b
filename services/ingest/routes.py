"""The FHIR routes that an EHR pushes to. A 2xx follows a durable write."""

import asyncio
import math
import re
from collections.abc import Callable
from importlib.metadata import version
from urllib.parse import quote

import msgspec
from fastapi import APIRouter, HTTPException, Request, Response
from prometheus_client import Counter, Gauge

from services.ingest import intake, replies
from services.ingest.fhir.body import GZIP_MAGIC, MAX_BYTES, Body, UnreadableError, too_large
from services.ingest.fhir.records import Fate, Reading, read_entries
from services.ingest.fhir.references import ID
from services.ingest.terminology.terms import Terminology
from shared.chart.time import Clock
from shared.storage.ports import Message
from shared.web.appender import Appender
from shared.web.outcomes import Json, fhir_response

ENTRIES = Counter("febris_entries", "Entries stored, by what became of them", ["fate"])
UNKNOWN_CODES = Counter("febris_unknown_codes", "Codings that the terminology does not know")
REFUSED = Counter("febris_bodies_refused", "Bodies that could not be read, or were over a limit", ["status"])
LAST_INPUT = Gauge("febris_last_input_timestamp_seconds", "When input was last stored")

_SMALL_BODY = 256 << 10  # read on the event loop; a larger one on a thread, so that other requests go on
_SMALL_GZIP = 4 << 10
_TYPE = re.compile(r"[A-Z][A-Za-z]{1,60}")

Check = Callable[[Body], None]


def _anything(_: Body) -> None:
    pass


def _a_message(body: Body) -> None:
    if not replies.is_message(body):
        raise UnreadableError("$process-message takes a Bundle of type message whose first entry is a MessageHeader.")


def _of_type(resource_type: str, resource_id: str | None = None) -> Check:
    def check(body: Body) -> None:
        found = {"Bundle"} if body.bundle_type is not None else {entry.type for entry in body.entries if entry.type}
        if wrong := found - {resource_type}:
            raise UnreadableError(f"The address is for a {resource_type}, but the body holds a {min(wrong)[:60]}.")
        if resource_id and body.bundle_type is None and body.entries[0].type:
            sent = msgspec.json.decode(body.entries[0].json, type=_Identified).id
            if sent and msgspec.json.decode(sent) not in (resource_id, None, ""):
                raise UnreadableError("The id in the body is not the id in the address.")

    return check


class _Identified(msgspec.Struct):
    id: msgspec.Raw = msgspec.Raw()


def _target(request: Request, resource_type: str, resource_id: str | None) -> str:
    if not _TYPE.fullmatch(resource_type):
        raise HTTPException(404, "The address does not name a FHIR resource type.")
    if resource_id is not None:
        if not re.fullmatch(ID, resource_id):
            raise HTTPException(400, "An id holds a space, /, ? or #, or is over 512 characters long.")
        return f"{resource_type}/{resource_id}"
    if request.method == "POST":
        return resource_type
    if "identifier" not in request.query_params or len(request.query_params.keys() - {"_format"}) > 1:
        raise HTTPException(400, f"A {request.method} needs an id, or else ?identifier=SYSTEM|VALUE alone.")
    return f"{resource_type}?identifier={quote(request.query_params['identifier'])}"


async def content_of(request: Request) -> bytes:
    if request.headers.get("content-encoding", "gzip").lower() not in ("gzip", "x-gzip", "identity"):
        raise UnreadableError("The only Content-Encoding that Febris reads is gzip.", 415)
    if int(request.headers.get("content-length", 0)) > MAX_BYTES:
        raise too_large()
    chunks, size = [], 0
    async for chunk in request.stream():
        chunks.append(chunk)
        size += len(chunk)
        if size > MAX_BYTES:
            raise too_large()
    return b"".join(chunks)


class Ingest:
    def __init__(self, appender: Appender, terms: Callable[[], Terminology], clock: Clock) -> None:
        self.appender, self._terms, self._clock = appender, terms, clock
        self._last_received = 0.0
        self._large_bodies = asyncio.Semaphore(2)
        self._entries = {fate: ENTRIES.labels(fate) for fate in Fate}
        self.tally = dict.fromkeys(Fate, 0)

    def status(self) -> Json:
        return {"entries": dict(self.tally)}

    def _read(self, received: intake.Input, check: Check) -> tuple[Body, Reading, list[Message]]:
        body = intake.body_of(received)
        check(body)
        reading = read_entries(body.entries, self._terms(), received.received)
        return body, reading, intake.messages(received, reading)

    async def _store(self, request: Request, check: Check, target: str = "") -> tuple[Body, Reading]:
        try:
            content = await content_of(request)
            ndjson = "ndjson" in request.headers.get("content-type", "").lower()
            received = intake.Input(self.now(), content, ndjson, request.method, target)
            if len(content) <= (_SMALL_GZIP if content.startswith(GZIP_MAGIC) else _SMALL_BODY):
                body, reading, messages = self._read(received, check)
            else:
                async with self._large_bodies:
                    body, reading, messages = await asyncio.to_thread(self._read, received, check)
        except UnreadableError as error:
            REFUSED.labels(error.status).inc()
            raise HTTPException(error.status, str(error)) from error
        await self._append(received, reading, messages)
        return body, reading

    def now(self) -> float:
        """Arrival breaks the last tie between versions, so no two inputs may share a time."""
        self._last_received = max(self._clock(), math.nextafter(self._last_received, math.inf))
        return self._last_received

    async def take(self, received: intake.Input) -> Reading:
        """For small input that comes by another door."""
        reading = intake.read(received, self._terms())
        await self._append(received, reading, intake.messages(received, reading))
        return reading

    async def _append(self, received: intake.Input, reading: Reading, messages: list[Message]) -> None:
        await self.appender.append(messages)
        for fate, count in reading.tally.items():
            self.tally[fate] += count
            self._entries[fate].inc(count)
        if reading.unknown:
            UNKNOWN_CODES.inc(reading.unknown.total())
        LAST_INPUT.set(received.received)

    async def _take_any(self, request: Request, check: Check) -> Response:
        body, reading = await self._store(request, check)
        return replies.to_bundle(body, reading, _base(request) if body.bundle_type == "message" else "", self._clock())

    async def _take_one(self, request: Request, resource_type: str, resource_id: str | None) -> Response:
        target = _target(request, resource_type, resource_id)
        body, reading = await self._store(request, _of_type(resource_type, resource_id), target)
        if body.bundle_type is None and len(reading.outcomes) == 1:
            return replies.to_resource(reading, request.method, _base(request))
        return replies.to_bundle(body, reading, _base(request), self._clock())

    def router(self) -> APIRouter:
        router = APIRouter(prefix="/fhir")
        statement = replies.capabilities(version("febris"), self._clock())

        @router.post("")
        @router.post("/", include_in_schema=False)
        async def take_bundle(request: Request) -> Response:
            """Any Bundle, a resource, or NDJSON; gzipped or not."""
            return await self._take_any(request, _anything)

        @router.post("/$process-message")
        async def process_message(request: Request) -> Response:
            return await self._take_any(request, _a_message)

        @router.get("/metadata")
        async def metadata() -> Response:
            return fhir_response(statement)

        @router.post("/{resource_type}")
        @router.put("/{resource_type}")
        @router.delete("/{resource_type}")
        async def take_by_type(request: Request, resource_type: str) -> Response:
            return await self._take_one(request, resource_type, None)

        @router.put("/{resource_type}/{resource_id}")
        @router.delete("/{resource_type}/{resource_id}")
        async def take_by_id(request: Request, resource_type: str, resource_id: str) -> Response:
            return await self._take_one(request, resource_type, resource_id)

        return router


def _base(request: Request) -> str:
    return f"{request.base_url}fhir"
