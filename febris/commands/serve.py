"""`febris serve`"""

import signal
import sys
from contextlib import ExitStack

from febris.machine import Machine
from shared.config.settings import Settings
from shared.modelling.assessment import Lane
from shared.telemetry.logs import configure_logs, logger
from shared.web.server import address_of, listen, web_server


def exit_cleanly_on_sigterm() -> None:
    """uvicorn raises the signal again once it has drained. Left to its default, that would skip all cleaning up."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))


def run(settings: Settings, *, demo_models: bool) -> None:
    configure_logs(settings.log_level)
    exit_cleanly_on_sigterm()
    with listen(settings) as listener, ExitStack() as resources:
        machine = Machine(settings, Lane.SILENT if demo_models else None, resources)
        server = web_server(machine.app, settings)
        with machine.running():
            address = address_of(listener, settings)
            logger.info("listening", address=address, home=str(settings.home), write_back=settings.ehr_url is not None)
            server.run([listener])
