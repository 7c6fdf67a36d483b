"""Bodies that are legal, but large or many."""

import gc
import gzip
import json
import resource
import threading
import time
import tracemalloc
import urllib.error
import urllib.request
import weakref
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import httpx
import pytest

from febris.demo import records
from febris.services.ingest import intake, pools
from febris.services.ingest.fhir import body
from febris.services.ingest.hl7 import long_batches
from febris.shared.hl7.wire import framed
from febris.shared.runtime.messages import decode_event
from febris.shared.storage.ports import Topic
from febris.shared.web import memory, system
from tests.ingest.reading import observation
from tests.support.hl7v2 import Feed, obx
from tests.support.hospital import NOW, terminology
from tests.support.machine import InProcess
from tests.support.servers import Server, eventually, verdict
from tests.support.stories import febrile_child
from tests.web.serving import connect, post_head, serving

MIB = 1 << 20
PATIENT = json.dumps({"resourceType": "Patient", "id": "child"}).encode()
MESSAGE = Feed().oru(obx("crp", 5)).encode()


def attachment(size):
    return b'{"resourceType":"Binary","data":"%b"}' % (b"A" * size)


def with_many(resource, field, item, count):
    return json.dumps(resource).encode()[:-1] + b',"%b":[%b]}' % (field, b",".join([item] * count))


def post(url, content):
    """This client asks for the connection to be closed, and reads only when it has sent everything."""
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, content, 120) as response:
            return response.status, None
    except urllib.error.HTTPError as error:
        with error:
            return error.code, error.headers["Retry-After"]


def held():
    return memory.HELD._value.get()


@pytest.fixture
def running(tmp_path):
    with InProcess(tmp_path / "home") as found:
        yield found


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_in_2_gib_eight_large_bodies_and_one_of_tiny_values_are_all_taken_in_the_end(tmp_path):
    def until_taken(content):
        while (answer := post(f"{server.url}/fhir", content)) == (503, "5"):
            time.sleep(0.3)
        return answer[0]

    tiny_values = with_many(observation("8310-5"), b"component", b"{}", 7_900_000)
    with Server(tmp_path / "home") as server, ThreadPoolExecutor(9) as senders:
        resource.prlimit(server.process.pid, resource.RLIMIT_AS, (2048 * MIB,) * 2)

        assert list(senders.map(until_taken, [attachment(74 * MIB)] * 8 + [tiny_values])) == [200] * 9
        assert "memory ran out" not in server.log_path.read_text()
        assert "febris_request_memory_bytes 0.0" in server.client.get("/metrics").text


def test_what_does_not_fit_is_told_to_come_again_while_live_messages_go_on(tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "MAX_HELD_BYTES", 14 * MIB)
    monkeypatch.setattr(memory, "KEPT_FOR_SMALL_BODIES", MIB)
    large, frame = attachment(8 * MIB), framed(MESSAGE + b"NTE|||" + b"x" * 8 * MIB)
    with serving(tmp_path / "home") as ports, connect(ports.mllp) as engine:

        def answers():
            url = f"http://127.0.0.1:{ports.http}"
            chunked = httpx.post(f"{url}/fhir", content=iter([large]), timeout=60).status_code
            acknowledged = []
            for each in (frame, framed(MESSAGE)):
                engine.sendall(each)
                acknowledged.append(engine.recv(9999).partition(b"MSA|")[2][:2])
            return post(f"{url}/fhir", large), chunked, post(f"{url}/fhir", attachment(MIB))[0], *acknowledged

        with connect(ports.http, post_head(100 * MIB) + b" " * 10 * MIB):
            eventually(lambda: held() == 10 * MIB - memory.FREE_BYTES)
            assert answers() == ((503, "5"), 503, 200, b"AR", b"AA")
        eventually(lambda: held() == 0)
        assert answers() == ((200, None), 200, 200, b"AA", b"AA")


def test_bulk_that_is_being_read_holds_up_only_other_bulk(running, monkeypatch):
    begun, go_on, body_of = threading.Event(), threading.Event(), intake.body_of

    def slowly(received):
        if len(received.body) > 5 * MIB:
            begun.set()
            go_on.wait(60)
        return body_of(received)

    monkeypatch.setattr(intake, "body_of", slowly)
    monkeypatch.setattr(pools, "WAIT_SECONDS", 0.05)
    bomb = gzip.compress(attachment(50 * MIB), 1)
    with ThreadPoolExecutor(1) as sender:
        first = sender.submit(running.client.post, "/fhir", content=attachment(6 * MIB))
        begun.wait(60)
        statuses = [running.client.post("/fhir", content=each).status_code for each in (bomb, attachment(MIB), PATIENT)]
        go_on.set()

    assert (statuses, first.result().status_code) == ([503, 200, 200], 200)
    assert running.client.post("/fhir", content=bomb).status_code == 200


