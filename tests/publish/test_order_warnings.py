"""The cards that warn of a draft antibiotic."""

import dataclasses
from uuid import UUID

import pytest

from febris.cli import erase, models
from febris.demo import records
from febris.shared.chart.time import DAY, HOUR
from febris.shared.config.settings import Settings
from febris.shared.runtime.lookup import Lookup
from tests.support import growth_model
from tests.support.audit import trail
from tests.support.erasure import left_in
from tests.support.follow_ups import child_at_home_with_growth
from tests.support.growth_model import GROWTH, child_with_growth
from tests.support.hooks import cards, drafts, feedback
from tests.support.hospital import NOW
from tests.support.machine import InProcess
from tests.support.microbiology import URINE, drug, result
from tests.support.pages import page_words, send
from tests.support.picu import well_child_in_picu

LIVE = dataclasses.replace(GROWTH, starts_live=True)
PRODUCT = {"resourceType": "Medication", "id": "m", "code": {"text": "Cephalexin 250 mg/5 mL suspension"}}
URL = "urn:uuid:6f1c1f0e-8a54-4a5c-9d55-0d2a4f6f0b11"


@pytest.fixture
def served(tmp_path, monkeypatch):
    growth_model.install(monkeypatch, LIVE)
    with InProcess(tmp_path) as served:
        send(served, *child_with_growth())
        yield served


def warnings(served, *medicines, patient="child"):
    return cards(served, patient, "order-sign", draftOrders=drafts(*medicines))


def order(reference, **fields):
    medicine = {"medicationReference": {"reference": reference}}
    return {"resourceType": "MedicationRequest", "id": "o", "status": "draft"} | medicine | fields


def test_each_drug_that_is_objected_to_gets_one_escaped_and_audited_warning(served):
    found = warnings(served, "Keflex 250 mg", "Ceftriaxone", "Amoxicillin", "cefalexin", "Paracetamol")

    assert [(card["summary"].split()[-1], card["indicator"]) for card in found] == [
        ("amoxicillin", "warning"),
        ("cefalexin", "warning"),
    ]
    assert len({UUID(card["uuid"]) for card in found}) == 2
    assert found[0]["detail"].split("\n\n")[1] == r"\[click\](https\://other.test) \<b\>now\</b\>"
    assert [each.patients for each in trail(served.machine.log)] == [("Patient/child",)]
    assert served.client.get(found[0]["links"][0]["url"]).status_code == 200


def test_a_drug_is_found_wherever_the_order_keeps_it(served):
    mixture = {
        "resourceType": "Medication",
        "id": "mix",
        "ingredient": [{"itemReference": {"reference": "Medication/m"}}],
    }
    send(served, PRODUCT | {"id": "stored"})
    calls = {
        "contained": [{"resource": order("#m", contained=[PRODUCT])}],
        "bundled": [{"resource": order("Medication/m")}, {"resource": PRODUCT}],
        "by its full URL": [{"resource": order(URL)}, {"fullUrl": URL, "resource": PRODUCT | {"id": None}}],
        "an ingredient": [{"resource": each} for each in (order("Medication/mix"), mixture, PRODUCT)],
        "stored": [{"resource": order("Medication/stored")}],
        "with no id": [{"resource": order("#m", contained=[PRODUCT], id=None)}],
    }
    found = {how: cards(served, "child", "order-sign", draftOrders={"entry": entry}) for how, entry in calls.items()}

    assert {how: len(each) for how, each in found.items()} == dict.fromkeys(calls, 1)


def test_only_what_is_selected_and_is_to_be_given_is_warned_of(served):
    both = drafts("Amoxicillin", "Cefalexin")
    (card,) = cards(served, "child", "order-select", draftOrders=both, selections=["MedicationRequest/d1"])
    assert "cefalexin" in card["summary"]

    unordered = records.bundle([PRODUCT])
    for quiet in (drafts("Cefalexin", status="stopped"), drafts("Cefalexin", doNotPerform=True), unordered):
        assert cards(served, "child", "order-sign", draftOrders=quiet) == []


