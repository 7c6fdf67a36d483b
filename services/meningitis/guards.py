"""What stands in the way of `viral`: the score's exclusions, and guards that have had no clinical review."""

from collections.abc import Iterator
from functools import partial

from msgspec.structs import replace

from services.meningitis.episodes import Episode
from services.meningitis.evidence import Evidence
from shared.chart.facts import Fact, Kind, Status
from shared.chart.time import DAY, HOUR, MONTH
from shared.clinical.blood import neutrophil_counts
from shared.clinical.medicines import antibiotics, is_during, uses_of
from shared.clinical.shock import HIGH_LACTATE, is_high_lactate, is_hypotensive, vasoactive_uses
from shared.clinical.stays import stays

YOUNG = 61 * DAY  # 60 completed days or younger
LOW_GLUCOSE, LOW_RATIO = 40, 0.4  # mg/dL, and of the blood's
NEUTROPENIA, HIGH_PROCALCITONIN, HIGH_CRP = 1.0, 0.5, 86  # ×10⁹/L, ng/mL, mg/L
PRETREATED, SUPPRESSED = 72 * HOUR, 90 * DAY

RECENT = {
    "purpura": ("purpura", 7 * DAY),
    "altered-consciousness": ("altered consciousness", 7 * DAY),
    "septic-shock": ("critical illness", 7 * DAY),
    "shock": ("critical illness", 7 * DAY),
    "non-viral-meningitis": ("a diagnosis of another kind of meningitis", 7 * DAY),
    "ventilation": ("critical illness", 2 * DAY),
    "neurosurgery": ("recent neurosurgery", 90 * DAY),
    "neutropenia": ("immunosuppression", 30 * DAY),
    "uti": ("another bacterial infection", 7 * DAY),
    "pneumonia": ("another bacterial infection", 7 * DAY),
    "bacterial-infection": ("another bacterial infection", 7 * DAY),
}
"""Each with how long before the puncture it counts."""
LASTING = {"csf-shunt": "a shunt"} | dict.fromkeys(
    ("immunosuppression", "transplant", "chronic-transplant", "chronic-malignancy", "chronic-blood-or-immune"),
    "immunosuppression",
)

Guard = tuple[str, list[Fact]]


def present(episode: Episode, concept: str, before: float) -> list[Fact]:
    going_on = (f for f in episode.chart.facts(concept) if f.status is Status.ACTIVE and f.time is None)
    return [fact for fact in (*episode.facts(concept, before), *going_on) if fact.answer == "present"]


def _exclusions(episode: Episode) -> Iterator[Guard]:
    chart, punctured = episode.chart, episode.punctured
    for concept, (words, before) in RECENT.items():
        yield words, present(episode, concept, before)
    for concept, words in LASTING.items():
        yield words, [f for f in chart.facts(concept) if f.answer == "present" and (f.time or 0.0) <= episode.end]
    for use in antibiotics(chart):
        # An order that is closed and gives no end may be of a course that the child is still taking.
        course = replace(use.fact, status=Status.ACTIVE) if use.fact.kind is Kind.PRESCRIPTION else use.fact
        if is_during(chart, course, punctured - PRETREATED, punctured + episode.slack - 1):
            what = "antibiotics" if use.names else "a medicine that cannot be identified"
            yield f"{what} in the 72 hours before the puncture", [use.fact]
    for drug in uses_of(chart, "immunosuppressant"):
        # Unlike a course of antibiotics, one that is still open goes on for years.
        lasting = replace(drug, end=episode.end) if drug.status is Status.ACTIVE and drug.end is None else drug
        if is_during(chart, lasting, punctured - SUPPRESSED, episode.end):
            yield "an immunosuppressive drug", [drug]
    units = (stay for setting in ("icu", "picu") for stay in stays(chart, setting))
    yield (
        "critical illness",
        [s.encounter for s in units if s.start <= episode.end and (s.end or episode.end) >= punctured],
    )
    yield "critical illness", vasoactive_uses(chart, punctured - DAY, episode.end, doses_complete=False)
    months = chart.age_in_months(punctured) or 0.0
    yield "hypotension", [fact for fact in episode.facts("systolic-pressure", DAY) if is_hypotensive(months, fact)]
    week = partial(episode.facts, before=7 * DAY)
    counts = (*neutrophil_counts(week), *week("wbc"))
    yield "neutropenia", [fact for fact in counts if fact.low is not None and fact.low < NEUTROPENIA]
    yield f"lactate over {HIGH_LACTATE:g} mmol/L", list(filter(is_high_lactate, episode.facts("lactate")))
    yield (
        f"procalcitonin of {HIGH_PROCALCITONIN} ng/mL or more",
        [f for f in week("procalcitonin") if (f.high or 0) >= HIGH_PROCALCITONIN],
    )
    yield (
        f"CRP of {HIGH_CRP} mg/L or more in the week before",
        [f for f in week("crp") if (f.low or 0) >= HIGH_CRP and (f.time or punctured) < punctured - 2 * DAY],
    )
    for test in episode.tests:
        if test.shows_organisms and (test.fact.answer != "mixed" or test.material in ("blood", "csf")):
            yield f"a positive {'blood ' * (test.material == 'blood')}culture, stain or PCR", [test.fact]


def against_viral(episode: Episode, evidence: Evidence) -> dict[str, list[Fact]]:
    values, birth = evidence.values, episode.chart.about_patient("birth")
    is_young = (episode.chart.age_in_months(episode.punctured) or 0.0) * MONTH - (
        birth.slack - DAY if birth and birth.slack > 2 * DAY else 0
    ) < YOUNG
    found = {words: facts for words, facts in _exclusions(episode) if facts}
    for concept, words in (("hsv-pcr", "a positive HSV PCR"), ("cryptococcus", "a positive test for Cryptococcus")):
        if positive := [fact for fact in episode.facts(concept) if fact.answer not in (None, "negative", "not-done")]:
            found[words] = positive
    if drowsy := [
        fact for fact in episode.facts("glasgow-coma-score", 7 * DAY) if fact.low is not None and fact.low < 15
    ]:
        found["altered consciousness"] = drowsy
    plain = {
        "an age of 60 days or less": is_young,
        f"CSF glucose under {LOW_GLUCOSE} mg/dL": values.get("csf_glucose_mg_dl", (LOW_GLUCOSE,))[0] < LOW_GLUCOSE,
        f"CSF glucose under {LOW_RATIO} of the blood's": values.get("csf_glucose_ratio", (1,))[0] < LOW_RATIO,
    }
    return found | {words: [] for words, holds in plain.items() if holds}
