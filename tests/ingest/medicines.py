"""Medicines for the tests to read, and a short form for what is made of them."""

from tests.ingest.reading import SUBJECT, facts

RXNORM = "http://www.nlm.nih.gov/research/umls/rxnorm"
NDC = "http://hl7.org/fhir/sid/ndc"
ATC = "http://www.whocc.no/atc"
SNOMED = "http://snomed.info/sct"

UNIDENTIFIED = "medicine"


def concept(text="", *codings):
    """Each coding is a system and a code, and perhaps a display."""
    return {"text": text, "coding": [dict(zip(("system", "code", "display"), each, strict=False)) for each in codings]}


def use(resource_type, medicine=None, **fields):
    named = {"medicationCodeableConcept": medicine} if medicine else {}
    return {"resourceType": resource_type, "id": "m", "status": "completed"} | SUBJECT | named | fields


def read_as(medicine, route=None, terms=None):
    """The sorted names of a dose's antibiotics, `class:name` for its other drugs, and UNIDENTIFIED for any doubt."""
    dose = use("MedicationAdministration", medicine, dosage={"route": route or {}})
    found = [fact for fact in facts(dose, terms=terms) if fact.concept]
    return sorted(
        UNIDENTIFIED if fact.concept == "medicine" else fact.answer or f"{fact.concept}:{fact.name}" for fact in found
    )
