"""Says where services keep their log and state: on one machine, or on Kafka and Redis."""

import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Protocol

from febris.maintenance.recovery import HomeInUseError, recover, sole_use_of
from febris.shared.chart.time import Clock
from febris.shared.config.settings import Settings
from febris.shared.errors import FebrisError
from febris.shared.runtime.clock import system_clock
from febris.shared.runtime.handler import Handler
from febris.shared.runtime.stage import Stage
from febris.shared.runtime.worker import Worker
from febris.shared.storage.database import Database
from febris.shared.storage.ports import KeyValueStore, Log, State, Topic
from febris.shared.storage.sqlite_key_values import SqliteKeyValueStore
from febris.shared.storage.sqlite_log import SqliteLog
from febris.shared.storage.sqlite_state import SqliteState, open_state
from febris.wiring.home import KEYS_FILE, LOG_FILE, STATE_FILE, require_no_unfinished_restore

if TYPE_CHECKING:
    from febris.shared.storage.redis_debts import ReplayDebts
    from febris.shared.storage.redis_roster import RedisRoster
    from febris.shared.storage.redis_server import RedisServer

_PACE = dict.fromkeys(Topic, 0.01) | {Topic.SET_ASIDE: 1.0}


@dataclass
class Consumer:
    """A Consumer is a stage with the worker that steps it. `step` may be replaced by one that wraps the stage's."""

    stage: Stage
    step: Callable[[], int]
    worker: Worker
    has_joined: Callable[[], bool]
    takes_part: Callable[[], bool] = lambda: True
    """While this is false, a replica of a cluster leaves its partitions to the others."""
    worked_at: float = field(default_factory=time.monotonic)
    """On a cluster, it last ended a step or stood by at this time, on the monotonic clock."""


class Platform(Protocol):
    """A Platform gives services their storage and their clock."""

    scoring_pace: float
    """Events gather into a batch for this many seconds."""

    @property
    def log(self) -> Log:
        """Return the log of every topic."""

    @property
    def clock(self) -> Clock:
        """Return the clock that all stages go by."""

    @property
    def key_values(self) -> KeyValueStore:
        """Return the store of small values that all replicas share."""

    def state(self, scope: str) -> State:
        """Return a consumer group's state."""

    def consumer(self, scope: str, topic: Topic, state: State, handler: Handler) -> Consumer:
        """Return a stage that hands a topic to a handler, as the consumer group `scope`."""


class OneMachine:
    """OneMachine keeps everything in SQLite files in the home folder, with one partition."""

    scoring_pace = 0.04

    def __init__(self, settings: Settings, resources: ExitStack, clock: Clock | None = None) -> None:
        clock = clock or system_clock()
        self._home, self._resources, self.clock = settings.home, resources, clock
        self.log = resources.enter_context(closing(SqliteLog(settings.home / LOG_FILE, clock)))
        self.key_values = resources.enter_context(closing(SqliteKeyValueStore(settings.home / KEYS_FILE)))

    @cached_property
    def database(self) -> Database:
        """Return the file that holds every stage's state, which is opened on first use."""
        return self._resources.enter_context(closing(open_state(self._home / STATE_FILE)))

    def state(self, scope: str) -> State:
        """Return a part of the state file."""
        return SqliteState(self.database, scope)

    def consumer(self, scope: str, topic: Topic, state: State, handler: Handler) -> Consumer:
        """Return a stage that has claimed the one partition, and that each append to its topic wakes."""
        stage = Stage(topic, self.log, state, handler, self.clock)
        stage.assign(self.log.partitions())
        if state.positions()[0].offset < (start := self.log.start(topic)):
            stage.move(stage.claims[0], offset=start, checksum=None)  # A rebuild must not wait for what is trimmed.
        consumer: Consumer = Consumer(
            stage, stage.step, Worker(scope, lambda: consumer.step(), pace_seconds=_PACE[topic]), lambda: True
        )
        self.log.listeners[topic].append(consumer.worker.nudge)
        return consumer


