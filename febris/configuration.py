"""The site profile and the models that a server runs with, taken up again when they change on disk."""

from collections.abc import Sequence
from importlib.metadata import version
from typing import NamedTuple

import msgspec
from prometheus_client import Gauge

from febris.catalogue import deploy_all, how_to_install, profile_of
from services.ingest.terminology.terms import Terminology
from shared.config.settings import Settings
from shared.errors import FebrisError
from shared.modelling.assessment import Lane
from shared.modelling.model import Deployed, ModelSpec
from shared.modelling.registry import Registry
from shared.telemetry.logs import logger
from shared.web.outcomes import Json

MODELS = Gauge("febris_model_loaded", "1 where a model has a version in this lane", ["model", "lane"])


class Deployment(NamedTuple):
    models: Sequence[Deployed]
    fingerprint: bytes
    """Of all that decides what they say."""


class Configuration:
    def __init__(self, settings: Settings, specs: Sequence[ModelSpec], demo: Lane | None) -> None:
        self.specs = specs
        self._settings, self._demo = settings, demo
        self._profile = profile_of(settings)
        indexes = [Registry(settings.home).index_path(spec.name) for spec in self.specs]
        self._files = [path for path in (self._profile, *indexes) if path]
        self._stamps = self._stamp()
        self._fault: str | None = None
        self._load()

    def _stamp(self) -> list[tuple[int, int] | None]:
        found = (path.stat() if path.exists() else None for path in self._files)
        return [(stat.st_mtime_ns, stat.st_size) if stat else None for stat in found]

    def _load(self) -> None:
        settings = self._settings
        terms = Terminology.of(self._profile)
        models = deploy_all(self.specs, settings, terms, self._demo)
        versions = [(*model.slot, model.version) for model in models]
        cuts = [
            getattr(settings, name)
            for name in settings.__struct_fields__
            for spec in self.specs
            if name.startswith(f"{spec.name}_")
        ]
        fingerprint = msgspec.msgpack.encode([version("febris"), versions, cuts, sorted(terms.site.complete_feeds)])
        self.terms, self.deployed = terms, Deployment(models, fingerprint)
        slots = {model.slot for model in models}
        for spec in self.specs:
            for lane in Lane:
                MODELS.labels(spec.name, lane).set((spec.name, lane) in slots)
            if (spec.name, Lane.LIVE) not in slots:
                logger.warning("no live model", model=spec.name, advice=how_to_install(spec))
        for model in models:
            logger.info(
                "model loaded", model=model.spec.name, lane=model.lane, grade=model.grade, version=model.version
            )

    def refresh(self) -> int:
        """A change that cannot be loaded leaves the last good configuration running."""
        if (stamps := self._stamp()) != self._stamps:
            self._stamps, self._fault = stamps, None
            try:
                self._load()
            except FebrisError as error:
                self._fault = str(error)
                logger.error("a changed site profile or model was not taken up", cause=self._fault)
        return 0

    def status(self) -> Json:
        models: Json = {spec.name: dict.fromkeys(Lane) for spec in self.specs}
        for model in self.deployed.models:
            models[model.spec.name][model.lane] = {"version": model.version, "grade": model.grade}
        missing = [name for name, lanes in models.items() if lanes[Lane.LIVE] is None]
        return {
            "models": models,
            "models_missing": missing,
            "site": self._settings.site,
            "configuration_fault": self._fault,
        }
