"""Measures how long a new child waits, and how many adults reach the EHR first, while adults are handled in bulk.

The patients are simulated, and the EHR is a stand-in that takes every write.
"""

import argparse
import json
import statistics
import tempfile
import threading
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from pathlib import Path
from typing import NamedTuple

from benchmarks.load import send_all
from febris.demo import records
from tests.cluster.deployment import Backends, Deployment
from tests.support.load import home_with_a_live_network
from tests.support.servers import Server, eventually, febris, verdict
from tests.support.stories import adult_at_baseline, adult_at_high_risk, febrile_child

CLINIC = {"resourceType": "Location", "id": "clinic", "name": "Clinic"}
BETWEEN_CHILDREN = 0.3
PATIENCE = 1800
SECONDS_OF_WRITES = 20
"""Children go on coming for this long at most while only write-back has work left."""

_numbers = count()


class Ehr(ThreadingHTTPServer):
    """The Ehr notes when each write arrives, and answers after a delay."""

    def __init__(self, delay):
        super().__init__(("127.0.0.1", 0), _Write)
        self.delay, self.adults, self.children = delay, [], {}
        self.url = f"http://127.0.0.1:{self.server_port}/fhir"

    def adults_ahead_of(self, child, since):
        """Wait for a child's `likely`, and count the adults' writes that came between a time and that one."""
        written = eventually(lambda: self.children.get(f"Patient/{child}"), PATIENCE)
        return sum(since < each < written for each in self.adults)


