"""Listening: on loopback unless callers must authenticate."""

import ipaddress
import socket

import uvicorn
from starlette.types import ASGIApp

from shared.config.settings import Settings
from shared.errors import FebrisError


def listen(settings: Settings) -> socket.socket:
    try:
        found = socket.getaddrinfo(settings.host, settings.port, type=socket.SOCK_STREAM)
        family, *_, address = min(found, key=lambda each: each[0] != socket.AF_INET)
        if not ipaddress.ip_address(address[0]).is_loopback and not settings.clients:
            raise FebrisError(
                f"Listening on {settings.host} would open patients' data to the network with no authentication. "
                "Set FEBRIS_TOKEN, or [tokens] in the settings file."
            )
        return socket.create_server(address, family=family, backlog=2048)
    except OSError as error:
        raise FebrisError(f"Cannot listen on {settings.host} port {settings.port}: {error.strerror}.") from error


def address_of(listener: socket.socket, settings: Settings) -> str:
    host, port = listener.getsockname()[:2]
    return f"{'https' if settings.tls_key else 'http'}://{f'[{host}]' if ':' in host else host}:{port}"


def web_server(app: ASGIApp, settings: Settings) -> uvicorn.Server:
    config = uvicorn.Config(
        app,
        log_config=None,
        access_log=False,  # addresses hold patients' ids
        server_header=False,
        proxy_headers=False,
        lifespan="off",
        ws="none",
        timeout_keep_alive=75,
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
    return uvicorn.Server(config)
