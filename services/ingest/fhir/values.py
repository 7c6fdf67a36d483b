"""The value of an Observation or of one of its components, read as its concept calls for."""

import math

from msgspec.structs import replace

from services.ingest.fhir.reader import Reader
from services.ingest.fhir.resources import Codeable, Component, Observation, Quantity
from services.ingest.terminology.codes import Term
from services.ingest.terminology.cultures import NO_GROWTH, growth_in, growth_of
from services.ingest.terminology.terms import Concept
from services.ingest.terminology.values import (
    Amount,
    UnusableError,
    Value,
    amount_in,
    grade_in,
    grade_of,
    quantity,
    tidy,
)

Valued = Observation | Component

_INSIGNIFICANT_COLONIES = 10_000


def quantity_as_sent(given: Quantity) -> str:
    number = f"{given.value:.10g}" if isinstance(given.value, float) else given.value
    return f"{given.comparator}{number} {given.unit or given.code}".strip()[:200]


def as_sent(result: Valued) -> str:
    if (given := result.value_quantity) and given.value is not None:
        return quantity_as_sent(given)
    if coded := result.value_codeable_concept:
        return next(iter(coded.texts or [coding.code for coding in coded.coding]), "")[:200]
    if between := result.value_range:
        return f"{between.low.value}-{between.high.value} {between.high.unit}".strip()[:200]
    simple = (result.value_string, result.value_boolean, result.value_integer)
    return next((str(value)[:200] for value in simple if value is not None), "")


def _text(result: Valued) -> str | None:
    if result.value_string is not None:
        return result.value_string
    if result.value_quantity and isinstance(result.value_quantity.value, str):
        return result.value_quantity.comparator + result.value_quantity.value
    return next(iter(result.value_codeable_concept.texts), None) if result.value_codeable_concept else None


def _bound(given: Quantity, default: float) -> float:
    if isinstance(given.value, str):
        raise UnusableError("has a range whose ends are not numbers")
    return default if given.value is None else given.value


def _amount(result: Valued) -> Amount | None:
    if (given := result.value_quantity) and isinstance(given.value, float):
        return Amount(given.value, given.value, given.comparator, given.units)
    if result.value_integer is not None:
        number = float(max(-1, min(result.value_integer, 10**15)))
        return Amount(number, number)
    if between := result.value_range:
        units = tuple(dict.fromkeys(between.low.units + between.high.units))
        return Amount(_bound(between.low, 0.0), _bound(between.high, math.inf), "", units)
    return None


def _absent(result: Valued, concept: Concept, reader: Reader) -> list[Value]:
    """For a result that holds no value in a form that its concept can have."""
    if (
        result.value_ratio
        or result.value_sampled_data
        or result.value_codeable_concept
        or result.value_boolean is not None
    ):
        raise UnusableError("has a value that Febris does not know")
    if reader.answer("flag", *result.interpretation) == "abnormal":
        raise UnusableError("is flagged abnormal but has no value")
    reason = result.data_absent_reason
    return [
        Value(concept.key, answer="not-done" if reason and reader.answer("absence", reason) == "not-done" else None)
    ]


def _measured(result: Valued, concept: Concept, term: Term, text: str | None, reader: Reader) -> list[Value]:
    amount = _amount(result)
    if amount is None and text is not None:
        amount = amount_in(concept.phrases.get(text.casefold(), text))
        if amount is None:
            raise UnusableError("has a text that is no number")
        amount = replace(amount, units=(*amount.units, *(result.value_quantity or Quantity()).units))
    if amount is None:
        return _absent(result, concept, reader)
    usual: tuple[str, ...] = ()
    if not amount.units:
        ranges = (unit for normal in result.reference_range for unit in normal.low.units + normal.high.units)
        usual = tuple(dict.fromkeys(ranges)) or ((term.unit,) if term.unit else ())
    return [quantity(reader.terms, concept, amount, usual)]


def _grade(result: Valued, concept: Concept, text: str | None, reader: Reader) -> str | None:
    for term in reader.meanings(result.value_codeable_concept or Codeable()):
        if term.family in ("grade", concept.key) and term.answer:
            return term.answer
    if result.value_boolean is not None:
        return "positive" if result.value_boolean else "negative"
    if amount := _amount(result):
        return grade_of(concept, amount)
    if text is not None:
        return grade_in(reader.terms, concept, text)
    return reader.answer("grade", *result.interpretation)


def growth(coded: Codeable, text: str | None, reader: Reader) -> list[str]:
    """An organism's code says more than any words, and words more than a code for "positive"."""
    by_code = {grown.group for term in reader.meanings(coded) if (grown := growth_of(term))}
    by_words = set(growth_in(reader.terms, text)) if text and by_code <= {"unidentified", NO_GROWTH} else set()
    found = by_code | by_words
    return sorted(found - {NO_GROWTH, "unidentified"} or found - {NO_GROWTH} or found)


def _cultured(result: Valued, concept: Concept, text: str | None, reader: Reader) -> list[Value]:
    answers = growth(result.value_codeable_concept or Codeable(), text, reader)
    if not answers and (amount := _amount(result)):
        few = amount.high == 0 or (amount.sign == "<" and amount.high <= _INSIGNIFICANT_COLONIES)
        answers = [NO_GROWTH if few else "unidentified"]
    if not answers and text and concept.key == "colony-count":
        answers = [NO_GROWTH if text.strip() == "0" else "unidentified"]
    if not answers and result.value_boolean is not None:
        answers = ["unidentified" if result.value_boolean else NO_GROWTH]
    unfinished = text is not None and "unfinished" in reader.terms.worded("wording", text)
    if answers:
        return [Value(concept.key, answer=answer, unfinished=unfinished) for answer in answers]
    if isinstance(result, Observation) and (result.has_member or result.component):
        return [Value(concept.key, unfinished=unfinished)]
    if text is not None:
        raise UnusableError("has a text that says neither what grew nor that nothing did")
    return _absent(result, concept, reader)


def impression(coded: list[Codeable], reader: Reader) -> str | None:
    """Whether a study was normal. Free text is not read: its negations are too varied."""
    if reader.findings(*coded):
        return "abnormal"
    grade = reader.answer("grade", *coded)
    return reader.answer("flag", *coded) or (grade and ("normal" if grade == "negative" else "abnormal"))


def values_of(result: Valued, concept: Concept, term: Term, reader: Reader) -> list[Value]:
    """Raises UnusableError."""
    if concept.type == "marker" or term.answer:
        return [Value(concept.key, answer=term.answer)]
    whole = _text(result)
    text = None if whole is None else tidy(whole)
    absence = reader.terms.worded("absence", text) if text is not None else ()
    if absence and reader.answer("flag", *result.interpretation) != "abnormal":
        coded = reader.meanings(result.value_codeable_concept or Codeable())
        if not any(found.family != "absence" for found in coded):
            return [Value(concept.key, answer="not-done" if "not-done" in absence else None)]
    if concept.type == "quantity":
        return _measured(result, concept, term, text, reader)
    if concept.type == "culture":
        return _cultured(result, concept, whole, reader)
    if concept.type == "study":
        coded_values = [*result.interpretation, result.value_codeable_concept or Codeable()]
        return [Value(concept.key, answer=impression(coded_values, reader))]
    grade = _grade(result, concept, text, reader)
    if concept.type == "grade":
        return [Value(concept.key, answer=grade)] if grade else _absent(result, concept, reader)
    if grade is None and (result.data_absent_reason or result.value_codeable_concept):
        return _absent(result, concept, reader)
    return [Value(concept.key, answer="absent" if grade == "negative" else "present")]
