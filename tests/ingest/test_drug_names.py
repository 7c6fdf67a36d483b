import time

import pytest

from febris.services.ingest.terminology.site import Site
from febris.services.ingest.terminology.terms import Terminology
from tests.ingest.medicines import ATC, NDC, RXNORM, SNOMED, UNIDENTIFIED, concept, read_as, use
from tests.ingest.reading import only_fact

ACETAMINOPHEN = RXNORM, "161"


@pytest.mark.parametrize(
    "text",
    [
        "Acetaminophen 160 mg/5 mL oral suspension (TYLENOL) 240 mg",
        "Ondansetron 4 mg ODT",
        "0.9% sodium chloride bolus",
        "Sodium Chloride 0.9% Flush",
        "Children's Panadol 1-5 Years",
        "Calpol® 120mg/5ml sugar free, 5 mL q6h PRN for fever or pain",
        "Paracetamol and ibuprofen",
        "Nurofen for Children",
        "Salbutamol 100 microgram/dose inhaler, 6 puffs via spacer",
        "Movicol Paediatric Plain sachets",
        "Oral rehydration solution",
        "Glucose 5% and sodium chloride 0.9% with potassium chloride 20 mmol/L",
        "Vitamin D3 400 units drops",
        "Influenza vaccine",
        "Expressed breast milk",
        "Oxygen 2 L/min via nasal cannula",
        "Aciclovir 250 mg IV",
        "Palivizumab 100 mg IM",
        "penicillamine",
        "Fluticasone",
        "No known medications",
    ],
)
def test_an_everyday_medicine_is_known_and_bears_on_nothing(text):
    assert read_as(concept(text)) == []


@pytest.mark.parametrize(
    "text",
    [
        "Zorbex",
        "Paracetamol and Zorbex",
        "Paracetamol, Zorbex",
        "Paracetamol/Zorbex",
        "Paracetamol for fever Zorbex 5 mL",
        "Zorbex in sodium chloride 0.9%",
        "Zorbex sodium",
        "Zorbex for nasal discharge",
        "Zorbex taken with ice cream",
        "Zorbex and hydrocortisone cream",
        "Zorbex, cream",
        "Paracetamol and Амоксиклав",
        "250 mg oral suspension",
        "1 tablet with water",
        "1 tablet and cream",
        "pink medicine from the GP",
        "unknown",
        "",
    ],
)
def test_a_text_is_cleared_only_if_each_drug_in_it_is_known(text):
    assert read_as(concept(text)) == [UNIDENTIFIED]


def test_an_unidentified_medicine_keeps_the_start_of_its_text():
    assert only_fact(use("MedicationStatement", concept("Zorbex " * 30))).name == ("Zorbex " * 30)[:100]


@pytest.mark.usefixtures("no_collections")
def test_a_text_too_long_to_read_whole_is_unidentified_and_takes_no_time():
    began = time.process_time()

    assert read_as(concept("paracetamol " * 50_000 + "amoxicillin")) == [UNIDENTIFIED]
    assert time.process_time() - began < 2


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Ibilex 250 mg/5 mL", ["cefalexin"]),
        ("KLACID", ["clarithromycin"]),
        ("Amoxycillin", ["amoxicillin"]),
        ("Penicillin G", ["benzylpenicillin"]),
        ("Pen V", ["phenoxymethylpenicillin"]),
        ("Augmentin Duo", ["co-amoxiclav"]),
        ("amoxicillin and clavulanic acid", ["co-amoxiclav"]),
        ("TMP/SMX", ["co-trimoxazole"]),
        ("piperacillin-tazobactam 4.5 g", ["piperacillin-tazobactam"]),
        ("Rifinah", ["isoniazid", "rifampicin"]),
        ("Ampicillin + gentamicin", ["ampicillin", "gentamicin"]),
        ("Ceftriaxone 1 g in sodium chloride 0.9%", ["ceftriaxone"]),
        ("Cefozopran", ["cefozopran"]),
        ("Pefloxacin", ["pefloxacin"]),
        ("antibiotics", ["an unnamed antibiotic"]),
        ("antibiotic (cefaclor)", ["cefaclor"]),
        ("Amoxicillin and Zorbex", ["amoxicillin", UNIDENTIFIED]),
        ("Redipred", ["corticosteroid:prednisolone"]),
        ("Budesonide 3 mg capsules", ["corticosteroid:budesonide"]),
        ("Ortikos", ["corticosteroid:budesonide"]),
        ("Neoral", ["immunosuppressant:ciclosporin"]),
        ("Brentuximab vedotin", ["immunosuppressant:brentuximab"]),
        ("chemotherapy", ["immunosuppressant:chemotherapy"]),
        ("Noradrenaline", ["vasoactive:norepinephrine"]),
        ("Adrenaline infusion; lignocaine", ["vasoactive:epinephrine"]),
        (
            "Tacrolimus, prednisone and Bactrim",
            ["co-trimoxazole", "corticosteroid:prednisone", "immunosuppressant:tacrolimus"],
        ),
    ],
)
def test_each_drug_in_a_text_counts_under_its_real_name(text, expected):
    assert read_as(concept(text)) == expected


