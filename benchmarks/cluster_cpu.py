"""Compares the CPU of the cluster's services with that of one `febris serve`, on the same paced feed.

The patients are simulated. Kafka and Redis are real, and their own CPU is shown apart. It needs Linux's /proc.
The two take turns of a few seconds, so that whatever else slows the machine slows both alike.
"""

import argparse
import http.client
import random
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import redis

from benchmarks import latency
from benchmarks.load import CONNECTIONS, admit, cpu_seconds, exchange, people, posts
from febris.cli.serve import SERVICES
from tests.cluster.deployment import Backends, Deployment
from tests.support.load import home_with_a_live_network
from tests.support.picu import install_simulated_model
from tests.support.servers import Server
from tests.support.stories import adult_at_high_risk, febrile_child

DEFAULT_PARTITIONS = "12"
TURN_SECONDS = 5


def acute_wards(now):
    """Return 400 patients of whom half are children, so that many of their results change an assessment."""
    return people(400, now)


def general_hospital(now):
    """Return 1,000 patients of whom nine in ten are adults, so that few of their results change an assessment."""
    return [(adult_at_high_risk if number % 10 else febrile_child)(f"g{number}", now) for number in range(1000)]


MIXES = {"acute wards": acute_wards, "general hospital": general_hospital}


def send_paced(server, requests, rate):
    """Send the requests at random moments, `rate` a second on average, as independent senders do."""
    rng, started = random.Random(1), time.monotonic()
    due = sorted(started + rng.uniform(0, len(requests) / rate) for _ in requests)

    def send(first):
        with closing(http.client.HTTPConnection("127.0.0.1", server.port)) as connection:
            for number in range(first, len(requests), CONNECTIONS):
                time.sleep(max(0.0, due[number] - time.monotonic()))
                exchange(connection, requests[number])

    with ThreadPoolExecutor(CONNECTIONS) as pool:
        list(pool.map(send, range(CONNECTIONS)))


class Febris(NamedTuple):
    """This is one machine or a cluster: where input goes, how to wait for lag 0, and its processes by name."""

    ingest: Server
    settle: Callable[[], None]
    processes: dict


@contextmanager
def counting_cpu(processes, used):
    """Add to `used` the seconds of CPU that each process spends during the block."""
    before = {name: cpu_seconds(process) for name, process in processes.items()}
    yield
    used.update({name: cpu_seconds(process) - before[name] for name, process in processes.items()})


def cpu_under(mix, both, rate, turns):
    """Return each process's seconds of CPU for a mix, counted until all is scored. A first turn warms them up."""
    rng, now, used = random.Random(0), time.time(), Counter()
    ward = mix(now)
    for febris in both:
        admit(febris.ingest, ward, febris.settle)
    for turn in range(1 + turns):
        requests = posts(rng, ward, now, rate * TURN_SECONDS, 1)
        for febris in both:
            with counting_cpu(febris.processes, used if turn else Counter()):
                send_paced(febris.ingest, requests, rate)
                febris.settle()
    return used


def print_shares(title, used, seconds):
    """Print what each process used as a share of one core, and the services' total over one machine's."""
    one, services = used["serve"] / seconds, sum(used[name] for name in SERVICES) / seconds
    ratio = "" if title == "idle" else f", which is {services / one:.2f} times as much"
    print(f"  {title}: one machine {one:.1%}, the cluster's services {services:.1%}{ratio}")
    print("    " + ", ".join(f"{name} {used[name] / seconds:.1%}" for name in (*SERVICES, "Kafka", "Redis")))


def new_home(folder):
    """Return a home in which the UTI network and the PICU model are installed."""
    folder.mkdir()
    install_simulated_model(home := home_with_a_live_network(folder))
    return home


def start_cluster(folder, resources):
    """Start one replica of each service, and the Kafka and Redis under them."""
    home, backends = new_home(folder), resources.enter_context(Backends(folder))
    backends.variables.clear()  # The servers are measured too, so they must be its own.
    cluster = resources.enter_context(Deployment(backends.start(), home, FEBRIS_KAFKA_PARTITIONS=DEFAULT_PARTITIONS))
    with redis.Redis.from_url(cluster.settings.redis) as client:
        client.config_set("appendfsync", "everysec")  # This is Redis's default, where the tests have `always`.
    cluster.add(*SERVICES)
    processes = {name: cluster[name] for name in SERVICES} | {"Kafka": backends.broker, "Redis": backends.redis}
    return Febris(cluster["ingest"], cluster.settle, processes)


def main():
    """Print the CPU of both for each mix and when idle, and then the cluster's delay at 500 results a second."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rate", type=int, default=100, help="single results a second")
    parser.add_argument("--turns", type=int, default=6, help=f"of {TURN_SECONDS} seconds, for each mix")
    parser.add_argument("--no-latency", action="store_true", help="leave out the half minute at 500 results a second")
    options = parser.parse_args()
    with ExitStack() as resources:
        folder = Path(resources.enter_context(tempfile.TemporaryDirectory()))
        server = resources.enter_context(Server(new_home(folder / "one")))
        alone, cluster = Febris(server, server.settle, {"serve": server}), start_cluster(folder / "cluster", resources)
        print(f"Share of a core at {options.rate} single results a second")
        for title, mix in MIXES.items():
            used = cpu_under(mix, (alone, cluster), options.rate, options.turns)
            print_shares(title, used, options.turns * TURN_SECONDS)
        with counting_cpu(alone.processes | cluster.processes, used := Counter()):
            time.sleep(2 * TURN_SECONDS)
        print_shares("idle", used, 2 * TURN_SECONDS)
        if not options.no_latency:
            latency.measure(cluster.ingest, cluster.processes["publish"], cluster.settle)


if __name__ == "__main__":
    main()
