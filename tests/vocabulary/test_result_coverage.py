"""The derived codes of tests, checked against their names, and against the commonest codes in use."""

import re

import pytest

from febris.services.ingest.terminology.terms import Terminology
from vocabulary.releases.csv_files import read_csv
from vocabulary.releases.loinc import read_loinc
from vocabulary.releases.snomed import read_snomed
from vocabulary.snomed_tests import SnomedTestRules

TERMS = Terminology()

# The codes for Febris's inputs in the LOINC Top 2000, by their long names. Model-labelled, with no clinical review.
TOP_2000_INPUTS = {
    "temperature": "8310-5",
    "fio2": "3150-0 19993-5 19994-3",
    "spo2": "2708-6 2713-6 20564-1 59407-7 59408-5 59412-7 59417-6 59418-4",
    "weight": "3141-9 29463-7",
    "gestational-age": "11884-4 18185-9 49051-6",
    "crp": "1988-5 30522-7",
    "wbc": "6690-2 12227-5 26464-8 33256-9",
    "neutrophils": "751-8 26499-4 30394-1",
    "neutrophils-percent": "769-0 770-8 23761-0 26511-6 31160-5",
    "bands": "763-3 26507-4",
    "bands-percent": "764-1 26508-2",
    "lymphocytes-percent": "736-9 737-7 26478-8",
    "haemoglobin": "718-7 30313-1 30350-3",
    "platelets": "777-3 26515-7",
    "esr": "4537-7 30341-2",
    "lactate": "2518-9 2524-7 32133-1 32693-4",
    "sodium": "2947-0 2951-2",
    "potassium": "2823-3 6298-4",
    "bicarbonate": "1959-6 1960-4 1961-2 2026-3 2027-1 2028-9 14627-4 20565-8 48391-7",
    "urea-nitrogen": "3094-0 6299-2 11064-3 11065-0",
    "creatinine": "2160-0 38483-4",
    "glucose": "1558-6 2339-0 2345-7",
    "albumin": "1751-7 2862-1",
    "bilirubin": "1975-2",
    "alt": "1742-6",
    "inr": "6301-6 34714-6",
    "ph": "2744-1 2745-8 2746-6 2753-2 11558-4 33254-4 49701-6",
    "pco2": "2019-8 2021-4 11557-6 33022-5 34705-4",
    "csf-wbc": "806-0",
    "csf-neutrophils-percent": "13516-0 26512-4 26517-3",
    "csf-bands-percent": "12278-8 26509-0",
    "csf-rbc": "792-2 26454-9",
    "csf-protein": "2880-3",
    "csf-glucose": "2342-4",
    "fluid-wbc": "26466-3 57845-0",
    "fluid-neutrophils-percent": "12238-2 26513-2 26518-1",
    "fluid-rbc": "6741-3 23860-0 26455-6",
    "fluid-protein": "2881-1",
    "fluid-glucose": "2344-0",
    "urine-wbc": "5821-4",
    "urine-wbc-per-volume": "30405-5",
    "urine-wbc-graded": "5820-6 20455-2 33768-3 38996-5 46420-6",
    "urine-esterase": "5799-2 20408-1",
    "urine-nitrite": "5802-4",
    "urine-bacteria": "5769-5 25145-4",
    "urine-yeast": "5791-9 5822-2 20456-0 20457-8 21033-6 32356-8 33242-9",
    "urine-epithelials": "5787-7 11277-1 12258-0 20453-7",
    "urine-culture": "630-4",
    "blood-culture": "600-7",
    "csf-culture": "606-4",
    "sterile-culture": "9822-8 19126-2",
    "culture": "609-8 610-6 611-4 624-7 625-4 626-2 634-6 635-3 6460-0 6462-6 6463-4 10352-3 10353-1 11261-5 17898-8 "
    "19128-8 20474-3 21020-3 42803-7 43441-5",
    "gram-stain": "664-3",
    "hsv-pcr": "5859-4 16130-7 16131-5 20444-6",
    "cryptococcus": "666-8 9820-2 31788-3",
}

