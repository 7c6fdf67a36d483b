"""This module reads an AllergyIntolerance, and an allergy that is stated as a diagnosis or in a note.

Each gives one fact for every antibiotic or class that it is to, and one with no answer for a substance that is not
understood. The facts have no time and no codes, so that nothing takes them for a medicine or for an event.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from febris.services.ingest.fhir.caching import cached_if_small
from febris.services.ingest.fhir.codings import name_of
from febris.services.ingest.fhir.datatypes import Codeable, Coding
from febris.services.ingest.fhir.dosing import says_not_taken
from febris.services.ingest.fhir.drugs import identify
from febris.services.ingest.fhir.reader import EntryReader, ResourceFacts
from febris.services.ingest.fhir.resources import AllergyIntolerance, Clinical, Condition
from febris.services.ingest.terminology.codes import IRRELEVANT
from febris.services.ingest.terminology.drugs.allergens import NO_ANTIBIOTIC, allergens
from febris.services.ingest.terminology.drugs.names import ANTIBIOTIC
from febris.services.ingest.terminology.drugs.words import Route, has_possible_name
from febris.services.ingest.terminology.terms import Terminology
from febris.services.ingest.terminology.values import LONGEST_TEXT
from febris.shared.chart.facts import UNKNOWN_DIAGNOSIS, Fact, Kind, Rank, Status
from febris.shared.clinical.allergies import ALLERGY
from febris.shared.clinical.antibiotic_classes import UNNAMED_ANTIBIOTIC
from febris.shared.clinical.treatment import USUAL_COURSE

_LONGEST_TEXT = 500
_LONGEST_SHOWN = 200
_DIAGNOSIS_SYSTEMS = ("snomed|", "icd9|", "icd10|")

_ALLERGY = r"(?:allerg|intoleran|hypersensitiv|anaphyla)\w+"
_REACTION = rf"(?:{_ALLERGY}|reactions?|rash|hives|urticaria|angio-?o?edema|swelling|syndrome)"
_NAME = r"(?:(?:oral|iv|all|the|beta) )?[\w-]{1,40}(?: (?:drug|antibiotic)s?)?(?: \([^()]{1,40}\))?"
_STATED_ALLERGY = re.compile(
    rf"\b{_REACTION}(?::| to| status to| with| on| from| after| due to) "
    rf"{_NAME}(?:(?:,? and |,? or |, ?|/){_NAME}){{0,5}}"
    rf"|(?<![\w-]){_NAME}(?= {_ALLERGY}\b(?! to\b))",
    re.IGNORECASE,
)
"""This matches "allergic to A and B", "rash with A" and the A of "A allergy", but no other drug in the sentence."""
_NOT_ASSERTED = re.compile(
    r"\b(?:(?:no|not|denies|without)(?: [\w-]+){0,2}|(?:if|unless|family history)[^,.;]*) $", re.IGNORECASE
)
_FAILING = re.compile(r"\b(?:fail\w+|despite|worse\w*|resistant|not? (?:better|improv\w+|respon\w+))\b", re.IGNORECASE)


class _Substance(NamedTuple):
    """A _Substance is what one or more descriptions say that an allergy is to."""

    named: frozenset[str] = frozenset()
    """These are drugs, classes, UNNAMED_ANTIBIOTIC or NO_ANTIBIOTIC."""
    has_unknown_part: bool = False

    @property
    def antibiotics(self) -> frozenset[str]:
        return self.named - {NO_ANTIBIOTIC, UNNAMED_ANTIBIOTIC}


def _as_medicine(terms: Terminology, described: Codeable) -> _Substance:
    """Read a description as a medicine. An allergy to ear drops is one to their drug by any route."""
    identity = identify(terms, described, (), Route.SYSTEMIC)
    named = {drug.name for drug in identity.drugs if drug.concept == ANTIBIOTIC}
    return _Substance(frozenset(named or ({NO_ANTIBIOTIC} if identity.is_known else ())), not identity.is_known)


def _by_code(terms: Terminology, coding: Coding) -> frozenset[str]:
    canonical = terms.canonical(f"{coding.system}|{coding.code}")
    listed = frozenset(allergens().of_code(canonical))
    # A diagnosis such as "allergy to drug" is irrelevant to the other models, but says nothing of the substance.
    is_irrelevant = all(term.family == IRRELEVANT for term in terms.lookup(coding.system, coding.code))
    if is_irrelevant and canonical.startswith(_DIAGNOSIS_SYSTEMS):
        return listed
    return listed | _as_medicine(terms, Codeable((replace(coding, display=""),))).named


def _by_words(terms: Terminology, text: str) -> _Substance:
    named, rest = allergens().in_text(text[:_LONGEST_TEXT].strip())
    medicine = _as_medicine(terms, Codeable(text=rest)) if has_possible_name(rest) else _Substance()
    return _Substance(medicine.named | named, medicine.has_unknown_part or len(text) > _LONGEST_TEXT)


@cached_if_small
def _substance(terms: Terminology, described: Codeable) -> _Substance:
    """Read all the codes and texts of one substance. Any of them that is understood says what the others mean."""
    coded = frozenset[str]().union(*(_by_code(terms, coding) for coding in described.coding))
    worded = [_by_words(terms, text) for text in described.texts or [coding.code for coding in described.coding]]
    is_known = bool(coded) or any(each.named and not each.has_unknown_part for each in worded)
    return _Substance(coded.union(*(each.named for each in worded)), not is_known)


def _status(record: AllergyIntolerance | Condition) -> Status:
    if record.clinical_status.has("resolved", "inactive", "remission"):
        return Status.FINAL
    is_unconfirmed = record.verification_status.has("unconfirmed", "presumed", "provisional", "differential")
    return Status.PRELIMINARY if is_unconfirmed else Status.ACTIVE


def _facts(stated: Fact, substances: Sequence[_Substance], *, may_be_a_medicine: bool) -> list[Fact]:
    """Return a copy of a fact for each antibiotic and class, and one with no answer if more may be meant."""
    named = sorted({name for substance in substances for name in substance.antibiotics})
    is_unnamed = not named and any(UNNAMED_ANTIBIOTIC in substance.named for substance in substances)
    is_unknown = may_be_a_medicine and any(substance.has_unknown_part for substance in substances)
    return [replace(stated, answer=name) for name in named] + ([stated] if is_unnamed or is_unknown else [])


def _reaction_in_words(allergy: AllergyIntolerance) -> str:
    said = [name_of(sign) for reaction in allergy.reaction for sign in reaction.manifestation]
    said = [*filter(None, said)] or [reaction.description for reaction in allergy.reaction]
    grave = [reaction.severity for reaction in allergy.reaction]
    if allergy.criticality in ("high", "low"):
        grave.append(f"{allergy.criticality} criticality")
    if allergy.type == "intolerance":
        grave.append("an intolerance")
    parts = (", ".join(dict.fromkeys(filter(None, each)))[:_LONGEST_SHOWN] for each in (said, grave))
    return ", ".join(filter(None, parts))


def read_allergy(allergy: AllergyIntolerance, reader: EntryReader) -> ResourceFacts:
    """Give an AllergyIntolerance's facts. There are none if it is refuted, or is to nothing that is an antibiotic."""
    if allergy.verification_status.has("entered-in-error"):
        return ResourceFacts([], Rank.RETRACTED)
    if allergy.verification_status.has("refuted"):
        return ResourceFacts([], Rank.CORRECTED)
    terms = reader.terms
    described = [each for each in (allergy.code, *(each.substance for each in allergy.reaction)) if name_of(each)]
    described = described or [Codeable(text=" ".join(note.text for note in allergy.note))]
    # A code such as "allergy to drug" leaves it to the reactions to name the substance.
    if len(described) > 1 and not _substance(terms, described[0]).named and _is_generic(described[0]):
        del described[0]
    substances = [_substance(terms, each) for each in described]
    name = ", ".join(dict.fromkeys(map(name_of, described)))[:_LONGEST_SHOWN]
    for note in allergy.note:
        named = _by_words(terms, note.text).antibiotics
        if named.difference(*(each.antibiotics for each in substances)):
            substances.append(_Substance(named))
            name = f"{name}, with the note: {' '.join(note.text[:_LONGEST_SHOWN].split())}"[: 2 * _LONGEST_SHOWN]
    stated = Fact(
        reader.source, Kind.ALLERGY, ALLERGY, status=_status(allergy), name=name, sent=_reaction_in_words(allergy)
    )
    may_be_a_medicine = not allergy.category or not {"food", "environment"}.issuperset(allergy.category)
    facts = _facts(stated, substances, may_be_a_medicine=may_be_a_medicine)
    if stated in facts and allergy.code.coding:
        reader.note_unknown(allergy.code)
    return ResourceFacts(facts)


