"""Looks into a real Redis."""

import msgspec

from febris.shared.storage.compression import decompressed


def _rows(client, name):
    """Return the rows in one of the state's hashes, with their values as they were before they were compressed."""
    kind, table, *own = name.decode().split(":", 5)[3:]
    decode, stored = msgspec.msgpack.decode, client.hgetall(name)
    if kind == "large":
        keys = {own[0]: {decode(field): decode(value) for field, value in stored.items()}}
    else:
        keys = {key.decode(): decode(fields) if fields else {"": b""} for key, fields in stored.items()}
    return [
        (table, key, field, decompressed(table, key, field, value))
        for key, fields in keys.items()
        for field, value in fields.items()
    ]


def contents(client, prefix):
    """Return all that Redis holds under a prefix as text, with an item for each row and for each other key."""
    readers = {b"hash": client.hgetall, b"set": client.smembers, b"zset": lambda key: client.zrange(key, 0, -1)}
    found = []
    for name in client.scan_iter(f"{prefix}:*"):
        if name.split(b":")[1:4:2] in ([b"2", b"table"], [b"2", b"large"]):
            found += map(repr, _rows(client, name))
        else:
            found.append(repr((name, readers.get(client.type(name), client.get)(name))))
    return found


def url_of(*daemons):
    """Return the `redis` setting that names these servers."""
    return " ".join(f"redis://127.0.0.1:{daemon.port}" for daemon in daemons)
