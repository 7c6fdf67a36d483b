"""This module reads the value of an Observation or of one of its components, as its concept's type calls for."""

import re

from msgspec.structs import replace

from febris.services.ingest.fhir.codings import coded_answer, findings_in, meanings
from febris.services.ingest.fhir.culture_values import culture_values, is_unfinished
from febris.services.ingest.fhir.datatypes import Codeable, Quantity
from febris.services.ingest.fhir.sent_values import (
    Valued,
    amount_of,
    has_unread_value,
    is_flagged,
    is_panel,
    notes_of,
    text_of,
)
from febris.services.ingest.terminology.codes import Term
from febris.services.ingest.terminology.cultures.growth import (
    NO_GROWTH,
    is_only_a_comment,
    is_only_a_denial,
    is_understood,
)
from febris.services.ingest.terminology.results.grades import NEGATIVE, POSITIVE, grade_in, grade_of
from febris.services.ingest.terminology.terms import Concept, Terminology
from febris.services.ingest.terminology.values import UnusableError, Value, amount_in, quantity, tidy

_GRADED_INSTEAD = {"urine-wbc": "urine-wbc-graded", "urine-wbc-per-volume": "urine-wbc-graded"}
"""Some laboratories give these counts in words. Each maps to the concept that holds such a grade."""

_ONE_CULTURE_OF_THE_SAMPLE = frozenset({"urine-culture", "csf-culture"})
"""These samples have one culture, which must say whether anything grew. Blood and swabs have several."""

_POINTER = re.compile(
    r"(?:please )?(?:see|read|refer to)(?: the)? (?:notes?|comments?|below|text|report)(?: below)?|comments?|note",
    re.IGNORECASE,
)
_ONLY_IN_A_NOTE = "has its result only in a note"


def _has_a_telling_note(result: Valued, terms: Terminology) -> bool:
    """Say whether a note may hold a result, and does not just say that the test is pending or was not done."""
    notes = (tidy(note) for note in notes_of(result))
    return any(not (terms.worded("absence", note) or is_only_a_comment(terms, note)) for note in notes)


def _is_equivocal(result: Valued) -> bool:
    return any(flag.has("ind", "e") for flag in result.interpretation)


def _no_value(result: Valued, concept: Concept, terms: Terminology) -> list[Value]:
    """Read a result that was sent without a value, or with words that only say so."""
    if is_flagged(result, terms):
        raise UnusableError("is flagged abnormal but has no value")
    if _has_a_telling_note(result, terms):
        raise UnusableError(_ONLY_IN_A_NOTE)
    reason = result.data_absent_reason
    is_not_done = reason is not None and coded_answer(terms, "absence", reason) == "not-done"
    return [Value(concept.key, answer="not-done" if is_not_done else None)]


def _nothing_read(result: Valued, concept: Concept, terms: Terminology) -> list[Value]:
    """Read a result that holds no value in a form that its concept can have. Any other form is unusable."""
    if has_unread_value(result) or result.value_codeable_concept or result.value_boolean is not None:
        raise UnusableError("has a value that Febris does not know")
    return _no_value(result, concept, terms)


def _grade(result: Valued, concept: Concept, text: str | None, terms: Terminology) -> str | None:
    """Return a grade such as `negative`, by the first of: a code, a boolean, a number, the words, a flag."""
    coded = result.value_codeable_concept or Codeable()
    for term in meanings(terms, coded):
        if term.family in ("grade", concept.key) and term.answer:
            return term.answer
    if result.value_boolean is not None:
        return POSITIVE if result.value_boolean else NEGATIVE
    if amount := amount_of(result):
        return grade_of(terms, concept, amount)
    if text is not None:
        return grade_in(terms, concept, text)
    by_flag = coded_answer(terms, "grade", *result.interpretation)
    # A flag stands in for a missing value, but must not clear a value that could not be read.
    has_more = coded.coding or has_unread_value(result)
    return None if by_flag == NEGATIVE and has_more else by_flag


def _graded(result: Valued, concept: Concept, text: str | None, terms: Terminology) -> list[Value]:
    grade = _grade(result, concept, text, terms)
    if grade in (None, NEGATIVE) and _is_equivocal(result):
        raise UnusableError("is flagged as equivocal")
    if grade == NEGATIVE and is_flagged(result, terms):
        raise UnusableError("says negative but is flagged abnormal")
    return [Value(concept.key, answer=grade)] if grade else _nothing_read(result, concept, terms)


def usual_units(result: Valued, term: Term) -> tuple[str, ...]:
    """Return the unit of a number that was sent with none: that of its reference range, or else the site's."""
    ranges = (unit for normal in result.reference_range for unit in normal.low.units + normal.high.units)
    return tuple(dict.fromkeys(ranges)) or ((term.unit,) if term.unit else ())