def _is_generic(described: Codeable) -> bool:
    return not any(has_possible_name(allergens().in_text(text[:_LONGEST_TEXT])[1]) for text in described.texts)


@cached_if_small
def _is_about_an_allergy(terms: Terminology, diagnosis: Codeable) -> bool:
    codes = (terms.canonical(f"{coding.system}|{coding.code}") for coding in diagnosis.coding)
    is_worded = any(allergens().allergy_words.search(text[:_LONGEST_TEXT]) for text in diagnosis.texts)
    return is_worded or any(map(allergens().of_code, codes))


def allergies_named_by(diagnosis: Codeable, reader: EntryReader, status: Status = Status.ACTIVE) -> list[Fact]:
    """Return the facts of a diagnosis or a reason that is an allergy to an antibiotic, as the code Z88.0 is."""
    if not _is_about_an_allergy(reader.terms, diagnosis):
        return []
    stated = Fact(reader.source, Kind.ALLERGY, ALLERGY, status=status, name=name_of(diagnosis))
    substance = _substance(reader.terms, diagnosis)
    if not diagnosis.texts:
        stated = replace(stated, name=", ".join(sorted(substance.antibiotics)) or UNNAMED_ANTIBIOTIC)
    return _facts(stated, [substance], may_be_a_medicine=False)


