"""Pulling by search: on `_lastUpdated`, and patient by patient."""

import time

import httpx
import pytest

from febris.demo import records
from febris.services.ingest.pull import paging
from febris.services.ingest.pull.resources import instant
from febris.shared.chart.time import DAY, HOUR
from febris.shared.errors import FebrisError
from tests.pull.ehr import key_of
from tests.support.servers import medplum
from tests.support.stories import adult_at_high_risk, febrile_child

NOW = time.time()


def child(name="child"):
    return febrile_child(name, NOW)


def keys(resources):
    return sorted(map(key_of, resources))


@pytest.mark.parametrize(("clock_error", "date_error"), [(0, 0), (-2 * HOUR, 0), (-2 * HOUR, 2 * HOUR)])
def test_each_change_and_deletion_is_sent_once_whatever_the_ehrs_clock(ehr, target, pull, clock_error, date_error):
    ehr.clock_error, ehr.date_error = clock_error, date_error
    ehr.put(*(story := child()))
    assert sorted(pull()) == keys(story)
    assert pull() == []

    ehr.put(story[-1] | {"status": "corrected"})
    ehr.delete("Encounter/child-visit")

    assert pull() == [key_of(story[-1]), "DELETE Encounter/child-visit"]
    assert pull() == []
    assert target.load_events() == ["sending", "ended"]


def test_the_overlap_finds_a_record_that_was_committed_after_its_stamp(ehr, pull):
    *rest, late = child()
    ehr.put(*rest)
    pull()
    ehr.put(late, stamp=instant(time.time() - 120))
    assert pull() == [key_of(late)]


@pytest.mark.parametrize(("sorts", "one_stamp"), [(True, False), (False, False), (True, True)])
def test_a_deletion_between_two_pages_does_not_hide_an_old_record(ehr, pull, sorts, one_stamp):
    ehr.sorts = sorts
    for number in range(9):
        ehr.put(records.patient(f"p{number}", 0), stamp=instant(NOW - 9 * DAY + (0 if one_stamp else number * HOUR)))

    def delete_after_the_first_page(call):
        if sum(each.path == "/fhir/Patient" for each in ehr.calls) == 3 and "Patient/p0" in ehr.resources:
            ehr.delete("Patient/p0")

    ehr.intercept = delete_after_the_first_page
    assert set(pull()) == {f"Patient/p{number}" for number in range(9)} | {"DELETE Patient/p0"}


def test_only_the_period_that_the_models_need_is_asked_for(ehr, pull):
    _, visit, diagnosis, *_, result = child()
    gestation = result | {"id": "gestation", "code": records.coded(records.LOINC, "76516-4")}
    order = {"resourceType": "MedicationRequest", "subject": visit["subject"]}
    orders = [order | {"id": status, "status": status} for status in ("active", "completed")]
    ehr.put(diagnosis, result, gestation, *orders, stamp=instant(NOW - 5 * 365 * DAY))
    assert sorted(pull()) == keys([diagnosis, gestation, orders[0]])


def test_febris_does_not_pull_its_own_write_back(ehr, pull):
    result = child()[-1]
    marked = result | {"id": "marked", "identifier": [{"system": "urn:febris:assessment", "value": "1"}]}
    ehr.put(result, marked, result | {"id": "in-its-row", "code": records.coded("urn:rows", "7")})
    assert pull(flowsheet_rows={"uti": "urn:rows|7"}) == [key_of(result)]


@pytest.mark.parametrize("last_updated", ["obeyed", "undeclared"])
def test_what_only_a_reference_names_is_read_once(ehr, pull, last_updated):
    ehr.last_updated = last_updated
    patient, visit, *_, member, result = child()
    drug, specimen = {"resourceType": "Medication", "id": "drug"}, {"resourceType": "Specimen", "id": "urine"}
    panel = result | {"hasMember": [records.reference(member)], "specimen": records.reference(specimen)}
    report = result | {"resourceType": "DiagnosticReport", "result": [records.reference(panel)]}
    doses = [records.dose(f"d{n}", visit, "", NOW) | {"medicationReference": records.reference(drug)} for n in range(3)]
    ehr.unlisted = set(keys(hidden := [drug, specimen, panel, member, records.PICU]))
    ehr.put(*(first := [patient, records.in_picu(visit, NOW), report, *doses[:2], *hidden]))

    assert sorted(pull()) == keys(first)
    ehr.put(doses[2])
    ehr.date_error = -2  # A Date has whole seconds, so a pass can seem to begin before the last one did.
    assert pull() == [key_of(doses[2])]
    assert sorted(call.path[6:] for call in ehr.calls if call.path[6:] in ehr.unlisted) == keys(hidden)


