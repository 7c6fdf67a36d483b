"""Defines the contract between a model and whatever runs it."""

import dataclasses
import uuid
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, tzinfo
from enum import IntEnum
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, Protocol

from msgspec import Struct
from msgspec.structs import replace

from febris.shared.chart.chart import Chart
from febris.shared.chart.postdated import Postdated, postdated_in
from febris.shared.chart.time import DAY, FOREVER, soonest
from febris.shared.clinical.guards import Guard
from febris.shared.clinical.places import places_of_episode
from febris.shared.clinical.stays import STAY_CONCEPTS
from febris.shared.config.settings import ModelSettings, Settings
from febris.shared.modelling.absences import Absence, made_true
from febris.shared.modelling.assessment import Assessment, Grade, Lane, Revision
from febris.shared.modelling.codes import Codes
from febris.shared.modelling.cuts import CutRecord, TrainedCut
from febris.shared.modelling.evaluation import BacktestRules
from febris.shared.modelling.input_table import InputTable
from febris.shared.modelling.modes import OFF_HERE, SWITCHED_OFF, Mode, Modes
from febris.shared.modelling.options import TrainingOptions
from febris.shared.modelling.postdated import bearing_on, in_a_sentence, with_postdated
from febris.shared.modelling.readiness import Readiness
from febris.shared.worklists.worklist import PatientWorklist, Worklist

_ID_SPACE = uuid.UUID("7d0c6f4e-5b1a-4c39-9e57-3f2a8b6d41c0")

_PLACE_NEEDS = dict.fromkeys(STAY_CONCEPTS, 30 * DAY)
"""Every chart keeps these for the modes and the lists, whether or not its models read them."""


class Result(Struct, frozen=True):
    """A Result is all that a model says of one chart: an assessment for each episode, or why there is none."""

    assessments: tuple[Assessment, ...] = ()
    why_not: str = ""
    """This says in plain words why there is no assessment."""
    look_again: float | None = None
    """The result may change at this time with no new data, as when a window closes or a child has a birthday."""
    ended: float | None = None
    """The patient has left the population since this time. Earlier assessments end; they were not wrong."""
    is_idle: bool = False
    """Only a change to one of the concepts that the model `begins_with` could change this result."""


class Model(Protocol):
    """A Model is one loaded version: a pure function from charts to results."""

    def assess(self, charts: Sequence[Chart]) -> list[Result]:
        """Return one result for each chart, with no I/O and no clock but the chart's as-of time."""


class Vocabulary(Protocol):
    """The Vocabulary serves a model that goes by codes and not only by concepts. A coding is `system|code`."""

    @property
    def canonical(self) -> Callable[[str], str]:
        """Return a function that gives one spelling of a coding, whatever its system's address or an ICD code's dot."""

    def meanings(self, coding: str) -> set[str]:
        """Return the concepts that a coding stands for."""

    def name_of(self, coding: str) -> str:
        """Return words for a coding, to show in a report."""

    def growth_in(self, text: str) -> list[str]:
        """Return what the text of a culture's result says has grown."""


@dataclass(frozen=True)
class Context:
    """The Context is what a model is told of the hospital when it is loaded."""

    settings: Settings
    """A model gets its own with `settings.of_model`."""
    vocabulary: Vocabulary
    complete_feeds: frozenset[str] = frozenset()
    """In these feeds the site takes silence to mean "not done" or "none"."""
    scan_labels: Mapping[str, str] = field(default_factory=dict)
    issuers: Mapping[str, str] = field(default_factory=dict)
    zone: tzinfo = UTC
    """Dates are worded in this time zone."""


@dataclass(frozen=True)
class Package:
    """A Package is a model version's files, checked and ready to be installed."""

    grade: Grade
    files: Mapping[str, bytes]


class Urgency(IntEnum):
    """A verdict's Urgency decides its colour, its card's indicator and its place on a list."""

    REASSURING = 0
    UNSURE = 1
    RAISED = 2
    URGENT = 3


