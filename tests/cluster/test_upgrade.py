"""A Redis and topics that release 0.1.0 wrote open whole. `write_release.py` tells the story that they hold."""

import time
from contextlib import closing
from itertools import count

import pytest
import redis
from kafka import OffsetAndMetadata

from febris.maintenance.upgrade import old_groups
from febris.maintenance.upgrade.format_1 import MODEL_SCOPES, OTHER_SCOPES, OldScope
from febris.maintenance.upgrade.upgrading import Upgrade
from febris.services.ingest.losses import known_losses
from febris.shared.errors import FebrisError
from febris.shared.storage.kafka_log import KafkaLog
from febris.shared.storage.ports import StorageError, Topic
from febris.shared.storage.redis_server import open_redis
from febris.shared.storage.redis_state import RedisState
from tests.cluster.deployment import Deployment
from tests.cluster.redis_servers import Servers, contents
from tests.cluster.releases import Hospital, Release, histories
from tests.support.clocks import SettableClock
from tests.support.hooks import cards
from tests.support.load import home_with_a_live_network
from tests.support.servers import eventually, febris, verdict

pytestmark = pytest.mark.cluster

RELEASE = Release.stored()
STILL_OWED = [
    ("deleted-unread", "insufficient-data", "entered-in-error"),
    ("deleted-unsent", "insufficient-data", "entered-in-error"),
    ("refused", "high-risk", "final"),
    ("unread", "high-risk", "final"),
    ("unscored", "viral", "final"),
    ("unsent", "high-risk", "final"),
    ("viral", "viral", "amended"),  # It gains the Bacterial Meningitis Score, which the release did not send.
]


class Upgraded(Deployment):
    """Today's services on the release's topics, at the moment when it stopped. A test fills Redis and starts them."""

    def __init__(self, backends, folder, **variables):
        clock, self.hospital = SettableClock(folder / "clock"), Hospital()
        clock.set_ahead(RELEASE.time - time.time())
        variables |= clock.variables | self.hospital.variables
        super().__init__(backends, home_with_a_live_network(folder), **variables)
        self.push(self.hospital)
        self.log = self.enter_context(closing(KafkaLog(self.settings)))
        RELEASE.fill_kafka(self.log)

    def fill_redis(self):
        with open_redis(self.settings.redis) as client:
            RELEASE.fill_redis(client, self.settings.prefix)

    def status(self, name):
        return self[name].client.get("/status").json()

    def verdicts(self, patient):
        return [verdict(each) for each in self["publish"].assessments(patient)]

    def assert_whole(self, *, was_rebuilt=False):
        eventually(lambda: len(self.hospital.written) >= len(STILL_OWED) and self.hospital.pacs_requests)
        self.settle()
        publish = self["publish"]
        written = sorted(self.hospital.written)
        if was_rebuilt:  # The log says that a write began, but not that it was refused, so the next may amend it.
            written = [(*each[:2], "final") if each[0] == "refused" else each for each in written]
        assert written == STILL_OWED
        for patient, versions in histories(publish, *RELEASE.histories).items():
            before = RELEASE.histories[patient]
            assert versions[: len(before)] == before
            assert {version[2] for version in versions[len(before) - 1 :]} == {before[-1][2]}
        (overridden,) = publish.assessments("overridden")
        assert "Seen &lt;b&gt;already" in publish.client.get(f"/assessments/{overridden['id']}").text
        assert len(cards(publish, "infant")) == 1
        assert "C-reactive" in publish.client.get("/feed").text
        assert (self.status("publish")["write_back"]["rejected"], self.status("scans")["scans_unread"]) == (0, 1)
        assert self.status("scoring")["replay_owed"] is None


def trim(backends, log, topic, below):
    with closing(backends.admin()) as admin:
        admin.delete_records({log.topic_partition(topic, partition): offset for partition, offset in below.items()})


def old_keys(client, prefix):
    names = (name.decode().split(":") for name in client.scan_iter(f"{prefix}:*"))
    return {name[2] for name in names if name[1] in (*MODEL_SCOPES, *OTHER_SCOPES)}


