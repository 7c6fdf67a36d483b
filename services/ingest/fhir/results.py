"""What was found: Observation, DiagnosticReport and Specimen."""

import re
from operator import attrgetter

from msgspec.structs import replace

from services.ingest.fhir.mentions import bacteria_under, is_commensal, mentions_growth, named_bacteria
from services.ingest.fhir.reader import Reader, Stated, codes_of, meaning_of_test
from services.ingest.fhir.resources import Codeable, Component, DiagnosticReport, Observation, Range, Specimen
from services.ingest.fhir.values import Valued, as_sent, growth, impression, values_of
from services.ingest.terminology.cultures import NO_GROWTH, growth_in, growth_of
from services.ingest.terminology.terms import Concept, Term
from services.ingest.terminology.values import LONGEST_TEXT, Amount, UnusableError, Value, quantity, scale_of
from shared.chart.facts import HIGH, LOW, NORMAL, Fact, Kind, Rank, Status

_RANKS = {
    "registered": Rank.REGISTERED,
    "final": Rank.FINAL,
    **dict.fromkeys(("amended", "corrected", "appended"), Rank.CORRECTED),
    **dict.fromkeys(("cancelled", "entered-in-error"), Rank.RETRACTED),
}
_RESULT, _FINAL, _FINISHED, _RETRACTED = Kind.RESULT, Status.FINAL, Rank.FINAL, Rank.RETRACTED  # enums are slow to read
_Meaning = tuple[str, tuple[str, ...], str, tuple[Value, ...], str | None, int]
"""The coding that counts, all the codings, the value as sent, what it says, why it is unusable, and its level."""
_bearing_on_meaning = {
    Component: attrgetter(*Component.__struct_fields__),
    Observation: attrgetter(*Component.__struct_fields__, "note", "has_member", "component"),
}
_REMEMBERED = 20_000
_NO_VALUE = (Value(""),)
_NO_CODE = Codeable()
_PRESSURES = re.compile(r"(\d{1,3}) ?/ ?(\d{1,3})(?: ?\(\d{1,3}\))?(?: ?mm ?hg)?", re.IGNORECASE)
_CULTURES = frozenset(
    {"urine-culture", "blood-culture", "csf-culture", "sterile-culture", "culture", "isolate", "colony-count"}
)


def _rank(status: str) -> Rank:
    """An unknown status counts as preliminary, so that a culture is never taken to be finished on a guess."""
    return _RANKS.get(status.lower(), Rank.PRELIMINARY)


def _isolates(result: Valued, reader: Reader) -> list[str]:
    """The organisms that a result of no known test names, in its value or (as some laboratories do) its code."""
    value = result.value_codeable_concept or _NO_CODE
    found = [term.answer or "" for term in reader.meanings(result.code, value) if term.family == "organism"]
    found += [
        answer for term in reader.meanings(result.code) if term.family == "growth" and (answer := growth_of(term))
    ]
    for coding in (*result.code.coding, *value.coding):
        if not found and coding.system in reader.terms.site.organism_systems:
            found = growth_in(reader.terms, coding.display[:LONGEST_TEXT]) or ["unidentified"]
    denied = found and "negative" in (reader.answer("grade", value), *reader.terms.worded("grade", as_sent(result)))
    return [] if denied else found


def _words(result: Valued) -> tuple[str, Codeable]:
    colonies = as_sent(result) if result.value_quantity and "cfu" in result.value_quantity.unit.lower() else ""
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
    given, is_plain = result.value_quantity, result.value_string is None and result.value_codeable_concept is None
    if (
        given
        and is_plain
        and isinstance(given.value, float)
        and concept.type == "quantity"
        and given.code
        and not term.answer
    ):
        scale = scale_of(reader.terms, concept.key, given.code, given.unit)
        return [scale.value(given.value, given.value, given.comparator)]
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


