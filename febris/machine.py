"""Every service in one process, on SQLite: the wiring behind `febris serve`."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager

from fastapi import FastAPI
from filelock import FileLock, Timeout
from prometheus_client import Gauge

from febris.catalogue import SPECS
from febris.configuration import Configuration
from febris.home import LEDGER, LOG_FILE, SCORING, WRITE_BACK, state_in
from services.ingest.replay import replay
from services.ingest.routes import Ingest
from services.publish import writeback
from services.publish.ehr import FhirServer
from services.publish.ledger import Ledger
from services.publish.routes import read_router
from shared.chart.time import DAY, MINUTE, Clock
from shared.config.settings import Settings
from shared.errors import FebrisError
from shared.modelling.assessment import Lane
from shared.runtime.rescoring import rescore_if_changed
from shared.runtime.scoring import PARKED, Scoring
from shared.runtime.stage import Handler, Stage
from shared.runtime.worker import Worker
from shared.storage.ports import Position, Topic
from shared.storage.sqlite_log import SqliteLog
from shared.storage.sqlite_state import SqliteState
from shared.telemetry.logs import logger
from shared.web.app import create_app
from shared.web.appender import Appender
from shared.web.audit import Audit
from shared.web.outcomes import Json

LAG = Gauge("febris_lag", "Work that a stage has not yet passed on", ["stage"])
PARKED_PATIENTS = Gauge("febris_parked_patients", "Patients whose scoring fails and is being tried again")
BACKLOG = Gauge("febris_write_backlog", "Patients with an assessment waiting to go to the EHR")
REJECTED = Gauge("febris_write_rejected", "Assessments that the EHR has rejected and does not have")


class Machine:
    def __init__(self, settings: Settings, demo: Lane | None, resources: ExitStack, clock: Clock = time.time) -> None:
        self._settings, self._clock = settings, clock
        self.configuration = Configuration(settings, demo)
        self.log = resources.enter_context(closing(SqliteLog(settings.home / LOG_FILE, clock)))
        database = resources.enter_context(closing(state_in(settings.home)))
        try:
            resources.enter_context(FileLock(settings.home / "serve.lock", timeout=0))
        except Timeout as error:
            raise FebrisError(
                f"Another `febris serve` is using {settings.home}. Stop it, or set FEBRIS_HOME."
            ) from error
        self._states = {scope: SqliteState(database, scope) for scope in (SCORING, LEDGER, WRITE_BACK)}
        if self._states[SCORING].position(0) is None and self.log.end(Topic.INPUT, 0):
            logger.warning("the charts are gone, and are being rebuilt from stored input")
            replay(self.log, self.configuration.terms)
        self._scoring = Scoring(SCORING, SPECS, self.configuration.models)
        self._scored_with = b""
        ledger = Ledger(self._states[LEDGER])
        handlers: dict[str, tuple[Topic, Handler]] = {
            SCORING: (Topic.FACTS, self._scoring),
            LEDGER: (Topic.ASSESSMENTS, ledger),
        }
        self._write_back = None
        if settings.ehr_url:
            ehr = resources.enter_context(closing(FhirServer(settings.ehr_url, settings.ehr_token)))
            self._write_back = writeback.WriteBack(ehr, settings.resend_points, clock)
            handlers[WRITE_BACK] = Topic.ASSESSMENTS, self._write_back
        self.stages = {scope: Stage(t, self.log, self._states[scope], h, clock) for scope, (t, h) in handlers.items()}
        self.steps = {scope: stage.step for scope, stage in self.stages.items()} | {SCORING: self._score}
        self._workers = [Worker("retention", self.trim, MINUTE)]
        for scope, stage in self.stages.items():
            stage.assign(self.log.partitions())
            self._workers.append(Worker(scope, self.steps[scope]))
            self.log.listeners[stage.topic].append(self._workers[-1].nudge)
        self._appender = Appender(self.log)
        self._ingest = Ingest(self._appender, lambda: self.configuration.terms, clock)
        routers = [self._ingest.router(), read_router(ledger, Audit(self._appender, clock))]
        self.app: FastAPI = create_app(settings, routers, self.status, self.faults)

    @contextmanager
    def running(self) -> Iterator[None]:
        with ExitStack() as workers:
            for worker in self._workers:
                worker.start()
                workers.callback(worker.stop)
            yield

    def _score(self) -> int:
        self.configuration.refresh()
        if self._scored_with != (fingerprint := self.configuration.fingerprint):
            self._scoring.models = self.configuration.models
            rescore_if_changed(self.stages[SCORING], fingerprint)
            self._scored_with = fingerprint
        return self.stages[SCORING].step()

    def trim(self) -> int:
        """Facts can be made again from the input, so they go once read. The rest goes only if a retention is set."""
        read = {scope: (self._states[scope].position(0) or Position()).offset for scope in self.stages}
        self.log.trim(Topic.FACTS, below=read.pop(SCORING))
        if days := self._settings.retention_days:
            before = self._clock() - days * DAY
            self.log.trim(Topic.INPUT, before=before)
            self.log.trim(Topic.SET_ASIDE, before=before)
            self.log.trim(Topic.ASSESSMENTS, below=min(read.values()), before=before)
        return 0

    def faults(self) -> list[str]:
        """A stage that fails is left out: input must go on being stored, and /status and the metrics show the rest."""
        return [f"{worker.name} has stopped" for worker in self._workers if worker.has_died]

    def status(self) -> Json:
        lags = {scope: stage.lag() for scope, stage in self.stages.items() if scope != WRITE_BACK}
        lags[SCORING] += self._scored_with != self.configuration.fingerprint
        for scope, lag in lags.items():
            LAG.labels(scope).set(lag)
        PARKED_PATIENTS.set(parked := self._states[SCORING].count(PARKED))
        failing = [worker.name for worker in self._workers if worker.failing] + ["ingest"] * self._appender.failing
        status = {"lag": sum(lags.values()), "parked": parked, "failing": failing}
        return status | self._ingest.status() | self.configuration.status() | {"write_back": self._delivery_status()}

    def _delivery_status(self) -> Json | None:
        if self._write_back is None:
            return None
        state = self._states[WRITE_BACK]
        unread = self.log.end(Topic.ASSESSMENTS, 0) - (state.position(0) or Position()).offset
        BACKLOG.set(backlog := unread + writeback.backlog(state))
        REJECTED.set(rejected := writeback.rejected(state))
        return {"backlog": backlog, "rejected": rejected, "fault": self._write_back.fault or None}
