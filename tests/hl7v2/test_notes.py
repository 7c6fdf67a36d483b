"""What a message says in passing is restated as notes and reasons, and outlasts a later message that leaves it out."""

import json
from itertools import permutations

import pytest

from febris.services.ingest.hl7.message import parse
from febris.services.ingest.hl7.reading import restated
from febris.shared.chart.facts import UNKNOWN_DIAGNOSIS
from febris.shared.chart.time import HOUR
from tests.clinical.medicine_records import chart_from_hl7
from tests.hl7v2.charts import chart_of, periods
from tests.support.hl7v2 import Feed, obx, segment, send, stamp
from tests.support.hospital import ARRIVAL, terminology

FEED = Feed()
LATER = ARRIVAL + HOUR
WORDS = "Septic shock"
CODED, NTE = f"^{WORDS}", f"NTE|1||{WORDS}"
RXE = segment("RXE", f2="^Paracetamol")


def adt(*segments, trigger="A08", time=LATER):
    return FEED.adt(trigger, time, *segments)


def order(kind, *segments, control="NW", sent=LATER):
    return FEED.in_visit(kind, sent, segment("ORC", f1=control, f2="X1"), *segments)


def laboratory_order(*segments, sent=LATER, **fields):
    return order("OML^O21", segment("OBR", f2="X1", f4="1988-5^CRP^LN", **fields), *segments, sent=sent)


def prescription(*segments, sent=LATER, **fields):
    return order("RDE^O11", segment("RXE", f2="^Paracetamol", **fields), *segments, sent=sent)


def dose(*segments, **fields):
    return order("RAS^O17", segment("RXA", f3=stamp(LATER), f5="^Paracetamol", **fields), *segments, control="RE")


def supply(*segments, **fields):
    return order("RDS^O13", segment("RXD", f2="^Paracetamol", f3=stamp(LATER), **fields), *segments, control="RE")


def report(*segments, test="2075-0^Chloride^LN", **fields):
    return FEED.oru(obx("2075-0", 101, f6="mmol/L"), *segments, order="L9", test=test, **fields)


