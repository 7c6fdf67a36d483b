"""How a chart becomes inputs. Live scoring and training both come through here."""

from dataclasses import dataclass, field
from functools import cached_property, partial
from math import inf
from typing import Any

from services.sbi.admissions import Admission
from services.sbi.columns import CHRONIC, CHRONIC_CONCEPTS, MEASURES, NEUTROPHILS, REQUIRED, WEIGHT, Measure, Vital
from shared.chart.blood import NEUTROPHIL_CONCEPTS, neutrophil_counts
from shared.chart.chart import REFERENCES, Chart
from shared.chart.doubts import unusable_in_words
from shared.chart.facts import Fact, Kind, Status
from shared.chart.medicines import MEDICINE_CONCEPTS, antibiotics, is_during
from shared.chart.stays import encounter_of
from shared.chart.time import DAY, FOREVER, HOUR, first_given, soonest

EXPOSURE = 2 * DAY
WEIGHED_WITHIN = 30 * DAY

_DATING = ("specimen", "encounter")
_DEVICES = {"ventilated": ("ventilation", DAY), "central_line": ("central-line", 14 * DAY)}
"""With how long one is taken to last where no end is recorded."""
_BACKGROUND = (
    "birth",
    "sex",
    *CHRONIC_CONCEPTS,
    "ventilation",
    "central-line",
    *MEDICINE_CONCEPTS,
    REFERENCES,
    *_DATING,
)
INPUT_CONCEPTS = (*(measure.concept for measure in MEASURES), *NEUTROPHIL_CONCEPTS, *_BACKGROUND)


@dataclass
class Part:
    values: dict[str, float] = field(default_factory=dict)
    basis: list[Fact] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    """What may belong in the window, but cannot be used."""
    notes: list[str] = field(default_factory=list)
    with_late: dict[str, float] = field(default_factory=dict)
    """The values as they would be with what was issued after the window, if anything was."""


@dataclass
class Inputs:
    values: dict[str, float]
    """By column. What was not measured is absent."""
    parts: dict[Measure, Part]
    background: Part
    scores: dict[object, Any] = field(default_factory=dict)
    """What each model has made of them."""

    @property
    def is_exposed(self) -> bool:
        return bool(self.values["exposed"])

    @cached_property
    def with_late(self) -> "Inputs | None":
        """Never what the probability rests on. It can only keep a child from being cleared."""
        late = {column: value for part in self.parts.values() for column, value in part.with_late.items()}
        return Inputs(self.values | late, {}, self.background) if late else None

    @property
    def missing(self) -> list[str]:
        return [vital.wording for vital in REQUIRED if vital.columns[0] not in self.values]


def _was_known(chart: Chart, admission: Admission, fact: Fact) -> bool:
    return chart.as_of <= admission.closes or (chart.first_known(fact) or -FOREVER) <= admission.closes


def _collected(chart: Chart, fact: Fact) -> tuple[float | None, float]:
    """An encounter's start is too rough to place a result in the window."""
    dated = next((each for each in (fact, *chart.resolve(fact.specimen)) if each.time is not None), fact)
    return dated.time, dated.slack


def _may_belong(chart: Chart, admission: Admission, undated: Fact) -> bool:
    encounter = encounter_of(chart, undated)
    if undated.noted is not None:
        return admission.is_near(undated.noted)
    return encounter is None or encounter.source in admission.encounters


def _measured(chart: Chart, admission: Admission, measure: Measure) -> Part:
    opens, closes = admission.arrival - WEIGHED_WITHIN if measure is WEIGHT else admission.opens, admission.closes

    def results(concept: str) -> list[Fact]:
        return [fact for fact in chart.around(concept, opens - DAY, closes) if fact.kind is not Kind.ORDER]

    facts = results(measure.concept)
    if measure is NEUTROPHILS:
        late = [fact for fact in facts if not _was_known(chart, admission, fact)]
        facts = neutrophil_counts(lambda c: [f for f in results(c) if _was_known(chart, admission, f)]) + late
    part, readings, too_late = Part(), [], []
    for fact in facts:
        time, slack = (fact.time, fact.slack) if fact.time is not None else _collected(chart, fact)
        value = fact.low if fact.high == inf else fact.high  # a limit such as <5 counts as that limit
        if value is None and not fact.problem:
            continue
        if not (_may_belong(chart, admission, fact) if time is None else opens <= time + slack and time <= closes):
            continue
        if not _was_known(chart, admission, fact):
            if value is not None and time is not None:
                too_late.append((time, round(value, 6), fact))
                part.notes.append(f"Issued after the window, and so not counted: {measure.wording} {fact.sent}.")
        elif fact.problem or value is None:
            part.doubts.append(unusable_in_words(fact))
        elif time is None or (measure is not WEIGHT and not opens <= time <= closes - slack):
            part.doubts += [f"the time of {fact.source} ({measure.wording})"] * (measure is not WEIGHT)
        else:
            readings.append((time, round(value, 6), fact))
            if fact.high == inf and measure.summary == "max":
                part.doubts.append(f"the full value of {fact.source} ({measure.wording} {fact.sent})")

    def summarised(some: list[tuple[float, float, Fact]]) -> dict[str, float]:
        some.sort(key=lambda reading: reading[:2])
        return measure.summarised([((time - admission.arrival) / HOUR, value) for time, value, _ in some])

    part.values, part.with_late = summarised(readings), summarised(readings + too_late) if too_late else {}
    if readings and measure is WEIGHT:
        part.doubts = []
    if readings and (isinstance(measure, Vital) or len(readings) > 3):
        ranked = sorted(readings, key=lambda reading: reading[1])
        readings = [ranked[0], ranked[-1], readings[-1]]
    part.basis = [fact for _, _, fact in readings]
    return part


