"""Decides whether Redis must be upgraded, and takes the steps in an order that survives a kill at any moment.

Format 1's keys are left as they are until all of format 2 has been written. A key on the first server names the step
that is under way. Each old service may have had a server of its own, so every server is searched for every scope.
"""

import time
from collections.abc import Sequence
from typing import Any

from febris.maintenance.upgrade.converting import copy_scope, merge_scopes
from febris.maintenance.upgrade.format_1 import LEDGER, MODEL_SCOPES, OTHER_SCOPES, OldScope, copy_key_values
from febris.maintenance.upgrade.old_groups import stopped_groups
from febris.services.publish.repointing import point_into_log
from febris.shared.errors import FebrisError
from febris.shared.storage.kafka_log import KafkaLog
from febris.shared.storage.ports import FORMAT, StorageError
from febris.shared.storage.redis_locks import RenewedLock
from febris.shared.storage.redis_roster import RedisRoster
from febris.shared.storage.redis_server import RedisServer, as_storage_error
from febris.shared.storage.redis_setup import format_key, require_usable
from febris.shared.storage.redis_spread import open_redis_state
from febris.shared.telemetry.logs import logger
from febris.wiring.home import SCORING

_CONVERTING, _DELETING = b"converting", b"deleting"


def _progress(scope: OldScope) -> int:
    return sum(position.offset + 1 for position in scope.positions().values())


class Upgrade:
    """An Upgrade brings what release 0.1.0 left on a deployment's Redis servers into the present format."""

    def __init__(self, servers: Sequence[RedisServer], log: KafkaLog) -> None:
        self._servers, self._first, self._log, self._prefix = servers, servers[0], log, log.settings.prefix
        self._step = f"{self._prefix}:upgrade"
        self._old = {
            name: [OldScope(server, self._prefix, name) for server in servers]
            for name in (*MODEL_SCOPES, *OTHER_SCOPES)
        }
        self._states = {name: open_redis_state(servers, self._prefix, name) for name in (SCORING, *OTHER_SCOPES)}

    def require_done(self) -> None:
        """Raise StorageError until the upgrade is over, so that nothing is read from half a state or written to it."""
        with as_storage_error():
            if self._is_due():
                raise StorageError("Redis has yet to be upgraded from format 1. Start `scoring`, which does that.")

    def run_if_due(self) -> None:
        """Upgrade the servers if they need it. Of several processes, one does it while the others wait."""
        with as_storage_error():
            if self._is_due():
                logger.warning("Redis holds format 1, so this service starts once that has been upgraded")
                with RenewedLock(self._first, f"{self._step}:lock").held() as lock:
                    if self._is_due():
                        self._run(lock)
            elif not self._states[SCORING].positions():  # The old release may be running on another Redis.
                stopped_groups(self._log.settings, MODEL_SCOPES)

    def _is_due(self) -> bool:
        """Tell whether an upgrade has yet to begin or to finish.

        The format's number is not enough, as a Redis that was emptied under the old release lacks it. The step is read
        last, since another process may begin meanwhile.
        """
        numbers: list[Any] = [server.get(format_key(self._prefix)) for server in self._servers]
        formats = [int(number or FORMAT) for number in numbers]
        if max(formats) > FORMAT:
            return False
        has_begun_anew = any(state.positions() for state in self._states.values())
        is_old = min(formats) < FORMAT or (not has_begun_anew and bool(self._scopes_that_ran()))
        return is_old or bool(self._first.exists(self._step))

    def _scopes_that_ran(self) -> dict[str, OldScope]:
        """Return each scope that has state. If several servers have it, take the one on which it got furthest."""
        furthest = (max(copies, key=_progress) for copies in self._old.values())
        return {scope.name: scope for scope in furthest if scope.positions()}

    def _run(self, lock: RenewedLock) -> None:
        """Take the steps that are left."""
        if self._first.get(self._step) != _DELETING:
            self._require_all_stopped_and_named()
            require_usable(self._servers, self._prefix, oldest_format=1)
            lock.require_held()
            self._shut_out_the_old_release()
            logger.warning("Redis is being upgraded from format 1")
            self._convert(lock)
            lock.require_held()
            self._first.set(self._step, _DELETING)
        for copies in self._old.values():
            for scope in copies:
                scope.delete()
        self._first.delete(self._step)
        logger.warning("Redis has been upgraded")

    def _require_all_stopped_and_named(self) -> None:
        """Refuse while an old service runs, or if one seems to have kept its state on a server that is not named."""
        if missing := sorted(stopped_groups(self._log.settings, self._old) - self._scopes_that_ran().keys()):
            groups = ", ".join(f"{self._prefix}.{name}" for name in missing)
            raise FebrisError(
                f"FEBRIS_REDIS names no server with the state of the consumer groups {groups}. If the services had "
                "Redis servers of their own, name them all, with spaces between and in one order for every service. "
                "If that state is lost, delete those groups in Kafka, and it will be rebuilt."
            )

    def _shut_out_the_old_release(self) -> None:
        self._first.set(self._step, _CONVERTING)
        for server in self._servers:
            server.set(format_key(self._prefix), FORMAT)
        for copies in self._old.values():
            for scope in copies:
                scope.fence_for_good()

    def _convert(self, lock: RenewedLock) -> None:
        old, states, log = self._scopes_that_ran(), self._states, self._log
        # These claims fence a process that has lost the lock while it was frozen.
        claims = {name: {each: state.claim(each) for each in log.partitions()} for name, state in states.items()}
        lock.require_held()
        if models := [scope for name, scope in old.items() if name in MODEL_SCOPES]:
            merge_scopes(models, states[SCORING], claims[SCORING], log, time.time())
            RedisRoster(self._first, self._prefix).add([MODEL_SCOPES[scope.name] for scope in models])
        for name in OTHER_SCOPES:
            if name in old:
                copy_scope(old[name], states[name], claims[name], log)
        if LEDGER in old and old[LEDGER].server is not self._first:
            copy_key_values(old[LEDGER].server, self._first, self._prefix)
        lock.require_held()
        point_into_log(states[LEDGER], log)
