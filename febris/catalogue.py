"""Every model. A new one is its folder and one line here."""

from collections.abc import Sequence
from pathlib import Path

from services.bn.spec import SPEC as UTI
from services.ingest.terminology.site import site_path
from services.ingest.terminology.terms import Terminology
from services.risk.spec import SPEC as IED
from shared.config.settings import Settings
from shared.errors import FebrisError
from shared.modelling.assessment import Lane
from shared.modelling.model import Context, Deployed, ModelSpec
from shared.modelling.registry import Registry

MODEL_SERVICES = {
    "bn": UTI,
    "risk": IED,
}
SPECS = tuple(MODEL_SERVICES.values())


def spec_named(name: str) -> ModelSpec:
    for spec in SPECS:
        if spec.name == name.lower():
            return spec
    raise FebrisError(f'There is no model "{name}". Choose from: {", ".join(spec.name for spec in SPECS)}.')


def profile_of(settings: Settings) -> Path | None:
    return site_path(settings.site, settings.home) if settings.site else None


def deploy_all(specs: Sequence[ModelSpec], settings: Settings, terms: Terminology, demo: Lane | None) -> list[Deployed]:
    context = Context(settings, frozenset(terms.site.complete_feeds))
    return [deployed for spec in specs for deployed in Registry(settings.home).deploy(spec, context, demo)]


def how_to_install(spec: ModelSpec) -> str:
    fetch = f"`febris models fetch {spec.name}` or " if spec.fetch else ""
    return f"No {spec.name} model is installed. Run {fetch}`febris models add {spec.name} FILE`."
