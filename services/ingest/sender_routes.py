"""This module has the routes at which back-loads and pulls report on themselves. A 204 follows a durable write."""

import re
from typing import TypeVar

import msgspec
from fastapi import APIRouter, Request, Response
from msgspec.structs import replace
from starlette.exceptions import HTTPException

from febris.services.ingest.receiver import Receiver
from febris.shared.runtime.messages import UnusedInput
from febris.shared.runtime.senders import LOAD_HEADER, LOAD_NAME, UNNAMED, LoadEvent, LoadNote, PullNote, PullReport
from febris.shared.web.bodies import bytes_within

_MOST_BYTES = 64 << 10
_LONGEST_FAILURE = 500
T = TypeVar("T")


class _LoadReport(msgspec.Struct):
    event: LoadEvent
    more_may_follow: bool = False


def _checked(load_name: str) -> str:
    if not re.match(LOAD_NAME, load_name):
        raise HTTPException(400, "A load's name is up to 100 letters, digits, dots, hyphens and underscores.")
    return load_name


def load_named_by(request: Request, *, is_ndjson: bool = False) -> str | None:
    """Return the name of the back-load that a request is part of, or None if it is live input."""
    if (name := request.headers.get(LOAD_HEADER)) is not None:
        return _checked(name)
    return UNNAMED if is_ndjson else None


async def _body_as(kind: type[T], request: Request) -> T:
    try:
        return msgspec.json.decode(await bytes_within(request, _MOST_BYTES), type=kind)
    except (ValueError, RecursionError) as error:
        raise HTTPException(400, f"The report cannot be read: {str(error)[:200]}") from error


def senders_router(receiver: Receiver) -> APIRouter:
    """Return the routes under `/loads` and `/pulls`."""
    router = APIRouter()

    async def store(*notes: UnusedInput) -> Response:
        await receiver.appender.append([message for note in notes for message in note.messages()])
        return Response(status_code=204)

    @router.put("/loads/{name}", status_code=204)
    async def report_load(request: Request, name: str) -> Response:
        """Say that a back-load is still `sending`, has `failed` or has `ended`."""
        report, now = await _body_as(_LoadReport, request), receiver.now()
        notes = [LoadNote(UNNAMED, "sending", now)] if report.more_may_follow else []
        notes.append(LoadNote(_checked(name), report.event, now))
        return await store(*(UnusedInput(load=note) for note in notes))

    @router.delete("/loads/{name}", status_code=204)
    async def release_load(name: str) -> Response:
        """Take a back-load as whole, so that what it holds back is written."""
        return await store(UnusedInput(load=LoadNote(_checked(name), "ended", receiver.now())))

    @router.post("/pulls", status_code=204)
    async def report_pull(request: Request) -> Response:
        """Store what a pull says of its last pass."""
        report = await _body_as(PullReport, request)
        report = replace(report, failure=report.failure[:_LONGEST_FAILURE])
        return await store(UnusedInput(pull=PullNote(report.name, receiver.now(), report)))

    @router.delete("/pulls/{name:path}", status_code=204)
    async def retire_pull(name: str) -> Response:
        """Stop watching a pull, until it next reports."""
        return await store(UnusedInput(pull=PullNote(name, receiver.now())))

    return router
