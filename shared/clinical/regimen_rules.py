"""This module says what one order, dose, supply or statement shows of a medicine at the chart's as-of time.

RUNNING can lead to a reassuring verdict, and FINISHED or STOPPED to an alarm, so each needs evidence. All else is
UNCERTAIN. The limits here are Febris's own, and have had no clinical review.
"""

import math
from enum import StrEnum
from typing import NamedTuple

from febris.shared.chart.chart import Chart
from febris.shared.chart.facts import Halt, Kind, Pattern, Status
from febris.shared.chart.time import DAY, FOREVER, days, first_given, hours, latest, soonest
from febris.shared.clinical.regimen_uses import ADMITTED, LONGEST_GAP, PARENTERAL, Use, encounter_at, halted_at, left_at
from febris.shared.clinical.treatment import USUAL_COURSE

DOSE_LASTS = hours(24)
"""A dose shows that a drug is being given for this long, which is the longest usual time between two doses."""
_OVERDUE = hours(36)
"""With no further dose by this time, a drug that has no order is over."""
_STATEMENT_LASTS = days(90)
"""A medicine that was once listed as being taken, and never since, may be going on for this long."""


class State(StrEnum):
    """A State says whether a medicine is being taken."""

    RUNNING = "running"
    NOT_STARTED = "not-started"
    ON_HOLD = "on-hold"
    STOPPED = "stopped"
    FINISHED = "finished"
    UNCERTAIN = "uncertain"  # it may or may not be running


class Caveat(StrEnum):
    """A Caveat says why a state is uncertain, in words that can follow the drug's name."""

    UNREADABLE = "its record could not be read in full"
    UNDATED = "no date on record"
    NO_LENGTH = "no length of course on record"
    STALE = "never closed, with no recent sign of it"
    LEFT_OPEN = "a hospital order that outlasts the stay"
    NO_RECENT_DOSE = "no recent dose on record"
    SINGLE_DOSE = "a single dose"
    INTERRUPTED = "its last dose was interrupted"
    NOT_TAKEN = "the latest record says that it may not have been taken"
    AS_NEEDED = "only as needed"
    PROPHYLAXIS = "as prophylaxis"


_NOT_TREATMENT = {Pattern.AS_NEEDED: Caveat.AS_NEEDED, Pattern.PROPHYLAXIS: Caveat.PROPHYLAXIS}


class Reading(NamedTuple):
    """A Reading is what one use shows."""

    state: State
    ended: float | None = None
    """This is when it ended or is due to end, where that is known."""
    possible_until: float = FOREVER
    """This is the latest time at which it may be taken."""
    caveat: Caveat | None = None

    @property
    def is_halted(self) -> bool:
        """Return whether it is stopped or on hold."""
        return self.state in (State.STOPPED, State.ON_HOLD)


def _over(ended: float | None, possible_until: float, state: State = State.FINISHED) -> Reading:
    return Reading(state, ended, possible_until)