# What the name of a code must say for it to be of a concept. These go by names, where the rules for LOINC go by axes.
CSF, URINE, NEUTROPHILS = r"(?=.*(spinal fluid|\bcsf\b))", "(?=.*urin)", "(?=.*(neutrophil|polymorph|granulocyte))"
BLOOD = r"(?!.*(urin|fluid|stool|cord blood|fetus|donor))"
FLUID, SHARE, COUNT = "(?=.*(body fluid|specimen))", r".*/(100 )?(leukocytes|cells)", r".*(#/volume|count)"
NAME_SAYS = {
    "temperature": ".*temperature",
    "hcg": "choriogonadotropin",
    "heart-rate": ".*(heart rate|pulse)",
    "respiratory-rate": ".*(respiratory|breath|ventilation) rate",
    "systolic-pressure": ".*systolic",
    "diastolic-pressure": ".*diastolic",
    "blood-pressure": ".*blood pressure",
    "spo2": "(?!.*venous).*(oxygen saturation|saturation with oxygen)",
    "fio2": ".*oxygen",
    "weight": "(?!.*birth).*weight",
    "gestational-age": ".*gestation",
    "glasgow-coma-score": ".*glasgow coma score",
    "coma-score-eye": "glasgow coma score eye",
    "coma-score-verbal": "glasgow coma score verbal",
    "coma-score-motor": "glasgow coma score motor",
    "crp": BLOOD + ".*c.reactive protein",
    "procalcitonin": BLOOD + ".*procalcitonin",
    "esr": ".*sedimentation rate",
    "wbc": BLOOD + r"(?!.*/100)(leukocytes|nucleated cells|.*white (blood )?cell count)",
    "neutrophils": BLOOD + NEUTROPHILS + "(?!.*band)" + COUNT,
    "neutrophils-percent": BLOOD + NEUTROPHILS + "(?!.*band)" + SHARE,
    "bands": BLOOD + "(?=.*band form)" + COUNT,
    "bands-percent": BLOOD + "(?=.*band form)" + SHARE,
    "lymphocytes-percent": BLOOD + "(?=lymphocytes)" + SHARE,
    "haemoglobin": BLOOD + "ha?emoglobin (?!a1c)",
    "platelets": BLOOD + "platelet",
    "lactate": BLOOD + "(?!.*dehydrogenase).*lactate",
    "sodium": BLOOD + ".*sodium",
    "potassium": BLOOD + ".*potassium",
    "bicarbonate": BLOOD + "(bicarbonate|carbon dioxide, total)",
    "urea-nitrogen": BLOOD + r"(?!urea \[mass).*urea",
    "creatinine": BLOOD + ".*creatinine",
    "glucose": BLOOD + ".*glucose",
    "albumin": BLOOD + ".*albumin",
    "bilirubin": BLOOD + "(?!.*direct).*bilirubin",
    "alt": BLOOD + ".*alanine aminotransferase",
    "inr": ".*(inr|international normalized ratio)",
    "ph": BLOOD + "ph ",
    "pco2": BLOOD + r"carbon dioxide \[partial pressure",
    "csf-wbc": CSF + r"(leukocytes|nucleated cells) \[#/volume",
    "csf-neutrophils": CSF + NEUTROPHILS + "(?!.*band)" + COUNT,
    "csf-neutrophils-percent": CSF + NEUTROPHILS + "(?!.*band)" + SHARE,
    "csf-bands": CSF + "(?=.*band form)" + COUNT,
    "csf-bands-percent": CSF + "(?=.*band form)" + SHARE,
    "csf-lymphocytes": CSF + r"lymphocytes \[#/volume",
    "csf-monocytes": CSF + r"monocytes\S* \[#/volume",
    "csf-mononuclear": CSF + r"mononuclear cells \[#/volume",
    "csf-rbc": CSF + r"erythrocytes \[#/volume",
    "csf-protein": CSF + r"protein \[mass/volume",
    "csf-glucose": CSF + r"glucose \[",
    "csf-lactate": CSF + r"lactate \[",
    "fluid-wbc": FLUID + r"(leukocytes|nucleated cells) \[#/volume",
    "fluid-neutrophils": FLUID + NEUTROPHILS + COUNT,
    "fluid-neutrophils-percent": FLUID + NEUTROPHILS + SHARE,
    "fluid-rbc": FLUID + r"erythrocytes \[#/volume",
    "fluid-protein": FLUID + r"protein \[mass/volume",
    "fluid-glucose": FLUID + r"glucose \[",
    "fluid-lactate": FLUID + r"lactate \[",
    "urine-wbc": URINE + r"(?!.*low power).*(leukocytes \[#/area|pus cells)",
    "urine-wbc-per-volume": URINE + r"(?!.*strip)(leukocytes|.*neutrophils) \[#/volume",
    "urine-wbc-graded": URINE + ".*(leukocyte|wbc|neutrophil)",
    "urine-esterase": URINE + ".*(esterase|leukocytes.*strip|leucocyte test)",
    "urine-nitrite": URINE + ".*nitrite",
    "urine-bacteria": URINE + ".*(bacteria|microorganism)",
    "urine-yeast": URINE + ".*(yeast|fung)",
    "urine-epithelials": URINE + ".*epithelial",
    "urinalysis": URINE,
    "other-urinalysis": "(?!.*(leukocyte esterase|nitrite|bacteria|yeast))",
    "urine-culture": URINE + ".*(culture|bacteria)",
    "blood-culture": "(?=.*(blood|serum|plasma)).*(culture|identified)",
    "csf-culture": CSF + ".*(culture|identified)",
    "sterile-culture": ".*culture",
    "culture": "(?!.*(urine|spinal fluid)).*(culture|bacteria|microorganism)",
    "colony-count": r".*(count|\[#)",
    "gram-stain": "(?!.*spinal fluid).*(gram|bacteria)",
    "csf-gram-stain": CSF + ".*(gram|bacteria)",
    "bacterial-pcr": r"(?!.*(\bab\b|virus|spinal fluid))",
    "csf-bacterial-pcr": CSF + r"(?!.*(\bab\b|virus))",
    "hsv-pcr": r"(?!.*\bab\b).*herpes simplex",
    "csf-enterovirus": CSF + ".*(enterovirus|echovirus|coxsackie)",
    "treatable-virus": ".*(varicella|cytomegalovirus|herpes ?virus 6|hiv)",
    "cryptococcus": r"(?!.*\bab\b).*(cryptococcus|india ink)",
    "tuberculosis-test": ".*(mycobact|tubercul|acid.fast|auramine|fuchsin)",
    "lyme-test": ".*borreli",
    "screening-swab": ".*(resist|carbapenemase|aureus|agalactiae|auris)",
    "irrelevant": r"epithelial|erythrocytes|(?!.*(by .*culture|gram stain|procalcitonin|c.reactive|\bcoma\b))",
}


