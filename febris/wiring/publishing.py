"""Wires the `publish` service: the ledger, the read API, the hooks, the pages and write-back."""

from collections.abc import Sequence
from functools import partial

from fastapi import APIRouter
from filelock import FileLock
from prometheus_client import Gauge

from febris.catalogue import SPECS
from febris.checks.sampling import ReadinessSampler
from febris.services.ingest import health
from febris.services.ingest.fhir import cds_hooks
from febris.services.ingest.fhir.references import literal, own_systems, record_numbers
from febris.services.ingest.load_watch import LoadWatch
from febris.services.ingest.pull_watch import PullWatch
from febris.services.publish import ledger, monitoring, writeback
from febris.services.publish.conformance_routes import conformance_router
from febris.services.publish.ehr import TIMEOUT_SECONDS, Ehr, FhirServer
from febris.services.publish.erasing import ErasureCheckingAudit, purge_ledger, purge_write_back
from febris.services.publish.explanation import FactWords
from febris.services.publish.flowsheet import Flowsheet
from febris.services.publish.hooks import Hooks
from febris.services.publish.links import Links
from febris.services.publish.load_holds import LoadHolds
from febris.services.publish.oru import Oru
from febris.services.publish.overrides import Viewers
from febris.services.publish.pages import Pages
from febris.services.publish.rendering import Renderer
from febris.services.publish.routes import read_router
from febris.services.publish.searching import Naming
from febris.services.publish.sign_in_page import SignInPage
from febris.services.publish.sources import Sources
from febris.shared.chart.time import MINUTE
from febris.shared.modelling.assessment import Revision
from febris.shared.modelling.model import Urgency
from febris.shared.runtime.deferred import Barrier
from febris.shared.runtime.erasing import may_still_hold
from febris.shared.runtime.freshness import Freshness
from febris.shared.runtime.lookup import Lookup
from febris.shared.runtime.scoring.progress import is_rescoring
from febris.shared.runtime.worker import Worker
from febris.shared.storage.ports import State, Topic
from febris.shared.web.audit import Audit
from febris.shared.web.outcomes import Json
from febris.shared.web.search import SERVED_TYPES
from febris.shared.web.sessions import Sessions
from febris.shared.web.smart import ehr_client, signing_key
from febris.wiring.home import SCORING
from febris.wiring.platforms import OneMachine
from febris.wiring.process import Process

WRITE_BACK_LOCK = "write-back.lock"
"""On one machine, the server holds it if write-back is on."""

BACKLOG = Gauge("febris_write_backlog", "Patients with an assessment waiting to go to the EHR")
REJECTED = Gauge("febris_write_rejected", "Assessments that the EHR has rejected and does not have")


def _ehr(process: Process) -> Ehr | None:
    """Return the FHIR server to write to, or None if write-back is off."""
    settings, clock = process.settings, process.platform.clock
    if settings.write_back == "none" or not settings.ehr_url:
        return None
    is_flowsheet = settings.write_back == "flowsheet"
    # A conditional update is a search as well as a write, and so is a reading that must be looked up.
    types = ("Observation",) if is_flowsheet else ("Observation", "RiskAssessment")
    scopes = " ".join(f"system/{name}.{right}" for name in types for right in ("read", "write"))
    client = process.resources.enter_context(ehr_client(settings, scopes, TIMEOUT_SECONDS))
    return (
        Flowsheet(client, settings.flowsheet_rows, clock, settings.flowsheet_form)
        if is_flowsheet
        else FhirServer(client)
    )


def _is_reassuring(revision: Revision) -> bool:
    cards = (spec.card for spec in SPECS if spec.name == revision.model)
    return any(card.urgencies.get(revision.assessment.verdict) is Urgency.REASSURING for card in cards)


def _oru(process: Process, lookup: Lookup) -> Oru:
    return Oru(
        process.settings,
        lambda: process.configuration.terms.site.issuers,
        process.platform.clock,
        lambda revision: lookup.patient_records(revision.patient),
    )


def _add_write_back(process: Process, lookup: Lookup) -> None:
    ehr = _oru(process, lookup) if process.settings.write_back == "oru" else _ehr(process)
    if ehr is None:
        process.reports.append(lambda: {"write_back": None})
        return
    settings, platform = process.settings, process.platform
    if isinstance(platform, OneMachine):
        process.resources.enter_context(FileLock(settings.home / WRITE_BACK_LOCK))
    state = platform.state(writeback.SCOPE)
    only = settings.flowsheet_rows.keys() if settings.write_back == "flowsheet" else ()
    holds = LoadHolds(platform.state(health.SCOPE), _is_reassuring)
    handler = writeback.WriteBack(ehr, settings.resend_points, platform.clock, only, holds)
    stage = process.consume(writeback.SCOPE, Topic.ASSESSMENTS, state, handler, purge_write_back).stage
    stage.barrier = Barrier(platform.log, [(Topic.FACTS, platform.state(SCORING)), (Topic.ASSESSMENTS, state)])

    def report() -> Json:
        backlog, held = stage.unread() + writeback.backlog(state), writeback.held(state)
        BACKLOG.set(max(backlog - held, 0))
        REJECTED.set(rejected := writeback.rejected(state))
        return {
            "write_back": {"backlog": backlog, "rejected": rejected, "fault": handler.fault or None},
            "writes_held": held,
        }

    process.reports.append(report)


