"""Who may call: the Host and Origin checks that keep browsers' pages out, and bearer tokens."""

import hmac
import ipaddress
from functools import lru_cache
from urllib.parse import urlsplit

from prometheus_client import Counter
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from shared.config.settings import Settings
from shared.web.outcomes import refusal

OPEN_PATHS = frozenset({"/healthz", "/readyz", "/fhir/metadata"})
DENIED = Counter("febris_requests_denied", "Requests refused for their host, origin or token", ["reason"])

_CLIENT = "febris.client"


def client_of(request: Request) -> str:
    """The name of the caller's token, or `local` where no tokens are set."""
    return str(request.scope[_CLIENT])


@lru_cache(maxsize=256)
def _is_own_host(header: bytes, allowed: tuple[str, ...]) -> bool:
    """An address in figures is safe: DNS rebinding needs a name."""
    try:
        name = urlsplit(f"//{header.decode('latin-1')}").hostname or ""
        return name in allowed or ipaddress.ip_address(name) is not None
    except ValueError:
        return False


class Access:
    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app = app
        self._hosts = tuple(name.lower() for name in ("localhost", settings.host, *settings.allowed_hosts))
        self._tokens = {name: token.encode() for name, token in settings.clients.items()}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        denial = self._denial(scope) if scope["type"] == "http" else None
        await (denial or self._app)(scope, receive, send)

    def _denial(self, scope: Scope) -> Response | None:
        headers: dict[bytes, bytes] = dict(scope["headers"])
        host = headers.get(b"host", b"")
        if not _is_own_host(host, self._hosts):
            DENIED.labels("host").inc()
            return refusal(421, "This server does not answer to that Host. Add it to the allowed_hosts setting.")
        if (origin := headers.get(b"origin")) and origin.partition(b"://")[2] != host:
            DENIED.labels("origin").inc()
            return refusal(403, "Requests from another site's pages are not accepted.")
        scheme, _, offered = headers.get(b"authorization", b"").partition(b" ")
        bearers = [name for name, token in self._tokens.items() if hmac.compare_digest(offered.strip(), token)]
        known = bearers and scheme.lower() == b"bearer"
        if self._tokens and not known and scope["path"] not in OPEN_PATHS:
            DENIED.labels("token").inc()
            return refusal(401, "Send a known token as `Authorization: Bearer TOKEN`.", {"WWW-Authenticate": "Bearer"})
        scope[_CLIENT] = bearers[0] if known else "local"
        return None
