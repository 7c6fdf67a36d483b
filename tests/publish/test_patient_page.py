"""Finding a patient by a number, and what their page says of today's visit."""

import re
from urllib.parse import urlencode

import pytest

from febris.cli import erase
from febris.demo import records
from febris.services.ingest.intake import stored_inputs
from febris.services.ingest.replay import replay
from febris.shared.chart.time import DAY, HOUR, iso
from febris.shared.config.settings import Settings
from febris.shared.runtime.records import NAMES
from tests.support.hl7v2 import ARRIVAL, Feed, obx
from tests.support.hospital import NOW, YEAR
from tests.support.machine import InProcess
from tests.support.pages import later, page_words, send
from tests.support.picu import well_child_in_picu
from tests.support.stories import child_with_viral_meningitis, febrile_child

CLEAN = {"temperature": 37.1, "nitrite": "negative", "esterase": "negative", "urine_wbc": 1, "culture": "No growth"}


def patient(name, *numbers, **more):
    identifiers = [{"system": system, "value": value} for system, value in numbers]
    return records.patient(name, NOW - 5 * YEAR) | {"identifier": identifiers} | more


def address(number):
    return "/patients?" + urlencode({"number": number})


def found(served, number):
    return re.findall(r"<h1>([^<]*) <span", served.client.get(address(number)).text)


def send_hl7(served, *messages):
    for message in messages:
        assert served.client.post("/hl7", content=message, headers={"Content-Type": "text/plain"}).is_success
        served.settle()


@pytest.mark.parametrize("site", ["", 'patient_identifier_system = "urn:own"'])
def test_any_number_finds_its_patient_in_any_case_and_with_stray_spaces(tmp_path, site):
    numbers = ["AB123", "tmp-9", "Temp 77x", "943 476 5919", "Ærø-1", "a|b", "N" * 90]
    (tmp_path / "site.toml").write_text(site)
    with InProcess(tmp_path / "home", site=str(tmp_path / "site.toml")) as served:
        send(served, *(patient(f"p{n}", (f"urn:other:{n}", each)) for n, each in enumerate(numbers)))
        send(served, patient("two", ("urn:own", "1"), ("", "x55"), ("urn:clinic", "Zz9")), patient("Only-An-Id"))

        for number in (*numbers, "Only-An-Id"):
            for typed in (number, number.swapcase(), f" {number[:2]} {number[2:]}\t", number.replace(" ", "")):
                assert found(served, typed) == [number], typed
        for typed in ("X55", "zz9", "urn:clinic|Zz9", "TWO", "patient/Two"):
            assert found(served, typed) == ["1"], typed
        assert found(served, "AB12") == []


def test_a_number_is_found_as_the_page_spells_out_its_invisible_characters(served):
    send(served, patient("p", ("urn:mrn", "12\u200b34")))

    assert (found(served, "12[U+200B]34"), found(served, "1234")) == (["12[U+200B]34"], [])


def test_plain_numbers_cost_no_row_of_their_own(served, monkeypatch):
    state, written = served.machine.sources.lookup._state, []
    commit = type(state).commit
    monkeypatch.setattr(type(state), "commit", lambda *given: written.extend(given[2]) or commit(*given))
    send(served, patient("eXa3", ("urn:mrn", "E123"), ("urn:other", "ab-1")), patient("b", ("urn:mrn", "Temp 1")))

    assert [key for table, key, *_ in written if table == NAMES and "identifier" not in key] == ["Patient?folded=temp1"]