@pytest.mark.parametrize("last_updated", ["undeclared", "rejected", "ignored"])
def test_without_last_updated_those_in_hospital_are_read_one_by_one(ehr, pull, last_updated):
    ehr.last_updated, ehr.needs_category = last_updated, True
    ehr.put(*(story := child()), *adult_at_high_risk(now=NOW))
    assert sorted(pull()) == keys(story)

    ehr.put(story[-1] | {"status": "corrected"})
    ehr.delete(key_of(story[-2]))
    assert pull() == [key_of(story[-1]), f"DELETE {key_of(story[-2])}"]


def test_a_record_deleted_after_its_acknowledgement_was_lost_is_deleted_in_febris(ehr, target, pull):
    ehr.last_updated = "undeclared"
    ehr.put(*child())
    target.intercept = lambda call: b"child-nitrite" in call.body and (403, {}, {})
    with pytest.raises(FebrisError):
        pull()
    target.intercept = lambda call: None
    ehr.delete("Observation/child-nitrite")
    assert "DELETE Observation/child-nitrite" in pull()


def test_a_deleted_patient_is_deleted_in_febris_and_no_longer_followed(ehr, pull):
    ehr.last_updated = "undeclared"
    ehr.put(*child())
    pull()
    for key in keys(child()):
        ehr.delete(key)
    assert sorted(pull()) == [f"DELETE {key}" for key in keys(child())]
    assert pull() == []


def test_a_patient_who_has_left_is_followed_until_their_culture_is_final(ehr, pull):
    ehr.last_updated = "undeclared"
    patient, visit, *_ = child()
    culture = records.result("culture", visit, "culture", "No growth so far", NOW)
    ehr.put(patient, visit, culture | {"status": "preliminary"})
    pull()
    ehr.put(records.encounter(visit["id"], patient, "EMER", NOW - HOUR, NOW))
    for days in (2, 19, 20):
        ehr.clock_error = days * DAY
        pull()

    ehr.put(culture | {"valueString": "Escherichia coli"})
    assert pull() == ["Observation/culture"]
    ehr.calls.clear()
    pull()
    assert not [call for call in ehr.calls if "patient" in call.query]


def test_one_restricted_patient_fails_the_pass_but_holds_up_nobody_else(ehr, fresh_target, pull):
    ehr.last_updated = "undeclared"
    ehr.put(*child("a-secret"), *child())
    ehr.intercept = lambda call: call.query.get("patient") == "a-secret" and (403, {})
    with pytest.raises(FebrisError, match=r"1 of the patients.*403") as raised:
        pull()
    assert (fresh_target.verdicts("child"), fresh_target.verdicts("a-secret")) == (["likely"], [])
    assert "secret" not in str(raised.value)


def test_a_groups_members_are_read_one_by_one(ehr, pull):
    group = {"resourceType": "Group", "id": "ward", "member": [{"entity": {"reference": "Patient/child"}}]}
    ehr.put(*child(), *child("other"), group)
    assert sorted(pull(group="ward")) == keys(child())


def test_pulling_by_search_from_medplum(fresh_target, pull, monkeypatch):
    monkeypatch.setattr(paging, "PAGE_SIZE", 2)
    story = [*child(), *child("other")]
    with medplum() as peer, httpx.Client(base_url=peer.url) as client:
        for resource in story:
            client.put(key_of(resource), json=resource).raise_for_status()
        assert sorted(pull(ehr_url=peer.url)) == keys(story)
        assert fresh_target.verdicts("child") == fresh_target.verdicts("other") == ["likely"]

        client.put("Encounter/child-visit", json=story[1] | {"status": "entered-in-error"}).raise_for_status()
        assert pull(ehr_url=peer.url) == ["Encounter/child-visit"]
        assert "likely" not in fresh_target.verdicts("child")
