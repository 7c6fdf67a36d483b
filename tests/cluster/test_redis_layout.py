"""How the state is laid out in Redis, and which formats are refused."""

import random

import msgspec
import pytest

from febris.shared.errors import FebrisError
from febris.shared.storage.ports import FORMAT
from febris.shared.storage.redis_server import open_redis
from febris.shared.storage.redis_setup import format_key, require_usable
from febris.shared.storage.redis_state import RedisState
from tests.cluster.daemons import redis_server
from tests.cluster.redis_servers import contents, url_of
from tests.support.fakes import FakeState

pytestmark = pytest.mark.cluster

LENGTHS = 0, 1, 31, 32, 255, 256, 1500, 70_000  # These lie on either side of each of MessagePack's headers.


@pytest.fixture
def server(tmp_path):
    with redis_server(tmp_path) as daemon, open_redis(url_of(daemon)) as opened:
        yield opened


@pytest.mark.parametrize("seed", range(3))
def test_keys_that_grow_and_shrink_read_as_they_were_written(server, seed):
    rng, state, model = random.Random(seed), RedisState(server, "p", "test"), FakeState()
    keys = ["", "é:1", *("k" * length for length in LENGTHS[1:6])]
    fields = [*("f" * length for length in LENGTHS[:6]), *map(str, range(24))]
    claims = {each: each.claim(0) for each in (state, model)}
    for share_set in [0.9] * 12 + [0.1] * 25:
        rows = [
            ("t", key, rng.choice(fields[: 2 + 5 * keys.index(key)]), rng.randbytes(length) if is_set else None)
            for key in rng.choices(keys, k=rng.choice([1, 15, 16, 60]))
            for length, is_set in [(rng.choice(LENGTHS[: 3 if seed else None]), rng.random() < share_set)]
        ]
        for each, claim in claims.items():
            each.commit(claim, rows, {}, None)

        assert state.read("t", keys) == model.read("t", keys)
        assert (sorted(state.keys("t")), state.count("t")) == (sorted(model.read("t", keys)), model.count("t"))

    state.commit(claims[state], [("t", key, field, None) for key in keys for field in fields], {}, None)
    assert sorted(server.keys("p:2:*")) == [b"p:2:test:commits", b"p:2:test:fences"]


@pytest.mark.parametrize("began_unbucketed", [False, True])
def test_a_bucketed_table_reads_as_it_was_written_while_it_grows_and_empties(server, began_unbucketed):
    rng, state, model = random.Random(0), RedisState(server, "p", "scoring"), FakeState()
    keys = ["", "é:1", *(f"Encounter?identifier=urn:visit|{number}" for number in range(1500))]
    fields = list(map(str, range(20)))
    claims = {each: each.claim(0) for each in (state, model)}
    if began_unbucketed:
        server.hset("p:2:scoring:table:names", "é:1", msgspec.msgpack.encode({b"0": b""}))
        model.commit(claims[model], [("names", "é:1", "0", b"")], {}, None)
    for share_set in [0.95] * 10 + [0.2] * 5:
        rows = [
            ("names", key, rng.choice(fields[: 20 if key in keys[:4] else 2]), value)
            for key in (*rng.choices(keys, k=400), *keys[:4] * 9)
            for length in rng.choices(LENGTHS, (9, 9, 9, 9, 9, 9, 1, 0.2))
            for value in [rng.randbytes(length) if rng.random() < share_set else None]
        ]
        for each, claim in claims.items():
            each.commit(claim, rows, {}, None)

        assert state.read("names", keys) == model.read("names", keys)

    assert (server.hlen("p:2:scoring:buckets:names") > 100) != began_unbucketed
    with pytest.raises(ValueError, match="cannot be listed"):
        state.count("names")
    state.commit(claims[state], [("names", key, field, None) for key in keys for field in fields], {}, None)
    assert not [row for row in contents(server, "p") if "names" in row]


def test_a_long_identifier_costs_no_more_than_a_short_one(server):
    state, system = RedisState(server, "p", "scoring"), "https://ehr.example.org/" + "identifiers/" * 10
    rows = [("names", f"Encounter?identifier={system}|{number}", "f", b"") for number in range(6000)]

    state.commit(state.claim(0), rows, {}, None)

    assert server.memory_usage("p:2:scoring:buckets:names", samples=0) / len(rows) < 40


def test_a_write_to_a_key_with_thousands_of_fields_stores_only_that_field(server):
    state = RedisState(server, "p", "test")
    claim = state.claim(0)
    state.commit(claim, [("t", "chart", str(number), b"reading") for number in range(70_000)], {}, None)
    before = server.info("persistence")["aof_current_size"]

    state.commit(claim, [("t", "chart", "one more", b"reading")], {}, None)

    assert server.info("persistence")["aof_current_size"] - before < 500
    assert len(state.read("t", ["chart"])["chart"]) == 70_001
    assert repr(("t", "chart", "one more", b"reading")) in contents(server, "p")


@pytest.mark.parametrize(("fields", "most_bytes_each"), [(1, 130), (6, 55), (40, 130)])
def test_a_row_costs_little_more_than_its_value_under_default_settings(server, fields, most_bytes_each):
    rng, state = random.Random(0), RedisState(server, "p", "test")
    rows = [("t", f"Patient/{n // fields}", str(n % fields), rng.randbytes(120)) for n in range(6000)]

    state.commit(state.claim(0), rows, {}, None)

    used = sum(server.memory_usage(key, samples=0) for key in server.scan_iter())
    assert used / len(rows) < 120 + most_bytes_each


@pytest.mark.parametrize(("found", "said"), [(1, "not been upgraded"), (FORMAT + 1, "newer Febris")])
def test_another_format_is_refused_at_the_start_and_after_a_restore(server, found, said):
    server.set(format_key("p"), found)

    with pytest.raises(FebrisError, match=said):
        require_usable([server], "p")
    with pytest.raises(FebrisError, match=said):
        RedisState(server, "p", "test").claim(0)
