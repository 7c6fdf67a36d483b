"""Puts a refusal into words for a person at a browser, and finds the address that they probably meant."""

from http import HTTPStatus
from typing import NamedTuple
from urllib.parse import quote

from starlette.routing import Match
from starlette.types import Scope

_HEADINGS = {
    400: "This address is not valid",
    401: "You are not signed in",
    403: "This is not allowed",
    404: "There is no such page",
    405: "This page cannot be opened like that",
}
_NO_NEWS = "This says nothing of any patient's risk."


class Explanation(NamedTuple):
    """An Explanation holds the values of the template `message.html`."""

    heading: str
    message: str
    way_on: tuple[str, str] | None = None
    """These are the address and the words of a link."""


def _has_page_at(scope: Scope, path: str) -> bool:
    asked = {**scope, "path": path, "method": "GET"}
    routes = scope["app"].routes if "app" in scope else ()
    return any(route.matches(asked)[0] is Match.FULL for route in routes)


def explained(scope: Scope, status: int, cause: str) -> Explanation:
    """Return what a page says of a refusal. The web framework's own causes are bare phrases, and are replaced."""
    # With one slash at its start, the address cannot lead to another site.
    path = "/" + scope["path"].strip("/")
    address, heading = quote(path), _HEADINGS.get(status, "Febris cannot show this page")
    if status >= HTTPStatus.INTERNAL_SERVER_ERROR:
        cause = cause.replace("Send this again.", "Try again in a few seconds.")
        return Explanation(heading, f"{cause} {_NO_NEWS}")
    if status == HTTPStatus.METHOD_NOT_ALLOWED:
        way_on = (address, "Open the page") if _has_page_at(scope, path) else None
        return Explanation(heading, f"This address does not take a {scope['method']} request.", way_on)
    if cause == HTTPStatus.NOT_FOUND.phrase:
        if path != scope["path"] and _has_page_at(scope, path):
            return Explanation(heading, "The address has a slash too many.", (address, "Open it without the slash"))
        return Explanation(heading, "Febris has no page at this address.", ("/", "Go to the current assessments"))
    if status in (HTTPStatus.BAD_REQUEST, HTTPStatus.NOT_FOUND) and scope["query_string"]:
        return Explanation(heading, cause, (address, "Go to the first page"))
    return Explanation(heading, cause)
