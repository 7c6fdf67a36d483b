"""What every log and state must do."""

import random

import pytest

from febris.shared.storage.ports import MAX_MESSAGE_BYTES, FencedError, Message, Position, Topic, scan
from febris.shared.storage.sqlite_key_values import SqliteKeyValueStore
from febris.shared.storage.sqlite_log import SqliteLog
from febris.shared.storage.sqlite_state import SqliteState, open_state
from tests.support.fakes import FakeLog, FakeState
from tests.support.servers import eventually


def each_of(*kinds, real):
    return pytest.fixture(params=[*kinds, *(pytest.param(each, marks=pytest.mark.cluster) for each in real.split())])


@each_of("sqlite", "fake", real="kafka")
def log(request, tmp_path):
    if request.param == "kafka":
        return request.getfixturevalue("kafka_log")
    return SqliteLog(tmp_path / "log.db") if request.param == "sqlite" else FakeLog()


@each_of("sqlite", "fake", real="redis spread")
def state(request, tmp_path):
    if request.param in ("redis", "spread"):
        return request.getfixturevalue(f"{request.param}_state")
    return SqliteState(open_state(tmp_path / "state.db"), "test") if request.param == "sqlite" else FakeState()


@each_of("sqlite", real="redis")
def key_values(request, tmp_path):
    return (
        request.getfixturevalue("redis_key_values")
        if request.param == "redis"
        else SqliteKeyValueStore(tmp_path / "keys.db")
    )


def test_a_value_can_be_read_until_it_is_deleted_or_expires(key_values):
    for key, seconds in (("deleted", 60), ("kept", 60), ("brief", 0.2)):
        key_values.set_if_absent(key, b"\xff", seconds)
    for key in ("deleted", "unknown"):
        key_values.delete(key)

    assert [key_values.get(key) for key in ("kept", "deleted", "unknown")] == [b"\xff", None, None]
    eventually(lambda: key_values.get("brief") is None, 5)


def test_a_keeper_keeps_the_first_value_for_its_time(key_values):
    assert [key_values.set_if_absent("secret", value) for value in (b"1", b"2")] == [None, b"1"]
    assert [key_values.set_if_absent("used", value, 0.5) for value in (b"1", b"2")] == [None, b"1"]
    eventually(lambda: key_values.set_if_absent("used", b"3") is None, 5)


def test_messages_with_one_key_keep_their_order(log):
    log.append([Message(Topic.FACTS, key, f"{key}{n}".encode()) for n in range(3) for key in "ab"])
    log.append([Message(Topic.FACTS, "a", b"a3"), Message(Topic.AUDIT, "a", b"elsewhere")])

    assert [entry.value for entry in scan(log, Topic.FACTS) if entry.key == "a"] == [b"a0", b"a1", b"a2", b"a3"]


def test_reading_resumes_from_an_offset(log):
    log.append([Message(Topic.FACTS, "a", bytes([n])) for n in range(5)])
    partition = log.partition_of("a")

    assert [entry.value for entry in log.read(Topic.FACTS, partition, 2, 2)] == [b"\2", b"\3"]
    assert log.read(Topic.FACTS, partition, log.ends(Topic.FACTS)[partition], 10) == []


def test_a_scan_leaves_out_what_is_appended_during_it(log):
    log.append([Message(Topic.INPUT, "", b"old")])
    seen = []
    for entry in scan(log, Topic.INPUT):
        seen.append(entry.value)
        log.append([Message(Topic.INPUT, "", b"new")])

    assert seen == [b"old"]


def test_rows_timers_and_position_commit_together(state):
    position = Position(7, outbox=(Message(Topic.ASSESSMENTS, "p", b"x"),))
    claim = state.claim(0)
    state.commit(claim, [("t", "k", "f", b"v")], {"p": 10.0}, position)

    assert (state.read("t", ["k", "other"]), state.due([claim], 10.0, 5)) == ({"k": {"f": b"v"}}, {0: ["p"]})
    assert state.positions() == {0: position}


def test_a_former_owner_changes_nothing(state):
    former = state.claim(0)
    state.commit(state.claim(0), [("t", "k", "f", b"new")], {}, Position(2))

    with pytest.raises(FencedError):
        state.commit(former, [("t", "k", "f", b"old")], {"p": 1.0}, Position(1))
    with pytest.raises(FencedError):
        state.due([former], 0.0, 5)

    assert (state.read("t", ["k"]), state.positions().get(0), state.count_due([0], 9.0)) == (
        {"k": {"f": b"new"}},
        Position(2),
        0,
    )


def test_rows_apply_in_order_and_a_key_goes_with_its_last_field(state):
    rows = [
        ("t", "a", "f", b"1"),
        ("t", "a", "f", None),
        ("t", "b", "f", None),
        ("t", "b", "f", b""),
        ("t", "b", "g", b""),
    ]
    state.commit(state.claim(0), rows, {}, None)

    assert (list(state.keys("t")), state.count("t"), state.positions().get(0)) == (["b"], 1, None)


def test_timers_come_longest_overdue_first_and_can_be_moved_or_cancelled(state):
    claim = state.claim(0)
    state.commit(claim, [], {"a": 3.0, "b": 1.0, "c": 2.0, "d": 1.5}, None)
    state.commit(claim, [], {"c": None, "d": 99.0}, None)

    assert state.due([claim, state.claim(1)], 5.0, 10) == {0: ["b", "a"], 1: []}
    assert state.count_due([0, 1], 5.0) == 2
    state.commit(claim, [], {"deferred": -8e9 + 0.5}, None)
    assert state.due([claim], 5.0, 10) == {0: ["deferred", "b", "a"]}
    assert state.due([claim], 5.0, 1, since=0.0) == {0: ["b"]}
    assert (state.due([claim], -1.0, 10), state.count_due([0], -8e9 + 0.5)) == ({0: ["deferred"]}, 1)


def test_thousands_of_keys_can_be_read_at_once(state):
    keys = [f"k{n:04}" for n in range(2500)]
    state.commit(state.claim(0), [("t", key, "", key.encode()) for key in keys], {}, None)

    assert sorted(state.keys("t")) == sorted(state.read("t", keys)) == keys


def test_the_largest_message_and_thousands_of_small_ones_go_in_one_append(log):
    values = [random.Random(0).randbytes(MAX_MESSAGE_BYTES), *(b"%d" % n for n in range(6000))]
    log.append([Message(Topic.INPUT, "Patient/é", value) for value in values])

    assert [entry.value for entry in scan(log, Topic.INPUT)] == values
