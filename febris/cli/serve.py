"""Carries out `febris serve` and `febris run`."""

import gc
import signal
import sys
from collections.abc import Callable, Collection
from contextlib import ExitStack

from febris.catalogue import MODEL_SERVICES, SPECS
from febris.services.imaging.spec import SPEC as DMSA
from febris.shared.config.settings import Settings
from febris.shared.errors import FebrisError
from febris.shared.modelling.assessment import Lane
from febris.shared.telemetry.logs import configure_logs, logger
from febris.shared.web.server import address_of, listen, web_server
from febris.wiring.configuration import Configuration
from febris.wiring.machine import Machine
from febris.wiring.mending import Mender
from febris.wiring.platforms import Cluster
from febris.wiring.process import Process
from febris.wiring.publishing import add_publish
from febris.wiring.scoring_group import ScoringGroup

SERVICES = ("ingest", "scoring", "scans", "publish")
"""These make up a whole cluster. A model's own service is `scoring` for that model, with any that already run."""

_CONTAINERS_BETWEEN_COLLECTIONS = 20_000
"""Python's 700 would go through growing charts again and again, and many more would make for long pauses."""
_YOUNG_COLLECTIONS_BETWEEN = 2, 2**30
"""A full collection stops scoring for up to a second, so it is left to the GarbageWatch, which goes by memory."""


def exit_cleanly_on_sigterm() -> None:
    """Turn SIGTERM into an exit. uvicorn raises it again after draining, which would skip all cleaning up."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))


def _run(settings: Settings, build: Callable[[ExitStack], Process]) -> None:
    configure_logs(settings.log_level)
    exit_cleanly_on_sigterm()
    with listen(settings) as listener, ExitStack() as resources:
        process = build(resources)
        process.configuration.refresh()  # records it in the audit trail, before any input is read under it
        server = web_server(process.app(), settings)
        gc.freeze()
        gc.set_threshold(_CONTAINERS_BETWEEN_COLLECTIONS, *_YOUNG_COLLECTIONS_BETWEEN)
        with process.running():
            logger.info("listening", address=address_of(listener, settings), home=str(settings.home))
            server.run([listener])


def serve(settings: Settings, *, demo_models: bool) -> None:
    """Run every service in one process, until it is stopped."""

    def build(resources: ExitStack) -> Process:
        if settings.kafka:
            logger.warning("`febris serve` keeps its own files and ignores FEBRIS_KAFKA, which other commands obey")
        return Machine(settings, Lane.SILENT if demo_models else None, resources)

    _run(settings, build)


def run_services(settings: Settings, names: Collection[str], *, demo_models: bool) -> None:
    """Run some services of a cluster in one process, until it is stopped."""
    known = (*SERVICES, *MODEL_SERVICES)
    for name in names:
        if name not in known:
            raise FebrisError(f'There is no service "{name}". Choose from: {", ".join(known)}.')
    specs = [spec for spec in SPECS if "scoring" in names or spec.service_name in names]
    reads_scans = "scans" in names or DMSA.service_name in names

    def build(resources: ExitStack) -> Process:
        cluster, demo = Cluster(settings, resources), Lane.SILENT if demo_models else None
        configuration = Configuration(settings, specs, demo, cluster.log, reads_input="ingest" in names)
        if set(names) != {"ingest"}:  # It goes on taking input meanwhile.
            cluster.upgrade()
        process = Process(settings, cluster, configuration, resources)
        if "ingest" in names:
            process.add_ingest()
        if specs:
            process.add_scoring(SPECS, ScoringGroup(configuration, cluster.roster, Mender(settings, cluster)))
        if reads_scans:
            process.add_scan_reading(on_celery=True)
        if "publish" in names:
            add_publish(process)
        return process

    _run(settings, build)
