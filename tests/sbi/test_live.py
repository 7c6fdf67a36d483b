import pytest
from msgspec.structs import replace

from febris.demo import records
from febris.services.sbi import demo
from febris.services.sbi.eligibility import admissions
from febris.services.sbi.inputs import inputs_of
from febris.services.sbi.model import SbiModel
from febris.shared.chart.time import DAY, HOUR, MINUTE, iso
from febris.shared.modelling.model import Context
from tests.support.hospital import Hospital, deployed
from tests.support.picu import WELL, admitted


def values(child):
    chart = child.chart
    return inputs_of(chart, admissions(chart)[-1]).values


def dose(child, medicine, hours):
    return child.add(records.dose(child.id(), child.encounter, medicine, child.arrival + hours * HOUR))


def move(child, *periods):
    times = ({"start": start} | ({"end": end} if end else {}) for start, end in periods)
    spans = [{name: iso(child.arrival + hours * HOUR) for name, hours in each.items()} for each in times]
    places = [{"location": records.reference(records.PICU), "period": span} for span in spans]
    child.add(child.encounter | {"location": places})


def test_nobody_is_cleared_until_a_timer_closes_the_window(hospital):
    child = admitted(hospital, hours_ago=1)
    early = child.issued
    assert (child.verdict, early.assessment.preliminary, early.probability < 0.02) == ("not-low-risk", True, True)

    hospital.wait(HOUR)

    assert (child.verdict, child.assessment.preliminary, child.issued.probability) == (
        "low-risk",
        False,
        early.probability,
    )
    assert child.issued.period == (int(child.arrival), int(child.arrival) + DAY)
    assert hospital.ehr.holds[early.id].assessment.verdict == "low-risk"


def test_it_gives_its_reasons_and_the_npv_that_it_can_claim(hospital):
    child = admitted(hospital, crp=190, procalcitonin=14, vitals=WELL | {"temperature": 39.8})

    assert (child.verdict, child.issued.probability > 0.5) == ("not-low-risk", True)
    moved_by = [finding for finding in child.assessment.findings if finding.points is not None]
    assert {"CRP 190 mg/L", "procalcitonin 14 ng/mL"} <= {f.text for f in moved_by if f.points > 0}
    assert "NPV of 99%" in child.assessment.reason


def test_a_model_with_no_certified_cut_clears_nobody():
    trained, models = demo.trained(), deployed()
    strata = {name: replace(s, certificate=replace(s.certificate, cut=None)) for name, s in trained.strata.items()}
    uncertified = SbiModel(replace(trained, strata=strata), Context(None, None))
    child = admitted(Hospital([type(m)(**vars(m) | {"model": uncertified}) for m in models if m.spec.name == "sbi"]))

    assert (child.verdict, "claims no NPV" in child.assessment.reason) == ("not-low-risk", True)


@pytest.mark.parametrize(("years", "assessed"), [(0.2, False), (0.27, True), (18.9, True), (19.05, False)])
def test_only_the_study_s_ages_are_assessed(hospital, years, assessed):
    assert bool(admitted(hospital, years=years).all) == assessed


def test_a_child_is_assessed_only_once_someone_looks_for_an_infection(hospital):
    child = admitted(hospital, wbc=8)
    child.resource(
        "ServiceRequest", status="active", code=records.coded(records.LOINC, "13317-3"), authoredOn=iso(child.arrival)
    )
    assert child.all == [], "a screening swab is no work-up"

    child.resource(
        "ServiceRequest", status="active", code=records.coded(records.LOINC, "36643-5"), authoredOn=iso(child.arrival)
    )

    assert len(child.all) == 1


@pytest.mark.parametrize("absent", WELL)
def test_it_needs_every_vital_sign(hospital, absent):
    child = admitted(hospital, vitals={name: value for name, value in WELL.items() if name != absent})

    assert (child.verdict, child.issued.probability, len(child.assessment.missing)) == ("insufficient-data", None, 1)


@pytest.mark.parametrize(("hours", "claim"), [(-49, "99%"), (-47, "95%"), (-0.1, "95%"), (0.5, "99%")])
def test_a_dose_in_the_two_days_before_arrival_decides_the_stratum(hospital, hours, claim):
    child = admitted(hospital)
    dose(child, "Ceftriaxone", hours)

    assert f"NPV of {claim}" in child.assessment.reason


def test_an_order_is_no_dose(hospital):
    child = admitted(hospital)
    child.medicine("MedicationRequest", "Ceftriaxone", authoredOn=iso(child.arrival - HOUR))

    assert ("NPV of 99%" in child.assessment.reason, "no dose" in child.assessment.notes[0]) == (True, True)


