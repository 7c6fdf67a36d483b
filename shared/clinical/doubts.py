"""This module applies the rule for reassurance: each record that could matter is understood or known to be irrelevant.

A model states its `Scope`, and gives a reassuring verdict only where `doubts_about` finds nothing.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from math import inf, nextafter
from typing import Any, NamedTuple

from febris.shared.chart.chart import REFERENCES, Chart
from febris.shared.chart.facts import (
    CRITICAL,
    NOTHING_GREW,
    REJECTED_SPECIMEN,
    SAMPLE_PANEL,
    UNKNOWN_DIAGNOSIS,
    UNKNOWN_RESULT,
    UNREAD_TEST,
    UNREADABLE,
    Fact,
    Kind,
)
from febris.shared.chart.postdated import postdated_in
from febris.shared.chart.series import DROPPED
from febris.shared.chart.ties import MONITORED, is_unusable_signal
from febris.shared.chart.time import FOREVER, days
from febris.shared.clinical.fluids import FLUID_TWINS
from febris.shared.clinical.guards import Guard, Occasion
from febris.shared.clinical.laboratory import (
    BACTERIOLOGY,
    CULTURES,
    PANEL_CONCEPTS,
    STAINS,
    URINALYSIS_PANELS,
    Test,
    each_traced,
    material_of_concept,
    traced,
)
from febris.shared.clinical.sifting import sifted
from febris.shared.clinical.treatment import MEDICINE_CONCEPTS, course_of, unidentified_medicines
from febris.shared.clinical.windows import DATING_CONCEPTS, Window

MOST_DOUBTS = 20
"""An assessment names no more than these, however much of its chart is unmapped."""

_DRUG_CLASSES = (*MEDICINE_CONCEPTS, "vasoactive", "immunosuppressant", "corticosteroid")
_MEDICINE_KINDS = (Kind.PRESCRIPTION, Kind.DOSE, Kind.STATEMENT, Kind.DISPENSE)
_FROM = {"urine": ", from urine,", "csf": ", from cerebrospinal fluid,"}


class Doubt(NamedTuple):
    """A Doubt is one record that could bear on a reassuring verdict, and that Febris has not understood."""

    missing: str
    """This says what would settle it, such as "what Observation/7 is". It names the record."""
    fact: Fact


class Reach(NamedTuple):
    """A Reach says for how many seconds before and after an occasion's moment a concept matters."""

    since: float
    until: float | None = None
    """None means until the occasion's end."""


@dataclass(frozen=True, eq=False)
class Scope:
    """A Scope lists what could bear on one model's reassuring verdict."""

    guards: Sequence[Guard[Any]]
    inputs: Mapping[str, Reach]
    """These concepts matter besides those of the guards."""
    unknown_results: float | None
    """A result of which nothing is known matters for this many seconds before the moment. None means that none does."""
    unknown_diagnoses: float = FOREVER
    awaited: Collection[str] = ()
    """These are the model's other inputs. They raise a doubt only while one waits with a future time."""

    @cached_property
    def guarded(self) -> frozenset[str]:
        """Return the concepts that the guards read."""
        return frozenset(concept for guard in self.guards for concept in guard.sign.concepts)

    @cached_property
    def reaches(self) -> dict[str, list[Reach]]:
        """Return, for each concept that matters, the reach of each guard or input that reads it."""
        found = {concept: [reach] for concept, reach in self.inputs.items()}
        for guard in self.guards:
            for concept in guard.sign.concepts:
                found.setdefault(concept, []).append(Reach(guard.since or 0.0, guard.until))
        found[UNKNOWN_DIAGNOSIS] = [Reach(self.unknown_diagnoses)]
        found[UNREADABLE] = [Reach(self.unknown_results or self.unknown_diagnoses)]
        if self.unknown_results is not None:
            found[UNKNOWN_RESULT] = [Reach(self.unknown_results)]
        if drugs := [reach for concept in _DRUG_CLASSES for reach in found.get(concept, ())]:
            found |= dict.fromkeys(("medicine", "product"), drugs)  # an unidentified medicine may be of any class
        return found

    def window(self, occasion: Occasion, concept: str | None) -> Window | None:
        """Return the widest window in which a concept matters, or None if it never does."""
        if not (reaches := self.reaches.get(concept or "")):
            return None
        start = occasion.moment - max(reach.since for reach in reaches)
        end = max(occasion.end if reach.until is None else occasion.moment + reach.until for reach in reaches)
        return Window(occasion.chart, start, end, occasion.encounters)

    def needs(self, revisable_for: float, lifetime: float) -> dict[str, float]:
        """Return for how many seconds a chart must keep each concept, so that guards and doubts miss nothing."""
        keep = {concept: max(reach.since for reach in reaches) for concept, reaches in self.reaches.items()}
        keep |= {concept: lifetime for guard in self.guards for concept in guard.sign.also_reads}
        needs = dict.fromkeys(DATING_CONCEPTS, 0.0)  # Pruning keeps these for as long as a record that they date.
        if of_organisms := [keep[concept] for concept in BACTERIOLOGY if concept in keep]:
            longest = max(of_organisms)
            needs |= dict.fromkeys(PANEL_CONCEPTS, longest + revisable_for if longest else 0.0)
            needs |= dict.fromkeys(("collection", "commensal"), 0.0)
        if self.unknown_results is not None:
            needs |= dict.fromkeys((REFERENCES, REJECTED_SPECIMEN), 0.0)
        return needs | {concept: min(before, lifetime) + revisable_for for concept, before in keep.items()}


