"""Scoring and serving work without the extras. Here their libraries are hidden; .ci/run also tries a real install."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from febris.services.bn.demo import demo_tables
from febris.services.bn.training.bif_writing import as_bif
from tests.support.servers import Server, febris

RECORDS = Path(__file__).parents[2] / "examples" / "records"
EXTRAS = "duckdb fastexcel growthcharts matplotlib pandas pgmpy polars sklearn statsmodels torch xgboost"


@pytest.fixture(autouse=True)
def extras_hidden(tmp_path, monkeypatch):
    """Every process that a test starts, and those that they start, will fail to import the extras' libraries."""
    (tmp_path / "sitecustomize.py").write_text(f"import sys; sys.modules.update(dict.fromkeys({EXTRAS.split()}))")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)


def succeeds(home, *arguments):
    done = febris(home, *arguments)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_services_import_with_the_extras_hidden():
    services = "febris.cli.serve, febris.cli.demo, febris.shared.storage.kafka_log, febris.services.imaging.workers"
    code = f"import {services}; print('imported'); import polars"

    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)

    assert done.stdout == "imported\n", done.stderr
    assert "ModuleNotFoundError" in done.stderr


def test_a_network_is_installed_and_records_and_scans_are_assessed(tmp_path):
    (tmp_path / "n.bif").write_bytes(as_bif(demo_tables()))
    succeeds(tmp_path / "home", "models", "add", "uti", tmp_path / "n.bif")
    succeeds(tmp_path / "home", "phantoms", tmp_path / "scans", "--count", 1)
    inputs = RECORDS, *tmp_path.glob("scans/*.dcm"), tmp_path / "scans" / "records.ndjson"

    found = succeeds(tmp_path / "home", "assess", *inputs, "--site", "mimic", "--demo-models", "--json")

    assert "high-risk" in found
    assert '"dmsa"' in found


def test_a_server_runs_the_demo_models_and_is_backed_up(tmp_path):
    with Server(tmp_path / "home", "--demo-models") as server:
        assert server.client.get("/").is_success
        succeeds(server.home, "backup", tmp_path / "backup")
