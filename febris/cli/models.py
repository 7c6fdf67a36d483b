"""Carries out `febris models` and `febris query`."""

import json
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from febris.catalogue import SPECS, how_to_install, spec_named
from febris.cli.cuts import read_cut_statuses, say_who_is_cleared, show_cuts
from febris.services.bn.network import match_name, structure
from febris.services.bn.next_test import Adviser
from febris.services.bn.spec import load_plan
from febris.shared.chart.facts import CODED
from febris.shared.config.settings import Settings
from febris.shared.dicom.requests import SCAN
from febris.shared.errors import FebrisError
from febris.shared.modelling.assessment import Grade, Lane, NextTest
from febris.shared.modelling.model import ModelSpec, Package
from febris.shared.modelling.modes import Modes
from febris.shared.modelling.registry import Index, Registry, subject_of
from febris.shared.storage.ports import StorageError
from febris.shared.web.audit import ConfigurationChange
from febris.terminal import say, show_table
from febris.wiring.changes import change, cut_stopped, home_log, record
from febris.wiring.cut_status import CutState, outcomes_where
from febris.wiring.platforms import Cluster


def _use_of(lane: Lane, modes: Modes) -> str:
    """Say in a word or two what the version in a lane is used for."""
    in_use = (modes if lane is Lane.LIVE else modes.without_live()).in_use
    return next(iter(in_use)).value if len(in_use) == 1 else "by unit"


def _say_any_modes(settings: Settings, spec: ModelSpec) -> None:
    """Remind whoever has made a version live that the model's modes still hold."""
    if (modes := Registry(settings.home).index(spec.name).modes) != Modes():
        say(f"Its mode still holds: {modes.in_words()}. `febris models mode {spec.name}` changes that.")


def list_models(settings: Settings) -> None:
    """Print every version of every model, and what it is used for."""
    registry, rows = Registry(settings.home), []
    for spec in SPECS:
        modes = registry.index(spec.name).modes
        lanes = {chosen: _use_of(lane, modes) for lane, chosen in registry.chosen(spec, None).items()}
        for version, grade in (spec.packaged_versions | registry.index(spec.name).grades).items():
            idle = "only with --demo-models" if grade is Grade.DEMO else "not in use"
            rows.append((spec.name, version, grade, lanes.get((grade, version), idle), spec.service_name, spec.title))
    show_table(("Model", "Version", "Grade", "Use", "Service", "Of"), rows)
    for spec in SPECS:
        if registry.chosen(spec, None) or registry.index(spec.name).modes != Modes():
            say(f"Mode of {spec.name}: {registry.index(spec.name).modes_in_force(spec).in_words()}.")
    for spec in SPECS:
        for lane, (_, version) in registry.chosen(spec, None).items():
            show_cuts(settings, spec, lane, version)
    for spec in SPECS:
        if not registry.chosen(spec, None) or registry.index(spec.name).silent_version(spec) == spec.built_in[1]:
            say(how_to_install(spec))


def _record(settings: Settings, made: Sequence[ConfigurationChange]) -> None:
    """Audit a change. On a cluster a rollback must not wait for Kafka, so each service records what it finds."""
    if not settings.kafka:
        try:
            with home_log(settings.home) as log:
                record(log, made)
        except StorageError as error:
            raise FebrisError(f"Nothing was changed, as the audit trail cannot be written. {error}") from error
        return
    try:
        with ExitStack() as resources:
            record(Cluster(settings, resources).log, made)
    except StorageError as error:
        say(f"{error}\nThe model's service will add this change to the audit trail, without your name.", stderr=True)


def audited_registry(
    settings: Settings, spec: ModelSpec, command: str, also: Sequence[ConfigurationChange] = ()
) -> Registry:
    """Return a registry that writes each change to the audit trail before it makes it."""

    def audit(before: Index, after: Index) -> None:
        action = f"febris models {command} {spec.name}"
        _record(settings, [change(action, subject_of(spec), before.in_words(spec), after.in_words(spec)), *also])

    return Registry(settings.home, audit)


def _install(settings: Settings, spec: ModelSpec, package: Package, command: str) -> None:
    version, lane = audited_registry(settings, spec, command).add(spec.name, package)
    silent = f"It is silent: scored but not shown to clinicians until `febris models promote {spec.name}`."
    say(f"Installed {spec.name} {version}, {package.grade} grade. {'It is live.' if lane is Lane.LIVE else silent}")
    if lane is Lane.LIVE:
        _say_any_modes(settings, spec)
    if CODED in spec.needs or SCAN in spec.needs:
        say("Once a running server shows it in /status, run `febris replay`, so that it reaches earlier records too.")


def add(settings: Settings, name: str, path: Path) -> None:
    """Install a version from a file or a folder."""
    spec = spec_named(name)
    if spec.package is None:
        raise FebrisError(f"{spec.name} is built in, and takes no file.")
    _install(settings, spec, spec.package(path), "add")


