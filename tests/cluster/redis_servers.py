"""Real Redis servers, alone, several together or behind Sentinels, and a look into what they hold."""

import shutil
from contextlib import ExitStack, suppress
from hashlib import sha1

import msgspec
import redis

from febris.shared.storage.abbreviations import abbreviated, written_out
from febris.shared.storage.compression import decompressed
from febris.shared.storage.redis_server import open_redis
from febris.shared.storage.redis_setup import require_usable
from febris.shared.storage.redis_spread import open_redis_state
from tests.cluster.daemons import Daemon, redis_server, tool
from tests.support.servers import eventually, free_port


def _entries(bucket):
    """Yield the digest of each key in a bucket, with its map."""
    while bucket:
        end = 14 + int.from_bytes(bucket[12:14])
        yield bucket[:12], bucket[14:end]
        bucket = bucket[end:]


def _rows(client, name, known):
    """Return the rows in one of the state's hashes, as they were before they were abbreviated and compressed."""
    kind, table, *own = name.split(b":", 5)[3:]
    decode, stored = msgspec.msgpack.decode, client.hgetall(name)
    if kind == b"buckets":
        buckets = (bucket for number, bucket in stored.items() if number.isdigit())
        stored = {
            known.get(digest) or digest.hex().upper().encode(): fields
            for bucket in buckets
            for digest, fields in _entries(bucket)
        }
    if kind == b"large":
        keys = {own[0]: {decode(field): decode(value) for field, value in stored.items()}}
    else:
        keys = {key: decode(fields) if fields else {b"": b""} for key, fields in stored.items()}
    rows = [
        (table.decode(), written_out(key), written_out(field), value)
        for key, fields in keys.items()
        for field, value in fields.items()
    ]
    return [(*row[:3], decompressed(*row)) for row in rows]


def contents(client, prefix, keys=()):
    """Return all that Redis holds under a prefix as text, with an item for each row and for each other key.

    A bucketed table's row shows in full only if its key is among `keys`. Any other has a digest for a key, and only
    its field is sure to be legible.
    """
    known = {sha1(key).digest()[:12]: key for key in map(abbreviated, keys)}
    readers = {b"hash": client.hgetall, b"set": client.smembers}
    readers[b"zset"] = lambda key: list(map(written_out, client.zrange(key, 0, -1)))
    found = []
    for name in client.scan_iter(f"{prefix}:*"):
        if name.split(b":")[1:4:2] in ([b"2", b"table"], [b"2", b"buckets"], [b"2", b"large"]):
            found += map(repr, _rows(client, name, known))
        else:
            found.append(repr((name, readers.get(client.type(name), client.get)(name))))
    return found


def connect_redis(url, prefix):
    """Connect to a deployment's only server, and refuse it if it is not usable."""
    server = open_redis(url)
    require_usable([server], prefix)
    return server


def url_of(*daemons):
    """Return the `redis` setting that names these servers."""
    return " ".join(f"redis://127.0.0.1:{daemon.port}" for daemon in daemons)


def _is_up(client):
    with suppress(redis.ConnectionError):
        return client.ping()


class Servers(ExitStack):
    """Several independent servers, for one state to be spread over."""

    def __init__(self, folder, count):
        super().__init__()
        self.daemons = [self.enter_context(redis_server(folder / f"redis-{number}")) for number in range(count)]
        self.clients = [self.enter_context(open_redis(url_of(daemon))) for daemon in self.daemons]
        self.url = url_of(*self.daemons)

    def state(self):
        return open_redis_state(self.clients, "p", "test")

    def contents(self, prefix):
        return [each for client in self.clients for each in contents(client, prefix)]

    def back_up(self, index):
        """Restart a server, and copy its files in between."""
        daemon = self.daemons[index]
        daemon.kill()
        shutil.copytree(daemon.folder / "appendonlydir", daemon.folder / "earlier")
        self._start(index)

    def lose(self, index):
        """Restart a server from its backup, or empty if it has none."""
        daemon = self.daemons[index]
        daemon.kill()
        shutil.rmtree(daemon.folder / "appendonlydir")
        if (daemon.folder / "earlier").exists():
            (daemon.folder / "earlier").rename(daemon.folder / "appendonlydir")
        self._start(index)

    def _start(self, index):
        self.daemons[index].start()
        eventually(lambda: _is_up(self.clients[index]))


class Watched(ExitStack):
    """A primary and its replica with three Sentinels. The servers have one password, and the Sentinels another."""

    def __init__(self, folder):
        super().__init__()
        self.primary, self.replica = (self._start(folder / name, self._SERVER) for name in ("primary", "replica"))
        self.client(self.replica).replicaof("127.0.0.1", self.primary.port)
        eventually(lambda: self.client(self.replica).info("replication")["master_link_status"] == "up")
        watching = self._SENTINEL.format(port=self.primary.port)
        self.sentinels = [self._start(folder / f"sentinel-{number}", watching, "--sentinel") for number in range(3)]
        hosts = ",".join(f"127.0.0.1:{each.port}" for each in self.sentinels)
        self.url = f"redis://:p%40ss@{hosts}/1?sentinel=state&sentinel_password=watch"
        eventually(lambda: all(map(self._knows_the_others, self.sentinels)))

    _SERVER = "requirepass p@ss\nmasterauth p@ss\nappendonly yes\nrepl-diskless-sync-delay 0\n"
    _SENTINEL = (
        "requirepass watch\nsentinel monitor state 127.0.0.1 {port} 2\nsentinel auth-pass state p@ss\n"
        "sentinel down-after-milliseconds state 2000\nsentinel failover-timeout state 4000\n"
    )

    def _start(self, folder, settings, *options):
        folder.mkdir()
        (folder / "redis.conf").write_text(f"bind 127.0.0.1\nport {(port := free_port())}\n{settings}")
        return self.enter_context(Daemon(folder, port, tool("redis-server"), folder / "redis.conf", *options))

    def client(self, daemon, password="p@ss"):
        return self.enter_context(redis.Redis("127.0.0.1", daemon.port, password=password))

    def _knows_the_others(self, sentinel):
        with redis.Redis("127.0.0.1", sentinel.port, password="watch") as client:
            return client.info("sentinel")["master0"].items() >= {"slaves": 1, "sentinels": 3}.items()

    def stop_replicating(self):
        """Cut the replica off, so that whatever is written from now on is lost in a failover."""
        self.client(self.replica).config_set("masterauth", "wrong")
        self.client(self.primary).client_kill_filter(_type="replica")

    def fail_over(self):
        """Kill the primary, and wait until the Sentinels have promoted its replica."""
        self.primary.kill()
        promoted = self.client(self.replica)
        eventually(lambda: promoted.info("replication")["role"] == "master")
