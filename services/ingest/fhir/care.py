"""This module reads what was ordered, diagnosed and done: ServiceRequest, Condition, Procedure and ImagingStudy."""

from msgspec.structs import replace

from febris.services.ingest.fhir.allergies import allergies_in
from febris.services.ingest.fhir.codings import (
    codes_of,
    meaning_of_code,
)
from febris.services.ingest.fhir.datatypes import Codeable
from febris.services.ingest.fhir.diagnoses import diagnosis_facts
from febris.services.ingest.fhir.reader import EntryReader, ResourceFacts
from febris.services.ingest.fhir.resources import Clinical, Condition, ImagingStudy, Procedure, ServiceRequest
from febris.shared.chart.facts import Fact, Kind, Rank, Status
from febris.shared.chart.time import latest
from febris.shared.dicom.requests import SCAN, is_uid, scan_fact

_WITHDRAWN = frozenset({"entered-in-error", "cancelled", "revoked", "not-done", "not-taken"})
_NOT_YET = frozenset({"draft", "preparation", "intended"})
_GOING_ON = frozenset({"active", "in-progress", "on-hold"})


def rank_of_progress(status: str, intent: str = "") -> Rank:
    """Return how far an order, a procedure or a medicine has come. REGISTERED is what is not yet decided on."""
    status = status.lower()
    if status in _WITHDRAWN:
        return Rank.RETRACTED
    if status in _NOT_YET or intent in ("proposal", "option"):
        return Rank.REGISTERED
    return Rank.PRELIMINARY if status in _GOING_ON else Rank.FINAL


def indications(order: Clinical, of: Fact, reader: EntryReader) -> list[Fact]:
    """Return facts for why something was ordered: by code or in words, or by a Condition that may arrive later.

    A reason that resembles nothing raises no doubt, since orders are given for all manner of reasons.
    """
    reason = Fact(
        of.source, Kind.INDICATION, time=of.time, uncertainty=of.uncertainty, answer="present", encounter=of.encounter
    )
    facts = [fact for fact in diagnosis_facts(reason, reader.terms, *order.reason_code) if fact.answer is not None]
    if conditions := reader.refer_all(order.reason_reference, "Condition"):
        facts.append(replace(reason, concept="indication", parts=conditions))
    return facts


def _one_for_each_finding(fact: Fact, code: Codeable, reader: EntryReader) -> list[Fact]:
    """Return a copy of a fact for each finding or doubt that a code gives, or else the fact alone."""
    reader.note_unknown(code)
    facts = diagnosis_facts(fact, reader.terms, code)
    if reader.flaw and not code.coding:  # the code may have been lost, and the bare fact is then marked as unreadable
        return [fact, *(each for each in facts if each.answer is not None)]
    return facts or [fact]


def _abatement(condition: Condition, reader: EntryReader, onset: float | None) -> float | None:
    """Return when a condition ended. One that is over, with no date for its end, was over when it was recorded."""
    stated = reader.end(condition.abatement_date_time, condition.abatement_period.end)
    if stated is None and condition.recorded_date and condition.clinical_status.has("resolved", "inactive"):
        return latest(reader.end(condition.recorded_date), onset)
    return stated


def read_order(order: ServiceRequest, reader: EntryReader) -> ResourceFacts:
    """Give a fact for a ServiceRequest. Only once it is placed does it have its test's concept, and reasons."""
    rank = rank_of_progress(order.status, order.intent)
    ordered = meaning_of_code(reader.terms, order.code)
    if ordered.term is None:
        reader.note_unknown(order.code)
    time, uncertainty = reader.span(order.authored_on, order.occurrence_date_time, order.occurrence_period.start)
    is_placed = rank is not Rank.REGISTERED and not order.do_not_perform
    concept = ordered.concept
    fact = Fact(
        reader.source,
        Kind.ORDER,
        concept=concept.key if concept and concept.type != "finding" and is_placed else None,
        time=time,
        uncertainty=uncertainty,
        status=Status.PRELIMINARY,
        codes=ordered.codes,
        encounter=reader.refer(order.encounter, "Encounter"),
        specimen=next(iter(reader.refer_all(order.specimen, "Specimen")), None),
    )
    facts = [fact]
    if is_placed:
        facts += indications(order, fact, reader)
    return ResourceFacts(facts, rank, time=time if order.authored_on else None, code=ordered.code)


