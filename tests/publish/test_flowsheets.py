"""Each vendor's flowsheet gets each reading once, whatever becomes of the reply."""

import json
import time

import pytest
from prometheus_client import REGISTRY

from febris.demo import records
from febris.services.publish import writeback
from febris.shared.chart.time import DAY, HOUR
from febris.wiring import publishing
from tests.support.flowsheets import LOGIN_PAGE, flowsheet
from tests.support.machine import InProcess
from tests.support.stories import febrile_child

ROWS = {"uti": "urn:flowsheet|3040"}


def writing_to(ehr, home, **more):
    return InProcess(
        home, ehr_url=ehr.url, write_back="flowsheet", flowsheet_form=ehr.vendor, flowsheet_rows=ROWS, **more
    )


def let_pass(served, *seconds):
    for each in seconds:
        served.now += each
        served.settle()


def verdicts(ehr):
    return [each["valueString"].split()[1].strip(",") for each in ehr.filed]


def retract_urine(served):
    served.post(records.bundle([each | {"status": "entered-in-error"} for each in febrile_child()[-2:]]))


def listed(served):
    return list(writeback.rejections(served.machine.platform.state(writeback.SCOPE)).values())


@pytest.mark.parametrize("vendor", ["epic", "oracle-health"])
def test_a_vendor_takes_each_version_once_and_sees_that_it_is_preliminary(tmp_path, vendor):
    with flowsheet(vendor) as ehr, writing_to(ehr, tmp_path) as served:
        served.post(records.bundle(febrile_child()))
        let_pass(served, 61, 61)
        retract_urine(served)
        let_pass(served, 61, 61)

    assert (verdicts(ehr), ehr.creates) == (["Likely", "Insufficient"], 2)
    assert all(each["valueString"].endswith(", preliminary") for each in ehr.filed)


@pytest.mark.parametrize(
    ("vendor", "mishap", "creates"),
    [
        ("oracle-health", (True, "drop"), 1),
        ("oracle-health", (True, "hang"), 1),
        ("standard", (False, 500), 2),
        ("oracle-health", (False, "login"), 2),
        ("epic", (True, 503), 1),
        ("epic", (False, 503), 2),
        ("standard", (True, 504), 1),
        ("standard", (False, "drop"), 2),
    ],
)
def test_a_create_in_doubt_is_made_again_only_if_it_is_conditional_or_never_arrived(
    tmp_path, monkeypatch, vendor, mishap, creates
):
    if "hang" in mishap:
        monkeypatch.setattr(publishing, "TIMEOUT_SECONDS", 0.5)
    with flowsheet(vendor, mishap) as ehr, writing_to(ehr, tmp_path) as served:
        served.post(records.bundle(febrile_child()))
        let_pass(served, 61, 61, 61)

        assert (verdicts(ehr), ehr.creates, listed(served)) == (["Likely"], creates, [])


@pytest.mark.parametrize(("vendor", "ending"), [("oracle-health", 504), ("epic", "drop")])
def test_a_vendor_s_create_that_no_search_finds_is_listed_until_it_shows_and_never_repeated(tmp_path, vendor, ending):
    with flowsheet(vendor, (True, ending)) as ehr, writing_to(ehr, tmp_path) as served:
        ehr.search_reply = (200, b'{"resourceType": "Bundle"}', "application/fhir+json")
        served.post(records.bundle(febrile_child()))
        let_pass(served, 61, 61, 61)
        (why,) = listed(served)
        assert "may or may not have been filed" in why
        assert served.client.get("/status").json()["write_back"]["rejected"] == 1
        ehr.search_reply = None
        let_pass(served, 61)

        assert (verdicts(ehr), ehr.creates, listed(served)) == (["Likely"], 1, [])


def test_a_create_that_a_stop_cut_short_is_looked_up_after_the_restart(tmp_path):
    with flowsheet("oracle-health", (True, "hang")) as ehr:
        with writing_to(ehr, tmp_path) as served:
            served.client.post("/fhir", json=records.bundle(febrile_child()))
            until = time.monotonic() + 10
            while not ehr.filed and time.monotonic() < until:
                for consumer in served.machine.consumers.values():
                    consumer.step()
        with writing_to(ehr, tmp_path, now=served.now + 61) as served:
            let_pass(served, 0, 61, 61)

            assert (ehr.creates, served.client.get("/status").json()["write_back"]["backlog"]) == (1, 0)


def test_an_earlier_reading_of_the_same_value_is_not_taken_for_the_one_in_doubt(tmp_path):
    with flowsheet("oracle-health", (True, 201), (True, 201), (False, 500)) as ehr, writing_to(ehr, tmp_path) as served:
        for version, status in enumerate(("final", "entered-in-error", "final"), 1):
            *rest, nitrite, cells = febrile_child()
            urine = [each | {"status": status, "meta": {"versionId": str(version)}} for each in (nitrite, cells)]
            served.post(records.bundle(rest + urine))
            let_pass(served, 3)
        let_pass(served, 61)

        assert (verdicts(ehr), len(listed(served))) == (["Likely", "Insufficient"], 1)


PARTIAL = json.dumps({"resourceType": "Bundle", "link": [{"relation": "next", "url": "more"}]}).encode()


@pytest.mark.parametrize("search_reply", [(403,), (200, LOGIN_PAGE), (200, PARTIAL, "application/fhir+json")])
def test_a_create_that_cannot_be_looked_up_is_reported_and_a_changed_verdict_still_goes(tmp_path, search_reply):
    def counted():
        return REGISTRY.get_sample_value("febris_writes_total", {"result": "unconfirmed"}) or 0

    before = counted()
    with flowsheet("oracle-health", (True, 502)) as ehr, writing_to(ehr, tmp_path) as served:
        ehr.search_reply = search_reply
        served.post(records.bundle(febrile_child()))
        let_pass(served, 61, 61, 61)
        (why,) = listed(served)
        retract_urine(served)
        let_pass(served, 6)

        assert ("may or may not have been filed" in why, counted() > before) == (True, True)
        assert (verdicts(ehr), ehr.creates, listed(served)) == (["Likely", "Insufficient"], 2, [])


def test_a_conditional_create_in_doubt_is_made_again_once_the_search_works(tmp_path):
    with flowsheet("standard", (False, 503)) as ehr, writing_to(ehr, tmp_path) as served:
        ehr.search_reply = (503,)
        served.post(records.bundle(febrile_child()))
        let_pass(served, 61, 61)
        assert (ehr.creates, "may or may not" in listed(served)[0]) == (1, True)
        ehr.search_reply = None
        let_pass(served, 61)

        assert (verdicts(ehr), listed(served)) == (["Likely"], [])


def test_an_unconfirmed_reading_leaves_the_list_a_week_after_its_episode(tmp_path):
    with flowsheet("oracle-health", (True, 502)) as ehr, writing_to(ehr, tmp_path) as served:
        ehr.search_reply = (403,)
        served.post(records.bundle(febrile_child()))
        let_pass(served, 61, HOUR)
        assert listed(served)
        let_pass(served, 22 * DAY, HOUR)

        assert (listed(served), ehr.creates) == ([], 1)


def test_a_vendor_s_form_needs_rows(tmp_path):
    with pytest.raises(Exception, match="needs flowsheet_rows"):
        InProcess(tmp_path, ehr_url="http://127.0.0.1", write_back="flowsheet", flowsheet_form="epic")
