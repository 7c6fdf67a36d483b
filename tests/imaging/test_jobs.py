import time

import msgspec
from dicomweb_client import DICOMwebClient
from pydicom import Dataset, uid

from febris.demo import records
from febris.services.imaging import scan_process
from febris.services.imaging.job import do_job
from febris.services.imaging.reading import ScanReading
from febris.services.imaging.simulated import as_file
from febris.services.ingest.replay import replay
from febris.services.ingest.unmapped import Unmapped
from febris.shared.chart.time import HOUR, MINUTE
from febris.shared.storage.ports import Topic
from febris.shared.storage.ports import scan as everything_in
from tests.support.hospital import NOW, terminology
from tests.support.machine import InProcess
from tests.support.scans import imaging_study, orthanc, push, scan, work
from tests.support.servers import Server, eventually, febris, free_port, verdict
from tests.support.stories import adult_at_high_risk

CHILD = records.child_after_a_uti("child", 4, NOW)


def said(served):
    (found,) = served.assessments("child")
    return verdict(found), found["prediction"][0]["rationale"]


def test_a_pushed_scan_waits_for_its_patient_holds_up_no_other_model_and_stays_out_of_the_log(served):
    assert push(served, as_file(scan())).status_code == 200
    served.post(records.bundle(adult_at_high_risk()))
    assert (len(served.assessments("adult")), served.client.get("/status").json()["lag"]) == (1, 1)

    work(served)
    served.post(records.bundle(CHILD))

    (found,) = served.assessments("child")
    picture = served.client.get(f"/fhir/RiskAssessment/{found['id']}/$picture")
    assert (verdict(found), picture.content[:4], served.client.get("/status").json()["lag"]) == (
        "high-risk",
        b"\x89PNG",
        0,
    )
    assert max(len(entry.value) for topic in Topic for entry in everything_in(served.machine.log, topic)) < 5000


def test_split_function_alone_is_an_observation_until_the_diagnosis_arrives(served):
    served.post(CHILD[0])
    push(served, as_file(scan()))
    work(served)

    def observed():
        found = served.client.get("/fhir/Observation", params={"subject": "Patient/child"}).json()
        return [entry["resource"]["status"] for entry in found["entry"]]

    assert (observed(), served.assessments("child")) == (["final"], [])
    served.post(records.bundle(CHILD))
    assert (observed(), said(served)[0]) == (["entered-in-error"], "high-risk")


def test_stow_says_which_files_it_did_not_take_by_their_uids(served):
    good, refused = as_file(scan()), [scan("cut"), scan("ct", Modality="CT"), scan("no-id", PatientID=""), scan("zip")]
    refused[-1].file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
    cut, *others = map(as_file, refused)

    some, none = push(served, good, cut[:-5], *others), push(served, b"no")

    failed = [
        (item.ReferencedSOPClassUID, item.ReferencedSOPInstanceUID, item.FailureReason)
        for item in Dataset.from_json(some.json()).FailedSOPSequence
    ]
    reasons = zip(refused, [0xC000, 0x0122, 0xC000, 0xC122], strict=True)
    assert failed == [(each.SOPClassUID, each.SOPInstanceUID, reason) for each, reason in reasons]
    assert [item.FailureReason for item in Dataset.from_json(none.json()).OtherFailuresSequence] == [0xC000]
    assert (some.status_code, none.status_code, list(none.json())) == (202, 409, ["0008119A"])
    assert served.client.post("/dicomweb/studies", content=good).status_code == 400


def test_a_reading_from_before_defects_were_sought_does_not_reassure_until_a_replay_reads_it_again(served, monkeypatch):
    def as_released(_, *job):
        stored = msgspec.to_builtins(do_job(*job))
        del stored["instances"][0]["frames"][1]["cortex"]
        return msgspec.convert(stored, ScanReading)

    served.post(records.bundle(CHILD))
    push(served, as_file(scan(weaker=50)))
    with monkeypatch.context() as patched:
        patched.setattr(scan_process.ScanProcess, "read", as_released)
        work(served)
    assert (said(served)[0], "febris replay" in said(served)[1]) == ("needs-review", True)

    served.now += MINUTE
    replay(served.machine.log, terminology())
    work(served)

    assert said(served)[0] == "low-risk"


def test_a_scan_that_kills_its_reader_each_time_is_given_up_on_visibly(served, monkeypatch):
    def start_and_kill(start=scan_process._start_child):
        child = start()
        child.kill()
        return child

    monkeypatch.setattr(scan_process, "_start_child", start_and_kill)
    served.post(records.bundle(CHILD))
    push(served, as_file(scan()))

    for _ in range(3):
        work(served)
        assert served.assessments("child") == []
        served.now += 2 * MINUTE
    served.settle()

    assert (said(served)[0], "given up" in said(served)[1]) == ("needs-review", True)
    assert (Unmapped.stored_in(served.machine.log).causes.total(), served.client.get("/status").json()["lag"]) == (1, 0)


def test_a_study_that_reaches_the_pacs_late_is_fetched_then_and_checked_against_its_patient(tmp_path):
    dataset, stranger = scan(), scan("someone-else")
    with orthanc(tmp_path / "pacs") as pacs, InProcess(tmp_path / "home", pacs_url=pacs.url) as served:
        served.post(records.bundle([*CHILD, imaging_study(dataset)]))
        work(served)
        assert (said(served)[0], "trying again" in said(served)[1]) == ("needs-review", True)

        DICOMwebClient(pacs.url).store_instances([dataset, stranger])
        served.now += MINUTE
        work(served)
        assert said(served)[0] == "high-risk"

        served.post(imaging_study(stranger))
        work(served)
        wrong, right = served.assessments("child")
        assert (right["status"], "another Patient ID" in wrong["prediction"][0]["rationale"]) == (
            "entered-in-error",
            True,
        )


def test_a_pacs_that_stays_away_is_given_up_on_after_about_a_day(tmp_path):
    with InProcess(tmp_path, pacs_url=f"http://127.0.0.1:{free_port()}") as served:
        served.post(records.bundle([*CHILD, imaging_study(scan())]))
        for _ in range(32):
            work(served)
            served.now += HOUR

        assert ("given up" in said(served)[1], served.client.get("/status").json()["scans_unread"]) == (True, 0)


def test_a_third_party_client_and_load_can_push_and_a_killed_server_goes_on_with_the_job(tmp_path):
    now = time.time()
    (tmp_path / "scan").write_bytes(as_file(scan("second", 50, now - HOUR)))
    with Server(tmp_path / "home", FEBRIS_SCAN_SECONDS="5") as server:
        for name in ("first", "second"):
            server.client.post("/fhir", json=records.bundle(records.child_after_a_uti(name, 4, now)))
        assert febris(server.home, "load", tmp_path / "scan", "--to", server.url).returncode == 0
        reply = DICOMwebClient(f"{server.url}/dicomweb").store_instances([dataset := scan("first", 30, now - HOUR)])
        server.kill()
        server.start()

        assert reply.ReferencedSOPSequence[0].ReferencedSOPInstanceUID == dataset.SOPInstanceUID
        found = [eventually(lambda name=name: server.assessments(name))[0] for name in ("first", "second")]
        assert list(map(verdict, found)) == ["high-risk", "low-risk"]
