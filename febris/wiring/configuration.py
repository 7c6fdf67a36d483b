"""Holds the site profile and the models that a server runs with, and takes them up again when they change on disk."""

import threading
import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import msgspec
from prometheus_client import Gauge

from febris.catalogue import SPECS, deploy_all, how_to_install
from febris.services.ingest.terminology.profile import Profile
from febris.services.ingest.terminology.terms import Terminology
from febris.shared.chart.time import HOUR, MINUTE
from febris.shared.config.settings import Settings
from febris.shared.errors import FebrisError
from febris.shared.modelling.assessment import Grade, Lane
from febris.shared.modelling.cuts import Outcomes
from febris.shared.modelling.model import DeployedModel, ModelSpec
from febris.shared.modelling.modes import Mode, Modes
from febris.shared.modelling.registry import Index, Registry, subject_of
from febris.shared.storage.ports import Log, StorageError
from febris.shared.telemetry.logs import logger
from febris.shared.web.audit import ConfigurationChange
from febris.shared.web.outcomes import Json
from febris.wiring import profiles, zones
from febris.wiring.changes import InForce, home_log, record
from febris.wiring.home import LOG_FILE
from febris.wiring.suspended import suspended

MODELS = Gauge("febris_model_loaded", "1 where a model has a version in this lane", ["model", "lane"])
MODES = Gauge(
    "febris_model_mode", "1 where a model is in this mode, by default or on some units", ["model", "mode", "at"]
)


class Deployment(NamedTuple):
    """A Deployment is the models that run, with a fingerprint of all that decides what they say."""

    models: Sequence[DeployedModel]
    fingerprint: bytes
    conditions: Mapping[str, bytes]
    """All replicas that score must have the same value for each of these subjects."""


_Stamp = tuple[int, int] | None
"""This is when a file last changed, and its size. None means that it is absent."""


def _stamp(path: Path) -> _Stamp:
    try:
        stat = path.stat()
    except OSError:
        return None
    return stat.st_mtime_ns, stat.st_size


def _is_overtaken(found: ConfigurationChange, latest: ConfigurationChange | None) -> bool:
    """Tell whether a change on disk only lags the trail, to which a model command writes first."""
    return latest is not None and latest.before == found.after and abs(found.time - latest.time) < MINUTE


def _encoded(value: object) -> bytes:
    return msgspec.msgpack.encode(value, order="sorted")


def _conditions_of(
    specs: Sequence[ModelSpec], models: Sequence[DeployedModel], settings: Settings, terms: Terminology
) -> dict[str, bytes]:
    """Return all that decides what these models say, by subject. Stops are left out, as each replica finds its own."""
    conditions: dict[str, object] = {
        "the release of Febris": version("febris"),
        "the installed packages of models": [(spec.name, spec.built_in, dict(spec.needs)) for spec in SPECS],
        "the site profile's complete feeds": sorted(terms.site.complete_feeds),
        "the site profile's issuers": dict(terms.site.issuers),
    }
    for spec in specs:
        own = (each for each in models if each.spec.name == spec.name)
        conditions[f"the settings of {spec.name}"] = msgspec.structs.astuple(settings.of_model(spec.settings))
        conditions[f"the versions or modes of {spec.name}"] = [
            (each.lane, each.version, each.cut_record.earned, each.modes) for each in own
        ]
    return {subject: _encoded(value) for subject, value in conditions.items()}


def _modes_as_json(modes: Modes) -> Json:
    return {"default": modes.default, "at": {key: unit.mode for key, unit in modes.units.items()}}


