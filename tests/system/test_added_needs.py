"""A model that is added to a running hospital sees the records that came before it."""

import shutil
from pathlib import Path

from febris import catalogue
from febris.demo import records
from febris.shared.runtime.messages import Replayed, decode_event
from febris.shared.storage.ports import Topic, scan
from tests.support.hospital import NOW
from tests.support.machine import InProcess
from tests.support.stories import adult_at_high_risk


def only_ied(monkeypatch):
    monkeypatch.setattr("febris.wiring.machine.SPECS", [catalogue.spec_named("ied")])


def heart_rates(served):
    served.settle()
    return len(served.machine.sources.lookup.chart("Patient/adult", NOW).facts("heart-rate"))


def test_the_input_is_replayed_once_when_a_model_needs_what_the_charts_did_not_keep(tmp_path, monkeypatch):
    patient, stay, *rest = adult_at_high_risk()
    with monkeypatch.context() as before:
        only_ied(before)
        with InProcess(tmp_path) as served:
            served.post(records.bundle([patient, stay, *rest, records.result("hr", stay, "heart_rate", 90, NOW - 60)]))
            assert heart_rates(served) == 0

    with InProcess(tmp_path) as served:
        assert heart_rates(served) == 1
        replays = served.machine.log.ends(Topic.SET_ASIDE)

    with InProcess(tmp_path) as served:
        assert served.machine.log.ends(Topic.SET_ASIDE) == replays


def test_a_home_of_the_first_release_is_replayed_by_itself(tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "storage" / "format-1.tar.xz", tmp_path, filter="data")

    with InProcess(tmp_path, demo=None, now=NOW + 60) as served:
        assert any(isinstance(decode_event(each.value), Replayed) for each in scan(served.machine.log, Topic.FACTS))
        served.settle()
        assert "febris replay" not in str(served.assessments("child"))
