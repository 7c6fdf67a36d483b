"""Replays a cluster's stored input, once, when its charts lack facts that the models have come to need.

That follows an upgrade, a new package of models, or the first start of a model that goes by codes. Until its replay, a
chart reassures nobody. Scoring waits a short while for the replay, so that verdicts are not taken away and given back.
Patients who have only a long-term risk wait for the whole of it.
"""

import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from hashlib import sha256
from typing import TYPE_CHECKING

import msgspec
from prometheus_client import Gauge

from febris.catalogue import SPECS
from febris.shared.config.settings import Settings
from febris.shared.modelling.model import DeployedModel, combined_needs
from febris.shared.runtime.messages import FACTS_EDITION, Arrival, decode_event
from febris.shared.runtime.scoring.outdated import has_kept
from febris.shared.storage.ports import Entry, FencedError, Topic
from febris.shared.telemetry.logs import logger
from febris.shared.web.outcomes import Json
from febris.wiring.home import SCORING
from febris.wiring.profiles import servers_terms
from febris.wiring.replays import last_replay_began, replay
from febris.wiring.scoring_group import SYNCED_SECONDS
from febris.wiring.throttling import throttle_on
from febris.wiring.zones import recorded_zone_name

if TYPE_CHECKING:
    from febris.wiring.platforms import Cluster

REPLAY_OWED = Gauge("febris_replay_owed", "1 while some charts lack facts, and reassure nobody until a replay")

SECONDS_FOR_INGEST, SECONDS_FOR_REPLAY = 20.0, 30.0
"""Scoring waits at most this long for the replay to begin, and then for it to end."""

_ENTRIES_TO_LOOK_AT = 10


def _is_of_an_older_edition(entry: Entry) -> bool:
    with suppress(msgspec.DecodeError):
        return isinstance(event := decode_event(entry.value), Arrival) and event.edition < FACTS_EDITION
    return False


class _StoppedError(Exception):
    """The process is stopping, so the replay is left to the next."""


class Mender:
    """The Mender notes in Redis that a replay is owed, and carries it out unless another replica is doing so."""

    def __init__(self, settings: Settings, cluster: "Cluster") -> None:
        self._settings, self._cluster, self._debts = settings, cluster, cluster.replay_debts
        self._state = cluster.state(SCORING)
        self._has_checked = False
        self.is_replaying = False
        """Some replica was replaying when `is_awaited` last looked."""
        self._owed = ""
        self._stopping = threading.Event()
        self.interrupt = self._stopping.set

    def is_awaited(self, starting: Sequence[DeployedModel]) -> bool:
        """Note any replay that this release or these new models call for, and tell whether scoring must wait for it."""
        if not self._has_checked and self._are_charts_outdated():
            self._owe([FACTS_EDITION, combined_needs(SPECS)], SECONDS_FOR_INGEST)
        self._has_checked = True
        if (going_by_codes := [model.version for model in starting if model.reads]) and self._begun():
            self._owe(going_by_codes, wait_seconds=0)  # Such a model has no verdicts yet that could be taken away.
        self.is_replaying = self._is_under_way()
        return self._debts.is_awaited()

    def _is_under_way(self) -> bool:
        return bool(self._debts.owed()) and self._debts.lock().is_taken()

    def _begun(self) -> list[int]:
        return [partition for partition, position in self._state.positions().items() if position.offset]

    def _are_charts_outdated(self) -> bool:
        """Tell whether the charts lack facts, or will when they have been built from an older release's log."""
        log, begun, needs = self._cluster.log, self._begun(), combined_needs(SPECS)
        if not all(has_kept(self._state, partition, needs) for partition in begun):
            return True
        unread = (partition for partition, end in log.ends(Topic.FACTS).items() if end and partition not in begun)
        first = (entry for partition in unread for entry in log.read(Topic.FACTS, partition, 0, _ENTRIES_TO_LOOK_AT))
        return any(map(_is_of_an_older_edition, first)) and last_replay_began(log) is None

    def _owe(self, cause: object, wait_seconds: float) -> None:
        name = sha256(msgspec.msgpack.encode(cause, order="sorted")).hexdigest()[:16]
        self._debts.owe(name, time.time(), wait_seconds)

    def mend(self) -> int:
        """Replay if that is owed and can be done safely. Return 0, so that a Worker waits before the next."""
        if owed := self._debts.owed():
            self._owed = self._owed or "A replay is owed."
            with suppress(FencedError, _StoppedError), self._debts.lock().held(wait=False):
                if owed := self._debts.owed():
                    self._settle(owed)
        else:
            self._owed = ""
        REPLAY_OWED.set(bool(self._owed))
        return 0

    def _settle(self, owed: dict[str, float]) -> None:
        log = self._cluster.log
        if (last_replay_began(log) or 0.0) > max(owed.values()):  # An operator has run one.
            self._debts.settle(owed)
        elif any(log.starts(Topic.INPUT).values()):
            self._owed = (
                "Some stored input has passed its retention, so a replay may leave charts incomplete. "
                "If that may matter, run `febris gaps --open` and have it sent again. Otherwise run `febris replay`."
            )
            self._debts.end_wait()
        elif recorded_zone_name(log) is None:
            self._owed = "The replay waits until `ingest` has started, and has recorded its site profile."
        else:
            self._replay()
            self._debts.settle(owed)

    def _replay(self) -> None:
        log = self._cluster.log
        terms = servers_terms(self._settings, log)
        self._owed = "Stored input is being replayed."
        logger.warning("stored input is being replayed, as this release or its models read more of it")
        self._debts.extend_wait(SECONDS_FOR_REPLAY)
        self._stopping.wait(1.5 * SYNCED_SECONDS)  # Every replica must know of a new model before it reads this.
        replay(log, terms, self._require_running, throttle_on(self._cluster))

    def _require_running(self) -> None:
        if self._stopping.is_set():
            raise _StoppedError

    def status(self) -> Json:
        """Return what is to become of a replay that is owed, for /status."""
        return {"replay_owed": self._owed or None}

    def lag(self) -> int:
        """Return 1 while a replay is awaited or under way, since more facts are coming."""
        return int(self._debts.is_awaited() or self._is_under_way())
