import json
from importlib.util import find_spec

import numpy as np
import polars as pl
import pytest

from febris.services.imaging.network import WEIGHTS_FILE, Network
from febris.services.imaging.training.trainer import mcnemar
from tests.support.needs import need
from tests.support.servers import febris


@pytest.fixture
def learning():
    need(find_spec("torch"), "needs torch, from `make install-imaging`")
    from febris.services.imaging import learning

    return learning


def test_numpy_gives_what_torch_gives(learning, tmp_path):
    crops = np.random.default_rng(0).random((8, 64, 64))
    network = learning.fitted(crops, np.arange(8) % 2 == 0)
    (tmp_path / WEIGHTS_FILE).write_bytes(learning.weights_of(network))

    answers = map(Network(tmp_path).answer, crops)

    assert [each.log_odds for each in answers] == pytest.approx(learning.log_odds(network, crops), abs=1e-3)


def test_mcnemar_counts_only_where_the_two_differ():
    one, other = np.array([[1] * 9 + [0] + [1] * 50, [0] * 9 + [1] + [1] * 50], bool)

    assert (mcnemar(one, other), mcnemar(one, one)) == (pytest.approx(22 / 1024), 1)


def test_a_network_trained_on_phantoms_has_the_paper_s_table_and_is_never_live(learning, tmp_path):
    home, scans, model = tmp_path / "home", tmp_path / "scans", tmp_path / "model"
    febris(home, "phantoms", scans, "--count", "75")
    assert (
        "Too few cases"
        in febris(home, "train", "dmsa", scans / "phantom-1.dcm", scans / "outcomes.csv", "--out", model).stderr
    )

    outcomes = pl.read_csv(scans / "outcomes.csv").with_columns(pl.col("reflux", "cortical_defect").shift(-5).shift(5))
    outcomes.write_csv(scans / "outcomes.csv")

    done = febris(home, "train", "dmsa", scans, scans / "outcomes.csv", "--out", model, OMP_NUM_THREADS="1")

    assert done.returncode == 0, done.stderr
    table = json.loads((model / "report.json").read_text())["predictors"]
    assert list(table) == ["reflux", "cortical defect", "split function under 45.93%", "network"]
    assert 1 <= table["network"]["patients"] - table["reflux"]["patients"] <= 5
    assert table["cortical defect"]["found_by_febris"] == table["network"]["patients"] - table["reflux"]["patients"]
    assert "own search of their scans" in (model / "report.html").read_text()
    assert (0 < table["reflux"]["specificity_p"] <= 1, table["network"]["accuracy_p"]) == (True, None)
    febris(
        home, "evaluate", model, *scans.glob("phantom-?.dcm"), scans / "outcomes.csv", "--rows", tmp_path / "rows.csv"
    )
    rows = pl.read_csv(tmp_path / "rows.csv").join(outcomes, "patient")
    assert (len(rows) >= 9, rows["outcome"].to_list()) == (True, rows["recurrence"].to_list())
    assert (rows["unguarded_answer"] == "flagged").to_list() == (rows["network_log_odds"] >= 0).to_list()
    assert "demo grade" in febris(home, "models", "add", "dmsa", model).stdout
    assert febris(home, "models", "promote", "dmsa").returncode == 1
    shown = febris(home, "assess", scans / "phantom-1.dcm", scans / "records.ndjson", "--demo-models", "--json").stdout
    assert ("DEMO-GRADE" in shown, "The network" in shown) == (True, True)
