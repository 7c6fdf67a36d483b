"""This module reads a Medication, and its orders, supplies, doses and statements.

Each gives one fact for every antibiotic in it, and one for every drug of another class that a model reads. A medicine
that is unidentified, or is known only through what it refers to, gives a fact of the concept `medicine`. All are copies
of a `base` fact, which has the resource's times and status.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from febris.services.ingest.fhir.allergies import allergies_in_notes
from febris.services.ingest.fhir.care import indications, rank_of_progress
from febris.services.ingest.fhir.codings import coded_or_worded_answer, codes_of, name_of
from febris.services.ingest.fhir.datatypes import Codeable, Coding
from febris.services.ingest.fhir.diagnoses import diagnoses_in
from febris.services.ingest.fhir.dosing import (
    HALTS,
    categories_of,
    dosing_of,
    end_after,
    is_as_needed,
    says_not_taken,
    seconds_in,
    systemic_route,
)
from febris.services.ingest.fhir.drugs import DrugIdentity, coded_route, identify, route_of, route_of_all
from febris.services.ingest.fhir.flaws import unknown_drug
from febris.services.ingest.fhir.mentions import statements_of
from febris.services.ingest.fhir.reader import EntryReader, ResourceFacts
from febris.services.ingest.fhir.resources import (
    Dosage,
    Medication,
    MedicationAdministration,
    MedicationDispense,
    MedicationRequest,
    MedicationStatement,
    Medicine,
)
from febris.services.ingest.terminology.drugs.names import ANTIBIOTIC
from febris.services.ingest.terminology.drugs.words import Route
from febris.shared.chart.facts import UNKNOWN_DIAGNOSIS, Dosing, Fact, Kind, Rank, Status
from febris.shared.clinical.treatment import MEDICINE_CONCEPTS, OMISSION


def _drug_facts(base: Fact, identity: DrugIdentity, antibiotic_concept: str) -> list[Fact]:
    facts = []
    for drug in identity.drugs:
        if drug.concept == ANTIBIOTIC:
            facts.append(replace(base, concept=antibiotic_concept, answer=drug.name, name=drug.name))
        else:
            facts.append(replace(base, concept=drug.concept, name=drug.name or identity.sent_name))
    return facts


def _unidentified_facts(base: Fact, identity: DrugIdentity, concept: str, parts: tuple[str, ...]) -> list[Fact]:
    """Return facts for what is not identified here. One with `parts` is settled later by what they prove to be."""
    question = replace(base, concept=concept, name=identity.sent_name)
    facts = [replace(question, parts=parts)] if parts else []
    if identity.has_unknown_addition or not (identity.is_known or parts):
        facts.append(question)
    return facts


def read_product(medication: Medication, reader: EntryReader) -> ResourceFacts:
    """Give a Medication's drugs, for the orders and doses that refer to it."""
    identifiers = (Coding(found.system, found.value) for found in medication.identifier)
    whole = Codeable((*medication.code.coding, *identifiers), medication.code.text)
    active = [ingredient for ingredient in medication.ingredient if ingredient.is_active]
    named = tuple(ingredient.item_codeable_concept for ingredient in active if ingredient.item_reference is None)
    parts = reader.refer_all([ingredient.item_reference for ingredient in active], "Medication")
    if len(named) + len(parts) < len(active):  # a reference that leads nowhere
        named += (Codeable(),)
    identity = identify(reader.terms, whole, named, route_of(reader.terms, medication.form))
    if identity.has_unknown_addition or not (identity.is_known or parts):
        reader.unknown.append(unknown_drug(reader.terms, whole, identity.sent_name, reader.type))
    base = Fact(reader.source, Kind.PRODUCT, codes=codes_of(medication.code))
    facts = _unidentified_facts(base, identity, "product", parts) + _drug_facts(base, identity, "product")
    if facts and (route := systemic_route(reader.terms, [medication.form], [whole])):
        facts = [replace(fact, route=route) for fact in facts]
    return ResourceFacts(
        facts or [base], Rank.RETRACTED if medication.status.lower() == "entered-in-error" else Rank.FINAL
    )


def _described(medicine: Medicine) -> Codeable:
    """Return all that a use says of its medicine itself, with the display of its reference to a product."""
    described = medicine.medication_codeable_concept
    if medicine.medication_reference and medicine.medication_reference.display:
        shown = Coding(display=medicine.medication_reference.display)
        described = Codeable((*described.coding, shown), described.text)
    return described


