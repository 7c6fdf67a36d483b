"""Whether an event costs more as charts lengthen and patients multiply, and whether memory stays level."""

import random
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from benchmarks.load import admit, cpu_for_each, people, posts, resident_mib, send_all
from tests.support.load import home_with_a_live_network
from tests.support.picu import install_simulated_model
from tests.support.servers import Server


@contextmanager
def serving(patients, history, rng, now):
    with tempfile.TemporaryDirectory() as name:
        install_simulated_model(home := home_with_a_live_network(Path(name)))
        with Server(home) as server:
            admit(server, ward := people(patients, now))
            send_all(server, [each for person in ward for each in posts(rng, [person], now, history // 100, 100)])
            server.settle(600)
            yield server, ward


def main():
    rng, now = random.Random(0), time.time()
    print("CPU for one observation, stored and scored, in ms. Every earlier result is within the models' windows.")
    for patients, history in ((100, 100), (100, 1000), (1000, 100), (10_000, 100)):
        with serving(patients, history, rng, now) as (server, ward):
            cost = cpu_for_each(server, posts(rng, ward, now, 4000, 1))
            print(f"  {patients:,} patients with {history:,} results each: {cost:.2f}")
    with serving(0, 0, rng, now) as (server, _):
        sizes = []
        for tenth in range(10):
            admit(server, ward := people(1000, now, f"m{tenth}-"))
            send_all(server, posts(rng, ward, now, 2000, 50))
            server.settle(600)
            sizes.append(resident_mib(server))
        print(f"MiB resident after each 100,000 events, of new patients: {', '.join(map(str, sizes))}")


if __name__ == "__main__":
    main()
