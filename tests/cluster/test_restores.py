"""An older Redis, an older Kafka, and a backup of a cluster."""

import time
from contextlib import closing

import pytest

from febris.cli import storage
from febris.demo import records
from febris.maintenance.backups import write_backup
from febris.services.ingest.losses import losses_in_words
from febris.shared.chart.time import HOUR
from febris.shared.config.settings import load_settings
from febris.shared.errors import FebrisError
from febris.shared.runtime.kafka_feed import KafkaFeed
from febris.shared.runtime.stage import Stage
from febris.shared.storage.kafka_log import KafkaLog, LogGapError
from febris.shared.storage.ports import Entry, Message, Position, Topic
from febris.shared.storage.redis_state import RedisState
from febris.wiring import machine
from febris.wiring.platforms import OneMachine
from tests.cluster.deployment import Deployment
from tests.support.disasters import SEEDS, Run
from tests.support.servers import eventually, febris, verdict
from tests.support.stories import adult_at_high_risk

pytestmark = pytest.mark.cluster


class RunOnRedis(Run):
    """The state is in real Redis. A SQLite log whose facts are never trimmed stands for Kafka, to keep it quick."""

    def __init__(self, folder, seed, monkeypatch, client, prefix):
        self.client, self.prefix = client, prefix
        monkeypatch.setattr(OneMachine, "state", lambda _, scope: RedisState(client, prefix, scope))
        monkeypatch.setattr(machine, "recover", lambda *_: None)
        monkeypatch.setattr(machine, "replay", lambda *_: None)
        super().__init__(folder, seed, monkeypatch)

    def trim(self):
        pass

    def keys(self):
        return list(self.client.scan_iter(f"{self.prefix}:*", count=10_000))

    def copy_redis(self):
        self.copies.append({key: self.client.dump(key) for key in self.keys()})

    def put_redis_back(self):
        """It happens under the running stages. Each is fenced, and then given its partition again, as by its group."""
        self.client.delete(*self.keys())
        for key, value in self.random.choice([*self.copies, {}]).items():
            self.client.restore(key, 0, value)
        for consumer in self.served.machine.consumers.values():
            consumer.step()
            if not consumer.stage.claims:
                consumer.stage.assign([0])


@pytest.mark.parametrize("seed", SEEDS)
def test_an_older_redis_ends_as_an_undisturbed_run(tmp_path, monkeypatch, redis_client, cluster_settings, seed):
    undisturbed = Run(tmp_path / "calm", 0, monkeypatch).play([])
    run = RunOnRedis(tmp_path, seed, monkeypatch, redis_client, cluster_settings.prefix)

    assert run.play([run.restart, run.step_the_clock, *[run.copy_redis, run.put_redis_back] * 2]) == undisturbed


class Idle:
    def forget(self):
        pass


def test_an_older_kafka_that_has_grown_past_the_state_is_refused(kafka_log, redis_state):
    kafka_log.append([Message(Topic.FACTS, "a", b"since the restore")] * 3)
    read_before = Position(2, checksum=Entry(1, "a", b"lost in the restore").checksum)
    redis_state.commit(redis_state.claim(kafka_log.partition_of("a")), [], {}, read_before)

    with closing(KafkaFeed(kafka_log, Topic.FACTS, "test")) as feed:
        stage = Stage(Topic.FACTS, feed, redis_state, Idle(), time.time)
        with pytest.raises(LogGapError, match="Kafka holds other messages there"):
            eventually(lambda: feed.turn(stage, lambda: 0), 30)


def test_a_backup_of_a_running_cluster_is_restored_under_a_new_prefix(backends, tmp_path):
    names, backup = [f"adult{number}" for number in range(12)], tmp_path / "backup.zip"
    with Deployment(backends, tmp_path / "first") as first:
        first.add("ingest", "risk", "publish")
        for name in names:
            first["ingest"].client.post("/fhir", json=records.bundle(adult_at_high_risk(name, time.time())))
        first.settle()
        before = [first["publish"].assessments(name) for name in names]
        assert febris(first.home, "backup", backup, **first.variables).returncode == 0
    refused = febris(tmp_path, "restore", backup, **first.variables | {"FEBRIS_HOME": str(tmp_path / "empty")})

    with Deployment(backends, tmp_path / "second") as second:
        assert febris(second.home, "restore", backup, **second.variables).returncode == 0
        assert "A backup was restored" in febris(second.home, "gaps", **second.variables).stdout
        assert febris(second.home, "gaps", "--resent", **second.variables).returncode == 0
        second.add("risk", "publish").settle()

        assert [second["publish"].assessments(name) for name in names] == before
    assert ({verdict(found) for (found,) in before}, "holds data" in refused.stderr) == ({"high-risk"}, True)


def test_services_with_another_home_refuse_a_restore_until_it_has_finished(backends, kafka_log, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    backup = tmp_path / "backup.zip"
    write_backup(backup, tmp_path / "old", kafka_log, time.time() - HOUR, is_of_cluster=True)
    finished, interrupted = (load_settings(backends.namespace(tmp_path / name)) for name in ("finished", "interrupted"))
    storage.restore(finished, backup)
    monkeypatch.setattr(storage, "replay", interrupt)
    with pytest.raises(KeyboardInterrupt):
        storage.restore(interrupted, backup)

    with closing(KafkaLog(finished)) as log:
        assert "A backup was restored" in losses_in_words(log)[0]
    with pytest.raises(FebrisError, match=r"has not finished.*FEBRIS_PREFIX"):
        KafkaLog(interrupted)