def unusable_in_words(fact: Fact) -> str:
    """Return a fact's resource, followed in brackets by why it was set aside."""
    return f"{fact.source} ({(fact.problem or '').rstrip('.')})"


def _cited(fact: Fact) -> str:
    return f'{fact.source} ("{fact.name}")' if fact.name else fact.source


def _is_in(window: Window | None, fact: Fact) -> bool:
    """Return whether a record may lie in the window. An order never does, since it states no finding."""
    if window is None or fact.kind is Kind.ORDER:
        return False
    if fact.kind in _MEDICINE_KINDS:
        return course_of(window.chart, fact).may_overlap(window)
    return window.holds(fact)


def _unusable(occasion: Occasion, scope: Scope) -> Iterator[Doubt]:
    """Yield a doubt for each record that was set aside, for its value, its unit or its form."""
    for fact in occasion.chart.unusable_facts():
        is_left_to_others = fact.concept in (UNKNOWN_RESULT, UNKNOWN_DIAGNOSIS) and fact.problem != DROPPED
        if not is_left_to_others and _is_in(scope.window(occasion, fact.concept), fact):
            yield Doubt(unusable_in_words(fact), fact)


def _first_set_aside(_: Chart, facts: Sequence[Fact], most: int) -> list[Fact]:
    return list(islice(filter(is_unusable_signal, facts), most))


def _unusable_readings(occasion: Occasion, scope: Scope) -> Iterator[Doubt]:
    """Yield a doubt for each of the first few readings of a monitor's signal that were set aside."""
    chart = occasion.chart
    for concept in sorted(chart.concepts_with_unusable_readings() - {UNKNOWN_RESULT}):
        if window := scope.window(occasion, concept):
            for fact in sifted(chart, concept, window.start, window.end, _first_set_aside, MOST_DOUBTS):
                yield Doubt(unusable_in_words(fact), fact)


def _could_matter(test: Test, scope: Scope) -> bool:
    """Return whether a result that was not understood could speak against reassurance."""
    fact = test.fact
    if "screening-swab" in test.within:
        return False
    # Not even the laboratory's "normal" lifts a doubt about the very samples in which an infection is looked for.
    is_sensitive = test.material in ("urine", "csf") or test.is_in_culture
    if fact.answer in (None, UNREAD_TEST, CRITICAL):
        return not fact.is_normal or is_sensitive
    if test.material == "csf" and not fact.is_normal:
        return True
    needed_material = material_of_concept(fact.answer)
    if fact.answer not in scope.reaches or (needed_material and test.material not in (None, needed_material)):
        return False
    # A guard's limit is not the laboratory's, so a number that a guard would read is a doubt even in its range.
    is_guarded_number = fact.sent.lstrip("<>=")[:1].isdigit() and fact.answer in scope.guarded
    return not fact.is_normal or is_sensitive or is_guarded_number or fact.answer in (*CULTURES, *STAINS)


