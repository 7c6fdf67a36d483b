"""Every page in Chromium: it passes axe-core, it fits a phone, and a refresh disturbs nobody."""

import re
import shutil
import subprocess
import sys
import time

import pytest
from playwright.sync_api import expect, sync_playwright

from febris.demo import records
from febris.demo.hospital import as_part
from febris.services.imaging.simulated import as_file
from febris.services.ingest.loading import Sender
from febris.shared.chart.time import DAY, HOUR
from tests.plugins.packages import febrile_infant, install_example
from tests.support import stories
from tests.support.browser import cut_off, serious_findings
from tests.support.follow_ups import Nurse, child_at_home_with_growth
from tests.support.hooks import cards
from tests.support.load import home_with_a_live_network
from tests.support.needs import need
from tests.support.picu import install_simulated_model, well_child_in_picu
from tests.support.scans import scan
from tests.support.servers import Server, environment, febris

LONG = "ABCDEFGHIJ0123456789" * 4


def ward(now):
    """Return a patient for each list, with texts that are too long for a line."""
    wordy = stories.febrile_child("wordy", now, nitrite="positive", crp=LONG)
    wordy[0]["identifier"] = [{"system": "urn:mrn", "value": LONG}]
    wordy.append(wordy[-1] | {"id": "unmapped", "code": records.coded(f"urn:{LONG}", LONG)})
    returned = stories.febrile_child("returned", now - 20 * DAY, nitrite="negative", urine_wbc=1, culture="No growth")
    picu = well_child_in_picu("picu", now)
    return [
        *wordy,
        *returned,
        records.encounter("today", returned[0], "EMER", now - HOUR),
        *picu,
        records.dose("picu-dose", picu[2], "ceftriaxone", now - HOUR),
        *stories.infant_with_a_seizure("seizure", now),
        *stories.child_with_viral_meningitis("viral", now),
        *stories.febrile_child("uti", now),
        *stories.adult_at_high_risk("adult", now),
        *records.child_after_a_uti("scanned", 3, now),
        *(each for n in range(101) for each in stories.adult_at_high_risk(f"adult-{n}", now)),
    ]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    need(shutil.which("chromium"), "needs Chromium on the PATH")
    home = home_with_a_live_network(tmp_path_factory.mktemp("pages"))
    install_simulated_model(home)
    variables = install_example(tmp_path_factory.mktemp("site")) | {"FEBRIS_PAGE_REFRESH_SECONDS": "1"}
    for model in ("pecarn", "therapy"):
        assert febris(home, "models", "promote", model, **variables).returncode == 0
    with Server(home, "--demo-models", **variables) as running:
        now = time.time()
        growths = [child_at_home_with_growth(name, now) for name in ("rung", "waiting")]
        for body in (records.bundle(ward(now)), febrile_infant(), *growths):
            running.client.post("/fhir", json=body).raise_for_status()
        running.client.post("/fhir", content=b"not JSON")
        Sender(running.url, None).send(as_part(as_file(scan("scanned", taken=now - HOUR))))
        running.settle()
        Nurse(running.client, "cultures").mark(note=LONG)
        yield running


@pytest.fixture(scope="module")
def browser(server):
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=shutil.which("chromium"), chromium_sandbox=False)


@pytest.fixture
def page(server, browser):
    opened, errors = browser.new_page(base_url=server.url), []
    opened.on("pageerror", lambda error: errors.append(error))
    yield opened
    opened.close()
    assert errors == []


def every_address(server):
    def links(path, start):
        found = re.findall(f'href="({start}[^"]+)"', server.client.get(path).text)
        assert found, f"{path} has no link to {start}"
        return list(dict.fromkeys(found))

    patients = ("seizure", "uti", "picu", "scanned", "adult", "waiting", "ada", "wordy")
    return [
        *("/", "/?unit=PICU", "/silent", "/feed", "/?page=9", "/feed/", "/link/lapsed", f"/patients?number={LONG}0"),
        *(each + "?page=2" * each.endswith("adults") for each in links("/", "/worklists/")),
        *(f"/patients?number={name}" for name in ("returned", "wordy", "adult")),
        *(links(f"/patients?number={name}", "/assessments/")[0] for name in patients),
        *links("/worklists/cultures", "/follow-up/"),
        links("/feed", "/feed/set-aside/")[0],
        links("/silent", "/silent/")[0],
        cards(server, "viral")[0]["links"][0]["url"],
    ]


