"""This module gives a refusal the form that its caller can read: a page for a browser, or else an OperationOutcome."""

from collections.abc import Callable, Mapping

from starlette.datastructures import Headers
from starlette.responses import HTMLResponse, Response
from starlette.types import Scope

from febris.shared.web.outcomes import refusal

RefusalPage = Callable[[Scope, int, str], Response]
"""This renders the page for a request, a status and a cause. It must not read storage, which may be what failed."""

_APIS = frozenset({"fhir", "cds-services", "dicomweb", "hl7", "loads", "pulls"})
"""Programs call the addresses that begin so. Some of them, such as Java's default client, claim to accept HTML."""


def is_for_browser(scope: Scope) -> bool:
    """Tell whether a request outside the APIs asks for HTML, or has reached a page and does not ask for JSON."""
    if scope["path"].lstrip("/").partition("/")[0] in _APIS:
        return False
    accepted = Headers(scope=scope).get("accept", "")
    is_at_a_page = getattr(scope.get("route"), "response_class", None) is HTMLResponse
    return "text/html" in accepted or (is_at_a_page and scope["method"] == "GET" and "json" not in accepted)


class Refusals:
    """Refusals builds every error response of one application."""

    def __init__(self, page: RefusalPage | None = None) -> None:
        """Show browsers this `page`. A process that serves no pages has none."""
        self._page = page

    def refuse(self, scope: Scope, status: int, cause: str, headers: Mapping[str, str] | None = None) -> Response:
        """Return the response that refuses a request, with the cause in a sentence."""
        if self._page is None or not is_for_browser(scope):
            return refusal(status, cause, headers)
        response = self._page(scope, status, cause)
        response.headers.update(headers or {})
        return response
