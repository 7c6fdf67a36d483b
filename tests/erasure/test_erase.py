"""`febris erase` on one machine, with its server stopped."""

import json
import random
import sqlite3
import time
from contextlib import closing

import pytest

from febris.cli import feed as commands
from febris.cli.erase import run
from febris.demo import records
from febris.maintenance.erasure import files, stages
from febris.services.imaging.simulated import as_file
from febris.services.ingest import intake
from febris.services.ingest.losses import losses_in_words
from febris.services.ingest.unmapped import Unmapped
from febris.shared.chart.time import DAY, HOUR
from febris.shared.config.settings import Settings
from febris.shared.errors import FebrisError
from tests.support import feeds
from tests.support.audit import trail
from tests.support.erasure import NUMBER, SECRETS, hl7_feed, left_in, numbered, send_everyone
from tests.support.hl7v2 import obx, segment
from tests.support.hospital import NOW, terminology
from tests.support.machine import InProcess
from tests.support.scans import push, scan, work
from tests.support.servers import verdict
from tests.support.stories import febrile_child


@pytest.fixture
def home(tmp_path):
    with InProcess(tmp_path) as served:
        send_everyone(served.client)
        served.settle()
    return tmp_path


def erase(home, patient="Patient/gone"):
    run(Settings(home=home), patient, confirmed=True)


def said(home, *, after_replay=False):
    """For each patient, what their assessments say."""
    if after_replay:
        commands.replay(Settings(home=home))
    with InProcess(home) as served:
        served.settle()
        episodes = served.machine.sources.ledger.episodes()
    return {
        each.patient: sorted(repr(e.assessment) for e in episodes if e.patient == each.patient) for each in episodes
    }


def records_in(home):
    with InProcess(home) as served:
        readings = [intake.read(each, terminology()) for each in intake.stored_inputs(served.machine.log)]
    return [(r.key, r.holder, r.digest) for each in readings for r in each.records if not r.key.startswith("Febris/")]


def lose_state(home):
    for path in home.glob("state.db*"):
        path.unlink()


def test_nothing_is_left_and_the_others_are_untouched(home):
    others = said(home)
    del others["Patient/gone"]
    assert {secret for _, secret in left_in(home)} == set(SECRETS)

    erase(home)

    assert not left_in(home)
    assert left_in(home, ["Patient/gone", "former"]) <= {("log.db", "Patient/gone")}
    assert len(others) == 3
    assert said(home) == said(home, after_replay=True) == others
    lose_state(home)
    assert said(home) == others
    assert not left_in(home)


def test_nothing_is_served_and_the_audit_trail_keeps_what_happened(home):
    with InProcess(home) as served:
        (before,) = served.assessments("gone")
        served.client.get("/fhir/Observation", params={"subject:identifier": f"urn:example:mrn|{NUMBER}"})
        causes = Unmapped.stored_in(served.machine.log).causes

    erase(home)

    with InProcess(home) as served:
        served.settle()
        actions = [each.action for each in trail(served.machine.log) if "Patient/gone" in each.patients]
        assert actions == ["GET /fhir/RiskAssessment", "GET /fhir/Observation", "febris erase"]
        assert not left_in(home)
        for path in (f"/fhir/RiskAssessment/{before['id']}/_history", f"/assessments/{before['id']}"):
            assert served.client.get(path).status_code == 404
        assert served.client.get("/patients", params={"number": NUMBER}).status_code == 404
        assert served.assessments("gone") == []
        assert "odd-code" not in served.client.get("/feed").text
        rest = Unmapped.stored_in(served.machine.log).causes
        assert 0 < rest.total() < causes.total()
    commands.replay(Settings(home=home))
    with InProcess(home) as served:
        assert Unmapped.stored_in(served.machine.log).causes == rest


@pytest.mark.parametrize("copied", ["long before", "just before"])
def test_an_older_state_brings_nothing_back(home, copied):
    older = (home / "state.db").read_bytes()
    if copied == "long before":
        with InProcess(home) as served:
            served.post(records.bundle(febrile_child("gone", nitrite="negative")[1:]))
    erase(home)
    expected = said(home)

    lose_state(home)
    (home / "state.db").write_bytes(older)

    assert said(home) == expected
    assert not left_in(home)


