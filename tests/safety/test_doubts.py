"""What was not understood is named and blocks reassurance. Ordinary background does neither."""

import pytest

from febris.demo.records import LOINC, SNOMED, coded
from febris.shared.chart.time import DAY, iso
from tests.safety.patients import NUMBER, THEN, Patient
from tests.safety.records import condition, flagged, local, medicine, observation, of_specimen, report
from tests.support.hospital import NOW
from tests.support.stories import febrile_child

CHILDREN = ("uti", "sbi", "meningitis")
IN_RANGE = {"referenceRange": [{"low": {"value": 1}, "high": {"value": 9}}]}
RESOLVED = coded("http://terminology.hl7.org/CodeSystem/condition-clinical", "resolved")

NOT_UNDERSTOOD = {
    "a flagged number": observation(local(), (12, "mg/L"), **flagged("H")),
    "a number of which nothing is known": observation(local("Zorb factor"), (12, "mg/L")),
    "a positive": observation(local(), "Detected"),
    "a no": observation(local("Zorb intact"), "No"),
    "a critical flag on routine chemistry": observation(local("Sodium"), (112, "mmol/L"), **flagged("LL")),
    "a critical flag on an irrelevant test": observation("1925-7", (-22, "mmol/L"), **flagged("LL")),
    "a normal result from urine": observation(local(), (4, "mg/L"), **IN_RANGE, **of_specimen("Urine")),
    "a negative culture under a local code": observation(local("Blood culture"), "No growth"),
    "a value under a panel's code": observation("24356-8", "Cloudy, many cells"),
    "a whole blood count as text": observation(local("FBC"), "WCC 0.3, Neut 0.0"),
    "a result in a note": observation("5802-4", "Negative", note=[{"text": "Repeat dipstick: positive"}]),
    "an organism in a note": observation("600-7", "No growth", note=[{"text": "Day 3: Zorbium nocens"}]),
    "a count in another result's note": observation("2075-0", (99, "mmol/L"), note=[{"text": "Neutrophils 0.1"}]),
    "a diagnosis in a result's note": observation("8310-5", (37, "Cel"), note=[{"text": "Looks septic"}]),
    "a diagnosis in another's note": condition("R50.9", note=[{"text": "Treat as meningococcal sepsis"}]),
    "a drug in another's note": medicine("Paracetamol", note=[{"text": "Also had benzylpenicillin from the GP"}]),
    "a drug in a result's note": observation("5802-4", "Negative", note=[{"text": "On methotrexate"}]),
    "a drug in a diagnosis's note": condition("L40.0", days_before=200, note=[{"text": "Well on ciclosporin"}]),
    "a diagnosis in a medicine's note": medicine("Paracetamol", note=[{"text": "Known leukaemia"}]),
    "a diagnosis in an irrelevant test's report": report("2075-0", "The patient is septic."),
    "a count that only its own range calls normal": observation(local("Neutrophils"), (1, "10*9/L"), **IN_RANGE),
    "a negative of a rejected specimen": observation("600-7", "No growth", **of_specimen("Blood", "unsatisfactory")),
    "a susceptibility": observation("28-1", "Resistant"),
    "a drug level": observation("11253-2", (6, "ng/mL"), **IN_RANGE),
    "a report in an attachment": report(local("Zorb study"), "", presentedForm=[{"contentType": "application/pdf"}]),
    "a diagnosis in unknown words": condition({"text": "Zorb syndrome"}, days_before=400),
    "a diagnosis under a local code": condition(local()),
    "a drug": medicine("Zorbex"),
    "a drug beside a known one": medicine("Paracetamol and Zorbex"),
}