def _is_from_before(chart: Chart, admission: Admission, condition: Fact) -> bool:
    """A diagnosis that is coded for this stay may be the very illness that the model is asked about."""
    encounter = encounter_of(chart, condition)
    if condition.answer != "present" or (encounter and encounter.source in admission.encounters):
        return False
    written = first_given(condition.noted, chart.when(condition), -FOREVER) or 0.0
    return written < admission.came_to_hospital and _was_known(chart, admission, condition)


def _is_in_place(chart: Chart, admission: Admission, device: Fact, lasting: float) -> bool:
    since = soonest(device.time, device.noted)
    if since is None or since > admission.closes or device.answer != "present":
        return False
    until = first_given(device.end, FOREVER if device.status is Status.ACTIVE else since + lasting) or 0.0
    return until >= admission.opens and _was_known(chart, admission, device)


def _note_antibiotics(chart: Chart, admission: Admission, part: Part) -> None:
    """Only a dose exposes, as in the study. The other stratum has the stricter target."""
    since, arrival = admission.arrival - EXPOSURE, admission.arrival
    before = [use.fact for use in antibiotics(chart) if use.names and is_during(chart, use.fact, since, arrival)]
    doses = [f for f in before if f.kind is Kind.DOSE and f.time is not None and f.time + f.slack < arrival]
    part.values["exposed"] = bool(doses)
    part.basis += doses[:1]
    if before and not doses:
        part.notes.append("Antibiotics are on record before arrival, but no dose is, so this counts as unexposed.")


def _background(chart: Chart, admission: Admission) -> Part:
    birth, sex = chart.about_patient("birth"), chart.about_patient("sex")
    part = Part(basis=[birth] if birth else [])
    part.values = {
        "age_months": round(chart.age_in_months(admission.arrival) or 0.0, 2),
        "days_before_picu": (admission.arrival - admission.came_to_hospital) / DAY,
        "from_emergency": admission.origin == "emergency",
        "from_ward": admission.origin == "ward",
        "planned": admission.is_planned,
    } | ({"male": sex.answer == "male"} if sex else {})
    if birth and birth.slack > 32 * DAY:
        part.doubts.append("a full date of birth")
    for concept, column in zip(CHRONIC_CONCEPTS, CHRONIC.columns[1:], strict=True):
        earlier = [fact for fact in chart.facts(concept) if _is_from_before(chart, admission, fact)]
        part.values[column] = bool(earlier)
        part.basis += earlier[-1:]
    part.values[CHRONIC.column] = sum(part.values[column] for column in CHRONIC.columns[1:])
    for column, (concept, lasting) in _DEVICES.items():
        part.values[column] = any(_is_in_place(chart, admission, fact, lasting) for fact in chart.facts(concept))
    _note_antibiotics(chart, admission, part)
    return part


def _gathered(chart: Chart, admission: Admission) -> Inputs:
    background = chart.remember((admission, "background"), _BACKGROUND, partial(_background, chart, admission))
    values, parts = dict(background.values), {}
    for measure in MEASURES:
        concepts = (*(NEUTROPHIL_CONCEPTS if measure is NEUTROPHILS else (measure.concept,)), *_DATING)
        compute = partial(_measured, chart, admission, measure)
        parts[measure] = chart.remember((admission, measure), concepts, compute, admission.closes)
        values |= parts[measure].values
    return Inputs(values, parts, background)


def inputs_of(chart: Chart, admission: Admission) -> Inputs:
    """From a day before arrival until two hours after, and only what was first known by then."""
    return chart.remember((admission, "inputs"), INPUT_CONCEPTS, partial(_gathered, chart, admission), admission.closes)
