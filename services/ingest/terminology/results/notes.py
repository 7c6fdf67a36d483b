"""This module reads the notes on a record.

Most are boilerplate, but one may state something about this patient that nothing else does.
"""

import re

from febris.services.ingest.terminology.results.names import read_result_name
from febris.services.ingest.terminology.terms import Terminology

_SENTENCE_END = re.compile(r"(?<=\w\w[.;!])\s+(?=[A-Z])|\n(?=[A-Z][a-z])")
_OF_THIS_PATIENT = re.compile(
    r"^\W*(?:the |this )?(?:patient|pt|child|infant|baby) (?:is |was )?(?:on|has|had|taking|receiving|known)\b",
    re.IGNORECASE,
)
_QUOTED_RESULT = re.compile(
    r"\b((?:[a-z][a-z0-9-]{0,20} ){0,2}[a-z][a-z0-9-]{1,20})(?: (?:is|was|of|now))? ?[:=]? ?>?\d", re.IGNORECASE
)
_CULTURE_CAVEATS = (
    r"(?:second|2nd|another|other|additional|further) (?:organism|isolate|morphotype|colony type)s? "
    r"(?:to follow|pending|present|isolated|seen)",
    r"inducible (?:resistance|beta.?lactamase)",
    r"(?:avoid|do not use) \w*(?:cillin|cef|ceph|penem|quinolone|floxacin|lactam)\w*",
    r"(?:patient|pt|child)(?: is| was)?(?: already)? (?:on|taking|receiving) (?:antibiotics?|antimicrobials?|abx)",
    r"(?:collected|taken|drawn) (?:after|on|while on) (?:antibiotics?|antimicrobials?|abx)",
    r"(?:antibacterial|antimicrobial|inhibitory) (?:activity|substances?) (?:detected|present)",
)
_CULTURE_CAVEAT = re.compile(rf"(?<!\bno )(?<!\bnot )\b(?:{'|'.join(_CULTURE_CAVEATS)})\b", re.IGNORECASE)

_REST_OF_THE_CLAUSE = r"(?:(?!\b(?:but|so|because|due to|since|as|and (?:on|has|is))\b| - |\.\s)[^,;()\n]){0,120}"
_LIST_OF_ALTERNATIVES = r"(?:(?:, [\w ]{1,30}?){1,6},? or [\w ]{1,30})?"


def _clauses_after(*cues: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{'|'.join(cues)})\b{_REST_OF_THE_CLAUSE}{_LIST_OF_ALTERNATIVES}", re.IGNORECASE)


_STOCK_CLAUSE = _clauses_after(r"interpret\w*", r"allerg\w+ (?:status )?to", r"(?:can|may) (?:also )?be falsely")
_PRECAUTION = _clauses_after(
    r"(?<!sure )(?<!query )(?<!see )(?<!determine )(?<!unclear )if",
    r"unless|in case of|avoid|do not|hold for|(?:watch|monitor|observe|return|call(?: \w+)?) for",
    r"(?:as needed|as required|prn) for|(?:can|may) cause|risk of",
    r"denies|not (?:on|taking|pregnant)|no (?:recent |prior |previous )?(?:anti(?:biotic|microbial|bacterial)s?|abx)",
    r"(?:collected|drawn|taken|obtained) (?:before|prior to)",
    r"(?:mother|father|mum|mom|dad|sister|brother|sibling) (?:had|has)",
)
_ALLERGY = re.compile(r"\b\w+ (?:allerg(?:y|ic)|intoleran(?:ce|t))\b(?! to)", re.IGNORECASE)
_TAKEN = re.compile(
    r"\b(?:(?<!based )on|taking|receiving|received|given|after|despite|treated with) [^.;\n]{1,80}", re.IGNORECASE
)


def statements_in(terms: Terminology, note: str) -> str:
    """Return a note without its general sentences, such as "Levels above 2 suggest sepsis"."""
    sentences = _SENTENCE_END.split(note)
    kept = (each for each in sentences if _OF_THIS_PATIENT.match(each) or not terms.worded("general", each))
    return _STOCK_CLAUSE.sub("", "\n".join(kept))


def without_precautions(said: str) -> str:
    """Return a text without what it only warns of or denies, as in "return if fever" or "not on antibiotics"."""
    return _PRECAUTION.sub("", said)


def without_allergies(said: str) -> str:
    """Return a text without the things that it says the patient is allergic to."""
    return _ALLERGY.sub("", _STOCK_CLAUSE.sub("", said))


def said_to_be_taken(said: str) -> str:
    """Return only the parts of a text that may say what a patient has been taking, such as "on ceftriaxone"."""
    return "\n".join(_TAKEN.findall(said))


def tests_quoted_in(terms: Terminology, note: str) -> list[str]:
    """Return the concepts that a note may give a number for, as "Corrected result: CRP 240" does."""
    names = (found[1] for found in _QUOTED_RESULT.finditer(note))
    concepts = (concept for name in names for concept in read_result_name(terms, name).resembles)
    return [concept for concept in dict.fromkeys(concepts) if terms.concepts[concept].type == "quantity"]


def qualifies_a_culture(note: str) -> bool:
    """Say whether a note tells of more growth, of hidden resistance, or of antibiotics before the sample."""
    return bool(_CULTURE_CAVEAT.search(" ".join(note.split())))
