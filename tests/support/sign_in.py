"""Signs in as a browser would, with a token or at a small OpenID Connect issuer whose answers a test can spoil."""

import html
import re
from contextlib import contextmanager
from urllib.parse import parse_qsl, urlsplit

from fastapi.testclient import TestClient

from tests.support.keys import jwks, signed, web

RIGHTS = {"ehr": {"send"}, "ward": {"read"}, "nurse": {"read", "follow-up"}, "ops": {"admin"}}
TOKENS = {name: f"a-long-token-for-{name}" for name in RIGHTS}
STATIC = {"tokens": TOKENS, "rights": RIGHTS, "token": "a-token-with-every-right"}
ROLES = {"doctors": {"read"}, "nurses": {"read", "follow-up"}, "it": {"admin"}}


class Browser(TestClient):
    def __init__(self, served, base_url="http://localhost"):
        super().__init__(served.client.app, base_url=base_url, headers={"Accept": "text/html"})

    def sign_in(self, name, next="/", **options):
        return self.post("/sign-in", data={"token": TOKENS.get(name, name), "next": next}, **options)

    def go_to_issuer(self, wanted="/sign-in"):
        """Follow the page's link, and return what the issuer is asked."""
        link = re.search(r'href="([^"]*/sign-in/hospital[^"]*)"', self.get(wanted).text)[1]
        sent = self.get(html.unescape(link), follow_redirects=False)
        return dict(parse_qsl(urlsplit(sent.headers["Location"]).query))

    def sign_in_at(self, issuer, wanted="/sign-in", **answer):
        issuer.request = self.go_to_issuer(wanted)
        return self.get("/sign-in/callback", params={"state": issuer.request["state"], "code": "a-code"} | answer)


class Issuer:
    def __init__(self):
        self.key, self.metadata, self.replies = "rsa-login", {}, {}
        self.claims = {"sub": "u17", "name": "Ann Lee", "roles": ["nurses"]}

    def answer(self, asked):
        if asked.path in self.replies:
            return self.replies[asked.path]
        if asked.path == "/token":
            usual = {"iss": self.url, "aud": "febris", "nonce": self.request["nonce"]}
            token = signed(self.key, {"kid": "rsa-login"}, **usual | self.claims)
            return 200, {"id_token": token, "access_token": "opaque", "token_type": "Bearer"}
        if asked.path == "/keys":
            return 200, jwks("rsa-login")
        if asked.path == "/me":
            return 200, {"sub": self.claims["sub"]}
        paths = {"authorization_endpoint": "auth", "token_endpoint": "token", "jwks_uri": "keys"}
        endpoints = {name: f"{self.url}/{path}" for name, path in (paths | {"userinfo_endpoint": "me"}).items()}
        return 200, {"issuer": self.url} | endpoints | self.metadata

    def settings(self, **changes):
        client = {"oidc_client_id": "febris", "oidc_client_secret": "a secret", "oidc_rights": ROLES}
        return {"oidc_issuer": self.url, "public_url": "http://localhost"} | client | changes


@contextmanager
def small_issuer():
    issuer = Issuer()
    with web(issuer.answer) as server:
        issuer.url, issuer.asked = server.url, server.asked
        yield issuer
