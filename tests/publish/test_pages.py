import re

from febris.demo import records
from febris.shared.chart.time import DAY, HOUR
from tests.support.audit import trail
from tests.support.hospital import NOW, YEAR
from tests.support.pages import page_words
from tests.support.stories import adult_at_high_risk, febrile_child


def later(served, seconds, *resources):
    served.now += seconds
    served.post(records.bundle(list(resources)))


def test_the_current_list_puts_the_urgent_first_drops_what_is_over_and_is_audited(served):
    served.post(records.bundle([*febrile_child("quiet", temperature=37), *febrile_child("ill"), *adult_at_high_risk()]))

    assert re.findall(r"\b(ill|quiet|adult) \d+ years", page_words(served, "/")) == ["ill", "quiet"]
    assert [each.patients for each in trail(served.machine.log)] == [("Patient/ill", "Patient/quiet")]
    later(served, 15 * DAY)
    assert "Nobody is on this list" in page_words(served, "/")
    later(served, 15 * DAY)
    assert served.machine.sources.ledger.episodes() == []


def test_adults_come_in_pages_and_leave_the_list_with_their_risk(served):
    served.post(records.bundle([each for n in range(102) for each in adult_at_high_risk(f"a{n}")]))
    served.post(adult_at_high_risk("a0")[0] | {"deceasedBoolean": True, "meta": {"versionId": "2"}})
    pages = [re.findall(r"\ba\d+\b", page_words(served, f"/worklists/adults?page={page}")) for page in (1, 2)]

    assert sorted(pages[0] + pages[1]) == sorted(f"a{n}" for n in range(1, 102))


def test_an_assessment_s_page_gives_its_course_inputs_next_tests_and_model(served):
    *arrival, nitrite, cells = febrile_child()
    served.post(records.bundle(arrival))
    later(served, HOUR, nitrite, cells)
    page = page_words(served, f"/assessments/{served.assessments('child')[0]['id']}")

    for part in (
        "What moved it",
        "a final urine culture",
        "What another test would show",
        "insufficient data",
        "Ramsay",
    ):
        assert part in page
    assert re.search(r"Body temperature 10 Mar 2027, \d\d:\d\d \S+ 39.1 °C", page)


def test_a_patient_s_page_says_why_a_model_does_not_apply(served):
    served.post(records.patient("p", NOW - 5 * YEAR) | {"identifier": [{"system": "urn:mrn", "value": "77"}]})

    assert "No arrival in a PICU is on record" in page_words(served, "/patients?number=77")
    assert "Under 18" in page_words(served, "/patients?number=p")
    assert served.client.get("/patients?number=78").status_code == 404


def test_the_feed_s_page_counts_unknown_codes_and_holds_no_patient_s_values(served):
    story = febrile_child("zelda", crp="731 U/L")
    served.post(
        records.bundle([*story, *(story[-1] | {"id": n, "code": records.coded("urn:lab", "XQ")} for n in "ab")])
    )
    page = page_words(served, "/feed")

    assert ("2 Observation urn:lab XQ" in page, '1 C-reactive protein in "U/L' in page) == (True, True)
    assert not re.search("zelda|731", page)
