"""This module lists what stands against `consider-stopping` and `covered`.

The model card's tables are made from these rows.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from febris.services.therapy.activity import Effect
from febris.services.therapy.cover import Cover, cover_of, growths_in
from febris.services.therapy.eligibility import TherapyEpisode, current_cultures
from febris.services.therapy.inputs import (
    GENITAL_INFECTION,
    OF_MENINGITIS,
    OF_THIS_ILLNESS,
    SHOCK_CONCEPTS,
    SITE_CONCEPTS,
    YOUNG_INFANT,
    Treatment,
)
from febris.services.therapy.rules import Circumstance, is_one_of
from febris.services.therapy.verdicts import COVERED
from febris.shared.chart.chart import Chart
from febris.shared.chart.facts import (
    CULTURE_REMARK,
    RESISTANCE_MARKER,
    SUSCEPTIBILITY,
    UNKNOWN_DIAGNOSIS,
    UNKNOWN_SUSCEPTIBILITY,
    WORDS_FOR,
    Fact,
    Kind,
)
from febris.shared.chart.time import FOREVER, days
from febris.shared.clinical import signs
from febris.shared.clinical.cultures import CULTURE_CONCEPTS, Outcome, cultures, stray_susceptibilities
from febris.shared.clinical.doubts import MOST_DOUBTS, Doubt, Scope, every_doubt, inputs_within
from febris.shared.clinical.guards import Guard, Sign
from febris.shared.clinical.isolates import isolates_in
from febris.shared.clinical.laboratory import BACTERIOLOGY
from febris.shared.clinical.organism_descriptions import describes
from febris.shared.clinical.regimen import Caveat
from febris.shared.clinical.stays import stays
from febris.shared.clinical.treatment import MEDICINE_CONCEPTS, antibiotics
from febris.shared.clinical.windows import Window

HIGH_CRP = 80  # mg/L
RAISED_PROCALCITONIN = 0.5  # ng/mL
HCG_OF_PREGNANCY = 5  # IU/L

URINARY_COMPLAINTS = ("uti", "uti-possible", "dysuria", "fever")

_COULD_SHOW = {
    **dict.fromkeys(("fever", "pyelonephritis"), Circumstance.FEVER),
    **dict.fromkeys(SHOCK_CONCEPTS, Circumstance.SEPSIS),
    GENITAL_INFECTION: Circumstance.GENITAL,
}
"""A doubt about one of these concepts bears on `covered` only through the circumstance that it could show."""

_PRETREATED = days(7)
_FOR_THIS_ILLNESS = days(2)  # an antibiotic that is begun later than this after the sample has a reason of its own


@dataclass(frozen=True)
class Review:
    """A Review is an episode under the treatment of one time. Guards count until that time."""

    episode: TherapyEpisode
    treatment: Treatment

    @property
    def chart(self) -> Chart:
        """Return the patient's chart."""
        return self.episode.chart

    @property
    def moment(self) -> float:
        """Guards count from the first collection."""
        return self.episode.moment

    @property
    def end(self) -> float:
        """While the episode is open, guards count to its end, so that they change only with new records."""
        return self.treatment.at if self.treatment.is_past else self.episode.end

    @cached_property
    def encounters(self) -> frozenset[str]:
        """Return the encounters of the episode's cultures, and those in which its antibiotics were ordered."""
        ordered_in = (fact.encounter for course in self.treatment.possible for fact in course.facts)
        return self.episode.encounters | {found.source for key in ordered_in for found in self.chart.resolve(key)}


def _pretreatment(review: Review, window: Window) -> Iterator[Fact]:
    """Yield the antibiotics that may have come before the urine. One at the very time of the sample came after it."""
    urines = [each.collection.latest for each in review.episode.reported if each.material == "urine"]
    before = Window(window.chart, window.start, min(urines, default=review.moment) - 1)
    yield from signs.ON_ANTIBIOTICS.find(review, before)


def _antibiotics_for_something_else(review: Review, _: Window) -> Iterator[Fact]:
    for course in review.treatment.possible:
        if is_one_of(course.drug, ("drugs for other infections",)) or course.caveat is Caveat.PROPHYLAXIS:
            yield course.facts[0]


