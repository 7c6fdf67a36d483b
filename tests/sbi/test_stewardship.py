"""The stewardship round, read as a page."""

import pytest

from febris.demo import records
from febris.demo.records import lasting, prescription
from febris.shared.chart.time import DAY, HOUR
from febris.shared.modelling.assessment import Lane
from tests.support.hospital import NOW
from tests.support.machine import InProcess
from tests.support.pages import later, page_words, rows_of, send
from tests.support.picu import well_child_in_picu

ARRIVAL = NOW - 3 * HOUR


def admit(served, *names):
    """Admit children whom the model clears, and return each one's Encounter by name."""
    stories = {name: well_child_in_picu(name, NOW) for name in names}
    for story in stories.values():
        send(served, *story)
    return {name: story[2] for name, story in stories.items()}


def dose(stay, time, medicine="Ceftriaxone"):
    return records.dose(f"{stay['id']}-{medicine}-{time:.0f}", stay, medicine, time)


def closed(stay, end):
    return stay | {"status": "finished", "period": records.encounter("", stay, "", ARRIVAL, end)["period"]}


def another(stay, setting, start):
    return records.encounter(f"{stay['id']}-2", stay, setting, start) | {"subject": stay["subject"]}


def test_a_low_risk_child_is_listed_for_as_long_as_doses_go_on(served):
    (stay,) = admit(served, "child").values()
    assert "Nobody" in page_words(served, "/worklists/stewardship")

    sterile = records.result("bc", stay, "blood_culture", "No growth", ARRIVAL)
    later(served, 2 * DAY + HOUR, *(dose(stay, NOW + day * DAY) for day in range(3)), sterile)
    row = rows_of(served, "stewardship")["child"]
    assert all(part in row for part in ("low risk", "expired", "ceftriaxone, day 3", "Blood: no growth"))

    later(served, 1, records.culture_order("again", stay, served.now) | {"code": records.coded(records.LOINC, "600-7")})
    assert "Blood: awaited" in rows_of(served, "stewardship")["child"]
    later(served, 2 * DAY)
    assert not rows_of(served, "stewardship")


def test_only_the_stay_of_the_low_risk_admission_counts(served):
    stays = admit(served, "back", "readmitted", "unclosed", "clinic", "ward")
    left, today = NOW + 2 * DAY, NOW + 10 * DAY
    now_in = {
        "back": another(stays["back"], "EMER", today - HOUR),
        "readmitted": another(stays["readmitted"], "IMP", today - HOUR),
        "unclosed": another(stays["unclosed"], "EMER", today - HOUR),
        "clinic": another(stays["clinic"], "AMB", left + HOUR),
        "ward": another(stays["ward"], "IMP", left + HOUR),
    }
    discharges = [closed(stay, left) for name, stay in stays.items() if name != "unclosed"]
    shock = records.condition("shock", now_in["back"], "R65.21", today)
    later(served, 10 * DAY, *discharges, *now_in.values(), shock, *(dose(each, today) for each in now_in.values()))

    assert rows_of(served, "stewardship").keys() == {"ward"}


def test_what_has_shown_since_the_admission_marks_a_child_as_not_for_stopping(served):
    stays, then = admit(served, "well", "grew", "shock", "pressor", "lactate", "pneumonia", "garbled"), NOW + 6 * DAY
    since = {
        "grew": (records.result("g", stays["grew"], "blood_culture", "Staphylococcus aureus", NOW + 2 * DAY), "aureus"),
        "shock": (records.condition("s", stays["shock"], "R65.21", then), "shock or severe sepsis"),
        "pressor": (dose(stays["pressor"], then, "Norepinephrine"), "a vasoactive drug"),
        "lactate": (records.result("l", stays["lactate"], "lactate", 5, then), "lactate over 2"),
        "pneumonia": (records.condition("p", stays["pneumonia"], "J18.9", then), "an infection is diagnosed"),
        "garbled": (records.result("u", stays["garbled"], "blood_culture", "see paper copy", then), "cannot be read"),
    }
    later(served, 6 * DAY + HOUR, *(dose(stay, then) for stay in stays.values()), *(new for new, _ in since.values()))
    rows = rows_of(served, "stewardship")

    assert next(iter(rows)) == "well"
    assert "low risk" in rows["well"]
    for name, (_, why) in since.items():
        assert ("Not for stopping" in rows[name], why in rows[name], "low risk" in rows[name]) == (True, True, False)


def test_a_later_result_that_was_not_understood_takes_the_reassurance_away(served):
    (stay,) = admit(served, "child").values()
    later(served, 3 * DAY, dose(stay, NOW + 3 * DAY), records.result("c", stay, "lactate", "7 U/L", NOW + 3 * DAY))
    row = rows_of(served, "stewardship")["child"]

    assert ("Check the chart first" in row, "Observation/c" in row, "low risk" in row) == (True, True, False)


def test_each_drug_s_line_says_what_the_record_does(served):
    stays = admit(served, "stopped", "changed", "held", "gap", "later", "undated", "unmapped")
    today = NOW + 11 * DAY
    later(
        served,
        11 * DAY + HOUR,
        *(dose(stays[name], today - 3 * HOUR) for name in ("stopped", "changed", "held")),
        prescription("a", stays["stopped"], "Ceftriaxone", today - DAY, "stopped"),
        prescription("b", stays["changed"], "Ceftriaxone", today - DAY, "stopped"),
        prescription("c", stays["changed"], "Amoxicillin", today),
        prescription("d", stays["held"], "Ceftriaxone", today - DAY, "on-hold"),
        dose(stays["gap"], NOW),
        dose(stays["gap"], today),
        prescription("e", stays["later"], "Ceftriaxone", today, **lasting(today + 3 * DAY, today + 8 * DAY)),
        prescription("f", stays["undated"], "Ceftriaxone", None),
        prescription("g", stays["unmapped"], "Zorbacillex", today),
    )
    rows = rows_of(served, "stewardship")

    assert "stopped" not in rows
    assert "amoxicillin, day 1 (ordered, no dose on record)" in rows["changed"]
    assert "ceftriaxone, stopped" in rows["changed"]
    assert "ceftriaxone, on hold" in rows["held"]
    assert ("ceftriaxone, day 1 " in rows["gap"], "day 12" in rows["gap"]) == (True, False)
    assert "ceftriaxone, starts later from 24 Mar" in rows["later"]
    assert "ceftriaxone, may or may not be running (no date on record)" in rows["undated"]
    assert "Unidentified medicine “Zorbacillex”" in rows["unmapped"]


@pytest.mark.parametrize("demo", [None, Lane.SILENT])
def test_with_no_live_model_the_list_says_so(tmp_path, demo):
    with InProcess(tmp_path, demo=demo) as served:
        (stay,) = admit(served, "child").values()
        send(served, dose(stay, NOW))
        page = page_words(served, "/worklists/stewardship")

    assert "There is no live model for this list" in page
    assert ("Nobody" in page, "low risk" in page, "ceftriaxone" in page) == (False, False, False)
