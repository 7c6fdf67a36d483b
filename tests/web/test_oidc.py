"""Signing in by OpenID Connect, and each way in which that is refused."""

import time
from base64 import b64encode, urlsafe_b64encode
from hashlib import sha256
from urllib.parse import parse_qsl

import jwt
import pytest

from febris.services.publish import follow_up_page
from febris.shared.chart.time import HOUR
from febris.shared.config.settings import load_settings
from febris.shared.errors import FebrisError
from tests.support.audit import trail
from tests.support.follow_ups import Nurse, child_at_home_with_growth
from tests.support.hospital import NOW
from tests.support.machine import InProcess
from tests.support.sign_in import ROLES, STATIC, TOKENS, Browser, Issuer, small_issuer

DISCOVERY = "/.well-known/openid-configuration"


@pytest.fixture(scope="module")
def running_issuer():
    with small_issuer() as running:
        yield running


@pytest.fixture
def issuer(running_issuer):
    vars(running_issuer).update(vars(Issuer()))
    running_issuer.asked.clear()
    return running_issuer


@pytest.fixture(scope="module")
def served(tmp_path_factory, running_issuer):
    with InProcess(tmp_path_factory.mktemp("home"), **running_issuer.settings(), **STATIC) as running:
        yield running


@pytest.fixture
def browser(served):
    return Browser(served)


def redemption(issuer):
    (asked,) = (each for each in issuer.asked if each.path == "/token")
    return asked.headers["Authorization"], dict(parse_qsl(asked.body.decode()))


def test_a_clinician_signs_in_with_pkce_and_returns_to_the_page(issuer, browser):
    page = browser.sign_in_at(issuer, "/worklists/cultures?unit=a%26b")
    authorisation, form = redemption(issuer)
    challenge = urlsafe_b64encode(sha256(form["code_verifier"].encode()).digest()).rstrip(b"=").decode()

    assert (page.url, ">Ann Lee<" in page.text) == ("http://localhost/worklists/cultures?unit=a%26b", True)
    assert (issuer.request["code_challenge"], issuer.request["code_challenge_method"]) == (challenge, "S256")
    assert form["code_verifier"] not in issuer.request.values()
    assert authorisation == "Basic " + b64encode(b"febris:a%20secret").decode()
    assert list(browser.cookies) == ["febris-session"]


def test_the_trail_and_the_marks_bear_the_verified_name_as_text(issuer, served, browser, monkeypatch):
    monkeypatch.setattr(follow_up_page, "LEDGER_WAIT_SECONDS", 0)
    sender = {"Authorization": f"Bearer {TOKENS['ehr']}"}
    served.client.post("/fhir", json=child_at_home_with_growth("zelda", NOW), headers=sender)
    served.settle()
    issuer.claims["name"] = "Zoë\n<b>Lee\u202e"
    browser.sign_in_at(issuer)
    nurse, shown = Nurse(browser, "cultures"), "Zoë &lt;b&gt;Lee[U+202E] (hospital sign-in)"

    nurse.mark(name="Somebody Else")
    served.settle()
    nurse.undo()
    served.settle()

    page = nurse.read(nurse.form()[0])
    assert (f"<small>{shown}" in page, f"Undone by {shown}" in page) == (True, True)
    assert not any(text in page for text in ("Somebody Else", 'name="name"', "<b>Lee"))
    marking = [each.client for each in trail(served.machine.log) if " follow-up " in each.action]
    assert marking == ["oidc Zoë <b>Lee[U+202E] (u17)"] * 2


@pytest.mark.parametrize(
    "roles", [None, [], ["porters"], "former nurses", ["febris.read"], {"nurses": 1}, [["nurses"]]]
)
def test_being_known_to_the_issuer_opens_nothing(issuer, browser, roles):
    browser.sign_in("ward")
    issuer.claims["roles"] = roles
    page = browser.sign_in_at(issuer)

    assert (page.status_code, "Your account has no access" in page.text, "Ann Lee" in page.text) == (403, True, True)
    assert browser.get("/").status_code == 401
    assert browser.go_to_issuer()["prompt"] == "login"


@pytest.mark.parametrize(("roles", "statuses"), [("doctors", [200, 403]), (["it"], [403, 200]), ([*ROLES], [200, 200])])
def test_rights_are_those_of_all_the_person_s_roles(issuer, browser, roles, statuses):
    issuer.claims["roles"] = roles

    assert browser.sign_in_at(issuer).status_code == 200
    assert [browser.get(path).status_code for path in ("/", "/feed")] == statuses