def _other_reasons(review: Review, _: Window) -> Iterator[Fact]:
    """Yield each reason for an antibiotic that is no sign of a urine infection, is not understood or has not come."""
    orders = {fact.source for course in review.treatment.possible for fact in course.facts}
    reasons = [reason for reason in review.chart.facts("indication") if reason.source in orders]
    named: dict[str, set[str | None]] = defaultdict(set)
    for reason in reasons:
        named[reason.name].add(reason.answer)
    for reason in reasons:
        referred_to = [{fact.concept for fact in review.chart.resolve(condition)} for condition in reason.parts]
        is_unread = not reason.parts and reason.answer is None
        if is_unread or any(each.isdisjoint(URINARY_COMPLAINTS) for each in referred_to or [named[reason.name]]):
            yield reason


def _late_antibiotics(review: Review, window: Window) -> list[Fact]:
    """Return the first antibiotic since the sample, if it came too late to have been for the same illness."""
    since = [course for course in antibiotics(window.chart) if course.may_overlap(window)]
    first = min(since, key=lambda course: course.earliest_start, default=None)
    return [first.fact] if first and first.earliest_start > review.moment + _FOR_THIS_ILLNESS else []


def _unfinished_cultures(_: Review, window: Window) -> Iterator[Fact]:
    for culture in cultures(window.chart):
        is_unfinished = culture.is_incomplete or culture.outcome not in (Outcome.NO_GROWTH, Outcome.GROWTH)
        if is_unfinished and window.holds_sample(culture.collection):
            yield from culture.facts[:1]


def _cultures_of_other_sites(_: Review, window: Window) -> Iterator[Fact]:
    for culture in cultures(window.chart):
        if culture.material not in ("urine", "blood") and window.holds_sample(culture.collection):
            yield from culture.facts[:1]


def _intensive_care(_: Review, window: Window) -> list[Fact]:
    units = (stay for setting in ("icu", "picu") for stay in stays(window.chart, setting))
    return [stay.encounter for stay in units if window.overlaps(stay.start, stay.end or FOREVER)]


def _shows_pregnancy(hcg: Fact) -> bool:
    return (hcg.high or 0.0) > HCG_OF_PREGNANCY


def _chest_films(_: Review, window: Window) -> list[Fact]:
    return list(filter(window.holds, window.chart.facts("chest-film")))


def _uncovered_elsewhere(review: Review, _: Window) -> Iterator[Fact]:
    """Yield what has grown outside the episode and still counts, unless a course since its sample works on it."""
    treatment, own = review.treatment, {culture.key for culture in review.episode.cultures}
    others = [culture for culture in current_cultures(review.chart, treatment.at) if culture.key not in own]
    yield from (fact for culture in others if culture.outcome is Outcome.UNREADABLE for fact in culture.facts[:1])
    for growth in growths_in(review.chart, others):
        if growth.may_matter and cover_of(growth, treatment).verdict != COVERED:
            yield from growth.isolate.facts[:1]


def _shown_without_culture(_: Review, window: Window) -> Iterator[Fact]:
    """Yield what a stain, a PCR or a note shows, unless a culture of that material has grown something like it."""
    grown = growths_in(window.chart, cultures(window.chart))
    recent = [growth for growth in grown if window.holds_sample(growth.culture.collection)]
    cultured = {fact for growth in grown for fact in growth.culture.facts}
    for shown in isolates_in(window):
        alike = (growth.isolate for growth in recent if growth.culture.material == shown.test.material)
        name = shown.fact.name
        is_explained = any(name in ("", each.name) or describes(name, each.name, each.group) for each in alike)
        if not (shown.fact in cultured or shown.is_normal_flora or is_explained):
            yield shown.fact


def _stray_susceptibilities(_: Review, window: Window) -> list[Fact]:
    return [each.fact for each in stray_susceptibilities(window.chart) if window.holds(each.fact)]


def _remarks(_: Review, window: Window) -> list[Fact]:
    return window.results(CULTURE_REMARK)


_OF_CULTURES = frozenset(BACTERIOLOGY)
_STRAY: Guard[Review] = Guard(
    "a susceptibility that belongs to no culture",
    Sign("Any that Febris cannot tie to a culture", frozenset(), _stray_susceptibilities),
    since=days(7),
)
_REMARK: Guard[Review] = Guard(
    "a laboratory's remark that Febris has not understood",
    Sign("A note or conclusion on a culture or susceptibility, unless routine", frozenset({CULTURE_REMARK}), _remarks),
    since=OF_THIS_ILLNESS,
)

