"""Medication, and its orders, doses and statements. Is it an antibiotic, vasoactive or an immunosuppressant?"""

from collections.abc import Sequence

from msgspec.structs import replace

from services.ingest.fhir.care import indications, progress
from services.ingest.fhir.reader import Reader, Stated, codes_of, remembered
from services.ingest.fhir.resources import (
    Codeable,
    Coding,
    Dosage,
    Medication,
    MedicationAdministration,
    MedicationRequest,
    MedicationStatement,
    Medicine,
)
from shared.chart.facts import Fact, Kind, Rank, Status
from shared.chart.time import DAY

NO_ANTIBIOTIC = ""

_DAYS = {"d": 1, "day": 1, "days": 1, "wk": 7, "week": 7, "weeks": 7, "mo": 30}


def _named(reader: Reader, product: Codeable) -> Codeable:
    local = reader.terms.site.drug_name_systems
    names = product.texts + [coding.code for coding in product.coding if coding.system in local]
    return Codeable(product.coding, " ; ".join(names))


def _is_local(reader: Reader, *described: Codeable) -> bool:
    return reader.answer("route", *described, worded=True) == "local"


def _class_of(reader: Reader, product: Codeable, form: Codeable | None = None) -> str | None:
    named = _named(reader, product)
    listed = reader.answer("drug", named, worded=True)
    return None if listed == "harmless" or _is_local(reader, named, form or Codeable()) else listed


def _identify(reader: Reader, product: Codeable, *, form: Codeable | None = None) -> str | None:
    """The antibiotic's name; NO_ANTIBIOTIC for any other medicine; None where neither codes nor words tell."""
    named = _named(reader, product)
    if _is_local(reader, named, form or Codeable()):
        return NO_ANTIBIOTIC
    found = {term.answer for term in reader.meanings(product) if term.family == "antibiotic"}
    found.update(reader.terms.worded("antibiotic", named.text[:2000]))
    if found:
        return next(name for name in reader.terms.answers("antibiotic") if name in found)
    return NO_ANTIBIOTIC if named.text or reader.meanings(product) else None


def read_product(medication: Medication, reader: Reader) -> Stated:
    codings = [*medication.code.coding, *(Coding(found.system, found.value) for found in medication.identifier)]
    texts = [medication.code.text]
    for ingredient in medication.ingredient:
        codings += ingredient.item_codeable_concept.coding
        texts.append(ingredient.item_codeable_concept.text)
    whole = Codeable(tuple(codings), " ; ".join(filter(None, texts)))
    name = _identify(reader, whole, form=medication.form)
    parts = reader.refer_all([ingredient.item_reference for ingredient in medication.ingredient], "Medication")
    if name is None and not parts:
        reader.note_unknown(medication.code)
    local = _is_local(reader, medication.code, medication.form)
    concept = None if name == NO_ANTIBIOTIC and (local or not parts) else "product"
    fact = Fact(reader.source, Kind.PRODUCT, concept, codes=codes_of(medication.code), answer=name or None, parts=parts)
    listed = _class_of(reader, whole, medication.form)
    facts = [fact, Fact(reader.source, Kind.PRODUCT, listed)] if listed else [fact]
    return Stated(facts, Rank.RETRACTED if medication.status.lower() == "entered-in-error" else Rank.FINAL)


@remembered
def _drug(
    reader: Reader, coded: Codeable, shown: str, has_product: bool, *routes: Codeable
) -> tuple[str | None, str | None, tuple[str, ...]]:
    """What `_identify` says of it, any other class that it is in, and its codes."""
    name, display = _identify(reader, coded), Codeable(text=shown)
    if name is None and shown:
        displayed = _identify(reader, display)
        name = (displayed or None) if has_product else displayed  # the product may know a brand's ingredients
    if routes and all(_is_local(reader, route) for route in routes):
        return NO_ANTIBIOTIC, None, codes_of(coded)
    return name, _class_of(reader, coded) or _class_of(reader, display), codes_of(coded)


