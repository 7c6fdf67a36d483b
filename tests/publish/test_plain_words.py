"""An assessment's page and card give values, records and times in a doctor's words."""

import re

import pytest

from febris.demo import records
from febris.services.imaging.phantom_defects import Damage
from febris.services.imaging.simulated import as_file
from febris.shared.chart.time import DAY, HOUR, MINUTE, iso
from tests.support.assessment_pages import in_new_york, page_of, words_in
from tests.support.hooks import cards
from tests.support.hospital import ARRIVAL, NOW
from tests.support.machine import InProcess
from tests.support.pages import later, page_words, send
from tests.support.picu import well_child_in_picu
from tests.support.scans import push, scan, work
from tests.support.stories import adult_at_baseline, child_with_viral_meningitis, febrile_child
from tests.support.therapy import Case

TAKEN = ARRIVAL + 30 * MINUTE
LEAKS = re.compile(r"\b(Observation|Condition|Encounter)/|None\b|True|\[deg|\[HPF|\bCel\b|10\*|10828004|UTC|\bbits\b")


@pytest.fixture
def served(tmp_path):
    with in_new_york(tmp_path, '[codes."urn:lab"]\nCRP = { concept = "crp", unit = "mg/dL" }') as running:
        yield running


def result(visit, test, **fields):
    made = records.result(test.replace("_", "-"), visit, test, "", TAKEN)
    del made["valueString"]
    return made | fields


def quantity(value, unit="", **more):
    return {"valueQuantity": {"value": value, **({"code": unit} if unit else {}), **more}}


@pytest.mark.parametrize(
    ("test", "sent", "name", "shown"),
    [
        ("crp", quantity(9) | {"code": records.coded("urn:lab", "CRP")}, "C-reactive protein", "90 mg/L Sent as “9”"),
        ("crp", quantity(5, "mg/L", comparator="<"), "C-reactive protein", "under 5 mg/L"),
        ("temperature", quantity(102.2, "[degF]"), "Body temperature", "39 °C Sent as “102.2 °F”"),
        ("wbc", quantity(19000, "/uL"), "Blood white cell count", "19 ×10⁹/L Sent as “19000 per µL”"),
        ("nitrite", {"valueCodeableConcept": records.coded(records.SNOMED, "10828004")}, "Urine nitrite", "positive"),
        ("nitrite", {"valueBoolean": True}, "Urine nitrite", "positive Sent as “yes”"),
        (
            "urine_wbc",
            {"valueRange": {"low": {"value": 20, "code": "/[HPF]"}}},
            "Urine white",
            "cells over 20 per field",
        ),
        ("culture", {"valueString": "No growth", "status": "preliminary"}, "Urine culture", "no growth preliminary"),
        (
            "esterase",
            {"valueString": "Large", "status": "corrected"},
            "Leucocyte esterase",
            "3+ corrected Sent as “Large”",
        ),
    ],
)
def test_an_input_is_the_value_that_was_used_with_what_was_sent_and_its_status(served, test, sent, name, shown):
    story = febrile_child(bacteria="many")
    send(served, *story, result(story[1], test, **sent))
    page = page_of(served)

    assert page.input(name) == shown
    assert not LEAKS.search(page.words + cards(served, "child")[0]["detail"])


def test_a_record_that_was_not_understood_is_described_and_keeps_its_key_for_programs(served):
    story = febrile_child(nitrite="negative", urine_wbc=0, esterase="negative", crp="9 U/L")
    unknown = result(story[1], "bacteria", code={"text": "Zorbin"}, valueString="raised")
    send(served, *story, unknown)
    page, (card,) = page_of(served), cards(served, "child")

    for text in (page.words, card["detail"]):
        assert "the C-reactive protein result of 10 Mar 2027, 01:30 EST" in text
        assert 'what the result "Zorbin" of 10 Mar 2027, 01:30 EST says' in text
        assert not LEAKS.search(text)
    assert "Observation/child-crp" in served.assessments("child")[0]["prediction"][0]["rationale"]


def test_a_time_in_a_reason_is_local(served):
    send(served, *well_child_in_picu("child", NOW))
    (card,) = cards(served, "child")

    for text in (page_of(served, "sbi").words, card["detail"]):
        assert re.search(r"expires at \d+ Mar 2027, \d\d:00 EST", text)
        assert "Last changed 10 Mar 2027, 07:00 EST" in text
        assert not LEAKS.search(text)


def test_a_uti_s_page_has_the_best_next_test_with_units_and_folds_the_rest(served):
    send(served, *febrile_child(nitrite="negative", esterase="1+"))
    page = page_of(served)
    in_view, _, folded = page.markup.partition("<details>")
    best = re.search(r"The most useful next test is (.*?)\.", page.words)[1]

    assert f"The most useful is {best}" in words_in(in_view)
    assert in_view.count('<table class="test">') == 1
    assert all(part in words_in(folded) for part in ("a blood white cell count", "10 to 18 ×10⁹/L", "15 to 70 mg/L"))


def meningitis_with(test, value):
    story = child_with_viral_meningitis()
    return [*story, records.result("deciding", story[1], test, value, NOW - 3 * HOUR)]


def with_diagnosis(story, code, time):
    visit = next(each for each in story if each["resourceType"] == "Encounter")
    return [*story, records.condition("deciding", visit, code, time)]