def test_every_page_passes_axe_and_nothing_is_off_the_screen(server, page):
    faults, addresses = {}, every_address(server)
    for address in addresses:
        page.goto(address)
        page.evaluate("document.querySelectorAll('details').forEach(fold => fold.open = true)")
        for width in (1280, 390):
            page.set_viewport_size({"width": width, "height": 800})
            if found := serious_findings(page) + cut_off(page):
                faults[address, width] = found

    assert "/worklists/infants" in addresses
    assert faults == {}


def test_the_checks_find_a_faint_text_and_a_section_that_scrolls(page):
    page.set_content('<section style="overflow: auto"><p style="width: 200vw; color: #ddd">Faint and wide</section>')

    assert any(each.startswith("color-contrast") for each in serious_findings(page))
    assert any(each.startswith("SECTION") for each in cut_off(page))


def test_the_sick_infant_leads_and_a_scan_comes_last_with_its_horizon(page):
    page.goto("/")

    expect(page.locator(".who a").first).to_have_text("seizure")
    expect(page.locator("section").last).to_contain_text(re.compile("Long-term.*scanned.*year after the scan", re.S))


def admit_and_wait(server, page, name):
    server.client.post("/fhir", json=records.bundle(stories.infant_with_a_seizure(name, time.time())))
    expect(page.get_by_role("link", name=name)).to_be_attached(timeout=20_000)


@pytest.mark.parametrize("label", ["Record number or id", "Unit"])
def test_a_refresh_keeps_what_is_typed_with_the_caret(server, page, label):
    page.goto("/")
    page.get_by_label(label).press_sequentially("13")
    page.keyboard.press("ArrowLeft")
    admit_and_wait(server, page, f"typing-{len(label)}")
    page.keyboard.type("2")

    expect(page.get_by_label(label)).to_have_value("123")


def test_a_refresh_keeps_the_focus_an_open_fold_and_the_place_on_the_screen(server, page):
    page.set_viewport_size({"width": 390, "height": 400})
    page.goto("/")
    link = page.get_by_role("link", name="viral", exact=True)
    row = page.locator("tr").filter(has=link)
    row.get_by_text("More", exact=True).click()
    link.focus()
    top = link.bounding_box()["y"]
    admit_and_wait(server, page, "above")

    expect(link).to_be_focused()
    expect(row.locator("details")).to_have_attribute("open", "")
    assert link.bounding_box()["y"] == pytest.approx(top, abs=2)


def test_a_page_says_so_while_it_cannot_refresh(server, page):
    failures = {
        "cannot be reached": lambda route: route.abort(),
        "sign-in has lapsed": lambda route: route.fulfill(status=401),
        "failed to refresh": lambda route: route.fulfill(status=503),
        "sign-in may have lapsed": lambda route: route.fulfill(body="<main>A proxy's sign-in page</main>"),
    }
    page.goto("/")
    notice = page.locator("#not-current")
    for words, answer in failures.items():
        page.route(f"{server.url}/", answer)
        expect(notice).to_contain_text(words)
        expect(notice).to_be_in_viewport()
    assert serious_findings(page) == []

    page.unroute_all()

    expect(notice).to_be_hidden()


def test_an_open_assessment_follows_a_correction(server, page):
    story = stories.child_with_viral_meningitis("watched", time.time())
    server.client.post("/fhir", json=records.bundle(story))
    server.settle()
    page.goto(f"/assessments/{server.assessments('watched')[0]['id']}")
    expect(page.locator(".lead")).to_have_text("viral")

    stain = next(each for each in story if each.get("valueString") == "No organisms seen")
    server.client.post("/fhir", json=stain | {"status": "corrected", "valueString": "Gram-negative diplococci"})

    expect(page.locator(".lead")).to_have_text("bacterial", timeout=20_000)
    expect(page.locator(".course .superseded")).to_contain_text("viral")


def test_the_demo_s_stand_in_ehr_fills_by_itself_passes_axe_and_fits_a_phone(page, tmp_path):
    command = [sys.executable, "-u", "-m", "febris", "demo", "--no-fetch", "--port", "0"]
    with subprocess.Popen(command, env=environment(tmp_path), stdout=subprocess.PIPE, text=True) as demo:
        try:
            page.goto(next(found[1] for line in demo.stdout if (found := re.search(r"back, is at (\S+)\.", line))))
            expect(page.locator(".likely")).to_be_visible(timeout=60_000)
            for width in (1280, 390):
                page.set_viewport_size({"width": width, "height": 800})
                assert serious_findings(page) + cut_off(page) == []
        finally:
            demo.terminate()
