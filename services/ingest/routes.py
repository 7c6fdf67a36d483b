"""This module has the HTTP routes that an EHR pushes FHIR and HL7 v2 to. A 2xx follows a durable write."""

import asyncio
import re
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from typing import NoReturn
from urllib.parse import quote

import httpx
import msgspec
from fastapi import APIRouter, Request, Response
from msgspec.structs import replace
from prometheus_client import Counter
from starlette.exceptions import HTTPException

from febris.services.ingest import intake, replies
from febris.services.ingest.fhir.body import MAX_BYTES, Body, UnreadableError
from febris.services.ingest.fhir.memory_budget import require_room
from febris.services.ingest.fhir.records import ParsedInput, read_entries
from febris.services.ingest.fhir.references import ID
from febris.services.ingest.receiver import Receiver
from febris.services.ingest.sender_routes import load_named_by
from febris.services.ingest.subscriptions import EhrAwayError, fetched, notification_in
from febris.shared.chart.time import Clock
from febris.shared.config.settings import Settings
from febris.shared.runtime.messages import Notice, UnusedInput
from febris.shared.storage.ports import Message
from febris.shared.web.access import base_of, client_of
from febris.shared.web.app import DirectRouter
from febris.shared.web.bodies import BYTES_PER_VALUE, bytes_within, values_in
from febris.shared.web.outcomes import fhir_response

REFUSED = Counter("febris_bodies_refused", "Bodies that could not be read, or were over a limit", ["status"])

_LONGEST_ID = 8192  # in JSON, where a character may take twelve bytes
_TYPE = re.compile(r"[A-Z][A-Za-z]{1,60}")

Check = Callable[[Body], None]
"""A Check raises UnreadableError if a body does not suit the address that it was sent to."""
Answer = Callable[[Body, ParsedInput], Response]
"""An Answer builds the reply that is sent once the body is stored."""


class _Prepared(msgspec.Struct, gc=False):
    """A _Prepared is a body that has been read and is ready to be stored, with its reply."""

    reading: ParsedInput
    messages: list[Message]
    notification: tuple[Notice, list[str]] | None
    reply: Response


def _accept_any(_: Body) -> None:
    pass


def _require_message(body: Body) -> None:
    if not replies.is_message(body):
        raise UnreadableError("$process-message takes a Bundle of type message whose first entry is a MessageHeader.")


def _require_type(resource_type: str, resource_id: str | None = None) -> Check:
    """Return a check that a body holds the type, and the id if there is one, that its address names."""

    def check(body: Body) -> None:
        found = {"Bundle"} if body.bundle_type is not None else {entry.type for entry in body.entries if entry.type}
        if wrong := found - {resource_type}:
            raise UnreadableError(f"The address is for a {resource_type}, but the body holds a {min(wrong)[:60]}.")
        if resource_id and body.bundle_type is None and body.entries[0].type:
            sent = msgspec.json.decode(body.entries[0].json, type=_Identified).id
            if sent and (len(sent) > _LONGEST_ID or msgspec.json.decode(sent) not in (resource_id, None, "")):
                raise UnreadableError("The id in the body is not the id in the address.")

    return check


class _Identified(msgspec.Struct):
    id: msgspec.Raw = msgspec.Raw()


def _target(request: Request, resource_type: str, resource_id: str | None) -> str:
    """Return the address below `/fhir` as it is stored with the input, or refuse one that is malformed."""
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


async def note_refusal(receiver: Receiver, request: Request, status: int, cause: str) -> None:
    """Put a refusal on record. Its route is named only by its first part, since the rest may hold a patient's id."""
    route = f"{request.method} /{request.url.path.split('/')[1]}"
    sender = f"{client_of(request)} at {request.client.host}" if request.client else client_of(request)
    await receiver.refusals.note(route, sender, str(status), cause)


async def refuse(receiver: Receiver, request: Request, error: UnreadableError | HTTPException) -> NoReturn:
    """Count and note the refusal of a body, and raise it as its HTTP status."""
    refusal = HTTPException(error.status, str(error)) if isinstance(error, UnreadableError) else error
    REFUSED.labels(refusal.status_code).inc()
    await note_refusal(receiver, request, refusal.status_code, refusal.detail)
    raise refusal


async def content_of(request: Request) -> bytes:
    """Return a request's body, still gzipped if it came so. Refuse another encoding, or a body over the limit."""
    if request.headers.get("content-encoding", "gzip").lower() not in ("gzip", "x-gzip", "identity"):
        raise UnreadableError("The only Content-Encoding that Febris reads is gzip.", 415)
    return await bytes_within(request, MAX_BYTES)