def concepts_of(system, code):
    return [term.family for term in TERMS.lookup(system, code)]


def misnamed(system, names):
    return [
        (code, concept, name)
        for code, name in names.items()
        for concept in concepts_of(system, code)
        if concept in NAME_SAYS and not re.match(NAME_SAYS[concept], name, re.IGNORECASE)
    ]


def test_every_code_for_an_input_in_the_top_2000_has_the_right_concept():
    expected = {code: [concept] for concept, codes in TOP_2000_INPUTS.items() for code in codes.split()}

    assert {code: concepts_of("http://loinc.org", code) for code in expected} == expected


def test_the_inputs_are_in_the_top_2000_and_few_of_the_rest_are_unknown(corpus):
    top = {row["loinc"] for row in read_csv(corpus / "vocabulary" / "loinc_top2000.csv.gz", ["loinc"])}

    assert {code for codes in TOP_2000_INPUTS.values() for code in codes.split()} <= top
    assert sum(bool(concepts_of("http://loinc.org", code)) for code in top) / len(top) > 0.96


def test_every_loinc_name_fits_its_concept(corpus):
    codes = read_loinc(corpus / "vocabulary" / f"{name}.csv.gz" for name in ("loinc", "loinc_top2000", "loinc_orders"))

    assert misnamed("http://loinc.org", {code.code: code.long_name for code in codes}) == []


def test_every_snomed_name_of_a_test_fits_its_concept(corpus):
    names = read_snomed(corpus / "vocabulary" / "snomed_gps.csv.gz") | SnomedTestRules().additions
    tests = {code: name for code, name in names.items() if name.endswith(("(observable entity)", "(procedure)"))}

    assert misnamed("http://snomed.info/sct", tests) == []


@pytest.mark.parametrize("concept", [key for key, concept in TERMS.concepts.items() if concept.type == "quantity"])
def test_each_quantity_has_its_names_checked(concept):
    assert concept in NAME_SAYS
