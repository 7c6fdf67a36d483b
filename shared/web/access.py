"""This module decides who may call. It checks Host and Origin, to keep browsers' pages out, and then the caller."""

import ipaddress
from base64 import b64decode
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import urlsplit

from prometheus_client import Counter
from starlette.requests import Request
from starlette.types import ASGIApp, Receive, Scope, Send

from febris.shared.config.settings import Right, Settings
from febris.shared.storage.ports import KeyValueStore, StorageError
from febris.shared.web.callers import CURRENT_CALLER, LOCAL, STRANGER, Caller, DeniedError
from febris.shared.web.cors import is_listed_hooks_client, listed_origins
from febris.shared.web.refusals import Refusals
from febris.shared.web.search import SERVED_TYPES
from febris.shared.web.sessions import Sessions
from febris.shared.web.tokens import Tokens

OPEN_PATHS = frozenset({"/healthz", "/readyz", "/fhir/metadata", "/cds-services", "/.well-known/jwks.json"})
LINKS = "/link/"
"""An address under this carries its own proof, which its route checks."""
FOLLOW_UPS = "/follow-up/"
"""A browser posts the follow-up forms under this. The route checks the form's signed token."""
SIGN_IN = "/sign-in"
"""This page, its forms and the addresses under it are open to all."""
SILENT = "/silent"
"""This page and those under it show what clinicians must not see."""
SET_ASIDE_RECORDS = "/feed/set-aside/"
"""The pages under this are the integrator's, and show patient data."""

DENIED = Counter("febris_requests_denied", "Requests refused for their host, origin, token or rights", ["reason"])
_FOR_ADMINISTRATORS = frozenset({"/status", "/metrics", "/openapi.json", "/feed"})
_HOOKS = "/cds-services/"
_SEARCHES = frozenset(f"/fhir/{resource_type}/_search" for resource_type in SERVED_TYPES)
_FORMS = FOLLOW_UPS, SIGN_IN
_CALLER = "febris.caller"


def caller_of(request: Request) -> Caller:
    """Return who sent a request."""
    caller: Caller = request.scope[_CALLER]
    return caller


def client_of(request: Request) -> str:
    """Return the caller's name for the audit trail, or `local` where nobody need authenticate."""
    return caller_of(request).name


def denials() -> dict[str, int]:
    """Return how many requests this process has turned away for each reason. Nothing is stored of a stranger."""
    samples = (sample for metric in DENIED.collect() for sample in metric.samples if sample.name.endswith("_total"))
    return {sample.labels["reason"]: int(sample.value) for sample in samples}


def has_right(request: Request, right: Right) -> bool:
    """Tell whether the caller has a right. Where nobody need authenticate, everybody has them all."""
    return right in caller_of(request).rights


def base_of(request: Request, settings: Settings) -> str:
    """Return the address under which callers know Febris, with no slash at its end."""
    return (settings.public_url or str(request.base_url)).rstrip("/")


def rights_for(method: str, path: str) -> tuple[Right, ...]:
    """Return the rights that a request needs, which are none if it is open to all.

    Any GET that is not listed needs the right to read, so that a new route is closed until it is thought about.
    """
    if path.startswith(SIGN_IN):
        return ()
    if method not in ("GET", "HEAD"):
        if path.startswith(FOLLOW_UPS):
            return Right.READ, Right.FOLLOW_UP
        is_search = method == "POST" and path in _SEARCHES
        return (Right.READ if is_search or path.startswith(_HOOKS) else Right.SEND,)
    if path in OPEN_PATHS or path.startswith(LINKS):
        return ()
    # The right to administer alone, which a scraper of metrics has, shows no patient.
    if path.startswith((SILENT, SET_ASIDE_RECORDS)):
        return Right.ADMIN, Right.READ
    return (Right.ADMIN if path in _FOR_ADMINISTRATORS else Right.READ,)


def may_open(caller: Caller, path: str) -> bool:
    """Tell whether a caller has the rights for a page, so that it is worth linking to."""
    return caller.rights.issuperset(rights_for("GET", path))


@lru_cache(maxsize=256)
def _is_own_host(header: bytes, allowed: tuple[str, ...]) -> bool:
    """Say whether a Host header names this server. An IP address is safe, since DNS rebinding needs a name."""
    try:
        name = urlsplit(f"//{header.decode('latin-1')}").hostname or ""
        return name in allowed or ipaddress.ip_address(name) is not None
    except ValueError:
        return False


def _is_from_another_site(headers: dict[bytes, bytes], is_form: bool, public_origin: bytes) -> bool:
    """Say whether a browser sent this for a page that is not Febris's own."""
    origin = headers.get(b"origin", b"")
    is_foreign = bool(origin) and origin.partition(b"://")[2] != headers.get(b"host")
    if not is_form:
        return is_foreign
    # A proxy may change the Host, or set a referrer policy that makes the Origin `null`. No page can forge this header.
    if site := headers.get(b"sec-fetch-site"):
        return site != b"same-origin" or (is_foreign and origin not in (b"null", public_origin))
    return is_foreign and origin != public_origin