def _first_that_could_matter(chart: Chart, unknown: Sequence[Fact], scope: Scope) -> list[Fact]:
    """Keep the results that could matter. Of a monitor's, keep only the first few that resemble each concept."""
    kept, counts = [], Counter[str | None]()
    for test in each_traced(chart, unknown):
        fact = test.fact
        if _could_matter(test, scope):
            is_of_its_own_time = is_unusable_signal(fact) and test.collection == (fact.time,) * 3
            counts[fact.answer] += is_of_its_own_time
            if not is_of_its_own_time or counts[fact.answer] <= MOST_DOUBTS:
                kept.append(fact)
    return kept


def _unknown_since(occasion: Occasion, start: float, scope: Scope) -> list[Fact]:
    """Return the unknown results from a time on. Of a great many, those that no assessment would name are left out."""
    chart = occasion.chart
    if not chart.has_many(UNKNOWN_RESULT, start, FOREVER):
        return chart.around(UNKNOWN_RESULT, start, FOREVER)
    # No window begins or ends within a span, so if a reading there lies in its window then so do the first few.
    windows = filter(None, (scope.window(occasion, concept) for concept in (UNKNOWN_RESULT, *MONITORED)))
    edges = {edge for window in windows for edge in (window.start, nextafter(window.end, inf))}
    starts = [start, *sorted(edge for edge in edges if start < edge < FOREVER)]
    ends = [*(nextafter(edge, -inf) for edge in starts[1:]), FOREVER]
    spans = zip(starts, ends, strict=True)
    dated = (sifted(chart, UNKNOWN_RESULT, *span, _first_that_could_matter, scope) for span in spans)
    return list(chain(chart.undated(UNKNOWN_RESULT), *dated))


def _unknown_results(occasion: Occasion, scope: Scope) -> Iterator[Doubt]:
    """Yield a doubt for each result with an unknown code that could matter."""
    if (window := scope.window(occasion, UNKNOWN_RESULT)) is None:
        return
    chart = occasion.chart
    for test in each_traced(chart, _unknown_since(occasion, window.start - days(1), scope)):
        fact = test.fact
        window_of_resembled = scope.window(occasion, fact.answer) or window
        if window_of_resembled.holds_sample(test.collection) and _could_matter(test, scope):
            yield Doubt(f"what {_cited(fact)}{_FROM.get(test.material or '', '')} says", fact)


def _unnamed_fluids(occasion: Occasion, scope: Scope) -> Iterator[Doubt]:
    """Yield a doubt for each test of a body fluid where nothing says which fluid it was."""
    for concept in FLUID_TWINS.values():
        if concept in occasion.chart.concepts and (window := scope.window(occasion, concept)):
            for test in traced(occasion.chart, window.results(concept)):
                if test.material is None and test.reported:
                    yield Doubt(f"which fluid {test.fact.source} was made on", test.fact)


def _other_organisms_in_csf(occasion: Occasion, scope: Scope) -> Iterator[Doubt]:
    """Yield a doubt for each virus or fungus that no model reads, which is ordinary in a swab but not in CSF."""
    if window := scope.window(occasion, UNKNOWN_RESULT):
        for test in traced(occasion.chart, window.results("other-microbiology", lambda fact: fact.answer)):
            if test.material == "csf":
                yield Doubt(f"what {_cited(test.fact)}{_FROM['csf']} says", test.fact)


def _unknown_diagnoses(occasion: Occasion, scope: Scope) -> Iterator[Doubt]:
    """Yield a doubt for each diagnosis or procedure with an unknown code."""
    for fact in occasion.chart.facts(UNKNOWN_DIAGNOSIS):
        concept = fact.answer or UNKNOWN_DIAGNOSIS
        if fact.answer is None and scope.unknown_results is not None:
            # Where only the present illness is asked about, an old complaint or an illness that is over is no doubt.
            is_over = fact.kind is Kind.CONDITION and fact.end is not None
            if is_over or fact.kind in (Kind.REASON, Kind.RESULT):
                concept = UNKNOWN_RESULT
        if _is_in(scope.window(occasion, concept), fact):
            yield Doubt(f"a known code for {_cited(fact)}", fact)


def _unidentified_medicines(occasion: Occasion, scope: Scope) -> Iterator[Doubt]:
    """Yield a doubt for each medicine that cannot be identified, and so may be of any class."""
    if window := scope.window(occasion, "medicine"):
        for course in unidentified_medicines(occasion.chart):
            if course.may_overlap(window):
                yield Doubt(f"which medicine {_cited(course.fact)} is of", course.fact)