def _level(result: Valued, reader: Reader) -> int:
    value, usual = result.value_quantity and result.value_quantity.value, next(iter(result.reference_range), Range())
    low, high = (end.value if isinstance(end.value, float) else None for end in (usual.low, usual.high))
    if isinstance(value, float) and (low, high) != (None, None):
        return LOW if low is not None and value < low else HIGH if high is not None and value > high else NORMAL
    return {"low": LOW, "high": HIGH}.get(reader.answer("level", *result.interpretation) or "", 0)


def _meaning(result: Valued, retracted: bool, reader: Reader) -> _Meaning:
    concept, term, code, codes = meaning_of_test(reader.terms, result.code)
    sent, problem = as_sent(result), None
    try:
        values = [] if retracted else _values(result, concept, term, reader)
    except UnusableError as error:
        assert concept is not None
        values, problem = [Value(concept.key)], reader.put_aside(f"{concept.name} {error}.", sent)
    if values and values[0].answer in ("gram-positive", "mixed") and values[-1].concept != "commensal":
        text, coded = _words(result)
        values += [Value("commensal")] * is_commensal(reader, text or " ; ".join(result.code.texts), coded)
    level = _level(result, reader) if result.reference_range or result.interpretation else 0
    return code, codes, sent, tuple(values) or _NO_VALUE, problem, level


def _remembered(result: Valued, retracted: bool, reader: Reader) -> _Meaning:
    """A hospital sends the same few thousand pairs of a test and a value all day."""
    if retracted or reader.flaw:
        return _meaning(result, retracted, reader)
    key, known = _bearing_on_meaning[type(result)](result), reader.terms.remembered
    if (found := known.get(key)) is None:
        noted = len(reader.unknown)
        meaning = _meaning(result, False, reader)
        if meaning[4] is None and len(result.value_string or "") < 200 and not getattr(result, "note", None):
            if len(known) >= _REMEMBERED:
                known.clear()
            known[key] = meaning, tuple(reader.unknown[noted:])
        return meaning
    if found[1]:
        reader.unknown += found[1]
    return found[0]  # type: ignore[no-any-return]


def read_observation(observation: Observation, reader: Reader) -> Stated:
    rank = _RANKS.get(observation.status) or _rank(observation.status)
    issued = reader.span(observation.issued)[0] if observation.issued else None
    time, slack = reader.span(
        observation.effective_date_time or observation.effective_instant or observation.effective_period.start
    )
    encounter = reader.refer(observation.encounter, "Encounter")
    specimen = reader.refer(observation.specimen, "Specimen") if observation.specimen else None
    parts = reader.refer_all(observation.has_member, "Observation") if observation.has_member else ()
    part_of: tuple[str, ...] = ()
    if observation.derived_from or observation.based_on:
        part_of = reader.refer_all(observation.derived_from, "Observation")
        part_of += reader.refer_all(observation.based_on, "ServiceRequest")
    stated = Stated([], rank, time, issued=issued)
    is_finished = rank >= _FINISHED
    results: tuple[Valued, ...] = (observation, *observation.component) if observation.component else (observation,)
    for result in results:
        code, codes, sent, values, problem, level = _remembered(result, rank is _RETRACTED, reader)
        stated.code = stated.code or code
        for value in values:
            if value.concept in _CULTURES:
                stated.culture = True
            status = _FINAL if is_finished and not value.unfinished else Status.PRELIMINARY
            # By position, as this is most of a feed and keywords cost twice as much.
            found = Fact(
                reader.source, _RESULT, value.concept or None, time, slack, None, issued, status, codes, sent,
                value.low, value.high, value.answer, problem, encounter, specimen, parts, part_of, level,
            )  # fmt: skip
            stated.facts.append(found)
    return stated


