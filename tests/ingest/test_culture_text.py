"""What grew, from the words of a laboratory's report."""

import math
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from febris.services.ingest.terminology.cultures.growth import Growth, organisms_named_in, read_growth
from febris.services.ingest.terminology.site import Site
from febris.services.ingest.terminology.terms import Terminology
from tests.support.hospital import terminology

E_COLI, KLEBSIELLA, PROTEUS = "Escherichia coli", "Klebsiella pneumoniae", "Proteus mirabilis"
SKIN_STAPH = "Coagulase-negative Staphylococcus"

NEGATIVES = [
    "NO GROWTH.  ",
    "No\ngrowth",
    "Culture: No\r\ngrowth",
    "No growth after 48 hours incubation",
    "No growth at 5 days",
    "No growth in 2 days",
    "NO GROWTH 1 DAY",
    "No growth to date",
    "No growth after overnight incubation",
    "No growth after 2 days - cultures continuing.",
    "No bacterial growth",
    "No aerobic or anaerobic growth at 72 hrs",
    "No growth of bacteria or yeast",
    "No growth aerobically or anaerobically",
    "Aerobic bottle: No growth. Anaerobic bottle: No growth.",
    "FINAL REPORT 03/04/2027 10:15\nNo growth",
    "URINE CULTURE REPORT\nSpecimen: Mid-stream urine\nCulture: No growth",
    "Specimen Description: CSF\nSpecial Requests: None\nCulture: NO GROWTH 3 DAYS\nReport Status: FINAL",
    "NO GROWTH, <1000 CFU/ml.",
    "Negative",
    "Culture negative",
    "Negative at 48 hours",
    "Sterile",
    "Sterile after 5 days",
    "NG",
    "NGTD",
    "No organisms isolated",
    "Organism: No growth",
    "No growth. Positive results will be phoned.",
    "No growth to date; all positive blood cultures are telephoned to the ward",
    "No growth at 48 hours. Culture will be held for 5 days.",
    "No growth at 48 hours. A further report will be issued only if positive.",
    "No growth at 36 hours. Incubation continues. You will be notified if the culture becomes positive.",
    "No growth so far. Positive cultures will be phoned to the requesting doctor.",
    "No growth; if growth is detected a further report will be issued",
    "No growth x 2 days at 37C. Authorised by Dr Smith",
    "No growth of yeast or bacteria",
    "Growth: No",
    "Comment: query yeast\nNo growth",
    "Many neutrophils, few lymphocytes and monocytes, no organisms seen (cytospin preparation)",
    "No growth. No MRSA isolated.",
    "No growth. Salmonella, Shigella and Campylobacter not isolated",
    "No growth. No anaerobes isolated",
    "No growth. Reference: >100,000 CFU/mL is significant",
    "No growth (Reference range: no growth)",
    "No growth. Counts of >10^5 cfu/mL are considered significant.",
    "No growth. A negative culture does not exclude infection.",
    "Clinical details: query yeast\nNo growth",
    "Clinical details: fever, off feeds, previous E. coli UTI\nNo growth",
    "Clinical notes: unwell 3/7, rash Culture: no growth",
    "No growth. Query yeast.",
    "?UTI\nNo growth",
    "WBC <10 x10^6/L  RBC <10 x10^6/L  Epithelial cells: Nil\nCulture: No growth",
    "NO MICROORGANISMS SEEN",
    "Negative for organisms",
    "Positive for WBCs, negative for organisms",
    "No polymorphonuclear leukocytes seen. No organisms seen.",
    "Few WBCs no organisms seen",
    "No WBCs or organisms seen",
    "No organisms or pus cells seen",
    "Pus cells ++\nOrganisms: Nil seen",
    "Gram stain: no bacteria seen",
    "Gram: No organisms seen",
    "No bacteria or yeast seen",
    "None seen",
    "2+   (1-5 per 1000X FIELD):   POLYMORPHONUCLEAR LEUKOCYTES.  NO MICROORGANISMS SEEN.",
    ">25 PMNs and <10 epithelial cells/100X field.  NO MICROORGANISMS SEEN.",
    "NO MICROORGANISMS SEEN.  This is a concentrated smear made by cytospin method, please refer to hematology for a "
    "quantitative white blood cell count.",
]