class Cluster:
    """A Cluster keeps the log in Kafka and the state in Redis. Only it imports their clients, which is slow."""

    scoring_pace = 0.04

    def __init__(self, settings: Settings, resources: ExitStack) -> None:
        from febris.shared.storage.kafka_log import KafkaLog

        if settings.kafka is None:
            raise FebrisError(
                "Set FEBRIS_KAFKA to Kafka's bootstrap servers. To run on one machine, use `febris serve`."
            )
        require_no_unfinished_restore(settings.home)
        self._settings, self._resources, self.clock = settings, resources, system_clock()
        self.log = resources.enter_context(closing(KafkaLog(settings)))

    @cached_property
    def _unchecked_redis(self) -> "list[RedisServer]":
        from febris.shared.storage.redis_address import server_urls
        from febris.shared.storage.redis_server import open_redis

        if self._settings.redis is None:
            raise FebrisError("Set FEBRIS_REDIS to Redis's URL, such as redis://127.0.0.1:6379.")
        return [self._resources.enter_context(closing(open_redis(url))) for url in server_urls(self._settings.redis)]

    @cached_property
    def _redis(self) -> "list[RedisServer]":
        from febris.maintenance.upgrade.upgrading import Upgrade
        from febris.shared.storage.redis_setup import require_usable

        Upgrade(self._unchecked_redis, self.log).require_done()
        require_usable(self._unchecked_redis, self._settings.prefix)
        return self._unchecked_redis

    def upgrade(self) -> None:
        """Upgrade Redis if an earlier release wrote it, or wait for the process that is doing so."""
        from febris.maintenance.upgrade.upgrading import Upgrade

        Upgrade(self._unchecked_redis, self.log).run_if_due()

    @property
    def replay_debts(self) -> "ReplayDebts":
        """Return the replays that the charts are owed."""
        from febris.shared.storage.redis_debts import ReplayDebts

        return ReplayDebts(self._redis[0], self._settings.prefix)

    @property
    def roster(self) -> "RedisRoster":
        """Return what the replicas that score must agree on."""
        from febris.shared.storage.redis_roster import RedisRoster

        return RedisRoster(self._redis[0], self._settings.prefix)

    @property
    def key_values(self) -> KeyValueStore:
        """Return the store in the first Redis server."""
        from febris.shared.storage.redis_key_values import RedisKeyValueStore

        return RedisKeyValueStore(self._redis[0], self._settings.prefix)

    def state(self, scope: str) -> State:
        """Return the state in Redis."""
        from febris.shared.storage.redis_spread import open_redis_state

        return open_redis_state(self._redis, self._settings.prefix, scope)

    def consumer(self, scope: str, topic: Topic, state: State, handler: Handler) -> Consumer:
        """Return a stage that takes whichever partitions Kafka's group assigns to it."""
        from febris.shared.runtime.kafka_feed import KafkaFeed

        feed = self._resources.enter_context(closing(KafkaFeed(self.log, topic, scope)))
        stage = Stage(topic, feed, state, handler, self.clock)

        def step() -> int:
            done = consumer.step()
            consumer.worked_at = time.monotonic()
            return done

        def turn() -> int:
            if consumer.takes_part():
                return feed.turn(stage, step)
            feed.close()
            consumer.worked_at = time.monotonic()
            time.sleep(0.1)  # There is no poll of Kafka to wait in.
            return 0

        worker = Worker(scope, turn, 0, _PACE[topic])
        consumer: Consumer = Consumer(stage, stage.step, worker, lambda: feed.has_joined)
        return consumer


def platform_in_use(settings: Settings, resources: ExitStack) -> Platform:
    """Open the storage of a Febris that may be running, for a command that looks at it."""
    if settings.kafka:
        return Cluster(settings, resources)
    if not (settings.home / LOG_FILE).exists():
        raise FebrisError(f"{settings.home} holds no stored input. Set FEBRIS_HOME, or FEBRIS_KAFKA for a cluster.")
    with suppress(HomeInUseError), sole_use_of(settings.home, wait_seconds=0):  # A running server has done this.
        recover(settings, time.time())
    return OneMachine(settings, resources)
