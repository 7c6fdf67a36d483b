"""All models share one consumer group, whose replicas must score alike."""

import time

import pytest

from febris.catalogue import settings_from
from febris.demo import records
from febris.shared.runtime.patient_state import PATIENT_STATES
from febris.shared.storage.redis_debts import ReplayDebts
from febris.shared.storage.redis_state import RedisState
from febris.wiring.configuration import Configuration
from tests.cluster.deployment import Deployment
from tests.cluster.redis_servers import connect_redis
from tests.cluster.test_erasure import put_back
from tests.plugins.packages import febrile_infant, install_example
from tests.support.servers import eventually, verdict
from tests.support.stories import adult_at_high_risk, child_with_viral_meningitis

pytestmark = pytest.mark.cluster


def status(server):
    return server.client.get("/status").json()


def verdicts(cluster, patient):
    return [verdict(each) for each in cluster["publish"].assessments(patient)]


def send_an_adult_and_a_child(cluster):
    resources = [*adult_at_high_risk("adult", time.time()), *child_with_viral_meningitis("child", time.time())]
    cluster["ingest"].client.post("/fhir", json=records.bundle(resources)).raise_for_status()
    cluster.settle()


def test_a_model_runs_once_its_service_has_started_and_outlasts_that_service_and_redis(backends, tmp_path):
    with Deployment(backends, tmp_path / "home") as cluster:
        prefix, redis = cluster.settings.prefix, connect_redis(cluster.settings.redis, cluster.settings.prefix)
        cluster.enter_context(redis)
        send_an_adult_and_a_child(cluster.add("ingest publish risk"))
        assert (verdicts(cluster, "adult"), verdicts(cluster, "child")) == (["high-risk"], [])

        cluster.add("meningitis").settle()
        assert verdicts(cluster, "child") == ["viral"]
        assert RedisState(redis, prefix, "scoring").count(PATIENT_STATES) == 2
        before = cluster["publish"].assessments("child")

        for replica in (cluster.replicas["meningitis"].pop(), cluster["risk"]):
            replica.process.terminate()
            replica.process.wait()
        put_back(redis, prefix, {})
        cluster["risk"].start()
        cluster.settle()

        assert list(status(cluster["risk"])["models"]) == ["ied", "meningitis"]
        assert cluster["publish"].assessments("child") == before


def test_a_replica_with_other_settings_stands_by_until_the_others_have_stopped(backends, tmp_path):
    with Deployment(backends, tmp_path / "home") as cluster:
        cluster.add("ingest publish", "scoring").add("scoring", FEBRIS_UTI_LIKELY_PERCENT="70")
        old, new = cluster.replicas["scoring"]
        send_an_adult_and_a_child(cluster)

        assert (status(old)["standing_by"], verdicts(cluster, "child")) == (None, ["viral"])
        assert "differs from the replicas that are scoring in: the settings of uti." in status(new)["standing_by"]
        assert "febris_standing_by 1.0" in new.client.get("/metrics").text
        assert "partitions claimed" not in new.log_path.read_text()

        cluster.replicas["scoring"].pop(0).process.terminate()
        eventually(lambda: status(new)["standing_by"] is None)
        cluster["ingest"].client.post("/fhir", json=records.bundle(adult_at_high_risk("later", time.time())))
        cluster.settle()
        assert verdicts(cluster, "later") == ["high-risk"]


def test_a_new_package_s_model_finds_the_facts_that_the_charts_did_not_keep(backends, tmp_path):
    installed = install_example(tmp_path / "site")
    with Deployment(backends, tmp_path / "home") as cluster:
        cluster.add("ingest publish", **installed).add("scoring")
        cluster["ingest"].client.post("/fhir", json=febrile_infant()).raise_for_status()
        send_an_adult_and_a_child(cluster)
        before = cluster["publish"].assessments("child")

        cluster.add("scoring", **installed)
        old, new = cluster.replicas["scoring"]
        assert "the installed packages of models" in status(new)["standing_by"]
        cluster.replicas["scoring"].remove(old)
        old.process.terminate()

        assert verdict(eventually(lambda: cluster["publish"].assessments("ada", _tag="silent"))[0]) == "low-risk"
        cluster.settle()
        assert (cluster["publish"].assessments("child"), status(new)["replay_owed"]) == (before, None)


def test_a_crowd_of_adults_waits_for_a_replay_and_a_child_does_not(backends, tmp_path):
    with Deployment(backends, tmp_path / "home") as cluster:
        redis = cluster.enter_context(connect_redis(cluster.settings.redis, cluster.settings.prefix))
        debts, now = ReplayDebts(redis, cluster.settings.prefix), time.time()
        adults = [each for number in range(300) for each in adult_at_high_risk(f"adult{number}", now)]

        def assessed():
            patients = [f"Patient/{name}" for name in ("first", "second", *(f"adult{n}" for n in range(300)))]
            return len(RedisState(redis, cluster.settings.prefix, "ledger").read("subjects", patients))

        with debts.lock().held():  # as by a replica that is replaying
            debts.owe("a new release", now, wait_seconds=0)
            cluster.add("ingest scoring publish")["ingest"].client.post("/fhir", json=records.bundle(adults))
            for child in ("first", "second"):
                cluster["ingest"].client.post("/fhir", json=records.bundle(child_with_viral_meningitis(child, now)))
                eventually(lambda child=child: verdicts(cluster, child))
            assert assessed() == 2
            debts.settle(["a new release"])

        cluster.settle()
        assert assessed() == 302


def test_a_replay_that_keeps_failing_does_not_keep_scoring_waiting(redis_client, cluster_settings):
    debts = ReplayDebts(redis_client, cluster_settings.prefix)
    debts.owe("a new release", now=1.0, wait_seconds=60)
    debts.extend_wait(0.2)

    eventually(lambda: debts.extend_wait(60) or not debts.is_awaited(), 10)

    assert debts.owed() == {"a new release": 1.0}


@pytest.mark.parametrize("entry", ['[issuers]\nGOSH = "urn:oid:1.2.3"', 'complete_feeds = ["medicines"]'])
def test_the_entries_of_a_profile_that_models_go_by_are_among_the_conditions(tmp_path, entry):
    (tmp_path / "site.toml").write_text(entry)
    plain = settings_from({"FEBRIS_HOME": str(tmp_path)})
    own = settings_from({"FEBRIS_HOME": str(tmp_path), "FEBRIS_SITE": str(tmp_path / "site.toml")})

    assert Configuration(plain, [], None).deployed.conditions != Configuration(own, [], None).deployed.conditions
