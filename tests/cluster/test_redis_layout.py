"""How the state is laid out in Redis, and which formats are refused."""

import random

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