CALLS_FOR_ANTIBIOTICS: list[Guard[Review]] = [
    Guard(
        "another bacterial infection",
        signs.diagnosis(
            "A diagnosis or an order's reason of sepsis, pneumonia, otitis, strep throat or another such infection",
            *("sepsis", "e-coli-sepsis", "pneumonia", "bacterial-infection", "lyme-disease"),
        ),
        since=days(14),
    ),
    Guard("another infection that needs treatment", signs.OTHER_INFECTION, since=days(14)),
    Guard("meningitis", signs.diagnosis("A diagnosis of any kind of it", *OF_MENINGITIS), since=days(14)),
    Guard("white cells in the CSF", signs.CSF_PLEOCYTOSIS, since=days(14)),
    *signs.shock("critical illness"),
    Guard("critical illness", Sign("A stay in intensive care", frozenset({"stay"}), _intensive_care), since=days(2)),
    Guard("critical illness", signs.diagnosis("Invasive ventilation", "ventilation"), since=days(2)),
    Guard("critical illness", signs.coma_score(at_most=8), since=days(2)),
    Guard("purpura", signs.PURPURA, since=days(7)),
    Guard("neutropenia", signs.neutropenia(below_1e9_l=1.0), since=days(7)),
    *signs.IMMUNOSUPPRESSION,
    *signs.TUBERCULOSIS,
    Guard("recent surgery", signs.diagnosis("An operation", "surgery", "neurosurgery"), since=days(14)),
]
"""These may call for antibiotics whatever the cultures show, so a narrower drug is named with a caution."""

AGAINST_STOPPING: list[Guard[Review]] = [
    Guard(
        "antibiotics that may have come before the urine",
        Sign(signs.ON_ANTIBIOTICS.description, signs.ON_ANTIBIOTICS.concepts, _pretreatment),
        since=_PRETREATED,
        until=0.0,
    ),
    Guard(
        "an antibiotic that seems to be for something else",
        Sign("Prophylaxis, or one of the drugs for other infections", frozenset(), _antibiotics_for_something_else),
    ),
    Guard(
        "an antibiotic that seems to be for something else",
        Sign("The first began more than 2 days after the sample", frozenset(MEDICINE_CONCEPTS), _late_antibiotics),
        since=0.0,
    ),
    Guard(
        "an antibiotic that seems to be for something else",
        Sign("Its record gives a reason that is no urinary complaint", frozenset({"indication"}), _other_reasons),
        since=0.0,
    ),
    Guard(
        "a positive culture, stain or PCR",
        signs.organisms("Any organism, but for normal flora", lambda isolate: not isolate.is_normal_flora),
        since=days(21),
    ),
    Guard(
        "a culture that is not final",
        Sign("One of any material that is awaited, preliminary or unreadable", _OF_CULTURES, _unfinished_cultures),
        since=days(7),
    ),
    Guard(
        "a culture of another site",
        Sign("One of CSF, or of anything but urine and blood", _OF_CULTURES, _cultures_of_other_sites),
        since=days(7),
    ),
    _STRAY,
    _REMARK,
    *CALLS_FOR_ANTIBIOTICS,
    Guard(
        "a condition for which antibiotics are often given",
        signs.diagnosis("Sore throat, bronchitis, acne, a bite, a burn or the like", "often-given-antibiotics"),
        since=days(14),
    ),
    Guard("pyelonephritis", signs.diagnosis("A diagnosis of it, or of a kidney abscess", "pyelonephritis"), days(14)),
    Guard("an abnormal ultrasound", signs.ABNORMAL_ULTRASOUND, since=days(14)),
    signs.critical_flag(),
    Guard("an age under 3 months", signs.younger_than(YOUNG_INFANT, "Under 91 days old, or of unknown age")),
    Guard("pregnancy", signs.diagnosis("A diagnosis of it, or of a complication", "pregnancy"), since=days(280)),
    Guard("pregnancy", signs.positive_test("A positive pregnancy test", "pregnancy-test"), since=days(280)),
    Guard("pregnancy", signs.result("An hCG over 5 IU/L", "hcg", _shows_pregnancy), since=days(280)),
    Guard("pregnancy", signs.result("An estimated delivery date", "delivery-date", bool), since=days(280)),
    Guard("a central line or a shunt", signs.diagnosis("Either", "central-line", "csf-shunt"), since=days(90)),
    Guard("a high CRP", signs.at_least("CRP", "crp", HIGH_CRP, "mg/L"), since=days(3)),
    Guard(
        "a raised procalcitonin",
        signs.at_least("Procalcitonin", "procalcitonin", RAISED_PROCALCITONIN, "ng/mL"),
        since=days(3),
    ),
    Guard(
        "a chest film",
        Sign("Any, since Febris cannot read whether it shows pneumonia", frozenset({"chest-film"}), _chest_films),
        since=days(3),
    ),
]
"""Any one of these turns `consider-stopping` into `needs-review`. A diagnosis of UTI is not among them."""

