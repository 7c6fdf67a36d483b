"""Signing in with a token, and the session that follows."""

import re

import pytest

from febris.demo import records
from febris.shared.chart.time import DAY, HOUR, MINUTE
from febris.shared.config.settings import Settings
from febris.shared.storage.ports import StorageError
from tests.support.audit import trail
from tests.support.follow_ups import child_at_home_with_growth
from tests.support.hooks import call
from tests.support.hospital import NOW
from tests.support.machine import InProcess
from tests.support.sign_in import RIGHTS, STATIC, TOKENS, Browser


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with InProcess(tmp_path_factory.mktemp("home"), **STATIC) as running:
        sender = {"Authorization": f"Bearer {TOKENS['ehr']}"}
        running.client.post("/fhir", json=child_at_home_with_growth("zelda", NOW), headers=sender).raise_for_status()
        running.settle()
        yield running


@pytest.fixture
def browser(served):
    return Browser(served)


def fail(_):
    raise StorageError("The store is away.")


def status_with(served, cookies, path="/"):
    other = Browser(served)
    other.cookies.update(cookies)
    return other.get(path).status_code


def test_a_stranger_signs_in_returns_to_the_page_and_is_audited_by_name(served, browser):
    asked = browser.get("/patients?number=zelda")
    wanted = re.search('name="next" value="([^"]+)"', asked.text)[1]
    page = browser.sign_in("ward", wanted)

    assert (asked.status_code, asked.headers["WWW-Authenticate"], "<nav" in asked.text) == (401, "Bearer", False)
    assert asked.headers["X-Frame-Options"] == "DENY"
    assert (page.status_code, page.url) == (200, "http://localhost/patients?number=zelda")
    assert re.search("Signed in as <a[^>]*>ward<", page.text)
    assert list(trail(served.machine.log))[-1].client == "ward"


@pytest.mark.parametrize(("path", "accept"), [("/", "*/*"), ("/fhir/RiskAssessment?patient=1", "text/html, */*")])
def test_a_program_keeps_its_challenge_and_its_operation_outcome(browser, path, accept):
    refused = browser.get(path, headers={"Accept": accept})

    assert (refused.status_code, refused.headers["WWW-Authenticate"]) == (401, "Bearer")
    assert refused.json()["resourceType"] == "OperationOutcome"


@pytest.mark.parametrize(
    ("token", "status", "said"),
    [("", 401, "not right"), ("wrong-é", 401, "not right"), (TOKENS["ehr"], 403, "opens no page")],
)
def test_a_wrong_token_is_said_to_be_so_and_is_not_shown_again(browser, token, status, said):
    page = browser.sign_in(token, "/feed")

    assert (page.status_code, said in page.text, dict(browser.cookies)) == (status, True, {})
    assert re.findall('value="([^"]*)"', page.text) == ["/feed"]


@pytest.mark.parametrize(
    "address", ["https://other.test/", "//other.test", "/\\other.test", "/\t/other.test", "/\r\nA: b", "/sign-in/out"]
)
def test_signing_in_leads_only_to_own_pages(browser, address):
    assert browser.sign_in("ward", address).url == "http://localhost/"
    assert browser.get("/sign-in/done", params={"next": address}, follow_redirects=False).headers["Location"] == "/"


@pytest.mark.parametrize("name", ["ward", "nurse", "ops"])
def test_every_link_that_is_shown_opens(browser, name):
    first = browser.sign_in(name)
    seen, waiting = set(), {first.url.path}
    while waiting:
        seen.add(address := waiting.pop())
        page = browser.get(address)
        assert page.status_code == 200, address
        waiting |= set(re.findall('<a [^>]*href="(/[^"#]*)', page.text)) - seen

    assert ("/feed" in seen, "/" in seen, 'action="/patients"' in first.text) == (name == "ops", *[name != "ops"] * 2)
    assert any(address.startswith("/follow-up/") for address in seen) == (name == "nurse")


def test_a_page_that_needs_another_right_says_so_and_the_token_can_be_changed(served, browser):
    browser.sign_in("ward")
    refused, earlier = browser.get("/feed"), dict(browser.cookies)

    assert (refused.status_code, "lack the right <code>admin</code>" in refused.text) == (403, True)
    assert 'href="/sign-in?next=%2Ffeed"' in refused.text
    assert browser.sign_in("ops", "/feed").status_code == 200
    assert status_with(served, earlier) == 401


def test_signing_out_ends_every_copy_of_the_cookie(served, browser):
    browser.sign_in("ward")
    copy = dict(browser.cookies)
    assert status_with(served, copy) == 200

    assert "You have signed out" in browser.post("/sign-in/out").text
    assert (dict(browser.cookies), status_with(served, copy)) == ({}, 401)


@pytest.mark.parametrize(("hours", "status"), [(11.9, 200), (12.1, 401), (-1, 401)])
def test_a_session_lasts_twelve_hours(served, browser, monkeypatch, hours, status):
    browser.sign_in("ward")
    for _ in range(25):
        monkeypatch.setattr(served, "now", served.now + hours * HOUR / 25)
        page = browser.get("/")

    assert (page.status_code, "Your session has ended" in page.text) == (status, status == 401)


@pytest.mark.parametrize(
    ("headers", "pauses", "statuses"),
    [
        ({}, [29, 29, 29, 34, 1], [200, 200, 200, 401, 401]),
        ({}, [34], [401]),
        ({"Febris-Unattended": "1"}, [14, 14, 6], [200, 200, 401]),
    ],
)
def test_half_an_hour_without_use_ends_a_session_and_a_refresh_is_no_use(
    served, browser, monkeypatch, headers, pauses, statuses
):
    browser.sign_in("ward")
    found = []
    for minutes in pauses:
        monkeypatch.setattr(served, "now", served.now + minutes * MINUTE)
        found.append(browser.get("/", headers=headers).status_code)

    assert found == statuses


