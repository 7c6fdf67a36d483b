"""This module keeps the sessions of those who have signed in with a browser.

The cookie is a random secret that says nothing. The session is stored under the secret's digest, in the store that all
replicas share, so signing out ends it everywhere and a copy of the store opens nothing.
"""

import asyncio
import hmac
import secrets
from collections.abc import Callable
from hashlib import sha256

import msgspec
from starlette.requests import Request
from starlette.responses import Response

from febris.shared.chart.time import DAY, HOUR, MINUTE, Clock
from febris.shared.config.settings import Right, Settings
from febris.shared.storage.ports import KeyValueStore
from febris.shared.web.callers import Caller, static_caller
from febris.shared.web.cookies import Cookies

_COOKIE = "session"
_CLOCKS_DIFFER_SECONDS = 300
_WALL_DISPLAY_SECONDS = 365 * DAY
_UNATTENDED = "Febris-Unattended"
"""A page's refresh has this header unless somebody has used the page since the last one."""
_SLOTS = 10
"""The store cannot replace a value, so use is noted under a new key in each such share of the idle time."""


class _Session(msgspec.Struct, frozen=True):
    """A _Session is what is stored of one sign-in. It is part of the stored format."""

    name: str
    person: str
    rights: frozenset[Right]
    began: float
    seal: bytes
    """This ties the session to the token or the settings that let it begin, without revealing them."""


def _key(secret: str) -> str:
    return f"session {sha256(secret.encode()).hexdigest()}"


class Sessions:
    """Sessions begins, finds and ends sessions. Each of those raises StorageError while the store is away."""

    def __init__(self, settings: Settings, key_values: Callable[[], KeyValueStore], clock: Clock) -> None:
        self._settings, self._key_values, self._clock = settings, key_values, clock
        self._cookies, self._seconds = Cookies(settings), settings.session_hours * HOUR
        self._idle_seconds = settings.session_idle_minutes * MINUTE

    def _is_wall_display(self, name: str, person: str) -> bool:
        return not person and name in self._settings.wall_display_tokens

    def _lifetime(self, name: str, person: str) -> float:
        return _WALL_DISPLAY_SECONDS if self._is_wall_display(name, person) else self._seconds

    def _is_in_use(self, secret: str, began: float, *, is_attended: bool) -> bool:
        """Tell whether a session has been used within the idle time. If so, note the use of an attended request."""
        now, store = self._clock(), self._key_values()
        present = int(now * _SLOTS / self._idle_seconds)
        keys = [f"{_key(secret)} used {present - back}" for back in range(_SLOTS + 1)]
        latest = next((key for key in keys if store.get(key)), None)
        if latest is None and now - began >= self._idle_seconds:
            return False
        if is_attended and latest != keys[0]:
            store.set_if_absent(keys[0], b"1", 2 * self._idle_seconds)
        return True

    def _seal(self, secret: str, name: str, person: str) -> bytes:
        """Return a digest of what admits a caller under the present settings. When that changes, their session ends."""
        settings = self._settings
        of_people = settings.oidc_issuer, settings.oidc_client_id, settings.oidc_rights_claim, settings.oidc_rights
        grounds = of_people if person else settings.clients.get(name)
        return hmac.digest(secret.encode(), msgspec.json.encode(grounds, order="deterministic"), "sha256")

    def has_cookie(self, request: Request) -> bool:
        """Tell whether a request bears a session's cookie, whether or not the session has ended."""
        return bool(self._cookies.get(request, _COOKIE))

    async def caller(self, request: Request) -> Caller | None:
        """Return whose session a request belongs to, or None if it has none that still stands."""
        secret = self._cookies.get(request, _COOKIE)
        if not secret or (stored := await asyncio.to_thread(self._key_values().get, _key(secret))) is None:
            return None
        session = msgspec.msgpack.decode(stored, type=_Session)
        if not -_CLOCKS_DIFFER_SECONDS < self._clock() - session.began < self._lifetime(session.name, session.person):
            return None
        if not hmac.compare_digest(session.seal, self._seal(secret, session.name, session.person)):
            return None
        if not self._is_wall_display(session.name, session.person):
            is_attended = _UNATTENDED not in request.headers
            if not await asyncio.to_thread(self._is_in_use, secret, session.began, is_attended=is_attended):
                return None
        rights = session.rights if session.person else static_caller(self._settings, session.name).rights
        return Caller(session.name, rights, session.person, has_session=True)

    async def begin(self, request: Request, response: Response, caller: Caller) -> None:
        """Sign a caller in, with a cookie on the response, in place of whoever had signed in with this browser."""
        await self._forget(request)
        secret = secrets.token_urlsafe(32)
        seal = self._seal(secret, caller.name, caller.person)
        stored = msgspec.msgpack.encode(_Session(caller.name, caller.person, caller.rights, self._clock(), seal))
        lifetime = self._lifetime(caller.name, caller.person)
        await asyncio.to_thread(self._key_values().set_if_absent, _key(secret), stored, lifetime)
        self._cookies.set(request, response, _COOKIE, secret)

    async def end(self, request: Request, response: Response) -> None:
        """End a request's session, so that no copy of its cookie opens anything either."""
        await self._forget(request)
        self.drop_cookie(request, response)

    def drop_cookie(self, request: Request, response: Response) -> None:
        """Have the browser forget its session, which needs no storage."""
        self._cookies.delete(request, response, _COOKIE)

    async def _forget(self, request: Request) -> None:
        if secret := self._cookies.get(request, _COOKIE):
            await asyncio.to_thread(self._key_values().delete, _key(secret))
