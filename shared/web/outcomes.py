"""FHIR responses, and the OperationOutcome that every refusal carries."""

from collections.abc import Iterable, Mapping
from typing import Any

import msgspec
from starlette.responses import Response

FHIR_JSON = "application/fhir+json"

Json = dict[str, Any]

_ISSUE_CODES = {
    401: "login",
    403: "forbidden",
    404: "not-found",
    405: "not-supported",
    413: "too-long",
    415: "not-supported",
    421: "forbidden",
    500: "exception",
    503: "transient",
}


def fhir_response(resource: Json | bytes, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    content = resource if isinstance(resource, bytes) else msgspec.json.encode(resource)
    return Response(content, status, headers, FHIR_JSON)


def issue(severity: str, code: str, diagnostics: str) -> Json:
    return {"severity": severity, "code": code, "diagnostics": diagnostics}


def outcome(issues: Iterable[Json]) -> Json:
    return {"resourceType": "OperationOutcome", "issue": list(issues)}


def refusal(status: int, cause: str, headers: Mapping[str, str] | None = None) -> Response:
    return fhir_response(outcome([issue("error", _ISSUE_CODES.get(status, "invalid"), cause)]), status, headers)
