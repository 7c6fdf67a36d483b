"""This module works out what one result says, from its test's code and its value together."""

import re
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from febris.services.ingest.fhir.codings import coded_answer, meaning_of_code, meanings
from febris.services.ingest.fhir.datatypes import Codeable
from febris.services.ingest.fhir.diagnoses import diagnoses_in
from febris.services.ingest.fhir.imaging_reports import IMAGING, doubts_in_imaging
from febris.services.ingest.fhir.mentions import (
    doubts_beside_growth,
    doubts_in_note,
    drugs_mentioned,
    drugs_said_to_be_taken,
    findings_mentioned,
    organisms_mentioned,
)
from febris.services.ingest.fhir.reader import EntryReader
from febris.services.ingest.fhir.remarks import remarks_in, remarks_in_comment
from febris.services.ingest.fhir.sent_values import Valued, as_sent, is_critical, notes_of, text_of
from febris.services.ingest.fhir.susceptibilities import SUSCEPTIBILITY_CONCEPTS, markers_in, read_susceptibility
from febris.services.ingest.fhir.unknown_results import (
    NOT_READ,
    SPECIMEN_SOURCE,
    collection_values,
    critical_values,
    has_value,
    is_negative,
    panel_values,
    read_by_value,
    unknown_values,
    unread_values,
    words_of,
)
from febris.services.ingest.fhir.values import values_of
from febris.services.ingest.terminology.codes import IGNORE, Term
from febris.services.ingest.terminology.naming import NameHint
from febris.services.ingest.terminology.terms import Concept, Terminology
from febris.services.ingest.terminology.values import Amount, UnusableError, Value, quantity
from febris.shared.chart.facts import CRITICAL_RESULT, HIGH, LOW, NORMAL, NOTHING_GREW, UNKNOWN_RESULT
from febris.shared.chart.ties import MONITORED
from febris.shared.clinical.laboratory import BACTERIOLOGY, material_of_concept

_NO_VALUE = (Value(""),)
_NO_CODE = Codeable()
_MAY_GIVE_MARKERS = frozenset({*BACTERIOLOGY, *SUSCEPTIBILITY_CONCEPTS})
_FLAGGED_LEVELS = {"low": LOW, "high": HIGH}
_PRESSURES = re.compile(r"(\d{1,3}) ?/ ?(\d{1,3})(?: ?\(\d{1,3}\))?(?: ?mm ?hg)?", re.IGNORECASE)


class ResultMeaning(Struct, frozen=True, gc=False):
    """A ResultMeaning is what an Observation or one of its components says, ready to become facts."""

    code: str
    """This is the coding that identifies the test, as `system|code`."""
    codes: tuple[str, ...]
    sent: str
    values: Sequence[Value]
    """Each of these becomes a fact. There is always one, whose concept is empty if the result says nothing."""
    problem: str | None
    """If this is set, it says why the value was set aside."""
    level: int


def _pressures(result: Valued, terms: Terminology) -> list[Value]:
    """Read a blood pressure that was sent as a text, such as `110/70`, into its systolic and diastolic values."""
    if result.value_string is None:
        return []
    both = _PRESSURES.fullmatch(result.value_string[:100].strip())
    if both is None:
        return [Value(UNKNOWN_RESULT, answer="systolic-pressure", name="a blood pressure")]
    numbers = {"systolic-pressure": float(both[1]), "diastolic-pressure": float(both[2])}
    return [quantity(terms, terms.concepts[key], Amount(n, n)) for key, n in numbers.items()]


def _organisms_in(result: Valued, terms: Terminology) -> list[Value]:
    return organisms_mentioned(terms, words_of(result), result.value_codeable_concept or _NO_CODE)


def _of_marker(result: Valued, concept: Concept, term: Term, terms: Terminology) -> list[Value]:
    """Read a known test whose value no model takes as it is, such as a panel or a chief complaint."""
    marker = Value(concept.key, answer=term.answer, material=term.material)
    if concept.key == "complaint":
        complaint = result.value_codeable_concept or Codeable(text=words_of(result))
        return [*diagnoses_in(terms, complaint), *drugs_mentioned(terms, words_of(result))]
    if concept.key == SPECIMEN_SOURCE:
        return collection_values(result, terms)
    if concept.key == "blood-pressure":
        return _pressures(result, terms) or [marker]
    if concept.key in NOT_READ:
        panel = panel_values(NameHint(material=term.material)) if concept.key == "panel" else []
        return [marker, *panel, *unread_values(result, term.material, terms)]
    if concept.key == "other-microbiology" and has_value(result, terms) and not is_negative(result, terms):
        organisms = [replace(value, material=term.material) for value in _organisms_in(result, terms)]
        return [replace(marker, answer="positive", name=term.name), *organisms]
    return [marker]


def _in_notes(result: Valued, concept: Concept, term: Term, terms: Terminology) -> list[Value]:
    """Return the doubts that a result's notes raise. The note on a test for one organism only lists what is sought."""
    note = "\n".join(notes_of(result))
    if term.name or concept.key in ("screening-swab", "other-microbiology", *NOT_READ):
        return drugs_said_to_be_taken(terms, note)
    found = doubts_in_note(terms, note, term.material, of_culture=concept.type == "culture")
    return [replace(value, material=term.material) for value in found]


