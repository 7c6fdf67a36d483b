"""This module signs a person in at the hospital's OpenID Connect issuer, by an authorization code with PKCE.

Authlib builds the protocol's messages and applies its rules for an ID token. The calls go through Febris's own client,
which has deadlines and follows no redirect, and signatures are verified as those of every other JWT are.
"""

import asyncio
import hmac
import re
import secrets
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Any, NamedTuple, TypeVar
from urllib.parse import urlsplit

import httpx
import jwt
import msgspec
from authlib.oauth2.auth import ClientAuth
from authlib.oauth2.rfc6749.parameters import prepare_grant_uri, prepare_token_request
from authlib.oauth2.rfc7636 import create_s256_code_challenge
from authlib.oidc.core import CodeIDToken
from joserfc.errors import JoseError

from febris.shared.config.settings import LOOPBACK_HOSTS, Settings
from febris.shared.inert import inert
from febris.shared.web.callers import Caller, DeniedError
from febris.shared.web.client import cause_of, http_client
from febris.shared.web.issuer_keys import KEYS_FRESH_SECONDS, LEEWAY_SECONDS, IssuerKeys

_DISCOVERY_PATH = "/.well-known/openid-configuration"
_CALL_SECONDS = 10
_BETWEEN_DISCOVERIES_SECONDS = 5
_NAME_CLAIMS = "name", "preferred_username", "email", "sub"
_LONGEST_NAME = 80

Claims = dict[str, Any]
Reply = TypeVar("Reply")


class IssuerError(DeniedError):
    """An IssuerError says that the issuer is away, or that it and the settings disagree. It names no person."""

    def __init__(self, cause: str) -> None:
        super().__init__(cause, 502)


class Attempt(NamedTuple):
    """An Attempt is one browser's try at signing in. Only that browser holds the secret from which its values come."""

    secret: str

    @classmethod
    def new(cls) -> "Attempt":
        """Return an attempt that nobody can guess."""
        return cls(secrets.token_hex(32))

    def _derived(self, purpose: bytes) -> str:
        return hmac.new(self.secret.encode(), purpose, "sha256").hexdigest()

    @property
    def state(self) -> str:
        """Return the value that ties the issuer's answer to this browser."""
        return self._derived(b"state")

    @property
    def nonce(self) -> str:
        """Return the value that ties the ID token to this attempt."""
        return self._derived(b"nonce")

    @property
    def verifier(self) -> str:
        """Return PKCE's code verifier, without which a stolen code is of no use."""
        return self._derived(b"verifier")


class _Metadata(msgspec.Struct, frozen=True):
    """This is what Febris needs of an issuer's discovery document."""

    issuer: str
    authorization_endpoint: str
    token_endpoint: str
    jwks_uri: str
    userinfo_endpoint: str | None = None
    token_endpoint_auth_methods_supported: tuple[str, ...] = ("client_secret_basic",)


class _Discovered(NamedTuple):
    metadata: _Metadata
    keys: IssuerKeys


class _Grant(msgspec.Struct, frozen=True):
    id_token: str
    access_token: Annotated[str, msgspec.Meta(pattern=r"^[ -~]+\Z")]


def _error_code(text: object) -> str:
    """Return an OAuth2 error code that is fit to show and to log. Anything else may be a stranger's words."""
    return text if isinstance(text, str) and re.fullmatch(r"[a-z_]{1,40}", text) else "no error code"


def _claim(claims: Claims, name: str) -> object:
    """Return a claim by its name, or else by its dotted path, as in Keycloak's `realm_access.roles`."""
    if name in claims:
        return claims[name]
    found: object = claims
    for step in name.split("."):
        found = found.get(step) if isinstance(found, dict) else None
    return found


def _person(claims: Claims) -> str:
    """Return the best name that the claims give, on one line."""
    names = (" ".join(name.split()) for claim in _NAME_CLAIMS if isinstance(name := claims.get(claim), str))
    return inert(next(filter(None, names), "unnamed")[:_LONGEST_NAME])


