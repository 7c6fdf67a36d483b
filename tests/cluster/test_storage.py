"""What is particular to Kafka and Redis, beyond the contract that all storage keeps."""

import time
from contextlib import closing

import pytest
from msgspec.structs import replace
from prometheus_client import REGISTRY

from febris.shared.errors import FebrisError
from febris.shared.runtime.kafka_feed import KafkaFeed
from febris.shared.runtime.stage import Stage
from febris.shared.storage.kafka_log import LogGapError
from febris.shared.storage.ports import FencedError, Message, Position, Topic
from tests.cluster.redis_servers import connect_redis
from tests.support.needs import own
from tests.support.servers import eventually

pytestmark = pytest.mark.cluster


class Collector:
    def __init__(self):
        self.values = []

    def handle(self, entries, work):
        self.values += [entry.value for entry in entries]

    def forget(self):
        pass


class Member:
    def __init__(self, log, state):
        self.feed, self.seen = KafkaFeed(log, Topic.FACTS, "test"), Collector()
        self.stage = Stage(Topic.FACTS, self.feed, state, self.seen, time.time)

    def until(self, *values):
        return eventually(
            lambda: self.feed.turn(self.stage, self.stage.step) >= 0 and self.seen.values == list(values), 30
        )


@pytest.fixture
def member(kafka_log, redis_state):
    joined = Member(kafka_log, redis_state)
    yield joined
    joined.feed.close()


def send(log, *values):
    log.append([Message(Topic.FACTS, "a", value) for value in values])


def test_a_consumer_resumes_from_the_offset_in_the_state(kafka_log, member):
    send(kafka_log, b"1", b"2")
    member.until(b"1", b"2")
    member.feed.close()
    send(kafka_log, b"3")

    assert member.until(b"1", b"2", b"3")


def test_a_stalled_consumer_is_noticed_and_rebuilt(kafka_log, member, monkeypatch):
    monkeypatch.setattr("febris.shared.runtime.kafka_feed.STALL_SECONDS", 2)
    send(kafka_log, b"1")
    member.until(b"1")
    monkeypatch.setattr(member.feed.follower, "fetch", lambda _: {})

    send(kafka_log, b"2")

    assert member.until(b"1", b"2")
    assert REGISTRY.get_sample_value("febris_consumer_rebuilds_total", {"stage": "test", "reason": "stalled"}) == 1


def test_a_log_that_has_lost_its_start_is_not_read_as_if_whole(backends, kafka_log, member):
    send(kafka_log, b"1", b"2")
    with closing(backends.admin()) as admin:
        admin.delete_records({kafka_log.topic_partition(Topic.FACTS, kafka_log.partition_of("a")): 1})
    for _ in range(2):
        with pytest.raises(LogGapError, match="Kafka holds 1 to 2"):
            member.until(b"2")

    kafka_log.settings = replace(kafka_log.settings, accept_log_gap=True)

    assert member.until(b"2")


def test_redis_coming_back_from_an_earlier_moment_fences_the_present_owner(redis_state, redis_client, cluster_settings):
    claim, fences = redis_state.claim(0), f"{cluster_settings.prefix}:2:test:fences"
    earlier = redis_client.hgetall(fences)
    redis_state.commit(claim, [], {}, Position(5))

    redis_client.hset(fences, mapping=earlier)

    with pytest.raises(FencedError):
        redis_state.commit(claim, [], {}, Position(6))


def test_a_redis_that_may_evict_charts_is_refused(backends, redis_client, cluster_settings):
    own(backends.redis)
    redis_client.config_set("maxmemory", "1gb", "maxmemory-policy", "allkeys-lru")
    try:
        with pytest.raises(FebrisError, match="noeviction"):
            connect_redis(cluster_settings.redis, cluster_settings.prefix)
    finally:
        redis_client.config_set("maxmemory", "0", "maxmemory-policy", "noeviction")
