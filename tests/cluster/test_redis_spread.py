"""One state on several Redis servers."""

import random
import time

import pytest

from febris.shared.errors import FebrisError
from febris.shared.runtime.stage import Stage
from febris.shared.storage.ports import FencedError, Message, Position, StorageError, Topic, is_rebuilding
from febris.shared.storage.redis_address import server_urls
from febris.shared.storage.redis_setup import require_usable
from febris.shared.storage.redis_state import RedisState
from tests.support.fakes import FakeLog, FakeState

pytestmark = pytest.mark.cluster


def test_partitions_that_write_over_each_other_read_as_on_one_server(spread_state):
    rng, model, keys = random.Random(0), FakeState(), ["a", "b", "large"]
    claims = {each: [each.claim(partition) for partition in range(6)] for each in (spread_state, model)}
    for _ in range(200):
        rows = [
            ("t", key, str(rng.randrange(90 if key == "large" else 3)), rng.choice([None, b"", rng.randbytes(4)]))
            for key in rng.choices(keys, k=rng.randrange(6))
        ]
        partition = rng.randrange(6)
        for each, own in claims.items():
            each.commit(own[partition], rows, {}, None)

        assert spread_state.read("t", keys) == model.read("t", keys)
        assert set(spread_state.keys("t")) == set(model.keys("t"))


def test_each_server_holds_its_share_of_the_partitions(three_servers, spread_state):
    for partition in range(12):
        spread_state.commit(spread_state.claim(partition), [("t", str(partition), "", b"v")], {"k": 1.0}, Position())

    assert [RedisState(client, "p", "test").count("t") for client in three_servers.clients] == [4, 4, 4]
    assert (spread_state.count("t"), spread_state.count_due(range(12), 2.0)) == (12, 12)


def test_what_replaces_another_partitions_field_outlasts_the_writers_server(three_servers, spread_state):
    owner, pruner = spread_state.claim(0), spread_state.claim(1)
    spread_state.commit(owner, [("held", "merged", "old list", b"1 2")], {}, None)
    spread_state.commit(pruner, [("held", "merged", "old list", None), ("held", "merged", "new list", b"2")], {}, None)

    three_servers.lose(1)

    assert spread_state.read("held", ["merged"]) == {"merged": {"new list": b"2"}}


def test_the_next_owner_finishes_a_commit_that_did_not_reach_every_server(three_servers, spread_state):
    owner, pruner = spread_state.claim(0), spread_state.claim(1)
    spread_state.commit(owner, [("t", "k", "f", b"secret")], {}, None)
    three_servers.clients[0].config_set("maxmemory", 1)
    with pytest.raises(StorageError, match="out of memory"):
        spread_state.commit(pruner, [("t", "k", "f", None)], {}, Position(1))
    three_servers.clients[0].config_set("maxmemory", 0)

    with pytest.raises(FencedError):
        spread_state.commit(pruner, [], {}, Position(2))
    three_servers.state().claim(1)

    assert (spread_state.read("t", ["k"]), spread_state.positions()) == ({}, {1: Position(1)})
    assert not any("unsent" in each for each in three_servers.contents("p"))


def test_a_former_owner_changes_no_other_server(three_servers, spread_state):
    owner, former = spread_state.claim(0), spread_state.claim(1)
    spread_state.commit(owner, [("t", "k", "f", b"kept")], {}, None)
    three_servers.state().claim(1)

    with pytest.raises(FencedError):
        spread_state.commit(former, [("t", "k", "f", None)], {}, None)
    assert spread_state.read("t", ["k"]) == {"k": {"f": b"kept"}}


class Counter:
    """It stores each entry, and notes whether its stage would have let it publish."""

    def __init__(self):
        self.may_publish = []

    def handle(self, entries, work):
        work.rows += [("t", entry.key, str(entry.offset), entry.value) for entry in entries]
        self.may_publish.append(not work.rebuilding)

    def forget(self):
        pass


def replicas_of(servers, log):
    """Return a stage for each partition, as in a process of its own."""
    stages = [Stage(Topic.FACTS, log, servers.state(), Counter(), time.time) for _ in log.partitions()]
    for partition, stage in enumerate(stages):
        stage.assign([partition])
    return stages


@pytest.mark.parametrize("comes_back", ["empty", "older"])
@pytest.mark.parametrize("is_restarted", [False, True])
def test_nothing_is_published_until_a_server_has_regained_what_it_lost(three_servers, comes_back, is_restarted):
    log = FakeLog(partitions=3)
    keys = list({log.partition_of(key): key for key in map(str, range(50))}.values())
    stages = replicas_of(three_servers, log)

    def send_and_step(*order):
        log.append([Message(Topic.FACTS, key, b"v") for key in keys])
        for partition in order:
            for _ in range(2):
                if not stages[partition].claims:
                    stages[partition].assign([partition])
                stages[partition].step()

    send_and_step(1, 0, 2)
    if comes_back == "older":
        three_servers.back_up(1)
    send_and_step(1, 0, 2)
    three_servers.lose(1)
    if is_restarted:
        stages = replicas_of(three_servers, log)
    (said := stages[0].handler.may_publish).clear()

    send_and_step(0)
    assert (said[-1], is_rebuilding(three_servers.state().positions(), range(3))) == (False, True)

    send_and_step(1, 2, 0)
    assert said[-1]
    assert [len(fields) for fields in three_servers.state().read("t", keys).values()] == [4, 4, 4]


@pytest.mark.parametrize("changed", [[1, 0], [0], [0, 1, 2], [2, 0], [0, 0]])
def test_a_changed_list_of_servers_is_refused_and_marks_none(three_servers, changed):
    clients = three_servers.clients
    require_usable(clients[:2], "p")

    with pytest.raises(FebrisError, match="Put the list back"):
        require_usable([clients[index] for index in changed], "p")
    assert clients[2].keys() == []


def test_servers_that_change_places_under_a_running_stage_are_refused(three_servers, spread_state):
    claim = spread_state.claim(0)
    first, second = (client.connection_pool for client in three_servers.clients[:2])
    three_servers.clients[0].connection_pool, three_servers.clients[1].connection_pool = second, first
    spread_state = three_servers.state()

    with pytest.raises(FebrisError, match="as server 1 of 3, but it holds the state of server 2 of 3"):
        spread_state.claim(claim.partition)


def test_a_server_that_is_named_twice_is_refused():
    with pytest.raises(FebrisError, match="twice"):
        server_urls("redis://a redis://b\nredis://a")