def test_running_out_of_memory_is_no_500_and_sets_nothing_aside(running, monkeypatch):
    def exhausted(*_):
        raise MemoryError

    monkeypatch.setattr("febris.services.ingest.fhir.records._BodyReader._read_resource", exhausted)

    for path, content in (("/fhir", PATIENT), ("/hl7", MESSAGE)):
        response = running.client.post(path, content=content)
        assert (response.status_code, response.headers["Retry-After"]) == (503, "5")
    assert running.machine.log.ends(Topic.INPUT)[0] == 0


def test_a_small_body_that_states_too_much_is_refused_and_not_stored(running, monkeypatch):
    members = [{"reference": f"Observation/{n}"} for n in range(3000)]
    components = [{"valueInteger": n} for n in range(4000)]

    response = running.post(observation("630-4", hasMember=members, component=components))

    assert (response.status_code, "Split it" in response.text) == (413, True)
    assert running.machine.log.ends(Topic.INPUT)[0] == 0


@pytest.mark.parametrize(("field", "problem"), [(b"component", "The field component is too large"), (b"extension", "")])
def test_a_huge_result_stays_with_its_patient_and_is_unusable_if_a_field_that_is_read_was_lost(field, problem):
    result = observation("8310-5", valueQuantity={"value": 39.5, "code": "Cel"})
    (whole,) = intake.read(intake.Input(NOW, json.dumps(result).encode()), terminology()).records

    (record,) = intake.read(intake.Input(NOW, with_many(result, field, b"{}", 200_000)), terminology()).records

    assert (record.key, record.holder, record.facts[0].concept) == (whole.key, whole.holder, "temperature")
    assert record.facts[0].problem.startswith(problem) if problem else record.facts == whole.facts


def test_bulk_is_read_as_a_small_body_is(running, monkeypatch):
    child = febrile_child()
    entries = [{"fullUrl": f"urn:uuid:{n}", "resource": each} for n, each in enumerate(child)]
    entries[0]["resource"] = {name: value for name, value in child[0].items() if name != "id"}
    content = json.dumps(records.bundle([]) | {"entry": entries}).replace("Patient/child", "urn:uuid:0").encode()
    small = intake.read(intake.Input(NOW, content), terminology()).records
    monkeypatch.setattr(body, "_BULK_BYTES", 0)

    assert intake.read(intake.Input(NOW, content), terminology()).records == small
    running.post(records.bundle(child))
    assert [verdict(each) for each in running.assessments("child")] == ["likely"]


def test_a_batch_that_is_read_in_parts_gives_what_a_replay_gives(monkeypatch):
    monkeypatch.setattr(long_batches, "_OUTCOMES_PER_PART", 7)
    monkeypatch.setattr("febris.services.ingest.hl7.message.MAX_SEGMENTS", 10)
    messages = [Feed(str(n % 3)).oru(*[obx("crp", n)] * (20 if n == 5 else 2)) for n in range(12)]
    received = intake.Input(NOW, "".join(messages).encode(), kind="hl7-batch")
    whole = intake.read(received, terminology())

    summary, stored = long_batches.read_in_parts(received, terminology())

    found = [record for each in stored if each.topic is Topic.FACTS for record in decode_event(each.value).records]
    assert sorted(found, key=lambda record: record.position) == whole.records
    assert (summary.tally, summary.unused_input()) == (whole.tally, whole.unused_input())
    assert [item.place for item in summary.unused_input().set_aside] == ["message 6"]


def test_a_batch_of_over_a_million_segments_is_refused_before_it_is_read(running):
    response = running.client.post("/hl7", content=MESSAGE + b"NTE|\r" * 1_000_000)

    assert (response.status_code, "1,000,000 segments" in response.text) == (413, True)


def test_long_codes_are_not_kept_in_the_caches():
    def result(display):
        return json.dumps(observation("8310-5") | {"code": {"coding": [{"display": display}]}}).encode()

    intake.read(intake.Input(NOW, result("x")), terminology())
    tracemalloc.start()
    for number in range(10):
        intake.read(intake.Input(NOW, result(f"{number}{'x' * 200_000}")), terminology())
    kept, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()

    assert kept < 600_000


@pytest.mark.parametrize(
    ("cpu_share", "blocks", "is_collected"),
    [(0.0, 20_000, False), (0.0, 200_000, True), (0.5, 200_000, False), (0.5, 400_000, True)],
)
@pytest.mark.usefixtures("no_collections")
def test_cycles_are_collected_once_memory_has_grown_but_later_while_busy(monkeypatch, cpu_share, blocks, is_collected):
    class Chart:
        def __init__(self):
            self.itself, self.facts = self, [str(n) for n in range(blocks)]

    monkeypatch.setattr(system, "_GROWTH_IN_A_LULL", 100_000)
    monkeypatch.setattr(system, "_GROWTH_WHILE_BUSY", 300_000)
    clocks = SimpleNamespace(monotonic=iter([0, 1]).__next__, process_time=iter([0, cpu_share]).__next__)
    monkeypatch.setattr(system, "time", clocks)
    gc.collect()
    watch, dropped = system.GarbageWatch(), weakref.ref(Chart())

    watch.check()

    assert (dropped() is None) == is_collected
