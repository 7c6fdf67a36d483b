"""This module gets every stage to purge what it has of a patient, by waiting for it or by doing so in its place."""

import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout
from msgspec.structs import replace

from febris.catalogue import SPECS
from febris.services.imaging import jobs
from febris.services.ingest import health
from febris.services.publish import ledger, writeback
from febris.services.publish.erasing import purge_ledger, purge_write_back
from febris.shared.errors import FebrisError
from febris.shared.runtime.erasing import purged_rows
from febris.shared.runtime.handler import Purge, UnitOfWork
from febris.shared.runtime.scoring.purge import purge_charts
from febris.shared.storage.ports import Entry, FencedError, Message, State, Topic
from febris.wiring.home import LOCK_FILE, SCORING
from febris.wiring.platforms import OneMachine, Platform
from febris.wiring.publishing import WRITE_BACK_LOCK

_POLL_SECONDS = 0.05
_CLUSTER_WAIT_SECONDS = 15.0
"""A stage of a cluster that does not move for so many seconds is taken to be stopped. If it is not, it rejoins."""
_SERVER_WAIT_SECONDS = 120.0
"""On one machine, the erasure fails if a running server's stage does not move for so many seconds."""


class _Stage(NamedTuple):
    topic: Topic
    state: State
    purge: Purge
    """This deletes the stage's rows and timers for some tombstones."""


class _Progress(NamedTuple):
    entries_left: int
    since: float
    """The stage has had so many entries left since this time, on the monotonic clock."""


class Stages:
    """Stages holds the state of every stage, with the function that purges it. A new stage must be added here."""

    def __init__(self, platform: Platform, home: Path, resources: ExitStack) -> None:
        self._platform, self._home, self._resources = platform, home, resources
        self._is_one_machine = isinstance(platform, OneMachine)
        self._stages: dict[str, _Stage] = {}
        self._add(jobs.SCOPE, Topic.SCANS, jobs.purge_jobs)
        self._add(SCORING, Topic.FACTS, purge_charts)
        lists = ledger.Lists(SPECS)
        self._add(ledger.SCOPE, Topic.ASSESSMENTS, partial(purge_ledger, lists))
        self._add(writeback.SCOPE, Topic.ASSESSMENTS, purge_write_back)
        self._add(health.SCOPE, Topic.SET_ASIDE, health.purge_counts)
        self.charts = [self._stages[SCORING].state]
        self.ledger = self._stages[ledger.SCOPE].state
        self._locked: set[str] = set()
        self._stopped: set[str] = set()

    def _add(self, scope: str, topic: Topic, purge: Purge) -> None:
        self._stages[scope] = _Stage(topic, self._platform.state(scope), purge)

    def _has_lock(self, name: str) -> bool:
        """Try to take a lock in the home, and keep it, so that no server starts while this command acts for one."""
        if name not in self._locked:
            try:
                self._resources.enter_context(FileLock(self._home / name, timeout=0))
            except Timeout:
                return False
            self._locked.add(name)
        return True

    def _is_stopped(self, scope: str, idle_seconds: float) -> bool:
        if not self._is_one_machine:
            if idle_seconds > _CLUSTER_WAIT_SECONDS:
                self._stopped.add(scope)
            return scope in self._stopped
        if self._has_lock(LOCK_FILE) or (scope == writeback.SCOPE and self._has_lock(WRITE_BACK_LOCK)):
            return True
        if idle_seconds > _SERVER_WAIT_SECONDS:
            raise FebrisError(
                f"The server's {scope} stage is not moving, so the erasure is unfinished. Stop it, and run this again."
            )
        return False

    def apply(self, appended: Sequence[Message], erased_at: float) -> None:
        """Wait until each stage has read these messages. If one is stopped, purge its state for it instead."""
        ends = {topic: self._platform.log.ends(topic) for topic in {message.topic for message in appended}}
        waiting = {scope: _Progress(-1, 0.0) for scope, stage in self._stages.items() if stage.topic in ends}
        while waiting:
            for scope in list(waiting):
                stage, now = self._stages[scope], time.monotonic()
                left = _entries_left(stage.state, ends[stage.topic])
                if left != waiting[scope].entries_left:
                    waiting[scope] = _Progress(left, since=now)
                is_done = left == 0
                if not is_done and self._is_stopped(scope, idle_seconds=now - waiting[scope].since):
                    is_done = self._purge(stage, appended, erased_at)
                if is_done:
                    del waiting[scope]
            if waiting:
                time.sleep(_POLL_SECONDS)

    def _purge(self, stage: _Stage, appended: Sequence[Message], erased_at: float) -> bool:
        """Purge a stopped stage's state. Return False if a replica has taken a partition back meanwhile."""
        log, tombstones = self._platform.log, defaultdict(list)
        for topic, key, value in appended:
            if topic is stage.topic:
                tombstones[log.partition_of(key)].append(Entry(0, key, value))
        try:
            for partition in stage.state.positions():
                work = UnitOfWork(stage.state, stage.state.claim(partition), self._platform.clock())
                position = stage.state.positions()[partition]
                if position.outbox:
                    log.append(position.outbox)
                if own := tombstones[partition]:
                    stage.purge(own, work)
                    if not self._is_one_machine:
                        work.rows += purged_rows({each.key for each in own}, erased_at)
                # The entry that it read last may be about to be rewritten.
                stage.state.commit(work.claim, work.rows, work.timers, replace(position, outbox=(), checksum=None))
        except FencedError:
            return False
        return True


def _entries_left(state: State, ends: Mapping[int, int]) -> int:
    """Return how many entries a stage has yet to finish. One that has never run has none, and nothing to delete."""
    left = 0
    for partition, position in state.positions().items():
        if position.offset < ends[partition]:
            left += ends[partition] - position.offset
        elif position.offset == ends[partition] and position.outbox:  # Its last batch is not passed on yet.
            left += 1
    return left
