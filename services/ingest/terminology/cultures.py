"""Reading what grew from a laboratory's words."""

import re
from typing import NamedTuple

from services.ingest.terminology.codes import Term
from services.ingest.terminology.terms import Terminology

NO_GROWTH = "no-growth"

_SENTENCE_END = re.compile(r"(?<=\w\w)[.;](?:\s+|$)|[;\n()]|,\s+|\s+but\s+", re.IGNORECASE)


class Growth(NamedTuple):
    """One thing that a culture or a stain showed."""

    group: str
    """An organism group, `unidentified`, `mixed` or `no-growth`."""
    name: str = ""
    low: float | None = None
    high: float | None = None
    """The colony count, in CFU/mL, lies in [low, high]."""
    is_commensal: bool = False


def growth_of(term: Term) -> Growth | None:
    """An organism group, `mixed`, `unidentified` or `no-growth`."""
    if term.family not in ("organism", "growth"):
        return None
    if term.answer in (None, "virus", "irrelevant"):
        return None
    return Growth(NO_GROWTH if term.answer == "none" else term.answer or "", term.name)


def _in_sentence(terms: Terminology, sentence: str) -> list[str]:
    growth = terms.worded("growth", sentence)
    organisms = terms.worded("organism", sentence)
    wording = terms.worded("wording", sentence)
    if "advice" in wording:
        return []
    if "negated" in wording:
        return [NO_GROWTH] if "none" in growth and not set(organisms) - {"fungus"} else []
    if "mixed" in growth:
        # "Mixed gram-positive flora" names no isolate; "mixed flora with E. coli" does.
        return ["mixed", *(organism for organism in organisms if organism != "gram-positive")]
    if not organisms and terms.worded("sign", sentence) and "none" not in growth:
        return ["unidentified"]
    return list(organisms) or [NO_GROWTH if answer == "none" else answer for answer in growth[:1]]


def _sentences(text: str) -> list[str]:
    return list(filter(None, (" ".join(sentence.split()).rstrip("*. !") for sentence in _SENTENCE_END.split(text))))


def bacteria_in(terms: Terminology, text: str) -> list[str]:
    """For a text that may be about anything, where "positive" or "growth" alone means nothing."""
    telling = (each for each in _sentences(text) if terms.worded("organism", each) or terms.worded("sign", each))
    return [found for found in growth_in(terms, "\n".join(telling)) if found not in (NO_GROWTH, "fungus")]


def growth_in(terms: Terminology, text: str) -> list[str]:
    """Empty where the text settles nothing. Any sign of growth outweighs a "no growth" beside it."""
    found = {answer for sentence in _sentences(text) for answer in _in_sentence(terms, sentence)}
    return sorted(found - {NO_GROWTH, "unidentified"} or found - {NO_GROWTH} or found)


def names_only_commensals(terms: Terminology, text: str) -> bool:
    rest = terms.without("flora", text)
    return rest != text and not terms.worded("organism", rest)


def read_growth(terms: Terminology, text: str) -> list[Growth]:
    """Reads the result of a culture or a stain. The list is empty where the text settles nothing."""
    is_commensal = names_only_commensals(terms, text)
    return [Growth(group, is_commensal=is_commensal) for group in growth_in(terms, text)]


def organisms_named_in(terms: Terminology, text: str) -> list[Growth]:
    """The bacteria and fungi that a text, which may be about anything, says are present."""
    is_commensal = names_only_commensals(terms, text)
    return [Growth(group, is_commensal=is_commensal) for group in bacteria_in(terms, text)]
