"""This module finds what free text speaks of, outside a known test's own result.

Such a mention can only raise a doubt.
"""

import re
from itertools import chain

from msgspec.structs import replace

from febris.services.ingest.fhir.codings import meanings
from febris.services.ingest.fhir.culture_values import values_of_growth
from febris.services.ingest.fhir.datatypes import Codeable
from febris.services.ingest.fhir.diagnoses import diagnoses_in
from febris.services.ingest.fhir.drugs import identify
from febris.services.ingest.fhir.resources import Clinical
from febris.services.ingest.terminology.cultures.growth import (
    NO_GROWTH,
    growth_of,
    is_only_a_comment,
    may_name_an_organism,
    organisms_named_in,
    read_growth,
)
from febris.services.ingest.terminology.diagnoses.conclusions import findings_named_in
from febris.services.ingest.terminology.drugs.names import ANTIBIOTIC
from febris.services.ingest.terminology.drugs.words import Route
from febris.services.ingest.terminology.results.notes import (
    qualifies_a_culture,
    said_to_be_taken,
    statements_in,
    tests_quoted_in,
    without_allergies,
    without_precautions,
)
from febris.services.ingest.terminology.terms import Terminology
from febris.services.ingest.terminology.values import LONGEST_TEXT, Value
from febris.shared.chart.facts import UNKNOWN_DIAGNOSIS, UNKNOWN_RESULT, UNREAD_TEST, WORDS_FOR
from febris.shared.clinical.laboratory import MENTIONS

GROWTH_MENTIONED, BACTERIA_MENTIONED = MENTIONS

_SENTENCE_END = re.compile(r"[.;]\s|\n")
MASKING_DRUGS = (ANTIBIOTIC, "immunosuppressant")
"""A drug of these classes can hide an infection from the tests."""


def _whole(text: str, coded: tuple[Codeable, ...]) -> str:
    return "\n".join(dict.fromkeys(filter(None, [text, *(words for each in coded for words in each.texts)])))


def mentions_growth(text: str, terms: Terminology) -> bool:
    """Say whether a text, read as a culture's result, says that anything grew."""
    return any(growth.group != NO_GROWTH for growth in read_growth(terms, text[:LONGEST_TEXT]))


def organisms_mentioned(terms: Terminology, text: str, *coded: Codeable) -> list[Value]:
    """Return the bacteria and fungi that a text or a code says are present."""
    by_code = [growth for term in meanings(terms, *coded) if term.family == "organism" and (growth := growth_of(term))]
    by_words = organisms_named_in(terms, words[:LONGEST_TEXT]) if (words := _whole(text, coded)) else []
    return values_of_growth(BACTERIA_MENTIONED, list(dict.fromkeys([*by_code, *by_words])))


def findings_mentioned(terms: Terminology, text: str, *coded: Codeable) -> list[Value]:
    """Return a doubt for each diagnosis that a text or a code names and does not deny."""
    by_code = (value for each in coded for value in diagnoses_in(terms, Codeable(each.coding)))
    concepts = [value.answer if value.concept == UNKNOWN_DIAGNOSIS else value.concept for value in by_code]
    for words in filter(None, dict.fromkeys([text, *(each.text for each in coded)])):
        concepts += findings_named_in(terms, words[:LONGEST_TEXT])
    return [
        Value(UNKNOWN_DIAGNOSIS, answer=concept, name=f"{WORDS_FOR}{terms.title_of(concept)}"[:100])
        for concept in dict.fromkeys(concepts)
        if concept
    ]


def statements_of(resource: Clinical, terms: Terminology) -> str:
    """Return what a resource's notes say of this patient, without their general sentences."""
    notes = "\n".join(note.text for note in resource.note)[:LONGEST_TEXT]
    return statements_in(terms, notes) if notes else ""


def _unread_note(material: str | None) -> Value:
    return Value(UNKNOWN_RESULT, answer=UNREAD_TEST, name="its note", material=material)


def doubts_beside_growth(terms: Terminology, note: str, material: str | None) -> list[Value]:
    """Return a doubt if the note on a culture that grew says that its result is not the whole story."""
    return [_unread_note(material)] if qualifies_a_culture(statements_in(terms, note[:LONGEST_TEXT])) else []


def doubts_in_note(
    terms: Terminology, note: str, material: str | None, *, of_culture: bool, is_about_drugs: bool = False
) -> list[Value]:
    """Return the doubts that a note raises beside a result that was read, or that is irrelevant.

    Where the result `is_about_drugs`, as a susceptibility is, a drug counts only if it is said to be taken.
    """
    if not note.strip():
        return []
    unread = _unread_note(material)
    if len(note) > LONGEST_TEXT:
        return [unread]
    said = statements_in(terms, note)
    if organisms := organisms_mentioned(terms, said):
        return organisms
    values = [replace(unread, answer=concept) for concept in tests_quoted_in(terms, said)]
    may_change_the_culture = of_culture and (may_name_an_organism(said) or qualifies_a_culture(said))
    if may_change_the_culture or _may_describe_the_fluid(terms, said, material):
        values.append(unread)
    values += findings_mentioned(terms, without_precautions(said))
    return values + (drugs_said_to_be_taken if is_about_drugs else drugs_mentioned)(terms, said)


def _may_describe_the_fluid(terms: Terminology, said: str, material: str | None) -> bool:
    """Say whether a note on urine or CSF has the words of a finding, and is no standing comment."""
    return material in ("urine", "csf") and bool(terms.worded("note", said)) and not is_only_a_comment(terms, said)


def drugs_mentioned(terms: Terminology, said: str) -> list[Value]:
    """Return a doubt for each antibiotic or immunosuppressant that a text names, as in "patient on amoxicillin"."""
    sentences = _SENTENCE_END.split(without_precautions(without_allergies(said[:LONGEST_TEXT])))
    named = (identify(terms, Codeable(text=each), (), Route.UNSTATED).drugs for each in sentences if each.strip())
    return [
        Value(UNKNOWN_DIAGNOSIS, answer=drug.concept, name=f"{WORDS_FOR}{drug.name or drug.concept}")
        for drug in dict.fromkeys(chain.from_iterable(named))
        if drug.concept in MASKING_DRUGS
    ]


def drugs_said_to_be_taken(terms: Terminology, note: str) -> list[Value]:
    """Do as `drugs_mentioned` does, for a note that may name drugs for other reasons, as a culture's does."""
    return drugs_mentioned(terms, said_to_be_taken(without_precautions(statements_in(terms, note[:LONGEST_TEXT]))))
