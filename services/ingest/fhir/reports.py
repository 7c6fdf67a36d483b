"""This module reads what a DiagnosticReport says itself, apart from the results that it lists."""

from msgspec.structs import replace

from febris.services.ingest.fhir.codings import (
    CodeMeaning,
    coded_or_worded_answer,
    meaning_of_code,
)
from febris.services.ingest.fhir.culture_values import growth_in_answer, values_of_growth
from febris.services.ingest.fhir.datatypes import Codeable
from febris.services.ingest.fhir.imaging_reports import (
    IMAGING,
    doubts_in_imaging,
    doubts_in_other_imaging,
)
from febris.services.ingest.fhir.mentions import (
    GROWTH_MENTIONED,
    doubts_in_note,
    findings_mentioned,
    mentions_growth,
    organisms_mentioned,
)
from febris.services.ingest.fhir.reader import EntryReader, ResourceFacts
from febris.services.ingest.fhir.remarks import remarks_in
from febris.services.ingest.fhir.resources import Component, DiagnosticReport
from febris.services.ingest.fhir.results import rank_of
from febris.services.ingest.fhir.susceptibilities import markers_in
from febris.services.ingest.fhir.unknown_results import naming_of, panel_values, unknown_values, unread_values
from febris.services.ingest.fhir.values import impression
from febris.services.ingest.terminology.codes import IGNORE, Term
from febris.services.ingest.terminology.cultures.growth import NO_GROWTH, read_growth
from febris.services.ingest.terminology.naming import NameHint
from febris.services.ingest.terminology.results.notes import statements_in, without_precautions
from febris.services.ingest.terminology.terms import Concept, Terminology
from febris.services.ingest.terminology.values import LONGEST_TEXT, Value
from febris.shared.chart.facts import SAMPLE_PANEL, SUSCEPTIBILITY, Fact, Kind, Rank, Status
from febris.shared.clinical.laboratory import BACTERIOLOGY
from febris.shared.clinical.signs import RENAL_ULTRASOUND

_ATTACHED = "an attachment"


def _as_result(report: DiagnosticReport) -> Component:
    """Restate a report's conclusion as a result, since a report that lists no results is itself the result."""
    codings = tuple(coding for coded in report.conclusion_code for coding in coded.coding)
    words = "\n".join(filter(None, [report.conclusion, *(coded.text for coded in report.conclusion_code)]))
    if not words and not codings and report.presented_form:
        words = _ATTACHED
    return Component(
        report.code, value_string=words or None, value_codeable_concept=Codeable(codings) if codings else None
    )


def _words_of_study(report: DiagnosticReport, *, must_have_some: bool) -> str:
    """Return all that a study's report says in words. One whose findings are elsewhere has words that are not known."""
    coded = (text for each in report.conclusion_code for text in each.texts or [code.code for code in each.coding])
    is_finished = rank_of(report.status) >= Rank.FINAL
    is_elsewhere = report.presented_form or report.result or (must_have_some and is_finished)
    return ". ".join(filter(None, [report.conclusion, *coded])) or (_ATTACHED if is_elsewhere else "")


def _growth(report: DiagnosticReport, concept: Concept, terms: Terminology) -> list[Value]:
    grown = [growth for coded in report.conclusion_code for growth in growth_in_answer(coded, terms)]
    # Beside results, a conclusion may be advice that names organisms which did not grow, so it is only a mention.
    if not grown and not report.result:
        grown = read_growth(terms, report.conclusion[:LONGEST_TEXT])
    positive = [growth for growth in grown if growth.group != NO_GROWTH]
    return values_of_growth(concept.key, list(dict.fromkeys(positive or grown)))


