"""Follow-up marks with two replicas of `publish`, on Kafka and Redis."""

import time

import pytest
import redis

from febris.cli.erase import run
from tests.cluster.deployment import Deployment
from tests.cluster.redis_servers import contents
from tests.cluster.test_erasure import put_back
from tests.support.follow_ups import Nurse, child_at_home_with_growth
from tests.support.servers import eventually

pytestmark = pytest.mark.cluster


def test_a_mark_crosses_replicas_at_once_outlasts_the_loss_of_redis_and_is_erased(backends, tmp_path):
    with Deployment(backends, tmp_path / "home") as cluster, redis.Redis.from_url(cluster.settings.redis) as client:
        cluster.add("ingest", "therapy", "publish", "publish")
        first, second = (Nurse(replica.client, "cultures") for replica in cluster.replicas["publish"])
        cluster["ingest"].client.post("/fhir", json=child_at_home_with_growth("child", time.time()))
        cluster.settle()

        def notes_in_redis():
            return sum("the grandmother" in each for each in contents(client, cluster.settings.prefix))

        assert second.post(first.form(), outcome="no-change", note="Told the grandmother").status_code == 303
        assert first.counts() == second.counts() == (0, 1)

        put_back(client, cluster.settings.prefix, {})
        eventually(notes_in_redis)
        cluster.settle()
        assert first.counts() == (0, 1)

        run(cluster.settings, "Patient/child", confirmed=True)
        assert (notes_in_redis(), second.counts()) == (0, (0, 0))
