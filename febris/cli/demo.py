"""Carries out `febris demo`: a server, a simulated hospital and a stand-in EHR, in a temporary home folder."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from msgspec.structs import replace
from starlette.types import ASGIApp

from febris.cli.serve import exit_cleanly_on_sigterm
from febris.demo.ehr import stand_in_ehr
from febris.demo.narration import STORY_SECONDS, tell_stories
from febris.services.therapy.spec import SPEC as THERAPY
from febris.shared.config.settings import Settings
from febris.shared.modelling.assessment import Lane
from febris.shared.modelling.registry import Registry
from febris.shared.telemetry.logs import configure_logs
from febris.shared.web.server import address_of, listen, web_server
from febris.terminal import say
from febris.wiring.machine import Machine

_FETCH_SECONDS = 10


def _choose_network(user_home: Path, home: Path, *, fetch: bool) -> str:
    """Put the best UTI network to be had into the demo's home folder, and return words for which one it is."""
    if Registry(user_home).index("uti").live:
        shutil.copytree(user_home / "models" / "uti", home / "models" / "uti")
        return "the one that is installed on this machine"
    if fetch:
        say(f"Trying to fetch the published UTI network (at most {_FETCH_SECONDS} s)...")
        command = [sys.executable, "-m", "febris", "models", "fetch", "uti"]
        with suppress(subprocess.TimeoutExpired):
            subprocess.run(
                command,
                env=os.environ | {"FEBRIS_HOME": str(home), "FEBRIS_CONFIG": "", "FEBRIS_KAFKA": ""},
                capture_output=True,
                timeout=_FETCH_SECONDS,
            )
    if Registry(home).index("uti").live:
        return "the published one"
    return "the demo-grade stand-in, as the published one was not fetched"


@contextmanager
def _serving(app: ASGIApp, listener: socket.socket, settings: Settings) -> Iterator[None]:
    """Serve a web app from a thread until the block ends."""
    server = web_server(app, settings)
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.should_exit = True
        thread.join()


def run(user: Settings, *, port: int, seconds: float | None, fetch: bool) -> None:
    """Run the demo until Ctrl-C, or for `seconds`, within which all its stories are told.

    Of the user's settings it takes only the installed UTI network, so that nothing simulated can reach a real EHR.
    """
    configure_logs("warning")
    exit_cleanly_on_sigterm()
    with ExitStack() as stack, suppress(KeyboardInterrupt):
        home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="febris-demo-")))
        settings = Settings(home=home, port=0)
        listener = stack.enter_context(listen(replace(settings, port=port)))
        ehr_listener = stack.enter_context(listen(settings))
        ehr_address, address = address_of(ehr_listener, settings), address_of(listener, settings)
        say(f"UTI network: {_choose_network(user.home, home, fetch=fetch)}.")
        Registry(home).promote(THERAPY)  # A hospital would first run it in silence.
        stack.enter_context(_serving(stand_in_ehr(settings), ehr_listener, settings))
        machine = Machine(replace(settings, ehr_url=f"{ehr_address}/fhir", page_refresh_seconds=3), Lane.LIVE, stack)
        stack.enter_context(machine.running())
        stack.enter_context(_serving(machine.app(), listener, settings))
        say(f"\nOpen {address} to watch the ward. All patients are simulated.")
        say(f"The stand-in EHR, with what Febris has written back, is at {ehr_address}. Stop with Ctrl-C.")
        ends = None if seconds is None else time.monotonic() + seconds
        tell_stories(address, STORY_SECONDS if seconds is None else min(STORY_SECONDS, seconds))
        say(f"\nThose are all the stories. The ward stays open at {address} until the demo stops.")
        threading.Event().wait(None if ends is None else ends - time.monotonic())
