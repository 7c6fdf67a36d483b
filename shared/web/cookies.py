"""This module sets and reads Febris's cookies, which no script can read and no other site's form can send."""

from starlette.requests import Request
from starlette.responses import Response

from febris.shared.config.settings import Settings


class Cookies:
    """Cookies gives every cookie the same attributes, which are the strictest that the server's address allows."""

    def __init__(self, settings: Settings) -> None:
        self._is_https = bool(settings.tls_key) or (settings.public_url or "").lower().startswith("https:")
        # A browser takes a `__Host-` cookie only from this very host, so that a neighbouring one cannot plant it.
        self._prefix = "__Host-febris-" if self._is_https else "febris-"

    def get(self, request: Request, name: str) -> str:
        """Return a cookie's value, or an empty text if the request has no such cookie."""
        return request.cookies.get(self._prefix + name, "")

    def set(self, request: Request, response: Response, name: str, value: str, seconds: int | None = None) -> None:
        """Set a cookie for some `seconds`, or else until the browser is closed."""
        # Behind a proxy that `public_url` does not name, only a form's Origin shows that the browser uses https.
        is_secure = self._is_https or request.headers.get("origin", "").startswith("https:")
        # `Strict` would withhold the cookie from a link in the EHR, and on the way back from the hospital's sign-in.
        response.set_cookie(self._prefix + name, value, seconds, secure=is_secure, httponly=True, samesite="lax")

    def delete(self, request: Request, response: Response, name: str) -> None:
        """Have the browser forget a cookie."""
        self.set(request, response, name, "", seconds=0)
