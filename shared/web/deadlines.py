"""A deadline for a whole HTTP call. httpx times each read alone, so a reply that trickles in would never time out."""

import asyncio
import ssl
import threading
from concurrent.futures import CancelledError, Future
from functools import cache
from weakref import WeakSet

import httpx

MOST_BYTES = "febris.most_bytes"
"""The request extension that allows a longer reply."""

_USUAL_MOST_BYTES = 4 << 20
_CONNECTIONS = httpx.Limits(max_connections=None, max_keepalive_connections=16)
_UNDONE_HEADERS = ("content-encoding", "content-length", "transfer-encoding")


class DeadlineError(httpx.TimeoutException):
    """The whole reply did not come in time."""


class TooLongError(httpx.TransportError):
    """The reply is over its limit, or has no end."""


class HungUpError(httpx.TransportError):
    """Febris is stopping."""


@cache
def _loop() -> asyncio.AbstractEventLoop:
    """Calls run on an event loop, since a task can be cancelled at any point and a blocked thread cannot."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="outbound calls", daemon=True).start()
    return loop


class DeadlineTransport(httpx.BaseTransport):
    """One deadline covers finding the host, connecting, TLS, sending, and the reply's headers and body."""

    def __init__(self, seconds: float, trusted: ssl.SSLContext) -> None:
        self._seconds, self._loop = seconds, _loop()
        self._transport = httpx.AsyncHTTPTransport(verify=trusted, trust_env=False, limits=_CONNECTIONS)
        self._calls: set[Future[httpx.Response]] = set()
        _TRANSPORTS.add(self)

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        call = asyncio.run_coroutine_threadsafe(self._call(request), self._loop)
        self._calls.add(call)
        try:
            return call.result()
        except CancelledError:
            raise HungUpError("Febris is stopping") from None
        finally:
            self._calls.discard(call)

    async def _call(self, request: httpx.Request) -> httpx.Response:
        try:
            async with asyncio.timeout(self._seconds):
                response = await self._transport.handle_async_request(request)
                try:
                    return await _whole(response, request.extensions.get(MOST_BYTES, _USUAL_MOST_BYTES))
                finally:
                    await response.aclose()
        except TimeoutError:
            raise DeadlineError(f"no whole reply came within {self._seconds:g} seconds") from None
        except ssl.SSLError as error:  # httpx lets these through once the handshake is over
            raise httpx.ReadError(type(error).__name__) from error

    def hang_up(self) -> None:
        for call in self._calls.copy():
            call.cancel()

    def close(self) -> None:
        self.hang_up()
        asyncio.run_coroutine_threadsafe(self._transport.aclose(), self._loop).result()


_TRANSPORTS: WeakSet[DeadlineTransport] = WeakSet()


async def _whole(response: httpx.Response, most_bytes: int) -> httpx.Response:
    """The limit is on the body as it is once unzipped."""
    chunks, size = [], 0
    async for chunk in response.aiter_bytes():
        chunks.append(chunk)
        if (size := size + len(chunk)) > most_bytes:
            raise TooLongError(f"the reply is over the limit of {most_bytes >> 20} MiB")
    headers = [(name, value) for name, value in response.headers.raw if name.decode().lower() not in _UNDONE_HEADERS]
    return httpx.Response(response.status_code, headers=headers, content=b"".join(chunks))


def hang_up_all() -> None:
    """Fail every call that is under way, so that none keeps a server from stopping."""
    for transport in list(_TRANSPORTS):
        transport.hang_up()
