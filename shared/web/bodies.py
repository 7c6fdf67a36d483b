"""Reading a request's body, up to a limit."""

from starlette.exceptions import HTTPException
from starlette.requests import Request


async def body_within(request: Request, limit: int) -> bytes:
    chunks, size = [], int(request.headers.get("content-length", 0))
    if size <= limit:
        size = 0
        async for chunk in request.stream():
            chunks.append(chunk)
            if (size := size + len(chunk)) > limit:
                break
    if size > limit:
        raise HTTPException(413, f"The body is over the limit of {limit >> 20} MiB. Split it into smaller parts.")
    return b"".join(chunks)
