from services.ingest.replay import replay
from shared.chart.time import DAY, HOUR
from tests.support.hospital import YEAR


def pass_time(hospital, seconds):
    for _ in range(int(seconds / (20 * DAY))):
        hospital.wait(20 * DAY)


def finished_episode(hospital):
    child = hospital.child()
    hospital.send(child.encounter | {"status": "finished"})
    child.report(nitrite="positive", urine_wbc=200, culture="E. coli")
    return child


def test_pruning_a_chart_leaves_its_past_assessment_as_it_was(hospital):
    child = finished_episode(hospital)
    before = child.issued

    pass_time(hospital, YEAR)
    child.visit("AMB", hospital.now - HOUR, HOUR)

    assert not child.chart.facts("urine-nitrite")
    assert child.issued == before


def test_a_replay_after_pruning_changes_nothing(hospital):
    child = finished_episode(hospital)
    pass_time(hospital, YEAR)
    before = child.issued

    replay(hospital.log, hospital.terms)
    pass_time(hospital, 60 * DAY)

    assert child.issued == before


def test_lifelong_facts_outlast_pruning(hospital):
    child = finished_episode(hospital)
    pass_time(hospital, 4 * YEAR)

    child.visit("EMER", hospital.now - 2 * HOUR)
    child.diagnose("N39.0")
    child.report(culture="E. coli")

    assert f"Condition/{child.suspicion['id']}" in child.all[0].assessment.basis


def test_pruning_keeps_the_proof_of_two_years_of_records(hospital):
    adult = hospital.adult(years=30)
    pass_time(hospital, 5 * YEAR)
    hospital.restart()
    adult.visit("AMB", hospital.now - HOUR, HOUR)

    assert adult.verdict == "baseline"


def test_a_deleted_result_stays_deleted_when_it_is_sent_again_after_pruning(hospital):
    adult = hospital.adult(years=30)
    stay = adult.visit("IMP", hospital.now - 5 * DAY, DAY)
    hospital.delete(stay)
    pass_time(hospital, YEAR)

    hospital.send(stay)

    assert adult.verdict == "baseline"
