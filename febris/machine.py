"""Every service in one process, on SQLite: the wiring behind `febris serve`."""

from collections import defaultdict
from contextlib import ExitStack

from filelock import FileLock, Timeout

from febris.catalogue import SPECS
from febris.configuration import Configuration
from febris.platforms import OneMachine
from febris.process import Process
from febris.publishing import add_publish
from febris.retention import LogRetention
from services.imaging import jobs
from services.ingest.replay import replay
from shared.chart.time import MINUTE, Clock
from shared.config.settings import Settings
from shared.errors import FebrisError
from shared.modelling.assessment import Lane
from shared.runtime.worker import Worker
from shared.storage.ports import State, Topic
from shared.telemetry.logs import logger

SCORING = "scoring"


class Machine(Process):
    def __init__(self, settings: Settings, demo: Lane | None, resources: ExitStack, clock: Clock | None = None) -> None:
        configuration, platform = Configuration(settings, SPECS, demo), OneMachine(settings, resources, clock)
        super().__init__(settings, platform, configuration, resources)
        self.log = platform.log
        try:
            resources.enter_context(FileLock(settings.home / "serve.lock", timeout=0))
        except Timeout as error:
            raise FebrisError(
                f"Another `febris serve` is using {settings.home}. Stop it, or set FEBRIS_HOME."
            ) from error
        self._states = platform.database
        if not platform.state(SCORING).positions() and self.log.ends(Topic.INPUT)[0]:
            logger.warning("the charts are gone, and are being rebuilt from stored input")
            replay(self.log, configuration.terms)
        self.add_ingest()
        self.add_scoring(SCORING)
        self.add_scan_reading(on_celery=False)
        self.desk = add_publish(self, dict.fromkeys((spec.name for spec in SPECS), SCORING))
        self.workers.append(Worker("trimming", self.trim, MINUTE))
        readers: dict[Topic, list[State]] = defaultdict(list)
        for consumer in self.consumers.values():
            readers[consumer.stage.topic].append(consumer.stage.state)
        days = settings.retention_days
        self._retention = LogRetention(self.log, readers, days, platform.clock) if days else None

    def trim(self) -> int:
        """Facts and requests for scans can be made again from the input, so they go once they have been read."""
        read = {scope: consumer.stage.state.positions()[0].offset for scope, consumer in self.consumers.items()}
        self._states.flush()
        self.log.trim(Topic.FACTS, below=read[SCORING])
        self.log.trim(Topic.SCANS, below=read[jobs.SCOPE])
        if self._retention:
            self._retention.trim()
        return 0
