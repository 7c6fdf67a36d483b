"""This module talks to one Redis primary, and finds the new one after a failover."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from hashlib import sha1
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.exceptions import NoScriptError, OutOfMemoryError, ReadOnlyError
from redis.retry import Retry
from redis.sentinel import MasterNotFoundError, Sentinel, SentinelConnectionPool

from febris.shared.errors import FebrisError
from febris.shared.storage.ports import StorageError
from febris.shared.storage.redis_address import sentinels_in

RENEW_SECONDS = 30.0
"""Connections are made anew this often, since a former primary that nobody has told goes on answering."""

_CONNECTION = {"socket_timeout": 10, "socket_connect_timeout": 3, "retry": Retry(NoBackoff(), 0)}
_SENTINEL_CONNECTION = _CONNECTION | {"socket_timeout": 1, "socket_connect_timeout": 1}


@contextmanager
def as_storage_error() -> Iterator[None]:
    """Raise Redis's errors as StorageError."""
    try:
        yield
    except redis.RedisError as error:
        raise _storage_error(error) from error


def _storage_error(error: redis.RedisError) -> StorageError:
    """Word an error. Only a failure to connect is quoted, since a script's error may hold its arguments."""
    if isinstance(error, MasterNotFoundError):
        return StorageError("Redis: no Sentinel that answers knows of a primary by that name.")
    if isinstance(error, redis.ConnectionError):
        return StorageError(f"Redis: {error}")
    if isinstance(error, ReadOnlyError):
        return StorageError("Redis: the server is a read-only replica.")
    if isinstance(error, OutOfMemoryError):
        return StorageError("Redis: the server is out of memory.")
    return StorageError(f"Redis: {type(error).__name__}")


class Script:
    """A Script is Lua source, with the digest by which Redis knows it."""

    def __init__(self, *parts: str) -> None:
        self.source = "".join(parts)
        self.digest = sha1(self.source.encode(), usedforsecurity=False).hexdigest()


class RedisServer(redis.Redis):
    """A RedisServer is a client that runs scripts at little cost, on whichever server is the primary now."""

    _renew_at = 0.0

    def run(self, script: Script, *arguments: bytes | str | float) -> Any:
        """Run a script and return its reply.

        A server that has become a replica refuses it before any write, so it is then tried on a new connection.
        """
        if time.monotonic() > self._renew_at:
            self._renew_connections()
        try:
            try:
                return self._run_once(script, arguments)
            except ReadOnlyError:
                self._renew_connections()
                return self._run_once(script, arguments)
        except redis.RedisError as error:
            self._renew_at = 0.0  # The pool's other connections lead to the same server.
            raise _storage_error(error) from error

    def _renew_connections(self) -> None:
        """Close the idle connections. A new one looks the server's name up again, or asks the Sentinels."""
        self._renew_at = time.monotonic() + RENEW_SECONDS
        self.connection_pool.disconnect(inuse_connections=False)

    def _run_once(self, script: Script, arguments: Sequence[bytes | str | float]) -> Any:
        """Run a script on a pooled connection. It bypasses redis-py's command layer, which is costly."""
        connection: Any = self.connection_pool.get_connection()
        try:
            connection.send_command("EVALSHA", script.digest, 0, *arguments)
            return connection.read_response()
        except NoScriptError:
            connection.send_command("EVAL", script.source, 0, *arguments)
            return connection.read_response()
        finally:
            self.connection_pool.release(connection)


def _pool(url: str) -> redis.ConnectionPool:
    if (found := sentinels_in(url)) is None:
        return redis.ConnectionPool.from_url(url, **_CONNECTION)
    sentinels = Sentinel(found.addresses, sentinel_kwargs=_SENTINEL_CONNECTION | found.options)
    return SentinelConnectionPool(found.name, sentinels, **_CONNECTION | found.primary_options)  # type: ignore[no-untyped-call]


def open_redis(url: str) -> RedisServer:
    """Return a client for the server that a URL names. It connects when it is first used."""
    try:
        server = RedisServer(connection_pool=_pool(url))
    except ValueError:  # Its words may quote the password.
        raise FebrisError("FEBRIS_REDIS has a URL that cannot be read. Check its ports and its options.") from None
    server.auto_close_connection_pool = True
    return server
