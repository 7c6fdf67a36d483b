"""A replica is not ready while a stage of it does no work, and is ready again by itself."""

import signal
import threading
import time
from contextlib import ExitStack

import pytest

from febris.demo import records
from febris.shared.storage.ports import Message, Topic
from febris.wiring import probes
from febris.wiring.platforms import Cluster
from tests.cluster.deployment import Deployment
from tests.cluster.redis_servers import Servers, Watched
from tests.support.servers import eventually, verdict
from tests.support.stories import adult_at_high_risk

pytestmark = pytest.mark.cluster


def assert_not_ready(cluster, cause=""):
    """Each stage names its failure, no replica asks to be restarted, and `ingest` stays in service."""
    for name, stage in (("scoring", "scoring"), ("scans", "scans"), ("publish", "ledger")):
        for replica in cluster.replicas[name]:

            def says_so(replica=replica, stage=stage):
                found = replica.client.get("/readyz")
                return found.status_code == 503 and f"{stage} keeps failing" in found.text and cause in found.text

            eventually(says_so)
            assert replica.client.get("/healthz").status_code == 200
    assert cluster["ingest"].client.get("/readyz").status_code == 200


def send(cluster, patient):
    adult = adult_at_high_risk(patient, time.time())
    cluster["ingest"].client.post("/fhir", json=records.bundle(adult)).raise_for_status()


def assert_ready_again(cluster, patient):
    for replicas in cluster.replicas.values():
        for replica in replicas:
            replica.wait_until_ready()
    cluster.settle()
    assert verdict(cluster["publish"].assessments(patient)[0]) == "high-risk"


def test_readiness_follows_a_redis_that_is_read_only_or_away(backends, tmp_path):
    with Servers(tmp_path, 2) as servers:
        (own, other), client = servers.daemons, servers.clients[0]
        with Deployment(backends, tmp_path / "home", FEBRIS_REDIS=servers.url.split()[0]) as cluster:
            cluster.add("ingest", "scoring", "scans publish").add("scoring", FEBRIS_UTI_LIKELY_PERCENT="70")

            other.process.send_signal(signal.SIGSTOP)  # It must not hand over its empty state.
            client.replicaof("127.0.0.1", other.port)
            assert_not_ready(cluster, "read-only replica")
            assert "febris_ready 0.0" in cluster["scoring"].client.get("/metrics").text
            send(cluster, "read-only")
            client.replicaof("no", "one")
            assert_ready_again(cluster, "read-only")

            own.kill()
            assert_not_ready(cluster)
            status = cluster["publish"].client.get("/status")
            assert (status.status_code, "Redis" in status.json()["failing"]["storage"]) == (503, True)
            send(cluster, "away")
            own.start()
            assert_ready_again(cluster, "away")
            assert "partitions claimed" not in cluster.replicas["scoring"][1].log_path.read_text()


def test_readiness_fails_until_the_sentinels_have_promoted_a_replica(backends, tmp_path):
    with Watched(tmp_path) as watched, Deployment(backends, tmp_path / "home", FEBRIS_REDIS=watched.url) as cluster:
        cluster.add("ingest", "scoring scans publish")
        replica = watched.client(watched.replica)
        replica.config_set("replica-priority", 0)  # This holds the failover back.
        sentinels = [watched.client(each, "watch") for each in watched.sentinels]
        eventually(lambda: all(each.sentinel_slaves("state")[0]["slave-priority"] == 0 for each in sentinels))

        watched.primary.kill()
        assert_not_ready(cluster)
        send(cluster, "failover")
        replica.config_set("replica-priority", 100)

        assert_ready_again(cluster, "failover")
        assert replica.info("replication")["role"] == "master"


class Hanging:
    """A handler that does not return until it is let go."""

    def __init__(self):
        self.let_go = threading.Event()

    def handle(self, entries, work):
        self.let_go.wait()

    def forget(self):
        pass


def test_a_stage_that_hangs_is_reported_until_it_goes_on(cluster_settings, monkeypatch):
    monkeypatch.setattr(probes, "STALLED_SECONDS", 2)
    with ExitStack() as resources:
        cluster, handler = Cluster(cluster_settings, resources), Hanging()
        consumers = {"test": cluster.consumer("test", Topic.FACTS, cluster.state("test"), handler)}
        assert probes.stages_not_working(consumers) == ["test has not joined its group"]
        consumers["test"].worker.start()
        resources.callback(consumers["test"].worker.stop)
        resources.callback(handler.let_go.set)
        eventually(lambda: not probes.stages_not_working(consumers))

        cluster.log.append([Message(Topic.FACTS, "Patient/1", b"")])
        assert "test has stalled" in eventually(lambda: probes.stages_not_working(consumers))[0]

        handler.let_go.set()
        eventually(lambda: not probes.stages_not_working(consumers))
