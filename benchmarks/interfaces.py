"""What a user waits for, through each interface, on simulated patients. It reads /proc, so it needs Linux."""

import http.client
import json
import os
import random
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from febris.demo import records
from tests.support.servers import Server, febris
from tests.support.stories import adult_at_high_risk, febrile_child

CONNECTIONS = 8
VALUES = {"temperature": (36, 40), "crp": (1, 160), "wbc": (4, 25)}
OTHER_TESTS = ["8867-4", "9279-1", "2951-2", "718-7", "2160-0", "777-3"]


def observation(rng, name, visit, now):
    """A third are inputs of the UTI model."""
    test = rng.choice(list(VALUES))
    made = records.result(name, visit, test, round(rng.uniform(*VALUES[test]), 1), now - rng.uniform(60, 18_000))
    if rng.random() < 2 / 3:
        made |= {
            "code": records.coded(records.LOINC, rng.choice(OTHER_TESTS)),
            "valueQuantity": {"value": 30, "unit": "/min"},
        }
    return made


def people(count, now):
    """One in four is a child with a UTI assessment; the others are adults."""
    return [(adult_at_high_risk if number % 4 else febrile_child)(f"p{number}", now) for number in range(count)]


def timed(action, rounds=3):
    def once():
        started = time.perf_counter()
        assert action().returncode == 0
        return time.perf_counter() - started

    return statistics.median(once() for _ in range(rounds))


def write_export(path, patients, rng, now):
    with path.open("w") as file:
        for person in people(patients, now):
            results = (observation(rng, f"{person[0]['id']}-{n}", person[1], now) for n in range(100 - len(person)))
            file.writelines(json.dumps(resource) + "\n" for resource in (*person, *results))
    return path


def cpu_seconds(server):
    fields = Path(f"/proc/{server.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def send_all(server, requests):
    def send(share):
        with closing(http.client.HTTPConnection("127.0.0.1", server.port)) as connection:
            for request in share:
                connection.request(*request)
                response = connection.getresponse()
                assert response.read()
                assert response.status == 200

    with ThreadPoolExecutor(CONNECTIONS) as pool:
        list(pool.map(send, [requests[start::CONNECTIONS] for start in range(CONNECTIONS)]))


def cpu_for_each(server, requests):
    before = cpu_seconds(server)
    send_all(server, requests)
    server.settle()
    return (cpu_seconds(server) - before) / len(requests) * 1000


def over_http(folder, rng, now):
    with Server(folder / "served", "--demo-models") as server:
        ward = people(200, now)
        server.client.post("/fhir", json=records.bundle([resource for person in ward for resource in person]))
        server.settle()
        for size, requests in ((1, 4000), (100, 400)):
            visits = [rng.choice(ward)[1] for _ in range(requests)]
            bundles = [
                [observation(rng, f"o{size}-{n}-{i}", visit, now) for i in range(size)]
                for n, visit in enumerate(visits)
            ]
            cost = cpu_for_each(server, [("POST", "/fhir", json.dumps(records.bundle(each))) for each in bundles])
            print(f"  POST /fhir, {size} at a time, stored and scored: {cost:.2f} ms of CPU a request")
        searches = [("GET", f"/fhir/RiskAssessment?subject=Patient/p{4 * (n % 50) + 1}") for n in range(2000)]
        print(f"  GET RiskAssessment, audited: {cpu_for_each(server, searches):.2f} ms of CPU a request")


def main():
    rng, now = random.Random(0), time.time()
    print("Through each interface, on simulated patients")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        print(f"  febris --help: {timed(lambda: febris(folder, '--help')):.2f} s")
        print(f"  febris query uti: {timed(lambda: febris(folder, 'query', 'uti', '--demo-models')):.2f} s")
        for patients in (1, 100, 1000):
            path = write_export(folder / "export.ndjson", patients, rng, now)
            for form in ([], ["--json"]):
                seconds = timed(
                    lambda path=path, form=form: febris(folder, "assess", path, "--demo-models", *form),
                    3 if patients < 1000 else 1,
                )
                print(f"  {' '.join(['febris assess', *form])}, {patients:,} × 100 resources: {seconds:.2f} s")
        with Server(folder / "loaded", "--demo-models") as server:
            started = time.perf_counter()
            assert febris(folder, "load", path, "--to", server.url).returncode == 0
            server.settle()
            print(f"  febris load, {patients:,} × 100 resources, until scored: {time.perf_counter() - started:.2f} s")
        over_http(folder, rng, now)


if __name__ == "__main__":
    main()