def fetch(settings: Settings, name: str) -> None:
    """Download and install a model's published version."""
    spec = spec_named(name)
    if spec.fetch is None:
        raise FebrisError(f"{spec.name} is built in, so there is nothing to fetch.")
    _install(settings, spec, spec.fetch(), "fetch")


def promote(settings: Settings, name: str, named_version: str | None = None) -> None:
    """Make a version live, by default the silent one, and put the cuts that it has earned into force."""
    spec, registry = spec_named(name), Registry(settings.home)
    index = registry.index(spec.name)
    version = index.version_to_promote(spec, named_version)
    statuses = read_cut_statuses(settings, spec, version)
    earned, failing = outcomes_where(statuses, CutState.EARNED), outcomes_where(statuses, CutState.FAILING)
    if version == index.live_version(spec) and not earned:
        lines = [f"{spec.name} has no silent version to promote."] if named_version is None else []
        lines.append(f"{spec.name} {version} is live already{', and has earned no new cut' if statuses else ''}.")
        lines += [f"{stratum.capitalize()}: {status.in_words()}." for stratum, status in statuses.items()]
        raise FebrisError(" ".join(lines))

    stops = [cut_stopped(spec.name, version, stratum, outcomes) for stratum, outcomes in failing.items()]
    audited_registry(settings, spec, "promote", stops).promote(spec, version, earned=earned, stopped=failing)
    say(f"{spec.name} {version} is live.")
    _say_any_modes(settings, spec)
    say_who_is_cleared(spec, {stratum: status.once_promoted() for stratum, status in statuses.items()})


def roll_back(settings: Settings, name: str) -> None:
    """Take a model's live version from clinicians, and return to the one that was live before."""
    spec, registry = spec_named(name), Registry(settings.home)
    was_live = registry.index(spec.name).live_version(spec)
    version = audited_registry(settings, spec, "rollback").roll_back(spec.name)
    index = registry.index(spec.name)
    if version:
        say(f"{spec.name} {version} is live again.")
    elif index.silent_version(spec) == spec.built_in[1]:
        say(how_to_install(spec))
    else:
        say(f"{spec.name} now has no installed live version.")
    if was_live not in index.grades:
        return
    if was_live == index.silent:
        say(f"{was_live} is silent, and `febris models promote {spec.name}` makes it live again.")
    else:
        say(f"{was_live} is not in use, and `febris models promote {spec.name} {was_live}` makes it live again.")


def _evidence(pairs: Sequence[str]) -> dict[str, str]:
    evidence: dict[str, str] = {}
    for pair in pairs:
        text, equals, value = pair.partition("=")
        if not equals:
            raise FebrisError(f'"{pair}" is not of the form NODE=STATE, such as Urin_Nitrite=Detected.')
        node = match_name(text, structure(), "a node of the UTI network")
        state = match_name(value, structure()[node].states, f"a state of {node}")
        if evidence.setdefault(node, state) != state:
            raise FebrisError(f"{node} is given twice, as {evidence[node]} and as {state}.")
    return evidence


def _show_tests(tests: Sequence[NextTest], *, as_json: bool) -> None:
    if as_json:
        keys = "result", "chance", "uti"
        print(
            json.dumps(
                [
                    {"test": t.name, "bits": t.bits, "results": [dict(zip(keys, r, strict=True)) for r in t.results]}
                    for t in tests
                ]
            )
        )
    else:
        rows = (
            (t.name, f"{t.bits:.3f}", words, f"{chance:.1%}", f"{uti:.1%}")
            for t in tests
            for words, chance, uti in t.results
        )
        show_table(("Test", "Bits", "Result", "Its chance", "UTI then"), rows)


def query(
    settings: Settings, name: str, pairs: Sequence[str], *, as_json: bool, demo_models: bool, next_test: bool
) -> None:
    """Print the UTI network's posteriors, or its most informative tests, for some `NODE=STATE` pairs."""
    spec = spec_named(name)
    if spec.name != "uti":
        raise FebrisError("Only uti is a network that can be queried.")
    evidence, registry = _evidence(pairs), Registry(settings.home)
    chosen = registry.chosen(spec, None) or registry.chosen(spec, Lane.SILENT if demo_models else None)
    if not chosen:
        raise FebrisError(f"{how_to_install(spec)} Or try the stand-in with --demo-models.")
    grade, version = chosen.get(Lane.LIVE) or chosen[Lane.SILENT]
    plan = load_plan(registry.folder_to_load(spec, version))
    found = plan.posteriors(evidence, [node for node in structure() if node not in evidence])
    say(f"uti {version}, {grade} grade. No guard applies to a query.", stderr=True)
    if next_test:
        _show_tests(Adviser(plan).ranked(evidence), as_json=as_json)
    elif as_json:
        print(json.dumps(found))
    else:
        rows = ((node, "  ".join(f"{state} {p:.4f}" for state, p in states.items())) for node, states in found.items())
        show_table(("Node", "Posterior"), rows)
