"""This module lists where the network's verdict must not be given. The model card's tables are made from these rows.

The network leans so hard on pyuria that a neonate with nitrites and E. coli from a catheter, but no white cells,
comes out at under 1%.
"""

import re
from dataclasses import replace

from febris.services.bn.bands import HIGHEST
from febris.services.bn.cases import Case
from febris.services.bn.episode import RECENT
from febris.services.bn.inputs import HISTORY, SYMPTOMS
from febris.services.bn.urine import CULTURE, URINALYSIS, Culture, culture_of, has_nitrite
from febris.shared.chart.facts import Fact
from febris.shared.chart.time import MONTH, days
from febris.shared.clinical import signs
from febris.shared.clinical.doubts import Scope, inputs_within
from febris.shared.clinical.fluids import has_pyuria
from febris.shared.clinical.guards import Guard, Sign
from febris.shared.clinical.isolates import FUNGUS, MIXED, UNIDENTIFIED, Isolate
from febris.shared.clinical.windows import Window

YOUNG_INFANT = signs.younger_than(3 * MONTH, "Under 3 months old")

DEFINITE_COLONIES = 50_000
"""With pyuria, this many CFU/mL of one uropathogen define a UTI (American Academy of Pediatrics, 2011)."""

_COLIFORM = re.compile("coliform|gram.negative (rod|bacill)|lactose.ferment", re.IGNORECASE)
_MICROSCOPY = ("urine-wbc", "urine-wbc-per-volume", "urine-wbc-graded")


def _is_in_urine_culture(isolate: Isolate) -> bool:
    return isolate.test.material == "urine" and isolate.fact.concept in CULTURE


def _may_be_in_urine(isolate: Isolate) -> bool:
    return isolate.test.material in ("urine", None) and not _is_in_urine_culture(isolate)


def _has_returned(case: Case, _: Window) -> list[Fact]:
    return [case.episode.visits[-1].encounter] if case.has_returned else []


def _young_with_no_final_culture(case: Case, window: Window) -> list[Fact]:
    return list(YOUNG_INFANT.find(case, window)) if case.awaits_culture else []


def _pretreated_with_no_final_culture(case: Case, window: Window) -> list[Fact]:
    if not case.awaits_culture:
        return []
    collected = case.sample.collected_by if case.sample else case.episode.arrival
    return list(signs.ON_ANTIBIOTICS.find(case, replace(window, end=collected)))


def _culture_with_no_result(case: Case, _: Window) -> list[Fact]:
    cultures = (culture_of(case.chart, sample.cultured) for sample in case.samples)
    return [fact for culture in cultures if culture.unreadable for fact in culture.facts]


SERIOUS_ILLNESS: list[Guard[Case]] = [
    Guard(
        "an organism was found in the blood",
        signs.organisms("Any positive blood culture, stain or PCR", lambda isolate: isolate.test.material == "blood"),
        since=RECENT,
    ),
    Guard("sepsis", signs.diagnosis("A diagnosis of sepsis or bacteraemia", "sepsis", "e-coli-sepsis"), since=RECENT),
    *signs.shock("shock"),
    signs.critical_flag(),
    Guard("coma", signs.coma_score(at_most=8), since=days(1)),
]
"""The network weighs none of these, so an assessment names them whatever its verdict."""

AGAINST_UNLIKELY: list[Guard[Case]] = [
    Guard(
        "the urine culture has growth",
        signs.organisms(
            "Any growth, of yeast or mixed flora too. From an aspirate, at any count", _is_in_urine_culture
        ),
        since=RECENT,
    ),
    Guard(
        "a Gram stain, a note or another test may show bacteria in the urine",
        signs.organisms("An organism in urine, or in a sample that is not named", _may_be_in_urine),
        since=RECENT,
    ),
    *SERIOUS_ILLNESS,
    Guard("an abnormal ultrasound", signs.ABNORMAL_ULTRASOUND, since=RECENT),
    Guard("the urine has nitrite", signs.NITRITE, since=RECENT),
    Guard("the urine has, or may have, white cells or esterase", signs.PYURIA, since=RECENT),
    Guard("microscopy shows bacteria in the urine", signs.positive_test("Any grade", "urine-bacteria"), since=RECENT),
    Guard("microscopy shows yeast in the urine", signs.positive_test("Any grade", "urine-yeast"), since=RECENT),
    Guard(
        "the child is neutropenic, so the urine may hold no white cells",
        signs.neutropenia(below_1e9_l=1.5),
        since=RECENT,
    ),
    *signs.IMMUNOSUPPRESSION,
    Guard(
        "the child has come back since this urine was taken",
        Sign("A return visit with no new sample", frozenset(), _has_returned),
    ),
    Guard(
        "the infant is under 3 months, counted from the due date if premature, and the culture is not final",
        Sign(YOUNG_INFANT.description, frozenset(), _young_with_no_final_culture, YOUNG_INFANT.also_reads),
    ),
    Guard(
        "the urine may have been taken after antibiotics and the culture is not final",
        Sign(signs.ON_ANTIBIOTICS.description, signs.ON_ANTIBIOTICS.concepts, _pretreated_with_no_final_culture),
        since=days(2),
    ),
    Guard(
        "a culture is reported but its result has not arrived or cannot be read",
        Sign("A final urine culture with no usable result", frozenset(), _culture_with_no_result),
    ),
]
"""Any one of these turns `unlikely` into `uncertain`. A row that names no source is Febris's own."""

