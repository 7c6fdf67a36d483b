"""Backtests the models on files or resources, with no server."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from zoneinfo import available_timezones

from msgspec.structs import replace

from febris.api.session import LoadedSource, Session, raising_febris_errors
from febris.backtests.episodes import About, Episode, ModelAbout
from febris.backtests.judging import Backtester
from febris.backtests.label_files import read_labels
from febris.backtests.labelling import apply_labels
from febris.backtests.moments import moment_in_words, seconds_in
from febris.backtests.race import Races
from febris.backtests.report import write_report
from febris.backtests.stamps import ExportTimes
from febris.backtests.table import write_seismometer_folders, write_table
from febris.catalogue import SPECS, deploy_all, dmsa_versions, how_to_install, scan_setup, spec_named
from febris.reading import AnyPath, Source
from febris.services.ingest.fhir.records import EntryStatus, ParsedInput
from febris.services.ingest.files import FileChunk
from febris.shared.chart.chart import Chart
from febris.shared.errors import FebrisError
from febris.shared.modelling.assessment import Grade, Lane
from febris.shared.modelling.model import DeployedModel, ModelSpec, codes_read
from febris.wiring.zones import machine_zone_name

_TRAINED_HERE = "A site-grade version looks better than it is on any patients that it was trained on."


@dataclass(frozen=True)
class Backtest:
    """A Backtest is what the models would have said of each past episode, with what followed."""

    episodes: list[Episode]
    about: About
    failures: list[str]
    """Each of these names a patient on whom a model failed. That model has no episodes of that patient."""

    def write(self, out: AnyPath) -> None:
        """Write `report.html`, `report.json`, `episodes.csv` and seismometer's files into a folder."""
        folder = Path(out).expanduser()
        with raising_febris_errors():
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_table(self.episodes, folder)
            write_seismometer_folders(self.episodes, folder)
            write_report(self.episodes, self.about, folder)


def _models(session: Session, names: Collection[str], *, demo_models: bool) -> tuple[list[DeployedModel], list[str]]:
    """Load the live and silent versions of the named models, or of all. Return too how to get each that is missing."""
    specs = list({spec.name: spec for spec in map(spec_named, names)}.values()) or SPECS
    models = deploy_all(specs, session.settings, session.terms, Lane.SILENT if demo_models else None)
    missing = [how_to_install(spec) for spec in specs if all(model.spec is not spec for model in models)]
    if missing and names:
        raise FebrisError(f"{missing[0]} To try a demo-grade stand-in, add --demo-models.")
    return models, missing


def reported_zone(name: str | None) -> str:
    """Return the named time zone or else this machine's, and UTC if that has no IANA name."""
    name = name or machine_zone_name()
    return name if name in available_timezones() else "UTC"


def delays_of(decide_after: Mapping[str, str | timedelta]) -> dict[str, float]:
    """Return every model's moment of decision in seconds: the one that is given, or else its own."""
    delays = {spec.name: spec.evaluation.decide_after for spec in SPECS}
    return delays | {spec_named(name.strip()).name: seconds_in(duration) for name, duration in decide_after.items()}


def about_version(spec: ModelSpec, version: str, grade: str, decide_after: float) -> ModelAbout:
    """Describe one version of a model, and how it is tested."""
    return ModelAbout(
        name=spec.name,
        title=spec.title,
        version=version,
        grade=grade,
        moment=moment_in_words(spec.evaluation, decide_after),
        outcome=spec.evaluation.outcome_in_words,
        urgencies={verdict: int(urgency) for verdict, urgency in spec.card.urgencies.items()},
    )


def _about_model(model: DeployedModel, decide_after: float, failures: int) -> ModelAbout:
    about = about_version(model.spec, model.version, model.grade.value, decide_after)
    return replace(about, cuts=model.cuts, failures=failures)


def names_of(chart: Chart) -> tuple[str, ...]:
    """Return the keys and identifiers by which a label may name a patient."""
    return *chart.aliases, *(name for alias in chart.aliases for name in chart.identifiers_of(alias))


