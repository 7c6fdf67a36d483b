"""What one result says, from its test's code and its value together."""

import re
from operator import attrgetter
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from services.ingest.fhir.mentions import bacteria_under, is_commensal, mentions_growth, named_bacteria
from services.ingest.fhir.reader import Reader, meaning_of_test
from services.ingest.fhir.resources import Codeable, Component, Observation, Quantity
from services.ingest.fhir.values import Valued, as_sent, quantity_as_sent, values_of
from services.ingest.terminology.codes import Term
from services.ingest.terminology.cultures import NO_GROWTH, growth_of
from services.ingest.terminology.terms import Concept
from services.ingest.terminology.values import LONGEST_TEXT, Amount, Scale, UnusableError, Value, quantity, scale_of
from shared.chart.facts import HIGH, LOW, NORMAL
from shared.runtime.messages import UnknownCode

_Meaning = tuple[str, tuple[str, ...], str, tuple[Value, ...], str | None, int]
"""The coding that counts, all the codings, the value as sent, what it says, why it is unusable, and its level."""
_bearing_on_meaning = {
    Component: attrgetter(*Component.__struct_fields__),
    Observation: attrgetter(*Component.__struct_fields__, "note", "has_member", "component"),
}
_ROOM_FOR_NUMBERS = 10_000  # the commonest come first, and rare ones must not push out what is dearer to work out
_UNSEEN: Any = object()
_NO_VALUE = (Value(""),)
_NO_CODE = Codeable()
_PRESSURES = re.compile(r"(\d{1,3}) ?/ ?(\d{1,3})(?: ?\(\d{1,3}\))?(?: ?mm ?hg)?", re.IGNORECASE)


def _isolates(result: Valued, reader: Reader) -> list[str]:
    """The organisms that a result of no known test names, in its value or (as some laboratories do) its code."""
    value = result.value_codeable_concept or _NO_CODE
    found = [term.answer or "" for term in reader.meanings(result.code, value) if term.family == "organism"]
    found += [
        grown.group for term in reader.meanings(result.code) if term.family == "growth" and (grown := growth_of(term))
    ]
    for coding in (*result.code.coding, *value.coding):
        if not found and coding.system in reader.terms.site.organism_systems:
            found = reader.terms.growth_in(coding.display[:LONGEST_TEXT]) or ["unidentified"]
    denied = found and "negative" in (reader.answer("grade", value), *reader.terms.worded("grade", as_sent(result)))
    return [] if denied else found


def _counts_colonies(result: Valued) -> bool:
    return result.value_quantity is not None and "cfu" in result.value_quantity.unit.lower()


def _words(result: Valued) -> tuple[str, Codeable]:
    colonies = as_sent(result) if _counts_colonies(result) else ""
    coded = result.value_codeable_concept or _NO_CODE
    return result.value_string or colonies or " ; ".join(coded.texts), coded


def _pressures(result: Valued, reader: Reader) -> list[Value]:
    if result.value_string is None:
        return []
    both = _PRESSURES.fullmatch(result.value_string[:100].strip())
    if both is None:
        return [Value("unmapped-abnormal", answer="critical")]
    concepts = (reader.terms.concepts[f"{name}-pressure"] for name in ("systolic", "diastolic"))
    return [quantity(reader.terms, c, Amount(float(n), float(n))) for c, n in zip(concepts, both.groups(), strict=True)]


def _without_test(result: Valued, reader: Reader) -> list[Value]:
    stated = reader.meanings(result.value_codeable_concept) if result.value_codeable_concept else ()
    found = [
        Value(term.family, answer=term.answer)
        for term in stated
        if term.answer and term.family in reader.terms.concepts
    ]
    found = found or [Value("isolate", answer=organism) for organism in _isolates(result, reader)]
    if found:
        return found
    reader.note_unknown(result.code)
    if reader.flaw and not result.code.coding:
        return []
    # These can only stop a model from reassuring.
    text, coded = _words(result)
    if text or coded.coding:
        found = bacteria_under(result.code, reader, text, coded)
        found += [Value("growth-mentioned", answer="unidentified")] * mentions_growth(text, reader)
    if result.interpretation and not found:
        alarm = reader.answer("alarm", *result.interpretation)
        if alarm or reader.answer("flag", *result.interpretation) == "abnormal":
            return [Value("unmapped-abnormal", answer=alarm)]
    return found


def _values(result: Valued, concept: Concept | None, term: Term | None, reader: Reader) -> list[Value]:
    if term is None:
        return _without_test(result, reader)
    if concept is None:
        return []
    if concept.key == "complaint":
        return [Value(key, answer="present") for key in reader.findings(result.value_codeable_concept or Codeable())]
    if concept.key == "blood-pressure":
        return _pressures(result, reader) or [Value(concept.key)]
    values = values_of(result, concept, term, reader)
    if concept.key == "other-microbiology":
        values += named_bacteria(reader, *_words(result))
    elif concept.type == "culture" and isinstance(result, Observation) and values[0].answer in (None, NO_GROWTH):
        values += named_bacteria(reader, "\n".join(note.text for note in result.note))
    return values


