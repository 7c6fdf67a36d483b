"""Measures how long a result takes to become readable, and a hook to answer, under 500 observations a second."""

import gc
import http.client
import json
import multiprocessing
import random
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from benchmarks.load import CONNECTIONS, admit, exchange, in_picu, people, posts
from febris.demo import records
from tests.support.hooks import call
from tests.support.load import home_with_a_live_network
from tests.support.picu import install_simulated_model
from tests.support.servers import Server

RATE, SECONDS = 500, 30


def feed(port, requests, achieved):
    """Send each request when it is due, and set `achieved` to the rate reached. It runs in a process of its own."""
    started = time.monotonic()

    def send(first):
        with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
            for number in range(first, len(requests), 2 * CONNECTIONS):
                time.sleep(max(0.0, started + number / RATE - time.monotonic()))
                exchange(connection, requests[number])

    with ThreadPoolExecutor(2 * CONNECTIONS) as pool:
        list(pool.map(send, range(2 * CONNECTIONS)))
    achieved.value = len(requests) / (time.monotonic() - started)


def until_readable(ingest, publish, child, number, now):
    """Return the seconds until an assessment with a higher CRP can be read: from its request, and from its answer."""
    patient, visit, *_ = child
    result = records.result(f"probe-{number}", visit, "crp", 10 + number / 10, now - 30)
    sent = time.perf_counter()
    exchange(ingest, ("POST", "/fhir", json.dumps(result)))
    acknowledged = time.perf_counter()
    search = "GET", f"/fhir/RiskAssessment?patient={patient['id']}"
    while f'/probe-{number}"'.encode() not in exchange(publish, search):
        time.sleep(0.004)
    readable = time.perf_counter()
    return readable - sent, readable - acknowledged


def answer_time(publish, patient):
    """Return the seconds that a patient-view hook takes to answer."""
    started = time.perf_counter()
    exchange(publish, ("POST", "/cds-services/febris-patient-view", json.dumps(call(patient))))
    return time.perf_counter() - started


def measure(ingest, publish, settle):
    """Print the delays under load. `ingest` and `publish` may be one server, and `settle` waits for lag 0."""
    rng, now, child = random.Random(0), time.time(), in_picu("probed", time.time())
    ward = people(400, now, "l")
    admit(ingest, [*ward, child], settle)
    achieved = multiprocessing.Value("d")
    sender = multiprocessing.Process(
        target=feed, args=(ingest.port, posts(rng, ward, now, RATE * SECONDS, 1), achieved)
    )
    gc.freeze()  # A collection in this process or the sender would count as a delay.
    sender.start()
    delays, answers = [], []
    inward, outward = (http.client.HTTPConnection("127.0.0.1", server.port) for server in (ingest, publish))
    while sender.is_alive():
        delays.append(until_readable(inward, outward, child, len(delays), now))
        for _ in range(3):
            time.sleep(rng.uniform(0, 0.03))
            answers.append(answer_time(outward, f"l{rng.randrange(400)}"))
    print(f"While {achieved.value:.0f} observations a second came singly, in ms at the median and the 99th percentile")
    names = "From request to readable", "From acknowledgement to readable", "A patient-view hook"
    for name, some in zip(names, (*zip(*delays, strict=True), answers), strict=True):
        centiles = statistics.quantiles(some, n=100, method="inclusive")
        print(f"  {name}: {1000 * centiles[49]:.1f}, {1000 * centiles[98]:.1f} (of {len(some)})")


def main():
    """Measure one `febris serve`."""
    with tempfile.TemporaryDirectory() as name:
        install_simulated_model(home := home_with_a_live_network(Path(name)))
        with Server(home) as server:
            measure(server, server, server.settle)


if __name__ == "__main__":
    main()
