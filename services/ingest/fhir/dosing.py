"""This module reads how a medicine is meant to be taken: how often, for how long, where and by which route."""

import re
from collections.abc import Iterable, Sequence

from febris.services.ingest.fhir.caching import cached_if_small
from febris.services.ingest.fhir.codings import meanings
from febris.services.ingest.fhir.datatypes import Codeable, Coding, Period, Quantity
from febris.services.ingest.fhir.resources import Dosage, MedicationRequest, Medicine
from febris.services.ingest.fhir.times import span
from febris.services.ingest.terminology.terms import Terminology
from febris.services.ingest.terminology.values import LONGEST_TEXT
from febris.shared.chart.facts import Dosing, Fact, Halt, Pattern
from febris.shared.chart.time import DAY, HOUR

HALTS = {"stopped": Halt.STOPPED, "on-hold": Halt.ON_HOLD}
"""This gives the halt that each status of a medicine's record states."""

_SECONDS = {
    **dict.fromkeys(("h", "hour"), HOUR),
    **dict.fromkeys(("d", "day"), DAY),
    **dict.fromkeys(("wk", "week"), 7 * DAY),
    **dict.fromkeys(("mo", "month"), 30 * DAY),
    **dict.fromkeys(("a", "year"), 365 * DAY),
}
_LONGEST_COURSE = 100 * 365 * DAY
_LONGEST_VALIDITY = 21 * DAY
"""A longer period of validity says by when a prescription must be collected, and not how long it is taken."""
_LONGEST_TEXT = 500
_IS_FOR_HOME = {"inpatient": False, "community": True, "discharge": True}
_DOSES_A_DAY = {"qd": 1, "od": 1, "daily": 1, "bid": 2, "bd": 2, "tid": 3, "tds": 3, "qid": 4, "qds": 4}
_EVERY_FEW_HOURS = re.compile(r"q ?(\d{1,2}) ?h", re.ASCII)
_LENGTH_IN_WORDS = re.compile(r"\b(?:for|x) ?(\d{1,3}) ?(day|week|d\b)", re.ASCII | re.IGNORECASE)
_SAYINGS_OF_NOT_TAKING = (
    r"only (?:if|when)|(?:start|begin|commence|fill|collect|dispense)(?: \w+){0,3} if|do not (?:start|fill)",
    r"(?:delayed|back-?up) prescription|hold (?:until|pending)|on hold|withheld",
    r"(?:not|never|\w+n't)(?: yet| been)? (?:taking|taken|took|started|filled|collected|picked up)",
    r"did(?: not|n't) (?:take|start|fill|collect|pick up)|stopped|discontinued|refus(?:es|ed|ing)",
    r"(?:vomit|spit)\w*(?: out| up)? (?:every|each|all|the) doses?",
)
_NOT_TAKING = re.compile(rf"\b(?:{'|'.join(_SAYINGS_OF_NOT_TAKING)})\b", re.IGNORECASE)


def says_not_taken(text: str) -> bool:
    """Say whether an instruction or a note has words for a medicine that is held back, refused or given up."""
    return bool(_NOT_TAKING.search(" ".join(text[:LONGEST_TEXT].split())))


def seconds_in(duration: Quantity, usual_unit: str = "") -> float | None:
    """Return a duration in seconds, or None unless it is a positive number in a known unit."""
    units = (unit.strip().lower().removesuffix("s") for unit in duration.units or (usual_unit,))
    each = next((_SECONDS[unit] for unit in units if unit in _SECONDS), None)
    return duration.value * each if each and isinstance(duration.value, float) and duration.value > 0 else None


def end_after(fact: Fact, seconds: float | None, start: float | None = None) -> float | None:
    """Return the latest end of a course of this length, which begins at `start` or else at the fact's time."""
    if start is None and fact.time is not None:
        start = fact.time + fact.uncertainty
    return None if start is None or seconds is None else start + min(seconds, _LONGEST_COURSE)


@cached_if_small
def _said(terms: Terminology, field: Codeable, family: str) -> frozenset[str]:
    """Return the answers of a family that a field's codings mean, or that its words or its very codes spell."""
    by_code = {term.answer for term in meanings(terms, field) if term.family == family and term.answer}
    texts = (*field.texts, *(coding.code for coding in field.coding))
    return frozenset(by_code or {answer for text in texts for answer in terms.worded(family, text[:_LONGEST_TEXT])})


def _said_by_any(terms: Terminology, fields: Iterable[Codeable], family: str) -> set[str]:
    return {answer for field in fields if field.text or field.coding for answer in _said(terms, field, family)}


def systemic_route(terms: Terminology, *sources: Iterable[Codeable]) -> str | None:
    """Return `enteral` or `parenteral`, by the first source that says either. One that says both gives None."""
    for fields in sources:
        if routes := _said_by_any(terms, fields, "systemic"):
            return routes.pop() if len(routes) == 1 else None
    return None


def _interval(dosage: Dosage) -> float | None:
    """Return the seconds from one dose to the next, if the schedule gives them."""
    repeat = dosage.timing.repeat
    if period := seconds_in(Quantity(repeat.period, code=repeat.period_unit)):
        return period / max(repeat.frequency, 1) if isinstance(repeat.frequency, float) else period
    for text in (*(coding.code for coding in dosage.timing.code.coding), dosage.timing.code.text):
        if found := _EVERY_FEW_HOURS.fullmatch(text.lower()):
            return int(found[1]) * HOUR
        if doses := _DOSES_A_DAY.get(text.lower()):
            return DAY / doses
    return None


