"""This module recognises a test of susceptibility or of resistance, by its code or its name, and reads it."""

from typing import NamedTuple

from msgspec.structs import replace

from febris.services.ingest.fhir.caching import cached_if_small
from febris.services.ingest.fhir.codings import meaning_of_code, meanings, name_of
from febris.services.ingest.fhir.datatypes import Codeable
from febris.services.ingest.fhir.mentions import doubts_in_note, organisms_mentioned
from febris.services.ingest.fhir.reader import EntryReader
from febris.services.ingest.fhir.sent_values import Valued, as_sent, is_flagged, is_panel, notes_of, text_of
from febris.services.ingest.fhir.susceptibility_values import (
    CATEGORIES,
    NOT_DONE,
    category_of,
    mic_of,
    presence_of,
    response_of,
)
from febris.services.ingest.fhir.unknown_results import (
    critical_values,
    has_value,
    naming_of,
    read_by_value,
    unread_values,
)
from febris.services.ingest.terminology.results.grades import POSITIVE
from febris.services.ingest.terminology.results.notes import statements_in
from febris.services.ingest.terminology.susceptibility.drugs import (
    DIFFUSION,
    LONGEST_NAME,
    DrugTest,
    antibiotic_among,
    breakpoint_in,
    drug_named,
    is_by_diffusion,
    is_of_something_else,
)
from febris.services.ingest.terminology.susceptibility.markers import (
    marker_tested,
    markers_of_organisms,
    markers_stated,
)
from febris.services.ingest.terminology.terms import Terminology
from febris.services.ingest.terminology.values import LONGEST_TEXT, UnusableError, Value
from febris.shared.chart.facts import (
    RESISTANCE_MARKER,
    SUSCEPTIBILITY,
    UNKNOWN_RESULT,
    UNKNOWN_SUSCEPTIBILITY,
    UNREAD_TEST,
)

SUSCEPTIBILITY_CONCEPTS = (SUSCEPTIBILITY, UNKNOWN_SUSCEPTIBILITY, RESISTANCE_MARKER)
_NO_CODE = Codeable()


class _Test(NamedTuple):
    """A _Test is what a result would be of, if its value has the form of a susceptibility or of a marker."""

    blank: Value
    """This has the concept, the drug or marker, and the breakpoint, but no result yet."""
    is_certain: bool
    """Its code or its name says what kind of test it is, so that even a bare MIC or a pending result is one."""
    has_mic: bool = True


def _the_one(found: set[str | None]) -> str | None:
    return found.pop() if len(found) == 1 else None


@cached_if_small
def _test_of(terms: Terminology, code: Codeable) -> _Test:
    """Work out what a test is of. Its names can narrow or contradict its code, but never widen it."""
    term = meaning_of_code(terms, code).term
    family, stated = (term.family, term.answer) if term else (None, None)
    names = [text[: LONGEST_NAME + 1] for text in code.texts]
    if family == RESISTANCE_MARKER and stated:
        return _Test(Value(RESISTANCE_MARKER, name=stated), is_certain=True)
    if marker := _the_one(set(map(marker_tested, names))):
        return _Test(Value(RESISTANCE_MARKER, name=marker), is_certain=family is not None)
    if family == RESISTANCE_MARKER:
        return _Test(Value(RESISTANCE_MARKER, name="other"), is_certain=True)

    coded = DrugTest.parse(stated or antibiotic_among(meanings(terms, code)) or "")
    named = set(map(drug_named, names))
    drug = _the_one({coded.drug, *(named - {None})}) if coded.drug else _the_one(named)
    breakpoints = {coded.breakpoint, *map(breakpoint_in, names)} - {None}
    has_mic = not (term and term.name == DIFFUSION) and not any(map(is_by_diffusion, names))
    is_ordinary = family != UNKNOWN_SUSCEPTIBILITY and not any(map(is_of_something_else, names))
    if not (drug and is_ordinary) or len(breakpoints) > 1:
        return _Test(Value(UNKNOWN_SUSCEPTIBILITY, name=name_of(code)), is_certain=bool(stated), has_mic=has_mic)
    blank = Value(SUSCEPTIBILITY, name=drug, breakpoint=next(iter(breakpoints), None))
    is_certain = family is not None or any("mic" in name.lower().replace("(", " ").strip(")").split() for name in names)
    return _Test(blank, is_certain, has_mic)


