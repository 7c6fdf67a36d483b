"""All models share one consumer group, whose replicas must score alike."""

import time

import pytest

from febris.demo import records
from febris.shared.runtime.patient_state import PATIENT_STATES
from febris.shared.storage.redis_setup import connect_redis
from febris.shared.storage.redis_state import RedisState
from tests.cluster.deployment import Deployment
from tests.cluster.test_erasure import put_back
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
