"""Carries out `febris models mode`."""

import re
import shlex
from collections.abc import Sequence
from contextlib import ExitStack

from febris.catalogue import spec_named
from febris.cli.models import audited_registry
from febris.shared.config.settings import Settings
from febris.shared.errors import FebrisError
from febris.shared.modelling.modes import Mode
from febris.shared.modelling.registry import Registry
from febris.shared.runtime.locations import StoredLocation, locations_called, locations_like
from febris.shared.runtime.lookup import Lookup
from febris.shared.storage.ports import StorageError
from febris.terminal import say
from febris.wiring.home import LOG_FILE, SCORING, STATE_FILE
from febris.wiring.platforms import platform_in_use

_LOCATION_KEY = re.compile(r"Location/[^\s/,]+")


def _stored_locations(settings: Settings) -> list[StoredLocation]:
    """Return the Locations that a server has stored. A model can be switched while its storage is away."""
    if not settings.kafka and not all((settings.home / name).exists() for name in (LOG_FILE, STATE_FILE)):
        return []
    try:
        with ExitStack() as resources:
            platform = platform_in_use(settings, resources)
            return Lookup(platform.state(SCORING)).locations()
    except (StorageError, OSError) as error:
        say(f"The stored Locations cannot be read. {error}", stderr=True)
        return []


def _location_meant(text: str, stored: Sequence[StoredLocation]) -> tuple[str, str]:
    """Return the key and the name of the one Location that is meant. Only a key can name one that has yet to come."""
    found = locations_called(text, stored)
    if len(found) == 1:
        return found[0].key, found[0].name
    if found:
        choices = ", ".join(map(str, found[:20]))
        raise FebrisError(f'"{text}" could be any of {choices}. Give each that you mean as `--at Location/ID`.')
    near = ", ".join(map(str, locations_like(text, stored)))
    problem = f'No stored Location is called "{text}".' + (f" Near matches: {near}." if near else "")
    if not _LOCATION_KEY.fullmatch(text):
        raise FebrisError(f"{problem} Nothing was changed. To name one that has yet to arrive, write Location/ID.")
    say(f"Warning: {problem} Its mode applies to nobody until the feed names it.", stderr=True)
    return text, text


def set_mode(settings: Settings, name: str, mode: Mode, at: Sequence[str]) -> None:
    """Set a model's mode everywhere or at some Locations, and print all its modes."""
    spec, stored = spec_named(name), _stored_locations(settings) if at else []
    locations = dict(_location_meant(text.strip(), stored) for text in at)
    audited_registry(settings, spec, "mode").set_mode(spec, mode, locations)
    registry = Registry(settings.home)
    modes = registry.index(spec.name).modes_in_force(spec)
    say(f"{spec.name} is {modes.in_words()}.")
    if not registry.chosen(spec, None) and mode is not Mode.OFF:
        say(f"No version of {spec.name} is installed, so this holds for the first that is.")
    if locations and mode is Mode.LIVE and modes.default is Mode.LIVE:
        units = " ".join(f"--at {shlex.quote(key)}" for key in locations)
        command = f"febris models mode {spec.name}"
        say(
            f"Warning: this is not a pilot, as {spec.name} is live everywhere else too. "
            f"To make it one, run `{command} silent && {command} live {units}`.",
            stderr=True,
        )