def _notes(models: Sequence[DeployedModel], backtester: Backtester, times: ExportTimes) -> list[str]:
    """Say what had to be assumed about the export, and what else bears on how the results are read."""
    notes = [f"{count:,} {estimate}." for estimate, count in backtester.estimates.most_common()]
    if times.bulk_stamped:
        notes.append(f"{times.bulk_stamped:,} records were last updated in a bulk load, so that time was ignored.")
    return notes + [_TRAINED_HERE] * any(model.grade is Grade.SITE for model in models)


def _replay_all(
    session: Session, loaded: LoadedSource, backtester: Backtester, races: Races
) -> tuple[list[Episode], dict[str, tuple[str, ...]]]:
    """Return all episodes, and every patient's keys and identifiers."""
    episodes, names, patients = list[Episode](), {}, loaded.charts.patients()
    for patient in session.reporter.track("Replaying", patients, len(patients)):
        chart = loaded.charts.chart(patient, None)
        episodes += backtester.episodes_of(chart, races.of(chart))
        names[patient] = names_of(chart)
    return episodes, names


def run_backtest(
    session: Session,
    source: Source,
    *,
    labels: AnyPath | None,
    model_names: Collection[str],
    decide_after: Mapping[str, str | timedelta],
    demo_models: bool,
) -> Backtest:
    """Check all that was asked for, and only then read the source and replay it. Raise if a file is unreadable."""
    delays = delays_of(decide_after)
    label_rows = [] if labels is None else read_labels(Path(labels).expanduser())
    models, missing = _models(session, model_names, demo_models=demo_models)
    times, races = ExportTimes(), Races()

    def observe(reading: ParsedInput, part: FileChunk) -> None:
        times.add(reading.records)
        races.add(reading, part)

    backtester = Backtester(models, delays, times)
    networks = scan_setup(session.settings, session.terms, dmsa_versions(models), Path()).networks
    with session.load(source, reads=codes_read(models), networks=networks, observe=observe) as loaded:
        loaded.reader.require_all_readable()
        episodes, names = _replay_all(session, loaded, backtester, races)
    about = About(
        start=min((episode.began for episode in episodes), default=None),
        end=max((episode.decided for episode in episodes), default=None),
        site=session.settings.site or None,
        zone=reported_zone(session.terms.site.time_zone),
        models=tuple(
            _about_model(each, delays[each.spec.name], len(backtester.failures[each.label])) for each in models
        ),
        patients=len(names),
        unreadable=loaded.reader.tally[EntryStatus.SET_ASIDE],
        notes=(*missing, *_notes(models, backtester, times)),
    )
    if labels is not None:
        deriving = {spec.name for spec in SPECS if spec.evaluation.outcome}
        episodes, of_labels = apply_labels(
            episodes, label_rows, Path(labels).name, names=names, deriving=deriving, zone=session.terms.zone
        )
        about = replace(about, labels=of_labels)
    return Backtest(episodes, about, [failure for of_model in backtester.failures.values() for failure in of_model])


def backtest(
    source: Source,
    *,
    out: AnyPath | None = None,
    labels: AnyPath | None = None,
    models: str | Collection[str] = (),
    decide_after: Mapping[str, str | timedelta] | None = None,
    site: AnyPath | None = None,
    demo_models: bool = False,
) -> Backtest:
    """Replay a source through the models with no hindsight, as `febris backtest` does.

    `source`, `site` and `demo_models` are as for `assess`. `labels` is a file of outcomes, which win over derived
    ones. `models` names the models to test, by default all. `decide_after` sets moments of decision, as in
    `{"uti": "6h"}`. If `out` is given, the report and the table are written into that folder.
    """
    with raising_febris_errors():
        made = run_backtest(
            Session.from_environment(site),
            source,
            labels=labels,
            model_names=[models] if isinstance(models, str) else models,
            decide_after=decide_after or {},
            demo_models=demo_models,
        )
    if out is not None:
        made.write(out)
    return made