def allergies_in_notes(resource: Clinical, reader: EntryReader, *instructions: str) -> list[Fact]:
    """Return an unconfirmed allergy for each antibiotic to which a resource's notes say that the patient reacts."""
    texts = filter(None, (*(note.text for note in resource.note), *instructions))
    text = " ".join(". ".join(texts)[:LONGEST_TEXT].split())
    sayings = (
        found[0]
        for found in _STATED_ALLERGY.finditer(text)
        if not _NOT_ASSERTED.search(text[max(found.start() - 100, 0) : found.start()])
    )
    named = sorted({name for saying in sayings for name in _by_words(reader.terms, saying).antibiotics})
    stated = Fact(reader.source, Kind.ALLERGY, ALLERGY, status=Status.PRELIMINARY)
    return [replace(stated, answer=name, name=f"{', '.join(named)}, in a note") for name in named]


def _drugs_spoken_against(condition: Condition, reader: EntryReader) -> list[Fact]:
    """Return a doubt for each antibiotic that a Condition's words say has failed or was given up."""
    texts = (*condition.code.texts, *(note.text for note in condition.note))
    sentences = (sentence for text in texts for sentence in re.split(r"[.;]\s", text[:LONGEST_TEXT]))
    against = (each for each in sentences if says_not_taken(each) or _FAILING.search(each))
    if not (named := sorted({name for each in against for name in _by_words(reader.terms, each).antibiotics})):
        return []
    written = reader.time(condition.recorded_date)
    doubt = Fact(reader.source, Kind.CONDITION, UNKNOWN_DIAGNOSIS, written, end=written and written + USUAL_COURSE)
    return [replace(doubt, answer="medicine", name=f"words against: {name}") for name in named]


def allergies_in(condition: Condition, reader: EntryReader) -> list[Fact]:
    """Return the allergies that a Condition states by its code or in its notes, and its other words against a drug."""
    stated = allergies_named_by(condition.code, reader, _status(condition)) + allergies_in_notes(condition, reader)
    return stated + _drugs_spoken_against(condition, reader)
