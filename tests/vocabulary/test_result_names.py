"""What the name of a test with an unknown code may show."""

import time

import pytest

from febris.services.ingest.terminology.data_files import DATA
from febris.services.ingest.terminology.naming import NameHint
from febris.services.ingest.terminology.results.names import read_result_name
from febris.services.ingest.terminology.terms import Terminology
from febris.shared.config.files import read_toml
from vocabulary.releases.csv_files import read_csv
from vocabulary.releases.loinc import read_loinc

TERMS = Terminology()


@pytest.mark.parametrize(
    ("name", "resembles", "material"),
    [
        ("WBC", ("wbc", "csf-wbc", "urine-wbc"), None),
        ("Leucos (other)", ("wbc", "csf-wbc", "urine-wbc"), None),
        ("White blood cells, CSF (2)", ("csf-wbc",), "csf"),
        ("Body fluid WBC", ("fluid-wbc",), None),
        ("Erythrocytes [#/volume] in Cerebrospinal Fluid", ("csf-rbc",), "csf"),
        ("CSF polymorphs", ("csf-neutrophils",), "csf"),
        ("Pus cells, MSU", ("urine-wbc",), "urine"),
        ("Blood cx", ("blood-culture",), "blood"),
        ("MC&S", ("culture",), None),
        ("Klebsiella, light growth", ("culture", "unread-test"), None),
        ("C-reactive protein mg/L", ("crp",), None),
        ("Lactate (POC)", ("lactate", "csf-lactate"), None),
        ("Haemoglobin", ("haemoglobin",), None),
        ("Pulse", ("heart-rate",), None),
        ("Pulse oximetry result", ("spo2",), None),
        ("Heparin binding protein", ("csf-protein", "unread-test"), None),
        ("AVPU", ("glasgow-coma-score",), None),
        ("Protein", ("csf-protein",), None),
        ("Total protein", ("csf-protein",), "blood"),
        ("Enterovirus PCR", ("csf-enterovirus",), None),
        ("Tacrolimus trough", ("unread-test",), None),
        ("Chest radiograph", ("chest-film",), None),
    ],
)
def test_a_name_resembles_the_concepts_that_it_may_be_of(name, resembles, material):
    assert read_result_name(TERMS, name) == NameHint(False, resembles, material)


@pytest.mark.parametrize(
    "name",
    [
        "Lactate dehydrogenase",
        "Lactate Dehydrogenase (LD)",
        "M.C.H.C.",
        "Alk phos",
        "Serum chloride level (mmol/L)",
        "Cholesterol, HDL",
        "Bilirubin, direct",
        "Haemoglobin A1c",
        "Urine ketones",
        "Urine protein",
        "Blood, urine",
        "CSF colour",
        "RSV PCR, nasal swab",
        "Rhinovirus/enterovirus RNA",
        "Pain score",
        "Height (cm)",
        "Oxygen delivery device",
        "Heart rate alarm - high",
    ],
)
def test_the_whole_name_of_a_test_that_no_model_needs_is_irrelevant(name):
    assert read_result_name(TERMS, name)[:2] == (True, ())


@pytest.mark.parametrize(
    "name",
    [
        "",
        "Comment",
        "Result 2",
        "Diagnosis",
        "Blood",
        "Serum",
        "CSF anything unknown",
        "CSF appearance",
        "CSF/serum glucose ratio",
        "Chloride and something else",
        "Chloride (CRP)",
        "Chloride 培养",
        "Chloride" + " " * 400 + "culture",
        "Adenovirus PCR, blood",
        "Influenza PCR, CSF",
        "Haemophilus influenzae PCR",
        "Respiratory panel",
        "Line change: tip culture",
        "WBC casts",
        "Gentamicin",
    ],
)
def test_any_other_name_lifts_nothing(name):
    assert not read_result_name(TERMS, name).is_irrelevant


def test_a_name_that_is_not_known_still_gives_its_material():
    assert read_result_name(TERMS, "Liquor, Befund") == NameHint(material="csf")


@pytest.mark.usefixtures("no_collections")
def test_a_very_long_name_is_read_at_once():
    started = time.process_time()

    assert read_result_name(TERMS, "CRP " + "(10 x" * 1_000_000).resembles == ("crp", "unread-test")
    assert time.process_time() - started < 1


def test_the_lists_use_only_concepts_that_exist():
    tests = read_toml(DATA / "result_names.toml")["tests"]
    used = {concept for test in tests for concept in (*test["concepts"], *test.get("by_material", {}).values())}

    assert used - TERMS.concepts.keys() == {"irrelevant"}


@pytest.mark.parametrize("hospital", ["mimic", "mimic_chart", "amsterdam"])
def test_real_names_are_irrelevant_only_where_their_loinc_codes_are(corpus, hospital):
    local_tests = read_csv(corpus / "vocabulary" / f"local_tests_{hospital}.csv.gz", ["name", "loinc"])
    rows = [(row["name_english"] or row["name"], row["loinc"]) for row in local_tests]
    coded = [(name, term.family) for name, code in rows for term in TERMS.lookup("http://loinc.org", code)]
    needless = ("irrelevant", "other-urinalysis")
    # Respiratory and stool viruses are irrelevant by name. Amsterdam calls its INR a prothrombin time.
    needed = {name for name, concept in coded if concept not in (*needless, "panel", "other-microbiology", "inr")}
    recognised = [read_result_name(TERMS, name).is_irrelevant for name, concept in coded if concept in needless]

    assert {name for name in needed if read_result_name(TERMS, name).is_irrelevant} == set()
    assert sum(recognised) / len(recognised) >= 0.6


def test_no_long_name_of_a_needed_loinc_code_is_irrelevant(corpus):
    needless = ("irrelevant", "other-urinalysis", "panel", "other-microbiology")
    needed = [
        code.long_name
        for code in read_loinc([corpus / "vocabulary" / "loinc.csv.gz"])
        if any(term.family not in needless for term in TERMS.lookup("http://loinc.org", code.code))
    ]

    assert len(needed) > 10_000
    assert [name for name in needed if read_result_name(TERMS, name).is_irrelevant] == []
