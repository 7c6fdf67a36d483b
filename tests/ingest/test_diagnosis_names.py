"""What the words of a diagnosis, a procedure or a report's conclusion are taken to say."""

import time

import pytest

from febris.services.ingest.terminology.diagnoses.conclusions import findings_named_in
from febris.services.ingest.terminology.diagnoses.rules import rules
from febris.services.ingest.terminology.diagnoses.words import concept_of, meanings_in, read_words
from febris.services.ingest.terminology.naming import NameHint
from tests.support.hospital import terminology


def read_diagnosis_name(terms, name):
    """The findings that a name resembles. It is irrelevant only if all of it is of things that bear on no model."""
    reading = read_words(name)
    resembles = tuple(dict.fromkeys(each for each in map(concept_of, reading.meanings) if each in terms.concepts))
    return NameHint(is_irrelevant=reading.is_understood and not resembles, resembles=resembles)


@pytest.mark.parametrize(
    "name",
    [
        "Eczema",
        "Asthma, mild intermittent",
        "Viral URTI",
        "Bronchiolitis",
        "RSV positive bronchiolitis",
        "Viral pneumonia",
        "Pneumonia due to respiratory syncytial virus",
        "Enterovirus infection, unspecified site",
        "Hand, foot and mouth disease",
        "Hay fever",
        "Gastro-oesophageal reflux disease",
        "Otitis media with effusion",
        "Oral thrush",
        "Psoriasis",
        "Iron deficiency anaemia",
        "Cow's milk protein allergy",
        "Penicillin allergy",
        "Cerebral palsy",
        "Diabetes insipidus",
        "Fracture of left radius",
        "Peripheral IV insertion",
        "Lumbar puncture",
        "MRSA carrier",
        "Meningococcal vaccination",
        "Diphtheria, tetanus and pertussis vaccination",
        "Screening for diabetes",
        "Family history of bowel cancer",
        "History of pneumonia",
        "Sepsis ruled out",
        "Born at 39 weeks",
    ],
)
def test_ordinary_background_is_irrelevant(name):
    assert read_diagnosis_name(terminology(), name) == NameHint(is_irrelevant=True)


@pytest.mark.parametrize(
    ("name", "concept"),
    [
        ("UTI", "uti"),
        ("Infection of urinary catheter", "uti"),
        ("Urosepsis", "uti"),
        ("Urosepsis", "sepsis"),
        ("?UTI", "uti-possible"),
        ("Personal history, urinary (tract) infection", "uti-history"),
        ("Meningococcaemia", "sepsis"),
        ("Blood poisoning", "sepsis"),
        ("Septic screen", "sepsis"),
        ("Sepsis not ruled out", "sepsis"),
        ("E. coli bacteraemia", "e-coli-sepsis"),
        ("Toxic shock syndrome", "shock"),
        ("Necrotising fasciitis", "bacterial-infection"),
        ("Acute otitis media", "bacterial-infection"),
        ("Infected eczema", "bacterial-infection"),
        ("3 day history of cellulitis", "bacterial-infection"),
        ("History of asthma, now appendicitis", "bacterial-infection"),
        ("History of cellulitis for 3 days", "bacterial-infection"),
        ("Infected viral rash", "bacterial-infection"),
        ("Meningitis on culture", "meningitis"),
        ("Meningococcal contact", "non-viral-meningitis"),
        ("Diabetes education", "diabetes-unspecified"),
        ("Reflux", "reflux"),
        ("Bronchiolitis with pneumonia", "pneumonia"),
        ("Influenza complicated by pneumonia", "pneumonia"),
        ("RSV / pneumonia", "pneumonia"),
        ("Post-viral pneumonia", "pneumonia"),
        ("Chest infection", "pneumonia"),
        ("Meningitis after vaccination", "meningitis"),
        ("PCR confirmed meningitis", "meningitis"),
        ("Pneumococcal meningitis", "non-viral-meningitis"),
        ("HSV encephalitis", "non-viral-meningitis"),
        ("TB contact", "tuberculosis"),
        ("Erythema migrans", "lyme-disease"),
        ("Falciparum malaria", "other-infection"),
        ("Non-blanching rash", "purpura"),
        ("Bell's palsy", "focal-neurology"),
        ("Papilloedema", "focal-neurology"),
        ("Unresponsive", "coma"),
        ("Status epilepticus", "seizure"),
        ("History of fever", "fever"),
        ("VUR grade 3", "reflux"),
        ("Reflux, vesico-ureteric", "reflux"),
        ("PUV", "kidney-damage"),
        ("Duplex left kidney", "kidney-damage"),
        ("ESRD", "dialysis"),
        ("T2DM", "type-2-diabetes"),
        ("Diabetes mellitus, type II", "type-2-diabetes"),
        ("VP shunt", "csf-shunt"),
        ("ALL", "chronic-malignancy"),
        ("High risk neuroblastoma", "chronic-malignancy"),
        ("Febrile neutropaenia", "neutropenia"),
        ("No spleen", "immunosuppression"),
        ("Sickle cell disease", "immunosuppression"),
        ("s/p liver transplant", "transplant"),
        ("Craniotomy", "neurosurgery"),
        ("ex-26 weeker", "prematurity"),
    ],
)
def test_a_name_resembles_its_concept(name, concept):
    naming = read_diagnosis_name(terminology(), name)

    assert concept in naming.resembles
    assert not naming.is_irrelevant


