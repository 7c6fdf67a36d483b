"""What was found: Observation, DiagnosticReport and Specimen."""

from msgspec.structs import replace

from services.ingest.fhir.culture_values import growth_in_answer
from services.ingest.fhir.meaning import meaning_of
from services.ingest.fhir.mentions import bacteria_under, mentions_growth, named_bacteria
from services.ingest.fhir.reader import Reader, Stated, codes_of
from services.ingest.fhir.resources import Codeable, DiagnosticReport, Observation, Specimen
from services.ingest.fhir.values import Valued, impression
from services.ingest.terminology.cultures import NO_GROWTH
from services.ingest.terminology.terms import Concept
from services.ingest.terminology.values import LONGEST_TEXT
from shared.chart.facts import Fact, Kind, Rank, Status

_RANKS = {
    "registered": Rank.REGISTERED,
    "final": Rank.FINAL,
    **dict.fromkeys(("amended", "corrected", "appended"), Rank.CORRECTED),
    **dict.fromkeys(("cancelled", "entered-in-error"), Rank.RETRACTED),
}
_RESULT, _FINAL, _FINISHED, _RETRACTED = Kind.RESULT, Status.FINAL, Rank.FINAL, Rank.RETRACTED  # enums are slow to read
_CULTURES = frozenset(
    {"urine-culture", "blood-culture", "csf-culture", "sterile-culture", "culture", "isolate", "colony-count"}
)


def _rank(status: str) -> Rank:
    """An unknown status counts as preliminary, so that a culture is never taken to be finished on a guess."""
    return _RANKS.get(status.lower(), Rank.PRELIMINARY)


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
        code, codes, sent, values, problem, level = meaning_of(result, rank is _RETRACTED, reader)
        stated.code = stated.code or code
        for value in values:
            if value.concept in _CULTURES:
                stated.culture = True
            status = _FINAL if is_finished and not value.unfinished else Status.PRELIMINARY
            # By position, as this is most of a feed and keywords cost twice as much.
            found = Fact(
                reader.source, _RESULT, value.concept or None, time, slack, None, issued, status, codes, sent,
                value.low, value.high, value.answer, problem, encounter, specimen, parts, part_of, level,
                value.name, value.material,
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
    answers = {grown.group for coded in report.conclusion_code for grown in growth_in_answer(coded, reader)}
    # Beside results, a conclusion may be advice that names organisms which did not grow, so it is only a mention.
    if not answers and not report.result:
        answers.update(reader.terms.growth_in(report.conclusion[:LONGEST_TEXT]))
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
