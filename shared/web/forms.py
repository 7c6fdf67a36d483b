"""This module reads a form that a browser posts, and sets the headers that a page with such a form needs."""

from urllib.parse import parse_qsl

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from febris.shared.web.bodies import bytes_within

_MOST_FIELDS = 10


async def fields_of(request: Request, most_bytes: int) -> dict[str, str]:
    """Return the fields of a posted form, or raise HTTPException if it is too large or is no form."""
    body = await bytes_within(request, most_bytes)
    try:
        return dict(parse_qsl(body.decode(), max_num_fields=_MOST_FIELDS, errors="strict"))
    except ValueError as error:
        raise HTTPException(400, "The body is not a form in UTF-8.") from error


def let_forms_name_origin(page: Response) -> Response:
    """Let a page's forms say where they come from. Under `no-referrer` a browser posts them with `Origin: null`."""
    page.headers["Referrer-Policy"] = "same-origin"
    return page


def guard_form(page: Response) -> Response:
    """Keep a page out of frames, in which another site could trick someone into using its form."""
    page.headers["Content-Security-Policy"] += "; frame-ancestors 'none'"
    page.headers["X-Frame-Options"] = "DENY"
    return let_forms_name_origin(page)