def test_one_of_several_replicas_upgrades_a_redis_whose_facts_kafka_has_dropped(backends, tmp_path):
    with Upgraded(backends, tmp_path) as cluster, open_redis(cluster.settings.redis) as client:
        cluster.fill_redis()
        read_by_bn = OldScope(client, cluster.settings.prefix, "bn").positions()
        trim(backends, cluster.log, Topic.FACTS, {partition: each.offset for partition, each in read_by_bn.items()})

        cluster.add("ingest", "scoring", "scoring", "scans publish").assert_whole()

        logs = "".join(each.log_path.read_text() for each in (*cluster.replicas["scoring"], cluster["publish"]))
        assert (logs.count("is being upgraded"), logs.count("is being replayed")) == (1, 1)
        assert cluster["publish"].client.get(RELEASE.link).is_success
        assert old_keys(client, cluster.settings.prefix) == {"fences"}

        cluster["ingest"].client.delete("/fhir/Observation/overridden-nitrite").raise_for_status()
        cluster.settle()
        assert [each[0] for each in cluster.hospital.written[len(STILL_OWED) :]] == ["overridden"]


def test_a_redis_for_each_service_becomes_one_spread_state_that_outlasts_the_loss_of_a_server(backends, tmp_path):
    with Servers(tmp_path, 3) as servers, Upgraded(backends, tmp_path, FEBRIS_REDIS=servers.url) as cluster:
        of_services = [("bn", "imaging", "scans"), ("risk", "meningitis"), ("ledger", "write-back", "feed", "kept")]
        for client, scopes in zip(servers.clients, of_services, strict=True):
            RELEASE.fill_redis(client, cluster.settings.prefix, {"format", *scopes}.__contains__)

        cluster.add("ingest scoring scans publish").assert_whole()
        assert cluster["publish"].client.get(RELEASE.link).is_success

        servers.lose(2)
        cluster.assert_whole()


def test_the_topics_alone_are_enough(backends, tmp_path):
    with Upgraded(backends, tmp_path) as cluster:
        cluster.add("ingest scoring scans publish").assert_whole(was_rebuilt=True)


def test_where_nothing_can_fill_the_charts_no_verdict_reassures_until_the_records_are_resent(backends, tmp_path):
    with Upgraded(backends, tmp_path) as cluster, open_redis(cluster.settings.redis) as client:
        cluster.fill_redis()
        read_by_bn = OldScope(client, cluster.settings.prefix, "bn").positions()
        trim(backends, cluster.log, Topic.FACTS, {partition: each.offset for partition, each in read_by_bn.items()})
        trim(backends, cluster.log, Topic.INPUT, {0: 1})

        cluster.add("ingest scoring publish").settle()

        assert "passed its retention" in cluster.status("scoring")["replay_owed"]
        assert "febris_replay_owed 1.0" in cluster["scoring"].client.get("/metrics").text
        assert (cluster.verdicts("infant"), cluster.verdicts("adult")) == (["likely"], ["high-risk"])
        assert "viral" not in cluster.verdicts("viral")

        assert "Before the upgrade" in febris(cluster.home, "replay", **cluster.variables).stdout
        eventually(lambda: cluster.status("scoring")["replay_owed"] is None)
        cluster.settle()
        assert "viral" not in cluster.verdicts("viral")


@pytest.fixture
def server(cluster_settings, kafka_log):
    """Return a client of a Redis that holds the release's keys, beside its topics."""
    RELEASE.fill_kafka(kafka_log)
    with open_redis(cluster_settings.redis) as client:
        RELEASE.fill_redis(client, cluster_settings.prefix)
        yield client


def test_with_trimmed_input_all_the_facts_are_read_again(backends, server, kafka_log):
    trim(backends, kafka_log, Topic.INPUT, {0: 1})

    Upgrade([server], kafka_log).run_if_due()

    prefix = kafka_log.settings.prefix
    assert {each.offset for each in RedisState(server, prefix, "scoring").positions().values()} == {0}
    assert not list(known_losses(kafka_log))


def test_each_row_goes_to_the_server_of_the_partition_that_wrote_it(kafka_log, tmp_path):
    prefix = kafka_log.settings.prefix
    RELEASE.fill_kafka(kafka_log)
    with Servers(tmp_path, 2) as servers:
        RELEASE.fill_redis(servers.clients[0], prefix)
        Upgrade(servers.clients, kafka_log).run_if_due()

        for name in ("infant", "viral", "adult", "refused", "overridden", "scanned"):
            home = kafka_log.partition_of(f"Patient/{name}") % 2
            key = f"Patient/{name}"
            (assessment,) = RedisState(servers.clients[home], prefix, "ledger").read("subjects", [key])[key]
            own, other = (contents(servers.clients[index], prefix, [key, assessment]) for index in (home, 1 - home))
            assert any(row.startswith(f"('current', '{assessment}'") for row in own)
            assert not [row for row in other if f"/{name}" in row or assessment in row]


class KilledError(BaseException):
    pass