@dataclass(frozen=True)
class Card:
    """A Card describes the model to clinicians."""

    name: str
    population: str
    source: str
    limits: str
    urgencies: Mapping[str, Urgency]
    """This gives each verdict's urgency. A verdict that is not listed is unsure."""
    against_bacteria: str | None = None
    """Whoever orders an antibiotic is told of this verdict."""
    heading: str | None = None
    """This replaces the main outcome's name in a headline, where that name would misread beside a verdict."""
    is_emergency: bool = False
    """The outcome can kill within hours, so a raised verdict is an acute danger, and leads the lists."""
    horizon: str = ""
    """A model of long-term risks says here when, as in `in the year after the scan`. The lists show those apart."""

    def urgency_of(self, assessment: Assessment) -> Urgency:
        """Return the urgency of an assessment's verdict, raised if something on record points to harm."""
        of_verdict = self.urgencies.get(assessment.verdict, Urgency.UNSURE)
        return max(of_verdict, Urgency.RAISED) if assessment.is_warning else of_verdict


@dataclass(frozen=True)
class RuleOut:
    """A RuleOut lets Febris earn and stop the cuts of a model with a target NPV. Its assessments carry a Watch."""

    trained_cuts: Callable[[Path | None], Mapping[str, TrainedCut]]
    """This gives each stratum's trained cut in a version, which is named as for `ModelSpec.load`."""
    with_cuts: Callable[[Any, CutRecord], Model]
    """Given a loaded model, this returns one that obeys the record. It must read no file."""


@dataclass(frozen=True)
class OrderWarning:
    """An OrderWarning is a model's objection to one antibiotic that a clinician is about to order."""

    drug: str
    summary: str
    """This plain text is the card's headline. It is cut at 139 characters."""
    detail: str
    """This is plain text too. A blank line begins a new paragraph."""
    key: str
    """This names what the objection rests on, such as a result. An override lasts until it or the drug changes."""


@dataclass(frozen=True, kw_only=True)
class ModelSpec:
    """A ModelSpec is all that Febris knows of one model. Each model's folder offers one."""

    name: str
    title: str
    card: Card
    needs: Mapping[str, float]
    """These are the concepts that the model reads, each with how many seconds after its time a fact is needed."""
    revisable_for: float
    """For this long after an episode's start, `needs` covers all of it. Pruning freezes older assessments."""
    load: Callable[[Path | None, Context], Model]
    """This loads an installed version from its folder or, given None, the built-in version."""
    built_in: tuple[Grade, str]
    """This is the grade and version of what comes with the model's code."""
    starts_live: bool = False
    """The built-in version is live from the start. Otherwise it is silent until someone promotes it."""
    demo_folder: Path | None = None
    """This holds a demo-grade version that comes beside a built-in one of a higher grade. Its name is the version."""
    service: str | None = None
    """`febris run` knows the model by this name, if not by its own."""
    settings: type[ModelSettings] = ModelSettings
    guards: Mapping[str, Sequence[Guard[Any]]] = field(default_factory=dict)
    """For a verdict, these rows stand against it. The model card's tables are made from them."""
    codes: Codes | None = None
    """Without this, Febris's FHIR code systems cannot list all of the model's codes, and say that they are partial."""
    worklists: Sequence[Worklist] = ()
    begins_with: frozenset[str] = frozenset()
    """These concepts can bring a patient into the population. Most patients are outside it, and are not rescored."""
    pressing: frozenset[str] | None = None
    """Of `begins_with`, only these concepts put an idle patient ahead of a crowd. None means all of them."""
    absences: Sequence[Absence] = ()
    """These sentences of its reasons say that something is not on record. Each is checked before it is shown."""
    why_not_lately: Callable[[Chart], str] | None = None
    """For a patient who has an episode, this says why a later visit began none. With no such visit it gives ""."""
    is_outgrown: Callable[[Chart], bool] = lambda _: False
    """This tells whether the patient is past the model's ages, so that their chart need keep only lifelong facts."""
    is_long_term: bool = False
    """It gives only risks with a horizon, none of which is pressing, so in a crowd it waits for the other models."""
    package: Callable[[Path], Package] | None = None
    """This checks the file or folder that is given to `febris models add`."""
    fetch: Callable[[], Package] | None = None
    """This downloads the published version for `febris models fetch`."""
    trainer: str | None = None
    """This module holds the model's TRAINER. It is named and not imported, as serving must not load its libraries."""
    training_options: type[TrainingOptions] = TrainingOptions
    """These become the model's options in `febris train` and `febris evaluate`."""
    inputs: Callable[[Path | None, Context], InputTable] | None = None
    """This gives `febris.inputs` the table of inputs of a version, which is named as for `load`."""
    predictor: str | None = None
    """This module's `load_predictor` serves `febris.predict`. Like the trainer, it is named and not imported."""
    evaluation: BacktestRules = field(default_factory=BacktestRules)
    """This tells `febris backtest` when to read a verdict, and how to derive the outcome."""
    rule_out: RuleOut | None = None
    """A model has this if its cuts can be earned from later outcomes, and must stop when those show them to fail."""
    check_order: Callable[[Chart, Collection[str], tzinfo], Sequence[OrderWarning]] | None = None
    """Given the names of draft antibiotics, this objects to any of them. It is asked only while the model is live,
    and only about a patient who has an assessment by it that is not over."""
    readiness: Readiness | None = None
    """This gives `febris check` the model's funnel and inputs. Without it, only those who are assessed are counted."""

    @property
    def service_name(self) -> str:
        """Return the name by which `febris run` starts this model on a cluster."""
        return self.service or self.name

    @property
    def built_in_needs_promotion(self) -> bool:
        """Tell whether the built-in version is fit for patients, but silent until it is promoted."""
        return self.built_in[0] is not Grade.DEMO and not self.starts_live

    @property
    def packaged_versions(self) -> dict[str, Grade]:
        """Return the grade of each version that comes with the model's code, the built-in one first."""
        grade, version = self.built_in
        return {version: grade, self.demo_folder.name: Grade.DEMO} if self.demo_folder else {version: grade}

    def listed_until(self, chart: Chart) -> dict[str, float]:
        """Return, by the name of each of the model's PatientWorklists that a patient is on, until when."""
        worklists = (worklist for worklist in self.worklists if isinstance(worklist, PatientWorklist))
        return {worklist.name: until for worklist in worklists if (until := worklist.listed_until(chart)) is not None}