ORDINARY = {
    "red cell indices": observation("787-2", (71, "fL"), **flagged("L")),
    "local chemistry": observation(local("Alkaline phosphatase"), (390, "U/L"), **flagged("H")),
    "local sodium": observation(local("Sodium"), (133, "mmol/L"), **flagged("L")),
    "local haemoglobin": observation(local("Haemoglobin"), (104, "g/L"), **flagged("L")),
    "an unknown test in its range": observation(local("Zorb factor"), (4, "mg/L"), **IN_RANGE),
    "an unknown negative": observation(local("Zorb antigen"), "Not detected"),
    "an unknown test that is pending": observation(local("Zorb factor"), "Pending"),
    "a flagged result of last month": observation(local(), "Detected", effectiveDateTime=iso(THEN - 30 * DAY)),
    "urine ketones": observation(local("Ketones"), "2+", **flagged("A"), **of_specimen("Urine")),
    "urine protein": observation(local("Protein"), "1+", **flagged("A"), **of_specimen("Urine")),
    "a virus in the nose": observation(local("RSV PCR, nasal swab"), "Detected", **flagged("A")),
    "a virus by its code": observation("92131-2", "Detected", **flagged("A")),
    "carriage": observation(local("MRSA screen"), "MRSA isolated"),
    "clear fluid": observation("10333-3", "Clear and colourless"),
    "capillary refill": observation("44963-7", (2, "s")),
    "a pain score": observation(local("Pain score"), (3, "{score}")),
    "a standing comment": observation("600-7", "No growth", note=[{"text": "Positive results will be phoned."}]),
    "a general remark": observation("33959-8", (0.1, "ng/mL"), note=[{"text": "Levels above 2 suggest sepsis."}]),
    "a definition": observation("630-4", "No growth", note=[{"text": "Bacteriuria is defined as >100,000 CFU/mL."}]),
    "a specimen's source": observation("31208-2", "Urine, clean catch"),
    "a clear chest film": report("36643-5", "No focal consolidation. No effusion."),
    "asthma": condition("J45.909", days_before=300),
    "eczema in words": condition({"text": "Eczema"}, days_before=300),
    "a fever in words": condition({"text": "Fever"}),
    "an old antibiotic in a note": condition("L30.9", days_before=300, note=[{"text": "Given flucloxacillin"}]),
    "a small operation in words": condition({"text": "Tonsillectomy"}, days_before=3),
    "a cold": condition("J06.9"),
    "paracetamol": medicine("Panadol 120 mg/5 mL"),
    "an inhaler": medicine("Fluticasone inhaler", days_before=300),
    "a short course of steroids": medicine("Prednisolone", days_before=2),
    "last year's unknown drug": medicine("Zorbex", days_before=300, status="completed"),
}


@pytest.mark.parametrize("model", CHILDREN)
@pytest.mark.parametrize("what", NOT_UNDERSTOOD)
def test_a_record_that_was_not_understood_is_named_and_nobody_is_reassured(model, what):
    patient, record = Patient(model), NOT_UNDERSTOOD[what]

    assessment = patient.assessment(record)

    assert not patient.is_reassured(record)
    assert f"{record['resourceType']}/added" in " ".join(assessment.missing)


@pytest.mark.parametrize("model", [*CHILDREN, "ied", "dmsa"])
@pytest.mark.parametrize("what", ORDINARY)
def test_ordinary_background_does_not_get_in_the_way(model, what):
    assert Patient(model).is_reassured(ORDINARY[what])


SHARED_SIGNS = {
    "an active neutropenia": (condition("D70.9", days_before=200), "neutropeni"),
    "a transplant": (condition("Z94.4", days_before=900), "immunosuppression"),
    "leukaemia": (condition("C91.00", days_before=100), "immunosuppression"),
    "methotrexate": (medicine("Methotrexate", days_before=400), "immunosuppression (methotrexate)"),
    "a long course of steroids": (medicine("Prednisolone", days_before=21), "immunosuppression (prednisolone)"),
}


@pytest.mark.parametrize("model", CHILDREN)
@pytest.mark.parametrize("what", SHARED_SIGNS)
def test_a_shared_sign_blocks_every_model_that_lists_it(model, what):
    patient, (record, words) = Patient(model), SHARED_SIGNS[what]

    assert not patient.is_reassured(record)
    assert words in patient.assessment(record).reason.lower()