@pytest.mark.parametrize(
    ("model", "story", "first"),
    [
        ("meningitis", meningitis_with("csf_gram_stain", "Gram-negative diplococci"), "A Gram stain, culture, PCR"),
        ("meningitis", meningitis_with("csf_glucose", 10), "The cerebrospinal fluid is florid"),
        ("meningitis", meningitis_with("csf_protein", 90), "Score is 1, for CSF protein"),
        ("meningitis", with_diagnosis(child_with_viral_meningitis(), "D69.2", NOW - 3 * HOUR), "Viral cannot be said"),
        ("meningitis", meningitis_with("crp", "9 U/L"), "Viral cannot be said while"),
        (
            "uti",
            febrile_child(nitrite="negative", urine_wbc=0, esterase="negative", wbc=0.5),
            "the child is neutropenic",
        ),
        ("sbi", with_diagnosis(well_child_in_picu("child", NOW), "D69.2", NOW - 3 * HOUR), "purpura"),
        ("ied", with_diagnosis(adult_at_baseline("child"), "Z94.0", NOW - DAY), "a transplant"),
    ],
)
def test_the_finding_that_decided_the_verdict_comes_first(served, model, story, first):
    send(served, *story)

    assert first in page_of(served, model).rows("findings")[0]


def test_a_viral_rule_is_marked_where_proof_of_bacteria_outweighs_it(served):
    send(served, *meningitis_with("csf_culture", "Neisseria meningitidis"))

    assert re.fullmatch(r"Viral rule: .* This is outweighed\.", page_of(served, "meningitis").rows("findings")[-1])


def test_a_record_from_the_future_is_described_in_local_time(served):
    story = febrile_child(temperature=39)
    send(
        served,
        *story,
        records.result("early", story[1], "nitrite", "positive", NOW + HOUR) | {"issued": iso(NOW + HOUR)},
    )
    words = page_of(served).words

    assert "arrived with a future time: the urine nitrite result of 10 Mar 2027, 08:00 EST" in words
    assert not LEAKS.search(words + page_words(served, "/") + page_words(served, "/patients?number=child"))


def test_a_defect_that_overrules_an_even_split_comes_first_and_the_picture_is_described(tmp_path):
    with InProcess(tmp_path, demo=None) as served:
        send(served, *records.child_after_a_uti("child", 4, NOW))
        push(served, as_file(scan(weaker=50, damage=Damage("lateral wedge", 0.12, ("left", "right")))))
        work(served)
        page = page_of(served, "dmsa")

    assert page.rows("findings")[0] == "The split cannot reassure, as the image shows a cortical defect."
    assert re.search(r'Check the scan</h2><figure>\s*<img alt="[^"]*cortical defects[^"]*network', page.markup)


def test_an_unreadable_culture_comes_before_the_cover_that_it_overrules(served):
    case = Case("child").culture(results={"cefalexin": "S"}).on("cefalexin").culture("Zorbin", material="blood")
    send(served, *case.resources)
    page = page_of(served, "therapy")

    assert page.headline == "needs review"
    assert "is covered" not in page.rows("findings")[0]
    assert "the urine of 7 Mar 2027 is covered" in page.words


LOOKALIKES = [
    "Ref 2026-11-12, Specimen/A2",
    "see Observation/child-nitrite of 2026-03-04 10:00 UTC",
    'Zorb ("x") Patient/7',
    '5" Condition/rash',
]


@pytest.mark.parametrize("text", LOOKALIKES)
def test_a_sender_s_name_or_value_that_looks_like_a_key_or_a_time_stays_as_it_was_sent(served, text):
    story = febrile_child(nitrite="negative", urine_wbc=0, esterase="negative")
    send(served, *story, result(story[1], "bacteria", code={"text": f"Zorbin {text}"}, valueString="raised"))
    later(served, HOUR, result(story[1], "culture", valueString=f"Zorbax {text}"))
    page = page_of(served)

    assert f'"Zorbin {text}"' in page.words
    assert page.words.count("Zorbin") == page.words.count(f"Zorbin {text}")
    assert page.words.count("Zorbax") == page.words.count(f"Zorbax {text}") > 0
    assert "Observation/bacteria" not in page.words


@pytest.mark.parametrize("text", LOOKALIKES)
def test_a_drug_or_an_allergy_that_looks_like_a_key_or_a_time_stays_as_it_was_sent(tmp_path, text):
    case = Case("child").culture(results={"cefalexin": "S", "ampicillin": "R"}).on("ampicillin")
    with InProcess(tmp_path) as served:
        send(served, *case.on(f"Zorbamycin {text}").allergic_to(f"Penicillin {text}").resources)
        words = page_of(served, "therapy").words

    assert "the urine of 7 Mar 2027" in words
    for name in ("Zorbamycin", "Penicillin"):
        assert words.count(name) == words.count(f"{name} {text}") > 1


def test_an_answer_with_an_unknown_code_is_said_to_be_one(served):
    story = febrile_child(nitrite="positive")
    send(served, *story, result(story[1], "bacteria", valueCodeableConcept=records.coded(records.LOINC, "LA99999-9")))

    assert page_of(served).input("Bacteria on urine microscopy").startswith("the unknown code LA99999-9 Not used.")


def test_a_card_names_the_meningitis_score_once_with_all_its_items(served):
    story = meningitis_with("csf_protein", 145)
    send(served, *story, records.result("blood", story[1], "neutrophils", 14, NOW - 3 * HOUR))
    (card,) = cards(served, "child")

    assert card["detail"].count("Bacterial Meningitis Score") == 1
    assert "is 2, for CSF protein ≥ 80 mg/dL (here 145); blood neutrophils" in card["detail"]
