"""This module reads the value of a test of susceptibility, or of a test for a mechanism of resistance."""

import re
from typing import NamedTuple

import msgspec

from febris.services.ingest.fhir.codings import meanings
from febris.services.ingest.fhir.datatypes import Codeable, Element, Quantity
from febris.services.ingest.fhir.resources import Observation
from febris.services.ingest.fhir.sent_values import Valued, is_flagged, text_of
from febris.services.ingest.terminology.results.grades import NEGATIVE, POSITIVE
from febris.services.ingest.terminology.terms import Terminology
from febris.services.ingest.terminology.values import Amount, UnusableError, amount_in, censored, tidy

SUSCEPTIBLE, RESISTANT, NOT_DONE = "susceptible", "resistant", "not-done"
CATEGORIES = frozenset({SUSCEPTIBLE, "dose-dependent", "intermediate", RESISTANT, "non-susceptible"})

_RESPONSE = "response"
_NOT_UNDERSTOOD = "not-understood"
_NO_CODE = Codeable()
_LONGEST_VALUE = 200
_MIC_UNIT = r"(?:mg ?/ ?l|(?:[uµμ]|mc)g ?/ ?ml)"
_NUMBER = r"(?:\d+(?:[.,]\d+)?|\.\d+)"
_MEASUREMENT = re.compile(
    rf"(?:\bmic\b[ :]*)?(?P<amount>(?:<=|>=|[<>≤≥=])? ?{_NUMBER})(?: ?[/:] ?{_NUMBER})? ?(?P<unit>{_MIC_UNIT}|mm\b)?",
    re.IGNORECASE,
)
"""This matches a measurement within a text. Of a combination's "8/4", the first number is the MIC."""
MIC_EXTENSION = "/dilution-details"
"""This ends the address of the extension in which MIMIC-IV on FHIR gives the MIC."""
_NOT_A_RESPONSE = frozenset({"flag", "level", "alarm"})


class _Extension(Element, frozen=True):
    url: str = ""
    value_quantity: Quantity | None = None


class Response(NamedTuple):
    """A Response is all that a result says of how an isolate responds to a drug."""

    coded: frozenset[str]
    """These are the answers that its codes give."""
    worded: frozenset[str]
    """These are the answers that its words give. Anything that was not understood adds an answer of its own."""

    @property
    def categories(self) -> frozenset[str]:
        """Return those of its answers that are susceptible, resistant or in between."""
        return (self.coded | self.worded) & CATEGORIES

    @property
    def is_understood(self) -> bool:
        """Return whether all of its words were understood. An MIC alone has none."""
        return _NOT_UNDERSTOOD not in self.worded


def _value_texts(result: Valued) -> list[str]:
    """Return the value's lines, leaving out one that only repeats the test's code, as some HL7 v2 senders do."""
    text = text_of(result) or ""
    if len(text) > _LONGEST_VALUE:
        return [_NOT_UNDERSTOOD]
    codes = {coding.code for coding in result.code.coding}
    return [tidy(line) for line in text.splitlines() if line.strip() not in codes]


def _answers_in_words(text: str, terms: Terminology) -> set[str]:
    """Return what a text such as "Sensitive" or "<=0.25 S" says besides its measurement."""
    if mapped := terms.worded(_RESPONSE, text):
        return set(mapped)
    words = _MEASUREMENT.sub(" ", text, count=1).strip(" ()[],;:-")
    if not words:
        return set()
    if absence := terms.worded("absence", words):
        return {NOT_DONE} & set(absence)
    return set(terms.worded(_RESPONSE, words) or [_NOT_UNDERSTOOD])


def _coded_answers(terms: Terminology, *codeables: Codeable) -> set[str]:
    return {term.answer for term in meanings(terms, *codeables) if term.family == _RESPONSE and term.answer}


def _answers_of_flag(flag: Codeable, terms: Terminology) -> set[str]:
    """Return what an interpretation says in words, or under a code that no table has."""
    if any(term.family in _NOT_A_RESPONSE for term in meanings(terms, flag)):
        return set()
    is_coded = bool(_coded_answers(terms, flag))
    texts = flag.texts if is_coded else flag.texts or [coding.code for coding in flag.coding]
    answers = {answer for text in texts for answer in _answers_in_words(tidy(text[:_LONGEST_VALUE]), terms)}
    return answers - {_NOT_UNDERSTOOD} if is_coded else answers


