"""An error on a page is a page for a browser, and an OperationOutcome for a program."""

import pytest
from fastapi.testclient import TestClient

from febris.shared.storage.ports import StorageError

BROWSER, PROGRAM = {"Accept": "text/html,*/*;q=0.8"}, {"Accept": "application/fhir+json"}


def test_each_error_says_what_is_wrong(served):
    errors = [
        *(("GET", f"/?page={text}", 400, "page number") for text in ("0", "-1", "x", "", "1.5", "²", "9" * 5000)),
        *(("GET", f"{path}?page=9", 404, "has only 1 page") for path in ("/", "/silent", "/worklists/adults", "/feed")),
        ("GET", "/feed/set-aside/1?before=0", 400, "before"),
        ("GET", f"/patients?number={'1' * 601}", 400, "at most 600"),
        ("GET", "/worklists/adults/", 404, '<a href="/worklists/adults">Open it without the slash'),
        ("GET", "/worklists/nobody/", 404, "no page at this address"),
        ("GET", "/<script>", 404, "no page at this address"),
        ("POST", "/feed", 405, "does not take a POST"),
    ]
    for method, path, status, words in errors:
        page, outcome = (served.client.request(method, path, headers=each) for each in (BROWSER, PROGRAM))

        assert (page.status_code, page.headers["Content-Type"]) == (status, "text/html; charset=utf-8"), path
        assert (words in page.text, "<script" in page.text) == (True, False), path
        assert (outcome.status_code, outcome.json()["resourceType"]) == (status, "OperationOutcome"), path


def test_an_api_gives_an_operation_outcome_even_to_a_client_that_accepts_html(served):
    assert served.client.get("/fhir/RiskAssessment/none", headers=BROWSER).json()["resourceType"] == "OperationOutcome"


def test_a_page_s_error_is_a_page_for_a_client_that_states_no_preference(served):
    assert "has only 1 page" in served.client.get("/?page=2").text.partition("<main>")[2]


def test_a_link_on_an_error_page_never_leads_to_another_site(served):
    assert 'href="//' not in served.client.get("http://localhost//feed/", headers=BROWSER).text


@pytest.mark.parametrize(("error", "status"), [(StorageError("secret"), 503), (ValueError("secret"), 500)])
def test_a_failure_is_a_page_that_discloses_nothing(served, monkeypatch, error, status):
    def fail():
        raise error

    monkeypatch.setattr(served.machine.sources.freshness, "warning", fail)
    browser = TestClient(served.machine.app(), base_url="http://localhost", raise_server_exceptions=False)
    page = browser.get("/", headers=BROWSER)

    assert (page.status_code, "says nothing of any patient" in page.text, "secret" in page.text) == (
        status,
        True,
        False,
    )
    assert ("Retry-After" in page.headers) == (status == 503)