def read(text):
    return read_growth(terminology(), text)


@pytest.mark.parametrize("text", NEGATIVES)
def test_an_ordinary_negative_report_is_no_growth_with_no_count(text):
    assert read(text) == [Growth("no-growth")]


@pytest.mark.parametrize(
    "text",
    [
        "<10,000 CFU/mL",
        "< 10,000 organisms/ml.",
        "Less than 10 000 colonies per mL",
        "<10^4 cfu/ml",
        "<10^7 org/L",
        "Colony count: <10K",
        "No significant growth",
        "No\nsignificant growth (<10⁴ CFU/mL)",
        "Insignificant growth",
        "No uropathogens isolated",
        "No growth (<10,000 CFU/mL)",
    ],
)
def test_too_little_to_report_is_no_growth_with_a_count_since_from_an_aspirate_it_matters(text):
    assert read(text) == [Growth("no-growth", low=0, high=10_000)]


@pytest.mark.parametrize(
    "text",
    [
        "No growth at 24 hours. At 48 hours: Zorbella",
        "No growth at 24 hours. At 48 hours:",
        "No growth at 24 hours. At 48 hours: ++",
        "No growth at 24 hours. At 48 hours: ?E. coli",
        "No organisms seen. ?Gram negative rods",
        "No growth in 1 of 2 bottles",
        "No growth. See comment.",
        "No growth. Zorbia fictiva",
        "No further growth",
        "No growth. Antibacterial activity detected.",
        "No growth of anaerobes",
        "No E. coli isolated",
        "Not negative",
        "Nitrite: negative",
        "WBC: negative",
        "Reference range: No growth",
        "No growth. Reference laboratory: Zorbia",
        "No organisms seen. Culture not performed.",
        "Clinical details: query yeast",
        "Positive results will be phoned",
        "Kein Wachstum",
        "",
    ],
)
def test_a_text_that_is_not_wholly_understood_settles_nothing(text):
    assert read(text) == []


@pytest.mark.parametrize(
    ("text", "group", "name"),
    [
        ("Escherichia\ncoli", "e-coli", E_COLI),
        ("E.COLI, ESBL positive", "e-coli", E_COLI),
        ("E coli negative for ESBL", "e-coli", E_COLI),
        ("Heavy growth of Esch. coli", "e-coli", E_COLI),
        ("Positive result phoned to ward: E. coli", "e-coli", E_COLI),
        ("Positive results will be phoned E. coli", "e-coli", E_COLI),
        ("Pyuria: no\nE. coli", "e-coli", E_COLI),
        ("Clinical details: fever, culture: E. coli", "e-coli", E_COLI),
        ("Gram-negative rods, identified as E. coli", "e-coli", E_COLI),
        ("Presumptive E. coli, may be a contaminant", "e-coli", E_COLI),
        ("K. pneumoniae", "other-gram-negative", KLEBSIELLA),
        ("KLEBSIELLA\n   PNEUMONIAE", "other-gram-negative", KLEBSIELLA),
        ("Growth of Klebsiella, will be phoned", "other-gram-negative", "Klebsiella"),
        ("Growth of Klebsiella will be reported to infection control", "other-gram-negative", "Klebsiella"),
        ("Klebsiella species isolated", "other-gram-negative", "Klebsiella"),
        ("Ps. aeruginosa", "other-gram-negative", "Pseudomonas aeruginosa"),
        ("Elizabethkingia anophelis", "other-gram-negative", "Elizabethkingia anophelis"),
        ("Sent to reference laboratory: Salmonella", "other-gram-negative", "Salmonella"),
        ("S. pneumoniae", "gram-positive", "Streptococcus pneumoniae"),
        ("No growth at 24 hours. At 48 hours:\nGBS", "gram-positive", "Streptococcus agalactiae"),
        ("Beta haemolytic Streptococcus group B", "gram-positive", "Streptococcus agalactiae"),
        ("STAPH AUREUS COAG +", "gram-positive", "Staphylococcus aureus"),
        ("Staphylococcus aureus, MRSA not detected", "gram-positive", "Staphylococcus aureus"),
        ("No WBCs, Gram positive cocci seen", "gram-positive", "Gram-positive cocci"),
        ("Pus cells: No\nGram +ve cocci", "gram-positive", "Gram-positive cocci"),
        ("Many PMNs. Gram negative diplococci", "unidentified", "Gram-negative diplococci"),
        ("Gram\nnegative", "unidentified", "Gram-negative bacteria"),
        ("M. tuberculosis", "unidentified", "Mycobacterium tuberculosis"),
        ("Zorbella fictiva", "unidentified", "Zorbella fictiva"),
        ("No growth on plates. Zorbia isolated from broth", "unidentified", ""),
        ("Positive", "unidentified", ""),
        ("Bacteria seen", "unidentified", ""),
        ("C. albicans", "fungus", "Candida albicans"),
        ("No bacterial growth. Yeast isolated.", "fungus", "Yeast"),
        ("Mixed gram-positive flora", "mixed", "Mixed growth"),
    ],
)
def test_what_grew_keeps_its_name(text, group, name):
    assert read(text) == [Growth(group, name)]


