"""The list of cultures to follow up, read as a page."""

import re

import pytest

from febris.catalogue import spec_named
from febris.cli import erase
from febris.demo import records
from febris.demo.records import lasting, prescription
from febris.shared.chart.time import DAY, HOUR, MINUTE, iso
from febris.shared.config.settings import Settings
from febris.shared.modelling.registry import Registry
from febris.shared.runtime.lookup import Lookup
from tests.publish.test_follow_ups import ward
from tests.support.erasure import left_in
from tests.support.follow_ups import Nurse
from tests.support.hooks import call
from tests.support.hospital import NOW, YEAR
from tests.support.machine import InProcess
from tests.support.pages import later, page_words, rows_of, send

CAME = NOW - 3 * DAY
TAKEN, LEFT, REPORTED = CAME + HOUR, CAME + 4 * HOUR, NOW - DAY
INTERPRETATION = "http://terminology.hl7.org/CodeSystem/v3-ObservationInterpretation"
E_COLI = records.coded(records.SNOMED, "112283007")


@pytest.fixture
def served(tmp_path):
    """Serve as Febris comes: with no `uti` model, and with `therapy` silent."""
    with InProcess(tmp_path / "home", demo=None) as running:
        yield running


class Child:
    def __init__(self, name, years=4, setting="EMER", left=LEFT, grew="Escherichia coli", test="culture"):
        self.name, self.patient = name, records.patient(name, NOW - years * YEAR)
        self.visit = records.encounter(f"{name}-visit", self.patient, setting, CAME, left)
        self.culture = records.result(f"{name}-culture", self.visit, test, grew, TAKEN) | {"issued": iso(REPORTED)}
        self.more = []

    @property
    def resources(self):
        return [each for each in (self.patient, self.visit, self.culture, *self.more) if each]

    def reporting(self, *without, **fields):
        self.culture = {key: value for key, value in self.culture.items() if key not in without} | fields
        return self

    def having(self, *resources):
        self.more += resources
        return self

    def given(self, medicine, *times):
        return self.having(*(records.dose(f"{self.name}-{time:.0f}", self.visit, medicine, time) for time in times))

    def prescribed(self, medicine, written=LEFT - MINUTE, status="active", **more):
        return self.having(prescription(f"{self.name}-{medicine}", self.visit, medicine, written, status, **more))

    def tested(self, **results):
        for drug, result in results.items():
            about = {key: self.culture[key] for key in ("resourceType", "status", "subject", "effectiveDateTime")}
            said = {
                "code": {"text": f"{drug} susceptibility"},
                "interpretation": [records.coded(INTERPRETATION, result)],
            }
            self.having(about | said | {"id": f"{self.name}-{drug}", "derivedFrom": [records.reference(self.culture)]})
        return self


def listed(served, *children):
    send(served, *(resource for child in children for resource in child.resources))
    return rows_of(served, "cultures")


def on_the_ward(name, left=None, **more):
    return Child(name, setting="IMP", left=left, **more).given("Ceftriaxone", *(CAME + n * DAY for n in range(4)))


def promote(served):
    Registry(served.home).promote(spec_named("therapy"))
    served.wait(1)