def test_only_a_wall_display_stays_signed_in_unattended(tmp_path):
    with InProcess(tmp_path, **STATIC, wall_display_tokens=("ward",)) as served:
        screen, nurse = Browser(served), Browser(served)
        assert [screen.sign_in("ward").status_code, nurse.sign_in("nurse").status_code] == [200, 200]
        served.now += 30 * DAY

        assert [each.get("/").status_code for each in (screen, nurse)] == [200, 401]


@pytest.mark.parametrize("name", ["nurse", "default", "nobody"])
def test_a_wall_display_s_token_may_only_read(tmp_path, name):
    with pytest.raises(ValueError, match=f'"{name}" in wall_display_tokens'):
        Settings(home=tmp_path, **STATIC, wall_display_tokens=(name,))


def test_a_session_outlives_a_restart_but_not_its_token_and_follows_its_rights(tmp_path):
    with InProcess(tmp_path, **STATIC) as served:
        browser = Browser(served)
        browser.sign_in("ward")
    changes = [
        {},
        {"rights": RIGHTS | {"ward": {"admin"}}},
        {"tokens": TOKENS | {"ward": "a-new-token-for-the-ward"}},
        {"tokens": {}, "rights": {}},
    ]
    statuses = []
    for change in changes:
        with InProcess(tmp_path, **STATIC | change) as served:
            statuses.append(status_with(served, browser.cookies))

    assert statuses == [200, 403, 401, 401]
    stored = b"".join(file.read_bytes() for file in tmp_path.glob("keys.db*"))
    assert not any(secret.encode() in stored for secret in (TOKENS["ward"], *browser.cookies.values()))


def test_the_cookie_is_hidden_from_scripts_and_other_sites_and_is_secure_under_https(tmp_path, browser):
    def cookie_of(browser, **headers):
        return browser.sign_in("ward", headers=headers, follow_redirects=False).headers["Set-Cookie"]

    assert re.fullmatch(r"febris-session=[\w-]{43}; HttpOnly; Path=/; SameSite=lax", cookie_of(browser))
    assert cookie_of(browser, Origin="https://localhost").endswith("; Secure")
    with InProcess(tmp_path, public_url="https://febris.test", **STATIC) as served:
        assert re.fullmatch("__Host-febris-session=.*; Secure", cookie_of(Browser(served)))
        assert Browser(served, "https://febris.test").sign_in("ward").status_code == 200
        assert "open Febris at https://febris.test" in Browser(served, "http://febris.test").sign_in("ward").text


def test_a_cookie_sends_no_input_and_calls_no_hook(browser):
    browser.sign_in(STATIC["token"])
    refused = [
        browser.post("/fhir", json=records.PICU),
        browser.put("/fhir/Location/picu", json=records.PICU),
        browser.delete("/fhir/Patient/zelda"),
        browser.post("/hl7", content="MSH"),
        browser.post("/cds-services/febris-patient-view", json=call("zelda")),
    ]

    assert {each.status_code for each in refused} == {401}
    assert browser.get("/fhir/RiskAssessment?patient=zelda").status_code == 200


def test_a_bearer_token_counts_and_not_the_cookie_beside_it(browser):
    browser.sign_in("ward")

    statuses = [
        browser.get("/", headers={"Authorization": f"Bearer {each}"}).status_code for each in ("x", TOKENS["ops"])
    ]
    assert statuses == [401, 403]


@pytest.mark.parametrize(
    "headers", [{"Origin": "https://other.test"}, {"Origin": "null"}, {"Sec-Fetch-Site": "same-site"}]
)
def test_another_site_can_neither_sign_a_browser_in_nor_out_nor_mark_a_result(browser, headers):
    browser.sign_in("nurse")
    address = re.search('href="(/follow-up/[^"]+)"', browser.get("/worklists/cultures").text)[1]
    form = {"token": re.search('name="token" value="([^"]+)"', browser.get(address).text)[1], "outcome": "reviewed"}
    refused = [
        browser.sign_in("ops", headers=headers),
        browser.post("/sign-in/out", headers=headers),
        browser.post(address, data=form, headers=headers),
        browser.post(address, data={"outcome": "reviewed"}),
    ]

    assert {each.status_code for each in refused} == {403}
    assert ">nurse<" in browser.get("/").text


def test_a_form_that_outlasts_its_session_is_said_not_to_be_saved(browser):
    page = browser.post("/follow-up/cultures/a/b", data={"outcome": "reviewed"})

    assert (page.status_code, "Nothing was saved" in page.text) == (401, True)


def test_while_sessions_cannot_be_read_no_cookie_is_trusted_and_tokens_still_work(served, browser, monkeypatch):
    browser.sign_in("ward")
    monkeypatch.setattr(served.machine.platform.key_values, "get", fail)

    assert browser.get("/").status_code == 503
    assert browser.get("/", headers={"Authorization": f"Bearer {TOKENS['ward']}"}).status_code == 200


def test_a_browser_is_signed_out_even_while_storage_is_away(served, browser, monkeypatch):
    browser.sign_in("ward")
    with monkeypatch.context() as patch:
        for method in ("get", "delete"):
            patch.setattr(served.machine.platform.key_values, method, fail)
        assert "This browser is signed out" in browser.post("/sign-in/out").text

    assert browser.get("/").status_code == 401


def test_with_no_authentication_nobody_is_asked_to_sign_in(tmp_path):
    with InProcess(tmp_path) as served:
        page = Browser(served).get("/sign-in")

    assert (page.url, "Sign out" in page.text, 'href="/feed"' in page.text) == ("http://localhost/", False, True)
