"""Against third-party FHIR software: a server to write back to, two validators, and a client."""

import os
import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import httpx
import pytest
from fhir.resources.R4B import get_fhir_model_class
from fhirpy import SyncFHIRClient

from febris.demo import records
from services.bn.demo import demo_tables
from services.bn.network import FILE, encode_tables
from services.publish.resource import risk_assessment
from shared.modelling.assessment import Grade
from shared.modelling.model import Package
from shared.modelling.registry import Registry
from tests.support.servers import Server, eventually, medplum, validator_findings, verdict
from tests.support.stories import adult_at_high_risk, febrile_child

KILLS = int(os.environ.get("FEBRIS_TEST_KILLS", "3"))


@pytest.fixture
def home(tmp_path):
    registry = Registry(tmp_path / "home")
    registry.add("uti", Package(Grade.SITE, {FILE: encode_tables(demo_tables())}))
    registry.promote("uti")
    return tmp_path / "home"


def everything_in(ehr):
    found = []
    while (
        page := httpx.get(f"{ehr}/RiskAssessment", params={"_count": 1000, "_offset": len(found)}, timeout=60)
        .json()
        .get("entry")
    ):
        found += [entry["resource"] for entry in page]
    return found


def test_kill_9_under_load_loses_nothing_acknowledged_and_duplicates_nothing(home):
    """Nothing is sent twice, and each child's verdict needs every one of its requests, so no loss can be hidden."""
    rng, numbers, stop, acknowledged = random.Random(KILLS), count(), threading.Event(), {}

    def send(url):
        with httpx.Client(base_url=url, timeout=30) as client:
            while not stop.is_set():
                number = next(numbers)
                resources = febrile_child(f"c{number}", time.time(), nitrite="positive")
                requests = [("POST", "/fhir", resource) for resource in resources]
                requests += [("DELETE", f"/fhir/Condition/c{number}-suspicion", None)] * (number % 4 == 0)
                try:
                    for method, path, body in requests:
                        client.request(method, path, json=body).raise_for_status()
                except httpx.TransportError:
                    time.sleep(0.05)
                else:
                    acknowledged[f"c{number}"] = "entered-in-error" if number % 4 == 0 else "likely"

    def state(resource):
        return resource["status"] if resource["status"] == "entered-in-error" else verdict(resource)

    with medplum() as ehr, Server(home, FEBRIS_EHR_URL=ehr) as server, ThreadPoolExecutor(4) as senders:
        running = [senders.submit(send, server.url) for _ in range(4)]
        try:
            for _ in range(KILLS):
                time.sleep(rng.uniform(0.3, 1.5))
                server.kill()
                server.start()
        finally:
            stop.set()
        for sender in running:
            sender.result()
        status = server.settle(600)
        served = {child: [state(found) for found in server.assessments(child)] for child in acknowledged}
        written = everything_in(ehr)

    print(f"{KILLS} kills, {len(acknowledged)} children acknowledged, {len(written)} RiskAssessments in the EHR")
    in_ehr = {resource["subject"]["reference"].removeprefix("Patient/"): state(resource) for resource in written}
    assert len(acknowledged) > KILLS
    assert max(Counter(resource["subject"]["reference"] for resource in written).values()) == 1
    for child, expected in acknowledged.items():
        # One that is withdrawn before it is scored or sent need never appear.
        assert (served[child] or ["entered-in-error"], in_ehr.get(child, "entered-in-error")) == ([expected], expected)
    assert (status["parked"], status["write_back"]["rejected"]) == (0, 0)


def test_a_third_party_client_and_server_see_an_amendment_and_a_withdrawal(home):
    *rest, nitrite = febrile_child(now=time.time(), nitrite="positive")
    with medplum() as ehr, Server(home, FEBRIS_EHR_URL=ehr) as server:
        client = SyncFHIRClient(f"{server.url}/fhir")

        def ehr_shows(status, expected):
            return eventually(lambda: [(r["status"], verdict(r)) for r in everything_in(ehr)] == [(status, expected)])

        client.resource("Bundle", **records.bundle(rest, "transaction")).create()
        assert ehr_shows("preliminary", "insufficient-data")
        client.resource("Observation", **nitrite).save()
        assert ehr_shows("amended", "likely")
        server.settle()
        (found,) = client.resources("RiskAssessment").search(subject="Patient/child").fetch_all()
        assert verdict(found) == "likely"
        client.reference("Encounter", "child-visit").delete()
        assert ehr_shows("entered-in-error", "insufficient-data")


def outputs(served, hospital):
    header = {"resourceType": "MessageHeader", "id": "m", "eventUri": "urn:lab:result"}
    guarded = febrile_child("guarded", urine_wbc=0, esterase="negative", crp="1 U/L")
    sent = [*febrile_child(), *adult_at_high_risk(), *guarded, *febrile_child("waiting", crp=1), {"id": "bad"}]
    found = [
        served.post(records.bundle([header, *sent], kind)).json()
        for kind in ("batch", "transaction", "message", "collection")
    ]
    served.client.delete("/fhir/Encounter/child-visit")
    served.settle()
    addresses = [f"RiskAssessment?patient={name}" for name in ("child", "adult", "guarded", "waiting", "nobody")]
    addresses += ["metadata", "RiskAssessment", f"RiskAssessment/{served.assessments('child')[0]['id']}/_history"]
    hospital.send(*sent)
    found += [risk_assessment(issued, for_ehr=True) for issued in hospital.ehr.writes]
    return found + [served.client.get(f"/fhir/{address}").json() for address in addresses]


def test_every_output_passes_fhir_resources(served, hospital):
    found = outputs(served, hospital)

    assert len([get_fhir_model_class(each["resourceType"]).model_validate(each) for each in found]) == 16


def test_every_output_passes_two_independent_validators(served, hospital):
    found = outputs(served, hospital)
    spoilt = [found[4] | {"status": "bogus"}, found[4] | {"prediction": [{"probabilityDecimal": 150}]}]

    findings = validator_findings(found + spoilt)

    assert findings[: len(found)] == [[]] * len(found)
    assert all(findings[len(found) :]), "the validators must be able to fail"
