"""This module fetches the public keys of an issuer of JWTs, and verifies a token with them."""

import asyncio
import time
from typing import Any

import httpx
import jwt

from febris.shared.telemetry.logs import logger
from febris.shared.web.callers import DeniedError
from febris.shared.web.client import http_client

LEEWAY_SECONDS = 30
KEYS_FRESH_SECONDS = 300
_KEYS_STALE_SECONDS = 3600
_BETWEEN_FETCHES_SECONDS = 5
_ALGORITHMS = [f"{family}{bits}" for family in ("RS", "PS", "ES") for bits in (256, 384, 512)]


class IssuerKeys:
    """IssuerKeys holds one JWKS. It is fetched again when it is old, or lacks a key, as after a rotation."""

    def __init__(self, url: str) -> None:
        self.url, self._client = url, http_client(None, 5)
        self._keys: list[dict[str, Any]] = []
        self._fetched = self._tried = -float("inf")
        self._fetching = asyncio.Lock()

    def _fetch(self) -> None:
        try:
            keys = self._client.get(self.url).raise_for_status().json()["keys"]
            self._keys = [key for key in keys if key["kty"] in ("RSA", "EC") and key.get("use", "sig") == "sig"]
            self._fetched = time.monotonic()
        except (httpx.HTTPError, ValueError, LookupError, TypeError, RecursionError) as error:
            logger.warning("an issuer's keys cannot be fetched", url=self.url, cause=type(error).__name__)
        self._tried = time.monotonic()  # from the end, so that those who waited for this try do not each make another

    def _named(self, key_id: object) -> list[dict[str, Any]]:
        return [key for key in self._keys if key_id in (None, key.get("kid"))]

    async def _key(self, key_id: object, algorithm: str) -> Any:
        if not self._named(key_id) or time.monotonic() > self._fetched + KEYS_FRESH_SECONDS:
            async with self._fetching:
                if time.monotonic() > self._tried + _BETWEEN_FETCHES_SECONDS:
                    await asyncio.to_thread(self._fetch)
        if time.monotonic() > self._fetched + _KEYS_STALE_SECONDS:
            raise DeniedError("The issuer's keys cannot be fetched, so the token cannot be checked.", 503)
        family = "EC" if algorithm.startswith("ES") else "RSA"
        fitting = [k for k in self._named(key_id) if k["kty"] == family and k.get("alg", algorithm) == algorithm]
        if len(fitting) != 1:
            raise DeniedError("The token names no key of its issuer.")
        return jwt.PyJWK(fitting[0], algorithm).key

    async def claims(self, token: bytes, audience: str | None, required: list[str]) -> dict[str, Any]:
        """Return a token's claims, once its signature, audience and times are verified.

        Raises DeniedError or PyJWTError otherwise. The caller must check the issuer.
        """
        header = jwt.get_unverified_header(token)
        if header.get("alg") not in _ALGORITHMS or header.get("jku", self.url) != self.url:
            raise DeniedError("The token's alg or jku is not allowed.")
        key = await self._key(header.get("kid"), header["alg"])
        return jwt.decode(token, key, _ALGORITHMS, {"require": required}, audience=audience, leeway=LEEWAY_SECONDS)