class Reader:
    """A Reader reads the uses of one chart, and notes the first time at which a reading could change."""

    def __init__(self, chart: Chart) -> None:
        self._chart = chart
        self.next_change: float | None = None

    def has_come(self, time: float) -> bool:
        """Return whether a time has come. If not, it is one at which to look again."""
        if self._chart.has_passed(math.nextafter(time, -FOREVER)):
            return True
        if time < FOREVER:
            self.next_change = soonest(self.next_change, time)
        return False

    def read(self, use: Use) -> Reading:
        """Return what a use shows."""
        fact = use.fact
        if fact.halt and fact.kind is not Kind.DOSE:
            return self._halted(use)
        if fact.kind is Kind.DISPENSE and use.order and (use.start is None or use.dosing.supplied_until is None):
            return _over(None, -FOREVER)  # It adds nothing to what its order says.
        if use.start is None or fact.problem:
            return self._undated(use)
        if not self.has_come(use.start):
            return Reading(State.NOT_STARTED, use.dosing.until)
        by_kind = {Kind.DOSE: self._dose, Kind.DISPENSE: self._supply, Kind.STATEMENT: self._statement}
        reading = by_kind.get(fact.kind, self._order)(use, use.start)
        caveat = _NOT_TREATMENT.get(use.dosing.pattern) or (use.order and _NOT_TREATMENT.get(use.order.dosing.pattern))
        if caveat and reading.state in (State.RUNNING, State.UNCERTAIN):
            return reading._replace(state=State.UNCERTAIN, caveat=caveat)
        return reading

    def _running_until(self, end: float) -> Reading:
        return _over(end, end) if self.has_come(end) else Reading(State.RUNNING, end, end)

    def _uncertain_until(self, limit: float, caveat: Caveat, ended: float | None = None) -> Reading:
        return _over(ended, limit) if self.has_come(limit) else Reading(State.UNCERTAIN, ended, limit, caveat)

    def _halted(self, use: Use) -> Reading:
        """Read what is stopped or on hold. A hold that is never lifted comes to be a stop."""
        halted = halted_at(self._chart, use)
        possible_until = halted
        if use.start is not None and (use.doses or use.dosing.until is None):
            # A record that is loaded long afterwards does not show that the medicine was taken until then.
            possible_until = min(halted, use.last_sign + (LONGEST_GAP if use.doses else USUAL_COURSE))
        ended = halted if possible_until == halted < FOREVER else None
        lapses = min(possible_until + USUAL_COURSE, use.dosing.until or FOREVER)
        is_held = use.fact.halt is Halt.ON_HOLD and not self.has_come(lapses)
        return _over(ended, possible_until, State.ON_HOLD if is_held else State.STOPPED)

    def _undated(self, use: Use) -> Reading:
        fact, course = use.fact, use.course
        limit = course.latest_end()
        if fact.kind is Kind.DOSE:
            limit += _OVERDUE
        elif fact.kind is Kind.STATEMENT and fact.end is None:
            limit = course.latest_start + (_STATEMENT_LASTS if course.is_open else 0.0)
            if limit == FOREVER and not course.is_open:
                return _over(None, FOREVER)
            if use.listed_at is not None and self.has_come(use.listed_at + USUAL_COURSE):
                return _over(None, limit)  # It is no longer treatment, but may still have come before a sample.
        caveat = Caveat.UNREADABLE if fact.problem else _NOT_TREATMENT.get(use.dosing.pattern, Caveat.UNDATED)
        return self._uncertain_until(first_given(use.dosing.until, limit) or limit, caveat, use.dosing.until)

    def _dose(self, dose: Use, start: float) -> Reading:
        """Read a dose. Its order speaks for it. With none, it shows treatment while the patient stays for the next."""
        given = latest(start, dose.fact.end) or start
        over = _over(given, given + dose.fact.uncertainty)
        if dose.order or self.has_come(given + dose.fact.uncertainty + _OVERDUE):
            return over
        if given <= (latest(*map(self._chart.withdrawn_at, dose.dosing.orders)) or -FOREVER):
            return over._replace(state=State.STOPPED)
        if self.has_come(left_at(self._chart, dose)):
            return over
        if dose.fact.halt or self.has_come(given + DOSE_LASTS):
            caveat = Caveat.INTERRUPTED if dose.fact.halt else Caveat.NO_RECENT_DOSE
            return Reading(State.UNCERTAIN, None, given + dose.fact.uncertainty + _OVERDUE, caveat)
        return Reading(State.RUNNING, None, given + dose.fact.uncertainty + _OVERDUE)

    def _supply(self, supply: Use, start: float) -> Reading:
        """Read a supply. One for a ward is no more than a sign of a dose, and one to take home lasts for its days."""
        left, latest_start = left_at(self._chart, supply), supply.latest_start
        until = first_given(supply.dosing.until, supply.dosing.supplied_until)
        if until is None:
            has_stayed = encounter_at(self._chart, supply) is not None and left > latest_start + DAY
            is_for_ward = supply.route == PARENTERAL or (has_stayed and not supply.dosing.is_for_home)
            if is_for_ward or supply.dosing.pattern is Pattern.ONCE:
                return self._uncertain_until(latest_start + DOSE_LASTS, Caveat.NO_LENGTH)
            return self._uncertain_until(latest_start + USUAL_COURSE, Caveat.NO_LENGTH)
        if self._is_for_hospital(supply.order or supply) and self.has_come(left):
            return self._uncertain_until(until, Caveat.LEFT_OPEN)
        return self._running_until(min(until, (supply.order and supply.order.dosing.until) or FOREVER))

    def _statement(self, statement: Use, start: float) -> Reading:
        """Read a report that a medicine is taken, or was."""
        if (until := first_given(statement.dosing.until, statement.dosing.supplied_until)) is not None:
            return self._running_until(until)
        if statement.dosing.pattern is Pattern.ONCE:
            return self._single_dose(statement)
        if statement.fact.status is not Status.ACTIVE:
            return _over(None, min(statement.fact.noted or FOREVER, start + USUAL_COURSE))
        last_sign = latest(start, statement.fact.noted) or start
        if self.has_come(last_sign + USUAL_COURSE):
            return self._uncertain_until(last_sign + _STATEMENT_LASTS, Caveat.STALE)
        return Reading(State.RUNNING)

    def _order(self, order: Use, start: float) -> Reading:
        if order.dosing.pattern is Pattern.ONCE:
            return self._single_dose(order)
        if order.fact.status is Status.ACTIVE:
            return self._active_order(order)
        return self._completed_order(order)

    def _single_dose(self, order: Use) -> Reading:
        """Read a one-off order. It is never a running course, but its dose acts for a while."""
        given = order.last_sign
        if not order.doses:
            return self._uncertain_until(given + DOSE_LASTS, Caveat.SINGLE_DOSE, order.start)
        if self.has_come(min(given + DOSE_LASTS, left_at(self._chart, order.doses[-1]))):
            return _over(given, given)
        return Reading(State.UNCERTAIN, given, given + DOSE_LASTS, Caveat.SINGLE_DOSE)

    def _active_order(self, order: Use) -> Reading:
        until, is_for_hospital = order.dosing.until, self._is_for_hospital(order)
        if until is None and not is_for_hospital:  # A ward's supply is renewed for as long as the order stands.
            until = order.dosing.supplied_until
        if until is not None and self.has_come(until):
            return _over(until, until)
        if is_for_hospital and self.has_come(left_at(self._chart, order)):
            caveat = Caveat.LEFT_OPEN
        elif is_for_hospital and order.doses and self.has_come(order.last_sign + LONGEST_GAP):
            caveat = Caveat.NO_RECENT_DOSE
        elif until is None and self.has_come(order.last_sign + USUAL_COURSE):
            caveat = Caveat.STALE
        else:
            return Reading(State.RUNNING, until, until or FOREVER)
        return Reading(State.UNCERTAIN, until, until or FOREVER, caveat)

    def _completed_order(self, order: Use) -> Reading:
        """Read a completed order. Many EHRs mark a prescription so as soon as it is written."""
        until, last_sign = first_given(order.dosing.until, order.dosing.supplied_until), order.last_sign
        if until is not None and self.has_come(until):
            return _over(until, until)
        if self._is_for_hospital(order):
            left = left_at(self._chart, order)
            if order.doses and (until is None or self.has_come(left)):
                return _over(last_sign, last_sign)
            if order.dosing.is_for_home is False and self.has_come(left):
                return _over(left, left)
            if until is not None and order.route == PARENTERAL and self.has_come(left):
                return self._uncertain_until(until, Caveat.LEFT_OPEN)
            if until is not None and order.doses and self.has_come(last_sign + _OVERDUE):
                return self._uncertain_until(until, Caveat.NO_RECENT_DOSE)
        if until is None:
            return self._uncertain_until(last_sign + USUAL_COURSE, Caveat.NO_LENGTH)
        return self._running_until(until)

    def _is_for_hospital(self, use: Use) -> bool:
        """Return whether staff give the medicine, so that it ends with the stay. Few records say so outright."""
        dosing = use.dosing
        if dosing.is_for_home is not None:
            return not dosing.is_for_home
        if use.route == PARENTERAL:
            return True
        if dosing.supplied_until is not None:
            return False
        if len(use.doses) > 1 or (use.doses and dosing.until is None):
            return True
        encounter = encounter_at(self._chart, use)
        if encounter is None or encounter.answer not in ADMITTED:
            return False
        # A course of a stated length that is written on the last day of a stay is the one to go home on.
        is_written_on_leaving = left_at(self._chart, use) - DAY <= use.latest_start
        return not (is_written_on_leaving and dosing.until is not None)