class Issuer:
    """An Issuer is the configured OpenID Connect provider. It is first called when somebody signs in."""

    def __init__(self, settings: Settings, redirect_uri: str) -> None:
        self._settings, self._redirect_uri = settings, redirect_uri
        self._url, self._client_id = settings.oidc_issuer or "", settings.oidc_client_id or ""
        self._client = http_client(None, _CALL_SECONDS)
        self._discovered: _Discovered | None = None
        self._failure, self._discover_at = "", -float("inf")
        self._discovering = asyncio.Lock()

    async def authorization_url(self, attempt: Attempt, *, asks_again: bool) -> str:
        """Return where to send a browser. With `asks_again` the issuer must not go by whom it remembers."""
        metadata, _ = await self._discover()
        return prepare_grant_uri(
            metadata.authorization_endpoint,
            self._client_id,
            "code",
            self._redirect_uri,
            self._settings.oidc_scopes,
            attempt.state,
            nonce=attempt.nonce,
            code_challenge=create_s256_code_challenge(attempt.verifier),
            code_challenge_method="S256",
            prompt="login" if asks_again else None,
        )

    async def caller(self, attempt: Attempt, answer: Mapping[str, str]) -> Caller:
        """Return who signed in, given the query that their browser came back with. They may have no rights.

        Raises DeniedError if nobody did.
        """
        if not hmac.compare_digest(answer.get("state", "").encode(), attempt.state.encode()):
            raise DeniedError("The answer is not for the sign-in that this browser began.", 400)
        if answer.get("iss", self._url) != self._url:
            raise DeniedError("The answer came from another issuer.", 400)
        if "error" in answer or not answer.get("code"):
            raise DeniedError(f"It was cancelled or refused ({_error_code(answer.get('error'))}).", 403)
        metadata, keys = await self._discover()
        grant = await self._redeem(metadata, answer["code"], attempt)
        claims = await self._with_user_info(metadata, grant, await self._verified(keys, grant, attempt))
        roles = _claim(claims, self._settings.oidc_rights_claim)
        # A text is one role. To split it would give the group "Former nurses" the rights of "nurses".
        held = roles if isinstance(roles, list) else [roles]
        rights = frozenset(
            right for role, given in self._settings.oidc_rights.items() if role in held for right in given
        )
        person = _person(claims)
        return Caller(f"oidc {person} ({inert(claims['sub'])})", rights, person)

    async def _call(self, what: str, request: httpx.Request, kind: type[Reply]) -> Reply:
        """Return the issuer's JSON reply to a request, or raise IssuerError, which calls the endpoint `what`."""
        request.headers["Accept"] = "application/json"
        try:
            response = await asyncio.to_thread(self._client.send, request)
        except httpx.RequestError as error:
            raise IssuerError(f"The issuer's {what} cannot be reached ({cause_of(error)}).") from error
        if response.status_code != 200:
            code = None
            with suppress(ValueError, LookupError, TypeError, RecursionError):
                code = response.json()["error"]
            raise IssuerError(f"The issuer's {what} answered HTTP {response.status_code} ({_error_code(code)}).")
        try:
            return msgspec.json.decode(response.content, type=kind)
        except (ValueError, RecursionError) as error:
            raise IssuerError(f"The issuer's {what} did not answer as OpenID Connect requires.") from error

    async def _discover(self) -> _Discovered:
        """Return the issuer's endpoints and keys. Anyone can ask, so a failure too is remembered, briefly."""
        async with self._discovering:
            if time.monotonic() >= self._discover_at:
                try:
                    metadata = await self._fetch_metadata()
                    if self._discovered is None or self._discovered.metadata != metadata:
                        self._discovered = _Discovered(metadata, IssuerKeys(metadata.jwks_uri))
                    self._discover_at = time.monotonic() + KEYS_FRESH_SECONDS
                except IssuerError as error:
                    self._discovered, self._failure = None, str(error)
                    self._discover_at = time.monotonic() + _BETWEEN_DISCOVERIES_SECONDS
        if self._discovered is None:
            raise IssuerError(self._failure)
        return self._discovered

    async def _fetch_metadata(self) -> _Metadata:
        request = self._client.build_request("GET", self._url.rstrip("/") + _DISCOVERY_PATH)
        metadata = await self._call("discovery document", request, _Metadata)
        if metadata.issuer != self._url:
            raise IssuerError(f"The issuer calls itself {metadata.issuer[:200]}, which differs from oidc_issuer.")
        for endpoint in (metadata.authorization_endpoint, metadata.token_endpoint, metadata.jwks_uri):
            if not self._is_trusted(endpoint):
                rule = "It must be an https address on the issuer's host, or on one in oidc_hosts."
                raise IssuerError(f"The issuer names the endpoint {endpoint[:200]}. {rule}")
        return metadata

    def _is_trusted(self, endpoint: str) -> bool:
        """Tell whether an endpoint is on a configured host, and is encrypted unless it is within this machine."""
        try:
            url = httpx.URL(endpoint)
        except httpx.InvalidURL:
            return False
        hosts = urlsplit(self._url).hostname, *map(str.lower, self._settings.oidc_hosts)
        return url.host in hosts and (url.scheme == "https" or (url.scheme == "http" and url.host in LOOPBACK_HOSTS))

    async def _redeem(self, metadata: _Metadata, code: str, attempt: Attempt) -> _Grant:
        """Exchange a code for tokens, which are used at once and never stored."""
        secret, method = self._settings.oidc_client_secret, "client_secret_basic"
        if not secret:
            method = "none"
        elif method not in metadata.token_endpoint_auth_methods_supported:
            method = "client_secret_post"
        form = prepare_token_request(
            "authorization_code", redirect_uri=self._redirect_uri, code=code, code_verifier=attempt.verifier
        )
        url, headers, body = ClientAuth(self._client_id, secret, method).prepare(
            "POST", metadata.token_endpoint, {"Content-Type": "application/x-www-form-urlencoded"}, form
        )
        request = self._client.build_request("POST", url, headers=headers, content=body)
        return await self._call("token endpoint", request, _Grant)

    async def _verified(self, keys: IssuerKeys, grant: _Grant, attempt: Attempt) -> Claims:
        """Return the ID token's claims, if the issuer signed it for this client and this attempt."""
        expected = {"client_id": self._client_id, "nonce": attempt.nonce, "access_token": grant.access_token}
        try:
            claims = await keys.claims(grant.id_token.encode(), self._client_id, ["exp"])
            header = jwt.get_unverified_header(grant.id_token)
            rules = CodeIDToken(claims, header, {"iss": {"value": self._url}, "sub": {"essential": True}}, expected)
            rules.validate(leeway=LEEWAY_SECONDS)
        except (DeniedError, jwt.PyJWTError, JoseError, TypeError, ValueError, OverflowError) as error:
            raise IssuerError(f"The issuer's ID token is not valid: {str(error).rstrip('.')[:200]}.") from error
        return claims

    async def _with_user_info(self, metadata: _Metadata, grant: _Grant, claims: Claims) -> Claims:
        """Add the UserInfo endpoint's claims, since some issuers keep a person's name or roles out of ID tokens."""
        has_roles = _claim(claims, self._settings.oidc_rights_claim) is not None
        endpoint = metadata.userinfo_endpoint
        if (has_roles and "name" in claims) or not endpoint or not self._is_trusted(endpoint):
            return claims
        request = self._client.build_request("GET", endpoint, headers={"Authorization": f"Bearer {grant.access_token}"})
        try:
            more = await self._call("UserInfo endpoint", request, Claims)
        except IssuerError:
            if has_roles:
                return claims
            raise
        if more.get("sub") != claims["sub"]:
            raise IssuerError("The issuer's UserInfo endpoint described another person.")
        return more | claims