AGAINST_COVERED: list[Guard[Review]] = [
    Guard(
        "growth in another culture that is not shown to be covered",
        Sign("A current isolate of another episode or another site", _OF_CULTURES, _uncovered_elsewhere),
        since=days(21),
    ),
    Guard(
        "an organism that no culture has grown",
        Sign("One that a stain, a PCR or a note shows", _OF_CULTURES, _shown_without_culture),
        since=OF_THIS_ILLNESS,
    ),
    Guard(
        "a diagnosis of resistance",
        signs.diagnosis("A diagnosis of resistance to antibiotics, such as ICD-10's Z16.12", "resistant-organism"),
        since=OF_THIS_ILLNESS,
    ),
    _STRAY,
    _REMARK,
]
"""Any one of these turns `covered` into `needs-review`."""

_READ = inputs_within((SUSCEPTIBILITY, UNKNOWN_SUSCEPTIBILITY, RESISTANCE_MARKER), since=days(21)) | inputs_within(
    MEDICINE_CONCEPTS, since=0.0
)

STOPPING_SCOPE = Scope(AGAINST_STOPPING, _READ, unknown_results=days(7), unknown_diagnoses=days(730))
COVERED_SCOPE = Scope(
    AGAINST_COVERED,
    _READ | inputs_within(SITE_CONCEPTS, since=OF_THIS_ILLNESS) | inputs_within(SHOCK_CONCEPTS, since=days(1)),
    unknown_results=OF_THIS_ILLNESS,
    unknown_diagnoses=OF_THIS_ILLNESS,
)
"""A record in a verdict's scope that was not understood also turns it into `needs-review`."""


def _holds_in(cover: Cover, circumstance: Circumstance) -> bool:
    """Say whether a running course would cover the growth even in this circumstance."""
    site = (cover.site - {Circumstance.UNCOMPLICATED}) | {circumstance}
    return not cover.is_finished and all(cover.growth.activity(each, site).effect is Effect.WORKS for each in cover.by)


def _changes_no_cover(fact: Fact, review: Review, covers: Sequence[Cover]) -> bool:
    """Say whether the covers would stand, whatever came of the doubt about this fact."""
    concept = fact.answer if fact.concept == UNKNOWN_DIAGNOSIS else fact.concept
    if circumstance := _COULD_SHOW.get(concept or ""):
        return all(_holds_in(cover, circumstance) for cover in covers)
    if concept == "antibiotic" and fact.name in {f"{WORDS_FOR}{course.drug}" for course in review.treatment.running}:
        # Beside the infection, the drug's name tells of its treatment. Beside a rash, it may tell of the cause.
        beside = (each for each in review.chart.resolve(fact.source) if each.kind is Kind.CONDITION)
        return any({each.concept, each.answer}.intersection(URINARY_COMPLAINTS) for each in beside)
    return False


def _is_understood_here(fact: Fact) -> bool:
    """Say whether it is a susceptibility, which only the other models cannot read, or a negative pregnancy test."""
    return fact.read_as in CULTURE_CONCEPTS or (fact.answer in ("pregnancy-test", "hcg") and fact.is_normal)


def doubts_in(review: Review, scope: Scope, covers: Sequence[Cover] = ()) -> list[Doubt]:
    """Return the doubts that an assessment names. Given `covers`, leave out those that could not change them."""
    doubts = (
        doubt
        for doubt in every_doubt(review, scope)
        if not (_is_understood_here(doubt.fact) or (covers and _changes_no_cover(doubt.fact, review, covers)))
    )
    return list({doubt.missing: doubt for doubt in islice(doubts, MOST_DOUBTS)}.values())