@lru_cache(maxsize=16384)
def _id_of(*names: str) -> str:
    return str(uuid.uuid5(_ID_SPACE, "\n".join(names)))


def bounded(assessment: Assessment) -> Assessment:
    """Cut an assessment's lists short, so that it fits in one message whatever its chart holds."""
    if not assessment.notes and len(assessment.basis) <= 300 and len(assessment.missing) <= 50:
        return assessment
    notes = tuple(note[:2000] for note in assessment.notes)
    return replace(assessment, basis=assessment.basis[:300], missing=assessment.missing[:50], notes=notes)


@dataclass(frozen=True)
class DeployedModel:
    """A DeployedModel is one version of a model, loaded to run in one lane."""

    spec: ModelSpec
    model: Model
    version: str
    grade: Grade
    lane: Lane
    cuts: str = ""
    """This sentence names the settings that decide its verdicts. Each revision keeps it as its last note."""
    trained_cuts: Mapping[str, TrainedCut] = field(default_factory=dict)
    """A rule-out has one for each stratum."""
    cut_record: CutRecord = field(default_factory=CutRecord)
    modes: Modes = field(default_factory=Modes)

    def with_cuts(self, record: CutRecord) -> "DeployedModel":
        """Return this version as it runs under a record of its earned and stopped cuts."""
        if self.spec.rule_out is None or record == self.cut_record:
            return self
        return dataclasses.replace(self, model=self.spec.rule_out.with_cuts(self.model, record), cut_record=record)

    @cached_property
    def slot(self) -> tuple[str, Lane]:
        """Return the model's name and the lane. A version takes over the assessments of the last one in its slot."""
        return self.spec.name, self.lane

    @cached_property
    def label(self) -> str:
        """Return the slot as the text that it is stored as, such as `uti live`."""
        return " ".join(self.slot)

    @cached_property
    def needs(self) -> frozenset[str]:
        """Return the concepts that the model reads."""
        return frozenset(self.spec.needs)

    @cached_property
    def heeds(self) -> frozenset[str]:
        """Return the concepts that can change an assessment or, by the patient's place, its mode."""
        return self.needs.union(STAY_CONCEPTS)

    def mode_of(self, chart: Chart, assessment: Assessment) -> Mode:
        """Return the model's mode where an assessment's episode has taken place."""
        if not self.modes.units:
            return self.modes.default
        return self.modes.at(places_of_episode(chart, assessment.period, assessment.encounter))

    @property
    def reads(self) -> Callable[[str], bool] | None:
        """Return the model's test of which codings it needs whatever their concept, if it has such a test."""
        return getattr(self.model, "reads", None)

    def issue(self, chart: Chart, assessment: Assessment) -> Revision:
        """Wrap an assessment as a revision, under an id that stays the same for its patient, episode and lane."""
        assessment = bounded(replace(assessment, reason=made_true(assessment.reason, chart, self.spec.absences)))
        if self.cuts:
            assessment = replace(assessment, notes=(*assessment.notes, self.cuts))
        # A silenced assessment has an id of its own, as a silent version may be assessing the same episode.
        silenced = self.lane is Lane.LIVE and self.mode_of(chart, assessment) is not Mode.LIVE
        return Revision(
            id=_id_of(self.spec.name, chart.patient, assessment.episode, "silenced" if silenced else self.lane),
            model=self.spec.name,
            version=self.version,
            grade=self.grade,
            lane=Lane.SILENT if silenced else self.lane,
            silenced=silenced,
            patient=chart.patient,
            identifier=chart.identifier,
            assessment=assessment,
            as_of=chart.as_of,
            ended=chart.died(),
            listed_until=self.spec.listed_until(chart),
        )

    def assess_apart(self, charts: Sequence[Chart]) -> list[Result | Exception]:
        """Score the charts together, but let none that fails take the others with it."""
        if self.modes.in_use == {Mode.OFF}:
            return [Result(why_not=SWITCHED_OFF, is_idle=True) for _ in charts]
        try:
            return [
                self._where_not_off(chart, self._explained(chart, result) if chart.has_future else result)
                for chart, result in zip(charts, self.model.assess(charts), strict=True)
            ]
        except Exception as error:
            if len(charts) == 1:
                return [error]
            return [self.assess_apart([chart])[0] for chart in charts]

    def whatever_the_mode(self, chart: Chart) -> Result:
        """Return what this version would say if it were live everywhere. If it fails, it has no assessments."""
        (result,) = dataclasses.replace(self, modes=Modes()).assess_apart([chart])
        return Result() if isinstance(result, Exception) else result

    def _where_not_off(self, chart: Chart, result: Result) -> Result:
        """Leave out the episodes that took place where the model is off. It takes scoring to find episodes."""
        if Mode.OFF not in self.modes.in_use or not result.assessments:
            return result
        kept = tuple(each for each in result.assessments if self.mode_of(chart, each) is not Mode.OFF)
        why_not = result.why_not if kept else OFF_HERE
        return replace(result, assessments=kept, why_not=why_not)

    def _explained(self, chart: Chart, result: Result) -> Result:
        """Tell of the records that this model would read, and that arrived with a future time."""
        postdated = [each for each in postdated_in(chart) if not each.is_skew]
        heeded = bearing_on(postdated, self.spec.begins_with if result.is_idle else self.needs)
        if not heeded:
            return result
        result = replace(result, look_again=soonest(result.look_again, *(each.stamped for each in heeded)))
        if result.assessments:
            return replace(result, assessments=tuple(self._noting(each, heeded) for each in result.assessments))
        if result.ended is not None or self.spec.is_outgrown(chart):
            return result
        # The model's own reason is kept only where it will hold with those records too.
        future = chart.as_it_will_be(max(each.stamped for each in heeded), [each.version for each in heeded])
        (then,) = self.model.assess([future])
        if not then.assessments and then.why_not == result.why_not:
            return replace(result, why_not=f"{result.why_not} {in_a_sentence(heeded)}")
        return replace(result, why_not=in_a_sentence(heeded))

    def _noting(self, assessment: Assessment, postdated: Sequence[Postdated]) -> Assessment:
        if self.spec.card.urgencies.get(assessment.verdict) is Urgency.REASSURING:
            return assessment  # Any of them that could bear on it would have been a doubt.
        bearing = bearing_on(postdated, self.needs, assessment.period[1] if assessment.period else FOREVER)
        return with_postdated(assessment, bearing) if bearing else assessment


def codes_read(models: Sequence[DeployedModel]) -> Callable[[str], bool] | None:
    """Return a test of whether any of these models needs a coding, or None if none goes by codes."""
    tests = [model.reads for model in models if model.reads]
    return (lambda coding: any(reads(coding) for reads in tests)) if tests else None


def longest_needs(*needs: Mapping[str, float]) -> dict[str, float]:
    """Return for each concept the longest time for which any of these needs it."""
    longest: dict[str, float] = {}
    for each in needs:
        for concept, seconds in each.items():
            longest[concept] = max(seconds, longest.get(concept, 0.0))
    return longest


def combined_needs(specs: Sequence[ModelSpec]) -> dict[str, float]:
    """Return what a chart must keep in order to serve all these models."""
    return longest_needs(_PLACE_NEEDS, *(spec.needs for spec in specs))