def test_an_override_is_stored_and_silences_neither_another_drug_nor_a_new_result(tmp_path, monkeypatch):
    growth_model.install(monkeypatch, LIVE)
    with InProcess(tmp_path) as served:
        send(served, *child_with_growth())
        (card,) = warnings(served, "Cefalexin")
        feedback(served, card)
        served.settle()
    with InProcess(tmp_path) as served:
        send(served, *child_with_growth(version=2))
        assert [each["summary"].split()[-1] for each in warnings(served, "Cefalexin", "Amoxicillin")] == ["amoxicillin"]
        assert "Overridden: a warning about an antibiotic order" in page_words(
            served, f"/assessments/{served.assessments('child', method='growth')[0]['id']}"
        )

        send(served, *child_with_growth(grew="Pseudomonas aeruginosa", version=3))
        assert len(warnings(served, "Cefalexin")) == 1

    erase.run(Settings(home=tmp_path), "Patient/child", confirmed=True)
    assert left_in(tmp_path, [card["uuid"]]) == set()


def test_a_silent_model_is_not_asked(tmp_path, monkeypatch):
    growth_model.install(monkeypatch, GROWTH)
    with InProcess(tmp_path) as served:
        send(served, *child_with_growth())

        assert served.assessments("child", method="growth", _tag="silent")
        assert warnings(served, "Cefalexin") == []


def test_no_chart_is_read_without_an_antibiotic_and_a_current_assessment(served, monkeypatch):
    monkeypatch.setattr(Lookup, "chart", lambda *_: pytest.fail("A chart was read."))

    assert warnings(served, "Paracetamol") == warnings(served, "Cefalexin", patient="nobody") == []
    served.now += 60 * DAY
    assert warnings(served, "Cefalexin") == []


def test_a_warning_says_when_it_may_be_out_of_date(served):
    served.wait(HOUR)

    assert warnings(served, "Cefalexin")[0]["summary"].startswith("May be out of date. ")


def test_no_card_speaks_against_bacteria_beside_a_warning_or_after_its_override(tmp_path, monkeypatch):
    story = well_child_in_picu("well", NOW)
    stay = next(each for each in story if each["resourceType"] == "Encounter")
    growth_model.install(monkeypatch, LIVE)
    with InProcess(tmp_path) as served:
        send(served, *story, records.result("c", stay, "culture", "No growth", NOW - 3 * HOUR))
        assert ["low risk" in card["summary"] for card in warnings(served, "Ceftriaxone", patient="well")] == [True]

        (card,) = warnings(served, "Ceftriaxone", "Cefalexin", patient="well")
        feedback(served, card)
        assert (card["indicator"], warnings(served, "Ceftriaxone", "Cefalexin", patient="well")) == ("warning", [])


def test_once_promoted_the_therapy_model_warns_of_a_drug_that_the_isolate_resists(tmp_path):
    with InProcess(tmp_path, demo=None) as served:
        served.post(child_at_home_with_growth("child", NOW))
        assert warnings(served, "Ampicillin") == []

        models.promote(Settings(home=tmp_path), "therapy")
        served.settle()
        (card,) = warnings(served, "Ampicillin", "Ceftriaxone")
        assert "resistant to ampicillin" in card["summary"]

        feedback(served, card)
        served.post(child_at_home_with_growth("child", NOW, ceftriaxone="R", version=2))
        assert "resistant to ceftriaxone" in warnings(served, "Ceftriaxone")[0]["summary"]

        again = {"patient": "child", "at": NOW - 2 * HOUR}
        resists = drug("second-ampicillin", "ampicillin", "R", **again)
        assert warnings(served, "Ampicillin") == []
        send(served, resists, result("second", URINE, "Escherichia coli >100,000 CFU/mL", members=[resists], **again))
        assert len(warnings(served, "Ampicillin")) == 1
