"""A look at FHIR that is not stored: the orders and the patient in a CDS Hooks call."""

from collections.abc import Collection
from typing import Any

import msgspec

from services.ingest.fhir.body import Entry
from services.ingest.fhir.records import read_entries
from services.ingest.terminology.terms import Terminology
from shared.chart.facts import Record


def _records(resources: list[dict[str, Any]], terms: Terminology) -> list[Record]:
    entries = [Entry("", 0, str(each.get("resourceType")), msgspec.json.encode(each)) for each in resources]
    return read_entries(entries, terms, 0.0).records


def orders_antibiotic(drafts: list[dict[str, Any]], selected: Collection[str], terms: Terminology) -> bool:
    """Of the selected orders, or of any where none is. Each is read as if it had been signed."""
    orders = [each for each in drafts if each.get("resourceType") in ("MedicationRequest", "Medication")]
    records = _records([each | {"status": "active", "intent": "order"} for each in orders], terms)
    products = {fact.source for record in records for fact in record.facts if fact.concept == "product" and fact.answer}
    chosen = (record for record in records if not selected or any(key.endswith(record.key) for key in selected))
    facts = (fact for record in chosen if record.key.startswith("MedicationRequest/") for fact in record.facts)
    return any(fact.concept == "antibiotic" or not products.isdisjoint(fact.parts) for fact in facts)


def patient_in(resource: dict[str, Any], terms: Terminology) -> Record | None:
    return next(iter(_records([resource], terms)), None) if resource.get("resourceType") == "Patient" else None
