from febris.demo import records
from tests.support.hospital import NOW, YEAR
from tests.support.stories import febrile_child

MRN = {"identifier": [{"system": "urn:mrn", "value": "42"}]}


def replaced_by(patient, survivor, version=2):
    link = [{"type": "replaced-by", "other": records.reference(survivor)}]
    return patient | {"meta": {"versionId": str(version)}, "link": link}


def merged(hospital):
    loser = hospital.child()
    loser.report(nitrite="positive")
    survivor = records.patient("survivor", NOW - 4 * YEAR)
    hospital.send(survivor, replaced_by(loser.patient, survivor))
    return loser


def test_a_merge_withdraws_the_loser_s_assessment_and_the_survivor_takes_it_on(hospital):
    loser = merged(hospital)

    assert loser.issued.withdrawn
    assert hospital.ehr.holds[loser.issued.id].withdrawn
    assert [issued.assessment.verdict for issued in hospital.assessments("survivor", "uti")] == ["likely"]


def test_results_that_still_come_under_the_loser_reach_the_survivor(hospital):
    merged(hospital).report(culture="No growth")

    assert not hospital.assessments("survivor", "uti")[0].assessment.preliminary


def test_deleting_the_loser_does_not_undo_a_merge(hospital):
    hospital.delete(merged(hospital).patient)

    assert not hospital.assessments("survivor", "uti")[0].withdrawn


def test_an_unmerge_reverses_a_merge(hospital):
    loser = merged(hospital)
    withdrawn = loser.issued

    hospital.send(loser.patient | {"meta": {"versionId": "3"}})

    assert (loser.issued.id, loser.issued.withdrawn, loser.verdict) == (withdrawn.id, False, "likely")
    assert hospital.assessments("survivor", "uti")[0].withdrawn


def test_patients_merged_into_each_other_are_scored_once(hospital):
    one, two = hospital.adult(years=70), hospital.adult(years=70)
    hospital.send(replaced_by(one.patient, two.patient), replaced_by(two.patient, one.patient))

    assert sorted([one.issued.withdrawn, two.issued.withdrawn]) == [False, True]


def test_a_deleted_patient_s_assessments_are_withdrawn(hospital):
    adult = hospital.adult(years=70)
    hospital.delete(adult.patient)

    assert adult.issued.withdrawn


def test_results_sent_by_identifier_wait_for_their_patient(hospital):
    patient, *rest = febrile_child()
    hospital.send(*(resource | {"subject": {"identifier": MRN["identifier"][0]}} for resource in rest))
    hospital.send(patient | MRN)

    assert hospital.assessments("child", "uti")[0].assessment.verdict == "likely"


def test_an_identifier_that_two_patients_bear_belongs_to_neither(hospital):
    one, two = hospital.child(), hospital.child()
    hospital.send(one.patient | MRN)
    one.report(nitrite="positive", fields={"subject": {"reference": "Patient?identifier=urn:mrn|42"}})
    assert one.verdict == "likely"

    hospital.send(two.patient | MRN)

    assert (one.verdict, two.verdict) == ("insufficient-data", "insufficient-data")
