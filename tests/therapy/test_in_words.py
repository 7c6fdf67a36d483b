"""A reason to go on with an antibiotic counts however it is recorded: in words, in a note or in a scan's report."""

import pytest

from febris.demo.records import SNOMED, coded, reference
from febris.services.ingest.terminology.diagnoses.rules import rules
from febris.services.ingest.terminology.diagnoses.words import concept_of, read_words
from febris.services.therapy.guards import COVERED_SCOPE, STOPPING_SCOPE
from febris.shared.chart.time import iso
from tests.safety.records import condition, flagged, observation, report
from tests.support.hospital import terminology
from tests.support.therapy import TAKEN, Case, inpatient

ICD10 = "http://hl7.org/fhir/sid/icd-10-cm"
THEN = {"effectiveDateTime": iso(TAKEN)}


def worded(text):
    return condition({"text": text}, recordedDate=iso(TAKEN))


def diagnosed(icd10, **fields):
    return condition(coded(ICD10, icd10), recordedDate=iso(TAKEN), **fields)


def noted(text):
    return {"note": [{"text": text}]}


def operation(code):
    return {"resourceType": "Procedure", "id": "added", "status": "completed", "code": code} | {
        "performedDateTime": iso(TAKEN)
    }


def verdict_with(case, record):
    case.resources.append(record | {"subject": reference(case.patient)})
    return case.verdict()


def sterile_urine(**order):
    return Case().culture("No growth").on("Cefalexin", **order)


def on_cefalexin(**order):
    return Case().culture(results={"Cefalexin": "S"}).on("Cefalexin", **order)


def cystitis_in_an_adult():
    return Case(months=400).culture(results={"Nitrofurantoin": "S"}).on("Nitrofurantoin")


OF_THE_KIDNEY = {
    "pyelonephritis": worded("Acute pyelonephritis"),
    "an abscess": worded("Left perinephric abscess"),
    "an upper infection": worded("Upper urinary tract infection"),
    "a rare code": condition(coded(SNOMED, "38898003"), recordedDate=iso(TAKEN)),  # xanthogranulomatous
    "an upper tract": worded("Upper tract UTI"),
    "an upper one, in brackets": worded("UTI (upper)"),
    "an infected obstruction": worded("Infected hydronephrosis"),
    "an infected stone": worded("Infected kidney stone"),
    "a flare": worded("Acute on chronic pyelonephritis"),
    "an infected transplant": diagnosed("T86.13"),
    "the prostate": diagnosed("N41.0"),
    "the epididymis": diagnosed("N45.1"),
    "the prostate, in words": worded("Prostatitis"),
    "a scan's words": report("38036-0", "Swollen left kidney with a collection of pus", **THEN),
    "a scan's flag": observation("38036-0", **flagged("A"), **THEN),
}
OTHER_REASONS = {
    "pregnancy": worded("Pregnant, 24 weeks"),
    "early labour": worded("Preterm labor"),
    "a pregnancy test": observation("2106-3", "Positive", **THEN),
    "a local pregnancy test": observation("2106-3", "Positive", **THEN) | {"code": {"text": "Urine pregnancy test"}},
    "a high hCG": observation("21198-7", (45000, "m[IU]/mL"), **THEN),
    "a delivery date": observation("11778-8", valueDateTime="2027-03-01", **THEN),
    "a reimplantation": operation({"text": "Ureteral reimplantation"}),
    "a stent": operation({"text": "Cystoscopy with ureteral stent insertion"}),
    "a biopsy": operation({"text": "Prostate biopsy"}),
    "a caesarean": operation(coded("http://www.cms.gov/Medicare/Coding/ICD10", "10D00Z1")),
    "a caesarean by CPT": operation(coded("http://www.ama-assn.org/go/cpt", "59510")),
    "a sore throat": worded("Tonsillitis"),
    "a bite": worded("Open bite of right hand"),
    "a coma": observation("9269-2", (7, "{score}"), effectiveDateTime=iso(TAKEN + 3600)),
    "a burn": worded("Burn of hand"),
    "an operation in words": operation({"text": "Hernia repair"}),
    "an operation's code": operation(coded(SNOMED, "80146002")),  # appendectomy
    "a critical result": observation("777-3", (15, "10*9/L"), **flagged("LL"), **THEN),
}


@pytest.mark.parametrize("what", OF_THE_KIDNEY | OTHER_REASONS)
def test_stopping_is_not_suggested(what):
    assert verdict_with(sterile_urine(), (OF_THE_KIDNEY | OTHER_REASONS)[what]) == "needs-review"


def test_stopping_is_not_suggested_against_the_order_s_own_note():
    assert sterile_urine(note=[{"text": "For pyelonephritis"}]).verdict() == "needs-review"


@pytest.mark.parametrize(
    "record",
    [
        *map(worded, ["Cystitis", "History of pyelonephritis", "Viral pharyngitis", "Eczema"]),
        observation("2106-3", "Negative", **THEN),
        observation("2106-3", "Negative", **THEN) | {"code": {"text": "Urine pregnancy test"}},
        observation("21198-7", "<5", **THEN),
        report("38036-0", "Normal renal ultrasound.", **THEN),
    ],
)
def test_what_is_harmless_or_over_changes_nothing(record):
    assert verdict_with(sterile_urine(), record) == "consider-stopping"
    assert verdict_with(cystitis_in_an_adult(), record) == "covered"


@pytest.mark.parametrize("what", OF_THE_KIDNEY)
def test_a_bladder_agent_does_not_cover_what_may_be_in_the_kidney(what):
    assert verdict_with(cystitis_in_an_adult(), OF_THE_KIDNEY[what]) in ("needs-review", "not-covered")