def test_markers_give_their_maximum_other_tests_their_mean_and_vital_signs_their_course(hospital):
    child = admitted(hospital)
    child.report(after=-25 * HOUR, crp=300, heart_rate=200)
    child.report(after=-2 * HOUR, crp=9, heart_rate=132, urine_wbc=1)
    child.report(after=HOUR, crp="<5 mg/L", heart_rate=102, urine_wbc=4)
    child.report(after=2.5 * HOUR, crp=200, heart_rate=190)

    found = values(child)

    assert (found["crp_mg_l"], found["urine_white_cells_hpf"], "lactate_mmol_l" in found) == (9, 2.5, False)
    course = [found[f"heart_rate_{name}"] for name in ("min", "max", "median", "last", "slope", "count")]
    assert course == pytest.approx([102, 132, 112, 102, -10, 3])


def test_a_result_first_issued_after_the_window_is_named_but_not_counted_and_a_correction_is(hospital):
    child = admitted(hospital)
    before = child.issued.probability
    child.report(after=HOUR, crp=150, fields={"issued": iso(child.arrival + 2 * HOUR + MINUTE)})
    assert (child.issued.probability, "CRP 150" in child.assessment.notes[0]) == (before, True)

    timely = child.report(after=HOUR, crp=2, fields={"issued": iso(child.arrival + 1.5 * HOUR)})
    child.add(
        timely | {"status": "corrected", "issued": iso(hospital.now), "valueQuantity": {"value": 200, "unit": "mg/L"}}
    )

    assert values(child)["crp_mg_l"] == 200


def test_chronic_conditions_count_only_from_earlier_encounters(hospital):
    child = admitted(hospital)
    child.diagnose("C91.00")
    child.resource("Condition", code=records.coded(records.ICD10, "G80.0"), recordedDate=iso(child.arrival - 400 * DAY))

    found = values(child)

    assert (found["chronic_count"], found["chronic_neuromuscular"], found["chronic_malignancy"]) == (1, True, False)


def test_the_stay_before_the_picu_starts_in_the_emergency_department(hospital):
    child = admitted(hospital)
    child.add(records.encounter("old", child.patient, "EMER", child.arrival - 30 * DAY))
    child.add(records.encounter("ed", child.patient, "EMER", child.arrival - 6 * HOUR, child.arrival - MINUTE))

    assert [values(child)[name] for name in ("days_before_picu", "from_emergency", "from_ward")] == [0.25, True, False]


def test_a_trip_to_theatre_is_no_new_admission_but_a_return_from_the_ward_is_and_is_not_cleared(hospital):
    child = admitted(hospital, hours_ago=80)
    move(child, (0, 10), (13, 30), (75, None))
    child.report(after=75 * HOUR, **WELL, crp=3)

    again, first = (issued.assessment for issued in child.all)

    assert (first.verdict, again.verdict, "in the PICU before" in again.reason) == ("low-risk", "not-low-risk", True)


def under(code, name=""):
    return {"code": records.coded(records.LOINC if code[0].isdigit() else "urn:lab", code) | {"text": name}}


def report(child, code, **fields):
    return child.resource(
        "DiagnosticReport", status="final", effectiveDateTime=iso(child.arrival), **under(code), **fields
    )


BACTERIA = [
    lambda child: report(child, "BCX", conclusion="Staphylococcus aureus isolated"),
    lambda child: report(child, "BCX", conclusionCode=[records.coded(records.SNOMED, "3092008")]),
    lambda child: report(child, "82185-0", conclusion="Detected"),
    lambda child: report(child, "82180-1", conclusion="Neisseria meningitidis DETECTED"),
    lambda child: child.report(fields=under("82180-1"), culture="Neisseria meningitidis DETECTED"),
    lambda child: child.report(blood_culture="Aerobic bottle: No growth. Anaerobic bottle: Clostridium septicum"),
    lambda child: child.report(blood_culture="No growth at 1 day. Updated: Eikenella corrodens"),
    lambda child: child.report(blood_culture="Pending", fields={"note": [{"text": "Gram positive cocci in clusters"}]}),
    lambda child: child.report(fields=under("X", "Blood culture"), culture="Positive"),
    lambda child: child.report(fields=under("X"), culture="Campylobacter jejuni"),
]


@pytest.mark.parametrize("story", BACTERIA)
def test_bacteria_count_however_they_are_reported(hospital, story):
    child = admitted(hospital)

    story(child)

    assert (child.verdict, "may show bacteria" in child.assessment.reason) == ("not-low-risk", True)


