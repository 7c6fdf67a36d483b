import pytest

from febris.shared.chart.facts import Kind
from febris.shared.chart.time import DAY, iso
from tests.ingest.medicines import RXNORM, SNOMED, concept, use
from tests.ingest.reading import facts, only_fact, read
from tests.support.hospital import ARRIVAL

PRODUCT = {"reference": "Medication/product"}


def product(code=None, *ingredients, **fields):
    listed = [each if "isActive" in each else {"itemCodeableConcept": each} for each in ingredients]
    return {"resourceType": "Medication", "id": "product", "code": code or {}, "ingredient": listed} | fields


def summary(resource):
    return [(fact.concept, fact.name, fact.parts) for fact in facts(resource) if fact.concept]


def test_a_dispense_lasts_from_its_handing_over_for_its_supply():
    times = {"whenPrepared": iso(ARRIVAL - DAY), "whenHandedOver": iso(ARRIVAL)}

    fact = only_fact(use("MedicationDispense", concept("Keflex"), daysSupply={"value": 10}, **times))

    assert (fact.kind, fact.concept, fact.answer, fact.name) == (Kind.DISPENSE, "antibiotic", "cefalexin", "cefalexin")
    assert (fact.time, fact.end) == (ARRIVAL, ARRIVAL + 10 * DAY)


def test_a_dispense_with_no_handing_over_dates_from_its_preparation():
    supply = {"value": 2, "unit": "Weeks"}

    fact = only_fact(use("MedicationDispense", concept("Keflex"), whenPrepared=iso(ARRIVAL), daysSupply=supply))

    assert (fact.time, fact.end) == (ARRIVAL, ARRIVAL + 14 * DAY)


@pytest.mark.parametrize(
    ("status", "retracted"),
    [("cancelled", True), ("entered-in-error", True), ("stopped", False), ("unknown", False)],
)
def test_a_dispense_that_never_took_place_is_retracted(status, retracted):
    (record,) = read(use("MedicationDispense", concept("Keflex"), status=status)).records

    assert record.retracted is retracted


@pytest.mark.parametrize(
    "resource",
    [
        use("MedicationDispense", authorizingPrescription=[{"reference": "MedicationRequest/order"}]),
        use("MedicationAdministration", request={"reference": "MedicationRequest/order"}),
    ],
)
def test_a_use_that_names_no_drug_is_known_only_through_its_order(resource):
    assert summary(resource) == [("medicine", "", ("MedicationRequest/order",))]


def test_an_order_cannot_vouch_for_what_was_added_to_a_dose():
    dose = use("MedicationAdministration", concept("Saline + Zorbex"), request={"reference": "MedicationRequest/order"})

    assert ("medicine", "Saline + Zorbex", ()) in summary(dose)


def test_a_harmless_name_is_still_checked_through_the_product():
    order = use("MedicationRequest", medicationReference=PRODUCT | {"display": "Sodium chloride 0.9%"})

    assert summary(order) == [("medicine", "Sodium chloride 0.9%", ("Medication/product",))]


@pytest.mark.parametrize(
    ("route", "expected"),
    [(concept("Both ears"), [("medicine", "", ("Medication/product",))]), (concept("", (SNOMED, "6064005")), [])],
)
def test_only_a_coded_route_makes_an_unseen_product_local(route, expected):
    order = use("MedicationRequest", medicationReference=PRODUCT, dosageInstruction=[{"route": route}])

    assert summary(order) == expected


def test_an_order_is_local_only_if_each_instruction_is():
    order = use("MedicationRequest", concept("Gentamicin"), dosageInstruction=[{"route": concept("Topical")}, {}])

    assert only_fact(order).answer == "gentamicin"


@pytest.mark.parametrize(
    ("resource", "expected"),
    [
        (product(concept("Zorbex")), [("product", None, "Zorbex")]),
        (product(concept("Zorbex"), concept("Paracetamol")), []),
        (product(concept("Zorbex"), concept("Sodium chloride 0.9%")), [("product", None, "Zorbex")]),
        (product(None, concept("Sodium chloride 0.9%")), []),
        (product(concept("IV fluids"), concept("Saline"), concept("Zorbex")), [("product", None, "Zorbex")]),
        (product(concept("Panadol"), {"itemCodeableConcept": concept("Zorbex"), "isActive": False}), []),
        (product(concept("Gentamicin"), form=concept("Ointment")), []),
        (product(concept("Gentamicin eye drops"), concept("", (RXNORM, "1596450"))), []),
        (
            product(None, concept("Amoxicillin"), concept("Clavulanate"), concept("Dexamethasone")),
            [("product", "co-amoxiclav", "co-amoxiclav"), ("corticosteroid", None, "dexamethasone")],
        ),
    ],
)
def test_a_product_is_known_by_its_code_form_and_ingredients(resource, expected):
    assert [(fact.concept, fact.answer, fact.name) for fact in facts(resource) if fact.concept] == expected


@pytest.mark.parametrize(
    ("drug", "expected"),
    [
        # It is kept as a product, so that a dose that only refers to this order still counts.
        ("Adrenaline", (Kind.PRODUCT, "vasoactive")),
        ("Anakinra", (Kind.PRESCRIPTION, "immunosuppressant")),
        ("Prednisolone", (Kind.PRESCRIPTION, "corticosteroid")),
    ],
)
def test_an_as_needed_order_counts_unless_it_is_vasoactive(drug, expected):
    order = use("MedicationRequest", concept(drug), dosageInstruction=[{"asNeededBoolean": True}])

    assert [(fact.kind, fact.concept) for fact in facts(order) if fact.concept] == [expected]


def for_days(days):
    return {"timing": {"repeat": {"boundsDuration": {"value": days, "code": "d"}}}}


def supply(days, **fields):
    return {"dispenseRequest": {"expectedSupplyDuration": {"value": days, "unit": "days"}} | fields}


@pytest.mark.parametrize(
    ("fields", "days"),
    [
        (supply(30), 30),
        (supply(30, numberOfRepeatsAllowed=2), 90),
        (supply(30) | {"status": "active"}, None),
        (supply(-1), None),
        ({"dosageInstruction": [for_days(7), for_days(21)]}, 28),
        ({"dosageInstruction": [for_days(7), {}]}, None),
        ({"dosageInstruction": [for_days(7)]} | supply(30), 30),
    ],
)
def test_the_length_of_an_order_reaches_each_of_its_facts(fields, days):
    drugs = concept("Bactrim, prednisolone, tacrolimus and Zorbex")

    found = facts(use("MedicationRequest", drugs, authoredOn=iso(ARRIVAL), **fields))

    assert [fact.end for fact in found] == [days and ARRIVAL + days * DAY] * 4


def test_the_capability_statement_lists_dispenses(served):
    (rest,) = served.client.get("/fhir/metadata").json()["rest"]

    assert "MedicationDispense" in [resource["type"] for resource in rest["resource"]]