@pytest.mark.parametrize(
    ("count", "low", "high"),
    [
        (">100,000 CFU/mL", 1e5, math.inf),
        (">=100000 col/mL", 1e5, math.inf),
        ("greater than 100,000 colonies/mL", 1e5, math.inf),
        (">100.000 cfu/ml", 1e5, math.inf),
        ("10^5", 1e5, 1e5),
        ("10*8/L", 1e5, 1e5),
        (">10^8 org/L", 1e5, math.inf),
        (">10E8 CFU/L", 1e5, math.inf),
        (">100 x10^6/L", 1e5, math.inf),
        ("10-100 x 10^6 cfu/L", 1e4, 1e5),
        ("10^7-10^8/L", 1e4, 1e5),
        ("10^4-5 cfu/mL", 1e4, 1e5),
        ("50,000-100,000", 5e4, 1e5),
        ("10-50,000 CFU/mL", 1e4, 5e4),
        ("500-1,000 CFU/mL", 500, 1000),
        ("100K", 1e5, 1e5),
        ("1e5", 1e5, 1e5),
        ("5 × 10⁴ CFU/mL", 5e4, 5e4),
        ("<10,000 CFU/mL", 0, 1e4),
        ("at 48 hours", None, None),
        ("3 colonies", None, None),
    ],
)
def test_a_count_is_read_as_colonies_in_a_millilitre_before_or_after_its_organism(count, low, high):
    assert read(f"E. coli {count}") == read(f"{count} E. coli") == [Growth("e-coli", E_COLI, low, high)]


@pytest.mark.parametrize(
    ("text", "lows"),
    [
        ("E. coli >100,000 CFU/mL, Proteus mirabilis 10,000 CFU/mL", {E_COLI: 1e5, PROTEUS: 1e4}),
        (">100,000 CFU/mL E. coli\n10,000 CFU/mL Proteus mirabilis", {E_COLI: 1e5, PROTEUS: 1e4}),
        ("E. coli 100K; 10K Proteus mirabilis", {E_COLI: 1e5, PROTEUS: 1e4}),
        ("E. coli and Proteus mirabilis 10^4", {E_COLI: None, PROTEUS: 1e4}),
        ("WBC >100 x10^6/L\nE. coli 10^7/L", {E_COLI: 1e4}),
        (">100,000 CFU/mL Gram negative rods, identified as E. coli", {E_COLI: 1e5}),
        ("E. coli 50,000 CFU/mL. Gram negative rods 10,000 CFU/mL", {E_COLI: 5e4, "Gram-negative rods": 1e4}),
        ("E. coli 20,000 CFU/mL. Reference: >100,000 CFU/mL is significant", {E_COLI: 2e4}),
    ],
)
def test_each_count_belongs_to_its_own_organism(text, lows):
    assert {growth.name: growth.low for growth in read(text)} == lows


