"""A Redis that becomes a replica, moves, fills up, or is replaced by its Sentinels."""

import socket
import time
from contextlib import closing, suppress

import pytest
from celery import signals
from celery.worker import state as worker_state

from febris.services.imaging import workers
from febris.shared.errors import FebrisError
from febris.shared.storage.ports import FencedError, Position, StorageError
from febris.shared.storage.redis_address import celery_broker, sentinels_in
from febris.shared.storage.redis_key_values import RedisKeyValueStore
from febris.shared.storage.redis_server import open_redis
from febris.shared.storage.redis_state import RedisState
from tests.cluster.daemons import Daemon, certificate_in, tool
from tests.cluster.redis_servers import Servers, Watched
from tests.support.servers import eventually, free_port

pytestmark = pytest.mark.cluster

ROW = ("t", "k", "f", b"v")


class Pair(Servers):
    """A primary and its replica. The name `redis.test` leads to one of them, as a name in the DNS would."""

    def __init__(self, folder, monkeypatch):
        super().__init__(folder, 2)
        self.url, self.named, look_up = "redis://redis.test", 0, socket.getaddrinfo

        def getaddrinfo(host, port, *rest):
            address = ("127.0.0.1", self.daemons[self.named].port) if host == "redis.test" else (host, port)
            return look_up(*address, *rest)

        monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
        self.clients[0].config_set("repl-diskless-sync-delay", 0)
        self.clients[1].replicaof("127.0.0.1", self.daemons[0].port)

    def promote(self):
        offset = self.clients[0].info("replication")["master_repl_offset"]

        def has_caught_up():
            found = self.clients[1].info("replication")
            return found["master_link_status"] == "up" and found["slave_repl_offset"] >= offset

        eventually(has_caught_up)
        self.clients[1].replicaof("no", "one")

    def demote(self):
        self.clients[0].replicaof("127.0.0.1", self.daemons[1].port)


@pytest.fixture
def pair(tmp_path, monkeypatch):
    with Pair(tmp_path, monkeypatch) as started:
        yield started


def test_writes_go_on_when_the_primary_becomes_a_replica_and_its_name_moves(pair):
    state = RedisState(pair.enter_context(open_redis(pair.url)), "p", "test")
    claim = state.claim(0)
    pair.promote()
    pair.demote()
    for call in (lambda: state.commit(claim, [ROW], {}, None), lambda: state.read("t", ["k"]), state.positions):
        with pytest.raises(StorageError, match="read-only replica"):
            call()

    pair.named = 1
    state.commit(claim, [ROW], {}, None)

    assert RedisState(pair.clients[1], "p", "test").read("t", ["k"]) == {"k": {"f": b"v"}}


def test_a_name_that_moves_is_followed_though_the_former_primary_still_answers(pair, monkeypatch):
    monkeypatch.setattr("febris.shared.storage.redis_server.RENEW_SECONDS", 0.2)
    state = RedisState(pair.enter_context(open_redis(pair.url)), "p", "test")
    claim = state.claim(0)
    pair.promote()
    state.commit(claim, [], {}, Position(1))  # Only the former primary has this.

    pair.named = 1

    eventually(lambda: state.positions() == {})
    with pytest.raises(FencedError):
        state.commit(claim, [], {}, Position(2))


def test_a_full_server_takes_no_part_of_a_commit_and_fails_an_idle_stage(three_servers, spread_state):
    claim = spread_state.claim(0)
    spread_state.commit(claim, [ROW], {}, Position(1))
    three_servers.clients[0].config_set("maxmemory", 1)

    for call in (
        lambda: spread_state.commit(claim, [("t", "k", "f", None)], {}, Position(2)),
        lambda: spread_state.due([], 0.0, 1),
        lambda: RedisKeyValueStore(three_servers.clients[0], "p").set_if_absent("k", b"v"),
    ):
        with pytest.raises(StorageError, match="out of memory"):
            call()
    assert (spread_state.read("t", ["k"]), spread_state.positions()) == ({"k": {"f": b"v"}}, {0: Position(1)})

    three_servers.clients[0].config_set("maxmemory", 0)
    spread_state.commit(claim, [], {}, Position(2))


