"""`febris demo` beside a model from another package, which says as little of each patient as a model may."""

import os
import re
import subprocess
import sys

import httpx

from tests.support.servers import environment, eventually

MODULE = """
from febris.shared.chart.time import FOREVER
from febris.shared.modelling.assessment import Assessment, Grade, Prediction
from febris.shared.modelling.model import Card, ModelSpec, Result

class Bare:
    def assess(self, charts):
        predictions = (Prediction("anything", "Anything"),)
        said = Assessment("always", "noted", "The patient is known.", predictions, horizon=(0, 3600))
        return [Result((said,)) for _ in charts]

SPEC = ModelSpec(
    name="bare",
    title="Bare",
    card=Card(name="Bare", population="Everyone.", source="None.", limits="All.", urgencies={}),
    needs={"birth": FOREVER},
    revisable_for=FOREVER,
    load=lambda folder, context: Bare(),
    built_in=(Grade.DEMO, "1"),
)
"""


def test_the_demo_runs_an_added_model_and_its_ehr_shows_the_verdicts(tmp_path, monkeypatch):
    (tmp_path / "bare.py").write_text(MODULE)
    (tmp_path / "bare-1.dist-info").mkdir()
    (tmp_path / "bare-1.dist-info" / "METADATA").write_text("Metadata-Version: 2.1\nName: bare\nVersion: 1\n")
    (tmp_path / "bare-1.dist-info" / "entry_points.txt").write_text("[febris.models]\nbare = bare:SPEC\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    command, said = [sys.executable, "-u", "-m", "febris", "demo", "--no-fetch"], tmp_path / "said.txt"

    with said.open("w") as output, subprocess.Popen(command, env=environment(tmp_path / "home"), stdout=output) as demo:
        try:
            eventually(lambda: "infant-1" in said.read_text())
            ward, ehr, *_ = re.findall(r"http://[\d.]+:\d+", said.read_text())

            eventually(lambda: '<td>bare<td class="noted">' in httpx.get(ehr, trust_env=False).text)
            assert httpx.get(ward, trust_env=False).is_success
        finally:
            demo.terminate()
