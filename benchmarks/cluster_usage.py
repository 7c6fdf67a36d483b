"""Reads what a cluster has spent and stored, and prints the cost of what happened between two readings."""

import re
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import redis

from benchmarks.load import cpu_seconds


class Usage(NamedTuple):
    """A Usage is what the cluster has spent and stored so far."""

    seconds: float
    cpu_seconds: Counter
    redis_bytes: int
    """This is Redis's own `used_memory`, less its clients' buffers."""
    bytes_by_table: Counter
    bytes_by_topic: Counter


def _table_of(key):
    """Return the scope and the table of a key in Redis. The timers count as a table."""
    found = re.match(r"[^:]+:\d+:([^:]+):(?:table:|buckets:|large:)?([^:]+)", key.decode(errors="replace"))
    return " ".join(found.groups()) if found else "other"


def _bytes_by_table(client):
    keys, sizes = list(client.scan_iter(count=10_000)), Counter()
    with client.pipeline(transaction=False) as pipeline:
        for key in keys:
            pipeline.memory_usage(key, samples=0)
        for key, size in zip(keys, pipeline.execute(), strict=True):
            sizes[_table_of(key)] += size or 0
    return sizes


def _bytes_by_topic(broker, prefix):
    sizes = Counter()
    for path in (broker.folder / "data").glob(f"{prefix}.*/*.log"):
        sizes[path.parent.name.removeprefix(f"{prefix}.").rpartition("-")[0]] += path.stat().st_size
    return sizes


def usage(processes, settings):
    """Read the counters of these processes, of which two are named Kafka and Redis."""
    cpu = Counter({name: cpu_seconds(process) for name, process in processes.items()})
    with redis.Redis.from_url(settings.redis) as client:
        memory, by_table = client.info("memory"), _bytes_by_table(client)
    stored = memory["used_memory"] - memory["mem_clients_normal"]
    return Usage(time.monotonic(), cpu, stored, by_table, _bytes_by_topic(processes["Kafka"], settings.prefix))


def _listed(amounts, count, form=",.0f"):
    """Write each amount over `count`, the largest first. Those that come to nothing are left out."""
    shares = ((name, format(amount / count, form)) for name, amount in amounts.most_common())
    return ", ".join(f"{name} {share}" for name, share in shares if share.strip("0."))


def print_cpu(count, before, after):
    """Print the CPU that each of `count` things took of each process."""
    spent = after.cpu_seconds - before.cpu_seconds
    print(f"  CPU, ms: {1000 * spent.total() / count:.2f} ({_listed(spent, count / 1000, '.2f')})", flush=True)


def print_cost(what, count, before, after):
    """Print the storage and the CPU that each of `count` things took."""
    tables, topics = after.bytes_by_table - before.bytes_by_table, after.bytes_by_topic - before.bytes_by_topic
    print(f"Each {what} ({count:,} in {after.seconds - before.seconds:.0f} s)")
    print(f"  Redis, bytes: {(after.redis_bytes - before.redis_bytes) / count:,.0f} ({_listed(tables, count)})")
    print(f"  Kafka, bytes: {topics.total() / count:,.0f} ({_listed(topics, count)})")
    print_cpu(count, before, after)


def print_peak_memory(processes):
    """Print the most memory that each process has held since it started."""
    statuses = {name: Path(f"/proc/{each.process.pid}/status").read_text() for name, each in processes.items()}
    peaks = Counter({name: int(re.search(r"VmHWM:\s*(\d+)", status)[1]) for name, status in statuses.items()})
    print(f"  Peak resident memory so far, MiB: {_listed(peaks, 1024)}", flush=True)
