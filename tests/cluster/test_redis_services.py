"""The services as processes, on two Redis servers of which the first is behind Sentinels."""

import time

import pytest

from febris.demo import records
from tests.cluster.deployment import Deployment
from tests.cluster.redis_servers import Servers, Watched
from tests.support.load import assert_nothing_lost_or_doubled, home_with_a_live_network, under_load
from tests.support.servers import eventually, febris, medplum, verdict
from tests.support.stories import adult_at_high_risk

pytestmark = pytest.mark.cluster


def test_a_failover_that_loses_commits_and_then_a_move_to_other_servers(backends, tmp_path):
    home = home_with_a_live_network(tmp_path)
    with Watched(tmp_path) as watched, Servers(tmp_path, 2) as plain, medplum() as ehr:
        first, second = plain.url.split()
        cluster = Deployment(backends, home, FEBRIS_EHR_URL=ehr.url, FEBRIS_REDIS=f"{watched.url} {first}")
        with cluster:
            cluster.add("ingest", "scoring", "publish")
            with under_load(cluster["ingest"].url, "failover-") as acknowledged:
                eventually(lambda: len(acknowledged) > 1)
                watched.stop_replicating()
                for number in range(8):
                    adult = adult_at_high_risk(f"lost{number}", time.time())
                    cluster["ingest"].client.post("/fhir", json=records.bundle(adult)).raise_for_status()
                eventually(lambda: all(cluster["publish"].assessments(f"lost{number}") for number in range(8)))
                watched.fail_over()
            cluster.settle()
            assert_all_is_there(cluster, acknowledged, ehr)

        refused = febris(home, "run", "scoring", **cluster.variables | {"FEBRIS_REDIS": f"{first} {watched.url}"})
        assert (refused.returncode != 0, "Put the list back" in refused.stderr) == (True, True)

        cluster.replicas.clear()
        with cluster:
            cluster.add("scoring", "publish", FEBRIS_REDIS=second).settle()
            assert_all_is_there(cluster, acknowledged, ehr)


def assert_all_is_there(cluster, acknowledged, ehr):
    assert_nothing_lost_or_doubled(acknowledged, cluster["publish"], ehr)
    assert [verdict(cluster["publish"].assessments(f"lost{number}")[0]) for number in range(8)] == ["high-risk"] * 8
    sent = [each for each in ehr.everything() if each["subject"].get("reference", "").startswith("Patient/lost")]
    assert [each["status"] for each in sent] == ["final"] * 8