def test_no_child_whose_culture_grew_is_silently_absent(served):
    refuted = Child("refuted")
    status = records.coded("http://terminology.hl7.org/CodeSystem/condition-ver-status", "refuted")
    refuted.having(records.condition("uti", refuted.visit, "N39.0", CAME) | {"verificationStatus": status})
    no_visit, no_birthday = Child("no-visit").reporting("encounter"), Child("no-birthday")
    no_visit.visit = None
    del no_birthday.patient["birthDate"]
    children = [
        *(Child("no-diagnosis"), refuted, no_visit, no_birthday, Child("fourteen", years=14)),
        Child("date-only").reporting("issued", effectiveDateTime=iso(CAME)[:10]),
        Child("early-sample").reporting("encounter", effectiveDateTime=iso(CAME - 2 * HOUR)),
        Child("undated").reporting("issued", "effectiveDateTime", "encounter"),
        Child("general-code").reporting(code=records.coded(records.LOINC, "6463-4")),
        *(Child("unclosed", left=None), Child("clinic", setting="AMB", left=None)),
        *(Child("blood", test="blood_culture"), Child("csf", test="csf_culture")),
        Child("unreadable", grew="see paper copy"),
    ]
    rows = listed(served, *children, Child("adult", years=40), Child("sterile", grew="No growth"))

    assert rows.keys() == {child.name for child in children}
    assert "No visit on record" in rows["no-visit"]
    assert "age unknown" in rows["no-birthday"]
    assert all("No discharge on record" in rows[name] for name in ("unclosed", "clinic"))
    assert all("Left 7 Mar 2027, 16:00" in rows[name] for name in ("early-sample", "date-only"))
    assert "taken 7 Mar 2027 reported by" in rows["date-only"]
    assert "Febris cannot read it" in rows["unreadable"]


def test_a_child_is_left_out_only_if_certainly_in_hospital_and_treated(served):
    left_that_day = on_the_ward("left-that-day", left=NOW)
    left_that_day.visit["period"]["end"] = iso(REPORTED)[:10]
    left_that_day.prescribed("Cefalexin", CAME, **lasting(CAME, NOW + DAY))
    rows = listed(
        served,
        on_the_ward("treated"),
        on_the_ward("left-later", left=NOW),
        on_the_ward("resistant").tested(Ceftriaxone="R"),
        Child("untreated", setting="IMP", left=None),
        Child("unclosed", left=None).prescribed("Cefalexin"),
        left_that_day,
        on_the_ward("reported-that-day", left=REPORTED + HOUR).reporting(issued=iso(REPORTED)[:10]),
    )

    assert rows.keys() == {"resistant", "untreated", "unclosed", "left-that-day", "reported-that-day"}


def test_a_result_that_changes_after_discharge_brings_a_child_onto_the_list(served):
    child = on_the_ward("child", left=NOW)
    assert not listed(served, child)

    served.wait(6 * HOUR)
    send(served, child.tested(Cefalexin="R").more[-1])
    assert "Resistant: cefalexin" in rows_of(served, "cultures")["child"]


def test_a_row_says_what_the_child_went_home_on_and_any_change_since(served):
    changed = Child("changed").prescribed("Cefalexin", status="stopped", **lasting(LEFT, NOW - HOUR))
    rows = listed(
        served,
        Child("one-dose").given("Ceftriaxone", TAKEN + HOUR),
        Child("ordered").prescribed("Ceftriaxone", TAKEN).given("Ceftriaxone", TAKEN + HOUR),
        Child("completed").prescribed("Cefalexin", status="completed"),
        Child("date-only").prescribed("Cefalexin", iso(CAME)[:10]),
        changed.prescribed("Ciprofloxacin", NOW - HOUR),
    )

    for name in ("one-dose", "ordered"):
        assert re.search("ceftriaxone, one dose in the emergency department .* Went home on None on record", rows[name])
    assert all("Went home on cefalexin" in rows[name] for name in ("completed", "date-only"))
    assert re.search("Went home on cefalexin, stopped .* Since ciprofloxacin, day 1", rows["changed"])


def test_the_organism_is_named_however_it_was_sent(served):
    report = Child("conclusion").reporting(
        "valueString", resourceType="DiagnosticReport", conclusionCode=[records.coded(records.SNOMED, "56415008")]
    )
    count = {"value": 100000, "unit": "CFU/mL"}
    long_text = "Specimen received in a sterile container and plated within two hours. " * 4 + "Proteus mirabilis."
    in_code = Child("in-code")
    isolate = in_code.culture | {"id": "isolate", "code": E_COLI, "valueQuantity": count}
    del isolate["valueString"]
    rows = listed(
        served,
        report,
        in_code.reporting("valueString", hasMember=[records.reference(isolate)]).having(isolate),
        Child("bare-code").reporting("valueString", valueCodeableConcept=E_COLI),
        Child("long-text", grew=long_text),
    )

    assert "Urine: Klebsiella pneumoniae" in rows["conclusion"]
    assert "Urine: Escherichia coli , 100,000 CFU/mL" in rows["in-code"]
    assert "Urine: Escherichia coli" in rows["bare-code"]
    assert "Urine: Proteus mirabilis" in rows["long-text"]


