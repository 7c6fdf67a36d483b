"""This module builds FHIR responses, and the OperationOutcome that every refusal carries."""

import asyncio
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from febris.shared.inert import inert
from febris.shared.web.memory import MemoryReservation

FHIR_JSON = "application/fhir+json"

Json = dict[str, Any]

_PIECE_BYTES = 256 << 10
_ISSUE_CODES = {
    401: "login",
    403: "forbidden",
    404: "not-found",
    410: "deleted",
    405: "not-supported",
    413: "too-long",
    415: "not-supported",
    421: "forbidden",
    431: "too-long",
    500: "exception",
    503: "transient",
}


class _LongResponse(Response):
    """A _LongResponse goes out as fast as the client reads, and counts as held memory until it has."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with MemoryReservation() as share:
            share.note(len(self.body))
            await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
            for start in range(0, len(self.body), _PIECE_BYTES):
                piece = self.body[start : start + _PIECE_BYTES]
                await send({"type": "http.response.body", "body": piece, "more_body": True})
                await asyncio.sleep(0)  # the transport must see each piece before it can ask for a pause
            await send({"type": "http.response.body"})


def fhir_response(resource: Json | bytes, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    """Return a response of the type `application/fhir+json`, for a resource or for its JSON."""
    content = resource if isinstance(resource, bytes) else msgspec.json.encode(resource)
    if len(content) > _PIECE_BYTES:
        return _LongResponse(content, status, headers, FHIR_JSON)
    return Response(content, status, headers, FHIR_JSON)


def issue(severity: str, code: str, diagnostics: str) -> Json:
    """Return one issue of an OperationOutcome. Its text is made inert, since it may quote what a sender wrote."""
    return {"severity": severity, "code": code, "diagnostics": inert(diagnostics)}


def outcome(issues: Iterable[Json]) -> Json:
    """Return an OperationOutcome resource with these issues."""
    return {"resourceType": "OperationOutcome", "issue": list(issues)}


def refusal(status: int, cause: str, headers: Mapping[str, str] | None = None) -> Response:
    """Return an error response whose OperationOutcome gives the cause, with the issue code that suits the status."""
    return fhir_response(outcome([issue("error", _ISSUE_CODES.get(status, "invalid"), cause)]), status, headers)
