"""Runs release 0.1.0 on real Kafka and Redis, and stores all that it wrote: `python -m tests.cluster.write_release`.

It leaves the cluster as an operator might: `sbi` has never run, `meningitis` and `publish` were stopped early, a scan
waits for the PACS, the EHR has refused a write, and the last input has been read by nobody.
"""

import io
import lzma
import os
import subprocess
import tarfile
import tempfile
import time
from contextlib import chdir, closing
from pathlib import Path

import msgspec
import redis

from febris.demo import records
from febris.shared.chart.time import DAY, HOUR
from febris.shared.storage.kafka_log import KafkaLog
from febris.shared.storage.ports import Topic, scan
from tests.cluster.deployment import Backends, Deployment
from tests.cluster.releases import FILE, Hospital, Release, histories
from tests.support.clocks import SettableClock
from tests.support.hooks import cards, feedback
from tests.support.load import home_with_a_live_network
from tests.support.scans import imaging_study
from tests.support.scans import scan as dmsa_scan
from tests.support.stories import adult_at_high_risk, child_with_viral_meningitis, febrile_child

COMMIT = "3d4da9c"
MODELS = "bn", "imaging", "risk", "meningitis"


def stop(cluster, *names):
    for name in names:
        replica = cluster.replicas[name].pop()
        replica.process.terminate()
        replica.process.wait()


def play(cluster, clock):
    """Return the history of each assessment as `publish` last gave it, and the link on a card."""

    def send(*resources):
        cluster["ingest"].client.post("/fhir", json=records.bundle(list(resources))).raise_for_status()
        cluster.settle()

    now = time.time()
    clock.set_ahead(-400 * DAY)
    cluster.add("ingest", *MODELS, "publish")
    send(*febrile_child("frozen", now - 400 * DAY))
    stop(cluster, "ingest", *MODELS, "publish")
    clock.set_ahead(0)
    cluster.add("ingest", *MODELS, "publish").settle()

    *infant, pyuria = febrile_child("infant", now, nitrite="negative", urine_wbc=150)
    send(*infant, *child_with_viral_meningitis("viral", now), *adult_at_high_risk("adult", now))
    send(pyuria)
    for name in ("refused", "deleted-unsent", "deleted-unread"):
        send(*adult_at_high_risk(name, now))
    send(*febrile_child("overridden", now, nitrite="positive", urine_wbc=150, crp="illegible"))
    feedback(cluster["publish"], cards(cluster["publish"], "overridden")[0])
    link = cards(cluster["publish"], "infant")[0]["links"][0]["url"].removeprefix(cluster["publish"].url)
    study = imaging_study(dmsa_scan("scanned", 30, now - HOUR), "scanned", now - HOUR)
    send(*records.child_after_a_uti("scanned", 4, now), study)
    stop(cluster, "imaging", "meningitis")
    send(*child_with_viral_meningitis("unscored", now))
    found = histories(cluster["publish"], "frozen", "infant", "viral", "adult")
    stop(cluster, "publish")
    cluster["ingest"].client.delete("/fhir/Patient/deleted-unsent").raise_for_status()
    send(*adult_at_high_risk("unsent", now))
    stop(cluster, "bn", "risk")
    cluster["ingest"].client.delete("/fhir/Patient/deleted-unread").raise_for_status()
    send(*adult_at_high_risk("unread", now))
    return found, link


def value_of(client, key):
    readers = {
        b"string": client.get,
        b"hash": client.hgetall,
        b"set": lambda name: sorted(client.smembers(name)),
        b"zset": lambda name: dict(client.zrange(name, 0, -1, withscores=True)),
    }
    return (kind := client.type(key)).decode(), readers[kind](key)


def write(folder):
    source = subprocess.run(["git", "archive", COMMIT], capture_output=True, check=True).stdout
    with tarfile.open(fileobj=io.BytesIO(source)) as archive:
        archive.extractall(folder / "source", filter="data")
    clock, home = SettableClock(folder / "clock"), home_with_a_live_network(folder)
    path = os.pathsep.join([str(folder / "clock"), str(folder / "source")])
    with (
        Backends(folder) as backends,
        Hospital(refuses="refused") as ehr,
        Deployment(backends.start(), home, PYTHONPATH=path, **ehr.variables) as cluster,
    ):
        with chdir(folder / "source"):
            found, link = play(cluster, clock)
        prefix = f"{cluster.settings.prefix}:"
        with closing(KafkaLog(cluster.settings)) as log, redis.Redis.from_url(cluster.settings.redis) as client:
            messages = [(topic, entry.key, entry.value) for topic in Topic for entry in scan(log, topic)]
            keys = {key.decode().removeprefix(prefix): value_of(client, key) for key in client.scan_iter(f"{prefix}*")}
    release = Release(time.time(), messages, keys, found, link, ehr.written)
    FILE.write_bytes(lzma.compress(msgspec.msgpack.encode(release)))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        write(Path(name))