def _length(dosage: Dosage) -> float | None:
    """Return for how many seconds an instruction holds: by its duration, its number of doses or its words."""
    repeat = dosage.timing.repeat
    if stated := seconds_in(repeat.bounds_duration):
        return stated
    if isinstance(repeat.count, float) and repeat.count > 1 and (interval := _interval(dosage)):
        return repeat.count * interval
    worded = _LENGTH_IN_WORDS.findall(dosage.text[:_LONGEST_TEXT])
    return sum(int(count) * _SECONDS[unit.lower()] for count, unit in worded) or None


def _length_of_all(dosages: Sequence[Dosage]) -> float | None:
    """Return the length of some instructions, one after another. Those that differ only in their route are one."""
    steps = {(dosage.sequence, dosage.timing, dosage.text): _length(dosage) for dosage in dosages}.values()
    return sum(filter(None, steps)) if steps and all(steps) else None


def is_as_needed(dosage: Dosage) -> bool:
    """Return whether an instruction is marked as needed in the fields that FHIR has for it."""
    return dosage.as_needed_boolean or dosage.as_needed_codeable_concept is not None


def _pattern_of(terms: Terminology, dosage: Dosage, *, is_stat: bool) -> Pattern:
    repeat = dosage.timing.repeat
    fields = (dosage.timing.code, Codeable(text=dosage.text), *dosage.additional_instruction)
    said = _said_by_any(terms, fields, "dosing")
    if Pattern.PROPHYLAXIS in said:
        return Pattern.PROPHYLAXIS
    if is_as_needed(dosage) or Pattern.AS_NEEDED in said:
        return Pattern.AS_NEEDED
    if repeat.count is not None:
        return Pattern.ONCE if repeat.count in (1, "1") else Pattern.REGULAR
    # Some EHRs give a one-off order a schedule of once a day, so only words outweigh the word "once".
    if (
        Pattern.ONCE in said
        and Pattern.REGULAR not in said
        and (_interval(dosage) or DAY) >= DAY >= (_length(dosage) or 0)
    ):
        return Pattern.ONCE
    has_schedule = said or _interval(dosage) or _length(dosage) or repeat.bounds_period.end
    return Pattern.ONCE if is_stat and not has_schedule else Pattern.REGULAR


def _pattern(terms: Terminology, medicine: Medicine, dosages: Sequence[Dosage], *, is_stat: bool) -> Pattern:
    """Return how a medicine is meant to be taken. One regular instruction among several makes it regular."""
    purposes = [*medicine.reason_code, medicine.medication_codeable_concept]
    if isinstance(medicine, MedicationRequest):
        purposes.append(medicine.course_of_therapy_type)
    if Pattern.PROPHYLAXIS in _said_by_any(terms, purposes, "dosing"):
        return Pattern.PROPHYLAXIS
    # An order in free text has its instructions in its name.
    named = Dosage(text=medicine.medication_codeable_concept.text)
    stated = [dosage for dosage in dosages if dosage != Dosage(route=dosage.route)] or [named]
    patterns = {_pattern_of(terms, dosage, is_stat=is_stat) for dosage in stated}
    return next(
        each for each in (Pattern.REGULAR, Pattern.PROPHYLAXIS, Pattern.AS_NEEDED, Pattern.ONCE) if each in patterns
    )


def categories_of(medicine: Medicine) -> Sequence[Codeable]:
    """Return a use's categories, of which an order may have several and any other use has one."""
    stated = Codeable((Coding(code=medicine.category),)) if isinstance(medicine.category, str) else medicine.category
    return stated if isinstance(stated, tuple) else (stated,)


def _is_for_home(medicine: Medicine) -> bool | None:
    codes = (coding.code for each in categories_of(medicine) for coding in each.coding)
    return next((_IS_FOR_HOME[code.lower()] for code in codes if code.lower() in _IS_FOR_HOME), None)


def _validity(terms: Terminology, period: Period) -> tuple[float | None, float | None]:
    """Return the start and the end of a period of validity. Nothing else rests on it, so a bad one is passed over."""
    try:
        start = span(period.start, terms.zone)[0] if period.start else None
        return start, sum(span(period.end, terms.zone)) if period.end else None
    except ValueError:
        return None, None


def dosing_of(
    terms: Terminology,
    medicine: Medicine,
    fact: Fact,
    dosages: Sequence[Dosage],
    supply: float | None = None,
    orders: tuple[str, ...] = (),
) -> Dosing:
    """Return how a medicine is meant to be taken. `fact` has the dates that it states, and `supply` is in seconds."""
    start = valid_until = None
    is_stat = False
    if isinstance(medicine, MedicationRequest):
        is_stat = medicine.priority == "stat" and supply is None
        valid_from, valid_until = _validity(terms, medicine.dispense_request.validity_period)
        has_own_start = any(dosage.timing.repeat.bounds_period.start for dosage in dosages)
        if valid_from is not None and not has_own_start and (fact.time is None or valid_from > fact.time):
            start = valid_from
    until = fact.end or end_after(fact, _length_of_all(dosages), start)
    if until is None and valid_until is not None and supply is None:
        longest = end_after(fact, _LONGEST_VALIDITY + DAY, start)
        until = valid_until if longest is None or valid_until <= longest else None
    return Dosing(
        _pattern(terms, medicine, dosages, is_stat=is_stat and until is None),
        start,
        until,
        end_after(fact, supply, start),
        _is_for_home(medicine),
        orders,
    )
