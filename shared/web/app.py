"""This module builds the web application that every service starts from: access, refusals, health and metrics."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from importlib.metadata import version
from typing import NamedTuple

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.routing import APIRoute
from prometheus_client import CONTENT_TYPE_LATEST, Counter, Gauge, generate_latest
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Receive, Scope, Send

from febris.shared.config.settings import Settings
from febris.shared.storage.ports import KeyValueStore, StorageError
from febris.shared.telemetry.logs import describe, logger
from febris.shared.web.access import Access
from febris.shared.web.bodies import release_body
from febris.shared.web.cors import HooksCors
from febris.shared.web.memory import BUSY, BusyError
from febris.shared.web.outcomes import Json
from febris.shared.web.refusals import RefusalPage, Refusals
from febris.shared.web.sessions import Sessions

STORAGE_UP = Gauge("febris_storage_up", "0 while the log or the state cannot be reached, and other gauges are stale")
READY = Gauge("febris_ready", "0 while /readyz fails, as it does while a stage of a cluster keeps failing")
UNAVAILABLE = Counter("febris_requests_unavailable", "Requests answered 503 because storage failed")

_RETRY_SECONDS = 5
_EXPECTED = HTTPException, RequestValidationError, ClientDisconnect, StorageError, BusyError, MemoryError


async def _refuse(refusals: Refusals, request: Request, error: Exception) -> Response:
    """Turn any error into a refusal with the right status. An unexpected one discloses nothing."""
    refusal = partial(refusals.refuse, request.scope)
    if isinstance(error, HTTPException):
        return refusal(error.status_code, error.detail, error.headers)
    if isinstance(error, RequestValidationError):
        return refusal(400, " ".join(f"{found['loc'][-1]}: {found['msg']}." for found in error.errors()))
    if isinstance(error, ClientDisconnect):
        return refusal(400, "The body was cut short.")
    if isinstance(error, StorageError):
        UNAVAILABLE.inc()
        logger.error("storage failed", cause=str(error))
        return refusal(503, "Storage is not available. Send this again.", {"Retry-After": str(_RETRY_SECONDS)})
    if isinstance(error, BusyError | MemoryError):
        BUSY.inc()
        if isinstance(error, MemoryError):
            logger.error("memory ran out", **describe(error))
        return refusal(503, str(BusyError()), {"Retry-After": str(_RETRY_SECONDS)})
    return refusal(500, "Febris failed on this request. Its log has the place.")


class DirectRouter(APIRouter):
    """This router's routes bypass FastAPI's middleware and injection, which add over a tenth to a small request's CPU.

    They are declared as usual, and appear in the OpenAPI schema. An endpoint must be async, take only the request and
    its path parameters as texts, and return a Response.
    """

    def endpoint_for(self, method: str, path: str) -> Callable[[Request], Awaitable[Response]] | None:
        """Return the first matching route's endpoint with its path parameters filled in, or None if none matches."""
        for route in self.routes:
            if (
                isinstance(route, APIRoute)
                and method in (route.methods or ())
                and (found := route.path_regex.match(path))
            ):
                return partial(route.endpoint, **found.groupdict())
        return None


class _Dispatcher:
    """A _Dispatcher hands a request to a direct route or else to FastAPI, and then frees the memory of its body."""

    def __init__(self, app: ASGIApp, direct: DirectRouter | None, refusals: Refusals) -> None:
        self._app = app
        self._direct = direct
        self._refusals = refusals

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        endpoint = None
        if self._direct and scope["type"] == "http":
            endpoint = self._direct.endpoint_for(scope["method"], scope["path"])
        if endpoint is None:
            try:
                await self._app(scope, receive, send)
            finally:
                release_body(scope)
            return
        request = Request(scope, receive)
        try:
            response = await endpoint(request)
        except Exception as error:
            if not isinstance(error, _EXPECTED):
                logger.error("a request failed", **describe(error))
            response = await _refuse(self._refusals, request, error)
        finally:
            release_body(scope)
        await response(scope, receive, send)


class Probes(NamedTuple):
    """Probes are what a process says of its own health."""

    status: Callable[[], Json]
    """This also brings the gauges up to date."""
    faults: Callable[[], list[str]]
    """This names what keeps the process from being ready, and needs no storage."""
    deaths: Callable[[], list[str]]
    """This names the faults that only a restart can mend."""


def create_app(
    settings: Settings,
    routers: Sequence[APIRouter],
    probes: Probes,
    key_values: Callable[[], KeyValueStore],
    direct_router: DirectRouter | None = None,
    refusal_page: RefusalPage | None = None,
    sessions: Sessions | None = None,
) -> ASGIApp:
    """Return the ASGI application for some routers, behind the access checks."""
    refusals = Refusals(refusal_page)
    app = FastAPI(
        title="Febris",
        version=version("febris"),
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        # Its traces would carry addresses and error messages, and so patients' ids, to wherever the environment says.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    for kind in (*_EXPECTED, Exception):
        app.add_exception_handler(kind, partial(_refuse, refusals))
    if direct_router:
        app.include_router(direct_router)
    for router in routers:
        app.include_router(router)

    @app.get("/healthz")
    async def health() -> Response:
        found = probes.deaths()
        return JSONResponse({"alive": False, "faults": found}, 503) if found else JSONResponse({"alive": True})

    @app.get("/readyz")
    async def readiness() -> Response:
        found = probes.faults()
        return JSONResponse({"ready": not found, "faults": found}, 503 if found else 200)

    @app.get("/status", response_model=None)
    def current_status() -> Json | Response:
        try:
            return probes.status()
        except StorageError as error:
            found = {"faults": probes.faults(), "failing": {"storage": str(error)}}
            return JSONResponse(found, 503, {"Retry-After": str(_RETRY_SECONDS)})

    @app.get("/metrics")
    def metrics() -> Response:
        READY.set(not probes.faults())
        try:
            probes.status()
            STORAGE_UP.set(1)
        except StorageError:
            STORAGE_UP.set(0)
        return Response(generate_latest(), media_type=CONTENT_TYPE_LATEST)

    guarded = Access(_Dispatcher(app, direct_router, refusals), settings, key_values, refusals, sessions)
    return HooksCors(guarded, settings) if settings.cds_origins else guarded
