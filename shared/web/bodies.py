"""This module receives a request's body, up to a limit and within the memory that requests share."""

from io import BytesIO

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.types import Scope

from febris.shared.web.memory import MemoryReservation

BYTES_PER_VALUE = 80
"""This is about what a JSON value takes once it is decoded, however short it is."""

_SHARE = "febris.share"


def values_in(json: bytes) -> int:
    """Estimate how many values decoding would make, by counting commas and opening brackets."""
    return json.count(b",") + json.count(b"{") + json.count(b"[")


def _share_of(request: Request) -> MemoryReservation:
    share: MemoryReservation = request.scope.get(_SHARE) or request.scope.setdefault(_SHARE, MemoryReservation())
    return share


def release_body(scope: Scope) -> None:
    """Give back the memory that a request's body held. The application calls this when it has been handled."""
    if share := scope.get(_SHARE):
        share.release()


async def bytes_within(request: Request, limit: int) -> bytes:
    """Return a body of up to `limit` bytes, or raise BusyError. The caller must bound the cost of decoding it."""
    size = int(request.headers.get("content-length", 0))
    if size > limit:
        raise _too_large(limit)
    share = _share_of(request)
    with BytesIO() as body:
        async for chunk in request.stream():
            size = max(size, body.tell() + len(chunk))
            if size > limit:
                raise _too_large(limit)
            if chunk:
                share.take(len(chunk), body_bytes=size)
                body.write(chunk)
        return body.getvalue()


def _too_large(limit: int) -> HTTPException:
    if limit < 1 << 20:
        return HTTPException(413, f"The body is over the limit of {limit >> 10} KiB.")
    return HTTPException(413, f"The body is over the limit of {limit >> 20} MiB. Split it into smaller parts.")


async def body_within(request: Request, limit: int) -> bytes:
    """Return a JSON body of up to `limit` bytes, with memory reserved to decode it, or raise BusyError."""
    body = await bytes_within(request, limit)
    _share_of(request).take(BYTES_PER_VALUE * min(values_in(body), len(body) // 2), body_bytes=len(body))
    return body
