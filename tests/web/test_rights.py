"""Who may do what, by every kind of token, and by a link."""

import re
import time

import jwt
import pytest

from febris.demo import records
from febris.services.publish.links import LASTS
from febris.shared.config.settings import Right, load_settings
from febris.shared.errors import FebrisError
from febris.shared.web.access import OPEN_PATHS
from tests.support.audit import trail
from tests.support.hooks import call, cards
from tests.support.keys import jwks, signed, web
from tests.support.machine import InProcess
from tests.support.stories import adult_at_high_risk, febrile_child

HOOK = "/cds-services/febris-patient-view"
READ = "/fhir/RiskAssessment?patient=zelda"
HOSPITAL = {"iss": "https://login.test", "aud": "febris", "sub": "ward-app", "scope": "openid febris.read"}
EHR = {"iss": "https://ehr.test", "aud": f"http://localhost{HOOK}"}


def static(right):
    return f"a-token-that-may-{right}"


def bearing(token):
    return {"Authorization": f"Bearer {token}"}


@pytest.fixture(scope="module")
def keys():
    with web(lambda asked: (200, jwks("rsa-login") if asked.path == "/login" else jwks("rsa-ehr", "ec-ehr"))) as server:
        yield server


def guarded_in(home, keys):
    oauth = {"oauth_issuer": HOSPITAL["iss"], "oauth_audience": "febris", "oauth_jwks_url": f"{keys.url}/login"}
    named = {"tokens": {right: static(right) for right in Right}, "rights": {right: {right} for right in Right}}
    return InProcess(home, cds_clients={EHR["iss"]: f"{keys.url}/ehr"}, **oauth, **named)


@pytest.fixture(scope="module")
def guarded(tmp_path_factory, keys):
    with guarded_in(tmp_path_factory.mktemp("home"), keys) as served:
        story = [
            *febrile_child("zelda"),
            *febrile_child("yusuf", nitrite="negative", crp="1 U/L"),
            *adult_at_high_risk("xavier"),
        ]
        assert served.client.post("/fhir", json=records.bundle(story), headers=bearing(static("send"))).is_success
        served.settle()
        yield served


def test_no_route_gives_patient_data_without_the_right_to_read(guarded):
    found = guarded.client.get(READ, headers=bearing(static("read"))).json()["entry"][0]["resource"]["id"]
    parts = {
        "cause_id": "0",
        "assessment_id": found,
        "number": 1,
        "service": "febris-patient-view",
        "token": found,
        "study": "1.2",
        "name": "nightly",
    }
    parts |= {"resource_type": "Patient", "resource_id": "other", "worklist": "cultures", "subject": "any"}
    routes = guarded.client.get("/openapi.json", headers=bearing(static("admin"))).json()["paths"]
    tokens = [
        "",
        static("send"),
        static("admin"),
        signed("rsa-login", **HOSPITAL | {"scope": "febris.send febris.admin"}),
    ]
    disclosing = {token: set() for token in (*tokens, static("read"))}
    for template, method in ((template, method) for template, methods in routes.items() for method in methods):
        query = "?patient=zelda" if template.startswith("/fhir") else "?number=zelda"
        for token, routes_seen in disclosing.items():
            headers = bearing(token) if token else {}
            response = guarded.client.request(
                method, template.format(**parts) + query, json=call("zelda"), headers=headers
            )
            if re.search("zelda|yusuf|xavier|UTI is", response.text):
                routes_seen.add(template)
            if not token and template not in OPEN_PATHS:
                assert response.status_code in (401, 403), template

    assert {"/", "/patients", "/worklists/adults", "/cds-services/{service}", "/fhir/RiskAssessment"} < disclosing.pop(
        static("read")
    )
    assert list(disclosing.values()) == [set()] * len(tokens)


@pytest.mark.parametrize("right", Right)
def test_each_right_opens_its_own_routes_only(guarded, right):
    needs = {
        ("PUT", "/fhir/Location/picu"): "send",
        ("GET", READ): "read",
        ("GET", "/metrics"): "admin",
        ("GET", "/feed"): "admin",
    }
    for token in (static(right), signed("rsa-login", **HOSPITAL | {"scope": None, "roles": [f"febris.{right}"]})):
        statuses = [
            guarded.client.request(*each, json=records.PICU, headers=bearing(token)).status_code for each in needs
        ]

        assert statuses == [200 if needed == right else 403 for needed in needs.values()]