ECZEMA = segment("DG1", f3="L30.9^^I10")
PROBLEM = segment("PRB", f1="AD", f2=stamp(ARRIVAL), f3="L30.9^^I10", f4="7")
CHANNELS = {
    "PV2-3": (adt(segment("PV2", f3=CODED)), "Encounter.reasonCode"),
    "PV2-4": (adt(segment("PV2", f4=CODED)), "Encounter.note"),
    "PV2-12": (adt(segment("PV2", f12=WORDS)), "Encounter.note"),
    "NTE in an ADT": (adt(NTE), "Encounter.note"),
    "NTE on a DG1": (adt(ECZEMA, NTE), "Condition.note"),
    "NTE on an empty DG1": (adt("DG1|1", NTE), "Encounter.note"),
    "NTE on a PRB": (FEED.message("PPR^PC1", LATER, PROBLEM, NTE), "Condition.note"),
    "NTE on a PR1": (adt(segment("PR1", f3="^Venepuncture", f5=stamp(LATER)), NTE), "Procedure.note"),
    "PR1-15": (adt(segment("PR1", f3="^Venepuncture", f5=stamp(LATER), f15=CODED)), "Procedure.reasonCode"),
    "OBR-13 of an order": (laboratory_order(f13=WORDS), "ServiceRequest.note"),
    "OBR-31 of an order": (laboratory_order(f31=CODED), "ServiceRequest.reasonCode"),
    "NTE on an order": (laboratory_order(NTE), "ServiceRequest.note"),
    "SPM-14 of an order": (laboratory_order(segment("SPM", f14=WORDS)), "ServiceRequest.note"),
    "OBR-13 of a result": (report(f13=WORDS), "DiagnosticReport.note"),
    "OBR-13 with no OBR-4": (report(test="", f13=WORDS), "DiagnosticReport.note"),
    "OBR-31 of a result": (report(f31=CODED), "DiagnosticReport.reasonCode"),
    "OBR-39 of a result": (report(f39=CODED), "DiagnosticReport.note"),
    "RXE-7": (prescription(f7=CODED), "MedicationRequest.dosageInstruction"),
    "RXE-21": (prescription(f21=CODED), "MedicationRequest.note"),
    "RXO-7 beside RXE-7": (prescription(segment("RXO", f7=CODED), f7="^With food"), "MedicationRequest.note"),
    "TQ1-11": (prescription(segment("TQ1", f11=WORDS)), "MedicationRequest.dosageInstruction"),
    "a second TQ1-11": (prescription("TQ1|1", segment("TQ1", f11=WORDS)), "MedicationRequest.note"),
    "RXE-1.7": (prescription(f1=f"^^^^^^{WORDS}"), "MedicationRequest.note"),
    "NTE on a prescription": (prescription(NTE), "MedicationRequest.note"),
    "RXA-9": (dose(f9=CODED), "MedicationAdministration.note"),
    "RXA-19": (dose(f19=CODED), "MedicationAdministration.reasonCode"),
    "NTE on a dose": (dose("RXR|PO", NTE), "MedicationAdministration.note"),
    "RXE-27 beside a dose": (dose(segment("RXE", f27=CODED)), "MedicationAdministration.reasonCode"),
    "RXD-9": (supply(f9=WORDS), "MedicationDispense.note"),
    "NTE on a supply": (supply(NTE), "MedicationDispense.note"),
    "a dose that was not given": (dose(f18=CODED), "DiagnosticReport.note"),
    "DG1 beside a dose": (dose(segment("DG1", f3=CODED)), "DiagnosticReport.reasonCode"),
    "NTE on an ORC alone": (order("RDE^O11", NTE, control="DC"), "DiagnosticReport.note"),
    "NTE before an ORC": (FEED.in_visit("RDE^O11", LATER, NTE, "ORC|NW|X1", RXE), "DiagnosticReport.note"),
    "NTE on the header": (FEED.message("ORM^O01", LATER, "ORC|NW|X1", RXE, event=[NTE]), "DiagnosticReport.note"),
    "NTE in an A31": (FEED.message("ADT^A31", LATER, NTE), "DiagnosticReport.note"),
    "PV2-3 of a result": (report(segment("PV2", f3=CODED)), "DiagnosticReport.reasonCode"),
}


def entries_of(message):
    return restated(parse(message.encode()), terminology().site).entries


def places_of(words, message):
    """Return each field that has the words, as `Type.field`."""
    fields = ((entry.type, json.loads(entry.json)) for entry in entries_of(message) if entry.json)
    return [f"{kind}.{name}" for kind, stated in fields for name, value in stated.items() if words in json.dumps(value)]


def doubts(*messages):
    return {fact.answer for fact in chart_from_hl7(*messages).facts(UNKNOWN_DIAGNOSIS)} - {None}


@pytest.mark.parametrize("channel", CHANNELS)
def test_words_are_restated_once_on_what_they_are_about(channel):
    message, place = CHANNELS[channel]

    assert places_of(WORDS, message) == [place]


def test_a_result_s_clinical_information_makes_no_order():
    kinds = [entry.type for entry in entries_of(report(f13=WORDS, f31=CODED))]

    assert kinds == ["Patient", "Observation", "DiagnosticReport"]


def test_clinical_information_that_is_a_code_is_a_reason_too():
    assert "ServiceRequest.reasonCode" in places_of("R65.21", laboratory_order(f13="R65.21^^I10"))


def test_a_note_on_one_order_is_not_on_the_next():
    message = prescription(NTE, "ORC|NW|X2", RXE)

    assert [WORDS.encode() in entry.json for entry in entries_of(message)] == [False, True, False]


def test_a_note_on_an_allergy_is_not_on_the_visit():
    message = adt(segment("IAM", f2="DA", f3="^Amoxicillin"), "NTE|1||Rash in 2024")

    assert places_of("Rash in 2024", message) == ["AllergyIntolerance.note"]


