"""What an adult's last two years hold."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from services.risk.groups import Exposure
from shared.chart.chart import Chart
from shared.chart.facts import UNREADABLE, Fact, Kind, Status
from shared.chart.time import DAY, FOREVER, first_given, latest
from shared.clinical.stays import encounter_of, listing, stays

LOOK_BACK = 730 * DAY

DIAGNOSES = {"uti": Exposure.UTI, "type-2-diabetes": Exposure.DIABETES}
ALSO_TIED_TO_RISK = {"dialysis": "dialysis", "transplant": "a transplant", "urinary-catheter": "a urinary catheter"}

_INPATIENT_SETTINGS = ("inpatient", "icu", "picu")

Dated = tuple[float, Fact]
"""A fact with the last time that it is known to have held; FOREVER while it goes on."""


@dataclass
class History:
    exposures: dict[Exposure, Fact | None] = field(default_factory=dict)
    """Each with the latest fact that shows it."""
    others: dict[str, Fact] = field(default_factory=dict)
    doubts: list[str] = field(default_factory=list)
    """What may be an exposure, but cannot be dated or read."""
    seen_lately: bool = False
    changes: list[float] = field(default_factory=list)
    """When something will leave the look-back."""


def _last_held(chart: Chart, fact: Fact) -> float | None:
    encounter = encounter_of(chart, fact) if fact.time is None or fact.concept != "uti" else None
    seen = encounter.time if encounter else None
    if fact.concept == "uti":  # an episode is dated by its onset, however long it stays on a problem list
        return latest(first_given(fact.time, seen), *(encounter.time for encounter in listing(chart, fact)))
    return FOREVER if fact.status is Status.ACTIVE else latest(fact.time, fact.noted, seen)


def _stated(chart: Chart, concept: str, history: History, doubt: str | None) -> list[Dated]:
    found = []
    for fact in chart.facts(concept):
        if fact.answer == "absent" or fact.kind is Kind.INDICATION or chart.is_coming(fact.encounter):
            continue
        time = _last_held(chart, fact)
        if time is not None and fact.answer == "present":
            found.append((time + fact.slack, fact))
        if doubt and (fact.problem or (time is None and fact.answer)):
            history.doubts.append(f"a {'readable record of' if fact.problem else 'date for'} {doubt} in {fact.source}")
    return found


def _stayed(chart: Chart, settings: Iterable[str]) -> list[Dated]:
    found = (stay for setting in settings for stay in stays(chart, setting))
    return [(first_given(stay.end, stay.encounter.end, FOREVER) or 0.0, stay.encounter) for stay in found]


def _latest_within(chart: Chart, dated: list[Dated], history: History) -> Fact | None:
    time, fact = max(dated, key=lambda item: (item[0], item[1].source), default=(-FOREVER, None))
    if time + LOOK_BACK < chart.as_of:
        return None
    if time < FOREVER:
        history.changes.append(time + LOOK_BACK + 1)
    return fact


def history_of(chart: Chart) -> History:
    history = History()
    dated = {Exposure.INPATIENT: _stayed(chart, _INPATIENT_SETTINGS)}
    for concept, exposure in DIAGNOSES.items():
        dated[exposure] = _stated(chart, concept, history, "the UTI" if concept == "uti" else "the diabetes")
    for exposure, facts in dated.items():
        if fact := _latest_within(chart, facts, history):
            history.exposures[exposure] = fact
    unreadable = (fact.source for fact in chart.facts(UNREADABLE) if fact.kind is Kind.CONDITION)
    history.doubts += [f"a readable code in {source}" for source in unreadable]
    seen = [(encounter.time, encounter) for encounter in chart.facts("encounter") if encounter.time is not None]
    history.seen_lately = _latest_within(chart, seen[-1:], history) is not None
    for encounter in chart.facts("encounter"):
        undated = encounter.time is None and encounter.answer in _INPATIENT_SETTINGS
        unclassed = encounter.answer is None and (encounter.time is None or encounter.time + LOOK_BACK >= chart.as_of)
        if (undated or unclassed) and Exposure.INPATIENT not in history.exposures:
            history.doubts.append(f"the {'start' if undated else 'class'} of {encounter.source}")
            history.changes += [] if encounter.time is None else [encounter.time + LOOK_BACK + 1]
    others = {words: _stated(chart, concept, history, None) for concept, words in ALSO_TIED_TO_RISK.items()}
    for words, facts in ({"an emergency visit": _stayed(chart, ["emergency"])} | others).items():
        if fact := _latest_within(chart, facts, history):
            history.others[words] = fact
    return history
