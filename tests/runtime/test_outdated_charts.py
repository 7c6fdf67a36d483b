"""Where nothing replays by itself, as on a cluster, no model reassures on a chart that an upgrade has left short."""

import dataclasses
from contextlib import contextmanager

import pytest

from febris.catalogue import SPECS
from febris.demo import records
from febris.services.ingest.replay import replay
from febris.shared.runtime.patient_state import PATIENT_STATES
from febris.shared.runtime.scoring.rescore_all import Sweep
from tests.support.fakes import FakeState
from tests.support.hospital import NOW, Hospital


@contextmanager
def older_ingest():
    with pytest.MonkeyPatch.context() as patched:
        patched.setattr("febris.shared.runtime.messages.FACTS_EDITION", 0)
        yield


@contextmanager
def needing_no(concept):
    narrower = [dataclasses.replace(s, needs={c: keep for c, keep in s.needs.items() if c != concept}) for s in SPECS]
    with pytest.MonkeyPatch.context() as patched:
        patched.setattr("tests.support.hospital.SPECS", narrower)
        yield


def well_child(hospital):
    child = hospital.child()
    child.report(nitrite="negative", esterase="negative")
    return child


def restart(hospital):
    hospital.restart()
    hospital.settle()


def replayed(hospital):
    replay(hospital.log, hospital.terms)
    hospital.settle()


def lose_the_charts(hospital):
    hospital.states["scoring"] = FakeState(hospital.crashes)
    restart(hospital)


def test_no_chart_reassures_from_when_needs_widen_until_a_replay():
    with needing_no("antibiotic"):
        hospital = Hospital()
        well, dosed = well_child(hospital), well_child(hospital)
        hospital.send(records.dose("dose", dosed.encounter, "Ceftriaxone", dosed.arrival))
        assert dosed.verdict == "unlikely"

    restart(hospital)
    assert (well.verdict, dosed.verdict, well_child(hospital).verdict) == ("uncertain", "uncertain", "unlikely")
    assert "febris replay" in " ".join(well.assessment.missing)

    replayed(hospital)
    assert (well.verdict, dosed.verdict) == ("unlikely", "uncertain")


def test_a_new_patient_who_refers_to_an_outdated_medication_is_not_reassured():
    with needing_no("antibiotic"):
        hospital = Hospital()
        hospital.send({"resourceType": "Medication", "id": "m", "code": {"text": "Paracetamol"}})
    restart(hospital)
    child = well_child(hospital)
    assert child.verdict == "unlikely"

    child.resource("MedicationRequest", status="active", medicationReference={"reference": "Medication/m"})
    assert child.verdict == "uncertain"

    replayed(hospital)
    assert child.verdict == "unlikely"


def test_charts_that_are_built_from_an_older_ingests_facts_do_not_reassure_until_this_release_replays():
    hospital = Hospital()
    with older_ingest():
        child = well_child(hospital)
        replayed(hospital)
    lose_the_charts(hospital)  # A new model's service begins like this.
    assert child.verdict == "uncertain"

    replayed(hospital)
    assert child.verdict == "unlikely"
    lose_the_charts(hospital)
    assert child.verdict == "unlikely"


def test_outdated_records_of_a_merged_patient_keep_the_survivor_from_reassurance():
    hospital = Hospital()
    child, other = well_child(hospital), records.patient("other", NOW - 1e8)
    with older_ingest():
        hospital.send(other | {"birthDate": child.patient["birthDate"]})

    hospital.send(child.patient | {"link": [{"type": "replaces", "other": records.reference(other)}]})
    assert child.verdict == "uncertain"

    replayed(hospital)
    assert child.verdict == "unlikely"


def test_charts_that_come_to_need_less_go_on_reassuring():
    hospital = Hospital()
    child = well_child(hospital)
    with needing_no("heart-rate"):
        restart(hospital)

    assert child.verdict == "unlikely"


def test_rescoring_an_uncached_patient_does_not_write_an_unchanged_state(monkeypatch):
    hospital = Hospital()
    well_child(hospital)
    restart(hospital)
    state, commits = hospital.states["scoring"], []
    commit = state.commit

    def noting(claim, rows, *rest):
        commits.append(rows)
        commit(claim, rows, *rest)

    monkeypatch.setattr(state, "commit", noting)
    for stage in hospital.stages[:2]:
        (sweep := Sweep(stage, stage.claims.values())).step()
        assert not sweep.is_setting_timers
    hospital.settle()

    assert commits
    assert PATIENT_STATES not in {table for rows in commits for table, *_ in rows}