@pytest.mark.parametrize(
    "claims",
    [
        {"iss": "https://stranger.test"},
        {"iss": None},
        {"aud": "another-client"},
        {"aud": ["febris", "another-client"], "azp": "another-client"},
        {"nonce": "of-another-attempt"},
        {"nonce": None},
        {"exp": 1_000_000},
        {"exp": None},
        {"sub": None},
        {"sub": ""},
        {"sub": 17},
        {"at_hash": "of-another-token"},
    ],
    ids=str,
)
def test_an_id_token_that_is_not_for_this_sign_in_is_refused(issuer, browser, claims):
    issuer.claims |= claims

    assert "ID token is not valid" in browser.sign_in_at(issuer).text
    assert browser.get("/").status_code == 401


def test_a_forged_or_unsigned_id_token_is_refused(issuer, browser):
    issuer.key = "rsa-stranger"
    assert "ID token is not valid" in browser.sign_in_at(issuer).text

    asked, now = browser.go_to_issuer(), int(time.time())
    claims = issuer.claims | {"iss": issuer.url, "aud": "febris", "nonce": asked["nonce"], "iat": now, "exp": now + 60}
    issuer.replies["/token"] = 200, {"id_token": jwt.encode(claims, None, "none"), "access_token": "opaque"}
    assert "alg or jku" in browser.get("/sign-in/callback", params={"state": asked["state"], "code": "a"}).text
    assert browser.get("/").status_code == 401


@pytest.mark.parametrize(
    ("answer", "status", "said"),
    [
        ({"state": "of-another-browser"}, 400, "begun in another browser"),
        ({"iss": "https://stranger.test"}, 400, "another issuer"),
        ({"error": "access_denied"}, 403, "cancelled or refused (access_denied)"),
        ({"error": "Ring 555 0100"}, 403, "(no error code)"),
        ({"code": ""}, 403, "cancelled or refused"),
    ],
)
def test_a_wrong_answer_is_refused_before_its_code_is_used(issuer, browser, answer, status, said):
    page = browser.sign_in_at(issuer, **answer)

    assert (page.status_code, said in page.text) == (status, True)
    assert "/token" not in [asked.path for asked in issuer.asked]


def test_an_answer_counts_once_in_its_own_browser_whichever_tab_began_last(issuer, served, browser):
    issuer.request, other_tab = browser.go_to_issuer(), browser.go_to_issuer()
    answer = f"/sign-in/callback?code=a&state={issuer.request['state']}"

    assert browser.get(f"/sign-in/callback?code=a&state={other_tab['state']}0").status_code == 400
    assert [each.get(answer).status_code for each in (Browser(served), browser, browser)] == [400, 200, 400]


@pytest.mark.parametrize(
    ("reply", "said"),
    [((401, {"error": "invalid_client"}), "HTTP 401 (invalid_client)"), ((200, []), "as OpenID Connect requires")],
)
def test_a_failing_token_endpoint_is_named(issuer, browser, reply, said):
    issuer.replies["/token"] = reply
    page = browser.sign_in_at(issuer)

    assert (page.status_code, said in page.text) == (502, True)


@pytest.mark.parametrize(
    ("reply", "status"),
    [
        ((200, {"sub": "u17", "roles": ["doctors"]}), 200),
        ((200, {"sub": "u18", "roles": ["doctors"]}), 502),
        ((500, {}), 502),
    ],
)
def test_roles_may_come_from_user_info_about_the_same_person(issuer, browser, reply, status):
    issuer.claims["roles"], issuer.replies["/me"] = None, reply

    assert browser.sign_in_at(issuer).status_code == status


def test_after_signing_out_the_issuer_must_ask_who_is_there(issuer, browser):
    browser.sign_in_at(issuer)
    assert "prompt" not in issuer.request
    assert browser.go_to_issuer()["prompt"] == "login"

    browser.post("/sign-in/out")
    assert [browser.go_to_issuer()["prompt"] for _ in "12"] == ["login", "login"]


