"""The services as processes on real Kafka and Redis, writing back to Medplum's server."""

import json
import random
import shutil
import signal
import time
from contextlib import closing

import pytest
from hl7.client import MLLPClient

from febris.cli.serve import SERVICES
from febris.demo import records
from febris.shared.storage.kafka_log import KafkaLog
from febris.shared.storage.kafka_setup import DEADLINE_SECONDS
from febris.shared.storage.ports import Message, Topic
from tests.cluster.deployment import Deployment
from tests.support import feeds
from tests.support.hl7v2 import Feed, obx
from tests.support.hooks import cards
from tests.support.hospital import ARRIVAL, YEAR
from tests.support.load import assert_nothing_lost_or_doubled, home_with_a_live_network, under_load
from tests.support.needs import own
from tests.support.servers import Server, eventually, febris, free_port, medplum, verdict
from tests.support.stories import adult_at_high_risk

pytestmark = pytest.mark.cluster


@pytest.fixture(scope="module")
def ehr():
    with medplum() as running:
        yield running


@pytest.fixture(scope="module")
def cluster(backends, ehr, tmp_path_factory):
    home = home_with_a_live_network(tmp_path_factory.mktemp("cluster"))
    with Deployment(backends, home, FEBRIS_EHR_URL=ehr.url, FEBRIS_MLLP_PORT=str(free_port())) as deployment:
        yield deployment.add(*SERVICES)


@pytest.fixture
def survives(cluster, ehr, request):
    def survives(fault):
        with under_load(cluster["ingest"].url, f"{abs(hash(request.node.name)):x}-") as acknowledged:
            eventually(lambda: len(acknowledged) > 1)
            fault()
        cluster.settle()
        assert_nothing_lost_or_doubled(acknowledged, cluster["publish"], ehr)

    return survives


def test_hl7_reaches_a_card_whose_link_another_replica_opens(cluster):
    feed, now = Feed("H77", arrival=time.time() - 7200), time.time()
    with MLLPClient("127.0.0.1", cluster.settings.mllp_port) as client:
        for message in (*feed.suspected_uti(), feed.oru(obx("nitrite", "POS"), obx("XQ", 1), collected=now - 3600)):
            assert b"MSA|AA" in client.send_message(message)
    cluster.settle()
    patient = records.patient("e", ARRIVAL - 4 * YEAR) | {"identifier": [{"system": "urn:mrn", "value": "H77"}]}
    (card,) = cards(cluster["publish"], "e", prefetch={"patient": patient})
    other = cluster.add("publish").replicas["publish"].pop()

    assert "Urine nitrite" in other.client.get(card["links"][0]["url"].removeprefix(cluster["publish"].url)).text
    assert "H77" in other.client.get("/").text
    eventually(lambda: "XQ" in other.client.get("/feed").text)
    other.process.terminate()
    other.process.wait()


def test_a_back_load_of_files_by_type_makes_one_write_for_each_assessment(cluster, ehr, tmp_path):
    resources = [each for number in range(120) for each in adult_at_high_risk(f"bulk{number}", time.time())]
    for number, name in enumerate(("Patient", "Encounter", "Condition")):
        lines = (json.dumps(each) for each in resources if each["resourceType"] == name)
        (tmp_path / f"{number}.ndjson").write_text("\n".join(lines))

    assert febris(cluster.home, "load", tmp_path, "--to", cluster["ingest"].url).returncode == 0
    cluster.settle()

    written = [each for each in ehr.everything() if each["subject"].get("reference", "").startswith("Patient/bulk")]
    assert [(verdict(each), each["status"]) for each in written] == [("high-risk", "final")] * 120


@pytest.mark.parametrize("name", SERVICES)
def test_kill_9_of_a_service(cluster, survives, name):
    def fault():
        cluster[name].kill()
        cluster[name].start()

    survives(fault)


def test_replicas_join_and_leave_by_sigterm(cluster, survives):
    names = [name for name in SERVICES if name != "ingest"]

    def fault():
        cluster.add(*names)
        leaving = [cluster.replicas[name].pop(0) for name in names]
        for replica in leaving:
            replica.process.terminate()
        assert [replica.process.wait(30) for replica in leaving] == [0] * len(names)

    survives(fault)


def test_a_replica_that_freezes_and_wakes_after_losing_its_partitions(cluster, survives):
    def fault():
        frozen = cluster["scoring"]
        frozen.process.send_signal(signal.SIGSTOP)
        cluster.add("scoring")
        time.sleep(1)
        frozen.process.send_signal(signal.SIGCONT)

    survives(fault)
    cluster.replicas["scoring"].pop().process.terminate()


def test_kill_9_of_the_broker(backends, cluster, survives):
    broker = own(backends.broker)

    def fault():
        broker.kill()
        started = time.monotonic()
        response = cluster["ingest"].client.post("/fhir", json=adult_at_high_risk("never")[0])
        assert (response.status_code, response.headers["Retry-After"], time.monotonic() - started < 12) == (
            503,
            "5",
            True,
        )
        assert "febris_storage_up 0.0" in cluster["scoring"].client.get("/metrics").text
        broker.start()

    survives(fault)


