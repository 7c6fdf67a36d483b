"""One process: any set of services, with their routes, workers and status, on either platform."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial

from fastapi import APIRouter, FastAPI
from prometheus_client import Gauge

from febris.catalogue import scan_setup
from febris.configuration import Configuration
from febris.platforms import Consumer, Platform
from services.imaging import jobs
from services.imaging.isolation import Isolated
from services.imaging.reading import Setup
from services.imaging.workers import CeleryQueue, LocalQueue, Reader
from services.ingest.routes import Ingest
from services.ingest.stow import stow_router
from services.publish import watching, writeback
from services.publish.ehr import FhirServer
from services.publish.ledger import Ledger
from services.publish.routes import read_router
from shared.chart.time import DAY, HOUR
from shared.config.settings import Settings
from shared.runtime.scorer import Scorer
from shared.runtime.scoring import PARKED, STANDING, Scoring
from shared.runtime.worker import Worker
from shared.storage.blobs import PICTURES, RECEIVED, Blobs
from shared.storage.ports import Topic
from shared.web.app import create_app
from shared.web.appender import Appender
from shared.web.audit import Audit
from shared.web.outcomes import Json

LEDGER = "ledger"

LAG = Gauge("febris_lag", "Work that a stage has not yet passed on, over all its replicas", ["stage"])
REBUILDING = Gauge("febris_rebuilding", "1 while a stage is catching up with the log and publishing nothing", ["stage"])
PARKED_PATIENTS = Gauge("febris_parked_patients", "Patients whose scoring fails and is being tried again", ["stage"])
UNREAD_SCANS = Gauge("febris_scans_unread", "Scans that are being read, or are waiting for a worker or the PACS")
BACKLOG = Gauge("febris_write_backlog", "Patients with an assessment waiting to go to the EHR")
REJECTED = Gauge("febris_write_rejected", "Assessments that the EHR has rejected and does not have")


class Process:
    def __init__(
        self, settings: Settings, platform: Platform, configuration: Configuration, resources: ExitStack
    ) -> None:
        self._settings, self._platform, self._resources = settings, platform, resources
        self.configuration = configuration
        self.consumers: dict[str, Consumer] = {}
        self.workers = [Worker("configuration", configuration.refresh, poll_seconds=1)]
        self._appender = Appender(platform.log)
        self._routers: list[APIRouter] = []
        self._lags: dict[str, Callable[[], int]] = {}
        self._reports: list[Callable[[], Json]] = [configuration.status]

    def add_ingest(self) -> None:
        ingest = Ingest(self._appender, lambda: self.configuration.terms, self._platform.clock)
        self._routers.append(ingest.router())
        self._routers.append(stow_router(ingest, Blobs(self._settings.home / RECEIVED)))
        self._reports.append(ingest.status)

    def add_scoring(self, scope: str) -> None:
        """Of the configuration's models."""
        configuration, state = self.configuration, self._platform.state(scope, (STANDING, PARKED))
        scoring = Scoring(scope, configuration.specs, configuration.deployed.models)
        consumer = self.consumers[scope] = self._platform.consumer(scope, Topic.FACTS, state, scoring)
        scorer = Scorer(consumer.stage, scoring)
        consumer.step = lambda: scorer.step(*configuration.deployed)
        self._lags[scope] = lambda: scorer.is_behind(configuration.deployed.fingerprint) + consumer.stage.lag()

        def report() -> Json:
            PARKED_PATIENTS.labels(scope).set(parked := state.count(PARKED))
            return {"parked": parked}

        self._reports.append(report)

    def add_scan_reading(self, *, on_celery: bool) -> None:
        settings, platform, configuration = self._settings, self._platform, self.configuration
        state, lease = platform.state(jobs.SCOPE, jobs.LISTED), settings.scan_seconds + 2

        def setup() -> Setup:
            return scan_setup(settings, configuration.terms, configuration.deployed.models, settings.home)

        isolated = self._resources.enter_context(closing(Isolated(settings.scan_seconds)))
        reader = Reader(platform.log, platform.clock, setup, isolated)
        queue = CeleryQueue(reader, settings.redis or "", settings.prefix, lease) if on_celery else LocalQueue(reader)
        self.workers.append(queue.worker)
        consumer = self.consumers[jobs.SCOPE] = platform.consumer(
            jobs.SCOPE, Topic.SCANS, state, jobs.Jobs(queue.submit, lease)
        )
        self._lags = {jobs.SCOPE: lambda: consumer.stage.unread() + state.count(jobs.QUEUED)} | self._lags
        if days := settings.retention_days:
            received = Blobs(settings.home / RECEIVED)
            self.workers.append(Worker("scan retention", lambda: received.trim(platform.clock() - days * DAY), HOUR))

        def report() -> Json:
            UNREAD_SCANS.set(unread := state.count(jobs.JOBS))
            return {"scans_unread": unread}

        self._reports.append(report)

    def add_publish(self) -> None:
        platform, state = self._platform, self._platform.state(LEDGER)
        ledger = Ledger(state, platform.log.partitions())
        self.consumers[LEDGER] = platform.consumer(LEDGER, Topic.ASSESSMENTS, state, ledger)
        self._lags[LEDGER] = self.consumers[LEDGER].stage.lag
        watch = partial(watching.show, state, platform.log.partitions(), platform.clock)
        self.workers.append(Worker("watching", watch, poll_seconds=5))
        audit, pictures = Audit(self._appender, platform.clock), Blobs(self._settings.home / PICTURES)
        self._routers += [read_router(kind, ledger, audit, pictures) for kind in ("RiskAssessment", "Observation")]
        if self._settings.ehr_url:
            self._add_write_back(self._settings.ehr_url)
        else:
            self._reports.append(lambda: {"write_back": None})

    def _add_write_back(self, url: str) -> None:
        platform, scope = self._platform, writeback.SCOPE
        ehr, state = FhirServer(url, self._settings.ehr_token), platform.state(scope, writeback.LISTED)
        self._resources.callback(ehr.close)
        handler = writeback.WriteBack(ehr, self._settings.resend_points, platform.clock)
        consumer = self.consumers[scope] = platform.consumer(scope, Topic.ASSESSMENTS, state, handler)

        def report() -> Json:
            BACKLOG.set(backlog := consumer.stage.unread() + writeback.backlog(state))
            REJECTED.set(rejected := writeback.rejected(state))
            return {"write_back": {"backlog": backlog, "rejected": rejected, "fault": handler.fault or None}}

        self._reports.append(report)

    def app(self) -> FastAPI:
        return create_app(self._settings, self._routers, self.status, self.faults)

    def _all_workers(self) -> list[Worker]:
        return self.workers + [consumer.worker for consumer in self.consumers.values()]

    @contextmanager
    def running(self) -> Iterator[None]:
        """On the way out each worker finishes its batch, and sends what that batch committed."""
        with ExitStack() as workers:
            for worker in self._all_workers():
                worker.start()
                workers.callback(worker.stop)
            yield

    def faults(self) -> list[str]:
        """A stage that fails is left out: input must go on being stored, and /status and the metrics show the rest."""
        waiting = [
            f"{scope} has not joined its group" for scope, each in self.consumers.items() if not each.has_joined()
        ]
        return waiting + [f"{worker.name} has stopped" for worker in self._all_workers() if worker.has_died]

    def status(self) -> Json:
        lags = {scope: lag() for scope, lag in self._lags.items()}
        for scope, lag in lags.items():
            LAG.labels(scope).set(lag)
        for scope, consumer in self.consumers.items():
            REBUILDING.labels(scope).set(consumer.stage.rebuilding)
        failing = {worker.name: worker.failure for worker in self._all_workers() if worker.failure}
        status = {
            "lag": sum(lags.values()),
            "failing": failing | ({"requests": self._appender.failure} if self._appender.failure else {}),
            "rebuilding": [scope for scope, consumer in self.consumers.items() if consumer.stage.rebuilding],
        }
        return status | {name: value for report in self._reports for name, value in report().items()}