def _has_the_form(result: Valued, test: _Test, terms: Terminology) -> bool:
    """Say whether a value shows that it is such a test. A number never does, since a drug's level is one too."""
    if test.blank.concept == RESISTANCE_MARKER:
        return bool(result.interpretation) or has_value(result, terms)
    response = response_of(result, terms)
    if test.blank.concept == SUSCEPTIBILITY:
        return bool(response.categories)
    if not response.is_understood or organisms_mentioned(terms, name_of(result.code)):  # it is an organism's own result
        return False
    if not CATEGORIES.isdisjoint(response.coded):
        return True
    # Under a name that is not known, one letter may mean anything, as R does for "right".
    is_spelt_out = len(as_sent(result).strip()) > len("SDD")
    return bool(response.categories) and is_spelt_out and not naming_of(terms, result.code).is_irrelevant


def _stated(result: Valued, test: _Test, terms: Terminology) -> Value:
    if test.blank.concept == RESISTANCE_MARKER:
        return replace(test.blank, answer=presence_of(result, terms))
    low, high = (test.has_mic and mic_of(result)) or (None, None)
    return replace(test.blank, answer=category_of(result, terms), low=low, high=high)


def _is_wholly_read(result: Valued, stated: Value, terms: Terminology) -> bool:
    """Say whether a value states all that its result says. An MIC alone does, though it decides nothing."""
    if stated.answer is not None or stated.concept == RESISTANCE_MARKER:
        return stated.answer is not None
    response = response_of(result, terms)
    says_something = stated.low is not None or bool(response.coded | response.worded)
    return says_something and response.is_understood and not response.categories and not is_flagged(result, terms)


def _doubts(result: Valued, stated: Value, terms: Terminology) -> list[Value]:
    """Return what stands against the models that read no susceptibility: for them, it shows that something grew."""
    doubts = unread_values(result, None, terms)
    if stated.low is not None or stated.answer in CATEGORIES:
        doubts.append(Value(UNKNOWN_RESULT, answer=UNREAD_TEST, name=name_of(result.code)))
    if _is_wholly_read(result, stated, terms):
        doubts = [replace(each, read_as=stated.concept) if each.concept == UNKNOWN_RESULT else each for each in doubts]
    in_notes = doubts_in_note(terms, "\n".join(notes_of(result)), None, of_culture=False, is_about_drugs=True)
    return doubts + in_notes + critical_values(result, terms)


def markers_in(result: Valued, terms: Terminology, *, is_named_by_its_code: bool) -> list[Value]:
    """Return the markers that a result's value or notes give its organism. Some senders name that in the code."""
    value = result.value_codeable_concept or _NO_CODE
    is_named_by_its_value = bool(organisms_mentioned(terms, text_of(result) or "", value))
    coded = [value, result.code] if is_named_by_its_code and not is_named_by_its_value else [value]
    notes = [statements_in(terms, note[:LONGEST_TEXT]) for note in notes_of(result)]
    texts = [text_of(result) or "", *(text for each in coded for text in each.texts), *notes]
    codes = [terms.canonical(f"{coding.system}|{coding.code}") for each in coded for coding in each.coding]
    markers = markers_of_organisms([code.removeprefix("snomed|") for code in codes])
    markers += markers_stated("\n".join(dict.fromkeys(texts))[: 2 * LONGEST_TEXT])
    return [Value(RESISTANCE_MARKER, answer=POSITIVE, name=marker) for marker in dict.fromkeys(markers)]


def read_susceptibility(result: Valued, reader: EntryReader) -> tuple[list[Value], str | None] | None:
    """Return the values of a susceptibility or a marker, and why it was set aside if it was.

    Return None for any other result.
    """
    terms = reader.terms
    term = meaning_of_code(terms, result.code).term
    if term and term.family not in SUSCEPTIBILITY_CONCEPTS:
        return None
    test = _test_of(terms, result.code)
    is_a_group = is_panel(result) and test.blank.concept == UNKNOWN_SUSCEPTIBILITY
    if is_a_group or not (test.is_certain or _has_the_form(result, test, terms)):
        return None
    if term is None and read_by_value(result, terms):
        return None
    if term is None and test.blank.concept == UNKNOWN_SUSCEPTIBILITY:
        reader.note_unknown(result.code)
    problem = None
    try:
        stated = _stated(result, test, terms)
    except UnusableError as error:
        stated = test.blank
        problem = reader.set_aside(f"{terms.title_of(stated.concept)} {error}.", as_sent(result))
    doubts = [] if stated.answer == NOT_DONE and not notes_of(result) else _doubts(result, stated, terms)
    return list(dict.fromkeys([stated, *doubts])), problem
