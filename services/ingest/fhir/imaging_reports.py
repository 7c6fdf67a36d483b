"""This module reads the words of an ultrasound's or a chest film's report. They can only raise a doubt."""

import re

from febris.services.ingest.fhir.datatypes import Codeable
from febris.services.ingest.fhir.mentions import findings_mentioned
from febris.services.ingest.terminology.results.impressions import CHEST, KIDNEYS, is_plainly_normal
from febris.services.ingest.terminology.terms import Terminology
from febris.services.ingest.terminology.values import LONGEST_TEXT, Value
from febris.shared.chart.facts import UNKNOWN_DIAGNOSIS, UNKNOWN_RESULT
from febris.shared.clinical.signs import RENAL_ULTRASOUND

CHEST_FILM = "chest-film"
IMAGING = (RENAL_ULTRASOUND, CHEST_FILM)

_OF_THE_URINARY_TRACT = re.compile(
    r"^(?=.*\b(?:renal|kidneys?|kub|urinary tract)\b)(?=.*\b(?:uss?|ultraso\w+|sonogra\w+|ct|mri)\b)"
    r"|\b(?:cysto(?:urethro)?gra\w+|vcug|mcug)\b",
    re.IGNORECASE,
)
_NUCLEAR_SCAN = re.compile(r"\b(?:dmsa|mag.?3|succimer)\b", re.IGNORECASE)
_BEFORE_A_SCAR = re.compile(r"\b(?=scar|defect)", re.IGNORECASE)


def doubts_in_imaging(
    concept: str, words: str, coded: tuple[Codeable, ...], terms: Terminology, *, impression: str | None
) -> list[Value]:
    """Return the doubts that a study's words raise. `impression` is what its codes say, if they say anything.

    A scan of the kidneys that is not plainly called normal may show an infection or any kind of damage, and such a
    chest film may show pneumonia.
    """
    found = findings_mentioned(terms, words, *(() if impression == "normal" else coded))
    wording = KIDNEYS if concept == RENAL_ULTRASOUND else CHEST
    is_unread = bool(words.strip()) and not (len(words) <= LONGEST_TEXT and is_plainly_normal(words, wording))
    if concept == RENAL_ULTRASOUND and is_unread:
        name = "the scan's report"
        found.append(Value(UNKNOWN_DIAGNOSIS, answer="kidney-damage", name=name))
        found.append(Value(UNKNOWN_RESULT, answer=RENAL_ULTRASOUND, name=name))
    elif concept == CHEST_FILM and (is_unread or impression == "abnormal"):
        found.append(Value(UNKNOWN_DIAGNOSIS, answer="pneumonia", name="the chest film's report"))
    return found


def doubts_in_other_imaging(code: Codeable, words: str, terms: Terminology) -> list[Value]:
    """Return the doubts of a report that only its name shows to be a scan of the urinary tract."""
    name = " ".join(code.texts)[:200]
    if _NUCLEAR_SCAN.search(name):
        # Febris may have measured this very scan, so only a finding counts. A scar there is one of the cortex.
        return findings_mentioned(terms, _BEFORE_A_SCAR.sub("cortical ", words[:LONGEST_TEXT]))
    if _OF_THE_URINARY_TRACT.search(name):
        return doubts_in_imaging(RENAL_ULTRASOUND, words, (), terms, impression=None)
    return []
