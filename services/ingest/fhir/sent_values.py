"""This module takes out what an Observation or a component holds as sent, before a concept gives it a meaning."""

import math

from febris.services.ingest.fhir.codings import coded_or_worded_answer, meanings
from febris.services.ingest.fhir.datatypes import Quantity
from febris.services.ingest.fhir.resources import Component, Observation
from febris.services.ingest.terminology.terms import Terminology
from febris.services.ingest.terminology.values import Amount, UnusableError

Valued = Observation | Component
"""This is anything that has a test's code and a value."""

_CRITICAL = ("aa", "hh", "ll")  # Senders often leave out the system of a flag.


def as_component(observation: Observation) -> Component:
    """Return only the code, the value, the flags and the reference range of an Observation."""
    return Component(**{name: getattr(observation, name) for name in Component.__struct_fields__})


def as_sent(result: Valued) -> str:
    """Return the value as a short text to show, such as `>182 mg/L`, or "" if there is none."""
    if (given := result.value_quantity) and given.value is not None:
        number = f"{given.value:z.10g}" if isinstance(given.value, float) else given.value
        return f"{given.comparator}{number} {given.unit or given.code}".strip()[:200]
    if coded := result.value_codeable_concept:
        return next(iter(coded.texts or [coding.code for coding in coded.coding]), "")[:200]
    if between := result.value_range:
        return f"{between.low.value}-{between.high.value} {between.high.unit}".strip()[:200]
    simple = (text_of(result), result.value_boolean, result.value_integer, result.value_date_time, result.value_time)
    return next((str(value)[:200] for value in simple if value is not None), "")


def text_of(result: Valued) -> str | None:
    """Return the value if it is words, or else None. A titre that was sent as a ratio is written out, as `<1:2`."""
    if result.value_string is not None:
        return result.value_string
    if result.value_quantity and isinstance(result.value_quantity.value, str):
        return result.value_quantity.comparator + result.value_quantity.value
    if result.value_codeable_concept:
        return next(iter(result.value_codeable_concept.texts), None)
    if (ratio := result.value_ratio) and ratio.numerator.value == 1 and isinstance(ratio.denominator.value, float):
        return f"{ratio.numerator.comparator or ratio.denominator.comparator}1:{ratio.denominator.value:g}"
    return result.value_markdown


def is_only_a_number(result: Valued) -> bool:
    """Say whether the value is a quantity, with no words beside it."""
    given = result.value_quantity
    return given is not None and type(given.value) is float and text_of(result) is None


def _bound(given: Quantity, default: float) -> float:
    if isinstance(given.value, str):
        raise UnusableError("has a range whose ends are not numbers")
    return default if given.value is None else given.value


def amount_of(result: Valued) -> Amount | None:
    """Return the value if it is a number or a range, or else None. Raise UnusableError if a range's ends are words."""
    if (given := result.value_quantity) and isinstance(given.value, float):
        return Amount(given.value, given.value, given.comparator, given.units)
    if result.value_integer is not None:
        number = float(max(-1, min(result.value_integer, 10**15)))
        return Amount(number, number)
    if between := result.value_range:
        units = tuple(dict.fromkeys(between.low.units + between.high.units))
        return Amount(_bound(between.low, 0.0), _bound(between.high, math.inf), "", units)
    return None


def has_unread_value(result: Valued) -> bool:
    """Say whether a result has a value of a kind that no concept reads, such as an attachment or a date."""
    kinds = (
        result.value_ratio,
        result.value_sampled_data,
        result.value_attachment,
        result.value_reference,
        result.value_period,
        result.value_date_time,
        result.value_time,
    )
    return any(value is not None for value in kinds)


def is_panel(result: Valued) -> bool:
    """Say whether a result has members or components."""
    return isinstance(result, Observation) and bool(result.has_member or result.component)


def notes_of(result: Valued) -> list[str]:
    """Return the texts of an Observation's notes that are not blank. A component has none."""
    if not isinstance(result, Observation) or not result.note:
        return []
    return [note.text for note in result.note if note.text.strip()]


def is_flagged(result: Valued, terms: Terminology) -> bool:
    """Say whether the laboratory marked a result abnormal, positive or reactive."""
    flags = {(term.family, term.answer) for term in meanings(terms, *result.interpretation)}
    return ("flag", "abnormal") in flags or ("grade", "positive") in flags


def is_critical(result: Valued, terms: Terminology) -> bool:
    """Say whether the laboratory marked a result critical."""
    flags = result.interpretation
    return bool(flags) and bool(coded_or_worded_answer(terms, "alarm", *flags) or any(f.has(*_CRITICAL) for f in flags))
