"""Makes a backtest's report from the assessments that a server has stored. The server may be running."""

import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack, closing
from datetime import timedelta
from itertools import islice
from pathlib import Path

from febris.api.backtests import Backtest, about_version, delays_of, names_of, reported_zone
from febris.backtests.episodes import About, Episode
from febris.backtests.label_files import read_labels
from febris.backtests.labelling import apply_labels
from febris.backtests.stored import StoredFeed, StoredJudge, StoredRevisions
from febris.catalogue import SPECS, spec_named
from febris.offline import TemporaryChartStore
from febris.reporting import Reporter
from febris.services.ingest import intake
from febris.services.ingest.terminology.terms import Terminology
from febris.shared.config.settings import Settings
from febris.shared.modelling.assessment import Lane
from febris.shared.runtime.erasures import Erasures
from febris.shared.storage.ports import Log, Topic
from febris.shared.web.audit import Disclosure, operator
from febris.wiring.platforms import platform_in_use
from febris.wiring.profiles import NO_PROFILE, choose, place_of, recorded_profile
from febris.wiring.zones import in_servers_zone, recorded_zone_name

_PATIENTS_PER_AUDIT_ENTRY = 2000


def _audit(log: Log, lane: Lane, patients: Collection[str] = ()) -> None:
    """Note in the audit trail that the operator has run the command, or has been given these patients' episodes."""
    action, remaining = f"febris backtest --stored --lane {lane}", iter(sorted(patients))
    batches = list(iter(lambda: tuple(islice(remaining, _PATIENTS_PER_AUDIT_ENTRY)), ())) or [()]
    log.append([Disclosure(time.time(), operator(), "", action, batch).message() for batch in batches])


def _read_feed(log: Log, terms: Terminology, charts: TemporaryChartStore, reporter: Reporter) -> StoredFeed:
    feed, erasures = StoredFeed(charts), Erasures(log)
    for stored in reporter.track("Reading", intake.stored_in(log), sum(log.ends(Topic.INPUT).values())):
        feed.add(stored, erasures, terms)
    return feed


def _notes(lane: Lane, judge: StoredJudge, episodes: Sequence[Episode], settings: Settings) -> tuple[str, ...]:
    notes = [f"These are the assessments that the server stored in the {lane} lane, as they stood at the time."]
    notes += [f"Left out, since {why}: {count:,}." for why, count in judge.left_out.most_common()]
    if settings.retention_days:
        notes.append(f"The server keeps only {settings.retention_days:g} days of input and assessments.")
    if not episodes:
        notes.append(f"The server has no {lane} episode to report. --lane chooses between silent and live ones.")
    return tuple(notes)


def run_stored_backtest(
    settings: Settings,
    reporter: Reporter,
    lane: Lane,
    *,
    labels: Path | None = None,
    model_names: Collection[str] = (),
    decide_after: Mapping[str, str | timedelta] | None = None,
) -> Backtest:
    """Hold one lane's stored assessments against what followed. It writes only to the audit trail."""
    delays, specs = delays_of(decide_after or {}), [spec_named(name) for name in model_names] or SPECS
    label_rows = [] if labels is None else read_labels(labels.expanduser())
    with ExitStack() as resources:
        platform = platform_in_use(settings, resources)
        log, now = platform.log, platform.clock()
        profile = choose(settings, recorded_profile(settings, log)).profile
        terms, zone = in_servers_zone(profile.terms, log), profile.terms.site.time_zone or recorded_zone_name(log)
        _audit(log, lane)

        # The assessments are read first, so that the input behind each of them is there to be read.
        said = resources.enter_context(closing(StoredRevisions(log, {spec.name for spec in specs})))
        charts = resources.enter_context(closing(TemporaryChartStore(None)))
        judge = StoredJudge(_read_feed(log, terms, charts, reporter), specs, lane, delays, now)
        episodes, names, patients = list[Episode](), {}, charts.patients()
        for patient in reporter.track("Judging", patients, len(patients)):
            chart = charts.chart(patient, None)
            episodes += judge.episodes_of(chart, said)
            names[patient] = names_of(chart)
        if episodes:
            _audit(log, lane, {episode.patient for episode in episodes})

    of_labels = None
    if labels is not None:
        deriving = {spec.name for spec in SPECS if spec.evaluation.outcome}
        episodes, of_labels = apply_labels(
            episodes, label_rows, labels.name, names=names, deriving=deriving, zone=terms.zone
        )
    latest_first = sorted(episodes, key=lambda episode: -episode.decided)
    versions = dict.fromkeys((each.model, each.version, each.grade) for each in latest_first)
    about = About(
        start=min((episode.began for episode in episodes), default=None),
        end=max((episode.decided for episode in episodes), default=None),
        site=None if profile.path == NO_PROFILE.path else place_of(profile, settings.home),
        zone=reported_zone(zone),
        models=tuple(
            about_version(spec, version, grade, delays[spec.name])
            for spec in specs
            for name, version, grade in versions
            if name == spec.name
        ),
        patients=len(names),
        unreadable=judge.feed.unreadable,
        labels=of_labels,
        notes=_notes(lane, judge, episodes, settings),
    )
    return Backtest(episodes, about, [])