class _Gauge(Struct, frozen=True, eq=False, gc=False):
    """What any number means that comes with one code, unit, comparator and interpretation."""

    code: str
    codes: tuple[str, ...]
    scale: Scale | None
    values: tuple[Value, ...]
    """Where it has no scale."""
    unknown: tuple[UnknownCode, ...]
    flagged: int


def _flagged(result: Valued, reader: Reader) -> int:
    return {"low": LOW, "high": HIGH}.get(reader.answer("level", *result.interpretation) or "", 0)


def _level(result: Valued, flagged: int) -> int:
    if result.reference_range and (given := result.value_quantity) and type(value := given.value) is float:
        low, high = result.reference_range[0].low.value, result.reference_range[0].high.value
        if type(low) is float and value < low:
            return LOW
        if type(high) is float and value > high:
            return HIGH
        if type(low) is float or type(high) is float:
            return NORMAL
    return flagged


def _meaning(result: Valued, retracted: bool, reader: Reader) -> _Meaning:
    concept, term, code, codes = meaning_of_test(reader, result.code)
    sent, problem = as_sent(result), None
    try:
        values = [] if retracted else _values(result, concept, term, reader)
    except UnusableError as error:
        assert concept is not None
        values, problem = [Value(concept.key)], reader.put_aside(f"{concept.name} {error}.", sent)
        if concept.type == "culture" and isinstance(result, Observation):
            values += named_bacteria(reader, "\n".join(note.text for note in result.note))
    if values and values[0].answer in ("gram-positive", "mixed") and values[-1].concept != "commensal":
        text, coded = _words(result)
        values += [Value("commensal")] * is_commensal(reader, text or " ; ".join(result.code.texts), coded)
    return code, codes, sent, tuple(values) or _NO_VALUE, problem, _level(result, _flagged(result, reader))


def _with_unknown(result: Valued, reader: Reader) -> tuple[_Meaning, tuple[UnknownCode, ...]]:
    """The unknown codes are given back and not noted, so that they can be counted each time the meaning is used."""
    apart = replace(reader, unknown=[])
    return _meaning(result, False, apart), tuple(apart.unknown)


def _gauge(result: Valued, given: Quantity, reader: Reader) -> _Gauge | None:
    """None where each number must be read in full, as a count of colonies or of cells must."""
    concept, term, code, codes = meaning_of_test(reader, result.code)
    if concept and term:
        if concept.type != "quantity" or term.answer or not given.units:
            return None
        scale = scale_of(reader.terms, concept.key, *given.units)
        return _Gauge(code, codes, scale, (), (), _flagged(result, reader))
    organisms = reader.terms.site.organism_systems
    if term is None and (reader.meanings(result.code) or any(each.system in organisms for each in result.code.coding)):
        return None
    if _counts_colonies(result):
        return None
    (*_, values, _, _), unknown = _with_unknown(result, reader)
    return _Gauge(code, codes, None, values, unknown, _flagged(result, reader))


def _of_number(gauge: _Gauge, given: Quantity, number: float, reader: Reader) -> _Meaning:
    """Raises UnusableError."""
    values = (gauge.scale.value(number, number, given.comparator),) if gauge.scale else gauge.values
    meaning = gauge.code, gauge.codes, quantity_as_sent(given), values, None, gauge.flagged
    if len(known := reader.terms.remembered) < _ROOM_FOR_NUMBERS:
        known[gauge, number] = meaning
    return meaning


def meaning_of(result: Valued, retracted: bool, reader: Reader) -> _Meaning:
    """A hospital sends the same few thousand tests, and the same words for their results, all day."""
    if retracted or reader.flaw:
        return _meaning(result, retracted, reader)
    given, known = result.value_quantity, reader.terms.remembered
    number = given.value if given and result.value_string is None and result.value_codeable_concept is None else None
    if given and type(number) is float:
        try:
            kind = result.code, given.code, given.unit, given.comparator, result.interpretation
            if (gauge := known.get(kind, _UNSEEN)) is _UNSEEN:
                gauge = reader.terms.remember(kind, _gauge(result, given, reader))
            if gauge is not None:
                meaning: _Meaning = known.get((gauge, number)) or _of_number(gauge, given, number, reader)
                if gauge.unknown:
                    reader.unknown += gauge.unknown
                return (*meaning[:-1], _level(result, gauge.flagged)) if result.reference_range else meaning
        except UnusableError:
            return _meaning(result, False, reader)  # which sets it aside
    key = _bearing_on_meaning[type(result)](result)
    if (found := known.get(key)) is None:
        found = _with_unknown(result, reader)
        if found[0][4] is None and len(result.value_string or "") < 200 and not getattr(result, "note", None):
            reader.terms.remember(key, found)
    meaning, unknown = found
    reader.unknown += unknown
    return meaning