@pytest.mark.parametrize(
    "name",
    ["", "Kikuchi disease", "Asthma and Kikuchi disease", "Eczema, сепсис", "Severe", "Positive culture", "No pulse"],
)
def test_a_word_that_is_not_recognised_lifts_nothing(name):
    assert read_diagnosis_name(terminology(), name) == NameHint()


@pytest.mark.parametrize(
    ("name", "concepts"),
    [
        ("E. coli UTI", ("uti",)),
        ("Streptococcal pneumonia", ("pneumonia",)),
        ("Type 1 diabetes", ("other-diabetes",)),
        ("Diabetes", ("diabetes-unspecified",)),
        ("Frank haematuria", ("haematuria",)),
        ("Haematuria", ("haematuria-unspecified",)),
        ("Acute cystitis without hematuria", ("uti",)),
    ],
)
def test_an_exact_concept_leaves_out_the_vaguer_one(name, concepts):
    assert read_diagnosis_name(terminology(), name).resembles == concepts


@pytest.mark.parametrize(
    ("name", "weeks"),
    [
        ("ex-26 weeker", "26-26"),
        ("Born at 31+4 weeks", "31-31"),
        ("Preterm infant, 28-31 weeks", "28-31"),
        ("Prematurity, less than 28 weeks", "22-27"),
        ("ex 29/40", "29-29"),
    ],
)
def test_words_give_the_weeks_of_gestation(name, weeks):
    assert meanings_in(name) == ("prematurity", f"gestation:{weeks}")


@pytest.mark.parametrize(
    "name", ["28 weeks gestation of pregnancy", "Baby, 26 weeks old", "Term infant born at 40 weeks"]
)
def test_other_weeks_are_not_prematurity(name):
    assert set(meanings_in(name)) <= {"resembles:pregnancy"}


@pytest.mark.parametrize(
    "prose",
    [
        "No focal consolidation.",
        "Normal kidneys, no hydronephrosis",
        "No effusion, consolidation or pneumothorax.",
        "No evidence of pneumonia or\nconsolidation.",
        "Lungs are clear without focal consolidation.",
        "Hydronephrosis is not seen.",
    ],
)
def test_a_conclusion_that_denies_a_finding_does_not_name_it(prose):
    assert findings_named_in(terminology(), prose) == ()


@pytest.mark.parametrize(
    ("prose", "concept"),
    [
        ("Right lower lobe consolidation.", "pneumonia"),
        ("No effusion. Patchy consolidation at the left base.", "pneumonia"),
        ("No effusion, right basal consolidation or collapse.", "pneumonia"),
        ("No pneumothorax\nRight lower lobe consolidation", "pneumonia"),
        ("No change in the consolidation.", "pneumonia"),
        ("Pneumonia cannot be excluded.", "pneumonia"),
        ("Pneumonia is not excluded.", "pneumonia"),
        ("No stones, but left hydronephrosis.", "kidney-damage"),
        ("No hydronephrosis. Scarring of the left kidney.", "kidney-damage"),
        ("Grade 3 reflux on the left.", "reflux"),
    ],
)
def test_a_denial_reaches_no_further_than_its_clause(prose, concept):
    assert concept in findings_named_in(terminology(), prose)


def test_every_rule_means_a_known_finding():
    meant = {concept_of(meaning) for each in rules().set_off_by.values() for rule in each for meaning in rule.means}

    assert {terminology().concepts[concept].type for concept in meant} == {"finding"}


@pytest.mark.parametrize("piece", ["no ", "no a, ", "renal infection ", "abscess excluded ", "26 - ", "a", "ex-", " "])
@pytest.mark.usefixtures("no_collections")
def test_long_text_is_read_in_linear_time(piece):
    started = time.process_time()

    findings_named_in(terminology(), piece * (100_000 // len(piece)))

    assert time.process_time() - started < 3
