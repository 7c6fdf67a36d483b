"""Where the network's verdict must not be given. These rules are Febris's own, and have had no clinical review.

The network leans so hard on pyuria that a neonate with nitrites and E. coli from a catheter, but no white cells,
comes out at under 1%.
"""

from collections.abc import Iterator

from services.bn.cases import Case, is_raised
from services.bn.episodes import RECENT
from services.bn.evidence import HIGHEST, Inputs
from services.bn.urine import CULTURE, MENTIONED, UNMAPPED, URINALYSIS, culture_of, has_grown
from shared.chart.facts import UNREADABLE, Fact, Status
from shared.clinical.blood import neutrophil_counts
from shared.clinical.laboratory import CULTURES, traced

NEUTROPENIA = 1.5  # ×10⁹/L
YOUNG_INFANT_MONTHS = 3

Guard = tuple[str, list[Fact]]

_URINALYSIS_NODES = {"Urin_Leuc", "Urin_LeucEst", "Urin_Nitrite"}
_SIGNS = {
    "urine-nitrite": "the urine has nitrite",
    "urine-esterase": "the urine has leucocyte esterase",
    "urine-wbc": "the urine has, or may have, 5 or more white cells per field",
    "urine-wbc-per-volume": "the urine has, or may have, 10 or more white cells per µL",
    "urine-wbc-graded": "the urine has white cells",
}


def _neutropenia(case: Case) -> list[Fact]:
    episode = case.episode
    before = (
        f for c in ("neutrophils", "wbc") for f in episode.chart.around(c, episode.arrival - RECENT, episode.arrival)
    )
    counts = (
        *neutrophil_counts(episode.facts),
        *episode.facts("wbc"),
        *(fact for fact in before if fact.time is not None),
    )
    stated = (fact for fact in episode.chart.facts("neutropenia") if fact.answer == "present")
    ongoing = [f for f in stated if episode.holds(f) or (f.status is Status.ACTIVE and (f.time or 0.0) <= episode.end)]
    return [fact for fact in counts if fact.low is not None and fact.low < NEUTROPENIA] + ongoing


def _signs(case: Case) -> Iterator[Guard]:
    facts = [test.fact for test in case.tests]
    if grown := list(filter(has_grown, facts)):
        yield "the urine culture has growth", grown
    for concept, words in _SIGNS.items():
        if raised := [fact for fact in facts if fact.concept == concept and is_raised(fact)]:
            yield words, raised
    episode = case.episode
    stains = traced(episode.chart, ("gram-stain",), CULTURES) if episode.chart.facts("gram-stain") else ()
    near = (t for t in stains if t.collected is None or episode.covers(t.collected, t.fact.slack, t.encounter))
    if seen := [t.fact for t in near if t.material in (None, "urine") and (t.shows_organisms or t.fact.problem)]:
        yield "a Gram stain may show bacteria in the urine", seen


def _reasons_for_clean_urine(case: Case) -> Iterator[Guard]:
    if low := _neutropenia(case):
        yield "the child is neutropenic, so the urine may hold no white cells", low[:1]
    if case.has_returned:
        yield "the child has come back since this urine was taken", []
    if not case.awaits_culture:
        return
    if not case.episode.chart.has_turned(months=YOUNG_INFANT_MONTHS, at=case.episode.arrival):
        yield "the infant is under 3 months and the culture is not final", []
    collected = case.sample.collected if case.sample else case.episode.arrival
    if earlier := [course for course in case.treatment.courses if course.earliest_start <= collected]:
        what = "antibiotics" if any(course.names for course in earlier) else "a medicine that Febris cannot identify"
        yield f"the urine may have been taken after {what} and the culture is not final", [earlier[0].fact]


def _doubts(case: Case, inputs: Inputs) -> Iterator[Guard]:
    chart, facts = case.episode.chart, [test.fact for test in case.tests]
    members = (part for fact in facts if fact.concept == "urinalysis" for part in fact.parts)
    incomplete = not inputs.states.keys() >= _URINALYSIS_NODES and not all(map(chart.has, members))
    if inputs.unusable:
        yield "a result could not be read", inputs.unusable
    elif incomplete or any(culture_of(chart, sample.cultured).unreadable for sample in case.samples):
        yield "a urine test is reported but its result has not arrived or cannot be read", []
    if unmapped := [fact for fact in facts if fact.concept == UNMAPPED]:
        yield "an abnormal urine result has a code that Febris does not know", unmapped
    sources = {fact.source for fact in facts if fact.concept in CULTURE}
    if noted := [fact for fact in chart.facts(MENTIONED) if fact.source in sources]:
        yield "a note on the urine culture names bacteria", noted
    if any(fact.source == chart.patient for fact in chart.facts(UNREADABLE)):
        yield "records with this number and another date of birth may be this child's", []
    rivals = [rival for fact in facts for rival in chart.rivals(fact.source) if has_grown(rival) or is_raised(rival)]
    if rivals:
        yield "versions of a result disagree, and their order is not certain", rivals
    void, tests = chart.disowned(), case.sample.tests if case.sample else []
    if orphans := [t.fact for t in tests if t.specimen in void or (t.root == t.fact.source and t.root in void)]:
        yield "a result's report or specimen has been retracted", orphans
    needed = (*URINALYSIS, *CULTURE, *HIGHEST)
    if any(fact.concept in needed and (fact.time or 0.0) <= case.episode.end for fact in chart.postdated()):
        yield "a result has arrived with a time in the future", []


def against_unlikely(case: Case, inputs: Inputs) -> list[Guard]:
    return [*_signs(case), *_reasons_for_clean_urine(case), *_doubts(case, inputs)]


def against_likely(case: Case) -> Iterator[Guard]:
    sterile = case.culture.final and not case.culture.growth
    if sterile and case.sample and not case.treatment.on_record_before(case.sample.collected):
        yield "the final culture has no growth, and no earlier antibiotics are on record", []
