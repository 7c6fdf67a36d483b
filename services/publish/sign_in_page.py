"""Serves the pages on which a browser signs in and out, with a static token or by the hospital's sign-in."""

import hmac
import re
from typing import Any
from urllib.parse import quote, unquote, urlencode

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse
from starlette.types import Scope

from febris.services.publish.rendering import HEADERS, Renderer
from febris.shared.chart.time import DAY, MINUTE
from febris.shared.config.settings import Settings
from febris.shared.storage.ports import StorageError
from febris.shared.telemetry.logs import logger
from febris.shared.web.access import DENIED, SIGN_IN, caller_of, may_open, rights_for
from febris.shared.web.callers import CURRENT_CALLER, STRANGER, Caller, DeniedError, static_caller
from febris.shared.web.cookies import Cookies
from febris.shared.web.forms import fields_of, guard_form
from febris.shared.web.oidc import Attempt, Issuer
from febris.shared.web.sessions import Sessions

_BEGIN, _CALLBACK, _DONE, _OUT = (f"{SIGN_IN}/{step}" for step in ("hospital", "callback", "done", "out"))
_HOMES = "/", "/feed"
_OWN_ADDRESS = re.compile(r"/(?!/)[!-\[\]-~]{0,2000}")
"""A browser takes `//host` and `/\\host` for another site, even with a tab or a line break between the slashes."""
_MOST_FORM_BYTES = 16 << 10
_ATTEMPT_SECONDS = int(15 * MINUTE)
_ASK_AGAIN = "ask-again"
"""This cookie says that someone has signed out here, so the issuer must not take the next person for them."""
_ASK_AGAIN_SECONDS = int(365 * DAY)

_ENDED = "Your session has ended. Sign in again."
_NOT_SAVED = "Nothing was saved, because you are not signed in. Sign in, and fill in the form again."
_WRONG_TOKEN = "That token is not right. Check that you have all of it, and try again."
_NO_PAGES = "That token opens no page, since it has neither the right to read nor the right to administer."
_NO_ATTEMPT = "That sign-in took too long, has been used, or was begun in another browser. Try again."
_ONLY_HERE = "This browser is signed out. Storage is not available, so the server keeps the session until it expires."
_NO_COOKIE = "Your browser did not keep the cookie that signs you in. Allow cookies for this site"


def _own_address(text: str) -> str:
    """Return an address to come back to, if it is one of Febris's pages, and otherwise the first page."""
    return text if _OWN_ADDRESS.fullmatch(text) and not text.startswith(SIGN_IN) else "/"


def _address_of(scope: Scope) -> str:
    query = scope["query_string"].decode("latin-1")
    return _own_address(quote(scope["path"]) + (f"?{query}" if query else ""))


def _next_in(request: Request) -> str:
    return _own_address(request.query_params.get("next", ""))


def _home_of(caller: Caller) -> str | None:
    """Return the first page that a caller may open, or None if there is none."""
    return next((home for home in _HOMES if may_open(caller, home)), None)


def _redirect(address: str) -> Response:
    return RedirectResponse(address, 303, HEADERS)


def _attempt_cookie(state: str) -> str:
    """Name an attempt's cookie after its state, so that several tabs can sign in at once."""
    return f"attempt-{state[:12]}"


