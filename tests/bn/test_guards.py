"""The cuts are set so that the network alone would always give the verdict that a guard must stop."""

import pytest

from febris.demo import records
from shared.chart.time import DAY, HOUR, iso
from tests.support.hospital import ARRIVAL, NOW, Hospital

STAIN = {"code": records.coded(records.LOINC, "653-6")}


@pytest.fixture
def reassuring():
    return Hospital(uti_unlikely_percent=99.9999, uti_likely_percent=99.9999)


@pytest.fixture
def alarming():
    return Hospital(uti_unlikely_percent=0.0001, uti_likely_percent=0.0001)


def with_clean_urine(hospital, **how):
    child = hospital.child(**how)
    child.report(bacteria="none")
    return child


def assert_guarded(child, words):
    assessment = child.assessment
    assert assessment.verdict == "uncertain"
    assert words in assessment.reason.partition(". The network")[0].lower()
    assert [prediction.probability for prediction in assessment.predictions] == [None]
    assert assessment.findings == ()


@pytest.mark.parametrize(
    ("result", "words"),
    [
        ({"culture": "E. coli"}, "growth"),
        ({"culture": "Mixed flora"}, "growth"),
        ({"culture": "Gram negative rods"}, "growth"),
        ({"nitrite": "positive"}, "nitrite"),
        ({"culture": "Gram negative rods", "fields": STAIN}, "gram stain"),
        ({"esterase": "1+"}, "esterase"),
        ({"esterase": "positive"}, "esterase"),
        ({"urine_wbc": 5}, "5 or more"),
        ({"urine_wbc": "3-5"}, "5 or more"),
        ({"urine_wbc": "40 /uL"}, "10 or more"),
        ({"neutrophils": 1.4}, "neutropenic"),
        ({"wbc": 0.8}, "neutropenic"),
        ({"urine_wbc": "see comment"}, "could not be read"),
        ({"crp": "80 U/L"}, "could not be read"),
        ({"temperature": "35.5 F"}, "could not be read"),
        ({"culture": "See separate report"}, "could not be read"),
        ({"culture": "Raoultela, sensitivities to follow"}, "could not be read"),
        ({"nitrite": "positive", "fields": {"code": [7]}}, "could not be read"),
        ({"culture": "E. coli", "after": -2 * DAY, "fields": {"encounter": None}}, "growth"),
        ({"neutrophils": 0.1, "after": -5 * HOUR, "fields": {"encounter": None}}, "neutropenic"),
    ],
)
def test_never_unlikely_with(reassuring, result, words):
    child = with_clean_urine(reassuring)
    assert child.verdict == "unlikely"

    child.report(**result)

    assert_guarded(child, words)


@pytest.mark.parametrize(
    "result",
    [
        {"esterase": "trace"},
        {"urine_wbc": 4},
        {"urine_wbc": "<5"},
        {"neutrophils": 1.5},
        {"crp": "___"},
        {"culture": "No organisms seen", "fields": STAIN},
        {"csf_gram_stain": "Gram positive cocci"},
    ],
)
def test_results_just_short_of_a_guard_leave_the_verdict(reassuring, result):
    child = with_clean_urine(reassuring)
    child.report(**result)

    assert child.verdict == "unlikely"


def test_an_unusable_value_is_named(reassuring):
    child = with_clean_urine(reassuring)
    crp = child.report(crp="80 U/L")

    assert (
        child.assessment.missing[0]
        == f'Observation/{crp["id"]} (C-reactive protein in "U/L" cannot be converted to mg/L)'
    )


def test_never_unlikely_with_a_diagnosis_of_neutropenia(reassuring):
    child = with_clean_urine(reassuring)
    child.diagnose("D70.1")

    assert_guarded(child, "neutropenic")


def test_never_unlikely_when_a_sample_that_was_replaced_had_signs(reassuring):
    child = reassuring.child()
    child.report(nitrite="positive")
    child.report(nitrite="negative", after=3 * HOUR)

    assert_guarded(child, "nitrite")


def test_never_unlikely_with_a_sign_that_cannot_be_dated(reassuring):
    child = with_clean_urine(reassuring)
    child.report(nitrite="positive", fields={"effectiveDateTime": None, "encounter": None})

    assert_guarded(child, "nitrite")


def test_never_unlikely_while_a_result_is_stamped_in_the_future(reassuring):
    child = with_clean_urine(reassuring)
    child.report(nitrite="positive", fields={"issued": iso(NOW + 5 * HOUR)})

    assert_guarded(child, "in the future")


def test_never_unlikely_while_a_reported_culture_s_organism_has_not_arrived(reassuring):
    child = with_clean_urine(reassuring)
    child.report(culture="", fields={"valueString": None, "hasMember": [{"reference": "Observation/later"}]})

    assert_guarded(child, "has not arrived")


def report_of(child, loinc, members, **fields):
    code, results = records.coded(records.LOINC, loinc), [{"reference": f"Observation/{member}"} for member in members]
    return child.resource(
        "DiagnosticReport", status="final", code=code, effectiveDateTime=iso(ARRIVAL + 1800), result=results, **fields
    )


def test_never_unlikely_when_a_conclusion_names_growth_that_the_results_do_not(reassuring):
    child = with_clean_urine(reassuring)
    report_of(child, "630-4", [child.report(culture="No growth")["id"]], conclusion=">100,000 CFU/mL Escherichia coli")

    assert_guarded(child, "growth")