def _concluded(report: DiagnosticReport, concept: Concept, term: Term, terms: Terminology) -> list[Value]:
    """Return the conclusion as the test's own result, where it can be read as one."""
    answer = None
    if concept.type == "culture":
        return _growth(report, concept, terms)
    if concept.type == "study":
        answer = impression(list(report.conclusion_code), terms)
    elif concept.type == "grade":
        stated = Codeable(text=report.conclusion[:LONGEST_TEXT].strip(". "))
        answer = coded_or_worded_answer(terms, "grade", *report.conclusion_code, stated)
    return [Value(concept.key, answer=answer, name=term.name)] if answer else []


def _beside_results(
    report: DiagnosticReport, material: str | None, terms: Terminology, *, of_culture: bool
) -> list[Value]:
    """Return the doubts raised by a conclusion that accompanies results."""
    term = meaning_of_code(terms, report.code).term
    tests = [term.family] if term else naming_of(terms, report.code).resembles
    is_about_drugs = of_culture or SUSCEPTIBILITY in tests
    values = organisms_mentioned(terms, "", *report.conclusion_code)
    values += findings_mentioned(terms, "", *report.conclusion_code)
    values += doubts_in_note(terms, report.conclusion, material, of_culture=of_culture, is_about_drugs=is_about_drugs)
    if of_culture and mentions_growth(statements_in(terms, report.conclusion[:LONGEST_TEXT]), terms):
        values.append(Value(GROWTH_MENTIONED, answer="unidentified"))
    return values


def _doubts_of_known(
    report: DiagnosticReport, concept: Concept, term: Term, concluded: list[Value], terms: Terminology
) -> list[Value]:
    if concept.key in IMAGING:
        answer = concluded[0].answer if concluded else None
        words = report.conclusion if answer else _words_of_study(report, must_have_some=concept.key == RENAL_ULTRASOUND)
        return doubts_in_imaging(concept.key, words, report.conclusion_code, terms, impression=answer)
    if concept.type == "finding" or concept.key == "screening-swab":
        return []
    if report.result or concluded or concept.type == "culture":
        return _beside_results(
            report, term.material, terms, of_culture=concept.type == "culture" and bool(report.result)
        )
    if concept.key == "other-microbiology" and term.material != "csf":
        return organisms_mentioned(terms, report.conclusion, *report.conclusion_code)
    return unread_values(_as_result(report), term.material, terms)


def _doubts_of_unknown(report: DiagnosticReport, naming: NameHint, terms: Terminology) -> list[Value]:
    if report.result:
        panel = panel_values(naming)
        if naming.resembles == ("screening-swab",):
            return panel
        of_culture = any(value.answer for value in panel)
        beside = _beside_results(report, naming.material, terms, of_culture=of_culture)
        return panel + [replace(value, material=naming.material) for value in beside]
    is_document = coded_or_worded_answer(terms, "test", report.code) == "document"
    if is_document and not naming.resembles:  # a letter or a clinical note, which is no result
        return findings_mentioned(terms, report.conclusion, *report.conclusion_code)
    return list(unknown_values(_as_result(report), terms))


def _values(report: DiagnosticReport, test: CodeMeaning, terms: Terminology) -> tuple[list[Value], list[Value]]:
    """Return what a report is understood to conclude, and what it leaves in doubt."""
    concept, term = test.concept, test.term
    if term is None:
        return [], _doubts_of_unknown(report, naming_of(terms, report.code), terms)
    if term.family == IGNORE:
        return [], []
    panel = panel_values(NameHint(material=term.material)) if concept is None or concept.key == "panel" else []
    if concept is None:
        said = statements_in(terms, report.conclusion[:LONGEST_TEXT])
        organisms = organisms_mentioned(terms, report.conclusion, *report.conclusion_code)
        return [], panel + organisms + findings_mentioned(terms, without_precautions(said), *report.conclusion_code)
    concluded = _concluded(report, concept, term, terms)
    return concluded, panel + _doubts_of_known(report, concept, term, concluded, terms)


