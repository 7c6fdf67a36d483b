"""A record with no subject belongs to the patient of its encounter, its specimen or its report."""

from itertools import permutations

import pytest

from febris.demo import records
from febris.services.ingest.fhir.records import EntryStatus
from febris.shared.chart.time import DAY
from febris.shared.runtime.holdings import HELD
from febris.shared.runtime.records import RECORDS, WATCHERS, WATCHING
from tests.support.hospital import ARRIVAL
from tests.support.settled import report_of, result_for, settled_chart, values, without


def subjectless(child, test, value, **fields):
    return without(result_for(child, test, value, **fields), "subject")


def test_a_culture_with_only_an_encounter_takes_back_a_reassurance(hospital):
    for child in [hospital.child() for _ in range(4)]:  # They lie on several partitions, cached and not.
        child.report(nitrite="negative", urine_wbc=0, esterase="negative")
        assert child.verdict == "unlikely"

        reading = hospital.send(subjectless(child, "culture", "E. coli"))

        assert reading.outcomes[0].fate is EntryStatus.READ
        assert child.verdict in ("likely", "uncertain")


@pytest.mark.parametrize("by_identifier", [False, True])
@pytest.mark.parametrize("bodies", [[[0, 1]], [[1, 0]], [[0], [1]], [[1], [0]]])
def test_the_encounter_may_come_with_the_result_or_before_or_after_it(hospital, bodies, by_identifier):
    child, number = hospital.child(), {"system": "urn:visits", "value": "9"}
    visit = records.encounter("second", child.patient, "IMP", ARRIVAL) | {"identifier": [number]}
    link = {"identifier": number} if by_identifier else records.reference(visit)
    resources = visit, subjectless(child, "crp", 220, encounter=link)
    for body in bodies:
        hospital.send(*(resources[index] for index in body))

    assert [(fact.low, fact.problem) for fact in settled_chart(child).facts("crp")] == [(220, None)]


def test_a_dose_and_a_diagnosis_with_no_subject_belong_to_the_patient_too(hospital):
    child = hospital.child(suspected=False)
    dose = records.dose("dose", child.encounter, "amoxicillin", ARRIVAL)
    diagnosis = records.condition("diagnosis", child.encounter, "N39.0", ARRIVAL)

    hospital.send(without(dose, "subject"), without(diagnosis, "subject"))

    chart = settled_chart(child)
    assert chart.resolve("MedicationAdministration/dose")[0].answer == "amoxicillin"
    assert chart.resolve("Condition/diagnosis")[0].answer == "present"


def test_it_follows_a_merge_and_its_undoing(hospital):
    loser, survivor = hospital.child(), hospital.child()
    link = [{"other": records.reference(survivor.patient), "type": "replaced-by"}]
    hospital.send(loser.patient | {"meta": {"versionId": "2"}, "link": link})
    hospital.send(subjectless(loser, "nitrite", "positive"))
    assert "likely" in [issued.assessment.verdict for issued in survivor.all]

    hospital.send(loser.patient | {"meta": {"versionId": "3"}})

    assert (loser.verdict, values(settled_chart(survivor), "urine-nitrite")) == ("likely", [])


def test_it_follows_its_encounter_to_another_patient(hospital):
    wrong, right = hospital.child(), hospital.child()
    visit = wrong.add(records.encounter("moved", wrong.patient, "IMP", ARRIVAL))
    hospital.send(subjectless(wrong, "crp", 220, encounter=records.reference(visit)))

    hospital.send(visit | {"subject": records.reference(right.patient)})

    assert [values(settled_chart(child), "crp") for child in (wrong, right)] == [[], [220]]


@pytest.mark.parametrize("how", ["corrected", "deleted", "moved"])
def test_a_later_version_reaches_the_patient_who_had_it(hospital, how):
    child, other = hospital.child(), hospital.child()
    result = child.add(subjectless(child, "nitrite", "positive"))
    assert child.verdict == "likely"

    if how == "deleted":
        hospital.delete(result)
    elif how == "corrected":
        hospital.send(result | {"status": "corrected", "valueString": "negative"})
    else:
        hospital.send(result_for(other, "nitrite", "positive", id=result["id"]))

    assert child.verdict != "likely"
    assert "positive" not in values(settled_chart(child), "urine-nitrite")


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_a_result_with_no_link_of_its_own_belongs_with_the_report_that_lists_it(hospital, order):
    child = hospital.child()
    nitrite = without(subjectless(child, "nitrite", "positive"), "encounter")
    panel = without(nitrite, "valueString") | {"id": "panel", "hasMember": [records.reference(nitrite)]}
    resources = nitrite, panel | {"code": records.coded(records.LOINC, "24356-8")}, report_of(child, panel)
    for index in order:
        hospital.send(resources[index])

    assert child.verdict == "likely"
    assert [fact.problem for fact in settled_chart(child).facts("urine-nitrite")] == [None]


def test_it_is_set_aside_only_if_nothing_in_its_body_lists_it(hospital):
    child = hospital.child()
    listed, loose = (without(subjectless(child, "crp", value), "encounter") for value in (1, 2))

    reading = hospital.send(listed, loose, report_of(child, listed))

    assert [outcome.fate for outcome in reading.outcomes] == [EntryStatus.READ, EntryStatus.SET_ASIDE, EntryStatus.READ]
    assert values(settled_chart(child), "crp") == [1]


@pytest.mark.parametrize("step", [1, -1])
def test_a_result_belongs_with_the_specimen_that_it_names(hospital, step):
    child = hospital.child()
    specimen = {"resourceType": "Specimen", "id": "s", "subject": records.reference(child.patient)}
    result = without(subjectless(child, "nitrite", "positive", specimen=records.reference(specimen)), "encounter")
    for resource in [specimen, result][::step]:
        hospital.send(resource)

    assert (child.verdict, len(settled_chart(child).facts("urine-nitrite"))) == ("likely", 1)


@pytest.mark.parametrize("encounter_comes", [True, False])
def test_pruning_leaves_no_trace_of_it(hospital, encounter_comes):
    child = hospital.child()
    hospital.send(child.encounter | {"status": "finished"})
    link = {} if encounter_comes else {"encounter": {"reference": "Encounter/never"}}
    hospital.send(subjectless(child, "nitrite", "positive", id="stray", **link))

    def traces():
        tables = hospital.states["scoring"].tables
        return ["Observation/stray" in repr(tables[table]) for table in (RECORDS, HELD, WATCHERS, WATCHING)]

    hospital.wait(20 * DAY)
    assert traces()[0]
    for _ in range(18):
        hospital.wait(20 * DAY)

    assert not any(traces())
