"""This module says whose a token is and what it allows, for static, OAuth2 and CDS clients' tokens."""

import asyncio
import hmac
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import jwt

from febris.shared.config.settings import Right, Settings
from febris.shared.storage.ports import KeyValueStore
from febris.shared.web.callers import Caller, DeniedError, static_caller
from febris.shared.web.issuer_keys import KEYS_FRESH_SECONDS, LEEWAY_SECONDS, IssuerKeys

_LONGEST_CDS_TOKEN_SECONDS = 3600
_MOST_CACHED_TOKENS = 1000


class _Checked(NamedTuple):
    """A _Checked is the result of verifying a token, with the times between which it need not be verified again."""

    caller: Caller
    since: float
    until: float


def _granted(claims: dict[str, Any]) -> frozenset[Right]:
    """Return the rights that a token's scopes give. Servers put scopes in different claims, as a text or as a list."""
    lists = (claims.get(name) or () for name in ("scope", "scp", "roles"))
    scopes = [scope for some in lists for scope in (some.split() if isinstance(some, str) else some)]
    return frozenset(right for right in Right if f"febris.{right}" in scopes)


class Tokens:
    """Tokens checks bearer tokens against the settings. `key_values` is where used CDS tokens are recorded."""

    def __init__(self, settings: Settings, key_values: Callable[[], KeyValueStore] | None) -> None:
        self._settings, self._key_values = settings, key_values
        self._static = [(token.encode(), static_caller(settings, name)) for name, token in settings.clients.items()]
        self._hospital = IssuerKeys(settings.oauth_jwks_url) if settings.oauth_jwks_url else None
        self._cds_clients = {issuer: IssuerKeys(url) for issuer, url in settings.cds_clients.items()}
        self._checked: dict[bytes, _Checked] = {}

    async def caller(self, token: bytes, hook_address: str | None) -> Caller:
        """Return who holds a token, or raise DeniedError. `hook_address` is the CDS service that was called, if any."""
        if known := [caller for secret, caller in self._static if hmac.compare_digest(token, secret)]:
            return known[0]
        if (checked := self._checked.get(token)) and checked.since <= time.time() < checked.until:
            return checked.caller
        if token.count(b".") != 2:
            raise DeniedError("Send a known token as `Authorization: Bearer TOKEN`.")
        try:
            unchecked = jwt.decode(token, options={"verify_signature": False})
            issuer = str(unchecked.get("iss"))
            if hook_address and issuer in self._cds_clients and not self._is_oauth_token(unchecked):
                return await self._cds_caller(token, issuer, hook_address)
            if self._hospital and issuer == self._settings.oauth_issuer:
                return await self._oauth_caller(token, self._hospital)
        except (jwt.PyJWTError, TypeError, ValueError, OverflowError) as error:
            raise DeniedError(f"The token is not valid: {type(error).__name__}.") from error
        raise DeniedError("The token's issuer is not trusted for this address.")

    def _is_oauth_token(self, claims: dict[str, Any]) -> bool:
        """Say whether a token is for Febris's OAuth2 audience. An EHR may issue both kinds under one name."""
        audience = claims.get("aud")
        listed = audience if isinstance(audience, list) else [audience]
        return self._hospital is not None and self._settings.oauth_audience in listed

    async def _oauth_caller(self, token: bytes, keys: IssuerKeys) -> Caller:
        claims = await keys.claims(token, self._settings.oauth_audience, ["exp", "aud"])
        caller = Caller(f"oauth {claims.get('sub') or claims.get('client_id') or claims.get('azp')}", _granted(claims))
        if len(self._checked) >= _MOST_CACHED_TOKENS:
            self._checked.clear()
        now = time.time()
        self._checked[token] = _Checked(caller, since=now, until=min(float(claims["exp"]), now + KEYS_FRESH_SECONDS))
        return caller

    async def _cds_caller(self, token: bytes, issuer: str, address: str) -> Caller:
        """Verify a CDS client's token, which is good for one call to one address."""
        claims = await self._cds_clients[issuer].claims(token, address, ["exp", "iat", "jti", "aud"])
        seconds = float(claims["exp"]) - time.time() + 2 * LEEWAY_SECONDS
        if self._key_values is None or seconds > _LONGEST_CDS_TOKEN_SECONDS + 3 * LEEWAY_SECONDS:
            raise DeniedError("A CDS client's token may last an hour at most.")
        key = f"jti {issuer} {claims['jti']}"
        earlier_use = await asyncio.to_thread(self._key_values().set_if_absent, key, b"used", seconds)
        if earlier_use is not None:
            raise DeniedError("The token has been used before.")
        return Caller(f"cds {issuer}", frozenset({Right.READ}))