def _identity_of(medicine: Medicine, dosages: Sequence[Dosage], reader: EntryReader) -> DrugIdentity:
    route = route_of_all([route_of(reader.terms, dosage.route) for dosage in dosages])
    return identify(reader.terms, _described(medicine), (), route)


def _facts_of_use(
    medicine: Medicine, base: Fact, dosages: Sequence[Dosage], orders: tuple[str, ...], reader: EntryReader
) -> list[Fact]:
    """Return the drug facts of an order, supply, dose or statement. `orders` name the drug where nothing else does."""
    identity = _identity_of(medicine, dosages, reader)
    products = reader.refer_all([medicine.medication_reference], "Medication")
    is_antibiotic = any(drug.concept == ANTIBIOTIC for drug in identity.drugs)
    # The product's form is not at hand to outweigh a local word, so only a coded route settles it.
    is_local = (
        identity.is_known and route_of_all([coded_route(reader.terms, each.route) for each in dosages]) is Route.LOCAL
    )
    parts: tuple[str, ...] = ()
    if products and not (is_local or (is_antibiotic and identity.is_known)):
        parts = products
    elif not identity.is_known:
        parts = orders
    if identity.has_unknown_addition or not (identity.is_known or parts):
        reader.unknown.append(unknown_drug(reader.terms, _described(medicine), identity.sent_name, reader.type))
    facts = _drug_facts(base, identity, ANTIBIOTIC) + _unidentified_facts(base, identity, "medicine", parts)
    if products and not parts:
        facts.append(replace(base, codes=(), parts=products))  # a trained model reads the product's codes
    if base.kind is not Kind.DOSE and dosages and all(is_as_needed(dosage) for dosage in dosages):
        facts = _without_standby_vasoactives(facts, base)
    return facts or [base]


def _without_standby_vasoactives(facts: Sequence[Fact], base: Fact) -> list[Fact]:
    """Turn vasoactive drugs that are only kept ready into products, for a dose that refers to them.

    Adrenaline that is ordered as needed is no sign of shock.
    """
    standby = [Fact(base.source, Kind.PRODUCT, f.concept, name=f.name) for f in facts if f.concept == "vasoactive"]
    others = [fact for fact in facts if fact.concept != "vasoactive"]
    return (others or [base]) + standby


def _base_fact(medicine: Medicine, kind: Kind, rank: Rank, starts: Sequence[str], reader: EntryReader) -> Fact:
    time, uncertainty = reader.span(*starts)
    return Fact(
        reader.source,
        kind,
        time=time,
        uncertainty=uncertainty,
        status=Status.ACTIVE if rank is Rank.PRELIMINARY else Status.FINAL,
        codes=codes_of(medicine.medication_codeable_concept),
        encounter=reader.refer(medicine.encounter or medicine.context, "Encounter"),
    )


def _drugs_in_notes(medicine: Medicine, base: Fact, own: set[str], reader: EntryReader) -> list[Fact]:
    """Return an unidentified medicine for each other drug that a note names. It may have been given at any time."""
    if not (said := statements_of(medicine, reader.terms)):
        return []
    others = {drug.name for drug in identify(reader.terms, Codeable(text=said), (), Route.SYSTEMIC).drugs} - own
    noted = replace(base, kind=Kind.STATEMENT, concept="medicine", time=None, noted=base.noted or base.time, codes=())
    return [replace(noted, name=f"{name}, in its note") for name in sorted(others)]


def _with_dosing(
    facts: list[Fact], medicine: Medicine, dosages: Sequence[Dosage], dosing: Dosing, reader: EntryReader
) -> list[Fact]:
    """Say how each antibiotic or unidentified medicine is taken. Its stated route outweighs its product's name."""
    if all(fact.concept not in MEDICINE_CONCEPTS for fact in facts):
        return facts
    routes, texts = [dosage.route for dosage in dosages], [Codeable(text=dosage.text) for dosage in dosages]
    route = systemic_route(reader.terms, routes, texts, [_described(medicine)], categories_of(medicine))
    halt = HALTS.get(medicine.status.lower())
    return [
        replace(fact, halt=halt, route=route, dosing=dosing) if fact.concept in MEDICINE_CONCEPTS else fact
        for fact in facts
    ]


