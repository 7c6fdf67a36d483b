"""Makes the replicas of a cluster's scoring group score alike, so that no verdict depends on who owns a partition.

Every replica scores every model that any of them has been started for. The conditions that they score under, such as
each model's versions and settings, are held by a lease. A replica with other conditions stands by until the lease has
lapsed, which it does once the last replica with the old conditions has stopped or has taken up the same change.
"""

import threading
import time
from collections.abc import Collection
from typing import TYPE_CHECKING

from prometheus_client import Gauge

from febris.catalogue import SPECS
from febris.shared.errors import FebrisError
from febris.shared.storage.ports import Claim, StorageError
from febris.shared.telemetry.logs import logger
from febris.shared.web.outcomes import Json
from febris.wiring.configuration import Configuration

if TYPE_CHECKING:
    from febris.shared.storage.redis_roster import RedisRoster
    from febris.wiring.mending import Mender

STANDING_BY = Gauge("febris_standing_by", "1 while a replica scores nobody, as it would not score as the others do")

SYNCED_SECONDS = 2.0
"""No replica begins a batch unless it has looked at the group's models within this time."""

LEASE_SECONDS = 5.0
GRACE_SECONDS = 3 * LEASE_SECONDS
"""A change on disk reaches the replicas at different moments, so one that has taken it up goes on for this long."""

GIVE_WAY_SECONDS = 2 * LEASE_SECONDS
"""The lease lapses while Redis is away. A replica that stood by then leaves this long for its holders to come back."""


class ScoringGroup:
    """A ScoringGroup is one replica's view of the group. It decides which models the replica runs, and if it scores."""

    def __init__(self, configuration: Configuration, roster: "RedisRoster", mender: "Mender") -> None:
        """Join with the configuration's models, which are those that this replica was started for."""
        self._configuration, self._roster, self.mender = configuration, roster, mender
        self._known = {spec.name for spec in configuration.specs}
        """These models are known to run. If Redis loses them, they are put back."""
        self._agreed_at: float | None = None
        self._objection = "it has yet to compare its models with those of the other replicas"
        self._has_compared = self._awaits_replay = False
        self._synced_at = self._gives_way_until = 0.0
        self._claims: set[Claim] = set()
        self._lock = threading.Lock()
        configuration.is_in_force = False

    def may_score(self) -> bool:
        """Tell whether this replica scores as the others do, and awaits no replay, and so may own partitions."""
        return not self._objection and not self._awaits_replay

    def may_score_for(self, claims: Collection[Claim]) -> bool:
        """Tell the same, after a fresh look if one is due. A new claim's last owner may have known of more models."""
        if not self._claims.issuperset(claims) or time.monotonic() > self._synced_at + SYNCED_SECONDS:
            self.sync()
            self._claims = set(claims)
        return self.may_score()

    def is_standing_by(self) -> bool:
        """Tell whether this replica has been found to differ from the others."""
        return self._has_compared and bool(self._objection)

    def include(self, names: Collection[str]) -> None:
        """Add models that have published assessments, since those must be kept current."""
        if not self._known.issuperset(names):
            with self._lock:
                self._known.update(names)
            self.sync()

    def sync(self) -> int:
        """Take up the group's models, and renew the lease. Return 0, so that a Worker waits before the next."""
        with self._lock:
            began, listed = time.monotonic(), self._roster.models()
            self._known |= listed
            objection = self._load_models() or self._compare_conditions()
            if not objection:
                starting = [each for each in self._configuration.deployed.models if each.spec.name not in listed]
                self._awaits_replay = self.mender.is_awaited(starting)
            # This follows the lease, so that a new model has the conditions of the replica that brought it.
            self._roster.add(self._known - listed)
            if objection and objection != self._objection:
                logger.error("this replica stands by, and scores nobody", cause=objection)
            self._objection, self._has_compared, self._synced_at = objection, True, began
            self._configuration.is_in_force = not objection
            STANDING_BY.set(bool(objection))
        return 0

    def _load_models(self) -> str:
        """Load each installed model that the group runs. Return why that fails, or ""."""
        specs = [spec for spec in SPECS if spec.name in self._known]
        if len(specs) > len(self._configuration.specs):
            self._agreed_at = None
            try:
                self._configuration.run_also(specs)
            except StorageError:
                raise
            except FebrisError as error:
                return f"it cannot load a model that the other replicas run: {error}"
        return ""

    def _compare_conditions(self) -> str:
        """Return how this replica differs from those that hold the lease, or "" if it may score."""
        now = time.monotonic()
        if self.is_standing_by() and now > self._synced_at + SYNCED_SECONDS + 1:
            self._gives_way_until = now + GIVE_WAY_SECONDS
        if now < self._gives_way_until:
            return self._objection
        if not (differing := self._roster.hold(self._configuration.deployed.conditions, LEASE_SECONDS)):
            self._agreed_at = now
        if self._agreed_at is not None and now < self._agreed_at + GRACE_SECONDS:
            return ""
        return (
            f"it differs from the replicas that are scoring in: {'; '.join(differing)}. "
            "Give every replica that scores the same packages, settings, site profile and models folder."
        )

    def status(self) -> Json:
        """Return why this replica stands by, if it does, for /status."""
        return {"standing_by": self._objection or None}