@pytest.mark.parametrize(
    "text",
    [
        "ciprofloxacin ear drops",
        "Ciprodex (ciprofloxacin-dexamethasone)",
        "ciprofloxacin 3 MG/ML / dexamethasone 1 MG/ML Otic Suspension",
        "Erythromycin 5 mg/g eye ointment, both eyes",
        "Topical clindamycin",
        "Tobramycin solution for inhalation",
        "Chlorsig",
        "Tacrolimus 0.03% ointment",
        "Hydrocortisone 1% cream for eczema",
        "Budesonide",
        "antibiotic eye drops",
        "Zorbex eye drops",
        "Nebulised adrenaline",
        "Lidocaine 1% with epinephrine",
        "EpiPen Jr",
        "Phenylephrine 10 mg tablet",
    ],
)
def test_a_local_product_bears_on_nothing(text):
    assert read_as(concept(text)) == []


@pytest.mark.parametrize(
    ("text", "drug"),
    [
        ("Amoxicillin for left ear infection", "amoxicillin"),
        ("Ciprofloxacin for left ear infection", "ciprofloxacin"),
        ("Amoxicillin - both ears", "amoxicillin"),
        ("Ciprofloxacin - both ears", "ciprofloxacin"),
        ("Erythromycin for nasal discharge", "erythromycin"),
        ("Clindamycin taken with ice cream", "clindamycin"),
        ("Clindamycin cutaneous infection", "clindamycin"),
        ("Amoxicillin cream", "amoxicillin"),
        ("Clindamycin gel capsule", "clindamycin"),
        ("Gentamicin injection, luer lock", "gentamicin"),
        ("Erythromycin and chloramphenicol eye drops", "erythromycin"),
        ("Erythromycin 250 mg chloramphenicol eye drops", "erythromycin"),
        ("Erythromycin, inhaler", "erythromycin"),
        ("Erythromycin/Chlorsig", "erythromycin"),
        ("Ciprofloxacin ear drops; ciprofloxacin", "ciprofloxacin"),
        ("Ciprofloxacin ear drops and tablets", "ciprofloxacin"),
        ("Chloramphenicol eye drops and antibiotics", "an unnamed antibiotic"),
        ("Tobi IV", "tobramycin"),
        ("Hydrocortisone cream / prednisolone", "corticosteroid:prednisolone"),
    ],
)
def test_a_local_word_does_not_hide_a_systemic_drug(text, drug):
    assert read_as(concept(text)) == [drug]


