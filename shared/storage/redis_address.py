"""This module reads the `redis` setting, for Febris's own client and for Celery's.

The setting is one URL for each server, with spaces between. A URL with the option `sentinel` lists the Sentinels that
know the server, as in `redis://:PASSWORD@one:26379,two:26379/0?sentinel=NAME`.
"""

import re
import ssl
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, urlencode, urlsplit

from redis.connection import parse_url

from febris.shared.errors import FebrisError

_SENTINEL_PORT = 26379


def server_urls(setting: str) -> list[str]:
    """Return the URL of each server, in order."""
    urls = re.split(r"\s+(?=(?:rediss?|unix)://)", setting.strip())
    if len(set(urls)) < len(urls):
        raise FebrisError("FEBRIS_REDIS names one server twice. Name each server once.")
    return urls


class Sentinels(NamedTuple):
    """Sentinels says whom to ask for a primary's address, and how to connect to them and to it."""

    name: str
    addresses: list[tuple[str, int]]
    options: dict[str, Any]
    primary_options: dict[str, Any]


def _address(text: str) -> tuple[str, int]:
    parts = urlsplit(f"//{text}")
    return parts.hostname or "localhost", parts.port or _SENTINEL_PORT


def sentinels_in(url: str) -> Sentinels | None:
    """Return the Sentinels that a URL lists, or None if it names the server itself."""
    base, _, query = url.partition("?")
    options = dict(parse_qsl(query))
    if (name := options.pop("sentinel", None)) is None:
        return None
    login = {part: options.pop(f"sentinel_{part}", None) for part in ("username", "password")}
    scheme, _, rest = base.partition("://")
    user, at, place = rest.rpartition("@")
    hosts, _, database = place.partition("/")
    primary: dict[str, Any] = dict(parse_url(f"redis://{user}{at}/{database}?{urlencode(options)}"))  # type: ignore[no-untyped-call]
    tls = {option: value for option, value in primary.items() if option.startswith("ssl_")}
    if scheme == "rediss":
        primary["ssl"] = tls["ssl"] = True
    return Sentinels(name, [_address(host) for host in hosts.split(",")], login | tls, primary)


def celery_broker(setting: str, prefix: str) -> dict[str, Any]:
    """Return the Celery settings that put its queue on the first server."""
    url = server_urls(setting)[0]
    transport: dict[str, Any] = {"global_keyprefix": f"{prefix}:celery:", "socket_timeout": 10}
    # An acknowledgement that fails in a failover would hold the worker's one place for ever. A lost job has its lease.
    transport["ack_emulation"] = False
    tls: dict[str, Any] = {"ssl_cert_reqs": ssl.CERT_REQUIRED}
    broker: str | list[str] = url.replace("unix://", "redis+socket://", 1)
    if sentinels := sentinels_in(url):
        primary = sentinels.primary_options
        user, at, _ = url.partition("?")[0].partition("://")[2].rpartition("@")
        hosts = [f"[{host}]:{port}" if ":" in host else f"{host}:{port}" for host, port in sentinels.addresses]
        broker = [f"sentinel://{user}{at}{host}/{primary.get('db', 0)}" for host in hosts]
        transport |= {"master_name": sentinels.name, "sentinel_kwargs": sentinels.options | {"socket_timeout": 1}}
        tls |= {option: value for option, value in primary.items() if option.startswith("ssl_")}
    return {
        "broker_url": broker,
        "broker_transport_options": transport,
        "broker_use_ssl": tls if url.startswith("rediss") else None,
    }
