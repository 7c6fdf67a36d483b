"""What each release stored opens whole."""

import gzip
import json
import shutil
from pathlib import Path

import pytest

from febris.services.ingest.fhir.records import EntryStatus
from febris.services.ingest.replay import replay
from febris.services.ingest.unmapped import Unmapped
from febris.services.sbi.spec import SPEC as SBI
from febris.shared.modelling.assessment import Grade, Lane
from febris.shared.modelling.model import Context, DeployedModel
from febris.shared.storage.ports import FORMAT
from tests.support.assessment_pages import page_of
from tests.support.audit import trail
from tests.support.hospital import NOW, Hospital
from tests.support.machine import InProcess
from tests.support.picu import admitted
from tests.support.servers import free_port, verdict


@pytest.fixture(params=range(1, FORMAT + 1))
def opened(request, tmp_path):
    shutil.unpack_archive(Path(__file__).with_name(f"format-{request.param}.tar.xz"), tmp_path, filter="data")
    with InProcess(tmp_path, demo=None, now=NOW + 60, ehr_url=f"http://127.0.0.1:{free_port()}") as served:
        yield served


def gist(history):
    found = (entry["resource"] for entry in history["entry"])
    return [
        (r["meta"]["versionId"], r["status"], verdict(r), r["prediction"][0].get("probabilityDecimal"), r["basis"])
        for r in found
    ]


def test_history_audit_and_set_aside_input_are_all_there(opened):
    assert (len(list(trail(opened.machine.log))), Unmapped.stored_in(opened.machine.log).causes.total()) == (4, 1)
    for assessment_id, history in json.loads((opened.home / "histories.json").read_text()).items():
        assert gist(opened.client.get(f"/fhir/RiskAssessment/{assessment_id}/_history").json()) == gist(history)


def test_the_current_list_has_what_was_stored_and_the_search_finds_it(opened):
    (stored,) = opened.assessments("child")

    for path in ("/", "/patients?number=CHILD"):
        assert f"/assessments/{stored['id']}" in opened.client.get(path).text


def test_work_that_was_under_way_goes_on(opened):
    opened.settle()

    assert verdict(opened.assessments("unscored")[0]) == "high-risk"
    assert opened.client.get("/status").json()["write_back"]["backlog"] == 3


def test_charts_and_models_go_on_amending_the_same_assessments(opened):
    (before,) = opened.assessments("child")
    opened.client.delete("/fhir/Observation/child-nitrite")
    opened.settle()

    assert [(found["id"], verdict(found)) for found in opened.assessments("child")] == [
        (before["id"], "insufficient-data")
    ]


def test_a_stored_assessment_s_page_tells_its_course(opened):
    opened.settle()
    opened.client.delete("/fhir/Observation/child-nitrite")
    opened.settle()

    newest, before, *_ = page_of(opened).rows("course")

    assert "Retracted: urine nitrite" in newest
    assert before.endswith("It rested on a record that has since been retracted.")


def test_input_can_be_replayed(opened):
    assert replay(opened.machine.log, opened.machine.configuration.terms) == {
        EntryStatus.READ: 11,
        EntryStatus.SET_ASIDE: 1,
    }


@pytest.mark.parametrize(
    ("folder", "said", "probability"),
    [("models-1", "low-risk", 0.033917443), ("models-2", "not-low-risk", 0.329129118)],
)
def test_a_stored_rule_out_gives_what_it_gave(tmp_path, folder, said, probability):
    packed = Path(__file__).with_name(folder) / "sbi.json.gz"
    (tmp_path / "model.json").write_bytes(gzip.decompress(packed.read_bytes()))
    model = DeployedModel(SBI, SBI.load(tmp_path, Context(None, None)), "stored", Grade.SITE, Lane.LIVE)

    child = admitted(Hospital([model]), crp=40, wbc=14)

    assert (child.verdict, child.issued.probability) == (said, pytest.approx(probability))