@pytest.mark.parametrize(
    ("panel", "member", "words"),
    [
        ("630-4", {"valueString": "Escherichia coli"}, "growth"),
        (
            "24356-8",
            {"valueString": ">100", "interpretation": [records.coded("http://hl7.org/fhir/v2/0078", "A")]},
            "does not know",
        ),
    ],
)
def test_never_unlikely_with_a_worrying_member_whose_code_is_unknown(reassuring, panel, member, words):
    child = with_clean_urine(reassuring)
    unknown = child.report(crp="", fields={"code": records.coded("urn:lab", "X")} | member)
    assert child.verdict == "unlikely"

    report_of(child, panel, [unknown["id"], child.report(culture="No growth")["id"]])

    assert_guarded(child, words)


def test_never_unlikely_until_the_rest_of_a_urinalysis_has_arrived(reassuring):
    child = with_clean_urine(reassuring)
    report_of(child, "24356-8", ["late"])
    assert_guarded(child, "has not arrived")

    child.report(crp="7", fields={"id": "late", "code": records.coded(records.LOINC, "5803-2")})

    assert child.verdict == "unlikely"


def test_a_result_whose_report_has_been_retracted_no_longer_counts(reassuring):
    child = with_clean_urine(reassuring)
    before = child.assessment
    report = report_of(child, "630-4", [child.report(culture="No growth")["id"]])

    reassuring.send(report | {"status": "entered-in-error"})

    assert child.assessment == before


def test_never_unlikely_when_a_correction_loses_only_for_want_of_a_time(reassuring):
    child = with_clean_urine(reassuring)
    child.report(culture="No growth", fields={"id": "c", "issued": iso(NOW)})
    child.report(culture="E. coli", fields={"id": "c", "status": "corrected"})

    assert_guarded(child, "disagree")


def test_never_unlikely_on_the_first_visit_s_urine_once_the_child_has_come_back(reassuring):
    child = with_clean_urine(reassuring)
    child.report(culture="No growth")
    reassuring.wait(10 * DAY)
    child.add(records.culture_order("again", child.visit("EMER", reassuring.now - HOUR), reassuring.now))
    assert_guarded(child, "come back")
    assert child.assessment.preliminary

    child.report(bacteria="none", culture="No growth")

    assert (child.verdict, child.assessment.preliminary) == ("unlikely", False)


def test_never_unlikely_under_3_months_before_the_final_culture(reassuring):
    infant = with_clean_urine(reassuring, years=0.2)
    infant.report(culture="No growth", fields={"status": "preliminary"})
    assert_guarded(infant, "under 3 months")

    infant.report(culture="No growth")

    assert infant.verdict == with_clean_urine(reassuring, years=0.26).verdict == "unlikely"


@pytest.mark.parametrize(
    ("resource_type", "fields"),
    [
        ("MedicationStatement", {"effectiveDateTime": iso(ARRIVAL - 2 * DAY)}),
        ("MedicationStatement", {}),
        ("MedicationStatement", {"effectiveDateTime": iso(ARRIVAL - 200 * DAY)}),
        ("MedicationStatement", {"effectiveDateTime": iso(ARRIVAL - 4 * DAY), "status": "completed"}),
        ("MedicationStatement", {"medicationCodeableConcept": {"text": "Antibiotic (name unknown)"}}),
        (
            "MedicationRequest",
            {
                "authoredOn": iso(ARRIVAL - 25 * DAY),
                "status": "completed",
                "dispenseRequest": {"expectedSupplyDuration": {"value": 30, "code": "d"}},
            },
        ),
        ("MedicationAdministration", {"effectiveDateTime": iso(ARRIVAL + 600)}),
        ("MedicationRequest", {"authoredOn": iso(ARRIVAL - 3 * DAY)}),
        (
            "MedicationStatement",
            {"medicationCodeableConcept": records.coded("urn:local", "X9"), "dateAsserted": iso(ARRIVAL)},
        ),
    ],
)
def test_never_unlikely_after_antibiotics_before_the_final_culture(reassuring, resource_type, fields):
    child = with_clean_urine(reassuring)
    child.medicine(resource_type, "nitrofurantoin", **fields)
    assert_guarded(child, "may have been taken after")

    child.report(culture="No growth")

    assert child.verdict == "unlikely"


def test_never_likely_after_a_final_culture_with_no_growth(alarming):
    child = alarming.child()
    child.report(urine_wbc=300, culture="No growth")
    child.medicine("MedicationAdministration", "ceftriaxone", effectiveDateTime=iso(ARRIVAL + 2 * HOUR))
    child.medicine("MedicationRequest", "ceftriaxone", authoredOn=iso(ARRIVAL + 600))
    child.medicine("MedicationStatement", "ceftriaxone", dateAsserted=iso(ARRIVAL + 4 * HOUR))
    assert_guarded(child, "no growth")

    child.medicine("MedicationStatement", "cefalexin", effectiveDateTime=iso(ARRIVAL - DAY))

    assert child.verdict == "likely"


def test_the_published_network_does_not_reassure_about_a_neonate_with_e_coli_and_no_pyuria(published_plan):
    evidence = {"AgeGroup": "LessThan6Mon", "Urin_Nitrite": "Detected", "EColi": "Positive", "CollMethod": "Catheter"}
    evidence |= {"Urin_Leuc": "Low", "Urin_LeucEst": "NotDetected"}
    assert published_plan.posteriors(evidence, ["CauseUTI"])["CauseUTI"]["None"] > 0.8
    neonate = Hospital(plan=published_plan).child(years=0.05)

    neonate.report(nitrite="positive", urine_wbc=0, esterase="negative", culture="E. coli")

    assert_guarded(neonate, "growth")


@pytest.mark.parametrize("given", ["01/02/2027", None])
def test_a_dose_that_nothing_dates_may_have_come_before_the_urine(reassuring, given):
    child = with_clean_urine(reassuring)

    child.medicine("MedicationAdministration", "Amoxicillin", effectiveDateTime=given, encounter=None)

    assert_guarded(child, "after antibiotics")