def _token(authorisation: bytes, *, takes_password: bool) -> bytes:
    """Return the token in an Authorization header.

    It may be given as a Basic password. A browser sends one unasked, so that serves only for reading and signed forms.
    """
    scheme, _, offered = authorisation.partition(b" ")
    if scheme.lower() == b"basic" and takes_password:
        with suppress(ValueError):
            return b64decode(offered).partition(b":")[2]
    return offered.strip() if scheme.lower() == b"bearer" else b""


class _Denial(NamedTuple):
    """A _Denial is why a request is refused."""

    status: int
    cause: str
    headers: dict[str, str] | None = None


class Access:
    """Access is the ASGI middleware that refuses a request for its Host, its Origin, its caller or their rights."""

    def __init__(
        self,
        app: ASGIApp,
        settings: Settings,
        key_values: Callable[[], KeyValueStore] | None = None,
        refusals: Refusals | None = None,
        sessions: Sessions | None = None,
    ) -> None:
        """Guard `app`. A process that serves no pages has no `sessions`, and ignores cookies."""
        self._app, self._settings, self._sessions = app, settings, sessions
        self._refusals = refusals or Refusals()
        url = urlsplit(settings.public_url or "")
        public, self._public_origin = url.hostname or "localhost", f"{url.scheme}://{url.netloc}".lower().encode()
        self._hosts = tuple(name.lower() for name in ("localhost", public, settings.host, *settings.allowed_hosts))
        self._origins = listed_origins(settings)
        self._tokens = Tokens(settings, key_values) if settings.authenticates else None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Answer with a refusal, or else pass the request on to the application."""
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        scope[_CALLER] = STRANGER
        denial = await self._denial(scope)
        earlier = CURRENT_CALLER.set(scope[_CALLER])
        try:
            answer = self._refusals.refuse(scope, *denial) if denial else self._app
            await answer(scope, receive, send)
        finally:
            CURRENT_CALLER.reset(earlier)

    async def _denial(self, scope: Scope) -> _Denial | None:
        """Note who the caller is, and return why their request is refused, or None if it is not."""
        headers: dict[bytes, bytes] = dict(scope["headers"])
        host, method, path = headers.get(b"host", b""), scope["method"], scope["path"]
        is_form = method == "POST" and path.startswith(_FORMS)
        if not _is_own_host(host, self._hosts):
            DENIED.labels("host").inc()
            return _Denial(421, "This server does not answer to that Host. Add it to the allowed_hosts setting.")
        is_foreign = _is_from_another_site(headers, is_form, self._public_origin)
        if is_foreign and not is_listed_hooks_client(scope, self._origins):
            DENIED.labels("origin").inc()
            return _Denial(403, "Requests from another site's pages are not accepted.")
        if self._tokens is None:
            scope[_CALLER] = LOCAL
            return None
        if not (needed := rights_for(method, path)):
            if self._sessions and path.startswith(SIGN_IN):
                with suppress(StorageError):
                    scope[_CALLER] = await self._sessions.caller(Request(scope)) or STRANGER
            return None
        try:
            caller = await self._caller(scope, headers.get(b"authorization", b""), self._tokens, is_form)
        except DeniedError as error:
            DENIED.labels("token").inc()
            return _Denial(error.status, str(error), {"WWW-Authenticate": "Bearer"})
        except StorageError:
            advice = "Send this again, with a new token." if path.startswith(_HOOKS) else "Try again in a moment."
            return _Denial(503, f"Storage is not available. {advice}", {"Retry-After": "5"})
        scope[_CALLER] = caller
        if not caller.rights.issuperset(needed):
            lacking = next(right for right in needed if right not in caller.rights)
            DENIED.labels("right").inc()
            return _Denial(403, f"This {'account' if caller.person else 'token'} lacks the right to {lacking}.")
        return None

    async def _caller(self, scope: Scope, authorisation: bytes, tokens: Tokens, is_form: bool) -> Caller:
        """Return who sent a request, by its bearer token, or else its session, or else its password.

        A browser sends a cookie or a password unasked, so those count only for reading and for the pages' forms.
        """
        method, path = scope["method"], scope["path"]
        may_be_unasked = is_form or method == "GET"
        takes_cookie = may_be_unasked and not authorisation.lower().startswith(b"bearer ")
        if takes_cookie and self._sessions and (signed_in := await self._sessions.caller(Request(scope))):
            return signed_in
        hook = base_of(Request(scope), self._settings) + path if method == "POST" and path.startswith(_HOOKS) else None
        return await tokens.caller(_token(authorisation, takes_password=may_be_unasked), hook)
