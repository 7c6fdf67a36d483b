"""Compares the CPU of the cluster's services with that of one `febris serve`, on the same paced feed.

The patients are simulated. Kafka and Redis are real, and their own CPU is shown apart. It needs Linux's /proc.
"""

import argparse
import http.client
import random
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

from benchmarks.load import CONNECTIONS, admit, cpu_seconds, exchange, people, posts
from tests.cluster.deployment import Backends, Deployment
from tests.support.load import home_with_a_live_network
from tests.support.picu import install_simulated_model
from tests.support.servers import Server
from tests.support.stories import adult_at_high_risk, febrile_child

SERVICES = "ingest", "scoring", "scans", "publish"
DEFAULT_PARTITIONS = "12"
WARM_UP_SECONDS = 2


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


@contextmanager
def cores_used(processes, seconds):
    """Yield a dictionary that, after the block, holds each process's CPU as a share of one core over `seconds`."""
    before, shares = {name: cpu_seconds(process) for name, process in processes.items()}, {}
    yield shares
    shares.update({name: (cpu_seconds(process) - before[name]) / seconds for name, process in processes.items()})


def measure(ingest, settle, processes, options):
    """Return the processes' shares of a core for each mix, counted until all is scored, and then when idle."""
    measured = {}
    for name, mix in MIXES.items():
        rng, now = random.Random(0), time.time()
        admit(ingest, ward := mix(now), settle)
        send_paced(ingest, posts(rng, ward, now, options.rate * WARM_UP_SECONDS, 1), options.rate)
        requests = posts(rng, ward, now, options.rate * options.seconds, 1)
        settle()
        with cores_used(processes, options.seconds) as measured[name]:
            send_paced(ingest, requests, options.rate)
            settle()
    with cores_used(processes, options.seconds / 2) as measured["idle"]:
        time.sleep(options.seconds / 2)
    return measured


def new_home(folder):
    """Return a home in which the UTI network and the PICU model are installed."""
    folder.mkdir()
    install_simulated_model(home := home_with_a_live_network(folder))
    return home


def on_one_machine(folder, options):
    """Measure `febris serve`."""
    with Server(new_home(folder)) as server:
        return measure(server, server.settle, {"serve": server}, options)


def on_a_cluster(folder, options):
    """Measure one replica of each service, and the Kafka and Redis under them."""
    home = new_home(folder)
    with Backends(folder) as backends:
        backends.variables.clear()  # It measures the servers too, so they must be its own.
        with Deployment(backends.start(), home, FEBRIS_KAFKA_PARTITIONS=DEFAULT_PARTITIONS) as cluster:
            cluster.add(*SERVICES)
            processes = {name: cluster[name] for name in SERVICES} | {"Kafka": backends.broker, "Redis": backends.redis}
            return measure(cluster["ingest"], cluster.settle, processes, options)


def main():
    """Print, for each mix, what each process used, and the ratio of the services' total to one machine's."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rate", type=int, default=100, help="single results a second")
    parser.add_argument("--seconds", type=int, default=60, help="for each mix")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        alone, clustered = on_one_machine(Path(name, "one"), options), on_a_cluster(Path(name, "cluster"), options)
    print(f"Share of a core at {options.rate} single results a second")
    for mix, shares in clustered.items():
        one, services = alone[mix]["serve"], sum(shares[name] for name in SERVICES)
        ratio = "" if mix == "idle" else f", which is {services / one:.2f} times as much"
        print(f"  {mix}: one machine {one:.1%}, the cluster's services {services:.1%}{ratio}")
        print("    " + ", ".join(f"{name} {share:.1%}" for name, share in shares.items()))


if __name__ == "__main__":
    main()