def test_damaged_input_stops_naming_the_patient_and_stays_damaged_for_the_others(home):
    with closing(sqlite3.connect(home / "log.db")) as log, log:
        log.execute("UPDATE input SET messages = x'00' WHERE end = 1")
    others = said(home, after_replay=True)
    others.pop("Patient/gone", None)

    erase(home)

    assert not left_in(home)
    assert ("state.db", "Patient/gone") not in left_in(home, ["Patient/gone"])
    for _ in range(2):
        with InProcess(home) as served:
            loss, _ = losses_in_words(served.machine.log)
        assert "Patient/beside" in loss
        assert "gone" not in loss
        assert said(home, after_replay=True) == others


def test_without_yes_it_says_what_would_go_and_changes_nothing(home):
    before = left_in(home), said(home), records_in(home)

    with pytest.raises(FebrisError, match=r"would erase Patient/gone .*Patient/former.* 1 assessment, .*--yes"):
        run(Settings(home=home), "Patient/gone", confirmed=False)
    for unknown in ("Patient/nobody", f"Patient/{NUMBER}"):
        with pytest.raises(FebrisError, match="no such patient"):
            erase(home, unknown)

    assert (left_in(home), said(home), records_in(home)) == before


@pytest.mark.parametrize("name", ["Patient/former", NUMBER])
def test_any_name_will_do_even_for_a_deleted_patient_whose_state_is_lost(home, name):
    with InProcess(home) as served:
        served.client.delete("/fhir/Patient/gone")
    lose_state(home)

    erase(home, name)

    assert not left_in(home)
    assert len(said(home)) == 3


@pytest.mark.parametrize(
    ("module", "step"),
    [(stages, "purge_ledger"), (files, "empty_set_aside"), (files, "rewrite_audit"), (files, "compact")],
)
def test_running_it_again_finishes_an_interrupted_erasure(home, monkeypatch, module, step):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(module, step, interrupt)
    with pytest.raises(KeyboardInterrupt):
        erase(home)
    monkeypatch.undo()

    erase(home)
    erase(home)

    assert not left_in(home)
    assert len(said(home)) == 3


def test_a_patient_known_only_by_hl7_is_taken_out_of_a_message_about_two(tmp_path):
    gone, other = hl7_feed(NUMBER), hl7_feed("1001")
    both = gone.oru(obx("crp", "Quillon")) + other.oru(obx("nitrite", "positive")).partition("\r")[2]
    cancelled = gone.in_visit("ORM^O01", NOW, segment("ORC", f1="CA", f2="O1"))
    with InProcess(tmp_path) as served:
        served.client.post("/hl7", content="".join([*gone.suspected_uti(), *other.suspected_uti(), both, cancelled]))
        served.settle()
        (survivor,) = served.machine.sources.lookup.bearing(["Patient?identifier=urn:febris:record-number|1001"])
    before = said(tmp_path)[survivor]

    erase(tmp_path, f"Patient/{NUMBER}")

    assert not left_in(tmp_path)
    lose_state(tmp_path)
    assert said(tmp_path) == {survivor: before}


def test_the_others_records_keep_their_keys_and_digests_in_a_long_body_of_uuids(tmp_path):
    gone, beside = numbered(febrile_child("gone"), NUMBER), febrile_child("beside")
    beside[-1] |= {"focus": [{"reference": "urn:uuid:1"}], "id": None, "text": {"div": "x" * 1_000_000}}
    entries = [{"fullUrl": f"urn:uuid:{n}", "resource": each} for n, each in enumerate([*gone, *beside], 1)]
    text = json.dumps({"resourceType": "Bundle", "type": "history", "entry": entries}, indent=1)
    with InProcess(tmp_path) as served:
        served.client.post("/fhir", content=text.replace('"Patient/beside"', f'"urn:uuid:{len(gone) + 1}"'))
    before = records_in(tmp_path)

    erase(tmp_path)

    assert not left_in(tmp_path)
    assert records_in(tmp_path) == [each for each in before if each[1] == "Patient/beside"]