class Configuration:
    """The Configuration has the present `terms` and `deployed` models. Any thread may read those two."""

    def __init__(
        self,
        settings: Settings,
        specs: Sequence[ModelSpec],
        demo: Lane | None,
        log: Log | None = None,
        *,
        reads_input: bool = True,
    ) -> None:
        """Load the profile and the models.

        `log` is a cluster's. The profile in force is that of the process which `reads_input`.
        Nothing is recorded before the first `refresh`, as the server may yet be refused its home or its port.
        """
        self.specs = specs
        self.is_in_force = True
        """This is false in a replica that stands by, whose models and cuts the audit trail must not name."""
        self._recorded: Sequence[ModelSpec] = ()
        """The audit trail has the versions and cuts of these models."""
        self._loading = threading.Lock()
        self._settings, self._demo, self._cluster_log, self._reads_input = settings, demo, log, reads_input
        self._registry = Registry(settings.home)
        self._stops: dict[tuple[str, str], dict[str, Outcomes]] = {}
        """This process has stopped these strata of each model and version, whatever the index on disk says."""
        self._suspended: frozenset[str] = frozenset()
        """The live versions of these models clear nobody, since their outcomes cannot be read."""
        self._deploying = threading.Lock()
        self._stamps: list[_Stamp] | None = None
        self._tidied_at = time.monotonic()
        recorded = None
        if log or (settings.home / LOG_FILE).exists():
            with self._log() as opened:
                recorded = profiles.recorded_profile(settings, opened)
        self._profile, self._fault = profiles.choose(settings, recorded)
        if not settings.site and self._profile.entries:
            logger.warning(
                "no site profile is named, so the recorded one stays in force",
                profile=str(self._profile.path),
                advice="To drop it, start once with `--site none`.",
            )
        self._has_had_file = bool(settings.site)
        """A recorded profile's file may be on another machine, and is then not missed."""
        self.terms = self._profile.terms
        self._deploy(specs, self._index_stamps(specs))

    def _log(self) -> AbstractContextManager[Log]:
        return nullcontext(self._cluster_log) if self._cluster_log else home_log(self._settings.home)

    def _index_stamps(self, specs: Sequence[ModelSpec]) -> list[_Stamp]:
        return [_stamp(self._registry.index_path(spec.name)) for spec in specs]

    def _run_with(self, loaded: Sequence[DeployedModel], conditions: Mapping[str, bytes]) -> None:
        """Put these models to work, under every stop. `conditions` is all else that decides what they say."""
        models, versions = [], []
        for each in loaded:
            cuts = each.cut_record.with_stopped(self._stops.get((each.spec.name, each.version), {}))
            is_suspended = each.lane is Lane.LIVE and each.spec.name in self._suspended
            models.append(suspended(each.with_cuts(cuts)) if is_suspended else each.with_cuts(cuts))
            versions.append((*each.slot, sorted(cuts.stopped), is_suspended))
        self._loaded = loaded
        self.deployed = Deployment(models, sha256(_encoded([versions, conditions])).digest(), conditions)

    def stop_cuts(self, model: DeployedModel, stopped: Mapping[str, Outcomes]) -> None:
        """Stop these strata of a version from clearing, at once and with no use of the disk. Any thread may call it."""
        with self._deploying:
            self._stops.setdefault((model.spec.name, model.version), {}).update(stopped)
            self._run_with(self._loaded, self.deployed.conditions)

    def suspend_cuts(self, names: Collection[str]) -> None:
        """Let the live versions of these models clear nobody, and those of all others clear again."""
        with self._deploying:
            if self._suspended != frozenset(names):
                self._suspended = frozenset(names)
                self._run_with(self._loaded, self.deployed.conditions)

    def run_also(self, specs: Sequence[ModelSpec]) -> None:
        """Run these models, which include the present ones. If one cannot be loaded, nothing changes."""
        with self._loading:
            self._deploy(specs, self._index_stamps(specs))

    def _deploy(self, specs: Sequence[ModelSpec], indexes: list[_Stamp]) -> None:
        settings, terms = self._settings, self.terms
        models = deploy_all(specs, settings, terms, self._demo, with_modes=True)
        with self._deploying:
            self._run_with(models, _conditions_of(specs, models, settings, terms))
            self.specs = specs
        self._deployed_from = self._profile, indexes
        slots = {model.slot for model in models}
        for spec in self.specs:
            for lane in Lane:
                MODELS.labels(spec.name, lane).set((spec.name, lane) in slots)
            modes = self.modes_of(spec)
            for mode in Mode:
                MODES.labels(spec.name, mode, "default").set(modes.default is mode)
                MODES.labels(spec.name, mode, "units").set(any(unit.mode is mode for unit in modes.units.values()))
            if (spec.name, Lane.LIVE) not in slots:
                logger.warning("no live model", model=spec.name, advice=how_to_install(spec))
        for model in models:
            logger.info(
                "model loaded", model=model.spec.name, lane=model.lane, grade=model.grade, version=model.version
            )

    def _subjects(self) -> list[str]:
        cuts = [name for spec in self.specs for name in spec.settings.__struct_fields__]
        return [*cuts, *map(subject_of, self.specs)]

    def _record_models_and_cuts(self, log: Log) -> None:
        """Audit any change that no model command has recorded, such as a new cut or a folder that was put back."""
        if not self.is_in_force:
            self._recorded = ()
            return
        versions = [(spec, self._registry.index(spec.name).in_words(spec)) for spec in self.specs]
        in_force, changes = InForce(log, self._subjects()), []
        for spec, installed in versions:
            defaults = spec.settings().as_texts()
            for name, cut in self._settings.of_model(spec.settings).as_texts().items():
                changes += in_force.change_to(name, cut, defaults[name], "cut changed")
            subject = subject_of(spec)
            found = in_force.change_to(subject, installed, Index().in_words(spec), "model found changed on disk")
            changes += [each for each in found if not _is_overtaken(each, in_force.latest.get(subject))]
        record(log, changes)
        self._recorded = self.specs

    def _note_fault(self, error: FebrisError) -> None:
        self._fault = " ".join(filter(None, [self._fault, str(error)]))
        logger.error("a changed site profile or model was not taken up", cause=str(error))

    def _profile_on_disk(self) -> Profile:
        """Return the profile in its file or, if that will not do, the one in force. It must not hold up a model."""
        profile = self._profile
        self._has_had_file |= profile is not profiles.NO_PROFILE and profile.path.exists()
        if self._has_had_file:
            try:
                return profiles.read_after(profile.path, profile)
            except FebrisError as error:
                self._note_fault(error)
        return profile

    def _take_up(self, *, is_first: bool) -> None:
        """Load what has changed. The trail is written first, so that nothing is in force which it does not hold."""
        profile, indexes = self._profile_on_disk(), self._index_stamps(self.specs)
        with self._log() as log:
            if self._reads_input and (is_first or profile != self._profile):
                profiles.record_profile(self._settings, log, profile)
            if self._reads_input and is_first:
                zones.record_zone(log)
            self._profile, self.terms = profile, profile.terms  # even if a model fails, as a replay counts on it
            self._record_models_and_cuts(log)
        if (profile, indexes) != self._deployed_from:
            self._deploy(self.specs, indexes)

    def refresh(self) -> int:
        """Take up any change on disk. One that cannot be loaded leaves the last good configuration running."""
        with self._loading:
            self._refresh()
        return 0

    def _refresh(self) -> None:
        stamps = [_stamp(self._profile.path), *self._index_stamps(self.specs)]
        is_unrecorded = self.is_in_force and len(self._recorded) < len(self.specs) and not self._fault
        if stamps != self._stamps or is_unrecorded:
            self._fault = None
            try:
                self._take_up(is_first=self._stamps is None)
            except StorageError:
                raise  # and so it is tried again
            except FebrisError as error:
                if self._stamps is None:
                    raise
                self._note_fault(error)
            self._stamps = stamps
        if time.monotonic() - self._tidied_at > HOUR:
            self._tidied_at = time.monotonic()
            subjects = self._subjects()
            if self._reads_input:
                subjects += [profiles.SUBJECT, zones.SUBJECT]
            with self._log() as log:
                InForce(log, subjects).keep_near_the_end()

    def versions_of(self, spec: ModelSpec) -> Mapping[Lane, tuple[Grade, str]]:
        """Return the grade and version in each lane of a model, whether it runs in this process or in another."""
        if any(spec.name == own.name for own in self.specs):
            running = (model for model in self.deployed.models if model.spec.name == spec.name)
            return {model.lane: (model.grade, model.version) for model in running}
        return self._registry.chosen(spec, self._demo)

    def lanes_of(self, spec: ModelSpec) -> set[Lane]:
        """Return the lanes in which a model runs."""
        return set(self.versions_of(spec))

    def modes_of(self, spec: ModelSpec) -> Modes:
        """Return a model's modes as clinicians meet them. One with no live version is live nowhere."""
        running = (model.modes for model in self.deployed.models if model.spec.name == spec.name)
        if (modes := next(running, None)) is None:
            try:
                modes = self._registry.index(spec.name).modes
            except FebrisError:  # `refresh` reports a damaged index.
                return Modes(Mode.OFF)
        return modes if Lane.LIVE in self.lanes_of(spec) else modes.without_live()

    def status(self) -> Json:
        """Return the models and the profile, as /status shows them."""
        with self._deploying:
            specs, deployed = self.specs, self.deployed
        models: Json = {spec.name: dict.fromkeys(Lane) for spec in specs}
        for model in deployed.models:
            models[model.spec.name][model.lane] = {"version": model.version, "grade": model.grade}
        missing = [name for name, lanes in models.items() if lanes[Lane.LIVE] is None]
        profile, has_profile = self._profile, self._profile.path != profiles.NO_PROFILE.path
        return {
            "models": models,
            "modes": {spec.name: _modes_as_json(self.modes_of(spec)) for spec in specs},
            "models_missing": missing,
            "site": (self._settings.site or profiles.place_of(profile, self._settings.home)) if has_profile else None,
            "site_sha256": profile.digest if has_profile else None,
            "configuration_fault": self._fault,
        }