class Ingest:
    """Ingest serves the FHIR routes. `ehr` is the client that fetches a resource which a notification only names."""

    def __init__(self, receiver: Receiver, ehr: httpx.Client | None, clock: Clock, settings: Settings) -> None:
        """`ehr` is where a resource is read that a notification only names."""
        self._settings = settings
        self._receiver = receiver
        self._ehr = ehr
        self._clock = clock
        self.direct_router = self._feed_routes()
        """These are the routes that take FHIR."""

    def _feed_routes(self) -> DirectRouter:
        router = DirectRouter()

        @router.post("/fhir/", include_in_schema=False)
        @router.post("/fhir")
        async def take_bundle(request: Request) -> Response:
            """Store any Bundle, a resource, or NDJSON, gzipped or not."""
            return await self._take_any(request, _accept_any)

        @router.post("/fhir/$process-message")
        async def process_message(request: Request) -> Response:
            """Store a message Bundle."""
            return await self._take_any(request, _require_message)

        @router.post("/fhir/{resource_type}")
        @router.put("/fhir/{resource_type}")
        @router.delete("/fhir/{resource_type}")
        async def take_by_type(request: Request, resource_type: str) -> Response:
            """Create a resource, or update or delete the one that `?identifier=` names."""
            return await self._take_one(request, resource_type, None)

        @router.put("/fhir/{resource_type}/{resource_id}")
        @router.delete("/fhir/{resource_type}/{resource_id}")
        async def take_by_id(request: Request, resource_type: str, resource_id: str) -> Response:
            """Update or delete a resource."""
            return await self._take_one(request, resource_type, resource_id)

        return router

    def router(self) -> APIRouter:
        """Return the route that serves the CapabilityStatement."""
        router = APIRouter()
        statement = replies.capabilities(version("febris"), self._clock())

        @router.get("/fhir/metadata")
        async def metadata() -> Response:
            return fhir_response(statement)

        return router

    def _prepare(self, received: intake.Input, check: Check, answer: Answer) -> _Prepared:
        """Do all the work on a body that needs no I/O. For a large body this runs on a thread."""
        body = intake.body_of(received)
        check(body)
        if body.is_notification or replies.is_message(body):  # their entries are decoded whole, one at a time
            require_room(BYTES_PER_VALUE * max(values_in(bytes(entry.json)) for entry in body.entries))
        notification = notification_in(body, received.received)
        reading = read_entries(body.entries, self._receiver.terms(), received.received)
        reply = answer(body, reading)
        return _Prepared(reading, intake.messages(received, reading), notification, reply)

    async def _fetch_named(self, notice: Notice, addresses: list[str]) -> list[Message]:
        """Fetch and store what a notification names, and return the messages that record the notification."""
        found = fetched(addresses, self._ehr, self._receiver.terms().site, self._receiver.now())
        if addresses and not self._ehr:  # what the events name cannot be fetched, so they count as missed
            notice = replace(notice, events=())
        unused_input = [UnusedInput(notice=notice)]
        try:
            while each := await asyncio.to_thread(next, found, None):
                if isinstance(each, UnusedInput):
                    unused_input.append(each)
                else:
                    await self._receiver.take(each)
        except (EhrAwayError, UnreadableError) as error:
            cause = f"What the notification names cannot be read from the EHR ({error}). Send it again."
            raise HTTPException(503, cause, {"Retry-After": "5"}) from error
        return [message for each in unused_input for message in each.messages()]

    async def _store(self, request: Request, check: Check, answer: Answer, target: str = "") -> Response:
        """Receive, read and store a request's body, and only then return its reply."""

        async def store(read: _Prepared) -> Response:
            if read.notification:
                read.messages += await self._fetch_named(*read.notification)
            await self._receiver.store(received, read.reading, read.messages)
            return read.reply

        try:
            content = await content_of(request)
            ndjson = "ndjson" in request.headers.get("content-type", "").lower()
            load = load_named_by(request, is_ndjson=ndjson)
            received = intake.Input(self._receiver.now(), content, ndjson, request.method, target, load=load)
            if content == b"{}" and (deleted := request.headers.get("x-medplum-deleted-resource")):
                received = intake.Input(received.received, method="DELETE", target=deleted)
            return await self._receiver.pools.run(len(content), partial(self._prepare, received, check, answer), store)
        except (UnreadableError, HTTPException) as error:
            await refuse(self._receiver, request, error)

    def _answer_any(self, request: Request, body: Body, reading: ParsedInput) -> Response:
        base = self._base(request) if body.bundle_type == "message" else ""  # it is slow to work out
        return replies.to_bundle(body, reading, base, self._clock())

    def _answer_one(self, request: Request, body: Body, reading: ParsedInput) -> Response:
        if body.bundle_type is None and len(reading.outcomes) == 1:
            return replies.to_resource(reading, request.method, self._base(request))
        return self._answer_any(request, body, reading)

    async def _take_any(self, request: Request, check: Check) -> Response:
        return await self._store(request, check, partial(self._answer_any, request))

    async def _take_one(self, request: Request, resource_type: str, resource_id: str | None) -> Response:
        try:
            target = _target(request, resource_type, resource_id)
        except HTTPException as error:
            await refuse(self._receiver, request, error)
        check = _require_type(resource_type, resource_id)
        return await self._store(request, check, partial(self._answer_one, request), target)

    def _base(self, request: Request) -> str:
        return f"{base_of(request, self._settings)}/fhir"


def hl7_router(receiver: Receiver) -> APIRouter:
    """Return the route `POST /hl7`, which takes HL7 v2 over HTTP."""
    router = APIRouter()

    @router.post("/hl7")
    async def take_messages(request: Request) -> Response:
        """Store HL7 v2 messages, as a file holds them."""
        try:
            content, load = await content_of(request), load_named_by(request)
            reading = await receiver.take(intake.Input(receiver.now(), content, kind="hl7-batch", load=load))
        except (UnreadableError, HTTPException) as error:
            await refuse(receiver, request, error)
        return replies.summarised(reading)

    return router