class SignInPage:
    """The SignInPage begins and ends sessions, and tells a browser when it must sign in or lacks a right."""

    def __init__(self, settings: Settings, renderer: Renderer, sessions: Sessions) -> None:
        self._settings, self._renderer, self._sessions = settings, renderer, sessions
        self._cookies, self._public_url = Cookies(settings), (settings.public_url or "").rstrip("/")
        self._issuer = Issuer(settings, self._public_url + _CALLBACK) if settings.oidc_issuer else None

    def refusal(self, scope: Scope, status: int, cause: str) -> Response:
        """Return the page for a refused request. A stranger is asked to sign in at the address that they wanted."""
        request, caller = Request(scope), CURRENT_CALLER.get()
        if status == 401:
            return self._form(_address_of(scope), 401, self._why_asked(request, cause))
        lacking = [right for right in rights_for(request.method, scope["path"]) if right not in caller.rights]
        if status == 403 and lacking and caller is not STRANGER:
            return self._page("no_right.html", 403, lacking=lacking, next=_address_of(scope))
        return self._renderer.refusal(scope, status, cause)

    def _why_asked(self, request: Request, cause: str) -> str:
        """Say why someone must sign in who may think that they have. A newcomer needs no reason."""
        if request.headers.get("authorization", "").lower().startswith("bearer "):
            return cause
        if request.method == "POST":
            return _NOT_SAVED
        return _ENDED if self._sessions.has_cookie(request) else ""

    def _page(self, template: str, status: int, **values: Any) -> Response:
        # The warning is left out, since it tells of the hospital's feed.
        page = guard_form(self._renderer.render(template, status, warning="", **values))
        if status == 401:
            page.headers["WWW-Authenticate"] = "Bearer"
        return page

    def _form(self, next_address: str, status: int = 200, problem: str = "", *, has_left: bool = False) -> Response:
        # The hospital's sign-in begins with a link, since the pages' CSP lets no form lead to another site. It begins
        # at `public_url`, since the issuer sends the browser back there and the attempt's cookie must be found.
        hospital = f"{self._public_url}{_BEGIN}?{urlencode({'next': next_address})}" if self._issuer else None
        return self._page(
            "sign_in.html",
            status,
            next=next_address,
            problem=problem,
            has_left=has_left,
            hospital=hospital,
            takes_tokens=bool(self._settings.clients),
        )

    async def _admit(self, request: Request, caller: Caller, next_address: str) -> Response:
        response = _redirect(f"{_DONE}?{urlencode({'next': next_address})}")
        await self._sessions.begin(request, response, caller)
        return response

    async def _show(self, request: Request) -> Response:
        if not self._settings.authenticates:
            return _redirect(_next_in(request))
        return self._form(_next_in(request), has_left="out" in request.query_params and caller_of(request) is STRANGER)

    async def _take_token(self, request: Request) -> Response:
        fields = await fields_of(request, _MOST_FORM_BYTES)
        offered, next_address = fields.get("token", "").strip().encode(), _own_address(fields.get("next", ""))
        names = [name for name, token in self._settings.clients.items() if hmac.compare_digest(offered, token.encode())]
        if not names:
            DENIED.labels("token").inc()
            return self._form(next_address, 401, _WRONG_TOKEN)
        caller = static_caller(self._settings, names[0])
        if _home_of(caller) is None:
            DENIED.labels("right").inc()
            return self._form(next_address, 403, _NO_PAGES)
        return await self._admit(request, caller, next_address)

    async def _finish(self, request: Request) -> Response:
        """Send on a browser that has kept its cookie. One that has not would be asked to sign in for ever."""
        next_address = _next_in(request)
        if not self._sessions.has_cookie(request):
            where = f", and open Febris at {self._public_url}" if self._public_url else ""
            return self._form(next_address, 401, f"{_NO_COOKIE}{where}.")
        return _redirect((_home_of(caller_of(request)) or "/") if next_address == "/" else next_address)

    async def _sign_out(self, request: Request) -> Response:
        response = _redirect(f"{SIGN_IN}?out")
        try:
            await self._sessions.end(request, response)
        except StorageError:
            # Whoever signs out walks away, so the next person at this browser must not find the session open.
            response = self._form("/", 503, _ONLY_HERE)
            self._sessions.drop_cookie(request, response)
        self._ask_again(request, response)
        return response

    def _ask_again(self, request: Request, response: Response) -> None:
        if self._issuer:
            self._cookies.set(request, response, _ASK_AGAIN, "1", _ASK_AGAIN_SECONDS)

    def _failed(self, error: DeniedError, next_address: str) -> Response:
        DENIED.labels("token").inc()
        logger.warning("a sign-in by OpenID Connect failed", cause=str(error))
        return self._form(next_address, error.status, f"The hospital's sign-in did not work. {error}")

    async def _go_to_issuer(self, request: Request, issuer: Issuer) -> Response:
        """Send a browser to the issuer. The attempt is kept in a cookie, so that nothing is stored of a stranger."""
        attempt, next_address = Attempt.new(), _next_in(request)
        # After a session that ran out, too, somebody else may be at this browser.
        asks_again = self._sessions.has_cookie(request) or bool(self._cookies.get(request, _ASK_AGAIN))
        try:
            response = _redirect(await issuer.authorization_url(attempt, asks_again=asks_again))
        except DeniedError as error:
            return self._failed(error, next_address)
        kept = f"{attempt.secret}.{quote(next_address, safe='')}"
        self._cookies.set(request, response, _attempt_cookie(attempt.state), kept, _ATTEMPT_SECONDS)
        return response

    async def _come_back(self, request: Request, issuer: Issuer) -> Response:
        cookie = _attempt_cookie(request.query_params.get("state", ""))
        secret, _, quoted = self._cookies.get(request, cookie).partition(".")
        if not secret:
            return self._form("/", 400, _NO_ATTEMPT)
        next_address = _own_address(unquote(quoted))
        try:
            caller = await issuer.caller(Attempt(secret), request.query_params)
        except DeniedError as error:
            response = self._failed(error, next_address)
        else:
            response = await self._admit_person(request, caller, next_address)
        self._cookies.delete(request, response, cookie)
        return response

    async def _admit_person(self, request: Request, caller: Caller, next_address: str) -> Response:
        """Begin a session for someone whom the issuer knows, but only if their roles open a page."""
        if _home_of(caller):
            response = await self._admit(request, caller, next_address)
            self._cookies.delete(request, response, _ASK_AGAIN)
            return response
        DENIED.labels("right").inc()
        claim = self._settings.oidc_rights_claim
        response = self._page("no_access.html", 403, alone=True, person=caller.person, claim=claim, next=next_address)
        await self._sessions.end(request, response)
        self._ask_again(request, response)
        return response

    def router(self) -> APIRouter:
        """Return the routes. They are for browsers alone, and so are not in the OpenAPI schema."""
        router = APIRouter(include_in_schema=False)
        router.add_api_route(SIGN_IN, self._show)
        router.add_api_route(SIGN_IN, self._take_token, methods=["POST"])
        router.add_api_route(_DONE, self._finish)
        router.add_api_route(_OUT, self._sign_out, methods=["POST"])
        if issuer := self._issuer:

            @router.get(_BEGIN)
            async def go_to_issuer(request: Request) -> Response:
                return await self._go_to_issuer(request, issuer)

            @router.get(_CALLBACK)
            async def come_back(request: Request) -> Response:
                return await self._come_back(request, issuer)

        return router