def _stated_reasons(medicine: Medicine, base: Fact, reader: EntryReader) -> list[Fact]:
    """Return an `indication` for each finding that a reason names, or one with no answer if it names none."""
    reason = Fact(base.source, Kind.INDICATION, "indication", base.time, base.uncertainty, encounter=base.encounter)
    facts = []
    for coded in filter(name_of, medicine.reason_code):
        values = diagnoses_in(reader.terms, coded)
        named = [value.answer if value.concept == UNKNOWN_DIAGNOSIS else value.concept for value in values]
        facts += [replace(reason, answer=concept, name=name_of(coded)) for concept in named or [None]]
    return facts


def _omissions(facts: Sequence[Fact], time: float | None = None, uncertainty: float = 0.0) -> list[Fact]:
    """Return a fact that each antibiotic among these was not taken. It has no codes, lest a model count it as a use."""
    return [
        replace(fact, kind=Kind.OMISSION, concept=OMISSION, time=time, uncertainty=uncertainty, end=None, codes=())
        for fact in facts
        if fact.concept in MEDICINE_CONCEPTS and (fact.answer or fact.parts)
    ]


def _omissions_in_words(facts: Sequence[Fact], base: Fact, dosing: Dosing) -> list[Fact]:
    """Return the omissions that a use's own words tell of. An order's words are about that order alone."""
    if base.kind is Kind.DOSE:
        return _omissions(facts, base.time, base.uncertainty)
    about = Dosing(orders=dosing.orders or (base.source,))
    return [replace(omission, dosing=about) for omission in _omissions(facts)]


def _as_omitted(use: ResourceFacts, time: float | None, uncertainty: float) -> ResourceFacts:
    """Return what is left of a use that never took place. It corrects any version which says that it did."""
    if omissions := _omissions(use.facts, time, uncertainty):
        allergies = [fact for fact in use.facts if fact.kind is Kind.ALLERGY]
        use.facts, use.rank = omissions + allergies, Rank.CORRECTED
    else:
        use.rank = Rank.RETRACTED
    return use


def _read_use(
    medicine: Medicine,
    base: Fact,
    rank: Rank,
    dosages: Sequence[Dosage],
    dosing: Dosing,
    reader: EntryReader,
) -> ResourceFacts:
    if rank is Rank.REGISTERED:
        facts = [replace(base, codes=())]
    else:
        facts = _facts_of_use(medicine, base, dosages, dosing.orders, reader)
        facts = _with_dosing(facts, medicine, dosages, dosing, reader)
        instructions = [dosage.text for dosage in dosages]
        if any(map(says_not_taken, (*instructions, *(note.text for note in medicine.note)))):
            facts += _omissions_in_words(facts, base, dosing)
        if any(fact.concept in MEDICINE_CONCEPTS for fact in facts):
            facts += _stated_reasons(medicine, base, reader)
        facts += allergies_in_notes(medicine, reader, *instructions)
        facts += _drugs_in_notes(medicine, base, {fact.name for fact in facts}, reader)
        if base.kind is Kind.PRESCRIPTION:
            facts += indications(medicine, base, reader)
    code = reader.refer(medicine.medication_reference, "Medication") or next(iter(base.codes), "")
    time = base.time if base.kind in (Kind.DOSE, Kind.DISPENSE) else base.noted
    return ResourceFacts(facts, rank, time, code=code, began=base.time)


def _with_duration(fact: Fact, seconds: float | None) -> Fact:
    return fact if fact.end is not None else replace(fact, end=end_after(fact, seconds))


def _supply_of(order: MedicationRequest) -> float | None:
    """Return for how many seconds an order's supply lasts, with its repeats."""
    supply = seconds_in(order.dispense_request.expected_supply_duration)
    return supply and supply * (1 + max(order.dispense_request.number_of_repeats_allowed, 0))


def _length_of_course(order: MedicationRequest, rank: Rank) -> float | None:
    """Return in seconds the longer of an order's instructions, one after another, and its supply with repeats."""
    steps = [seconds_in(dosage.timing.repeat.bounds_duration) for dosage in order.dosage_instruction]
    lengths = [sum(filter(None, steps))] if steps and all(steps) else []
    # While an order is active it may be repeated, so only a closed one ends with its supply.
    if rank is Rank.FINAL and (supply := _supply_of(order)):
        lengths.append(supply)
    return max(lengths, default=None)