def _use(
    medicine: Medicine,
    reader: Reader,
    kind: Kind,
    rank: Rank,
    dosages: Sequence[Dosage],
    starts: Sequence[str],
    end: str,
    noted: str = "",
    order: str | None = None,
) -> Stated:
    coded = medicine.medication_codeable_concept
    product = reader.refer(medicine.medication_reference, "Medication")
    shown = medicine.medication_reference.display if medicine.medication_reference else ""
    name, listed, codes = _drug(reader, coded, shown, bool(product), *[dosage.route for dosage in dosages])
    if rank is Rank.REGISTERED:
        name, listed, codes = NO_ANTIBIOTIC, None, ()
    parts = (target,) if name is None and (target := product or order) else ()
    if name is None and not parts:
        reader.note_unknown(coded)
    time, slack = reader.span(*starts)
    fact = Fact(
        reader.source,
        kind,
        "antibiotic" if name else "medicine" if name is None else None,
        time,
        slack,
        end=reader.end(end) if end else None,
        noted=reader.time(noted) if noted else None,
        status=Status.ACTIVE if rank is Rank.PRELIMINARY else Status.FINAL,
        codes=codes,
        answer=name or None,
        encounter=reader.refer(medicine.encounter or medicine.context, "Encounter"),
        parts=parts,
    )
    reasons = indications(medicine, fact, reader) if kind is Kind.PRESCRIPTION and rank is not Rank.REGISTERED else []
    facts = [fact, *reasons]
    if listed and not any(dosage.as_needed_boolean or dosage.as_needed_codeable_concept for dosage in dosages):
        facts.append(replace(fact, concept=listed, answer=None, parts=()))
    if product and not parts and rank is not Rank.REGISTERED:
        facts.append(replace(fact, concept=None, codes=(), parts=(product,)))  # for the product's codes
    code = product or next(iter(fact.codes), "")
    return Stated(facts, rank, time if kind is Kind.DOSE else fact.noted, code=code, began=time)


def read_prescription(order: MedicationRequest, reader: Reader) -> Stated:
    rank = Rank.REGISTERED if order.do_not_perform else progress(order.status, order.intent)
    dosages = order.dosage_instruction
    periods = [dosage.timing.repeat.bounds_period for dosage in dosages]
    starts = [*(period.start for period in periods), order.authored_on]
    kind = Kind.STATEMENT if order.reported_boolean else Kind.PRESCRIPTION
    stated = _use(order, reader, kind, rank, dosages, starts, periods[-1].end if periods else "", order.authored_on)
    fact, supply = stated.facts[0], order.dispense_request.expected_supply_duration
    days = _DAYS.get((supply.code or supply.unit).lower())
    # While an order is active it may be repeated, so only a closed one ends with its supply.
    if days and isinstance(supply.value, float) and fact.time is not None and fact.end is None and rank is Rank.FINAL:
        stated.facts[0] = replace(fact, end=fact.time + supply.value * days * DAY)
    return stated


@remembered
def _was_withheld(reader: Reader, method: Codeable) -> bool:
    in_words = Codeable(method.coding, " ".join([method.text, *(coding.code for coding in method.coding)]).strip())
    return reader.answer("dose", in_words, worded=True) == "not-given"


def read_dose(dose: MedicationAdministration, reader: Reader) -> Stated:
    rank = Rank.RETRACTED if _was_withheld(reader, dose.dosage.method) else progress(dose.status)
    starts, order = (
        (dose.effective_date_time, dose.effective_period.start),
        reader.refer(dose.request, "MedicationRequest"),
    )
    return _use(dose, reader, Kind.DOSE, rank, [dose.dosage], starts, dose.effective_period.end, order=order)


def read_statement(statement: MedicationStatement, reader: Reader) -> Stated:
    period = statement.effective_period
    starts = statement.effective_date_time, period.start
    # A list of home medicines seldom gives a status. One that does not say that it has ended is being taken.
    rank = Rank.PRELIMINARY if statement.status in ("", "unknown") else progress(statement.status)
    return _use(statement, reader, Kind.STATEMENT, rank, statement.dosage, starts, period.end, statement.date_asserted)