def test_a_named_token_must_be_given_its_rights(tmp_path):
    with pytest.raises(FebrisError, match='"ehr" must be under both tokens and rights'):
        load_settings({"FEBRIS_HOME": str(tmp_path), "FEBRIS_TOKENS": f"ehr={static('x')}"})


def test_a_token_is_taken_as_a_password_for_reading_only(guarded):
    assert guarded.client.get("/", auth=("", static("read"))).status_code == 200
    assert guarded.client.post("/fhir", json=records.PICU, auth=("", static("send"))).status_code == 401


def bad_tokens(key, good):
    now = int(time.time())
    return {
        "expired": signed(key, **good, exp=now - 60),
        "endless": signed(key, **good, exp=None),
        "not yet": signed(key, **good, nbf=now + 600),
        "for another": signed(key, **good | {"aud": "http://localhost/cds-services/febris-order-sign"}),
        "for nobody": signed(key, **good | {"aud": None}),
        "of a stranger": signed(key, **good | {"iss": "https://stranger.test"}),
        "forged": signed("rsa-stranger", {"kid": key}, **good),
        "unknown key": signed("rsa-stranger", **good),
        "its own keys": signed(key, {"jku": "https://stranger.test/keys"}, **good),
        "unsigned": jwt.encode(good | {"exp": now + 60, "iat": now, "jti": "1"}, None, "none"),
        "hmac": jwt.encode(good | {"exp": now + 60, "iat": now, "jti": "2"}, "k" * 48, "HS384", {"kid": key}),
        "garbled": "a.b.c",
    }


@pytest.mark.parametrize(("key", "claims"), [("rsa-login", HOSPITAL), ("rsa-ehr", EHR), ("ec-ehr", EHR)])
def test_an_expired_forged_or_wrongly_addressed_token_fails(guarded, key, claims):
    tokens = bad_tokens(key, claims) | {"good": signed(key, **claims)}
    statuses = {
        name: guarded.client.post(HOOK, json=call("zelda"), headers=bearing(t)).status_code
        for name, t in tokens.items()
    }

    assert statuses == dict.fromkeys(tokens, 401) | {"good": 200}


def test_a_cds_client_s_token_works_once_even_across_a_restart_and_only_for_its_hook(tmp_path, keys):
    headers = bearing(signed("ec-ehr", **EHR))
    with guarded_in(tmp_path, keys) as served:
        assert [served.client.post(HOOK, json=call("a"), headers=headers).status_code for _ in "12"] == [200, 401]
        assert (
            served.client.get(
                READ, headers=bearing(signed("ec-ehr", **EHR | {"aud": f"http://localhost{READ}"}))
            ).status_code
            == 401
        )
        assert (
            served.client.post(HOOK, json=call("a"), headers=bearing(signed("ec-ehr", **EHR, jti=None))).status_code
            == 401
        )
    with guarded_in(tmp_path, keys) as served:
        assert served.client.post(HOOK, json=call("a"), headers=headers).status_code == 401


def test_with_the_issuer_s_keys_away_nobody_is_let_in(tmp_path):
    with web(lambda _: (500, {})) as away, guarded_in(tmp_path, away) as served:
        statuses = {
            served.client.get(READ, headers=bearing(signed("rsa-login", **HOSPITAL))).status_code for _ in "123"
        }

    assert (statuses, len(away.asked)) == ({503}, 1)


def test_a_link_opens_its_own_assessment_and_nothing_else_and_not_for_long(guarded):
    guarded.client.headers.update(bearing(static("read")))
    own, other = (cards(guarded, name)[0]["links"][0]["url"] for name in ("zelda", "yusuf"))
    del guarded.client.headers["Authorization"]
    page = guarded.client.get(own, params={"number": "yusuf"})
    (head, _, signature), claims = own.split("."), other.split(".")[1]
    token = own.rpartition("/")[2]

    assert ("zelda" in page.text, "yusuf" in page.text, "<a " in page.text) == (True, False, False)
    last = list(trail(guarded.machine.log))[-1]
    assert (last.client, last.patients, token in last.action) == (
        "link for read Practitioner/7",
        ("Patient/zelda",),
        False,
    )
    assert guarded.client.get(f"{head}.{claims}.{signature}").status_code == 403
    assert guarded.client.get(f"{own}/%2e%2e/%2e%2e/").status_code == 404
    assert guarded.client.get(READ, headers=bearing(token)).status_code == 401
    guarded.now += LASTS + 1
    assert (guarded.client.get(own).status_code, "zelda" in guarded.client.get(own).text) == (403, False)