def read_prescription(order: MedicationRequest, reader: EntryReader) -> ResourceFacts:
    """Give a MedicationRequest's drugs and reasons. One that is only reported counts as a statement."""
    rank = Rank.REGISTERED if order.do_not_perform else rank_of_progress(order.status, order.intent)
    periods = [dosage.timing.repeat.bounds_period for dosage in order.dosage_instruction]
    kind = Kind.STATEMENT if order.reported_boolean else Kind.PRESCRIPTION
    base = _base_fact(order, kind, rank, [*(period.start for period in periods), order.authored_on], reader)
    base = replace(base, end=reader.end(periods[-1].end) if periods else None, noted=reader.time(order.authored_on))
    dosing = dosing_of(reader.terms, order, base, order.dosage_instruction, _supply_of(order))
    base = _with_duration(base, _length_of_course(order, rank))
    return _read_use(order, base, rank, order.dosage_instruction, dosing, reader)


def read_dispense(dispense: MedicationDispense, reader: EntryReader) -> ResourceFacts:
    """Give a MedicationDispense's drugs, lasting for the days that were supplied."""
    rank = rank_of_progress(dispense.status)
    base = _base_fact(dispense, Kind.DISPENSE, rank, [dispense.when_handed_over, dispense.when_prepared], reader)
    supply = seconds_in(dispense.days_supply, usual_unit="d")
    orders = reader.refer_all(dispense.authorizing_prescription, "MedicationRequest")
    dosing = dosing_of(reader.terms, dispense, base, dispense.dosage_instruction, supply, orders)
    use = _read_use(dispense, _with_duration(base, supply), rank, dispense.dosage_instruction, dosing, reader)
    return _as_omitted(use, base.time, base.uncertainty) if dispense.status.lower() == "declined" else use


def _was_withheld(reader: EntryReader, method: Codeable) -> bool:
    """Say whether a dose's `method` marks it as not given, as some EHRs do in place of its status."""
    in_words = Codeable(method.coding, " ".join([method.text, *(coding.code for coding in method.coding)]).strip())
    return coded_or_worded_answer(reader.terms, "dose", in_words) == "not-given"


def read_dose(dose: MedicationAdministration, reader: EntryReader) -> ResourceFacts:
    """Give a MedicationAdministration's drugs. A dose that was not given is only an omission."""
    rank = rank_of_progress(dose.status)
    is_withheld = rank is not Rank.RETRACTED and _was_withheld(reader, dose.dosage.method)
    base = _base_fact(dose, Kind.DOSE, rank, [dose.effective_date_time, dose.effective_period.start], reader)
    if dose.effective_period.end:
        base = replace(base, end=reader.end(dose.effective_period.end))
    dosing = dosing_of(reader.terms, dose, base, (), orders=reader.refer_all([dose.request], "MedicationRequest"))
    use = _read_use(dose, base, rank, [dose.dosage], dosing, reader)
    return _as_omitted(use, base.time, base.uncertainty) if is_withheld or dose.status.lower() == "not-done" else use


def read_statement(statement: MedicationStatement, reader: EntryReader) -> ResourceFacts:
    """Give a MedicationStatement's drugs, as in a list of home medicines."""
    # A list of home medicines seldom gives a status. One that does not say that it has ended is being taken.
    rank = Rank.PRELIMINARY if statement.status in ("", "unknown") else rank_of_progress(statement.status)
    period = statement.effective_period
    base = _base_fact(statement, Kind.STATEMENT, rank, [statement.effective_date_time, period.start], reader)
    base = replace(base, end=reader.end(period.end), noted=reader.time(statement.date_asserted))
    dosing = dosing_of(reader.terms, statement, base, statement.dosage)
    use = _read_use(statement, base, rank, statement.dosage, dosing, reader)
    if statement.status.lower() == "not-taken":
        return _as_omitted(use, *reader.span(period.end, statement.date_asserted, statement.effective_date_time))
    if statement.status.lower() in HALTS:
        use.facts += _omissions(use.facts, *reader.span(period.end, statement.date_asserted))
    return use