def _rank_and_status(condition: Condition) -> tuple[Rank, Status]:
    """Return the rank of a Condition's version and the status of its facts. A refutation corrects what came before."""
    verified = condition.verification_status
    is_refuted = verified.has("refuted")
    if verified.has("provisional", "differential", "unconfirmed"):
        rank, status = Rank.PRELIMINARY, Status.PRELIMINARY
    elif condition.clinical_status.has("active", "recurrence", "relapse") and not is_refuted:
        rank, status = Rank.FINAL, Status.ACTIVE
    else:
        rank, status = Rank.FINAL, Status.FINAL
    if verified.has("entered-in-error"):
        return Rank.RETRACTED, status
    if is_refuted:
        return Rank.CORRECTED, status
    return rank, status


def read_condition(condition: Condition, reader: EntryReader) -> ResourceFacts:
    """Give a fact for each finding, doubt and allergy in a Condition's code. A refuted one is `absent`."""
    rank, status = _rank_and_status(condition)
    is_refuted = condition.verification_status.has("refuted")
    came_back = condition.recorded_date if condition.clinical_status.has("recurrence", "relapse") else ""
    time, uncertainty = reader.span(
        came_back, condition.onset_date_time, condition.onset_period.start, condition.recorded_date
    )
    fact = Fact(
        reader.source,
        Kind.CONDITION,
        time=time,
        uncertainty=uncertainty,
        end=_abatement(condition, reader, time),
        noted=reader.time(condition.recorded_date),
        status=status,
        codes=codes_of(condition.code),
        answer="absent" if is_refuted else "present",
        encounter=reader.refer(condition.encounter, "Encounter"),
    )
    facts = _one_for_each_finding(fact, condition.code, reader)
    if not is_refuted:
        facts += allergies_in(condition, reader)
    code = meaning_of_code(reader.terms, condition.code).code
    return ResourceFacts(facts, rank, time=fact.noted, began=time, code=code)


def read_procedure(procedure: Procedure, reader: EntryReader) -> ResourceFacts:
    """Give a Procedure's findings. A culture or a chest film that was done counts as an order for that test."""
    rank = rank_of_progress(procedure.status)
    time, uncertainty = reader.span(procedure.performed_date_time, procedure.performed_period.start)
    fact = Fact(
        reader.source,
        Kind.PROCEDURE,
        time=time,
        uncertainty=uncertainty,
        end=reader.end(procedure.performed_period.end),
        codes=codes_of(procedure.code),
        answer="present",
        encounter=reader.refer(procedure.encounter, "Encounter"),
    )
    done = meaning_of_code(reader.terms, procedure.code)
    if rank is Rank.REGISTERED:
        facts = [replace(fact, kind=Kind.ORDER)]
    elif done.concept and (done.concept.type == "culture" or done.concept.key == "chest-film"):
        facts = [replace(fact, kind=Kind.ORDER, concept=done.concept.key, status=Status.PRELIMINARY, answer=None)]
    else:
        facts = _one_for_each_finding(fact, procedure.code, reader)
    return ResourceFacts(facts, rank, time, code=done.code)


def read_imaging_study(study: ImagingStudy, reader: EntryReader) -> ResourceFacts:
    """Give a scan's fact for a study that may be nuclear medicine.

    Its endpoint is not read: images are fetched only from the configured PACS.
    """
    time, uncertainty = reader.span(study.started)
    modalities = {coding.code.upper() for coding in (*study.modality, *(each.modality for each in study.series))} - {""}
    uids = (found.value.removeprefix("urn:oid:") for found in study.identifier if found.system == "urn:dicom:uid")
    fact = Fact(reader.source, Kind.PROCEDURE, time=time, uncertainty=uncertainty)
    rank = rank_of_progress(study.status)
    if rank is not Rank.RETRACTED and (not modalities or "NM" in modalities):
        if uid := next(filter(is_uid, uids), None):
            fact = scan_fact(reader.source, reader.refer(study.subject, "Patient") or "", uid, time, uncertainty)
        elif modalities:
            problem = reader.set_aside("An ImagingStudy has no identifier of the system urn:dicom:uid to fetch it by.")
            fact = replace(fact, concept=SCAN, problem=problem)
    return ResourceFacts([fact], rank, time)