def test_a_change_of_bed_is_no_new_admission_on_a_feed_that_gives_only_the_present_one(hospital):
    child = admitted(hospital, hours_ago=74, crp=3, lactate=6)
    child.encounter["meta"] = {"versionId": "2"}
    move(child, (70, None))
    child.report(after=70.5 * HOUR, **WELL, crp=3)

    assert (child.verdict, child.issued.period[0]) == ("not-low-risk", int(child.arrival))


def test_a_correction_under_a_new_id_is_as_timely_as_what_it_corrects(hospital):
    child, same = admitted(hospital, hours_ago=5), {"identifier": [{"system": "urn:lab", "value": "X"}]}
    child.report(crp=2, fields=same | {"issued": iso(child.arrival + HOUR)})
    child.report(crp=250, fields=same | {"issued": iso(child.arrival + 4 * HOUR), "status": "corrected"})

    assert values(child)["crp_mg_l"] == 250


SIGNS = {
    "lactate": lambda child: child.report(after=10 * HOUR, lactate=2.1),
    "hypotension": lambda child: child.report(after=10 * HOUR, systolic_pressure=77),
    "neutropenic": lambda child: child.report(after=10 * HOUR, neutrophils=0.4),
    "is neutropenic": lambda child: child.report(after=-3 * DAY, wbc=0.3),
    "may show bacteria": lambda child: child.report(blood_culture="Gram-positive cocci in chains"),
    "Gram stain": lambda child: child.report(
        fields={"code": records.coded(records.LOINC, "664-3")}, culture="GNR seen"
    ),
    "PCR": lambda child: child.report(fields=under("X", "Meningococcal PCR"), culture="Detected"),
    "cerebrospinal": lambda child: child.report(fields=under("26465-5"), wbc="2500 /uL"),
    "severe sepsis": lambda child: child.diagnose("R65.21", recordedDate=iso(child.arrival + 11 * HOUR)),
    "hypotension for": lambda child: child.report(after=9 * HOUR, fields=under("85354-9"), culture="55/30"),
    "a vasoactive": lambda child: dose(child, "Norepi drip, Luer lock syringe", 3),
    "vasoactive drug (norepinephrine)": lambda child: dose(child, "NORepinephrine 4 mg/250 mL", 10),
    "(dopamine)": lambda child: child.medicine("MedicationRequest", "Dopamine", authoredOn=iso(child.arrival)),
    "an infection is": lambda child: child.diagnose("A39.2"),
    "infection is diagnosed": lambda child: child.diagnose("M72.6"),
    "shock": lambda child: child.diagnose("R57.1"),
    "purpura": lambda child: child.diagnose("D69.2"),
    "coma": lambda child: child.report(fields=under("9269-2"), culture="7"),
    "white cells or esterase": lambda child: child.report(esterase="2+", after=8 * HOUR),
    "nitrite": lambda child: child.report(nitrite="positive"),
    "immunosuppression": lambda child: child.diagnose("Z94.4", recordedDate=iso(child.arrival - 900 * DAY)),
    "(tacrolimus)": lambda child: child.medicine(
        "MedicationRequest", "Prograf", authoredOn=iso(child.arrival - 200 * DAY)
    ),
    "very high CRP": lambda child: child.report(crp=180, after=11 * HOUR),
    "very high procalcitonin": lambda child: child.report(procalcitonin=12, after=11 * HOUR),
}


@pytest.mark.parametrize("words", SIGNS)
def test_a_sign_of_sepsis_takes_back_low_risk_until_it_is_retracted(hospital, words):
    child = admitted(hospital, hours_ago=12)
    assert child.verdict == "low-risk"

    sign = SIGNS[words](child)

    assert (child.verdict, words in child.assessment.reason) == ("not-low-risk", True)
    assert hospital.ehr.holds[child.issued.id].assessment.verdict == "not-low-risk"
    hospital.delete(sign)
    assert child.verdict == "low-risk"


def test_a_culture_that_grows_after_the_verdict_has_expired_still_amends_it(hospital):
    child = admitted(hospital)
    hospital.wait(3 * DAY)

    child.report(blood_culture="Staphylococcus aureus", fields={"issued": iso(hospital.now)})

    assert hospital.ehr.holds[child.issued.id].assessment.verdict == "not-low-risk"