def response_of(result: Valued, terms: Terminology) -> Response:
    """Collect the answers in a result's interpretation, its coded value and its words."""
    value = result.value_codeable_concept or _NO_CODE
    coded = _coded_answers(terms, value, *result.interpretation)
    worded = {answer for text in _value_texts(result) for answer in _answers_in_words(text, terms)}
    if _coded_answers(terms, value):  # the words are the code's display, which may be in any language
        worded.discard(_NOT_UNDERSTOOD)
    elif text_of(result) is None:
        worded |= _answers_of_flag(value, terms)
    worded |= {answer for flag in result.interpretation for answer in _answers_of_flag(flag, terms)}
    absences = meanings(terms, value, result.data_absent_reason or _NO_CODE)
    coded |= {NOT_DONE for term in absences if term.answer == NOT_DONE}
    return Response(frozenset(coded), frozenset(worded))


def category_of(result: Valued, terms: Terminology) -> str | None:
    """Return the laboratory's judgement, or None if it gave none. Raise UnusableError if it contradicts itself.

    An MIC is never judged here, since breakpoints depend on the organism, the site and the year. Words that were not
    understood may qualify a result, so only a resistant one stands beside them.
    """
    response = response_of(result, terms)
    answers = response.coded | response.worded
    if answers - {_NOT_UNDERSTOOD} == {RESISTANT} or response.categories == {RESISTANT, "non-susceptible"}:
        return RESISTANT
    if response.categories and len(answers - {_NOT_UNDERSTOOD}) > 1:
        raise UnusableError("has a value and an interpretation that disagree")
    if answers == {SUSCEPTIBLE} and is_flagged(result, terms):
        raise UnusableError("says susceptible but is flagged abnormal")
    return next(iter(answers)) if len(answers) == 1 and answers <= {*CATEGORIES, NOT_DONE} else None


def _extension_quantity(result: Valued) -> Quantity | None:
    if not isinstance(result, Observation) or not result.extension:
        return None
    try:
        extensions = msgspec.json.decode(result.extension, type=tuple[_Extension, ...])
    except msgspec.ValidationError:
        return None
    return next((each.value_quantity for each in extensions if each.url.endswith(MIC_EXTENSION)), None)


def _measurement(result: Valued) -> Amount | None:
    """Return the number that was measured, with its unit, in whichever form it was sent."""
    ratio = result.value_ratio.numerator if result.value_ratio else None
    for given in (result.value_quantity, ratio, _extension_quantity(result)):
        if given and isinstance(given.value, float):
            return Amount(given.value, given.value, given.comparator, given.units)
    found = next(filter(None, map(_MEASUREMENT.search, _value_texts(result))), None)
    if found is None or (amount := amount_in(found["amount"].strip())) is None:
        return None
    units = (found["unit"],) if found["unit"] else (result.value_quantity or Quantity()).units
    return Amount(amount.low, amount.high, amount.sign, units)


def mic_of(result: Valued) -> tuple[float, float] | None:
    """Return the bounds of the MIC in mg/L. A number in another unit, such as a zone in mm, is none."""
    try:
        amount = _measurement(result)
        if amount is None or amount.low <= 0:
            return None
        if amount.units and not any(re.fullmatch(_MIC_UNIT, unit, re.IGNORECASE) for unit in amount.units):
            return None
        return (
            (amount.low, amount.high)
            if amount.sign in ("", "=")
            else censored(amount.low, amount.high, amount.sign, 0.0)
        )
    except UnusableError:  # no rule reads the MIC, so a faulty one does not spoil the laboratory's judgement
        return None


def presence_of(result: Valued, terms: Terminology) -> str | None:
    """Return whether a marker is `positive` or `negative`, or None. Raise UnusableError if it is said to be both.

    A screen with a drug, such as cefoxitin, is also reported as resistant or susceptible.
    """
    coded = meanings(terms, result.value_codeable_concept or _NO_CODE, *result.interpretation)
    grades = {term.answer for term in coded if term.family == "grade"}
    texts = _value_texts(result)
    grades |= {grade for text in texts for grade in terms.worded("grade", text)}
    found = {grade != NEGATIVE for grade in grades}
    found |= {category != SUSCEPTIBLE for category in response_of(result, terms).categories}
    if result.value_boolean is not None:
        found.add(result.value_boolean)
    if found and is_flagged(result, terms):
        found.add(True)
    if len(found) > 1:
        raise UnusableError("has a value and an interpretation that disagree")
    if found == {False} and not all(terms.worded("grade", text) or terms.worded(_RESPONSE, text) for text in texts):
        return None  # a flag must not clear words that could not be read
    return (POSITIVE if found.pop() else NEGATIVE) if found else None