def _may_conclude_on_a_culture(report: DiagnosticReport, test: CodeMeaning, terms: Terminology) -> bool:
    """Say whether a report has a conclusion, and may be of a culture or of a panel of susceptibilities."""
    if not (report.conclusion or report.conclusion_code):
        return False
    if test.term is None:  # A letter that speaks of MRSA is no result.
        return bool(report.result or naming_of(terms, report.code).resembles)
    concept = test.concept
    return concept is not None and (concept.type == "culture" or concept.key in ("panel", SUSCEPTIBILITY))


def _is_microbiology(test: CodeMeaning, values: list[Value]) -> bool:
    """Say whether a report's code, its name or its words show it to be of a culture or of susceptibilities."""
    concepts = {test.concept.key if test.concept else None, *(value.concept for value in values)}
    is_named_a_culture = any(value.concept == SAMPLE_PANEL and value.answer for value in values)
    return is_named_a_culture or not concepts.isdisjoint({*BACTERIOLOGY, SUSCEPTIBILITY})


def read_report(report: DiagnosticReport, reader: EntryReader) -> ResourceFacts:
    """Give a fact for each thing that a report concludes, or else for the report alone, and one for each doubt."""
    rank = rank_of(report.status)
    test = meaning_of_code(reader.terms, report.code)
    concept = test.concept
    time, uncertainty = reader.span(report.effective_date_time, report.effective_period.start)
    issued = reader.time(report.issued)
    specimens = reader.refer_all(report.specimen, "Specimen")
    if test.term is None:
        reader.note_unknown(report.code)
    concluded, doubts = _values(report, test, reader.terms)
    if concept is None and not (test.term and test.term.family == IGNORE):
        doubts += doubts_in_other_imaging(report.code, _words_of_study(report, must_have_some=True), reader.terms)
    if _may_conclude_on_a_culture(report, test, reader.terms):
        doubts += markers_in(_as_result(report), reader.terms, is_named_by_its_code=False)
        if _is_microbiology(test, concluded + doubts):
            doubts += remarks_in(reader.terms, [report.conclusion], concluded + doubts)
    conclusion = " ".join(report.conclusion[:LONGEST_TEXT].split()).rstrip(".")
    is_finished = rank >= Rank.FINAL and "unfinished" not in reader.terms.worded("wording", conclusion)
    is_culture = concept is not None and concept.type == "culture"
    says_something = report.presented_form or not reader.terms.worded("absence", conclusion)
    is_result_expected = is_culture and rank is not Rank.RETRACTED and (says_something or is_finished)
    problem = None
    if is_result_expected and not concluded and not report.result:
        problem = reader.set_aside("A culture's report says neither what grew nor that nothing did.", conclusion)
    own = Fact(
        reader.source,
        Kind.REPORT,
        concept=concept.key if concept else None,
        time=time,
        uncertainty=uncertainty,
        noted=issued,
        status=Status.FINAL if is_finished else Status.PRELIMINARY,
        codes=test.codes,
        sent=report.conclusion[:200] if is_culture else "",
        encounter=reader.refer(report.encounter, "Encounter"),
        specimen=specimens[0] if len(specimens) == 1 else None,
        parts=reader.refer_all(report.result, "Observation"),
        part_of=reader.refer_all(report.based_on, "ServiceRequest"),
        material=test.term.material if test.term else None,
    )
    facts = [_fact_of(own, value) for value in concluded] or [replace(own, problem=problem)]
    if rank is not Rank.RETRACTED:
        already_read = {(value.answer, value.name) for value in concluded if value.concept != "commensal"}
        facts += [_fact_of(own, value) for value in doubts if (value.answer, value.name) not in already_read]
    return ResourceFacts(facts, rank, time, issued=issued, culture=is_culture, code=test.code)


def _fact_of(report: Fact, value: Value) -> Fact:
    lists_results = value.concept in (report.concept, SAMPLE_PANEL)
    return replace(
        report,
        concept=value.concept,
        low=value.low,
        high=value.high,
        answer=value.answer,
        name=value.name,
        material=value.material or report.material,
        is_normal=value.is_normal,
        parts=report.parts if lists_results else (),
    )