def test_a_replay_indexes_patients_whom_an_earlier_release_stored(served, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr("febris.shared.runtime.records._spelling_rows", lambda _: [])
        send(served, patient("p", ("urn:mrn", "Tmp 1"), ("urn:other", "X2")))
    assert (found(served, "Tmp 1"), found(served, "tmp1"), found(served, "x2")) == (["Tmp 1"], [], [])

    replay(served.machine.log, served.machine.configuration.terms)
    served.settle()

    assert found(served, "tmp1") == found(served, "x2") == ["Tmp 1"]


def test_erasure_takes_a_number_s_own_row_too(served):
    send(served, patient("p", ("urn:mrn", "Tmp 1")))
    store = served.machine.sources.lookup._store
    removed = store.removal(store.versions(["Patient/p"])["Patient/p"])

    assert (NAMES, "Patient?folded=tmp1", None) in [(table, key, value) for table, key, _, value in removed]


def test_every_bearer_is_listed_and_a_former_one_is_marked(served):
    send(served, patient("a", ("urn:mrn", "1"), ("urn:x", "T7")), patient("b", ("urn:mrn", "2"), ("urn:y", "t7")))
    send(served, patient("c", ("urn:temporary", "T7")))
    later(served, 60, patient("c", ("urn:mrn", "3")))
    before_the_third, _, third = page_words(served, address("T7")).rpartition("3 5 years")

    assert found(served, "T7") == ["1", "2", "3"]
    assert "3 patients have or had this number" in before_the_third
    assert ("once had the number" in before_the_third, "once had the number" in third) == (False, True)


@pytest.mark.parametrize("kept", [[], [("urn:temporary", "TMP1")]])
def test_a_merge_is_named_until_it_is_undone(served, kept):
    link = [{"type": "replaces", "other": {"reference": "Patient/old"}}]
    send(served, patient("old", ("urn:temporary", "TMP1")), patient("new", ("urn:mrn", "500"), *kept, link=link))

    assert found(served, "tmp1") == ["500"]
    assert "The record TMP1 was merged into this one, 500." in page_words(served, address("tmp1"))
    assert "merged" not in page_words(served, address("500"))
    later(served, 60, patient("new", ("urn:mrn", "500")))
    assert "merged" not in page_words(served, address("tmp1"))


def test_a_merged_record_that_never_came_leads_to_the_survivor(served):
    others = [{"reference": "Patient/gone"}, {"identifier": {"system": "urn:temporary", "value": "T2"}}]
    send(served, patient("new", ("urn:mrn", "500"), link=[{"type": "replaces", "other": each} for each in others]))

    for typed in ("gone", "t2"):
        assert "was merged into this one, 500." in page_words(served, address(typed))


def test_another_authority_s_number_and_an_adt_merge(served):
    temporary, own = Feed("Tmp9", "ELSEWHERE"), Feed("1001")
    send_hl7(served, temporary.adt("A04", ARRIVAL), own.adt("A04", ARRIVAL))
    assert found(served, "TMP9") == ["Tmp9"]

    send_hl7(served, own.merge(temporary))

    assert "The record Tmp9 was merged into this one, 1001." in page_words(served, address("tmp9"))


def with_numbers(feed, numbers):
    """Return the messages of a suspected UTI, with PID-3 in place of the feed's one number."""
    messages = [*feed.suspected_uti(), feed.oru(obx("nitrite", "POS"))]
    return [each.replace(f"{feed.number}^^^{feed.issuer}^MR", numbers) for each in messages]


@pytest.mark.parametrize("site", ["", 'patient_identifier_system = "urn:own"', '[issuers]\nCHILDRENS = "urn:own"'])
def test_every_number_in_pid_3_finds_its_patient_and_only_the_record_number_is_shown(tmp_path, site):
    (tmp_path / "site.toml").write_text(site)
    numbers = "Emp77^^^REGION^PI~1001^^^CHILDRENS^MR~987654321^^^SSA^SS~nb-4~R5^^^CLINIC^MR~999-99-9999^^^^SS"
    with InProcess(tmp_path / "home", site=str(tmp_path / "site.toml")) as served:
        send_hl7(served, *with_numbers(Feed(), numbers))

        for typed in ("1001", "EMP77", "987654321", "NB-4", "r5"):
            assert found(served, typed) == ["1001"], typed
        assert found(served, "999-99-9999") == []
        assert not re.search("987654321|Emp77", page_words(served, address("987654321")) + page_words(served, "/"))


def test_a_further_number_is_not_shown_in_place_of_a_private_one(served):
    send_hl7(served, *with_numbers(Feed(), "987654321^^^SSA^SS~P7^^^INSURER"))

    assert found(served, "P7") == ["no number"]


def test_twins_who_share_a_further_number_stay_apart_even_when_one_is_erased(tmp_path):
    with InProcess(tmp_path) as served:
        for number in ("1001", "1002"):
            send_hl7(served, *with_numbers(Feed(number), f"{number}^^^CHILDRENS^MR~FAMILY7^^^INSURER^MB"))
        send(served, patient("stranger", ("urn:mrn", "FAMILY7")) | {"birthDate": iso(ARRIVAL - 4 * YEAR)[:10]})
        assert sorted(found(served, "family7")) == ["1001", "1002", "FAMILY7"]

    erase.run(Settings(home=tmp_path), "1001", confirmed=True)

    with InProcess(tmp_path) as served:
        assert sorted(found(served, "family7")) == ["1002", "FAMILY7"]
        assert "UTI is likely" in page_words(served, address("1002"))


def test_erasing_a_twin_keeps_the_other_s_messages_of_a_type_that_is_not_read(tmp_path):
    with InProcess(tmp_path) as served:
        for number in ("1001", "1002"):
            feed, numbers = Feed(number), f"{number}^^^CHILDRENS^MR~FAMILY7^^^INSURER^MB"
            booking = feed.message("SIU^S12", ARRIVAL, f"NTE|||booking for {number}")
            send_hl7(served, *with_numbers(feed, numbers), booking.replace(f"{number}^^^CHILDRENS^MR", numbers))

    erase.run(Settings(home=tmp_path), "1001", confirmed=True)

    with InProcess(tmp_path) as served:
        kept = b"".join(each.body for each in stored_inputs(served.machine.log))
    assert (b"booking for 1001" in kept, b"booking for 1002" in kept) == (False, True)


def test_a_social_security_number_finds_its_patient_and_is_never_shown(served):
    ssn = "http://hl7.org/fhir/sid/us-ssn"
    link = [{"type": "replaced-by", "other": {"reference": "Patient/new"}}]
    send(
        served, patient("new", (ssn, "123-45-6789"), ("urn:mrn", "500")), patient("old", (ssn, "223456789"), link=link)
    )

    for typed, expected in (("123-45-6789", ["500"]), ("223456789", ["500"]), ("323-45-6789", [])):
        assert found(served, typed) == expected
        assert typed not in served.client.get(address(typed)).text


def test_a_deleted_record_is_marked_and_an_empty_search_asks_for_a_number(served):
    send(served, patient("p", ("urn:mrn", "1")))
    served.client.delete("/fhir/Patient/p")
    served.settle()

    assert "The EHR has deleted" in page_words(served, address("1"))
    assert "Type a record number" in page_words(served, address(" "))


def returning(served, story, days, setting="EMER"):
    served.wait(days * DAY)
    return records.encounter(f"return-{days}", story[0], setting, served.now - HOUR)


def in_order(words, *parts):
    places = [words.index(part) for part in parts]
    return places == sorted(places)


def test_why_today_s_visit_is_not_assessed_comes_before_an_old_verdict(served):
    send(served, *(story := febrile_child(**CLEAN)))
    assert in_order(page_words(served, address("child")), "unlikely", "Not assessed today")

    send(served, returning(served, story, 20))
    words = page_words(served, address("child"))

    assert in_order(
        words, "has no current assessment", "UTI No urine culture was ordered", "Earlier episodes", "Over", "unlikely"
    )
    assert 'tone-0"' not in served.client.get(address("child")).text


def test_a_reassurance_that_has_not_run_out_is_not_passed_off_as_today_s(served):
    send(served, *(story := febrile_child(**CLEAN)))
    send(served, returning(served, story, 10))
    send(served, returning(served, story, 8))

    assert in_order(page_words(served, address("child")), "No urine culture was ordered", "From an earlier visit")


@pytest.mark.parametrize("urine", [CLEAN, {"nitrite": "positive", "urine_wbc": 150}])
def test_a_return_that_a_model_has_assessed_is_current_and_one_that_it_has_not_is_set_apart(served, urine):
    send(served, *(story := febrile_child(**urine)), *child_with_viral_meningitis("child")[2:])
    send(served, returning(served, story, 5))
    words = page_words(served, address("child")).partition("child 4 years")[2]

    assert in_order(words, "Current Assessment Verdict Why UTI", "From an earlier visit", "Meningitis from")
    assert "has no current assessment" not in words


@pytest.mark.parametrize(("setting", "words"), [("AMB", "outpatient or other"), ("IMP", "inpatient")])
def test_an_unassessed_visit_is_named_with_its_setting(served, setting, words):
    story = febrile_child(now=NOW - 40 * DAY, **CLEAN)
    send(served, *story, records.encounter("today", story[0], setting, NOW - HOUR))

    assert f"The visit ({words}) that began on 10 Mar 2027, 11:00" in page_words(served, address("child"))


def test_a_child_who_has_since_turned_thirteen(served):
    story = febrile_child(**CLEAN)
    story[0] = records.patient("child", NOW - 13 * YEAR + 10 * DAY)
    send(served, *story)
    send(served, returning(served, story, 20))

    assert "The latest emergency visit was not before the age of 13." in page_words(served, address("child"))


def test_each_model_with_an_old_episode_says_why_it_has_no_new_one(served):
    place, *story = well_child_in_picu("child", NOW)
    send(served, place, *story, *child_with_viral_meningitis("child")[1:])
    send(served, records.in_picu(returning(served, story, 20, "IMP"), served.now - HOUR))
    today = page_words(served, address("child")).partition("Earlier episodes")[0]

    assert "No culture, PCR, CRP, procalcitonin or chest film within a day" in today
    assert "Meningitis Febris has found no new episode." in today