@pytest.mark.parametrize("model", ["uti", "meningitis"])
@pytest.mark.parametrize(
    ("record", "words"),
    [
        (observation("2951-2", (115, "mmol/L"), **flagged("LL")), "a critical result (sodium)"),
        (observation("2744-1", (6.9, "[pH]"), **flagged("AA")), "a critical result (blood ph)"),
        (observation("2823-3", (7, "mmol/L"), interpretation=[{"text": "Critical high"}]), "result (potassium)"),
        (observation("2823-3", (7, "mmol/L"), interpretation=[{"coding": [{"code": "HH"}]}]), "result (potassium)"),
        (observation("2823-3", (16, "mmol/L"), **flagged("HH")), "result (potassium)"),  # The value is set aside.
        (observation("8480-6", (55, "mm[Hg]")), "hypotension for age"),
        (observation("2524-7", (7, "mmol/L")), "lactate over 2"),
    ],
)
def test_a_very_sick_child_is_not_reassured_whichever_model_reads_the_test(model, record, words):
    assessment = Patient(model).assessment(record)

    assert not Patient(model).is_reassured(record)
    assert words in assessment.reason.lower()
    assert assessment.is_warning or model == "uti"


def test_a_pleocytosis_that_the_laboratory_calls_critical_may_still_be_viral():
    patient = Patient("meningitis")
    next(each for each in patient.chart if "26465-5" in repr(each)).update(flagged("HH"))

    assert patient.is_reassured()


def test_a_uti_verdict_that_does_not_reassure_still_names_bacteria_in_the_blood():
    patient = Patient("uti")
    patient.chart = febrile_child(NUMBER, now=NOW)

    assessment = patient.assessment(observation("600-7", "Escherichia coli"))

    assert assessment.predictions[0].probability > 0.2
    assert "an organism was found in the blood (Escherichia coli)" in assessment.reason


def test_an_organism_that_is_sent_as_the_code_is_growth():
    culture = observation("606-4", hasMember=[{"reference": "Observation/isolate"}])

    for code in (coded(SNOMED, "91288006"), local("Listeria monocytogenes")):
        isolate = observation(code, "++", id="isolate")
        assert Patient("meningitis").assessment(culture, isolate).verdict == "bacterial"


def test_a_member_takes_its_material_from_a_panel_with_a_local_name():
    protein = observation(local("Total protein"), (3, "g/L"), id="protein")
    panel = report(local("CSF chemistry"), "", result=[{"reference": "Observation/protein"}])

    assert Patient("meningitis").is_reassured(protein)
    assert not Patient("meningitis").is_reassured(protein, panel)


def test_a_return_to_earlier_content_with_no_version_does_not_reassure():
    high, low = (observation(coded(LOINC, "33959-8"), (value, "ng/mL")) for value in (25, 0.1))

    assert Patient("meningitis").is_reassured(high, low)
    assert "which version of Observation/added" in " ".join(Patient("meningitis").assessment(high, low, high).missing)


@pytest.mark.parametrize(("model", "is_reassured"), [("uti", True), ("sbi", True), ("ied", False), ("dmsa", False)])
def test_an_unknown_illness_that_is_over_matters_only_to_a_model_that_asks_about_the_past(model, is_reassured):
    over = condition({"text": "Zorb syndrome"}, days_before=400, clinicalStatus=RESOLVED)
    complaint = observation("75325-1", "Zorbing", effectiveDateTime=iso(THEN - 400 * DAY))

    assert [Patient(model).is_reassured(record) for record in (over, complaint)] == [is_reassured] * 2


@pytest.mark.parametrize(
    ("model", "records"),
    [
        ("uti", [condition("P36.4")]),
        ("uti", [condition("Z79.2", days_before=200)]),
        ("meningitis", [condition("Z79.2", days_before=200)]),
        ("meningitis", [observation("777-3", (12, "10*9/L"))]),
        ("sbi", [observation("777-3", (12, "10*9/L"))]),
        ("sbi", [observation("600-7", "Staphylococcus aureus", effectiveDateTime=iso(THEN - 10 * DAY))]),
        ("ied", [condition("A41.9", days_before=90), condition("B96.20", days_before=88, id="cause")]),
        ("dmsa", [observation(local("VUR grade"), "4")]),
    ],
)
def test_a_further_sign_of_danger_blocks_its_model(model, records):
    assert not Patient(model).is_reassured(*records)