@pytest.mark.parametrize(("route", "expected"), [("oral", "needs-review"), ("iv", "covered")])
def test_sepsis_is_not_covered_by_mouth(route, expected):
    case = inpatient().culture(results={"Ciprofloxacin": "S"}).on("Ciprofloxacin", route).diagnosis("R65.21")

    assert case.verdict() == expected


@pytest.mark.parametrize(("route", "expected"), [("oral", "needs-review"), ("iv", "covered")])
@pytest.mark.parametrize(
    "sign",
    [
        observation("8480-6", (60, "mm[Hg]"), **THEN),
        observation("2524-7", (6, "mmol/L"), **THEN),
        diagnosed("R57.9"),
        worded("Shock"),
    ],
)
def test_shock_is_not_covered_by_mouth(sign, route, expected):
    case = inpatient().culture(results={"Ciprofloxacin": "S"}).on("Ciprofloxacin", route)

    assert verdict_with(case, sign) == expected


@pytest.mark.parametrize(
    ("reasons", "expected"),
    [
        ([{"text": "SSTI"}], "needs-review"),
        ([{"text": "Zorp"}], "needs-review"),
        ([coded(ICD10, "S61.451A")], "needs-review"),
        ([{"text": "UTI"}, coded(ICD10, "E11.621")], "needs-review"),
        ([{"text": "UTI"}, coded(ICD10, "R30.0")], "consider-stopping"),
    ],
)
def test_each_reason_for_the_antibiotic_must_be_urinary(reasons, expected):
    assert sterile_urine(reasonCode=reasons).verdict() == expected


@pytest.mark.parametrize(
    ("note", "expected"),
    [
        ("Allergic to cephalexin", "needs-review"),
        ("Allergies: penicillin and cephalosporins", "needs-review"),
        ("Had a rash with Keflex last year", "needs-review"),
        ("Allergic to sulfa drugs (hives) and cephalexin", "needs-review"),
        ("Cephalexin allergy", "needs-review"),
        ("Not allergic to cephalexin", "covered"),
        ("Started on cephalexin", "covered"),
        ("Fever for two days", "covered"),
    ],
)
def test_a_note_stands_against_a_drug_that_reaches_the_kidney_only_if_it_could_matter(note, expected):
    assert on_cefalexin(**noted(note)).verdict() == expected
    assert verdict_with(on_cefalexin(), diagnosed("N39.0", **noted(note))) == expected


@pytest.mark.parametrize(
    ("note", "expected"), [("Also anaphylaxis with cephalexin", "needs-review"), ("Tolerates cephalexin", "covered")]
)
def test_an_allergy_s_note_may_name_another_drug(note, expected):
    case = on_cefalexin().allergic_to("Penicillin")
    case.last.update(noted(note))

    assert case.verdict() == expected


@pytest.mark.parametrize(
    "record", [diagnosed("Z16.12"), worded("ESBL E. coli UTI"), diagnosed("L27.0", **noted("Due to cephalexin"))]
)
def test_stated_resistance_or_harm_stands_against_cover(record):
    assert verdict_with(on_cefalexin(), record) == "needs-review"


@pytest.mark.parametrize("note", ["Stopped cephalexin", "Not taking Keflex", "No better on cephalexin"])
def test_a_diagnosis_that_speaks_against_the_running_drug_stands_against_cover(note):
    assert verdict_with(on_cefalexin(), diagnosed("N39.0", **noted(note))) == "needs-review"


def test_a_worded_fever_still_counts_where_only_a_surrogate_for_the_bladder_was_tested():
    case = Case().culture(results={"Cefazolin": "S"}).on("Cefalexin")
    assert case.verdict() == "covered"

    assert verdict_with(case, diagnosed("N39.0", **noted("Fever for two days"))) == "needs-review"


def test_every_diagnosis_that_a_guard_reads_has_words():
    has_words = {concept_of(meaning) for some in rules().set_off_by.values() for rule in some for meaning in rule.means}
    read = {concept for scope in (STOPPING_SCOPE, COVERED_SCOPE) for concept in scope.reaches}
    diagnoses = {key for key, concept in terminology().concepts.items() if key in read and concept.type == "finding"}

    # Words for these resemble `immunosuppression`, `transplant` or an infection, which the guards read too.
    assert diagnoses - has_words <= {"chronic-blood-or-immune", "chronic-transplant", "long-term-antibiotics"}


def test_an_operation_s_ending_does_not_make_its_name_understood():
    reading = read_words("Zorbectomy")

    assert (reading.meanings, reading.is_understood) == (("resembles:surgery",), False)


def test_an_earlier_antibiotic_in_the_order_s_reason_prevents_stopping():
    assert sterile_urine(reasonCode=[{"text": "UTI"}]).verdict() == "consider-stopping"
    assert sterile_urine(reasonCode=[{"text": "UTI, on amoxicillin"}]).verdict() == "needs-review"


@pytest.mark.parametrize(
    "stated",
    [
        {"reasonCode": [coded("http://hl7.org/fhir/sid/icd-10-cm", "Z88.1")]},
        {"note": [{"text": "Allergic to cephalexin"}]},
    ],
)
def test_an_allergy_that_only_the_visit_states_prevents_covered(stated):
    case = Case().culture(results={"Cefalexin": "S"}).on("Cefalexin")
    assert case.verdict() == "covered"

    case.visit.update(stated)

    assert case.verdict() == "needs-review"


def test_a_drug_in_a_reason_is_not_taken_for_the_ordered_one_whose_name_it_ends_with():
    def assessed(reason):
        return Case().culture("No growth").on("Ofloxacin", reasonCode=[{"text": reason}]).assessment()

    assert "ciprofloxacin" in " ".join(assessed("UTI, on ciprofloxacin").missing)
    assert "ofloxacin" not in " ".join(assessed("UTI, on ofloxacin").missing)