def _add_feed_health(process: Process, scoring: Sequence[State]) -> health.FeedHealth:
    state, clock = process.platform.state(health.SCOPE), process.platform.clock
    feed = health.FeedHealth(state, LoadWatch(state, scoring, process.settings.bulk_quiet_seconds), PullWatch(state))
    process.consume(health.SCOPE, Topic.SET_ASIDE, state, feed)
    process.reports.append(lambda: feed.status(clock()))
    return feed


def _audit(process: Process, stages: Sequence[tuple[Topic, State]]) -> Audit:
    """Return the audit trail. On a cluster it must look out for a state that is older than an erasure."""
    platform = process.platform
    if isinstance(platform, OneMachine):
        return Audit(process.appender, platform.clock)

    def is_being_erased(patient: str) -> bool:
        partition = platform.log.partition_of(patient)
        return any(may_still_hold(state, topic, patient, partition, process.erasures) for topic, state in stages)

    return ErasureCheckingAudit(process.appender, platform.clock, is_being_erased)


def add_publish(process: Process) -> Sources:
    """Add the `publish` service to a process."""
    settings, platform, configuration = process.settings, process.platform, process.configuration
    lists, partitions = ledger.Lists(SPECS), platform.log.partitions()
    state = platform.state(ledger.SCOPE)
    order_checkers = {spec.name for spec in SPECS if spec.check_order}
    assessments = ledger.Ledger(
        state, platform.log, lists, order_checkers, keeps_copies=isinstance(platform, OneMachine)
    )
    consumer = process.consume(ledger.SCOPE, Topic.ASSESSMENTS, state, assessments, partial(purge_ledger, lists))
    process.lags[ledger.SCOPE] = consumer.stage.lag
    scoring = platform.state(SCORING)
    stages = [(Topic.ASSESSMENTS, state), (Topic.FACTS, scoring)]
    feed = _add_feed_health(process, [scoring])

    def running() -> bytes | None:
        return configuration.deployed.fingerprint if isinstance(platform, OneMachine) else None

    sources = Sources(
        settings,
        {spec.name: spec for spec in SPECS},
        assessments,
        Lookup(scoring),
        Freshness(
            platform.log,
            stages,
            platform.clock,
            settings.quiet_feed_minutes * MINUTE,
            feed.last_loss,
            feed.sender_warning,
            lambda: is_rescoring(scoring, state, partitions, running()),
        ),
        Links(lambda: platform.key_values, platform.clock),
        _audit(process, stages),
        platform.clock,
        lambda: configuration.terms.zone,
        FactWords(lambda key: configuration.terms.title_of(key), lambda key: configuration.terms.unit_of(key)),
        configuration.lanes_of,
        configuration.modes_of,
    )
    process.workers.append(Worker("watching", partial(monitoring.set_gauges, state, partitions, platform.clock), 5))
    process.workers.append(Worker("freshness", sources.freshness.sample, 2))
    hooks = Hooks(
        sources,
        process.appender,
        Viewers(lambda: platform.key_values, platform.clock),
        lambda drafts, selected: cds_hooks.draft_antibiotics(
            drafts, selected, configuration.terms, sources.lookup.products
        ),
        lambda resource, patient_id: cds_hooks.numbers_of(resource, patient_id, configuration.terms.site),
    )
    readiness = ReadinessSampler(sources, platform.log, lambda: configuration.terms)
    process.resources.callback(readiness.close)
    naming = Naming(
        literal,
        lambda number: record_numbers(number, configuration.terms.site),
        lambda: configuration.terms.site.fhir_bases,
    )
    renderer = Renderer(sources)
    process.sessions = Sessions(settings, lambda: platform.key_values, platform.clock)
    sign_in = SignInPage(settings, renderer, process.sessions)
    process.refusal_page = sign_in.refusal
    process.routers.append(sign_in.router())
    pages = Pages(
        sources,
        renderer,
        lambda: feed.report() | {"status": process.status(), "readiness": readiness.latest()},
        lambda: own_systems(configuration.terms.site),
    )
    process.routers += [read_router(kind, sources, naming) for kind in SERVED_TYPES]
    process.routers += [hooks.router(), pages.router(), pages.set_aside_router(feed.set_aside_for)]
    process.routers.append(conformance_router(SPECS, settings))
    key = signing_key(settings)
    process.routers.append(keys := APIRouter())
    keys.add_api_route("/.well-known/jwks.json", lambda: {"keys": [key.public] if key else []}, name="public_keys")
    _add_write_back(process, sources.lookup)
    return sources
