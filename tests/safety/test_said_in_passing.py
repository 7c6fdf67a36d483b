"""A danger counts in whichever field it is written. A precaution or a denial is no danger."""

import pytest

from febris.demo.records import LOINC, SNOMED, coded
from febris.shared.chart.time import iso
from tests.safety.patients import THEN, Patient
from tests.safety.records import condition, medicine, observation, report

TIME = iso(THEN)


def order(**fields):
    placed = {"resourceType": "ServiceRequest", "id": "added", "status": "active", "intent": "order"}
    return placed | {"code": coded(LOINC, "58410-2"), "authoredOn": TIME} | fields


def puncture(**fields):
    done = {"resourceType": "Procedure", "id": "added", "status": "completed", "performedDateTime": TIME}
    return done | {"code": coded(SNOMED, "277762005")} | fields


def specimen(**fields):
    taken = {"resourceType": "Specimen", "id": "added", "collection": {"collectedDateTime": TIME}}
    return taken | {"type": {"text": "Blood"}} | fields


def noted(text):
    return {"note": [{"text": text}]}


FIELDS = {
    "an order's note": lambda text: order(**noted(text)),
    "an order's reason": lambda text: order(reasonCode=[{"text": text}]),
    "an order's reason that is only a display": lambda text: order(reasonReference=[{"display": text}]),
    "a procedure's note": lambda text: puncture(**noted(text)),
    "a procedure's reason": lambda text: puncture(reasonCode=[{"text": text}]),
    "a procedure's outcome": lambda text: puncture(outcome={"text": text}),
    "a specimen's note": lambda text: specimen(**noted(text)),
    "a diagnosis's note": lambda text: condition("R50.9", **noted(text)),
    "a diagnosis's words": lambda text: condition({"text": f"Fever, {text}"}),
    "a diagnosis's evidence": lambda text: condition("R50.9", evidence=[{"code": [{"text": text}]}]),
    "a chief complaint": lambda text: observation("8661-1", f"Fever, {text}"),
    "a result's note": lambda text: observation("2075-0", (99, "mmol/L"), **noted(text)),
    "a sterile culture's note": lambda text: observation("600-7", "No growth", issued=TIME, **noted(text)),
    "a report's note": lambda text: report("2075-0", "", **noted(text)),
    "a medicine's reason": lambda text: medicine("Paracetamol", days_before=0, reasonCode=[{"text": text}]),
    "a medicine's note": lambda text: medicine("Paracetamol", days_before=0, **noted(text)),
}


@pytest.mark.parametrize("field", FIELDS)
@pytest.mark.parametrize(
    ("model", "danger"), [("uti", "septic shock"), ("sbi", "on methotrexate"), ("meningitis", "neutropenic")]
)
def test_a_danger_counts_in_any_field(field, model, danger):
    assert not Patient(model).is_reassured(FIELDS[field](danger))


@pytest.mark.parametrize("field", FIELDS)
def test_an_antibiotic_before_the_urine_counts_in_any_field(field):
    assert not Patient("uti").is_reassured(FIELDS[field]("on amoxicillin"))


@pytest.mark.parametrize("field", ["text", "patientInstruction"])
def test_a_diagnosis_in_a_dosage_counts(field):
    dosage = [{field: "Three times a day for neutropenic fever"}]

    assert not Patient("sbi").is_reassured(medicine("Paracetamol", days_before=0, dosage=dosage))


def test_a_coded_conclusion_counts_beside_the_results_that_a_report_lists():
    count = observation("2075-0", (99, "mmol/L"), id="listed")
    concluded = report("58410-2", "", result=[{"reference": "Observation/listed"}])

    assert Patient("uti").is_reassured(count, concluded)
    assert not Patient("uti").is_reassured(count, concluded | {"conclusionCode": [coded(SNOMED, "91302008")]})


STATEMENTS = [
    "Septic shock; interpret with caution",
    "Allergic to penicillin, on methotrexate",
    "On clarithromycin (allergic to penicillin)",
    "Allergic to penicillin so on clarithromycin",
    "Peanut allergy, leukaemia",
    "Patient on ceftriaxone, which may interfere",
    "Neutropenic\nReference range updated",
    "Avoid ibuprofen as neutropenic",
    "Do not give rectally - neutropenic",
    "Denies cough, looks septic",
    "Unsure if septic",
    "Held for hypotension",
]
PRECAUTIONS = [
    "Do not give if immunocompromised",
    "Avoid in patients with leukaemia",
    "Hold for hypotension",
    "Return if fever, petechiae or signs of sepsis",
    "Uses tacrolimus ointment",
    "No recent antibiotics",
    "Not on amoxicillin",
    "Penicillin allergy",
    "Allergic to amoxicillin",
    "Collected before ceftriaxone",
    "Cefoxitin interferes with the Jaffe method.",
    "Mother had breast cancer",
]


@pytest.mark.parametrize("field", ["an order's note", "a result's note", "a diagnosis's note"])
@pytest.mark.parametrize("note", STATEMENTS + PRECAUTIONS)
def test_only_what_a_note_states_of_the_patient_is_a_doubt(field, note):
    assert Patient("uti").is_reassured(FIELDS[field](note)) == (note in PRECAUTIONS)


@pytest.mark.parametrize("status", ["draft", "revoked"])
def test_an_order_that_does_not_stand_says_nothing(status):
    assert Patient("uti").is_reassured(order(status=status, **noted("Septic shock")))