HARMLESS = {
    "a sterile culture": lambda child: child.report(blood_culture="No growth at 24 hours"),
    "carriage": lambda child: child.report(
        fields={"code": records.coded(records.LOINC, "13317-3")}, culture="MRSA isolated"
    ),
    "a virus": lambda child: child.report(fields={"code": records.coded(records.LOINC, "82176-9")}, culture="Detected"),
    "a blood group": lambda child: child.report(fields=under("882-1", "ABO and Rh"), culture="A positive"),
    "breathing support": lambda child: child.report(
        fields=under("X", "Oxygen delivery device"), culture="Continuous positive airway pressure"
    ),
    "a named virus": lambda child: child.report(fields=under("X", "Rhinovirus PCR"), culture="Detected"),
    "a culture so far": lambda child: child.report(
        blood_culture="NGTD", culture="Specimen received, culture in progress"
    ),
    "a clean stain": lambda child: child.report(fields=under("664-3"), culture="No WBC or organisms seen"),
    "normal flora": lambda child: child.report(fields=under("624-7"), culture="Normal respiratory flora"),
    "an anaesthetic": lambda child: dose(child, "lidocaine 1%-EPINEPHrine 1:100,000", 1),
    "a nebuliser": lambda child: dose(child, "Racemic epinephrine", 1),
    "a pressure at the limit": lambda child: child.report(after=10 * HOUR, systolic_pressure=78),
    "a pneumonia on day 6": lambda child: child.diagnose("J18.9", recordedDate=iso(child.arrival + 5 * DAY)),
    "an old ear infection": lambda child: child.resource(
        "Condition", code=records.coded(records.ICD10, "H66.90"), recordedDate=iso(child.arrival - 60 * DAY)
    ),
    "steroids for asthma": lambda child: dose(child, "Methylprednisolone", 1),
    "the next day's lactate": lambda child: child.report(after=25 * HOUR, lactate=5),
}


@pytest.mark.parametrize("what", HARMLESS)
def test_what_is_no_sign_changes_nothing(hospital, what):
    child = admitted(hospital, years=4.5, hours_ago=130)

    HARMLESS[what](child)

    assert child.verdict == "low-risk"


GAPS = {
    "cannot be converted": lambda child: child.report(crp="12 U/L"),
    "has no unit": lambda child: child.report(after=2.5 * HOUR, lactate="4"),
    "the full value": lambda child: child.report(procalcitonin=">0.1 ng/mL"),
    "(CRP)": lambda child: child.report(crp=3, fields={"effectiveDateTime": None}),
    "in the future": lambda child: child.report(after=5 * HOUR, lactate=1),
    "which medicine": lambda child: child.add(
        dose(child, "x", 1)
        | {"id": "d", "medicationCodeableConcept": None, "medicationReference": {"reference": "Medication/9"}}
    ),
    "time of arrival": lambda child: child.add(
        child.encounter | {"location": [{"location": records.reference(records.PICU)}]}
    ),
    "lists": lambda child: child.resource(
        "DiagnosticReport",
        status="final",
        code=records.coded(records.LOINC, "600-7"),
        effectiveDateTime=iso(child.arrival),
        result=[{"reference": "Observation/to-come"}],
    ),
}


@pytest.mark.parametrize("words", GAPS)
def test_a_gap_that_could_hide_a_sign_is_named_and_nobody_is_cleared(hospital, words):
    child = admitted(hospital)

    GAPS[words](child)

    assert (child.verdict, words in " ".join(child.assessment.missing)) == ("not-low-risk", True)


def test_an_assessment_stays_as_it_was_once_its_inputs_are_pruned(hospital):
    child = admitted(hospital)
    for _ in range(12):
        hospital.wait(8 * DAY)

    assert (len(child.chart.facts("spo2")), child.verdict, child.issued.withdrawn) == (0, "low-risk", False)


def test_late_results_that_would_cross_the_cut_block_it_but_leave_the_probability(hospital):
    child = admitted(hospital)
    before = child.issued.probability

    child.report(fields={"issued": iso(child.arrival + 2.5 * HOUR)}, crp=280, temperature=40.2, wbc=30)

    assert (child.verdict, child.issued.probability) == ("not-low-risk", before)


@pytest.mark.parametrize(("parts", "verdict"), [((1, 2, 4), "not-low-risk"), ((3, 4, 6), "low-risk")])
def test_a_coma_score_that_comes_in_parts_is_added_up(hospital, parts, verdict):
    child = admitted(hospital)
    for code, points in zip(("9267-6", "9270-0", "9268-4"), parts, strict=True):
        child.report(fields=under(code), culture=str(points))

    assert child.verdict == verdict
