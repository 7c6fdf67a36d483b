"""The sizing run: measures what a patient costs in memory, disk and CPU, with every service running.

The patients and the EHR are simulated. Kafka is one real broker, and Redis has its default settings but saves nothing.
It needs Linux's /proc.
"""

import argparse
import multiprocessing
import random
import tempfile
import time
from contextlib import ExitStack, contextmanager
from itertools import islice
from pathlib import Path

import msgspec
import redis
import uvicorn

from benchmarks import latency, populations
from benchmarks.cluster_usage import print_cost, print_cpu, print_peak_memory, usage
from benchmarks.load import send_all
from febris.cli.serve import SERVICES
from febris.demo import records
from febris.shared.chart.time import HOUR
from tests.cluster.daemons import Daemon, is_open, tool
from tests.cluster.deployment import Backends, Deployment
from tests.support.load import home_with_a_live_network
from tests.support.picu import install_simulated_model, well_child_in_picu
from tests.support.servers import eventually, free_port

PARTITIONS = "12"
PARTS = 4
"""The mix is sent in so many parts, to show whether a patient costs more once there are more."""
PATIENTS_PER_BUNDLE = 20
FURTHER_RESULTS = 4000
PICU_BEDS, PICU_ROUNDS = 50, 20
LONGEST_WAIT_SECONDS = 3600


def _serve_ehr(port, writes):
    async def app(scope, receive, send):
        while (await receive()).get("more_body"):
            pass
        writes.value += 1
        await send({"type": "http.response.start", "status": 201, "headers": [(b"content-length", b"0")]})
        await send({"type": "http.response.body"})

    uvicorn.run(app, host="127.0.0.1", port=port, lifespan="off", log_level="error", interface="asgi3")


@contextmanager
def ehr():
    """Run an EHR that takes every write and keeps none. Yield its FHIR address, and its count of writes."""
    port, writes = free_port(), multiprocessing.Value("q")
    server = multiprocessing.Process(target=_serve_ehr, args=(port, writes))
    server.start()
    try:
        eventually(lambda: is_open(port))
        yield f"http://127.0.0.1:{port}/fhir", writes
    finally:
        server.kill()
        server.join()


def own_backends(folder, resources):
    """Start Kafka and Redis, whatever servers the environment names, since they are measured too."""
    backends, port = resources.enter_context(Backends(folder)), free_port()
    command = tool("redis-server"), "--bind", "127.0.0.1", "--port", port, "--save", ""
    backends.redis = backends.enter_context(Daemon(folder / "redis", port, *command))
    backends.variables = {"FEBRIS_REDIS": f"redis://127.0.0.1:{port}"}
    return backends.start()


