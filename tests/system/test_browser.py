"""The pages in Chromium, on the demo's hospital."""

import shutil
import time

import pytest
from playwright.sync_api import expect, sync_playwright

from febris.demo import records
from febris.demo.hospital import STORIES, as_part
from febris.services.ingest.loading import Sender
from tests.support.follow_ups import child_at_home_with_growth
from tests.support.hooks import cards
from tests.support.load import home_with_a_live_network
from tests.support.needs import need
from tests.support.servers import Server
from tests.support.stories import febrile_child

HOSTILE = "<img src=x onerror=alert(1)><script>alert(1)</script>"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    need(shutil.which("chromium"), "needs Chromium on the PATH")
    with Server(home_with_a_live_network(tmp_path_factory.mktemp("pages")), FEBRIS_PAGE_REFRESH_SECONDS="1") as running:
        sender = Sender(running.url, None)
        for name, story in STORIES.items():
            for _, step in story(f"{name}-1", time.time()):
                sender.send(as_part(step))
                running.settle()
        yield running


@pytest.fixture
def page(server):
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), chromium_sandbox=False)
        opened, faults = browser.new_page(base_url=server.url), []
        opened.on("console", lambda said: faults.append(said.text))
        opened.on("dialog", lambda dialog: faults.append(dialog.message))
        opened.on("request", lambda asked: asked.url.startswith((server.url, "data:")) or faults.append(asked.url))
        yield opened
        browser.close()
    assert faults == []


def test_a_clinician_goes_from_the_lists_to_each_explanation(page):
    page.goto("/")
    page.get_by_role("link", name="scan-1").click()
    assert page.get_by_alt_text("The DMSA scan from behind").evaluate("picture => picture.naturalWidth") > 0
    page.get_by_role("link", name="Cultures to follow up").click()
    page.get_by_role("row", name="infant-1").get_by_role("link", name="UTI", exact=True).click()
    expect(page.get_by_role("img", name="The probability over time")).to_be_visible()
    page.get_by_label("Record number or id").fill("adult-1")
    page.get_by_role("button", name="Find").click()
    expect(page.get_by_role("row", name="Adult E. coli")).to_contain_text("high risk")


def test_a_list_changes_while_it_is_open_and_a_record_s_text_stays_text(server, page):
    page.goto("/")
    story = febrile_child("hostile", time.time(), nitrite="positive", crp=HOSTILE)
    story[0]["identifier"] = [{"system": "urn:mrn", "value": HOSTILE}]
    server.client.post(
        "/fhir", json=records.bundle([*story, story[-1] | {"id": "x", "code": records.coded(HOSTILE, HOSTILE)}])
    )

    expect(page.get_by_role("link", name=HOSTILE[:20])).to_be_visible(timeout=20_000)
    for address in (cards(server, "hostile")[0]["links"][0]["url"], "/feed", f"/patients?number={HOSTILE}"):
        page.goto(address)
        expect(page.locator("main")).to_contain_text(HOSTILE)
        assert page.locator("main img, main script").count() == 0


def test_a_card_s_page_fits_a_phone(server, page):
    page.set_viewport_size({"width": 380, "height": 700})
    page.goto(cards(server, "headache-1")[0]["links"][0]["url"])

    expect(page.locator(".lead")).to_be_in_viewport()
    assert page.evaluate("document.documentElement.scrollWidth") <= 380


def test_a_nurse_marks_a_culture_sees_that_at_once_and_undoes_it(server, page):
    server.client.post("/fhir", json=child_at_home_with_growth("rung", time.time()))
    server.settle()
    row = page.get_by_role("row").filter(has_text="rung")
    page.goto("/worklists/cultures")
    row.get_by_role("link", name="Follow up").click()
    page.get_by_label("told to come back").check()
    page.get_by_label("Note").fill(HOSTILE)
    page.wait_for_timeout(1200)  # By now a list would have reloaded.
    with page.expect_response("**/worklists/cultures") as redirected:
        page.get_by_role("button", name="Save").click()

    assert "told to come back" in redirected.value.text()
    expect(page.locator("section").filter(has=page.get_by_role("heading", name="Followed up"))).to_contain_text(HOSTILE)
    row.get_by_role("link", name="Change or undo").click()
    page.get_by_role("button", name="Undo").click()
    expect(page.locator("main")).to_contain_text("Undone by local")