def _if_critical(result: Valued, concept: Concept, term: Term, terms: Terminology) -> list[Value]:
    """Return a value for a critical flag on a measurement. A monitor may flag its readings without end."""
    if concept.type == "quantity" and concept.key not in MONITORED and is_critical(result, terms):
        return [Value(CRITICAL_RESULT, name=concept.name, material=material_of_concept(concept.key) or term.material)]
    return []


def _in_study(result: Valued, concept: Concept, impression: str | None, terms: Terminology) -> list[Value]:
    """Return the doubts that a study's value and notes raise. The display of a code that was read is not among them."""
    coded = result.value_codeable_concept
    value = "" if coded and meanings(terms, coded) and impression else words_of(result)
    words = "\n".join([value, *notes_of(result)])
    return doubts_in_imaging(concept.key, words, (coded or _NO_CODE,), terms, impression=impression)


def _values_of_known_test(result: Valued, concept: Concept | None, term: Term, terms: Terminology) -> list[Value]:
    """Read a result whose code has a meaning, with the doubts that its words raise. Raise UnusableError."""
    if term.family == IGNORE:
        return []
    if concept is None:  # the test is irrelevant, but its words or its flag may not be
        mentioned = _organisms_in(result, terms) + findings_mentioned(terms, words_of(result))
        in_note = doubts_in_note(terms, "\n".join(notes_of(result)), term.material, of_culture=False)
        return mentioned + in_note + critical_values(result, terms)
    if concept.type == "marker":
        values = _of_marker(result, concept, term, terms)
    else:
        values = values_of(result, concept, term, terms)
    if concept.key in IMAGING:
        return values + _in_study(result, concept, values[0].answer, terms)
    values += _if_critical(result, concept, term, terms)
    has_grown = concept.type == "culture" and values[0].answer not in NOTHING_GREW
    if not notes_of(result):
        return values
    if has_grown:
        return values + doubts_beside_growth(terms, "\n".join(notes_of(result)), term.material)
    return values + _in_notes(result, concept, term, terms)


def level_of(result: Valued, terms: Terminology) -> int:
    """Return LOW, NORMAL or HIGH by the laboratory's reference range, or else by its flag. With neither, return 0."""
    given = result.value_quantity
    if result.reference_range and given and isinstance(given.value, float):
        low, high = result.reference_range[0].low.value, result.reference_range[0].high.value
        if isinstance(low, float) and given.value < low:
            return LOW
        if isinstance(high, float) and given.value > high:
            return HIGH
        if isinstance(low, float) or isinstance(high, float):
            return NORMAL
    if not result.interpretation:
        return 0
    return _FLAGGED_LEVELS.get(coded_answer(terms, "level", *result.interpretation) or "", 0)


def _values_of_unknown_test(result: Valued, reader: EntryReader) -> Sequence[Value]:
    """Read a result whose code has no meaning, and report the code unless the value explains the result."""
    if understood := read_by_value(result, reader.terms):
        return understood
    reader.note_unknown(result.code)
    if reader.flaw and not result.code.coding:  # the code may have been lost, so the fact is marked as unreadable
        return ()
    return unknown_values(result, reader.terms) or remarks_in_comment(reader.terms, text_of(result) or "")


def _markers(result: Valued, concept: Concept | None, values: Sequence[Value], terms: Terminology) -> list[Value]:
    """Return the resistance markers of what a result shows, or of a panel of susceptibilities that names one."""
    is_about_drugs = values[0].concept in SUSCEPTIBILITY_CONCEPTS
    if not is_about_drugs and all(value.answer in NOTHING_GREW for value in values if value.concept in BACTERIOLOGY):
        return []
    # The name of a known test says what was sought, and so names what was found only if it is a test for one thing.
    is_named_by_its_code = not is_about_drugs and (concept is None or concept.type == "grade")
    return markers_in(result, terms, is_named_by_its_code=is_named_by_its_code)


def meaning_of(result: Valued, reader: EntryReader, *, is_retracted: bool) -> ResultMeaning:
    """Read one result. A value that cannot be used is set aside, and still gives a value of its concept."""
    terms = reader.terms
    test = meaning_of_code(terms, result.code)
    sent = as_sent(result)
    problem = None
    values: Sequence[Value]
    if is_retracted:
        values = ()
    elif susceptibility := read_susceptibility(result, reader):
        values, problem = susceptibility
    elif test.term is None:
        values = _values_of_unknown_test(result, reader)
    else:
        try:
            values = _values_of_known_test(result, test.concept, test.term, terms)
        except UnusableError as error:
            assert test.concept is not None
            problem = reader.set_aside(f"{test.concept.name} {error}.", sent)
            unusable = Value(test.concept.key, material=test.term.material)
            values = [unusable, *_in_notes(result, test.concept, test.term, terms)]
            values += _if_critical(result, test.concept, test.term, terms)
    if not is_retracted and any(value.concept in _MAY_GIVE_MARKERS for value in values):
        values = list(dict.fromkeys([*values, *_markers(result, test.concept, values, terms)]))
        values += remarks_in(terms, notes_of(result), values)
    return ResultMeaning(test.code, test.codes, sent, values or _NO_VALUE, problem, level_of(result, terms))