def test_the_words_on_an_order_of_many_tests_are_not_copied_for_each():
    tests = [segment("OBR", f4=f"T{number}") for number in range(50)]

    assert places_of(WORDS, order("OML^O21", NTE, *tests)) == ["ServiceRequest.note"]


def test_each_reason_for_a_visit_is_kept():
    each = [doubts(adt(f"PV2|||^{reason}", trigger="A04")) for reason in ("Neutropenic", WORDS)]

    assert all(each)
    assert doubts(adt(f"PV2|||^Neutropenic~{CODED}~^Zorp", trigger="A04")) == each[0] | each[1]


def test_a_reason_outlasts_another_reason_and_a_cancelled_transfer():
    messages = (
        adt("PV2|||^Zorp", trigger="A04", time=ARRIVAL),
        adt(trigger="A02"),
        adt("PV2|||^Neutropenic", time=LATER + 600),
        adt("PV2|||^Zorp", trigger="A12", time=LATER + 1200),
    )

    for arrived in permutations(messages):
        assert doubts(*arrived) == {"neutropenia"}


def test_the_reason_for_a_cancelled_visit_does_not_come_back_with_a_new_admission():
    cancelled = adt("PV2|||^Neutropenic", trigger="A04", time=ARRIVAL), adt(trigger="A11")

    assert doubts(*cancelled, adt(trigger="A04", time=LATER + 600)) == set()


def test_a_discharge_with_no_time_of_admission_leaves_the_visit_s_start_in_the_emergency_department(hospital):
    admitted = segment("PV1", f2="I", f14="7", f19=FEED.visit, f44=stamp(ARRIVAL))
    send(hospital, FEED.message("ADT^A01", ARRIVAL, admitted))
    assert periods(hospital, "emergency") == [(ARRIVAL, ARRIVAL)]

    send(hospital, FEED.message("ADT^A03", LATER, segment("PV1", f2="I", f19=FEED.visit)))
    assert periods(hospital, "emergency") == [(ARRIVAL, ARRIVAL)]


@pytest.mark.parametrize(("message", "field"), [(prescription, "f27"), (laboratory_order, "f31")])
def test_an_order_s_reason_outlasts_a_change_but_not_a_cancellation(hospital, message, field):
    first, changed = message(**{field: "^Neutropenic"}), message(sent=LATER + 600)
    cancelled = order("ORM^O01", control="CA", sent=LATER + 900)

    assert doubts(first, changed) == doubts(changed, first) == {"neutropenia"}
    send(hospital, first, changed, cancelled)
    assert not chart_of(hospital).facts(UNKNOWN_DIAGNOSIS)


def test_a_note_on_a_problem_lasts_until_the_problem_is_ruled_out(hospital):
    noted = FEED.message("PPR^PC1", ARRIVAL, PROBLEM, "NTE|1||Neutropenic")
    ruled_out = segment("PRB", f1="UP", f3="L30.9^^I10", f4="7", f13="^Ruled out")

    send(hospital, noted, FEED.message("PPR^PC2", LATER, PROBLEM))
    assert [fact.answer for fact in chart_of(hospital).facts(UNKNOWN_DIAGNOSIS)] == ["neutropenia"]

    send(hospital, FEED.message("PPR^PC2", LATER + 600, ruled_out))
    assert not chart_of(hospital).facts(UNKNOWN_DIAGNOSIS)


def test_a_note_on_a_problem_ends_with_the_problem():
    problem = {"f1": "UP", "f3": "R50.9^^I10", "f4": "7"}
    noted = FEED.message("PPR^PC1", ARRIVAL, segment("PRB", **problem), "NTE|1||Neutropenic")
    resolved = FEED.message("PPR^PC2", LATER, segment("PRB", f9=stamp(LATER), **problem))

    assert [fact.end for fact in chart_from_hl7(noted, resolved).facts(UNKNOWN_DIAGNOSIS)] == [LATER]
