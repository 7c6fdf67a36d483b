"""This module wires every service into one process on SQLite, for `febris serve`."""

from collections import defaultdict
from contextlib import ExitStack, closing, suppress

from febris.catalogue import SPECS
from febris.maintenance.erasure.lock import erasure_lock
from febris.maintenance.recovery import recover, sole_use_of
from febris.maintenance.retention import LogRetention
from febris.services.imaging import jobs
from febris.shared.chart.time import MINUTE, Clock
from febris.shared.config.settings import Settings
from febris.shared.modelling.assessment import Lane
from febris.shared.modelling.model import combined_needs
from febris.shared.runtime.clock import system_clock
from febris.shared.runtime.messages import RECENT_EVENTS
from febris.shared.runtime.scoring.outdated import has_kept
from febris.shared.runtime.worker import Worker
from febris.shared.storage.checkpoints import CheckpointWriter
from febris.shared.storage.database import Database
from febris.shared.storage.ports import State, StorageError, Topic
from febris.shared.telemetry.logs import logger
from febris.wiring.configuration import Configuration
from febris.wiring.home import KEYS_FILE, SCORING
from febris.wiring.platforms import OneMachine
from febris.wiring.process import Process
from febris.wiring.publishing import add_publish
from febris.wiring.replays import replay

_HANDED_OVER_BYTES = 16 << 20


class Machine(Process):
    """A Machine is the Process that runs every service. It locks the home, and checks its files before using them."""

    def __init__(self, settings: Settings, demo: Lane | None, resources: ExitStack, clock: Clock | None = None) -> None:
        clock = clock or system_clock()
        resources.enter_context(sole_use_of(settings.home, wait_seconds=2))
        recover(settings, clock())
        configuration, platform = Configuration(settings, SPECS, demo), OneMachine(settings, resources, clock)
        super().__init__(settings, platform, configuration, resources)
        self.log = platform.log
        keys = resources.enter_context(closing(Database(settings.home / KEYS_FILE, ())))
        self._checkpoints = CheckpointWriter(self.log.database, (platform.database, keys))
        self._complete_the_charts()
        self.checkpoint()
        resources.callback(self._checkpoint_if_possible)
        RECENT_EVENTS.capacity_bytes = _HANDED_OVER_BYTES
        self.add_ingest()
        self.add_scoring(SPECS)
        self.add_scan_reading(on_celery=False)
        self.sources = add_publish(self)
        self.workers.append(Worker("trimming", self.trim, MINUTE))
        self._retention = self._log_retention(settings.retention_days) if settings.retention_days else None

    def _complete_the_charts(self) -> None:
        """Replay the stored input if the charts are gone, are an older release's, or lack what a model now needs."""
        scoring = self.platform.state(SCORING)
        if self.log.ends(Topic.INPUT)[0]:
            if not scoring.positions():
                logger.warning("the charts are gone, and are being rebuilt from stored input")
                self._replay()
            elif not has_kept(scoring, 0, combined_needs(SPECS)):
                logger.warning("stored input is being replayed, as this release or its models read more of it")
                self._replay()

    def _replay(self) -> None:
        with erasure_lock(self.settings.home):
            replay(self.log, self.configuration.terms)

    def _log_retention(self, days: float) -> LogRetention:
        readers: dict[Topic, list[State]] = defaultdict(list)
        for consumer in self.consumers.values():
            readers[consumer.stage.topic].append(consumer.stage.state)
        return LogRetention(self.log, readers, days, self.platform.clock)

    def checkpoint(self) -> None:
        """Make every file durable, and mark them all as being from this moment."""
        self._checkpoints.write(self.platform.clock())

    def _checkpoint_if_possible(self) -> None:
        with suppress(StorageError):  # On a full disk, stopping is then no different from a crash.
            self.checkpoint()

    def trim(self) -> int:
        """Drop what the log need no longer hold. Return 0, so that the Worker that calls this waits before the next.

        Facts and requests for scans can be made again from the input, so they go once they have been read.
        """
        read = {scope: consumer.stage.state.positions()[0].offset for scope, consumer in self.consumers.items()}
        self.checkpoint()  # A power cut must not take the state back behind what is trimmed.
        self.log.trim(Topic.FACTS, below=read[SCORING])
        self.log.trim(Topic.SCANS, below=read[jobs.SCOPE])
        if self._retention:
            self._retention.trim()
        return 0
