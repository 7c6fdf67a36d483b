"""This module listens for HTTP and MLLP, and only on loopback unless callers must authenticate."""

import asyncio
import ipaddress
import socket
import ssl
from contextlib import AsyncExitStack
from functools import partial

import uvicorn
from starlette.types import ASGIApp

from febris.shared.config.settings import Settings
from febris.shared.errors import FebrisError
from febris.shared.web.connections import accepting
from febris.shared.web.deadlines import hang_up_all
from febris.shared.web.protocol import KEEP_ALIVE_SECONDS, HttpProtocol
from febris.shared.web.system import GarbageWatch, raise_open_file_limit, tune_allocator

_TICKS_PER_SECOND = 10


def _bound(host: str, port: int, remedy: str | None) -> socket.socket:
    """Return a listening socket, IPv4 if possible.

    `remedy` says how to make callers authenticate, if they need not yet.
    """
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        family, *_, address = next((each for each in found if each[0] == socket.AF_INET), found[0])
        if remedy and not ipaddress.ip_address(address[0]).is_loopback:
            raise FebrisError(f"Listening on {host} would open Febris to the network with no authentication. {remedy}")
        return socket.create_server(address, family=family, backlog=2048)
    except OSError as error:
        raise FebrisError(f"Cannot listen on {host} port {port}: {error.strerror}.") from error


def listen(settings: Settings) -> socket.socket:
    """Return the socket for HTTP. Raise FebrisError if it would be open to the network with no authentication."""
    remedy = "Set FEBRIS_TOKEN, or [tokens] or OAuth2 in the settings file."
    return _bound(settings.host, settings.port, None if settings.authenticates else remedy)


def listen_for_mllp(settings: Settings) -> tuple[socket.socket, ssl.SSLContext | None]:
    """Return the socket for MLLP and its TLS context. MLLP has no tokens, so a sender needs a certificate."""
    tls = None
    if certificate := settings.mllp_certificate or settings.tls_certificate:
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        try:
            tls.load_cert_chain(certificate, settings.mllp_key or settings.tls_key)
            if settings.mllp_client_ca:
                tls.load_verify_locations(settings.mllp_client_ca)
                tls.verify_mode = ssl.CERT_REQUIRED
        except OSError as error:
            raise FebrisError(f"{certificate}, its key or mllp_client_ca cannot be used for TLS: {error}.") from error
    remedy = "For MLLP set mllp_client_ca, with mllp_certificate and mllp_key; or set mllp_host to 127.0.0.1."
    host = settings.mllp_host or settings.host
    return _bound(host, settings.mllp_port or 0, None if settings.mllp_client_ca else remedy), tls


def address_of(listener: socket.socket, settings: Settings) -> str:
    """Return the URL of a listener with the port that it really has, such as `http://127.0.0.1:8080`."""
    host, port = listener.getsockname()[:2]
    scheme = "https" if settings.tls_key else "http"
    if ":" in host:  # IPv6
        host = f"[{host}]"
    return f"{scheme}://{host}:{port}"


async def _hang_up_soon() -> None:
    """Give a request that waits on another server a moment to finish, and then have it answered 503."""
    while True:
        await asyncio.sleep(2)
        hang_up_all()


class _Server(uvicorn.Server):
    """A _Server is uvicorn's, except that Febris accepts connections itself, so that it can limit them."""

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup([])
        self._listening, self._garbage = AsyncExitStack(), GarbageWatch()
        protocol = partial(HttpProtocol, self.config, self.server_state)
        for listener in sockets or ():
            await self._listening.enter_async_context(accepting(listener, self.config.ssl, protocol))

    async def on_tick(self, counter: int) -> bool:
        if counter % _TICKS_PER_SECOND == 0:
            self._garbage.check()
        return await super().on_tick(counter)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        await self._listening.aclose()
        hanging_up = asyncio.create_task(_hang_up_soon())
        await super().shutdown(sockets)
        hanging_up.cancel()


def web_server(app: ASGIApp, settings: Settings) -> uvicorn.Server:
    """Return a server for an application, to be run on a socket from `listen`. This also tunes the process."""
    raise_open_file_limit()
    tune_allocator()
    config = uvicorn.Config(
        app,
        log_config=None,
        access_log=False,  # addresses hold patients' ids
        server_header=False,
        proxy_headers=False,
        lifespan="on",
        ws="none",
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=20,
        ssl_certfile=settings.tls_certificate,
        ssl_keyfile=settings.tls_key,
    )
    try:
        config.load()
    except OSError as error:
        raise FebrisError(
            f"{settings.tls_certificate} and {settings.tls_key} cannot be used for TLS: {error}."
        ) from error
    return _Server(config)
