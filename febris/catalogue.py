"""This module lists every model: those that come with Febris, and those that other installed packages add.

A new built-in model is its folder and one line here. A package adds one with an entry point in `febris.models`.
"""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from febris.added_models import require_known_concepts, with_added_models
from febris.services.bn.spec import SPEC as UTI
from febris.services.imaging.reading import ScanSetup
from febris.services.imaging.spec import SPEC as DMSA
from febris.services.ingest.model_vocabulary import ModelVocabulary
from febris.services.ingest.terminology.site import site_path
from febris.services.ingest.terminology.terms import Terminology
from febris.services.meningitis.spec import SPEC as MENINGITIS
from febris.services.risk.spec import SPEC as IED
from febris.services.sbi.spec import SPEC as SBI
from febris.services.therapy.spec import SPEC as THERAPY
from febris.shared.config.settings import Settings, load_settings
from febris.shared.errors import FebrisError
from febris.shared.modelling.assessment import Grade, Lane
from febris.shared.modelling.model import Context, DeployedModel, ModelSpec, combined_needs
from febris.shared.modelling.registry import Registry

BUILT_IN = (UTI, SBI, DMSA, IED, MENINGITIS, THERAPY)
SPECS = with_added_models(BUILT_IN)
MODEL_SERVICES = {spec.service_name: spec for spec in SPECS}


def spec_named(name: str) -> ModelSpec:
    """Return the model of this name, in whatever case it is written."""
    for spec in SPECS:
        if spec.name == name.lower():
            return spec
    raise FebrisError(f'There is no model "{name}". Choose from: {", ".join(spec.name for spec in SPECS)}.')


def settings_from(environment: Mapping[str, str], **overrides: Any) -> Settings:
    """Load Febris's own settings together with every model's."""
    return load_settings(environment, [spec.settings for spec in SPECS], **overrides)


def profile_of(settings: Settings) -> Path | None:
    """Return the path of the site profile that the settings name, if they name one."""
    return site_path(settings.site, settings.home) if settings.site else None


def context_of(settings: Settings, terms: Terminology) -> Context:
    """Gather what a model is told of the hospital when it is loaded."""
    return Context(
        settings,
        ModelVocabulary(terms),
        frozenset(terms.site.complete_feeds),
        terms.site.scan_labels,
        terms.site.issuers,
        terms.zone,
    )


def deploy_all(
    specs: Sequence[ModelSpec], settings: Settings, terms: Terminology, demo: Lane | None, *, with_modes: bool = False
) -> list[DeployedModel]:
    """Load each model's live and silent versions. `demo` is the lane for demo-grade stand-ins, or None to use none.

    `with_modes` has them obey `febris models mode`. A study of what a model would say leaves that out.
    """
    for added in SPECS[len(BUILT_IN) :]:
        require_known_concepts(added, {*terms.concepts, *combined_needs(BUILT_IN)})
    context = context_of(settings, terms)
    registry = Registry(settings.home)
    return [deployed for spec in specs for deployed in registry.deploy(spec, context, demo, with_modes=with_modes)]


def dmsa_versions(models: Sequence[DeployedModel]) -> list[tuple[Grade, str]]:
    """Return the grade and version of each of these models that reads scans."""
    return [(model.grade, model.version) for model in models if model.spec is DMSA]


def scan_setup(settings: Settings, terms: Terminology, versions: Iterable[tuple[Grade, str]], home: Path) -> ScanSetup:
    """Gather what a worker needs in order to read the scans under `home`, with these versions of the DMSA model."""
    registry = Registry(settings.home)
    networks = {version: folder for _, version in versions if (folder := registry.folder_to_load(DMSA, version))}
    return ScanSetup(home, dict(terms.site.scan_labels), networks, settings.pacs_url, settings.pacs_token)


def how_to_install(spec: ModelSpec) -> str:
    """Tell an operator how to get a live version of a model that has none."""
    name = spec.name
    if spec.built_in_needs_promotion:
        return f"{name} is silent: it is scored, but not shown to clinicians until `febris models promote {name}`."
    if spec.fetch:
        return f"No {name} model is installed. Run `febris models fetch {name}` or `febris models add {name} FILE`."
    steps = f"`febris train {name}`, `febris models add` and `febris models promote`"
    return f"No {name} model is live, and there is none until this hospital has trained one: see {steps}."
