"""What HL7 v2 messages come to, in charts and assessments."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from febris.demo import records
from services.ingest.fhir.body import UnreadableError
from services.ingest.hl7.batches import read_batch
from services.ingest.hl7.reading import read_message
from services.ingest.terminology.site import Site
from services.ingest.terminology.terms import Terminology
from shared.chart.facts import Kind, Status
from shared.chart.stays import stays
from shared.chart.time import DAY, HOUR, MINUTE
from shared.runtime.lookup import Lookup
from tests.support.hl7v2 import Feed, obx, segment, send, stamp
from tests.support.hospital import ARRIVAL, NOW, YEAR, Hospital, terminology
from tests.support.stories import febrile_child

URINE = {"temperature": 39.1, "nitrite": "positive", "urine_wbc": 150}
VITALS = {"heart_rate": 120, "respiratory_rate": 26, "temperature": 37.2, "spo2": 97, "crp": 4}


def standing(hospital, model="uti"):
    return [each for each in hospital.ledger.episodes() if each.model == model]


def gist(issued):
    found = issued.assessment
    return issued.model, found.verdict, found.reason, found.predictions, found.period, found.findings, found.missing


def chart_of(hospital, number="1001"):
    lookup = Lookup({"uti": hospital.states["scoring"]})
    (patient,) = lookup.bearing([f"Patient?identifier=urn:febris:record-number|{number}"])
    return lookup.chart("uti", patient, hospital.now)


def values(hospital, concept):
    return [fact.answer or fact.low for fact in chart_of(hospital).facts(concept) if fact.kind is not Kind.REPORT]


def periods(hospital, setting):
    return [(stay.start, stay.end) for stay in stays(chart_of(hospital), setting)]


def story_in_fhir():
    patient, visit, *rest = febrile_child()
    moved = ARRIVAL + HOUR
    visit = records.in_picu(visit, moved) | {"class": {"system": records.ACT, "code": "IMP"}}
    visit["classHistory"] = [
        {
            "class": {"system": records.ACT, "code": "EMER"},
            "period": {"start": records.iso(ARRIVAL), "end": records.iso(moved)},
        }
    ]
    signs = VITALS | {"systolic_pressure": 100, "diastolic_pressure": 60}
    later = [
        records.result(f"v-{n}", visit, test, value, moved + HOUR) for n, (test, value) in enumerate(signs.items())
    ]
    culture = records.result("culture", visit, "culture", "Escherichia coli", ARRIVAL + 30 * MINUTE)
    dose = records.dose("dose", visit, "Ceftriaxone", ARRIVAL + 45 * MINUTE)
    return [records.PICU, patient, visit, *rest, dose, *later, culture]


def story_in_hl7():
    feed, moved = Feed(), ARRIVAL + HOUR
    signs = [obx(test, value) for test, value in VITALS.items()] + [obx("85354-9", "100/60")]
    return [
        *feed.suspected_uti(),
        feed.oru(*(obx(test, value) for test, value in URINE.items())),
        feed.dose("Ceftriaxone", ARRIVAL + 45 * MINUTE),
        feed.adt("A02", moved, ward="PICU", setting="I"),
        feed.oru(*signs, order="L2", collected=moved + HOUR),
        feed.adt("A08", moved + 2 * HOUR, ward="PICU", setting="I"),
        feed.oru(obx("culture", "112283007^Escherichia coli^SCT", f2="CE"), order="L3", test="630-4^^LN"),
    ]


@pytest.mark.parametrize("seed", [None, 1, 2, 3])
def test_one_child_s_story_gives_the_same_assessments_in_fhir_and_in_hl7_in_any_order(seed):
    by_fhir, by_hl7, messages = Hospital(), Hospital(), story_in_hl7()
    if seed:
        messages = random.Random(seed).sample(messages * 2, 2 * len(messages))
    by_fhir.send(*story_in_fhir())
    send(by_hl7, *messages)

    said = [sorted(map(gist, hospital.ledger.episodes())) for hospital in (by_fhir, by_hl7)]
    assert said[0] == said[1]
    assert [(model, predictions[0].probability is not None) for model, _, _, predictions, *_ in said[1]] == [
        ("sbi", True),
        ("uti", True),
    ]


@pytest.mark.parametrize("hl7_first", [True, False])
def test_a_patient_sent_both_ways_is_one_patient(hospital, hl7_first):
    patient, *visit = febrile_child(temperature=39.1)
    patient["identifier"] = [{"system": "urn:oid:1.2.3", "value": "1001"}]
    steps = [lambda: hospital.send(patient, *visit), lambda: send(hospital, Feed().oru(obx("nitrite", "POS")))]
    for step in reversed(steps) if hl7_first else steps:
        step()

    (only,) = standing(hospital)
    assert only.patient == "Patient/child"
    assert any("nitrite" in finding.text for finding in only.assessment.findings)


@pytest.mark.parametrize(("issuer", "born", "patients"), [("OTHER", 9, 2), ("OTHER", 4, 1), ("", 4, 1)])
def test_one_number_from_two_issuers_is_one_patient_only_if_the_birth_dates_agree(hospital, issuer, born, patients):
    send(hospital, *Feed().suspected_uti(), *Feed(issuer=issuer, born=ARRIVAL - born * YEAR).suspected_uti())

    assert len(standing(hospital)) == patients


def test_issuers_that_the_profile_tells_apart_stay_apart():
    hospital = Hospital(terms=Terminology(Site(time_zone="UTC", issuers={"CHILDRENS": "urn:a", "OTHER": "urn:b"})))
    send(hospital, *Feed().suspected_uti(), *Feed(issuer="OTHER").suspected_uti())

    assert {each.identifier for each in standing(hospital)} == {f"Patient?identifier=urn:{s}|1001" for s in "ab"}


def test_a_merge_outlives_a_late_result_under_the_old_number(hospital):
    temporary, known = Feed("T1"), Feed()
    send(hospital, *temporary.suspected_uti(), known.merge(temporary))
    send(
        hospital,
        temporary.oru(obx("nitrite", "POS"), issued=ARRIVAL + 2 * HOUR),
        temporary.adt("A08", ARRIVAL + 3 * HOUR),
    )

    (only,) = standing(hospital)
    assert only.identifier.endswith("|1001")
    assert only.probability is not None


def test_a_correction_under_the_surviving_number_replaces_the_result_under_the_old(hospital):
    temporary, known = Feed("T1"), Feed()
    send(hospital, temporary.oru(obx("crp", 4)), known.merge(temporary))
    send(hospital, known.oru(obx("crp", 140, "C"), issued=ARRIVAL + 2 * HOUR))

    assert values(hospital, "crp") == [140]


def test_a_message_that_leaves_out_the_birth_date_does_not_erase_it(hospital):
    send(hospital, *Feed().suspected_uti(), Feed(born=None).adt("A08", ARRIVAL + HOUR))

    assert len(standing(hospital)) == 1


def test_a_cancelled_admission_withdraws_and_a_new_one_stands(hospital):
    feed = Feed()
    send(
        hospital,
        *feed.suspected_uti(),
        feed.adt("A11", ARRIVAL, recorded=ARRIVAL + HOUR),
        feed.adt("A08", ARRIVAL + 2 * HOUR),
    )
    assert standing(hospital) == []

    send(hospital, feed.adt("A04", ARRIVAL, recorded=ARRIVAL + 3 * HOUR))
    assert len(standing(hospital)) == 1


def test_cancelling_an_admission_from_the_emergency_department_leaves_the_visit_there(hospital):
    feed, admitted = Feed(), ARRIVAL + HOUR
    send(hospital, *feed.suspected_uti(), feed.adt("A01", admitted, ward="PICU", setting="I"))
    assert (periods(hospital, "emergency"), periods(hospital, "picu")) == ([(ARRIVAL, admitted)], [(admitted, None)])

    send(hospital, feed.adt("A11", admitted, recorded=admitted + HOUR))
    assert (periods(hospital, "emergency"), periods(hospital, "picu")) == ([(ARRIVAL, None)], [])


@pytest.mark.parametrize("named", [1.0, 3.0])
def test_a_cancelled_transfer_never_took_place(hospital, named):
    feed = Feed()
    send(hospital, feed.adt("A01", ARRIVAL, ward="7W", setting="I"))
    send(
        hospital,
        *(feed.adt(kind, ARRIVAL + n * HOUR, ward="PICU", setting="I") for kind, n in (("A02", 1), ("A08", 2))),
    )
    send(hospital, feed.adt("A12", ARRIVAL + named * HOUR, ward="7W", setting="I", recorded=ARRIVAL + 3 * HOUR))
    send(hospital, feed.adt("A02", ARRIVAL + 4 * HOUR, ward="8W", setting="I"))

    assert (periods(hospital, "picu"), periods(hospital, "inpatient")) == ([], [(ARRIVAL, None)])


def test_a_discharge_ends_the_stay_and_its_cancellation_opens_it_again(hospital):
    feed, left = Feed(), ARRIVAL + HOUR
    send(hospital, feed.adt("A04", ARRIVAL), feed.adt("A03", left))
    assert periods(hospital, "emergency") == [(ARRIVAL, left)]

    send(hospital, feed.adt("A13", left + HOUR, left=left))
    assert periods(hospital, "emergency") == [(ARRIVAL, None)]


def test_a_move_that_only_an_update_tells_of_has_no_exact_time(hospital):
    feed = Feed()
    send(
        hospital,
        feed.adt("A01", ARRIVAL, ward="7W", setting="I"),
        feed.adt("A08", ARRIVAL + 3 * HOUR, ward="PICU", setting="I"),
    )

    assert [stay.slack for stay in stays(chart_of(hospital), "picu")] == [3 * HOUR]


def test_an_update_mends_the_time_of_admission(hospital):
    feed = Feed()
    send(hospital, feed.adt("A01", ARRIVAL, ward="PICU", setting="I"))
    feed.admitted -= HOUR
    send(hospital, feed.adt("A08", ARRIVAL + HOUR, ward="PICU", setting="I"))

    assert periods(hospital, "picu") == [(ARRIVAL - HOUR, None)]


@pytest.mark.parametrize(
    ("later", "left"),
    [
        (lambda feed, **how: feed.oru(obx("crp", 140, "C"), **how), [140]),
        (lambda feed, **how: feed.oru(obx("crp", 140, "C"), collected=ARRIVAL, **how), [140]),
        (lambda feed, **how: feed.oru(obx("crp", "", "D"), **how), []),
        (lambda feed, **how: feed.oru(obx("crp", 4, "W"), **how), []),
        (lambda feed, **how: feed.oru(status="X", **how), []),
        (lambda feed, **how: feed.oru(obx("crp", "", "U"), **how), [4]),
        (lambda feed, **how: Feed("2002").oru(status="X", **how), [4]),
        (lambda feed, **how: feed.oru(obx("crp", 9), order="L2", **how), [4, 9]),
    ],
)
def test_corrections_and_deletions_reach_the_result_that_they_mean(hospital, later, left):
    feed = Feed()
    send(
        hospital,
        feed.oru(obx("crp", 4), test="1988-5^^LN", f15="BLD"),
        later(feed, test="1988-5^^LN", f15="BLD", issued=ARRIVAL + 2 * HOUR),
    )

    assert sorted(values(hospital, "crp")) == left


def test_a_count_and_its_organism_are_one_isolate_and_each_isolate_counts(hospital):
    feed = Feed()
    lines = [
        obx("culture", ">100,000 CFU/mL", f4=1, f8="A"),
        obx("culture", "ECOL^Escherichia coli", f2="CE", f4=1),
        obx("culture", "EFAE^Enterococcus faecalis", f2="CE", f4=2),
    ]
    send(
        hospital,
        *feed.suspected_uti(),
        feed.oru(obx("culture", "No growth to date", "P", f4=1), test="630-4^^LN", status="P"),
    )
    assert standing(hospital)[0].assessment.preliminary

    send(hospital, feed.oru(*lines, test="630-4^^LN", issued=NOW - HOUR))
    assert set(values(hospital, "urine-culture")) - {None} == {"e-coli", "gram-positive"}
    assert not standing(hospital)[0].assessment.preliminary


def test_no_growth_sent_as_an_abnormal_isolate_is_no_growth(hospital):
    lines = (
        obx("culture", "Direct culture yields:", f4=1, f8="A"),
        obx("culture", "NG5 ^No growth after 5 days", f2="CE", f4=1, f8="A"),
    )
    send(hospital, Feed().oru(*lines))

    assert values(hospital, "urine-culture") == ["no-growth"]


def test_orders_and_doses_are_followed(hospital):
    feed, given = Feed(), ARRIVAL + HOUR
    prescribed = feed.in_visit(
        "RDE^O11", ARRIVAL, "ORC|NW|RX1", segment("RXE", f1=f"^^^{stamp(ARRIVAL)}", f2="7^Ceftriaxone^L")
    )
    send(
        hospital,
        *feed.suspected_uti(),
        prescribed,
        feed.dose("Ceftriaxone", given),
        feed.dose("Gentamicin", given, f20="NA"),
    )
    assert [(f.kind, f.answer, f.status) for f in chart_of(hospital).facts("antibiotic")] == [
        (Kind.PRESCRIPTION, "ceftriaxone", Status.ACTIVE),
        (Kind.DOSE, "ceftriaxone", Status.FINAL),
    ]

    send(hospital, feed.order("DC", "", "RX1", NOW - HOUR), feed.dose("Ceftriaxone", given, NOW - HOUR, f21="D"))
    send(hospital, feed.order("CA", "", sent=NOW - HOUR))
    assert [(f.time, f.end) for f in chart_of(hospital).facts("antibiotic")] == [(ARRIVAL, NOW - HOUR)]
    assert values(hospital, "urine-culture") == []


def facts_in(message, terms=None):
    reading = read_message(message if isinstance(message, bytes) else message.encode(), terms or terminology(), NOW)
    return [fact for record in reading.records for fact in record.facts if fact.kind is Kind.RESULT]


@pytest.mark.parametrize(
    ("line", "low", "high"),
    [
        (obx("crp", "<=15", f2="NM"), 0, 15),
        (obx("crp", ">=^182", f2="SN"), 182, float("inf")),
        (obx("crp", "^3^-^5", f2="SN"), 3, 5),
        (obx("heart_rate", "60~120", f2="NM"), 60, 120),
        (obx("wbc", 12, f6="x10\\S\\9/L"), 12, 12),
        (obx("wbc", 12, f6="x10^9/L"), 12, 12),
        (obx("crp", 1.4, f6="mg/dL^milligram per deciliter^UCUM"), 14, 14),
        (obx("crp", 5, f3="CRP^^L^1988-5^^LN"), 5, 5),
    ],
)
def test_values_as_laboratories_write_them(line, low, high):
    assert [(fact.low, fact.high) for fact in facts_in(Feed().oru(line))] == [(low, high)]


@pytest.mark.parametrize(
    "line", [obx("crp", "?7", f2="NM"), obx("temperature", 102.2, f6=""), obx("crp", 5, f14="noon")]
)
def test_what_cannot_be_read_is_an_unusable_fact(line):
    assert [bool(fact.problem) for fact in facts_in(Feed().oru(line))] == [True]


def test_the_profile_gives_local_codes_wards_and_the_zone():
    codes = {"WinPath": {"CRP": "crp"}, "HL70302": {"T03": "setting:picu"}}
    hospital, feed = Hospital(terms=Terminology(Site(time_zone="Australia/Perth", codes=codes))), Feed()
    unmapped = send(hospital, feed.adt("A01", ARRIVAL - DAY, ward="T04", setting="I")).unknown
    send(
        hospital,
        feed.adt("A02", ARRIVAL, ward="T03", setting="I"),
        feed.oru(obx("crp", 5, f3="CRP^^WinPath")).replace("+0000", ""),
    )

    assert [each.code for each in unmapped] == ["T04"]
    assert periods(hospital, "picu") == [(ARRIVAL, None)]
    assert [fact.time for fact in chart_of(hospital).facts("crp")] == [ARRIVAL + 30 * MINUTE - 8 * HOUR]


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\r", "\n").encode(),
        lambda text: text.replace("\r", "\r\n\r\n").encode("utf-8-sig"),
        lambda text: text.replace("^~\\&", "^~\\&#").encode(),
        lambda text: text.replace("^~\\&", "^~\\\\&").encode(),
        lambda text: text.replace("|", "!").replace("^", "$").encode(),
        lambda text: text.replace("2.5.1", "2.5.1||||||8859/1").encode("latin-1"),
    ],
)
def test_a_message_means_the_same_however_it_was_saved(saved):
    message = Feed().oru(obx("wbc", 9000, f6="/µL"), obx("culture", "Heavy growth of\nEscherichia coli"))

    assert [(f.low, f.answer) for f in facts_in(saved(message))] == [(9, None), (None, "e-coli")]


def test_a_batch_is_read_message_by_message_and_a_bad_one_is_set_aside():
    good = Feed().oru(obx("crp", 5))
    batch = "FHS|^~\\&|\rBHS|^~\\&|\r" + good.strip() + good.replace("PID", "ZID") + "BTS|2\rFTS|1"
    reading = read_batch(batch.encode(), terminology(), NOW)

    assert [fact.low for record in reading.records for fact in record.facts if fact.concept == "crp"] == [5]
    assert ["no patient identifier" in each.cause for each in reading.leftovers().set_aside] == [True]


@settings(max_examples=400)
@given(
    st.sampled_from(story_in_hl7()),
    st.lists(
        st.tuples(st.integers(0, 900), st.integers(0, 9), st.text('|^~\\&\r\n0-9.+"XFé\0', max_size=6)), max_size=5
    ),
)
def test_a_damaged_message_is_read_set_aside_or_refused_and_never_fails(message, edits):
    for place, length, text in edits:
        message = message[: place % len(message)] + text + message[place % len(message) + length :]
    try:
        reading = read_message(message.encode(), terminology(), NOW)
    except UnreadableError:
        return

    assert reading.outcomes
    assert not any("Febris failed" in each.cause for each in reading.leftovers().set_aside)


def test_correcting_one_bedside_reading_leaves_the_others_of_its_order(hospital):
    feed, later = Feed(), ARRIVAL + HOUR
    send(
        hospital,
        feed.oru(obx("systolic_pressure", 55)),
        feed.oru(obx("systolic_pressure", 102, "C"), collected=later, f24="NRS"),
    )

    assert values(hospital, "systolic-pressure") == [55, 102]


@pytest.mark.parametrize("order", [1, -1])
def test_a_value_that_is_sent_after_a_deletion_stands(hospital, order):
    lines = obx("crp", 4), obx("crp", "", "D"), obx("crp", 180, "C"), obx("crp", "", "I")
    send(hospital, *[Feed().oru(line, sent=NOW - 60 + n) for n, line in enumerate(lines)][::order])

    assert values(hospital, "crp") == [180]


@pytest.mark.parametrize(("status", "grew"), [("P", True), ("F", True), ("C", False)])
def test_only_a_correction_takes_back_growth(hospital, status, grew):
    lines = obx("blood_culture", "Aerobic bottle: Escherichia coli", "P"), obx("blood_culture", "No growth", status)
    send(hospital, *(Feed().oru(line, sent=NOW - 60 + n) for n, line in enumerate(lines)))

    assert ("e-coli" in values(hospital, "blood-culture")) is grew


@pytest.mark.parametrize("by_fhir", [True, False])
def test_a_merge_takes_along_what_came_under_another_name(hospital, by_fhir):
    temporary, known = Feed("T1"), Feed()
    send(hospital, *temporary.suspected_uti())
    if by_fhir:
        patient, visit, *_ = febrile_child()
        numbered = patient | {"identifier": [{"system": "urn:mrn", "value": "T1"}]}
        hospital.send(numbered, records.result("n", visit, "nitrite", "POS", ARRIVAL + 60))
    else:
        send(hospital, Feed("T1", "LAB").oru(obx("nitrite", "POS")))
    send(hospital, known.merge(temporary))

    assert [(each.identifier[-4:], each.probability is not None) for each in standing(hospital)] == [("1001", True)]


CLEAN = obx("nitrite", "NEG"), obx("esterase", "NEG"), obx("urine_wbc", 1)


def test_a_mended_birth_date_parts_nobody_and_a_differing_one_stops_reassurance(hospital):
    send(
        hospital,
        *Feed().suspected_uti(),
        Feed(issuer="LAB").oru(*CLEAN),
        Feed(born=ARRIVAL - 4.1 * YEAR).adt("A08", NOW - HOUR),
    )
    assert [each.assessment.verdict for each in standing(hospital)] == ["unlikely"]

    send(hospital, Feed(issuer="OTHER", born=ARRIVAL - 5 * YEAR).oru(obx("nitrite", "POS")))
    assert [each.assessment.verdict for each in standing(hospital)] == ["uncertain"]


def test_record_numbers_that_one_message_gives_together_are_one_patient(hospital):
    send(
        hospital, *Feed("1001^^^CHILDRENS^MR~E77", "EPI").suspected_uti(), Feed("E77", "EPI").oru(obx("nitrite", "POS"))
    )

    assert [each.probability is not None for each in standing(hospital)] == [True]


def test_growth_in_a_note_stops_reassurance(hospital):
    noted = obx("culture", "No growth at 24 hours"), "NTE|||Escherichia coli isolated at 48 hours"
    send(hospital, *Feed().suspected_uti(), Feed().oru(*CLEAN, *noted))

    assert [each.assessment.verdict for each in standing(hospital)] == ["uncertain"]


def test_a_diagnosis_that_is_deleted_and_added_again_stands(hospital):
    told = (segment("DG1", f3="D70.9^^I10", f21=action) for action in "ADA")
    send(hospital, *(Feed().adt("A08", ARRIVAL + n * HOUR, each) for n, each in enumerate(told)))

    assert values(hospital, "neutropenia") == ["present"]


@pytest.mark.parametrize(("kind", "cancel"), [("A06", "A11"), ("A01", "A11"), ("A02", "A12")])
def test_a_cancellation_that_is_sent_twice_cancels_once(hospital, kind, cancel):
    feed, moved = Feed(), ARRIVAL + 2 * HOUR
    send(
        hospital,
        feed.adt("A04", ARRIVAL),
        feed.adt("A02", ARRIVAL + HOUR, ward="PICU"),
        feed.adt(kind, moved, ward="7W", setting="I"),
    )
    send(hospital, *(feed.adt(cancel, moved, recorded=moved + n * HOUR) for n in (1, 2)))

    assert (periods(hospital, "picu"), periods(hospital, "inpatient")) == ([(ARRIVAL + HOUR, None)], [])


def test_steps_of_one_minute_and_a_transfer_that_is_dated_back(hospital):
    feed, moved = Feed(), ARRIVAL + HOUR
    send(
        hospital,
        feed.adt("A04", ARRIVAL),
        feed.adt("A08", moved + MINUTE),
        feed.adt("A02", moved, ward="PICU", recorded=moved + HOUR),
    )
    send(hospital, feed.adt("A13", NOW - HOUR), feed.adt("A03", NOW - HOUR))

    assert periods(hospital, "picu") == [(moved, None)]


def test_a_mother_s_messages_under_the_same_visit_number_leave_her_child_s_stay(hospital):
    send(
        hospital, Feed().adt("A01", ARRIVAL, ward="PICU", setting="I"), Feed("9", visit="V1001").adt("A03", NOW - HOUR)
    )

    assert periods(hospital, "picu") == [(ARRIVAL, None)]
