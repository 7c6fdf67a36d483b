"""An assessment says which cuts made it."""

from febris.demo import records
from tests.support.hospital import NOW
from tests.support.machine import InProcess
from tests.support.servers import verdict
from tests.support.stories import adult_at_high_risk, febrile_child


def notes(resource):
    return [note["text"] for note in resource["note"]]


def test_a_uti_assessment_and_its_page_state_both_cuts(tmp_path):
    with InProcess(tmp_path, uti_likely_percent=63.5, uti_unlikely_percent=7) as served:
        served.post(records.bundle(febrile_child()))
        (found,) = served.assessments("child")
        page = served.client.get(f"/assessments/{found['id']}").text

    said = "Cuts in force: likely at 63.5% or more, unlikely under 7%."
    assert (said in notes(found), said in page) == (True, True)


def test_each_revision_keeps_the_cut_that_made_it(tmp_path):
    with InProcess(tmp_path) as served:
        served.post(records.bundle(adult_at_high_risk()))
    with InProcess(tmp_path, now=NOW + 60, ied_high_relative_risk=12) as served:
        served.settle()
        (latest,) = served.assessments("adult")
        first = served.client.get(f"/fhir/RiskAssessment/{latest['id']}/_history/1").json()

    assert (verdict(first), verdict(latest)) == ("high-risk", "high-risk")
    assert "Cuts in force: high risk at a relative risk of 10 or more." in notes(first)
    assert "Cuts in force: high risk at a relative risk of 12 or more." in notes(latest)