class _Write(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = -1  # An answer in two packets would wait for TCP's delayed acknowledgement.

    def do_PUT(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        resource = json.loads(body)
        if verdict(resource) == "likely":
            self.server.children.setdefault(resource["subject"]["reference"], time.monotonic())
        else:
            self.server.adults.append(time.monotonic())
        time.sleep(self.server.delay)
        self.send_response(200)
        self.send_header("Content-Type", "application/fhir+json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class Site(NamedTuple):
    """A Site is a running Febris, on one machine or on a cluster."""

    ingest: Server
    publish: Server
    servers: list[Server]
    variables: dict[str, str]
    ehr: Ehr

    def run(self, *arguments):
        """Run a command of Febris's against this site."""
        done = febris(self.ingest.home, *arguments, **self.variables)
        assert done.returncode == 0, done.stderr

    def lag(self):
        """Return the work that is left, but for write-back's."""
        return sum(server.client.get("/status").json()["lag"] for server in self.servers)

    def backlog(self):
        """Return the work that write-back has left."""
        return self.publish.client.get("/status").json()["write_back"]["backlog"]


@contextmanager
def running(folder, ehr, *, on_cluster):
    """Start Febris with write-back to this EHR."""
    home = home_with_a_live_network(folder)
    if not on_cluster:
        with Server(home, FEBRIS_EHR_URL=ehr.url) as server:
            yield Site(server, server, [server], {}, ehr)
        return
    with Backends(folder) as backends, Deployment(backends.start(), home, FEBRIS_EHR_URL=ehr.url) as cluster:
        cluster.add(*(names := ("ingest", "scoring", "publish")))
        yield Site(cluster["ingest"], cluster["publish"], [cluster[name] for name in names], cluster.variables, ehr)


def adults(how_many):
    """Return the resources of new adults, half of them at high risk, who were all seen in one clinic."""
    now, stories = time.time(), (adult_at_baseline, adult_at_high_risk)
    made = [stories[number % 2](f"adult-{next(_numbers)}", now) for number in range(how_many)]
    for _, visit, *_ in made:
        visit["location"] = [{"location": {"reference": "Location/clinic"}}]
    return made


def export(folder, people):
    """Write people as a bulk export is written, with a file for each type of resource."""
    lines = defaultdict(list)
    for resource in (resource for person in people for resource in person):
        lines[resource["resourceType"]].append(json.dumps(resource))
    folder.mkdir()
    for resource_type, some in lines.items():
        (folder / f"{resource_type}.ndjson").write_text("\n".join(some))
    return folder


def posting(site, people, per_bundle):
    """Return a job that posts people in Bundles, as fast as they are taken, with no mark of a load."""
    shares = (people[start : start + per_bundle] for start in range(0, len(people), per_bundle))
    bundles = (records.bundle([resource for person in share for resource in person]) for share in shares)
    requests = [("POST", "/fhir", json.dumps(bundle)) for bundle in bundles]
    return lambda: send_all(site.ingest, requests)


def one_child(site):
    """Send a new child. Return the seconds from sending until readable, and the adults written ahead of the child."""
    name = f"child-{next(_numbers)}"
    bundle, sent = records.bundle(febrile_child(name, time.time())), time.monotonic()
    site.ingest.client.post("/fhir", json=bundle).raise_for_status()
    acknowledged = time.monotonic()
    while not site.publish.assessments(name):
        time.sleep(0.01)
    return time.monotonic() - sent, site.ehr.adults_ahead_of(name, acknowledged)


def measure(site, title, job):
    """Send one child after another while a job and the work that it causes go on, and print how they fared."""
    started, children = time.monotonic(), []

    def send_children_while(condition):
        while condition():
            children.append(one_child(site))
            time.sleep(BETWEEN_CHILDREN)

    with ThreadPoolExecutor(1) as pool:
        running_job = pool.submit(job)
        send_children_while(lambda: not running_job.done() or site.lag())
        running_job.result()
    scored, waits = time.monotonic(), [wait for wait, _ in children]
    send_children_while(lambda: site.backlog() and time.monotonic() < scored + SECONDS_OF_WRITES)
    print(
        f"{title}: all scored in {scored - started:.1f} s. {len(waits)} children were readable in "
        f"{statistics.median(waits):.2f} s at the median and {max(waits):.2f} s at worst, "
        f"with at most {max(ahead for _, ahead in children)} adults written first.",
        flush=True,
    )


def load(site, folder, size):
    """Load adults with `febris load`, with one child in the middle of the load."""
    people = adults(size)
    people.insert(size // 2, febrile_child("loaded-child", time.time()))
    files, started = export(folder / "export", people), time.monotonic()
    measure(site, "febris load", lambda: site.run("load", files, "--to", site.ingest.url))
    print(f"  Adults written before the child in the load: {site.ehr.adults_ahead_of('loaded-child', started)}")


def rename(site):
    """Rename the clinic, and give the change a moment to show as lag."""
    site.ingest.client.post("/fhir", json=CLINIC | {"name": "Outpatients"}).raise_for_status()
    time.sleep(0.5)


def change_mode(site):
    """Make the adults' model silent, and wait until the servers have seen that."""
    site.run("models", "mode", "ied", "silent")
    time.sleep(2)


def main():
    """Run each kind of bulk work in turn. Those that add more adults come last."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--adults", type=int, default=20_000)
    parser.add_argument("--cluster", action="store_true", help="run on real Kafka and Redis")
    parser.add_argument("--ehr-ms", type=float, default=0, help="how long the EHR takes over each write")
    options = parser.parse_args()
    size = options.adults
    with tempfile.TemporaryDirectory() as name, Ehr(options.ehr_ms / 1000) as ehr:
        threading.Thread(target=ehr.serve_forever, daemon=True).start()
        with running(Path(name), ehr, on_cluster=options.cluster) as site:
            site.ingest.client.post("/fhir", json=CLINIC).raise_for_status()
            one_child(site)
            measure(site, "At rest", lambda: time.sleep(2))
            load(site, Path(name), size)
            measure(site, "A renamed Location", lambda: rename(site))
            measure(site, "febris replay", lambda: site.run("replay"))
            measure(site, "A change of mode", lambda: change_mode(site))
            site.run("models", "mode", "ied", "live")
            time.sleep(2)
            eventually(lambda: not site.lag(), PATIENCE)
            for per_bundle in (1, 200, size):
                measure(site, f"Bundles of {per_bundle} adults", posting(site, adults(size), per_bundle))
        ehr.shutdown()


if __name__ == "__main__":
    main()
