"""Real processes: the febris command, and third-party FHIR software."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass

import httpx

from tests.support.needs import PEERS, node


def environment(home, **variables):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("FEBRIS_")}
    return inherited | {"FEBRIS_HOME": str(home)} | variables


def febris(home, *arguments, **variables):
    command = [sys.executable, "-m", "febris", *map(str, arguments)]
    return subprocess.run(command, env=environment(home, **variables), capture_output=True, text=True, timeout=300)


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return found


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Server:
    def __init__(self, home, *arguments, command=("serve",), **variables):
        self.home, self.port, self._arguments, self._variables = home, free_port(), (*command, *arguments), variables
        self.url = f"http://127.0.0.1:{self.port}"
        self.client = httpx.Client(base_url=self.url, timeout=60, trust_env=False)
        self.log_path = home.parent / f"{home.name}-{command[-1]}-{self.port}.log"

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()
        self.client.close()

    def start(self):
        self.launch()
        self.wait_until_ready()

    def launch(self):
        command = [sys.executable, "-m", "febris", *self._arguments, "--port", str(self.port)]
        with self.log_path.open("ab") as log:
            self.process = subprocess.Popen(command, env=environment(self.home, **self._variables), stderr=log)

    def wait_until_ready(self):
        eventually(self._is_ready)

    def _is_ready(self):
        assert self.process.poll() is None, self.log_path.read_text()
        try:
            return self.client.get("/readyz").status_code == 200
        except httpx.TransportError:
            return False

    def kill(self):
        self.process.kill()
        self.process.wait()

    def settle(self, seconds=120):
        def idle():
            status = self.client.get("/status").json()
            return status["lag"] == 0 and not (status.get("write_back") or {}).get("backlog") and status

        return eventually(idle, seconds)

    def assessments(self, patient, **parameters):
        found = self.client.get("/fhir/RiskAssessment", params={"subject": f"Patient/{patient}"} | parameters).json()
        return [entry["resource"] for entry in found.get("entry", [])]


@dataclass
class Ehr:
    url: str
    process: subprocess.Popen

    def toggle_outage(self):
        self.process.send_signal(signal.SIGUSR2)

    def everything(self):
        found, address = [], f"{self.url}/RiskAssessment"
        while (
            page := httpx.get(address, params={"_count": 1000, "_offset": len(found)}, timeout=60).json().get("entry")
        ):
            found += [entry["resource"] for entry in page]
        return found


@contextmanager
def medplum():
    with subprocess.Popen([node(), PEERS / "server.js"], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield Ehr(f"http://127.0.0.1:{int(process.stdout.readline())}/fhir", process)
        finally:
            process.kill()


def validator_findings(resources):
    done = subprocess.run([node(), PEERS / "validate.js"], input=json.dumps(resources), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def verdict(resource):
    return resource["prediction"][0]["qualitativeRisk"]["coding"][0]["code"]
