"""This module reads what any resource says in passing: in its notes, its reasons and its instructions.

Such words can only raise a doubt. An Observation's notes are left to `meaning.py`, which knows its test.
"""

from collections.abc import Iterable

from msgspec.structs import replace

from febris.services.ingest.fhir.allergies import allergies_in_notes, allergies_named_by
from febris.services.ingest.fhir.caching import cached_if_small
from febris.services.ingest.fhir.datatypes import Codeable
from febris.services.ingest.fhir.mentions import MASKING_DRUGS, drugs_mentioned, findings_mentioned, statements_of
from febris.services.ingest.fhir.reader import EntryReader, ResourceFacts
from febris.services.ingest.fhir.resources import (
    AllergyIntolerance,
    Clinical,
    Condition,
    Dosage,
    Encounter,
    MedicationAdministration,
    MedicationDispense,
    MedicationRequest,
    MedicationStatement,
    Medicine,
    Observation,
    Procedure,
    Resource,
    ServiceRequest,
)
from febris.services.ingest.terminology.drugs.names import ANTIBIOTIC
from febris.services.ingest.terminology.results.notes import without_precautions
from febris.services.ingest.terminology.terms import Terminology
from febris.services.ingest.terminology.values import LONGEST_TEXT, Value
from febris.shared.chart.facts import UNKNOWN_DIAGNOSIS, WORDS_FOR, Fact, Kind, Rank
from febris.shared.chart.time import first_given
from febris.shared.clinical.treatment import USUAL_COURSE


def _dosages_of(resource: Clinical) -> tuple[Dosage, ...]:
    match resource:
        case MedicationRequest() | MedicationDispense():
            return resource.dosage_instruction
        case MedicationStatement():
            return resource.dosage
        case MedicationAdministration():
            return (resource.dosage,)
    return ()


def _described_by(resource: Clinical) -> list[Codeable]:
    """Return a resource's reasons, and its other fields that may name a diagnosis besides its own code."""
    only_named = (each for each in resource.reason_reference if not (each.reference or each.identifier))
    described = [*resource.reason_code, *(Codeable(text=each.display) for each in only_named)]
    match resource:
        case Procedure():
            described += (*resource.complication, resource.outcome)
        case Condition():
            described += (code for evidence in resource.evidence for code in evidence.code)
        case ServiceRequest():
            described += resource.order_detail
    return described


@cached_if_small
def _findings(terms: Terminology, described: Codeable) -> tuple[Value, ...]:
    return tuple(findings_mentioned(terms, "", described))


@cached_if_small
def _findings_in_prose(terms: Terminology, prose: Codeable) -> tuple[Value, ...]:
    return tuple(findings_mentioned(terms, without_precautions(prose.text[:LONGEST_TEXT])))


@cached_if_small
def _drugs(terms: Terminology, described: Codeable) -> tuple[Value, ...]:
    return tuple(drugs_mentioned(terms, "\n".join(described.texts)))


def _doubts(resource: Clinical, terms: Terminology) -> Iterable[Value]:
    notes, described = statements_of(resource, terms), _described_by(resource)
    instructions = (text for each in _dosages_of(resource) for text in (each.text, each.patient_instruction))
    for text in filter(None, (notes, *instructions)):
        yield from _findings_in_prose(terms, Codeable(text=text))
    for each in described:
        yield from _findings(terms, each)
    if isinstance(resource, Condition):
        described.append(resource.code)
    if notes and not isinstance(resource, Medicine):  # `medicines.py` reads the other drugs in a medicine's notes.
        described.append(Codeable(text=notes))
    for each in described:
        yield from _drugs(terms, each)


def _dated_like(resource: Clinical, own: Fact) -> Fact:
    """Return a fact with no concept, from which a resource's doubts are made. A Condition's last as long as it does."""
    if isinstance(resource, Condition):
        return replace(own, low=None, high=None)
    kind, encounter = (Kind.REASON, own.source) if isinstance(resource, Encounter) else (Kind.INDICATION, own.encounter)
    time = first_given(own.time, own.noted)
    return Fact(own.source, kind, time=time, uncertainty=own.uncertainty, encounter=encounter)


def _as_fact(doubt: Value, blank: Fact) -> Fact:
    fact = replace(blank, concept=doubt.concept, answer=doubt.answer, name=doubt.name)
    # An antibiotic lasts one course from when it was written down, however long or short its resource lasts.
    if doubt.answer == ANTIBIOTIC and (written := first_given(blank.noted, blank.time)) is not None:
        return replace(fact, end=written + USUAL_COURSE)
    return fact


def _is_among(doubt: Value, facts: Iterable[Fact]) -> bool:
    """Say whether facts already state what a doubt is about. One drug does not stand for another of its class."""
    if doubt.answer in MASKING_DRUGS:
        return any(fact.concept == doubt.answer and doubt.name == WORDS_FOR + fact.name for fact in facts)
    return any(doubt.answer == (fact.answer if fact.concept == UNKNOWN_DIAGNOSIS else fact.concept) for fact in facts)


def doubts_in_passing(resource: Resource, stated: ResourceFacts, reader: EntryReader) -> list[Fact]:
    """Return a fact for each diagnosis, drug or allergy that a resource names in passing, and has no fact for yet."""
    # An allergy's notes tell of a reaction in the past.
    if not isinstance(resource, Clinical) or isinstance(resource, Observation | AllergyIntolerance):
        return []
    is_refuted = isinstance(resource, Condition) and resource.verification_status.has("refuted")
    if is_refuted or stated.rank in (Rank.REGISTERED, Rank.RETRACTED) or not stated.facts:
        return []
    doubts = (each for each in dict.fromkeys(_doubts(resource, reader.terms)) if not _is_among(each, stated.facts))
    facts = [_as_fact(doubt, _dated_like(resource, stated.facts[0])) for doubt in doubts]
    facts += (allergy for reason in resource.reason_code for allergy in allergies_named_by(reason, reader))
    if resource.note and not isinstance(resource, Condition | Medicine):  # Those two read their own.
        facts += allergies_in_notes(resource, reader)
    return facts
