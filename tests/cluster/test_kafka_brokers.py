"""Three brokers, of which one is killed."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from itertools import count

import pytest
from kafka import KafkaAdminClient
from msgspec.structs import replace

from febris.shared.storage.kafka_log import KafkaLog
from febris.shared.storage.kafka_setup import topic_name
from febris.shared.storage.ports import Message, StorageError, Topic, scan
from tests.cluster.brokers import addresses_of, kafka_brokers
from tests.cluster.deployment import Deployment
from tests.support.load import assert_nothing_lost_or_doubled, home_with_a_live_network, under_load
from tests.support.servers import eventually, medplum

pytestmark = pytest.mark.cluster


@pytest.fixture(scope="module")
def brokers(tmp_path_factory):
    with kafka_brokers(tmp_path_factory.mktemp("three") / "kafka", count=3) as started:
        yield started


def admin_of(brokers):
    return closing(KafkaAdminClient(bootstrap_servers=addresses_of(brokers).split(",")))


def partitions_of_facts(brokers, settings):
    with admin_of(brokers) as admin:
        return admin.describe_topics([topic_name(settings, Topic.FACTS)])[0]["partitions"]


def bring_back(broker, brokers, settings):
    broker.start()
    eventually(lambda: all(len(each["isr_nodes"]) == 3 for each in partitions_of_facts(brokers, settings)))


def test_what_was_acknowledged_is_stored_in_order_when_a_leader_is_killed(brokers, cluster_settings):
    settings, acknowledged, stop = replace(cluster_settings, kafka=addresses_of(brokers)), [], threading.Event()

    def write(log):
        for number in count():
            with suppress(StorageError):
                log.append([Message(Topic.FACTS, "a", b"%d" % number)])
                acknowledged.append(number)
            if stop.is_set():
                return

    with closing(KafkaLog(settings)) as log, ThreadPoolExecutor(1) as thread:
        (written,) = (
            each for each in partitions_of_facts(brokers, settings) if each["partition_index"] == log.partition_of("a")
        )
        leader, writing = brokers[written["leader_id"]], thread.submit(write, log)
        try:
            eventually(lambda: len(acknowledged) > 50)
            leader.kill()
            before = len(acknowledged)
            eventually(lambda: len(acknowledged) > before + 50)
        finally:
            stop.set()
        writing.result()

    with closing(KafkaLog(settings)) as log:  # A service must be able to start while a broker is down.
        stored = [int(entry.value) for entry in scan(log, Topic.FACTS)]
    bring_back(leader, brokers, settings)
    assert len(written["replica_nodes"]) == 3
    assert stored == sorted(set(stored))
    assert set(acknowledged) <= set(stored)


def test_the_services_go_on_without_the_broker_that_coordinates_their_groups(backends, brokers, tmp_path):
    home = home_with_a_live_network(tmp_path)
    with (
        medplum() as ehr,
        Deployment(backends, home, FEBRIS_EHR_URL=ehr.url, FEBRIS_KAFKA=addresses_of(brokers)) as cluster,
    ):
        cluster.add("ingest", "scoring", "publish")
        with admin_of(brokers) as admin:
            (offsets,) = admin.describe_topics(["__consumer_offsets"])[0]["partitions"]

        with under_load(cluster["ingest"].url, "three-") as acknowledged:
            eventually(lambda: len(acknowledged) > 1)
            brokers[offsets["leader_id"]].kill()
        cluster.settle()

        assert_nothing_lost_or_doubled(acknowledged, cluster["publish"], ehr)
    bring_back(brokers[offsets["leader_id"]], brokers, cluster.settings)
