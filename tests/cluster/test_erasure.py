"""An erasure on Kafka and Redis, where the log cannot be rewritten."""

import time

import pytest
import redis

from febris.cli.erase import run
from febris.demo import records
from tests.cluster.deployment import Deployment
from tests.cluster.redis_servers import contents
from tests.support.erasure import NUMBER, OLD_NUMBER, SECRETS, send_everyone
from tests.support.servers import eventually, febris
from tests.support.stories import adult_at_high_risk

pytestmark = pytest.mark.cluster


def snapshot(client, prefix):
    return {key: client.dump(key) for key in client.scan_iter(f"{prefix}:*")}


def put_back(client, prefix, dumped):
    with client.pipeline() as pipeline:
        pipeline.delete(*client.scan_iter(f"{prefix}:*"))
        for key, value in dumped.items():
            pipeline.restore(key, 0, value, replace=True)
        pipeline.execute()


def left_in_redis(client, prefix):
    systems = "urn:example:mrn", "urn:febris:record-number"
    names = [f"Patient?identifier={system}|{number}" for system in systems for number in (NUMBER, OLD_NUMBER)]
    stored = contents(client, prefix, ["Patient/gone", "Patient/former", *names])
    return {secret for secret in (*SECRETS, "Patient/gone") if any(secret in each for each in stored)}


def test_nothing_comes_back_from_kafka_or_an_older_redis(backends, tmp_path):
    now, home = time.time(), tmp_path / "home"
    with Deployment(backends, home) as cluster, redis.Redis.from_url(cluster.settings.redis) as client:
        prefix = cluster.settings.prefix
        cluster.add("ingest", "scoring", "publish")
        ingest, publish = cluster["ingest"].client, cluster["publish"]
        ingest.post("/fhir", json=records.bundle([*adult_at_high_risk("gone", now), *adult_at_high_risk("kept", now)]))
        (before,) = eventually(lambda: publish.assessments("gone"))
        cluster.settle()
        older = snapshot(client, prefix)
        send_everyone(ingest, now)
        cluster.settle()
        assert NUMBER in left_in_redis(client, prefix)
        cluster["scoring"].kill()

        run(cluster.settings, "Patient/gone", confirmed=True)

        def check():
            cluster.settle()
            assert not left_in_redis(client, prefix)
            assert len(publish.assessments("kept")) == 1
            assert publish.client.get(f"/fhir/RiskAssessment/{before['id']}").status_code == 404

        assert not left_in_redis(client, prefix)
        cluster["scoring"].start()
        assert febris(home, "replay", **cluster.variables).returncode == 0
        check()
        assert "furlong" not in febris(home, "unmapped", **cluster.variables).stdout
        for earlier in (older, {}):
            put_back(client, prefix, earlier)
            assert publish.client.get(f"/fhir/RiskAssessment/{before['id']}").status_code in (404, 503)
            check()

        ingest.post("/fhir", json=records.bundle(adult_at_high_risk("gone", now)))
        assert eventually(lambda: publish.assessments("gone"))[0]["meta"]["versionId"] == "1"
        assert NUMBER not in left_in_redis(client, prefix)
