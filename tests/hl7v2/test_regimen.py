"""Which antibiotic a patient is on, by HL7 v2's pharmacy messages."""

from itertools import permutations

import pytest

from febris.shared.chart.time import DAY, HOUR
from febris.shared.clinical.regimen import Caveat, State, drug_courses
from tests.clinical.medicine_records import chart_from_hl7
from tests.hl7v2.charts import chart_of
from tests.support.hl7v2 import Feed, segment, send, stamp
from tests.support.hospital import NOW

FEED = Feed(arrival=NOW - 3 * DAY)
BEGAN = NOW - 2 * DAY


def order(control="NW", sent=BEGAN, status="", **timing):
    tq1 = segment("TQ1", **{"f3": "Q24H", "f7": stamp(BEGAN), "f8": stamp(NOW + 5 * DAY)} | timing)
    orc = segment("ORC", f1=control, f2="RX1", f5=status)
    return FEED.in_visit("RDE^O11", sent, orc, segment("RXE", f2="VAN^Vancomycin^L"), tq1, "RXR|IV")


def bare(control, sent, status=""):
    return FEED.in_visit("RDE^O11", sent, segment("ORC", f1=control, f2="RX1", f5=status))


def only(*messages):
    (course,) = drug_courses(chart_from_hl7(*messages))
    return course


def test_an_order_and_its_dose_are_a_running_course():
    course = only(order(), FEED.dose("Vancomycin", NOW - HOUR))
    assert (course.state, course.day(NOW), course.doses, course.route) == (State.RUNNING, 3, 1, "parenteral")


@pytest.mark.parametrize("message", [order, bare])
@pytest.mark.parametrize(
    ("control", "status", "state"),
    [
        ("DC", "", State.STOPPED),
        ("SC", "DC", State.STOPPED),
        ("CA", "", State.STOPPED),
        ("HD", "", State.ON_HOLD),
        ("SC", "HD", State.ON_HOLD),
    ],
)
def test_an_order_control_or_status_halts_a_course(hospital, message, control, status, state):
    send(hospital, order(), FEED.dose("Vancomycin", NOW - 2 * HOUR), message(control, NOW - HOUR, status))
    assert [course.state for course in drug_courses(chart_of(hospital))] == [state]


@pytest.mark.parametrize("message", [order, bare])
def test_a_hold_lasts_until_it_is_released_in_any_order_of_arrival(message):
    held = order(), message("HD", NOW - 5 * HOUR), order("XO", NOW - 4 * HOUR)
    for arrived in permutations(held):
        assert (only(*arrived).state, only(*arrived).ended) == (State.ON_HOLD, NOW - 5 * HOUR)
        assert only(message("RL", NOW - HOUR, "HD"), *arrived).state is State.RUNNING


def test_a_release_brings_back_neither_a_stopped_nor_a_cancelled_order():
    assert only(order(), bare("DC", NOW - 5 * HOUR), bare("RL", NOW - HOUR)).state is State.STOPPED
    assert not drug_courses(chart_from_hl7(order(), bare("CA", NOW - 5 * HOUR), bare("RL", NOW - HOUR)))


def test_a_completed_order_is_finished():
    course = only(order(), bare("SC", NOW - HOUR, "CM"))
    assert (course.state, course.ended) == (State.FINISHED, NOW - HOUR)


@pytest.mark.parametrize("timing", [{"f3": "Once"}, {"f14": "1"}, {"f3": "", "f9": "S"}])
def test_a_one_off_order_is_over_after_its_dose(timing):
    assert only(order(f8="", **timing), FEED.dose("Vancomycin", BEGAN)).state is State.FINISHED


@pytest.mark.parametrize("timing", [{"f3": "PRNQ6H"}, {"f9": "PRN"}])
def test_an_order_as_needed_is_uncertain(timing):
    assert only(order(**timing)).caveat is Caveat.AS_NEEDED


@pytest.mark.parametrize(("older", "state"), [("^Q8H^X3", State.FINISHED), ("^Q8H^X21", State.RUNNING)])
def test_the_older_timing_field_gives_a_number_of_doses(older, state):
    rxe = segment("RXE", f1=f"{older}^{stamp(BEGAN)}", f2="VAN^Vancomycin^L")
    assert only(FEED.in_visit("RDE^O01", BEGAN, "ORC|NW|RX1", rxe)).state is state


UNTIMED = {"RDE^O11": segment("RXE", f2="VAN^Vancomycin^L"), "RGV^O15": segment("RXG", f4="VAN^Vancomycin^L")}


@pytest.mark.parametrize("kind", UNTIMED)
@pytest.mark.parametrize("timing", [{"f9": "PRN"}, {"f3": "Once", "f8": ""}, {"f8": stamp(NOW - DAY)}])
def test_a_later_message_with_no_timing_does_not_make_an_order_run(kind, timing):
    ordered = order(**timing), FEED.dose("Vancomycin", BEGAN)
    before, after = only(*ordered), only(*ordered, FEED.in_visit(kind, BEGAN + HOUR, "ORC|SC|RX1", UNTIMED[kind]))

    assert (after.state, after.caveat) == (before.state, before.caveat)
    assert after.state is not State.RUNNING


def test_a_later_message_with_a_timing_of_its_own_replaces_the_earlier():
    assert only(order(f9="PRN"), order("XO", NOW - HOUR, f8="")).state is State.RUNNING


@pytest.mark.parametrize("words", ["Give once, as needed", "For 1 day, then by mouth", "Not for prophylaxis"])
def test_a_note_does_not_change_a_course(words):
    plain, noted = only(order(f8="")), only(order(f8="") + f"NTE|1||{words}\r")

    assert (noted.state, noted.caveat, noted.route, noted.possible) == (
        plain.state,
        plain.caveat,
        plain.route,
        plain.possible,
    )
