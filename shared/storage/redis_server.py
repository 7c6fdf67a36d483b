"""This module talks to one Redis primary, and finds the new one after a failover."""

from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha1
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.exceptions import NoScriptError, OutOfMemoryError, ReadOnlyError
from redis.retry import Retry

from febris.shared.storage.ports import StorageError

_CONNECTION = {"socket_timeout": 10, "socket_connect_timeout": 3, "retry": Retry(NoBackoff(), 0)}


@contextmanager
def as_storage_error() -> Iterator[None]:
    """Raise Redis's errors as StorageError."""
    try:
        yield
    except redis.RedisError as error:
        raise _storage_error(error) from error


def _storage_error(error: redis.RedisError) -> StorageError:
    """Word an error. Only a failure to connect is quoted, since a script's error may hold its arguments."""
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
    """A RedisServer is a client that runs scripts at little cost."""

    def run(self, script: Script, *arguments: bytes | str | float) -> Any:
        """Run a script and return its reply. This bypasses redis-py's command layer, which costs more than the call."""
        pool = self.connection_pool
        try:
            connection: Any = pool.get_connection()
            try:
                try:
                    connection.send_command("EVALSHA", script.digest, 0, *arguments)
                    return connection.read_response()
                except NoScriptError:
                    connection.send_command("EVAL", script.source, 0, *arguments)
                    return connection.read_response()
            finally:
                pool.release(connection)
        except redis.RedisError as error:
            raise _storage_error(error) from error


def open_redis(url: str) -> RedisServer:
    """Return a client for the server that a URL names. It connects when it is first used."""
    server = RedisServer(connection_pool=redis.ConnectionPool.from_url(url, **_CONNECTION))
    server.auto_close_connection_pool = True
    return server