def test_a_broker_that_hangs_gets_503s_and_no_more_sends(backends, cluster, survives):
    broker = own(backends.broker)

    def fault():
        broker.process.send_signal(signal.SIGSTOP)
        try:
            replies = [cluster["ingest"].client.post("/fhir", json=adult_at_high_risk("never")[0]) for _ in range(3)]
        finally:
            broker.process.send_signal(signal.SIGCONT)
        assert [reply.status_code for reply in replies] == [503] * 3
        assert replies[-1].elapsed.total_seconds() < DEADLINE_SECONDS

    survives(fault)


def test_kill_9_of_redis(backends, survives):
    redis = own(backends.redis)

    def fault():
        redis.kill()
        time.sleep(1)
        redis.start()

    survives(fault)


@pytest.mark.parametrize("lost", ["the last seconds", "everything"])
def test_redis_comes_back_having_lost(backends, cluster, ehr, survives, tmp_path, lost):
    redis = own(backends.redis)
    cluster["ingest"].client.post("/fhir", json=records.bundle(old := adult_at_high_risk(lost[:3], time.time())))
    cluster.settle()

    def fault():
        files = redis.folder / "appendonlydir"
        redis.kill()
        shutil.copytree(files, tmp_path / "earlier")
        redis.start()
        time.sleep(3)
        redis.kill()
        shutil.rmtree(files)
        if lost != "everything":
            shutil.copytree(tmp_path / "earlier", files)
        redis.start()
        cluster["ingest"].client.post(
            "/fhir", json=records.encounter(f"{lost[:3]}-again", old[0], "AMB", time.time() - 60)
        )

    survives(fault)
    (sent,) = [found for found in ehr.everything() if found["subject"].get("reference") == f"Patient/{lost[:3]}"]
    assert verdict(cluster["publish"].assessments(lost[:3])[0]) == "high-risk", "its history must have been rebuilt"
    assert sent["status"] == "final", "a rebuild must not send again what the EHR already has"


def test_an_ehr_outage(cluster, ehr, survives):
    def fault():
        ehr.toggle_outage()
        eventually(lambda: cluster["publish"].client.get("/status").json()["write_back"]["fault"] == "HTTP 503")
        time.sleep(2)
        ehr.toggle_outage()

    survives(fault)


def test_records_that_cannot_be_decoded(cluster, survives):
    def fault():
        with closing(KafkaLog(cluster.settings)) as log:
            log.append(
                [
                    Message(topic, f"Patient/garbled-{n}", b"\xc1")
                    for topic in (Topic.FACTS, Topic.ASSESSMENTS)
                    for n in range(8)
                ]
            )

    survives(fault)
    assert "could not be decoded" in febris(cluster.home, "unmapped", **cluster.variables).stdout


def as_compared(resource):
    """Less when it was made, and how many versions it took."""
    rolling = resource["method"]["coding"][0]["code"] == "ied"
    predictions = [each | {"whenPeriod": None} if rolling else each for each in resource["prediction"]]
    return resource | {"meta": None, "occurrenceDateTime": None, "prediction": predictions}


def test_one_feed_gives_the_same_assessments_on_one_machine_and_on_the_cluster(backends, corpus, tmp_path):
    rng, now, home = random.Random(0), time.time(), home_with_a_live_network(tmp_path)
    tags = [f"t{number}-" for number in range(12)]
    messages = [message for tag in tags for message in feeds.feed(rng, now, tag)]
    files = [corpus / "fhir" / folder for folder in ("synthea-bundles", "synthea-bulk", "us-core")]
    assessed = json.loads(febris(home, "assess", *files, "--json").stdout)["entry"]
    patients = [tag + name for tag in tags for name in feeds.PATIENTS]
    patients += [entry["resource"]["subject"]["reference"].removeprefix("Patient/") for entry in assessed]

    def results(ingest, reader, settle):
        for message in feeds.disordered(rng, messages):
            request = ("DELETE", f"/fhir/{message}", None) if isinstance(message, str) else ("POST", "/fhir", message)
            ingest.client.request(*request[:2], json=request[2]).raise_for_status()
        assert febris(home, "load", *files, "--to", ingest.url).returncode == 0
        settle()
        found = (resource for patient in patients for resource in reader.assessments(patient))
        return {resource["id"]: as_compared(resource) for resource in found if resource["status"] != "entered-in-error"}

    with Server(home) as machine:
        alone = results(machine, machine, machine.settle)
    with Deployment(backends, home) as cluster:
        cluster.add(*SERVICES, "scoring")
        assert results(cluster["ingest"], cluster["publish"], cluster.settle) == alone
        assert febris(home, "replay", **cluster.variables).returncode == 0
        cluster.settle()
        replayed = {
            key: as_compared(cluster["publish"].client.get(f"/fhir/RiskAssessment/{key}").json()) for key in alone
        }

    assert (replayed, len(alone) > 50) == (alone, True)
