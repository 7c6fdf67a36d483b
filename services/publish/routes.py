"""Serves the read API. Every answer is in the audit trail before it is given."""

import asyncio
import uuid
from collections.abc import Sequence
from typing import Annotated
from urllib.parse import urlencode

from fastapi import APIRouter, HTTPException, Path, Query, Request, Response

from febris.services.publish.resource import as_fhir, with_warning
from febris.services.publish.searching import Naming, Searcher, page_of
from febris.services.publish.sources import Sources
from febris.services.publish.versions import Version
from febris.shared.inert import inert, inert_json
from febris.shared.storage.blobs import PICTURES, Blobs
from febris.shared.web.access import base_of
from febris.shared.web.outcomes import Json, fhir_response, issue, outcome
from febris.shared.web.search import (
    CURSOR,
    PRESENTATION_PARAMETERS,
    SEARCH_PARAMETERS,
    Parameters,
    parameters_of,
    parse_search,
)

_PRIVATE = {"Cache-Control": "no-store"}
_DROPPED = "This version is older than the retention of Kafka's assessments topic."
_HISTORY_PARAMETERS = PRESENTATION_PARAMETERS | {"_count", "before"}
_SEARCH_SCHEMA = {
    "parameters": [
        {"name": name, "in": "query", "schema": {"type": "string"}} for name in (*SEARCH_PARAMETERS, "_count")
    ]
}


def _resource(version: Version, warning: str = "") -> Json:
    resource: Json = inert_json(as_fhir(version.revision, version=version.number))
    return with_warning(resource, warning) if warning else resource


def _entry(base: str, version: Version, warning: str = "") -> Json:
    address = f"{base}/{version.revision.resource_type}/{version.revision.id}"
    return {"fullUrl": address, "resource": _resource(version, warning)}


def _history_entry(base: str, latest: Version, number: int, version: Version | None) -> Json:
    """Return a history's entry for one version. One that the log has dropped has no resource, and says why."""
    request = {"method": "PUT", "url": f"{latest.revision.resource_type}/{latest.revision.id}"}
    response: Json = {"status": "201" if number == 1 else "200", "etag": f'W/"{number}"'}
    if version is None:
        gone = {"status": "410", "outcome": outcome([issue("warning", "not-found", _DROPPED)])}
        return {"request": request | {"method": "GET"}, "response": response | gone}
    return _entry(base, version) | {"request": request, "response": response}


def _warnings_entry(warnings: Sequence[str]) -> Json:
    issues = [issue("warning", "not-found", warning) for warning in dict.fromkeys(warnings)]
    return {"fullUrl": f"urn:uuid:{uuid.uuid4()}", "resource": outcome(issues), "search": {"mode": "outcome"}}


def _links(address: str, parameters: Parameters, cursor_name: str, next_cursor: str | None) -> list[Json]:
    """Return the link to this page of results and, if there is a cursor for it, to the next."""
    pages = {"self": parameters}
    if next_cursor is not None:
        pages["next"] = [*(each for each in parameters if each[0] != cursor_name), (cursor_name, next_cursor)]
    return [
        {"relation": relation, "url": inert(f"{address}?{urlencode(query)}".removesuffix("?"))}
        for relation, query in pages.items()
    ]


def _bundle(bundle_type: str, total: int, entries: Sequence[Json], links: list[Json]) -> Response:
    bundle = {"resourceType": "Bundle", "type": bundle_type, "total": total, "link": links}
    return fhir_response(bundle | ({"entry": entries} if entries else {}), headers=_PRIVATE)


def _one(version: Version, warning: str = "") -> Response:
    return fhir_response(_resource(version, warning), headers=_PRIVATE | {"ETag": f'W/"{version.number}"'})


