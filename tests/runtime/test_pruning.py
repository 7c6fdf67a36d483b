from febris.demo import records
from febris.services.ingest.replay import replay
from febris.shared.chart.chart import Chart
from febris.shared.chart.time import DAY, HOUR
from febris.shared.runtime.records import RECORDS
from tests.support.fakes import FakeState
from tests.support.hospital import YEAR, Hospital
from tests.support.picu import admitted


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


def test_the_record_that_is_kept_as_the_first_does_not_depend_on_the_order_of_loading(hospital):
    child = admitted(hospital)  # The stay and all its results have the same time.
    stored, firsts = child.chart, set()
    resources = sorted(stored.versions.items())

    for start in range(len(resources)):
        chart = Chart(stored.patient, stored.aliases, stored.as_of)
        chart.put(dict(resources[start:] + resources[:start]))
        firsts.add(chart.first_record.key)

    assert firsts == {records.reference(child.encounter)["reference"]}


def test_a_replay_after_pruning_changes_nothing(hospital):
    child = finished_episode(hospital)
    pass_time(hospital, YEAR)
    before = child.issued

    replay(hospital.log, hospital.terms)
    pass_time(hospital, 60 * DAY)

    assert child.issued == before


def stored(hospital, resource):
    return f"{resource['resourceType']}/{resource['id']}" in hospital.states["scoring"].tables[RECORDS]


def test_what_no_model_reads_goes_after_a_week_unless_a_report_lists_it(hospital):
    child = hospital.child()
    loose, listed = (child.report(crp=1, fields={"code": records.coded(records.LOINC, "5803-2")}) for _ in range(2))
    child.resource("DiagnosticReport", code=records.coded(records.LOINC, "24356-8"), result=[records.reference(listed)])

    hospital.wait(8 * DAY)

    assert (stored(hospital, loose), stored(hospital, listed)) == (False, True)


def test_an_adult_s_chart_does_not_keep_what_only_a_children_s_model_reads(hospital):
    people = hospital.adult(known_for=DAY), hospital.child()
    results = [person.report(temperature=38) for person in people]

    pass_time(hospital, 60 * DAY)

    assert [stored(hospital, result) for result in results] == [False, True]


def test_a_rebuild_never_stores_what_is_long_spent_and_leaves_old_assessments_alone():
    hospital = Hospital(partitions=1)
    child = finished_episode(hospital)
    result, before = child.report(temperature=39), child.issued
    pass_time(hospital, YEAR)
    for _ in range(2):  # A feed that goes on shows that the year has truly passed.
        hospital.send(records.PICU)
        hospital.wait(2 * HOUR)
    hospital.states = {name: FakeState(hospital.crashes) for name in hospital.states}
    hospital.restart()
    seen = []
    hospital.crashes.meanwhile = lambda: seen.append(stored(hospital, result))

    hospital.settle()

    assert (set(seen), child.issued) == ({False}, before)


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