def test_an_upgrade_that_is_killed_again_and_again_ends_as_one_that_is_not(server, kafka_log, monkeypatch):
    prefix, upgrade = kafka_log.settings.prefix, Upgrade([server], kafka_log)

    def stored():
        return sorted(row for row in contents(server, prefix) if ":fences" not in row and ":commits" not in row)

    upgrade.run_if_due()
    undisturbed = stored()
    server.delete(*server.scan_iter(f"{prefix}:*"))
    RELEASE.fill_redis(server, prefix)

    def dying(real):
        def call(*arguments):
            real(*arguments)
            if next(writes) == kills * 3:
                raise KilledError

        return call

    monkeypatch.setattr(RedisState, "commit", dying(RedisState.commit))
    monkeypatch.setattr(OldScope, "delete", dying(OldScope.delete))
    kills = 0
    while True:
        writes = count()
        try:
            upgrade.run_if_due()
            break
        except KilledError:
            kills += 1
            with pytest.raises(StorageError, match="yet to be upgraded"):
                upgrade.require_done()

    assert (set(stored()) ^ set(undisturbed), kills > 10) == (set(), True)


def test_a_server_that_was_forgotten_cannot_be_added_after_the_upgrade(kafka_log, tmp_path):
    with Servers(tmp_path, 2) as servers:
        for client in servers.clients:
            RELEASE.fill_redis(client, kafka_log.settings.prefix)
        Upgrade(servers.clients[:1], kafka_log).run_if_due()

        with pytest.raises(FebrisError, match="as server 1 of 2, but it holds the state of server 1 of 1"):
            Upgrade(servers.clients, kafka_log).run_if_due()

        Upgrade(servers.clients[:1], kafka_log).require_done()


def test_the_lock_of_a_process_that_died_lapses(server, kafka_log):
    server.set(f"{kafka_log.settings.prefix}:upgrade:lock", "dead", px=500)

    Upgrade([server], kafka_log).run_if_due()

    assert old_keys(server, kafka_log.settings.prefix) == {"fences"}


def test_a_redis_that_was_emptied_under_the_release_is_upgraded_though_it_has_no_number(server, kafka_log):
    server.delete(f"{kafka_log.settings.prefix}:format")

    Upgrade([server], kafka_log).run_if_due()

    assert RedisState(server, kafka_log.settings.prefix, "scoring").count("standing") > 10


def test_an_old_replica_that_wakes_after_the_upgrade_can_claim_nothing(server, kafka_log):
    Upgrade([server], kafka_log).run_if_due()

    with pytest.raises(redis.ResponseError, match="WRONGTYPE"):
        server.hset(f"{kafka_log.settings.prefix}:bn:fences", "0", "1:0")  # This is how release 0.1.0 claims.


def old_replica(log, scope):
    """Return a member of an old service's group, which has reported an offset as those did."""
    consumer, source = log.consumer(group_id=f"{log.settings.prefix}.{scope}"), log.topic_partition(Topic.FACTS, 0)
    consumer.subscribe([source.topic])
    eventually(lambda: consumer.poll(1000) is not None and consumer.assignment())
    consumer.commit({source: OffsetAndMetadata(0, "", -1)})
    return closing(consumer)


@pytest.mark.parametrize("redis_is", ["the old one", "a new one"])
def test_nothing_is_changed_while_an_old_replica_runs(server, kafka_log, monkeypatch, redis_is):
    prefix, upgrade = kafka_log.settings.prefix, Upgrade([server], kafka_log)
    monkeypatch.setattr(old_groups, "SECONDS_TO_LEAVE", 0)
    if redis_is == "a new one":
        server.delete(*server.scan_iter(f"{prefix}:*"))
    before = set(server.scan_iter(f"{prefix}:*"))

    with old_replica(kafka_log, "risk"), pytest.raises(FebrisError, match=f"still runs.* {prefix}.risk. Stop"):
        upgrade.run_if_due()

    assert set(server.scan_iter(f"{prefix}:*")) == before
    assert server.get(f"{prefix}:format") == (b"1" if before else None)
    upgrade.run_if_due()
    upgrade.require_done()


def test_a_service_whose_redis_is_not_named_stops_the_upgrade(backends, server, kafka_log):
    prefix, upgrade = kafka_log.settings.prefix, Upgrade([server], kafka_log)
    with old_replica(kafka_log, "sbi"):
        pass

    with pytest.raises(FebrisError, match=f"no server with the state of the consumer groups {prefix}.sbi"):
        upgrade.run_if_due()

    with closing(backends.admin()) as admin:
        admin.delete_groups([f"{prefix}.sbi"])
    upgrade.run_if_due()
    upgrade.require_done()
