"""This module notes each replay in the audit trail, so that a check can tell when a change of profile needs one."""

import time
from collections import Counter
from collections.abc import Callable

from msgspec.structs import replace

from febris.services.ingest import replay as replaying
from febris.services.ingest.fhir.records import EntryStatus
from febris.services.ingest.terminology.terms import Terminology
from febris.services.ingest.throttle import Throttle
from febris.shared.config.settings import Settings
from febris.shared.storage.ports import Log
from febris.wiring.changes import InForce, change
from febris.wiring.profiles import profiles_since

_SUBJECT = "replay"


def replay(
    log: Log, terms: Terminology, progress: Callable[[], None] = lambda: None, throttle: Throttle | None = None
) -> Counter[EntryStatus]:
    """Read all stored input again, and then note when that began."""
    began = time.time()
    tally = replaying.replay(log, terms, progress, throttle)
    log.append([replace(change("", _SUBJECT, None, "finished"), time=began).message()])
    return tally


def last_replay_began(log: Log) -> float | None:
    """Return when the last replay that finished began, or None if there has been none."""
    latest = InForce(log, [_SUBJECT]).latest.get(_SUBJECT)
    return latest.time if latest else None


def is_replay_pending(settings: Settings, log: Log, first_received: float) -> bool:
    """Say whether the profile's entries have changed since the oldest stored input was last read."""
    profiles = profiles_since(settings, log, max(first_received, last_replay_began(log) or first_received))
    return any(each.entries != profiles[0].entries for each in profiles)