def read_router(resource_type: str, sources: Sources, naming: Naming) -> APIRouter:
    """Return the routes that search for and read one type of resource, with its history."""
    ledger, audit, pictures = sources.ledger, sources.audit, Blobs(sources.settings.home / PICTURES)
    searcher = Searcher(resource_type, sources, naming)
    router = APIRouter(prefix=f"/fhir/{resource_type}")

    async def current(request: Request, assessment_id: str) -> Version:
        version = await asyncio.to_thread(ledger.current, assessment_id)
        if version is None or version.revision.resource_type != resource_type:
            raise HTTPException(404, f"There is no {resource_type} with this id.")
        await audit.record(request, [version.revision.patient])
        return version

    def warning_on(version: Version, about_models: str) -> str:
        """Return why an assessment may be an earlier model's, or "". A long-term risk can be rescored much later."""
        return about_models or (sources.freshness.long_term_warning() if version.revision.assessment.horizon else "")

    def fhir_base(request: Request) -> str:
        return f"{base_of(request, sources.settings)}/fhir"

    @router.get("", openapi_extra=_SEARCH_SCHEMA)
    @router.post("/_search", openapi_extra=_SEARCH_SCHEMA)
    async def search(request: Request) -> Response:
        """Search for patients' assessments, by the parameters in the address or in a form."""
        base, parameters = fhir_base(request), await parameters_of(request)
        asked = parse_search(parameters)
        about_models = await asyncio.to_thread(sources.freshness.model_warning)
        results = await asyncio.to_thread(searcher.find, asked, base)
        page, next_cursor = page_of(results.matches, asked)
        await audit.record(request, results.patients)
        entries = [_entry(base, each, warning_on(each, about_models)) | {"search": {"mode": "match"}} for each in page]
        if results.warnings:
            entries.append(_warnings_entry(results.warnings))
        links = _links(f"{base}/{resource_type}", parameters, CURSOR, next_cursor)
        return _bundle("searchset", len(results.matches), entries, links)

    @router.get("/{assessment_id}")
    async def read(request: Request, assessment_id: str) -> Response:
        about_models = await asyncio.to_thread(sources.freshness.model_warning)
        version = await current(request, assessment_id)
        return _one(version, warning_on(version, about_models))

    @router.get("/{assessment_id}/$picture")
    async def picture(request: Request, assessment_id: str) -> Response:
        """Return the scan, with the kidneys' outlines."""
        name = (await current(request, assessment_id)).revision.assessment.picture
        if (png := await asyncio.to_thread(pictures.get, name or "")) is None:
            raise HTTPException(404, "It has no picture.")
        return Response(png, headers=_PRIVATE, media_type="image/png")

    @router.get("/{assessment_id}/_history")
    async def history(
        request: Request,
        assessment_id: str,
        count: Annotated[int, Query(alias="_count", ge=1, le=1000)] = 100,
        before: Annotated[int | None, Query(description="Only versions below this number", ge=1)] = None,
    ) -> Response:
        if unknown := request.query_params.keys() - _HISTORY_PARAMETERS:
            raise HTTPException(400, f"{min(unknown)[:60]} is not supported. A history takes only _count.")
        base = fhir_base(request)
        latest = await current(request, assessment_id)
        total = latest.number
        numbers = range(min(total, (before or total + 1) - 1), 0, -1)[:count]
        found = {each.number: each for each in await asyncio.to_thread(ledger.history, latest, numbers)}
        entries = [_history_entry(base, latest, number, found.get(number)) for number in numbers]
        next_cursor = str(numbers[-1]) if numbers and numbers[-1] > 1 else None
        address = f"{base}/{resource_type}/{assessment_id}/_history"
        links = _links(address, request.query_params.multi_items(), "before", next_cursor)
        return _bundle("history", total, entries, links)

    @router.get("/{assessment_id}/_history/{number}")
    async def read_version(request: Request, assessment_id: str, number: Annotated[int, Path(ge=1)]) -> Response:
        latest = await current(request, assessment_id)
        if number > latest.number:
            raise HTTPException(404, f"This {resource_type} has no such version.")
        if not (found := await asyncio.to_thread(ledger.history, latest, [number])):
            raise HTTPException(410, _DROPPED)
        return _one(found[0])

    return router
