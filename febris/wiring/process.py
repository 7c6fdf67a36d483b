"""Builds one process from any set of services, with their routes, workers and status, on either platform."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress

from fastapi import APIRouter
from prometheus_client import Gauge
from starlette.types import ASGIApp

from febris.catalogue import scan_setup
from febris.maintenance.retention import scan_retention
from febris.services.imaging import jobs
from febris.services.imaging.reading import ScanSetup
from febris.services.imaging.scan_process import ScanProcess
from febris.services.imaging.spec import SPEC as DMSA
from febris.services.imaging.workers import CeleryQueue, LocalQueue, ScanReader
from febris.services.ingest.fhir.resources import READ_TYPES
from febris.services.ingest.hl7.mllp import MllpListener
from febris.services.ingest.receiver import Receiver
from febris.services.ingest.routes import Ingest, hl7_router
from febris.services.ingest.sender_routes import senders_router
from febris.services.ingest.stow import stow_router
from febris.shared.config.settings import Settings
from febris.shared.modelling.model import ModelSpec
from febris.shared.modelling.registry import Registry
from febris.shared.runtime.erasures import Erasures
from febris.shared.runtime.handler import Handler, Purge
from febris.shared.runtime.patient_state import FAILING_PATIENTS
from febris.shared.runtime.receipts import last_received
from febris.shared.runtime.scoring.pacing import Pacer
from febris.shared.runtime.scoring.pipeline import ScoringPipeline
from febris.shared.runtime.scoring.purge import purge_charts
from febris.shared.runtime.scoring.supervisor import ScoringSupervisor
from febris.shared.runtime.worker import Worker
from febris.shared.storage.blobs import RECEIVED, Blobs
from febris.shared.storage.ports import State, StorageError, Topic
from febris.shared.telemetry.logs import logger
from febris.shared.web.app import DirectRouter, Probes, create_app
from febris.shared.web.appender import Appender
from febris.shared.web.outcomes import Json
from febris.shared.web.refusals import RefusalPage
from febris.shared.web.server import listen_for_mllp
from febris.shared.web.sessions import Sessions
from febris.shared.web.smart import ehr_client
from febris.wiring import probes
from febris.wiring.configuration import Configuration
from febris.wiring.cut_watch import CutWatch
from febris.wiring.home import SCORING
from febris.wiring.platforms import Consumer, OneMachine, Platform
from febris.wiring.scoring_group import ScoringGroup
from febris.wiring.throttling import throttle_on

LAG = Gauge("febris_lag", "Work that a stage has not yet passed on, over all its replicas", ["stage"])
REBUILDING = Gauge("febris_rebuilding", "1 while a stage is catching up with the log and publishing nothing", ["stage"])
PARKED_PATIENTS = Gauge("febris_parked_patients", "Patients whose scoring fails and is being tried again", ["stage"])
UNREAD_SCANS = Gauge("febris_scans_unread", "Scans that are being read, or are waiting for a worker or the PACS")


class Process:
    """A Process gathers the services that are added to it, and then runs them."""

    def __init__(
        self, settings: Settings, platform: Platform, configuration: Configuration, resources: ExitStack
    ) -> None:
        self.settings, self.platform, self.resources = settings, platform, resources
        self.configuration = configuration
        self.erasures = Erasures(platform.log, from_now_on=isinstance(platform, OneMachine))
        self.consumers: dict[str, Consumer] = {}
        self.workers = [Worker("configuration", configuration.refresh, poll_seconds=1)]
        self.appender = Appender(platform.log)
        self.routers: list[APIRouter] = []
        self._direct_router: DirectRouter | None = None
        self.refusal_page: RefusalPage | None = None
        self.sessions: Sessions | None = None
        self.lags: dict[str, Callable[[], int]] = {}
        self.reports: list[Callable[[], Json]] = [configuration.status]
        self.cut_watch = CutWatch(configuration, platform, Registry(settings.home))

    def add_ingest(self) -> None:
        """Add the routes and the MLLP listener that take input."""
        settings, clock = self.settings, self.platform.clock
        receiver = Receiver(self.appender, lambda: self.configuration.terms, clock, throttle_on(self.platform))
        ehr = None
        receiver.now.resume(last_received(self.platform.log))
        if settings.ehr_url:
            scopes = " ".join(f"system/{resource_type}.read" for resource_type in READ_TYPES)
            ehr = self.resources.enter_context(ehr_client(settings, scopes, 10))
        ingest = Ingest(receiver, ehr, clock, settings)
        self._direct_router = ingest.direct_router
        self.routers += [ingest.router(), hl7_router(receiver), senders_router(receiver)]
        self.routers.append(stow_router(receiver, Blobs(settings.home / RECEIVED)))
        self.reports.append(receiver.status)
        if settings.mllp_port is not None:
            listener, tls = listen_for_mllp(settings)
            self.resources.enter_context(listener)
            self.routers.append(APIRouter(lifespan=lambda _: MllpListener(receiver).serving(listener, tls)))
            logger.info("listening for MLLP", port=listener.getsockname()[1], tls=tls is not None)

    def add_scoring(self, installed: Sequence[ModelSpec], group: ScoringGroup | None = None) -> None:
        """Add the stage that scores the configuration's models. On a cluster it is one replica of a `group`.

        Charts keep what every `installed` model needs, so one that starts to run later finds its facts.
        """
        scope = SCORING
        configuration, state = self.configuration, self.platform.state(scope)
        pipeline = ScoringPipeline(scope, installed, configuration.deployed.models, self.settings.cached_records)
        consumer = self.consume(scope, Topic.FACTS, state, pipeline, purge_charts)
        supervisor = ScoringSupervisor(consumer.stage, pipeline)
        if group:
            self._join(group, consumer, supervisor)
        pacer = Pacer(self.platform.scoring_pace, self.platform.clock)

        def step() -> int:
            if group and not group.may_score_for(consumer.stage.claims.values()):
                return 0
            consumer.stage.holds_deferred_work = group is not None and group.mender.is_replaying
            self.cut_watch.resume_if_possible()
            deployed = configuration.deployed
            done = supervisor.step(deployed.models, deployed.fingerprint)
            has_deferred_work = consumer.stage.has_deferred_work
            consumer.worker.pace_seconds = pacer.seconds_to_wait(pipeline.records_read, has_deferred_work)
            return done

        def lag() -> int:
            models_to_take_up = 1 if supervisor.is_behind(configuration.deployed.fingerprint) else 0
            return models_to_take_up + consumer.stage.lag()

        consumer.step, self.lags[scope] = step, lag

        def report() -> Json:
            PARKED_PATIENTS.labels(scope).set(parked := state.count(FAILING_PATIENTS))
            return {"parked": parked}

        self.reports.append(report)
        self.workers.append(Worker("cuts", self.cut_watch.check, poll_seconds=2))
        self.reports.append(self.cut_watch.status)

    def _join(self, group: ScoringGroup, consumer: Consumer, supervisor: ScoringSupervisor) -> None:
        """Let the scoring stage own partitions only while it scores as the rest of its group does."""
        has_joined = consumer.has_joined
        # One that stands by is ready, or a rolling update would never stop the replicas that it waits for.
        consumer.has_joined = lambda: has_joined() or group.is_standing_by()
        consumer.takes_part = lambda: group.may_score_for(consumer.stage.claims.values())
        supervisor.on_published = group.include
        self.workers.append(Worker("group", group.sync, poll_seconds=1))
        self.workers.append(replaying := Worker("replay", group.mender.mend, poll_seconds=1))
        replaying.interrupt = group.mender.interrupt
        self.lags["replay"] = group.mender.lag
        self.reports += [group.status, group.mender.status]

    def add_scan_reading(self, *, on_celery: bool) -> None:
        """Add the stage that hands out scans to be read, and the worker that reads them."""
        settings, platform, configuration = self.settings, self.platform, self.configuration
        state, lease = platform.state(jobs.SCOPE), settings.scan_seconds + 2

        def setup() -> ScanSetup:
            return scan_setup(settings, configuration.terms, configuration.versions_of(DMSA).values(), settings.home)

        scan_process = self.resources.enter_context(closing(ScanProcess(settings.scan_seconds)))
        reader = ScanReader(platform.log, platform.clock, setup, scan_process, self.erasures)
        queue = CeleryQueue(reader, settings.redis or "", settings.prefix, lease) if on_celery else LocalQueue(reader)
        queue.worker.interrupt = scan_process.interrupt
        self.workers.append(queue.worker)
        consumer = self.consume(
            jobs.SCOPE, Topic.SCANS, state, jobs.ScanJobHandler(queue.submit, lease), jobs.purge_jobs
        )
        self.lags = {jobs.SCOPE: lambda: consumer.stage.unread() + state.count(jobs.QUEUED)} | self.lags
        if days := settings.retention_days:
            self.workers.append(scan_retention(Blobs(settings.home / RECEIVED), days, platform.clock))

        def report() -> Json:
            UNREAD_SCANS.set(unread := state.count(jobs.JOBS))
            return {"scans_unread": unread}

        self.reports.append(report)

    def consume(self, scope: str, topic: Topic, state: State, handler: Handler, purge: Purge | None = None) -> Consumer:
        """Add a stage, with a worker to step it. `purge` deletes what the stage has of an erased patient."""
        self.consumers[scope] = self.platform.consumer(scope, topic, state, handler)
        if purge:
            self.consumers[scope].stage.obey_erasures(self.erasures, purge)
        return self.consumers[scope]

    def app(self) -> ASGIApp:
        """Return the web application, with the routes of every service that has been added."""
        health = Probes(self.status, self.faults, self.deaths)
        return create_app(
            self.settings,
            self.routers,
            health,
            lambda: self.platform.key_values,
            self._direct_router,
            self.refusal_page,
            self.sessions,
        )

    def _all_workers(self) -> list[Worker]:
        return self.workers + [consumer.worker for consumer in self.consumers.values()]

    @contextmanager
    def running(self) -> Iterator[None]:
        """Run the workers. On the way out each finishes its batch, and sends what that batch committed."""
        if self.configuration.specs:  # `ingest` scores nothing, and may have no Redis.
            with suppress(StorageError):  # Its worker tries again.
                self.cut_watch.check()  # A cut that fails already must not clear anyone first.
        with ExitStack() as workers:
            for worker in self._all_workers():
                worker.start()
                workers.callback(worker.stop)
            yield

    def deaths(self) -> list[str]:
        """Return why the process must be restarted."""
        return probes.deaths(self._all_workers())

    def faults(self) -> list[str]:
        """Return why the process is not ready. One machine must go on taking input, whatever its stages do."""
        if isinstance(self.platform, OneMachine):
            return self.deaths()
        return self.deaths() + probes.stages_not_working(self.consumers)

    def status(self) -> Json:
        """Return what /status shows, and bring the gauges up to date."""
        lags = {scope: lag() for scope, lag in self.lags.items()}
        for scope, lag in lags.items():
            LAG.labels(scope).set(lag)
        for scope, consumer in self.consumers.items():
            REBUILDING.labels(scope).set(consumer.stage.rebuilding)
        failing = {worker.name: worker.failure for worker in self._all_workers() if worker.failure}
        status = {
            "faults": self.faults(),
            "lag": sum(lags.values()),
            "failing": failing | ({"requests": self.appender.failure} if self.appender.failure else {}),
            "rebuilding": [scope for scope, consumer in self.consumers.items() if consumer.stage.rebuilding],
        }
        return status | {name: value for report in self.reports for name, value in report().items()}
