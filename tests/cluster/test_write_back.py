"""Patients whose writes fail or hang, on Kafka and Redis."""

import json
import threading
import time

import pytest

from febris.demo import records
from tests.cluster.deployment import Deployment
from tests.support.keys import web
from tests.support.servers import eventually, febris
from tests.support.stories import adult_at_high_risk

pytestmark = pytest.mark.cluster


def test_the_others_go_while_some_patients_fail_or_hang(backends, tmp_path):
    taken, released = set(), threading.Event()

    def answer(asked):
        name = json.loads(asked.body)["subject"]["reference"].removeprefix("Patient/")
        if name.startswith("forbidden"):
            return 403, {}
        if name.startswith("hanging"):
            released.wait()
        taken.add(name)
        return 200, {}

    with web(answer) as ehr, Deployment(backends, tmp_path / "home", FEBRIS_EHR_URL=ehr.url) as cluster:
        cluster.callback(released.set)
        cluster.add("ingest", "risk", "publish")
        for kind in ("forbidden", "hanging", "well"):
            adults = [each for number in range(20) for each in adult_at_high_risk(f"{kind}{number}", time.time())]
            cluster["ingest"].client.post("/fhir", json=records.bundle(adults)).raise_for_status()
        eventually(lambda: len(taken) == 20)
        eventually(lambda: cluster["publish"].client.get("/status").json()["write_back"]["rejected"] == 20)
        assert febris(cluster.home, "rejected", **cluster.variables).stdout.count("HTTP 403") == 20

        released.set()

        eventually(lambda: len(taken) == 40)
        cluster["publish"].process.terminate()
        assert cluster["publish"].process.wait(25) == 0