@pytest.mark.parametrize(
    ("metadata", "said"),
    [
        ({"issuer": "https://stranger.test"}, "differs from oidc_issuer"),
        ({"token_endpoint": "https://stranger.test/token"}, "oidc_hosts"),
        ({"jwks_uri": "http://keys.test/keys"}, "must be an https address"),
        ({"authorization_endpoint": "javascript:alert(1)"}, "must be an https address"),
        ({"jwks_uri": None}, "as OpenID Connect requires"),
    ],
)
def test_discovery_that_points_elsewhere_is_refused_and_tokens_still_work(tmp_path, issuer, metadata, said):
    issuer.metadata = metadata
    with InProcess(tmp_path, **issuer.settings(oidc_hosts=("keys.test",)), **STATIC) as served:
        browser = Browser(served)
        pages = [browser.get("/sign-in/hospital", follow_redirects=False) for _ in "12"]

        assert [(page.status_code, said in page.text) for page in pages] == [(502, True)] * 2
        assert [asked.path for asked in issuer.asked] == [DISCOVERY]
        assert browser.sign_in("ward").status_code == 200


@pytest.mark.parametrize(("secret", "sent"), [(None, {}), ("a secret", {"client_secret": "a secret"})])
def test_a_public_client_or_a_posted_secret_and_a_nested_claim(tmp_path, issuer, secret, sent):
    issuer.metadata = {"token_endpoint_auth_methods_supported": ["client_secret_post", "none"]}
    issuer.claims = {"sub": "u17", "preferred_username": "alee", "realm_access": {"roles": ["doctors"]}}
    settings = issuer.settings(oidc_client_secret=secret, oidc_rights_claim="realm_access.roles")
    with InProcess(tmp_path, **settings) as served:
        assert ">alee<" in Browser(served).sign_in_at(issuer).text

    authorisation, form = redemption(issuer)
    assert authorisation is None
    assert {name: form[name] for name in form if name.startswith("client")} == {"client_id": "febris"} | sent


def test_after_an_idle_session_the_issuer_must_ask_who_is_there(tmp_path, issuer):
    with InProcess(tmp_path, **issuer.settings()) as served:
        browser = Browser(served)
        assert browser.sign_in_at(issuer).status_code == 200
        assert "prompt" not in issuer.request
        served.now += HOUR

        assert browser.get("/").status_code == 401
        assert browser.go_to_issuer("/")["prompt"] == "login"


def test_a_session_outlives_a_restart_but_not_a_change_of_what_roles_may_do(tmp_path, issuer):
    with InProcess(tmp_path, **issuer.settings()) as served:
        browser = Browser(served)
        browser.sign_in_at(issuer)
    for roles, status in ((dict(reversed(ROLES.items())), 200), ({"doctors": {"read"}}, 401)):
        with InProcess(tmp_path, **issuer.settings(oidc_rights=roles)) as served:
            served.client.cookies.update(browser.cookies)
            assert served.client.get("/").status_code == status


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"OIDC_CLIENT_ID": ""}, "oidc_issuer and oidc_client_id go together"),
        ({"OIDC_ISSUER": "", "OIDC_CLIENT_ID": ""}, "oidc_rights needs oidc_issuer"),
        ({"OIDC_ISSUER": "http://login.test"}, "oidc_issuer must be an https address"),
        ({"PUBLIC_URL": ""}, "oidc_issuer needs public_url"),
        ({"PUBLIC_URL": "http://febris.test"}, "public_url must be an https address"),
        ({"OIDC_RIGHTS": ""}, "oidc_issuer needs oidc_rights"),
        ({"OIDC_RIGHTS": "nurses=write"}, "FEBRIS_OIDC_RIGHTS is wrong"),
        ({"OIDC_RIGHTS": "nurses=read+send"}, "cannot give the right to send"),
        ({"OIDC_SCOPES": "profile"}, "must include openid"),
        ({"OIDC_HOSTS": "https://keys.test"}, "name alone"),
    ],
)
def test_half_made_settings_are_refused_at_the_start(tmp_path, changes, said):
    def load(variables):
        return load_settings({f"FEBRIS_{name}": value for name, value in variables.items()})

    whole = {"HOME": str(tmp_path), "PUBLIC_URL": "https://febris.test", "OIDC_ISSUER": "https://login.test"}
    whole |= {"OIDC_CLIENT_ID": "febris", "OIDC_RIGHTS": "Ward nurses=read+follow-up"}

    assert (load(whole).authenticates, load(whole).oidc_rights) == (True, {"Ward nurses": {"read", "follow-up"}})
    with pytest.raises(FebrisError, match=said):
        load(whole | changes)