class Jobs:
    """It stands for the scan reader of a real Celery worker, whose jobs are texts."""

    def __init__(self, url, monkeypatch):
        monkeypatch.setattr(workers, "decode_job", lambda job: job)
        self.done, self._queue = [], workers.CeleryQueue(self, url, "p", lease_seconds=60)

    def close(self):
        worker_state.should_terminate = 0
        self._queue._thread.join(30)
        worker_state.should_terminate = None
        assert not self._queue._thread.is_alive()

    def do(self, job):
        self.done.append(job)

    def pass_through(self, job):
        """Submit a job until it is done, as its lease would have it."""

        def is_done():
            self._queue._keep_running()
            with suppress(StorageError):
                self._queue.submit(job)
            time.sleep(0.5)
            return workers.encode(job) in self.done

        return eventually(is_done, 40)


def test_celery_follows_a_name_that_moves(pair, monkeypatch):
    jobs = pair.enter_context(closing(Jobs(pair.url, monkeypatch)))
    jobs.pass_through("before")

    pair.promote()
    pair.demote()
    pair.named = 1

    assert jobs.pass_through("after")


def test_state_and_celery_follow_the_sentinels(tmp_path, monkeypatch):
    with Watched(tmp_path) as watched, open_redis(watched.url) as server:
        state = RedisState(server, "p", "test")
        jobs = watched.enter_context(closing(Jobs(watched.url, monkeypatch)))
        state.commit(state.claim(0), [ROW], {}, None)
        jobs.pass_through("before")
        watched.sentinels[0].kill()

        watched.fail_over()

        assert jobs.pass_through("after")
        state.commit(state.claim(0), [], {}, Position(1))
        assert state.read("t", ["k"]) == {"k": {"f": b"v"}}


def test_celery_goes_on_after_losing_redis_just_as_it_takes_a_job(tmp_path, monkeypatch):
    with Servers(tmp_path, 1) as servers, closing(Jobs(servers.url, monkeypatch)) as jobs:

        def kill_redis(**_):
            signals.task_received.disconnect(kill_redis)
            servers.daemons[0].kill()

        signals.task_received.connect(kill_redis)
        jobs.pass_through("before")
        time.sleep(0.5)
        servers.daemons[0].start()

        assert jobs.pass_through("after")


def test_state_and_celery_connect_by_tls(tmp_path, monkeypatch):
    certificate, port = certificate_in(tmp_path), free_port()
    files = "--tls-cert-file", certificate, "--tls-key-file", "key.pem", "--tls-auth-clients", "no"
    url = f"rediss://127.0.0.1:{port}"
    with Daemon(tmp_path, port, tool("redis-server"), "--bind", "127.0.0.1", "--port", 0, "--tls-port", port, *files):
        with open_redis(url) as untrusting, pytest.raises(StorageError, match="certificate verify failed"):
            RedisState(untrusting, "p", "test").positions()
        url += f"?ssl_ca_certs={certificate}"
        with open_redis(url) as server, closing(Jobs(url, monkeypatch)) as jobs:
            assert RedisState(server, "p", "test").positions() == {}
            assert jobs.pass_through("job")


def test_a_url_gives_its_tls_options_to_the_sentinels_and_to_celery():
    url = "rediss://me:pw@one,[::1]:7/2?sentinel=state&ssl_ca_certs=ca.pem&sentinel_password=watch"
    found, broker = sentinels_in(url), celery_broker(f"{url} redis://second", "p")

    assert found.addresses == [("one", 26379), ("::1", 7)]
    assert found.options == {"username": None, "password": "watch", "ssl": True, "ssl_ca_certs": "ca.pem"}
    assert found.primary_options == {"username": "me", "password": "pw", "db": 2, "ssl": True, "ssl_ca_certs": "ca.pem"}
    assert broker["broker_url"] == ["sentinel://me:pw@one:26379/2", "sentinel://me:pw@[::1]:7/2"]
    assert broker["broker_use_ssl"]["ssl_ca_certs"] == "ca.pem"


def test_a_url_that_cannot_be_read_is_refused_without_its_password():
    with pytest.raises(FebrisError, match="cannot be read") as refusal:
        open_redis("redis://:secret@one:26379,two:26379")
    assert "secret" not in str(refusal.value)
