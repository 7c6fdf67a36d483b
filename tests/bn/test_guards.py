"""The cuts are set so that the network alone would always give the verdict that a guard must stop."""

import pytest

from febris.demo import records
from febris.shared.chart.time import DAY, HOUR, iso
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
    assert words in " ".join([assessment.reason.partition(". The network")[0], *assessment.missing]).lower()
    assert [prediction.probability for prediction in assessment.predictions] == [None]
    assert {finding.points for finding in assessment.findings} == {None}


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
        ({"urine_wbc": 5}, "white cells"),
        ({"urine_wbc": "3-5"}, "white cells"),
        ({"urine_wbc": "40 /uL"}, "white cells"),
        ({"bacteria": "many"}, "microscopy shows bacteria"),
        ({"blood_culture": "E. coli"}, "in the blood (escherichia coli)"),
        ({"culture": "Candida albicans"}, "growth (candida albicans)"),
        ({"neutrophils": 1.4}, "neutropenic"),
        ({"wbc": 0.8}, "neutropenic"),
        ({"urine_wbc": "see comment"}, "not understood"),
        ({"crp": "80 U/L"}, "not understood"),
        ({"temperature": "35.5 F"}, "not understood"),
        ({"culture": "See separate report"}, "not understood"),
        ({"culture": "Raoultela, sensitivities to follow"}, "not understood"),
        ({"nitrite": "positive", "fields": {"code": [7]}}, "not understood"),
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
        ("630-4", {"valueString": "Escherichia coli"}, "bacteria in the urine (escherichia coli)"),
        (
            "24356-8",
            {"valueString": ">100", "interpretation": [records.coded("http://hl7.org/fhir/v2/0078", "A")]},
            "from urine",
        ),
    ],
)
def test_never_unlikely_with_a_worrying_member_whose_code_is_unknown(reassuring, panel, member, words):
    child = with_clean_urine(reassuring)
    unknown = child.report(crp="", fields={"code": records.coded("urn:lab", "X")} | member)

    report_of(child, panel, [unknown["id"], child.report(culture="No growth")["id"]])

    assert_guarded(child, words)


def test_never_unlikely_until_the_rest_of_a_urinalysis_has_arrived(reassuring):
    child = with_clean_urine(reassuring)
    report_of(child, "24356-8", ["late"])
    assert_guarded(child, "observation/late, which")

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

    assert_guarded(child, "which version")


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
        ("MedicationStatement", {"medicationCodeableConcept": {"text": "Antibiotics"}}),
        ("MedicationStatement", {"status": "completed", "dateAsserted": iso(ARRIVAL + 5 * HOUR)}),
        ("MedicationDispense", {"status": "completed", "whenHandedOver": iso(ARRIVAL - 3 * DAY)}),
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


def catheter(child, method="447589008"):
    return {"specimen": records.reference(child.resource("Specimen", type=records.coded(records.SNOMED, method)))}


@pytest.mark.parametrize(
    ("culture", "method", "white_cells", "is_definite"),
    [
        ("Escherichia coli 50,000 CFU/mL", "447589008", 8, True),
        ("Klebsiella pneumoniae >10^8 cfu/L", "447488002", 8, True),
        ("Escherichia coli 10,000-50,000 CFU/mL", "447589008", 8, False),
        ("Escherichia coli >100,000 CFU/mL", "122880004", 8, False),
        ("Escherichia coli >100,000 CFU/mL", "447589008", 1, False),
        ("Staphylococcus epidermidis >100,000 CFU/mL", "447589008", 8, False),
        ("Klebsiella pneumoniae >100,000 CFU/mL and Proteus mirabilis >100,000 CFU/mL", "447589008", 8, False),
    ],
)
def test_pyuria_with_50_000_of_one_uropathogen_from_a_catheter_or_an_aspirate_is_likely(
    reassuring, culture, method, white_cells, is_definite
):
    child = reassuring.child()
    child.report(urine_wbc=white_cells, nitrite="negative", culture=culture, fields=catheter(child, method))

    assert child.verdict == ("likely" if is_definite else "uncertain")
    assert "contamin" not in " ".join([child.assessment.reason, *(p.label for p in child.assessment.predictions)])


@pytest.mark.parametrize(("method", "verdict"), [("447488002", "uncertain"), ("447589008", "unlikely")])
def test_a_small_count_is_growth_only_from_an_aspirate(reassuring, method, verdict):
    child = reassuring.child()
    child.report(bacteria="none", culture="<10,000 CFU/mL", fields=catheter(child, method))

    assert child.verdict == verdict


@pytest.mark.parametrize(("code", "verdict"), [("P07.25", "uncertain"), ("P07.39", "unlikely")])
def test_an_infant_s_age_is_counted_from_the_due_date(reassuring, code, verdict):
    infant = with_clean_urine(reassuring, years=0.4)
    infant.diagnose(code)

    assert infant.verdict == verdict


@pytest.mark.parametrize("culture", ["No growth to date", "Mixed skin flora"])
def test_esterase_alone_is_not_likely_against_the_microscopy_and_the_culture(alarming, culture):
    child = alarming.child()
    child.report(esterase="3+", nitrite="negative", urine_wbc=1)
    assert child.verdict == "likely"

    child.report(culture=culture)

    assert_guarded(child, "neither the microscopy nor the culture")


def test_yeast_is_not_called_a_negative_culture(hospital):
    child = hospital.child()
    child.report(urine_wbc=200, nitrite="positive", culture="Candida albicans >100,000 CFU/mL")

    assert "negative culture" not in child.assessment.reason
    assert "Candida albicans" in child.assessment.notes[0]


def test_growth_in_a_newborn_s_urine_is_a_new_danger(reassuring):
    newborn = with_clean_urine(reassuring, years=0.05)
    before = newborn.assessment

    newborn.report(culture="E. coli", fields={"status": "preliminary"})

    assert newborn.verdict == before.verdict
    assert set(newborn.assessment.dangers) - set(before.dangers) == {"the urine culture has growth"}


@pytest.mark.parametrize("grown", ["Coliform >10^8 cfu/L", "Gram-negative rods >100,000 CFU/mL"])
def test_a_catheter_may_be_named_by_a_result_and_a_coliform_is_a_uropathogen(reassuring, grown):
    child = reassuring.child()
    child.report(urine_wbc=8, culture=grown)
    assert child.verdict == "uncertain"

    child.report(culture="CSU", fields={"code": records.coded(records.LOINC, "31208-2")})

    assert child.verdict == "likely"
