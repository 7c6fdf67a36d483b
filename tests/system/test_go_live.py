"""The commands of docs/go-live.md, run in order, send the EHR the pilot unit's assessments and no others."""

import json
import re
import shlex
import threading
import time
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from random import Random

from typer.testing import CliRunner

from febris.cli.commands import app
from febris.demo import export, records
from febris.services.bn.demo import demo_tables
from febris.services.bn.training.bif_writing import as_bif
from febris.shared.chart.time import HOUR
from tests.support.servers import Server, eventually

GUIDE = Path(__file__).parents[2] / "docs/go-live.md"


def febris(*words):
    done = CliRunner().invoke(app, words, catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout


@contextmanager
def ehr_that_fills(statuses):
    class Handler(BaseHTTPRequestHandler):
        def do_PUT(self):
            sent = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            statuses[sent["subject"]["reference"], sent["method"]["coding"][0]["code"]] = sent["status"]
            self.send_response(204)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as ehr:
        threading.Thread(target=ehr.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{ehr.server_port}/fhir"
        ehr.shutdown()


def test_the_guide_leads_from_an_export_to_one_live_unit_and_back(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    home, rng, in_ehr, said = tmp_path / "home", Random(0), {}, []
    monkeypatch.setenv("FEBRIS_HOME", str(home))
    monkeypatch.setattr("febris.cli.examples._CHILDREN", 8)
    monkeypatch.setattr("febris.cli.examples._ADULTS", 2)
    commands = "".join(re.findall(r"```sh\n(.*?)```", GUIDE.read_text(), re.DOTALL)).splitlines()

    with ExitStack() as running:
        for command in commands:
            program, *words = shlex.split(command, comments=True)
            if program != "febris":
                continue
            if words[0] == "serve":
                server = running.enter_context(Server(home, *words[1:]))
                continue
            if words[0] == "load":
                words[-1] = server.url
            elif words[:2] == ["models", "fetch"]:
                # The stand-in's tables take the place of the published ones, and are live as those would be.
                Path("uti.bif").write_bytes(as_bif(demo_tables()))
                febris("models", "add", "uti", "uti.bif")
                words = ["models", "promote", "uti"]
            elif "--at" in words:
                (home / "febris.toml").write_text(f'ehr_url = "{running.enter_context(ehr_that_fills(in_ehr))}"')
                server.kill()
                server.start()
                for unit in ("ed-child", "ed-north"):
                    child = export.child(unit, unit, time.time() - 2 * HOUR, rng, culture_after=None)
                    server.client.post("/fhir", json=records.bundle(list(child)))
                server.settle()
                assert in_ehr == {}

            said += re.findall(r"^uti: (.*)", febris(*words), re.MULTILINE)
            if words[-1] == "draft.toml":
                draft = Path("draft.toml")
                draft.write_text(re.sub(r"(?m)^# ", "", draft.read_text()))
            elif "--at" in words:
                eventually(lambda: in_ehr)
                assert "live at Children&#39;s Emergency; silent everywhere else" in server.client.get("/feed").text
        eventually(lambda: "entered-in-error" in in_ehr.values())
        server.settle()

    assert said == ["NOT READY", "READY", "READY"]
    assert in_ehr == {("Patient/ed-child", "uti"): "entered-in-error"}
    report = json.loads(Path("backtest/report.json").read_text())["models"]["uti"]
    assert {each["unit"] for each in report["alerts"]} == {"Children's Emergency", "North Emergency"}