@pytest.mark.parametrize(
    ("text", "route", "expected"),
    [
        ("Gentamicin", concept("", (SNOMED, "54485002")), []),
        ("Ciprofloxacin", concept("Left ear"), []),
        ("Zorbex", concept("Topical"), []),
        ("Ciprofloxacin", concept("for left ear infection"), ["ciprofloxacin"]),
        ("Ciprofloxacin", concept("nasal gastric tube"), ["ciprofloxacin"]),
        ("Ciprofloxacin tablets", concept("Left ear"), ["ciprofloxacin"]),
        ("Amoxicillin", concept("Both ears"), ["amoxicillin"]),
        ("Clindamycin gel", concept("", (SNOMED, "26643006")), ["clindamycin"]),
        ("Zorbex gel", concept("Oral"), [UNIDENTIFIED]),
    ],
)
def test_a_route_counts_and_a_systemic_one_outweighs_a_local_one(text, route, expected):
    assert read_as(concept(text), route) == expected


@pytest.mark.parametrize(
    ("medicine", "expected"),
    [
        (concept("", (RXNORM, "1656313")), ["cefotaxime"]),
        (concept("", (RXNORM, "42316")), ["immunosuppressant:tacrolimus"]),
        (concept("", (RXNORM, "8640")), ["corticosteroid:prednisone"]),
        (concept("", (RXNORM, "1791839")), ["vasoactive:milrinone"]),
        (concept("", ACETAMINOPHEN), []),
        (concept("", (SNOMED, "27658006")), ["amoxicillin"]),
        (concept("", (SNOMED, "372682005")), []),
        (concept("", (ATC, "J01DD04")), ["ceftriaxone"]),
        (concept("", (ATC, "J01DD17")), ["an unnamed antibiotic"]),
        (concept("Isoniazid", (ATC, "J04AC01")), ["isoniazid"]),
        (concept("Zorbex", (ATC, "L01BA01")), ["immunosuppressant:Zorbex"]),
        (concept("", (ATC, "N02BE01")), []),
        (concept("", ("http://hl7.org/fhir/sid/cvx", "08")), []),
        (concept("", (ATC, "A07AA09")), ["vancomycin"]),
        (concept("", (RXNORM, "0")), [UNIDENTIFIED]),
        (concept("Zorbex", ("urn:local", "7", "Zorbex")), [UNIDENTIFIED]),
        (concept("Zorbex", ACETAMINOPHEN), []),
        (concept("Paracetamol and Zorbex", ACETAMINOPHEN), [UNIDENTIFIED]),
        (concept("Keflex", ACETAMINOPHEN), ["cefalexin"]),
        (concept("Ciprofloxacin", (RXNORM, "2551"), (RXNORM, "848955")), []),  # its otic solution
        (concept("Amoxicillin", (RXNORM, "848955")), ["amoxicillin"]),
        (concept("Ciprofloxacin tablets", (RXNORM, "848955")), ["ciprofloxacin"]),
        (concept("Ciprofloxacin ear drops", (RXNORM, "197511")), ["ciprofloxacin"]),  # its tablet
    ],
)
def test_codes_and_names_are_read_together(medicine, expected):
    assert read_as(medicine) == expected


@pytest.mark.parametrize(
    ("spellings", "expected"),
    [
        (["00093314701", "00093-3147-01", "0093-3147-01", "0093314701", "0093-3147"], ["cefalexin"]),
        (["68180012101", "68180-121-01", "6818012101"], ["cefalexin"]),
        (["10135014301", "10135-143-01", "1013514301"], []),  # ibuprofen
        (["99999999999", "9999999999", "68180", "not a code"], [UNIDENTIFIED]),
    ],
)
def test_an_ndc_is_known_however_it_is_spelt(spellings, expected):
    assert [read_as(concept("", (NDC, code))) for code in spellings] == [expected] * len(spellings)


def test_a_site_can_say_what_its_codes_and_names_mean():
    codes = {"1": "antibiotic:cefuroxime", "2": "drug:corticosteroid", "3": "irrelevant", "4": "ignore", "*": "ignore"}
    terms = Terminology(Site(codes={"urn:local": codes}, answers={"Zorbex": "antibiotic:meropenem"}))

    found = [read_as(concept("Blorp", ("urn:local", code)), terms=terms) for code in "12345"]

    assert found == [["cefuroxime"], ["corticosteroid:Blorp"], [], [], [UNIDENTIFIED]]
    assert read_as(concept("ZORBEX"), terms=terms) == ["meropenem"]