def test_a_patient_who_comes_only_contained_in_results_is_found_by_number(tmp_path):
    patient, visit = numbered(febrile_child("gone"), NUMBER)[:2]
    result = records.result("gone-crp", visit, "crp", 80, NOW - HOUR)
    with InProcess(tmp_path) as served:
        served.post(result | {"contained": [patient], "subject": {"reference": "#gone"}})

    erase(tmp_path, NUMBER)

    assert not left_in(tmp_path)


def test_a_result_that_was_moved_to_the_patient_does_not_go_back(tmp_path):
    gone, beside = febrile_child("gone"), febrile_child("beside", temperature=39.0)
    misfiled = feeds.versioned(records.result("moved", beside[1], "nitrite", "negative", NOW - HOUR), 1)
    moved = feeds.versioned(records.result("moved", gone[1], "nitrite", "Quillon", NOW - HOUR), 2)
    with InProcess(tmp_path) as served:
        served.post(records.bundle([*gone, *beside, misfiled, moved]))
    before = said(tmp_path)["Patient/beside"]

    erase(tmp_path)

    assert not left_in(tmp_path)
    assert said(tmp_path, after_replay=True) == {"Patient/beside": before}
    lose_state(tmp_path)
    assert said(tmp_path) == {"Patient/beside": before}


@pytest.mark.parametrize("seed", range(6))
def test_in_a_tangled_feed_the_others_are_assessed_as_before(tmp_path, seed):
    rng = random.Random(seed)
    messages = feeds.disordered(rng, feeds.feed(rng))
    with InProcess(tmp_path) as served:
        deletes = [{"request": {"method": "DELETE", "url": each}} for each in messages if isinstance(each, str)]
        entries = [{"resource": each} for each in messages if not isinstance(each, str)]
        served.post({"resourceType": "Bundle", "type": "batch", "entry": entries + deletes})
        gone = served.machine.sources.lookup.survivor("Patient/b")
    others = {patient: what for patient, what in said(tmp_path).items() if patient != gone}

    erase(tmp_path, "Patient/b")

    assert said(tmp_path, after_replay=True) == others


def test_scans_and_their_pictures_go_but_not_a_picture_that_another_scan_gave(tmp_path):
    with InProcess(tmp_path) as served:
        for name, number in (("gone", NUMBER), ("beside", "1001")):
            served.post(records.bundle(numbered(records.child_after_a_uti(name, 4, NOW), number)))
        push(served, as_file(scan(NUMBER)), as_file(scan(NUMBER, 45, NOW - 2 * HOUR)), as_file(scan("1001")))
        work(served)
        push(served, as_file(scan(NUMBER, 20, NOW - 3 * HOUR)))
        served.settle()
        assert len(list(tmp_path.glob("scans/outlines/*"))) == 6  # each plain, marked as small, and with the network

    erase(tmp_path)

    with InProcess(tmp_path) as served:
        work(served)
        (kept,) = served.assessments("beside")
        assert served.client.get(f"/fhir/RiskAssessment/{kept['id']}/$picture").status_code == 200
        assert served.client.get("/status").json()["scans_unread"] == 0
    assert len(list(tmp_path.glob("scans/*/*"))) == 4
    assert not left_in(tmp_path)


def test_a_patient_who_is_sent_again_starts_afresh(home):
    erase(home)

    with InProcess(home) as served:
        served.post(records.bundle(febrile_child("gone", nitrite="positive", urine_wbc=150)))
        (found,) = served.assessments("gone")
    assert (verdict(found), found["meta"]["versionId"]) == ("likely", "1")
    assert not left_in(home, [NUMBER, "gone-crp"])
    before = said(home)
    lose_state(home)
    assert said(home) == before


@pytest.mark.parametrize(("days", "expected"), [(0, "uncertain"), (120, "unlikely")])
def test_no_reassurance_rests_on_what_is_left_of_a_chart(home, days, expected):
    erase(home)

    now, clear = time.time() + days * DAY + HOUR, {"nitrite": "negative", "esterase": "negative", "urine_wbc": 0}
    with InProcess(home, now=now) as served:
        served.post(records.bundle([*febrile_child("gone", now, **clear), *febrile_child("new", now, **clear)]))
        (returned,), (new,) = served.assessments("gone"), served.assessments("new")

    assert (verdict(returned), verdict(new)) == (expected, "unlikely")
    assert ("erased" in json.dumps(returned)) == (days == 0)