def test_a_row_gives_the_laboratory_s_results_and_the_child_s_allergies(served):
    child = Child("child").tested(Ampicillin="R", Cefalexin="R", Ciprofloxacin="S")
    allergy = {"resourceType": "AllergyIntolerance", "id": "a", "code": {"text": "Penicillin"}}
    row = listed(served, child.having(allergy | {"patient": records.reference(child.patient)}))["child"]

    assert "Resistant: ampicillin, cefalexin Susceptible: ciprofloxacin" in row
    assert "Allergy: Penicillin" in row


def test_a_silent_verdict_orders_the_rows_and_is_shown_only_once_promoted(served):
    course = lasting(LEFT, LEFT + 7 * DAY)
    rows = listed(
        served,
        Child("a").reporting(issued=iso(NOW)).tested(Cefalexin="S").prescribed("Cefalexin", **course),
        Child("b").tested(Cefalexin="R").prescribed("Cefalexin", **course),
        Child("c"),
    )
    links = re.findall(r'href="(/(?:patients\?|assessments)[^"]+)"', served.client.get("/worklists/cultures").text)

    assert list(rows) == ["b", "c", "a"]
    assert not re.search("covered|untreated", " ".join([*rows.values(), page_words(served, "/")]))
    assert len(links) == 3
    assert not any(re.search("covered|untreated", page_words(served, link)) for link in links)
    assert served.assessments("b") == []
    assert served.client.post("/cds-services/febris-patient-view", json=call("b")).json()["cards"] == []

    promote(served)
    rows = rows_of(served, "cultures")
    assert list(rows) == ["b", "c", "a"]
    assert ("not covered" in rows["b"], "untreated" in rows["c"]) == (True, True)


def test_a_culture_stays_listed_for_four_weeks_from_its_report(served):
    listed(served, Child("child"))
    later(served, 26.5 * DAY)
    assert "child" in rows_of(served, "cultures")
    later(served, DAY)
    assert not rows_of(served, "cultures")


def test_a_row_that_was_followed_up_stays_so_after_a_promotion_and_reopens_with_a_new_result(tmp_path):
    with ward(tmp_path / "marked", demo=None) as served:
        child, nurse = Child("child"), Nurse(served.client, "cultures")
        listed(served, child)
        nurse.mark()
        promote(served)
        assert nurse.counts() == (0, 1)

        send(served, child.tested(Cefalexin="R").more[-1])
        assert nurse.counts() == (1, 0)


def test_erasing_a_child_takes_them_out_of_the_list_s_index(tmp_path):
    with InProcess(tmp_path, demo=None) as served:
        listed(served, Child("zelda"), Child("other"))
        (version,) = served.machine.sources.ledger.of_subject("Patient/zelda")

    erase.run(Settings(home=tmp_path), "Patient/zelda", confirmed=True)

    with InProcess(tmp_path, demo=None) as served:
        served.settle()
        assert rows_of(served, "cultures").keys() == {"other"}
    assert not left_in(tmp_path, [version.revision.id])


def test_an_old_culture_that_is_loaded_today_is_not_listed(served):
    assert not listed(served, Child("child").reporting("issued", effectiveDateTime=iso(NOW - 90 * DAY)))


def test_the_page_reads_only_the_charts_of_the_children_on_it(served, monkeypatch):
    listed(served, Child("child"), Child("adult", years=40), Child("sterile", grew="No growth"), on_the_ward("ward"))
    read, chart = [], Lookup.chart
    monkeypatch.setattr(Lookup, "chart", lambda *arguments: read.append(arguments[1]) or chart(*arguments))

    assert rows_of(served, "cultures").keys() == {"child"}
    assert read == ["Patient/child"]