SCOPE = Scope(
    AGAINST_UNLIKELY,
    inputs_within((*URINALYSIS, *HIGHEST, "haematuria", "dysuria", "foul-urine"), since=days(1)),
    unknown_results=RECENT,
    awaited=frozenset({*SYMPTOMS, *HISTORY}),
)
"""A record in this scope that was not understood also keeps a child from `unlikely`."""


def _urinalysis(case: Case, *concepts: str) -> list[Fact]:
    """Return the usable results of these concepts from the sample that the network is told of."""
    tests = case.sample.urinalysis if case.sample else []
    return [test.fact for test in tests if test.fact.concept in concepts and test.reported and not test.fact.problem]


def _has_nitrite(case: Case) -> bool:
    return any(map(has_nitrite, _urinalysis(case, "urine-nitrite")))


def _sterile_untreated(case: Case, _: Window) -> list[Fact]:
    is_sterile = case.culture.final and not case.culture.growth
    if is_sterile and case.sample and not case.treatment.on_record_before(case.sample.collected):
        return list(case.culture.facts)
    return []


def _no_uropathogen(case: Case, _: Window) -> list[Fact]:
    has_only_flora = bool(case.culture.growth) and case.culture.growth <= {MIXED, FUNGUS}
    return list(case.culture.facts) if case.culture.final and has_only_flora and not _has_nitrite(case) else []


def _against_microscopy_and_culture(case: Case, _: Window) -> list[Fact]:
    counts = _urinalysis(case, *_MICROSCOPY)
    has_no_cells = bool(counts) and not any(has_pyuria(count, certainly=True) for count in counts)
    is_cultured = any(fact.answer not in (None, "not-done") for fact in case.culture.facts)
    if has_no_cells and is_cultured and case.culture.growth <= {MIXED} and not _has_nitrite(case):
        return [*counts, *case.culture.facts]
    return []


AGAINST_LIKELY: list[Guard[Case]] = [
    Guard(
        "the final culture has no growth, and no earlier antibiotics are on record",
        Sign("An order in this visit is no earlier antibiotic", frozenset(), _sterile_untreated),
    ),
    Guard(
        "the final culture grew only mixed flora or yeast",
        Sign("Unless the urine has nitrite", frozenset(), _no_uropathogen),
    ),
    Guard(
        "neither the microscopy nor the culture shows an infection",
        Sign(
            "No pyuria on microscopy, no nitrite, and no growth but mixed flora so far, whatever the esterase",
            frozenset(),
            _against_microscopy_and_culture,
        ),
    ),
]
"""Any one of these turns `likely` into `uncertain`, unless `definite_infection` holds."""


def _is_coliform(isolate: Isolate) -> bool:
    """Say whether an unidentified isolate is a gram-negative rod, which many laboratories name no further in urine."""
    return isolate.group == UNIDENTIFIED and bool(_COLIFORM.search(isolate.fact.name))


def uropathogens_in(culture: Culture) -> list[Isolate]:
    """Return the named bacteria that do not live on the skin or, with none, any coliform that was not named."""
    named = [isolate for isolate in culture.isolates if isolate.is_pathogen]
    return named or list(filter(_is_coliform, culture.isolates))


def definite_infection(case: Case) -> Isolate | None:
    """Return the uropathogen if there is pyuria, and 50,000 CFU/mL of it alone from a catheter or an aspirate."""
    if case.sample is None or not any(has_pyuria(test.fact, certainly=True) for test in case.sample.urinalysis):
        return None
    isolates = case.culture.isolates
    pathogens = uropathogens_in(case.culture)
    is_alone = len(case.culture.growth) == 1 and len({isolate.fact.name for isolate in pathogens} - {""}) <= 1
    if not pathogens or not is_alone or case.sample.method not in ("catheter", "aspirate"):
        return None
    # The count may come as a result of its own, beside the organism's.
    colonies = max(isolate.fact.low or 0.0 for isolate in isolates if not isolate.is_commensal)
    return pathogens[0] if colonies >= DEFINITE_COLONIES else None
