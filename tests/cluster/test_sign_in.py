"""Sessions with two replicas of `publish`, on Kafka and Redis."""

import pytest

from tests.cluster.deployment import Deployment
from tests.support.sign_in import STATIC

pytestmark = pytest.mark.cluster


def test_a_session_begins_and_ends_on_every_replica_at_once(backends, tmp_path):
    with Deployment(backends, tmp_path / "home", FEBRIS_TOKEN=STATIC["token"]) as cluster:
        cluster.add("publish", "publish")
        first, second = (replica.client for replica in cluster.replicas["publish"])
        del first.headers["Authorization"], second.headers["Authorization"]
        secret = first.post("/sign-in", data={"token": STATIC["token"]}).cookies["febris-session"]
        cookie = {"Cookie": f"febris-session={secret}"}
        assert second.get("/openapi.json", headers=cookie).status_code == 200

        second.post("/sign-in/out", headers=cookie)

        assert first.get("/openapi.json", headers=cookie).status_code == 401
