"""Signing in with Chromium, by a token and at a third party's OpenID Connect provider."""

import json
import shutil
import subprocess
import time

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.follow_ups import child_at_home_with_growth
from tests.support.needs import PEERS, need, node
from tests.support.servers import Server, febris
from tests.support.sign_in import STATIC, TOKENS

SETTINGS = """
public_url = "{febris}"
oidc_issuer = "http://127.0.0.1:{issuer_port}"
oidc_client_id = "febris"
oidc_client_secret = "a secret: 100%"
oidc_scopes = "openid profile groups"
oidc_rights_claim = "groups"

[oidc_rights]
nurses = ["read", "follow-up"]
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    need(shutil.which("chromium"), "needs Chromium on the PATH")
    tokens = {"FEBRIS_TOKEN": STATIC["token"], "FEBRIS_TOKENS": f"ward={TOKENS['ward']}", "FEBRIS_RIGHTS": "ward=read"}
    running = Server(tmp_path_factory.mktemp("sign-in"), **tokens)
    running.client.headers["Authorization"] = f"Bearer {STATIC['token']}"
    # To a browser `localhost` and the issuer's 127.0.0.1 are two sites, so the cookies must survive a real round trip.
    running.public_url = f"http://localhost:{running.port}"
    command = [node(), PEERS / "issuer.js", f"{running.public_url}/sign-in/callback"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as issuer:
        try:
            settings = SETTINGS.format(febris=running.public_url, issuer_port=int(issuer.stdout.readline()))
            (running.home / "febris.toml").write_text(settings)
            with running:
                running.client.post("/fhir", json=child_at_home_with_growth("rung", time.time()))
                running.settle()
                yield running
        finally:
            issuer.kill()


@pytest.fixture
def page(server):
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), chromium_sandbox=False)
        yield browser.new_page(base_url=server.public_url)
        browser.close()


def assert_usable(page):
    for width in (390, 1280):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    page.evaluate((PEERS / "node_modules/axe-core/axe.min.js").read_text())
    assert page.evaluate("axe.run().then(found => found.violations.map(each => each.id))") == []


def log_in_at_issuer(page, user):
    page.get_by_role("link", name="Sign in with your hospital account").click()
    page.get_by_label("User").fill(user)
    page.get_by_role("button", name="Log in").click()


def give_token(page, token):
    page.get_by_label("access token").fill(token)
    page.get_by_role("button", name="Sign in with the token").click()


def test_a_nurse_signs_in_at_the_hospital_marks_a_culture_in_her_own_name_and_signs_out(server, page):
    page.goto("/worklists/cultures")
    assert_usable(page)
    log_in_at_issuer(page, "ann")
    expect(page).to_have_url("/worklists/cultures")
    expect(page.get_by_role("banner")).to_contain_text("Signed in as Ann <i>Lee</i>")
    assert page.evaluate("document.cookie") == ""

    page.get_by_role("link", name="Follow up", exact=True).click()
    page.get_by_label("told to come back").check()
    assert_usable(page)
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("main")).to_contain_text("Ann <i>Lee</i> (hospital sign-in)")
    trail = [json.loads(line) for line in febris(server.home, "audit").stdout.splitlines()]
    assert [each["client"] for each in trail if each["action"].startswith("mark")] == ["oidc Ann <i>Lee</i> (ann)"]

    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_role("status")).to_contain_text("You have signed out")
    page.go_back()
    expect(page.get_by_role("heading", name="Sign in to Febris")).to_be_visible()

    # The issuer still remembers Ann, and must ask who is there now.
    page.get_by_role("link", name="Sign in with your hospital account").click()
    expect(page.get_by_label("User")).to_be_visible()


def test_someone_with_no_role_is_told_so(page):
    page.goto("/")
    log_in_at_issuer(page, "bo")

    expect(page.get_by_role("heading")).to_have_text("Your account has no access to Febris")
    expect(page.get_by_role("main")).to_contain_text("Bo Park")
    assert_usable(page)
    assert page.goto("/").status == 401


def test_a_reader_mistypes_a_token_lacks_a_right_and_changes_the_token(page):
    page.goto("/feed")
    give_token(page, "not-the-token")
    expect(page.get_by_role("alert")).to_contain_text("That token is not right")
    assert_usable(page)

    give_token(page, TOKENS["ward"])
    expect(page.get_by_role("heading")).to_have_text("You do not have access to this page")
    expect(page.get_by_role("link", name="Feed")).to_have_count(0)
    assert_usable(page)

    page.get_by_role("link", name="Sign in with another token").click()
    give_token(page, STATIC["token"])
    expect(page.get_by_role("link", name="Feed", exact=True)).to_have_attribute("aria-current", "page")


def test_a_list_whose_session_has_ended_no_longer_shows_its_patients(page):
    page.goto("/worklists/cultures")
    give_token(page, TOKENS["ward"])
    expect(page.get_by_role("link", name="rung")).to_be_visible()

    page.context.clear_cookies()
    page.evaluate("void refresh()")

    expect(page.get_by_label("access token")).to_be_visible()
    assert "rung" not in page.inner_text("body")


def test_a_refresh_counts_as_use_only_after_somebody_has_used_the_page(page):
    def is_unattended():
        with page.expect_request("**/worklists/cultures") as asked:
            page.evaluate("refresh()")
        return "febris-unattended" in asked.value.headers

    page.goto("/worklists/cultures")
    give_token(page, TOKENS["ward"])
    expect(page.get_by_role("link", name="rung")).to_be_visible()
    assert is_unattended()

    page.keyboard.press("ArrowDown")

    assert [is_unattended(), is_unattended()] == [False, True]