@pytest.mark.parametrize(
    ("text", "commensal"),
    [
        ("Staphylococcus, coagulase negative", {SKIN_STAPH: True}),
        ("Gram positive cocci in clusters. S. epidermidis", {"Staphylococcus epidermidis": True}),
        ("Mixed skin flora, probable contamination", {"Normal flora": True}),
        ("Corynebacterium diphtheriae", {"Corynebacterium diphtheriae": False}),
        ("Coagulase negative Staphylococcus lugdunensis", {"Staphylococcus lugdunensis": False}),
        ("CoNS and E. coli", {SKIN_STAPH: True, E_COLI: False}),
        ("CoNS. Gram negative rods", {SKIN_STAPH: True, "Gram-negative rods": False}),
        ("CoNS. Gram positive cocci in chains", {SKIN_STAPH: True, "Gram-positive cocci in chains": False}),
        ("CoNS. Gram-positive diplococci", {SKIN_STAPH: True, "Gram-positive diplococci": False}),
        ("CoNS and Zorbia fictiva", {SKIN_STAPH: True, "": False}),
    ],
)
def test_a_commensal_does_not_vouch_for_what_grew_beside_it(text, commensal):
    assert {growth.name: growth.is_commensal for growth in read(text)} == commensal


@settings(max_examples=400, derandomize=True)
@given(
    st.sampled_from(NEGATIVES),
    st.sampled_from([". ", "\n", "; ", ", ", " "]),
    st.sampled_from(["Zorbia", "E. coli", "Gram negative rods", ">100,000 CFU/mL", "Heavy growth", "Yeast isolated"]),
    st.booleans(),
)
def test_no_negative_phrase_swallows_a_finding_beside_it(negative, separator, finding, comes_first):
    parts = (finding, negative) if comes_first else (negative, finding)

    assert all(growth.group != "no-growth" for growth in read(separator.join(parts)))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Streptococcus pneumoniae in both bottles", ["Streptococcus pneumoniae"]),
        ("Budding yeast seen", ["Yeast"]),
        ("ANAEROBIC GRAM POSITIVE COCCUS(I)", ["Gram-positive cocci"]),
        (">100,000 CFU/mL", [""]),
        ("No growth", []),
        ("Blood group A positive, normal growth, mixed feeding", []),
        ("Platelets 250,000", []),
        ("Bacteria identified in Urine by Culture", []),
        ("Rubella immune. Seen by Dr Isabella", []),
        ("MRSA screen negative", []),
        ("Streptococcus pneumoniae DNA not detected", []),
        ("History of E. coli. Query yeast.", []),
        ("Enteric culture includes testing for Salmonella, Shigella, Campylobacter", []),
    ],
)
def test_a_text_about_anything_gives_only_the_organisms_that_it_says_are_present(text, expected):
    assert [growth.name for growth in organisms_named_in(terminology(), text)] == expected


def test_a_site_profile_can_say_what_its_own_phrase_means():
    terms = Terminology(Site(answers={"Kein Wachstum": "growth:none", "ECO": "organism:e-coli"}))

    assert read_growth(terms, "Kein Wachstum.") == [Growth("no-growth")]
    assert read_growth(terms, "ECO") == [Growth("e-coli", E_COLI)]


@pytest.mark.parametrize(
    "piece", ["no ", "E. coli, ", "1,000", "a", "clinical details: ", "wbc ", "10^5 GBS ", "and ", "."]
)
@pytest.mark.usefixtures("no_collections")
def test_the_longest_text_is_read_in_a_moment(piece):
    started = time.process_time()

    read(piece * (10_000 // len(piece)))

    assert time.process_time() - started < 1