def _awaited_results(occasion: Occasion, scope: Scope) -> Iterator[Doubt]:
    """Yield a doubt for each result that a report of a culture, of urine or of CSF lists, but that has not arrived."""
    if (window := scope.window(occasion, UNKNOWN_RESULT)) is None:
        return
    chart = occasion.chart
    for report in chart.facts_of((*BACTERIOLOGY, *URINALYSIS_PANELS, "other-microbiology", SAMPLE_PANEL)):
        if report.parts and _is_in(window, report):
            absent = (part for part in report.parts if not chart.has(part))
            yield from (Doubt(f"{part}, which {report.source} lists", report) for part in absent)


def _rejected_specimens(occasion: Occasion, scope: Scope) -> Iterator[Doubt]:
    """Yield a doubt for each result that is still on record although the laboratory rejected its specimen."""
    chart, window = occasion.chart, scope.window(occasion, UNKNOWN_RESULT)
    if window and (rejected := {fact.source for fact in chart.facts(REJECTED_SPECIMEN)}):
        for fact in chart.facts_of(sorted({*scope.reaches, *PANEL_CONCEPTS})):
            has_result = fact.low is not None or fact.answer is not None or bool(fact.parts)
            is_rejected = any(specimen.source in rejected for specimen in chart.resolve(fact.specimen))
            if has_result and is_rejected and _is_in(window, fact):
                yield Doubt(f"whether {fact.source} stands, as its specimen was rejected", fact)


def _statement(fact: Fact) -> tuple[object, ...]:
    return fact.concept, fact.low, fact.high, fact.answer, fact.problem, fact.time, fact.end, fact.status


def _contested_versions(occasion: Occasion, scope: Scope) -> Iterator[Doubt]:
    """Yield a doubt for each version that lost but may in truth be the latest, and would then say something else."""
    chart = occasion.chart
    for rival in chart.rival_facts():
        is_harmless = rival.answer is not None and rival.answer in (*NOTHING_GREW, "absent")
        is_said_already = _statement(rival) in map(_statement, chart.resolve(rival.source))
        if not is_harmless and not is_said_already and _is_in(scope.window(occasion, rival.concept), rival):
            yield Doubt(f"which version of {rival.source} is the latest", rival)


def _future_records(occasion: Occasion, scope: Scope) -> Iterator[Doubt]:
    """Yield a doubt for each record that arrived with a future time, as from a sender with the wrong time zone."""
    for record in postdated_in(occasion.chart):
        for fact in record.facts:
            is_read = fact.kind is not Kind.ORDER and (fact.concept in scope.reaches or fact.concept in scope.awaited)
            if is_read and record.may_precede(fact, occasion.end) and not _is_too_old(occasion, scope, fact):
                yield Doubt(f"the true time of {record.version.key}, which is stamped in the future", fact)
                break


def _is_too_old(occasion: Occasion, scope: Scope, fact: Fact) -> bool:
    """Return whether a result is from before any window that it could count in. Its true time can only be earlier."""
    windows = [scope.window(occasion, concept) for concept in (fact.concept, fact.answer)]
    starts = [window.start for window in windows if window]
    return (
        fact.kind is Kind.RESULT
        and fact.time is not None
        and fact.time + fact.uncertainty < min(starts, default=-FOREVER)
    )


_CHECKS = (
    _unusable,
    _unusable_readings,
    _unknown_results,
    _unnamed_fluids,
    _other_organisms_in_csf,
    _unknown_diagnoses,
    _unidentified_medicines,
    _awaited_results,
    _rejected_specimens,
    _contested_versions,
    _future_records,
)


def every_doubt(occasion: Occasion, scope: Scope) -> Iterator[Doubt]:
    """Yield a doubt for each record that could bear on a reassuring verdict, and that Febris has not understood."""
    return chain.from_iterable(check(occasion, scope) for check in _CHECKS)


def doubts_about(occasion: Occasion, scope: Scope) -> list[Doubt]:
    """Return as many of the doubts as an assessment names, each once."""
    return list({doubt.missing: doubt for doubt in islice(every_doubt(occasion, scope), MOST_DOUBTS)}.values())


def inputs_within(concepts: Collection[str], since: float, until: float | None = None) -> dict[str, Reach]:
    """Return a Scope's `inputs` for concepts that all matter from `since` before the moment to `until` after it."""
    return dict.fromkeys(concepts, Reach(since, until))