class Run:
    """A Run feeds one cluster, and prints what each kind of input has cost it."""

    def __init__(self, backends, cluster, writes):
        self.cluster, self.writes, self.rng, self.patients = cluster, writes, random.Random(0), 0
        self.processes = {name: cluster[name] for name in SERVICES} | {
            "Kafka": backends.broker,
            "Redis": backends.redis,
        }
        self.visits = []
        """These are the last visits of the patients who were sent first, whose charts may have left the cache."""

    def usage(self):
        """Return what the cluster has spent and stored so far."""
        return usage(self.processes, self.cluster.settings)

    def settle(self):
        """Wait until all is scored and written back. It asks seldom, as each answer costs a service some CPU."""
        while not all(self._is_idle(name) for name in SERVICES):
            time.sleep(0.5)
        self.cluster.settle(LONGEST_WAIT_SECONDS)

    def _is_idle(self, name):
        assert self.cluster[name].process.poll() is None, self.cluster[name].log_path.read_text()[-3000:]
        status = self.cluster[name].client.get("/status").json()
        return status.get("lag") == 0 and not (status.get("write_back") or {}).get("backlog")

    def send(self, bundles):
        """Post each list of resources as a Bundle, and wait until all is scored and written back."""
        requests = (("POST", "/fhir", msgspec.json.encode(records.bundle(each))) for each in bundles)
        while some := list(islice(requests, 64)):
            send_all(self.cluster["ingest"], some)
        self.settle()

    def _bundles_of(self, make_patient, count):
        for start in range(0, count, PATIENTS_PER_BUNDLE):
            some = [make_patient(self.rng, time.time()) for _ in range(min(PATIENTS_PER_BUNDLE, count - start))]
            if len(self.visits) < FURTHER_RESULTS:
                self.visits += [resources[1] for resources in some]
            yield [resource for resources in some for resource in resources]

    def admit(self, make_patient, count):
        """Send so many new patients."""
        self.patients += count
        self.send(self._bundles_of(make_patient, count))

    @contextmanager
    def measuring(self, what, count):
        """Print the cost of each of `count` things that the block sends."""
        before, writes = self.usage(), self.writes.value
        yield
        print_cost(what, count, before, self.usage())
        print(f"  Writes to the EHR: {(self.writes.value - writes) / count:.2f}")

    def measure_patients(self, what, make_patient, count):
        """Print the cost of a new patient of one kind."""
        with self.measuring(what, count):
            self.admit(make_patient, count)

    def measure_mix(self, count):
        """Print the cost of a patient of the mix, in each part of it and then overall."""
        with self.measuring("patient of the mix, overall", count // PARTS * PARTS):
            for part in range(1, PARTS + 1):
                self.measure_patients(f"patient of the mix, part {part}", populations.mixed_patient, count // PARTS)
                print_peak_memory(self.processes)

    def measure_results(self):
        """Print the cost of a further result for a patient who is known, sent singly."""
        kinds = {"result that no model reads": populations.routine_result, "adult's heart rate": populations.vital_sign}
        for what, make_result in kinds.items():
            visits = self.visits[:FURTHER_RESULTS]
            with self.measuring(what, len(visits)):
                self.send([make_result(self.rng, visit, time.time() - HOUR)] for visit in visits)

    def measure_revisions(self):
        """Print the cost of a result that changes an assessment. Each is scored before the child's next is sent."""
        now = time.time()
        ward = [well_child_in_picu(f"bed-{bed}", now + 2 * HOUR)[1:] for bed in range(PICU_BEDS)]
        self.send(ward)
        with self.measuring("heart rate in a child's first hours in the PICU", PICU_BEDS * PICU_ROUNDS):
            for number in range(PICU_ROUNDS):
                self.send([populations.vital_sign(self.rng, stay, now - 60 * number)] for _, stay, *_ in ward)

    def measure_rebuild(self):
        """Empty Redis, and print how long it takes until all is scored again."""
        before, writes = self.usage(), self.writes.value
        with redis.Redis.from_url(self.cluster.settings.redis) as client:
            client.flushall()
            self.settle()
        after = self.usage()
        seconds = after.seconds - before.seconds
        print(f"A rebuild after Redis was emptied: {self.patients / seconds:,.0f} patients a second ({seconds:.0f} s)")
        print(f"  Redis, MB: {before.redis_bytes / 1e6:,.1f} before, {after.redis_bytes / 1e6:,.1f} after")
        print(f"  Writes to the EHR, in all: {self.writes.value - writes}")
        print_cpu(self.patients, before, after)
        print_peak_memory(self.processes)


def main():
    """Start a cluster, and print the cost of each kind of input, of a rebuild, and the delay under load."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--patients", type=int, default=10_000, help="of the mix; the other feeds have a twentieth")
    parser.add_argument("--no-latency", action="store_true", help="leave out the half minute at 500 results a second")
    options = parser.parse_args()
    few = max(options.patients // 20, 1000)
    with ExitStack() as resources:
        folder = Path(resources.enter_context(tempfile.TemporaryDirectory()))
        ehr_url, writes = resources.enter_context(ehr())
        backends = own_backends(folder, resources)
        install_simulated_model(home := home_with_a_live_network(folder))
        cluster = Deployment(backends, home, FEBRIS_EHR_URL=ehr_url, FEBRIS_KAFKA_PARTITIONS=PARTITIONS)
        resources.enter_context(cluster).add(*SERVICES)
        run = Run(backends, cluster, writes)
        run.send([populations.PLACES])
        run.admit(populations.plain_adult, 200)  # What is stored once for each partition is no cost of a patient.
        run.measure_patients("adult with three visits and a diagnosis", populations.plain_adult, few)
        run.measure_patients("patient of another EHR", populations.patient_of_another_ehr, few)
        run.measure_mix(options.patients)
        run.measure_results()
        run.measure_revisions()
        run.measure_rebuild()
        if not options.no_latency:
            latency.measure(cluster["ingest"], cluster["publish"], run.settle)


if __name__ == "__main__":
    main()
