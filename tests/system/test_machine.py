"""The one-machine wiring: status, restarts, retention, and changes of mapping or model while it runs."""

import pytest

from febris.catalogue import spec_named
from febris.cli import feed
from febris.demo import records
from febris.services.bn.demo import demo_tables
from febris.services.bn.network import FILE, encode_tables
from febris.services.ingest.unmapped import Unmapped
from febris.shared.chart.time import DAY
from febris.shared.config.settings import Settings
from febris.shared.errors import FebrisError
from febris.shared.modelling.assessment import Grade
from febris.shared.modelling.model import Package
from febris.shared.modelling.registry import Registry
from febris.shared.storage.ports import Topic, scan
from tests.support.hospital import NOW
from tests.support.machine import InProcess
from tests.support.servers import verdict
from tests.support.stories import adult_at_high_risk, febrile_child


def verdicts(served, patient="child", **parameters):
    served.settle()
    return [verdict(resource) for resource in served.assessments(patient, **parameters)]


def test_lag_counts_work_until_it_is_readable(served):
    served.settle()  # Taking up the models at the start counts as lag too.
    served.client.post("/fhir", json=records.bundle(febrile_child()))
    lags = []
    for consumer in map(served.machine.consumers.get, served.machine.lags):
        lags.append(served.client.get("/status").json()["lag"])
        consumer.step()

    assert (all(lags), served.client.get("/status").json()["lag"], len(served.assessments("child"))) == (True, 0, 1)


def test_a_missing_model_shows_in_the_status_and_a_metric(tmp_path):
    with InProcess(tmp_path, demo=None) as served:
        assert served.client.get("/status").json()["models_missing"] == ["uti", "sbi", "therapy"]
        assert 'febris_model_loaded{lane="live",model="uti"} 0.0' in served.client.get("/metrics").text


def test_a_site_s_model_is_silent_until_promoted_and_can_be_rolled_back(tmp_path):
    with InProcess(tmp_path, demo=None) as served:
        served.post(records.bundle(febrile_child()))
        registry = Registry(tmp_path)
        registry.add("uti", Package(Grade.SITE, {FILE: encode_tables(demo_tables())}))
        assert (verdicts(served), verdicts(served, _tag="silent")) == ([], ["likely"])

        registry.promote(spec_named("uti"))
        assert verdicts(served) == ["likely"]

        registry.roll_back("uti")
        assert verdicts(served) == ["insufficient-data"]


def test_a_model_file_that_has_been_changed_is_refused(tmp_path):
    version, _ = Registry(tmp_path).add("uti", Package(Grade.PUBLISHED, {FILE: encode_tables(demo_tables())}))
    (tmp_path / "models" / "uti" / version / FILE).write_text("{}")

    with pytest.raises(FebrisError, match="has changed since it was installed"):
        InProcess(tmp_path)


def test_a_new_mapping_and_a_replay_rescore_what_was_sent_before(tmp_path):
    profile = tmp_path / "site.toml"
    profile.write_text("")
    *rest, nitrite = febrile_child(nitrite="positive")
    with InProcess(tmp_path, site=str(profile)) as served:
        served.post(records.bundle([*rest, nitrite | {"code": records.coded("urn:lab", "NIT")}]))
        assert list(Unmapped.stored_in(served.machine.log).codes) == [("Observation", "urn:lab", "NIT")]
        profile.write_text("[codes")
        assert verdicts(served) == ["insufficient-data"]
        assert "not valid TOML" in served.client.get("/status").json()["configuration_fault"]

        profile.write_text('[codes."urn:lab"]\nNIT = "urine-nitrite"')
        served.settle()
        feed.replay(Settings(home=tmp_path))

        assert (verdicts(served), Unmapped.stored_in(served.machine.log).codes) == (["likely"], {})


def test_a_changed_cut_rescores_at_the_next_start(tmp_path):
    with InProcess(tmp_path) as served:
        served.post(records.bundle(adult_at_high_risk()))
    with InProcess(tmp_path, ied_high_relative_risk=25) as served:
        assert verdicts(served, "adult") == ["raised-risk"]


def test_lost_state_is_rebuilt_from_the_stored_input(tmp_path):
    *rest, nitrite = febrile_child(nitrite="positive")
    with InProcess(tmp_path) as served:
        served.post(records.bundle([*rest, nitrite]))
        served.machine.trim()
    (tmp_path / "state.db").unlink()

    with InProcess(tmp_path, now=NOW + 60) as served:
        assert verdicts(served) == ["likely"]
        served.post(nitrite | {"status": "entered-in-error"})
        assert verdicts(served) == ["insufficient-data"]


@pytest.mark.parametrize(("retention_days", "kept"), [(None, 1), (30, 0), (90, 1)])
def test_input_is_kept_until_a_retention_is_set(tmp_path, retention_days, kept):
    with InProcess(tmp_path, retention_days=retention_days) as served:
        served.post(records.bundle(adult_at_high_risk()))
        served.wait(60 * DAY)
        served.machine.trim()

        assert (len(list(scan(served.machine.log, Topic.INPUT))), verdicts(served, "adult")) == (kept, ["high-risk"])


def test_one_home_takes_one_server(served):
    with pytest.raises(FebrisError, match="Another `febris serve`"):
        InProcess(served.home)