def _concluded(report: DiagnosticReport, concept: Concept, reader: Reader) -> list[str]:
    if concept.type == "study":
        return [found] if (found := impression(list(report.conclusion_code), reader)) else []
    if concept.key.endswith("bacterial-pcr"):
        stated = Codeable(text=report.conclusion[:LONGEST_TEXT].strip(". "))
        return [found] if (found := reader.answer("grade", *report.conclusion_code, stated, worded=True)) else []
    if concept.type != "culture":
        return []
    answers = {answer for coded in report.conclusion_code for answer in growth(coded, coded.text, reader)}
    # Beside results, a conclusion may be advice that names organisms which did not grow, so it is only a mention.
    if not answers and not report.result:
        answers.update(growth_in(reader.terms, report.conclusion[:LONGEST_TEXT]))
    return sorted(answers - {NO_GROWTH} or answers)


def read_report(report: DiagnosticReport, reader: Reader) -> Stated:
    rank = _rank(report.status)
    concept, term, code = reader.concept(report.code)
    time, slack = reader.span(report.effective_date_time, report.effective_period.start)
    issued = reader.time(report.issued)
    specimens = reader.refer_all(report.specimen, "Specimen")
    answers = _concluded(report, concept, reader) if concept else []
    conclusion = " ".join(report.conclusion[:LONGEST_TEXT].split()).rstrip(".")
    unfinished = "unfinished" in reader.terms.worded("wording", conclusion)
    culture = concept is not None and concept.type == "culture"
    says_something = report.presented_form or not reader.terms.worded("absence", conclusion)
    has_result = rank is not Rank.RETRACTED and (says_something or (rank >= Rank.FINAL and not unfinished))
    problem = None
    if term is None:
        reader.note_unknown(report.code)
    elif culture and has_result and not (answers or report.result):
        problem = reader.put_aside("A culture's report says neither what grew nor that nothing did.", conclusion)
    facts = [
        Fact(
            reader.source,
            Kind.REPORT,
            concept.key if concept else None,
            time,
            slack,
            noted=issued,
            status=Status.FINAL if rank >= Rank.FINAL and not unfinished else Status.PRELIMINARY,
            codes=codes_of(report.code),
            sent=report.conclusion[:200] if culture else "",
            answer=answer or None,
            problem=problem,
            encounter=reader.refer(report.encounter, "Encounter"),
            specimen=specimens[0] if len(specimens) == 1 else None,
            parts=reader.refer_all(report.result, "Observation"),
            part_of=reader.refer_all(report.based_on, "ServiceRequest"),
        )
        for answer in answers or [""]
    ]
    if culture and report.result and mentions_growth(report.conclusion, reader):
        facts.append(replace(facts[0], concept="growth-mentioned", answer="unidentified", parts=()))
    said = []
    if term is None:
        said = bacteria_under(report.code, reader, report.conclusion, *report.conclusion_code)
    elif concept and concept.key.endswith(("culture", "microbiology", "pcr", "stain")):
        said = named_bacteria(reader, report.conclusion, *report.conclusion_code)
    facts += [replace(facts[0], concept=each.concept, answer=each.answer, problem=None, parts=()) for each in said]
    return Stated(facts, rank, time, issued=issued, culture=culture, code=code)


def read_specimen(specimen: Specimen, reader: Reader) -> Stated:
    collection = specimen.collection
    time, slack = reader.span(collection.collected_date_time, collection.collected_period.start, specimen.received_time)
    of_urine = reader.answer("collection", specimen.type) is not None
    material = "urine" if of_urine else reader.answer("specimen", specimen.type, worded=True)
    if material is None:
        reader.note_unknown(specimen.type)
    parents = reader.refer_all(specimen.parent, "Specimen")
    facts = [
        Fact(
            reader.source,
            Kind.SPECIMEN,
            "specimen",
            time,
            slack,
            codes=codes_of(specimen.type),
            answer=material,
            part_of=parents,
        )
    ]
    if method := reader.answer("collection", collection.method, specimen.type, worded=True):
        facts.append(Fact(reader.source, Kind.SPECIMEN, "collection", time, slack, answer=method))
    return Stated(facts, Rank.RETRACTED if specimen.status.lower() == "entered-in-error" else Rank.FINAL, time)