def _measured(result: Valued, concept: Concept, term: Term, text: str | None, terms: Terminology) -> list[Value]:
    """Read a number or a range into its concept's unit. With no unit, that of the reference range or site is used."""
    amount = amount_of(result)
    if amount is None and text is not None and (amount := amount_in(concept.phrases.get(text.casefold(), text))):
        amount = replace(amount, units=(*amount.units, *(result.value_quantity or Quantity()).units))
    if amount is None:
        if concept.key in _GRADED_INSTEAD and (text is not None or result.value_codeable_concept):
            return _graded(result, terms.concepts[_GRADED_INSTEAD[concept.key]], text, terms)
        if text is not None:
            raise UnusableError("has a text that is no number")
        return _nothing_read(result, concept, terms)
    return [quantity(terms, concept, amount, () if amount.units else usual_units(result, term))]


def _leaves_it_to_its_members(result: Valued, text: str | None) -> bool:
    """Say whether it is a panel whose own value, if it has one, is only a heading or a pointer."""
    if not is_panel(result):
        return False
    if text is None:
        return not (result.value_codeable_concept or has_unread_value(result))
    return is_understood(text) or _POINTER.fullmatch(tidy(text)) is not None


def _cultured(result: Valued, concept: Concept, term: Term, terms: Terminology) -> list[Value]:
    if values := culture_values(result, concept, term, terms):
        return values
    text = text_of(result)
    if _leaves_it_to_its_members(result, text):
        return [Value(concept.key, unfinished=is_unfinished(result, terms))]
    if text is None:
        return _nothing_read(result, concept, terms)
    is_a_denial = concept.key not in _ONE_CULTURE_OF_THE_SAMPLE and is_only_a_denial(text)
    if is_a_denial or is_only_a_comment(terms, text):
        return [replace(value, unfinished=is_unfinished(result, terms)) for value in _no_value(result, concept, terms)]
    raise UnusableError("has a text that says neither what grew nor that nothing did")


def _finding(result: Valued, concept: Concept, text: str | None, terms: Terminology) -> list[Value]:
    grade = _grade(result, concept, text, terms)
    if grade is None and (result.data_absent_reason or result.value_codeable_concept):
        return _nothing_read(result, concept, terms)
    return [Value(concept.key, answer="absent" if grade == NEGATIVE else "present")]


def impression(coded: list[Codeable], terms: Terminology) -> str | None:
    """Return whether a study was `normal` or `abnormal`, by codes alone: negations in free text are too varied."""
    if findings_in(terms, *coded):
        return "abnormal"
    if flag := coded_answer(terms, "flag", *coded):
        return flag
    if grade := coded_answer(terms, "grade", *coded):
        return "normal" if grade == NEGATIVE else "abnormal"
    return None


def _missing_value(result: Valued, concept: Concept, text: str, terms: Terminology) -> list[Value]:
    """Read a text that only points to a note, or says that there is no value. Return nothing for any other text."""
    if concept.type != "study" and notes_of(result) and _POINTER.fullmatch(text):
        return _no_value(result, concept, terms)
    absence = terms.worded("absence", text)
    coded = result.value_codeable_concept or Codeable()
    if not absence or any(term.family != "absence" for term in meanings(terms, coded)):
        return []
    if "not-done" in absence and not is_flagged(result, terms):
        return [Value(concept.key, answer="not-done")]
    is_a_panel_of_isolates = concept.type == "culture" and _leaves_it_to_its_members(result, text)
    if concept.type == "study" or is_a_panel_of_isolates:
        return []
    return _no_value(result, concept, terms)


def _by_type(result: Valued, concept: Concept, term: Term, terms: Terminology) -> list[Value]:
    if term.answer:
        return [Value(concept.key, answer=term.answer)]
    whole = text_of(result)
    text = None if whole is None else tidy(whole)
    if text is not None and (missing := _missing_value(result, concept, text, terms)):
        return missing
    match concept.type:
        case "quantity":
            return _measured(result, concept, term, text, terms)
        case "culture":
            return _cultured(result, concept, term, terms)
        case "grade":
            return _graded(result, concept, text, terms)
        case "study":
            coded = [*result.interpretation, result.value_codeable_concept or Codeable()]
            return [Value(concept.key, answer=impression(coded, terms))]
    return _finding(result, concept, text, terms)


def values_of(result: Valued, concept: Concept, term: Term, terms: Terminology) -> list[Value]:
    """Read the value of a known test, or raise UnusableError.

    Each value has the material that the test's code gives, and the name of what the test looks for.
    """
    values = _by_type(result, concept, term, terms)
    if term.material:
        values = [replace(value, material=term.material) for value in values]
    if term.name and concept.type in ("grade", "culture"):
        values = [replace(value, name=value.name or term.name) for value in values]
    if term.name and concept.type == "culture":  # a culture for one organism does not show that no other grew
        values = [replace(value, answer=None) if value.answer == NO_GROWTH else value for value in values]
    return values
