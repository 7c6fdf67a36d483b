"""Real servers as child processes, on free loopback ports."""

import socket
import subprocess
from pathlib import Path

from tests.support.needs import need
from tests.support.servers import eventually, free_port

TOOLS = Path(__file__).parents[2] / ".tools"


def tool(name):
    need((TOOLS / "installed").exists(), "needs the servers that `make test-cluster` installs")
    return str(TOOLS / "env" / "bin" / name)


def is_open(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Daemon:
    def __init__(self, folder, port, *command):
        folder.mkdir(exist_ok=True)
        self.folder, self.port, self._command = folder, port, [str(part) for part in command]

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        self.launch()
        self.wait_until_ready()

    def launch(self):
        with (self.folder / "output.log").open("ab") as log:
            self.process = subprocess.Popen(self._command, cwd=self.folder, stdout=log, stderr=log)

    def wait_until_ready(self):
        try:
            eventually(self._listens, 120)
        except BaseException:
            self.kill()
            raise

    def _listens(self):
        assert self.process.poll() is None, (self.folder / "output.log").read_text()[-3000:]
        return is_open(self.port)

    def kill(self):
        self.process.kill()
        self.process.wait()


def redis_server(folder):
    port = free_port()
    durable = "--appendonly", "yes", "--appendfsync", "always", "--save", ""
    return Daemon(folder, port, tool("redis-server"), "--bind", "127.0.0.1", "--port", port, *durable)


def certificate_in(folder):
    """Self-signed, for 127.0.0.1."""
    subject = "-subj", "/CN=127.0.0.1", "-addext", "subjectAltName=IP:127.0.0.1"
    made = "-newkey", "rsa:2048", "-nodes", "-days", "2", "-keyout", "key.pem", "-out", "certificate.pem"
    subprocess.run([tool("openssl"), "req", "-x509", *made, *subject], cwd=folder, check=True, capture_output=True)
    return folder / "certificate.pem"
