"""This module puts together a resource whose versions are steps, as in HL7 v2: each says only what happened.

Nothing here depends on the order in which the versions arrived.
"""

from collections.abc import Iterable, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

from msgspec.structs import replace

from febris.shared.chart.facts import (
    NOTHING_GREW,
    UNKNOWN_DIAGNOSIS,
    Fact,
    Halt,
    Kind,
    Pattern,
    Rank,
    Record,
    Status,
    Step,
    type_of,
)
from febris.shared.chart.time import FOREVER, clock_change_in, first_given, soonest
from febris.shared.chart.versions import CLOCK_SKEW, UNDOING, in_order, order, winning_version

_MOVES = Step.ADMIT, Step.TRANSFER
_IN_PASSING = Kind.REASON, Kind.INDICATION, Kind.STATEMENT
"""These are the kinds of a reason, of what a note names, and of another medicine that a medicine's note names."""


class _Move(NamedTuple):
    """A move is a patient's arrival in a place, with the version that says which place."""

    time: float
    uncertainty: float
    version: Record


def _at(version: Record) -> float:
    """Return when a step took place, or failing that when it was recorded."""
    return first_given(version.occurred, version.updated, version.time) or 0.0


def _uncertainty_at(version: Record) -> float:
    return version.updated_uncertainty if version.occurred is None else version.occurred_uncertainty


def _uncertainty_of_admission(version: Record) -> float:
    encounter = _fact(version, "encounter")
    return clock_change_in(encounter.uncertainty) if encounter else 0.0


def _fact(version: Record, concept: str) -> Fact | None:
    return next((fact for fact in version.facts if fact.concept == concept), None)


def _setting(version: Record) -> str | None:
    encounter = _fact(version, "encounter")
    return encounter.answer if encounter else None


def _place(version: Record) -> Fact | None:
    return next((fact for fact in version.facts if fact.concept == "stay" and fact.parts), None)


def _where(version: Record) -> tuple[str | None, tuple[str, ...]]:
    place = _place(version)
    return _setting(version), place.parts if place else ()


def _cancelled_by(steps: list[Record], number: int, already: set[int]) -> int:
    """Return the position of the step that the cancellation at `number` undoes, or `number` if it undoes none.

    That is the step of the cancellation's time, or else the latest of its kind that is not `already` cancelled.
    """
    cancel = steps[number]
    undone = Step.ADMIT if cancel.step is Step.CANCEL_ADMIT else Step.TRANSFER
    of_its_kind = [n for n, step in enumerate(steps) if step.step is undone]
    at_its_time = [n for n, step in enumerate(steps) if step.step in _MOVES and _at(step) == cancel.occurred]
    of_both = [n for n in at_its_time if n in of_its_kind]
    if of_both or undone is Step.TRANSFER:
        at_its_time = of_both
    candidates = [n for n in at_its_time or of_its_kind if n not in already]
    if earlier := [n for n in candidates if n < number]:
        return earlier[-1]
    is_repeated = any(n < number for n in at_its_time)
    return candidates[0] if candidates and at_its_time and not is_repeated else number


def _uncancelled(steps: list[Record]) -> list[Record]:
    """Return the steps without the cancellations, what those undo, and the updates that were made in between."""
    cancelled: set[int] = set()
    for number, cancel in enumerate(steps):
        if cancel.step in (Step.CANCEL_ADMIT, Step.CANCEL_TRANSFER):
            target = _cancelled_by(steps, number, cancelled)
            undone = (Step.UPDATE, Step.TRANSFER) if cancel.step is Step.CANCEL_ADMIT else (Step.UPDATE,)
            cancelled |= {number, target, *(n for n in range(target, number) if steps[n].step in undone)}
    return [step for number, step in enumerate(steps) if number not in cancelled]


def _no_earlier(time: float, uncertainty: float, before: float, received: float) -> tuple[float, float]:
    """Return the later reading of an ambiguous time, if only that follows `before` and had come by `received`."""
    if time < before <= time + uncertainty <= received + CLOCK_SKEW:
        return time + uncertainty, 1.0  # It keeps some uncertainty, since it was inferred and not stated.
    return time, uncertainty


def _in_sequence(steps: list[Record]) -> list[Record]:
    """Read ambiguous times so that steps follow each other: a transfer at 01:10 after an admission at 01:50."""
    recorded, moved, read = -FOREVER, -FOREVER, []
    readings: dict[float, tuple[float, float]] = {}  # a move that is sent twice keeps one time
    for step in steps:
        if step.updated is not None and step.updated_uncertainty:
            time, uncertainty = _no_earlier(step.updated, step.updated_uncertainty, recorded, step.received)
            step = replace(step, updated=time, updated_uncertainty=uncertainty)
        if step.occurred is not None and step.occurred_uncertainty and step.step in _MOVES:
            reading = _no_earlier(step.occurred, step.occurred_uncertainty, moved, step.received)
            time, uncertainty = readings.setdefault(step.occurred, reading)
            step = replace(step, occurred=time, occurred_uncertainty=uncertainty)
        recorded = step.updated or recorded
        moved = _at(step) if step.step in _MOVES else moved
        read.append(step)
    return read


def _stated_moves(steps: list[Record]) -> list[_Move]:
    """Return the admission and the transfers, in order of time. There is always at least one."""
    stated = {_at(step): step for step in steps if step.step in _MOVES}
    moves = [_Move(time, _uncertainty_at(stated[time]), stated[time]) for time in sorted(stated)]
    if not moves:  # The feed began after the patient came.
        moves = [_Move(steps[0].time or _at(steps[0]), FOREVER, steps[0])]
    first = moves[0].version
    if first.step is Step.ADMIT and first.occurred is None and first.time is not None and first.time <= moves[0].time:
        moves[0] = _Move(first.time, _uncertainty_of_admission(first), first)
    return moves


def _names_another_place(update: Record, move: _Move) -> bool:
    pairs = zip(_where(update), _where(move.version), strict=True)
    return any(said not in (None, (), before) for said, before in pairs)


def _moves(steps: list[Record], end: float | None) -> list[_Move]:
    """Return the stated moves, with those that only an update shows by naming another place."""
    moves = _stated_moves(steps)
    first = moves[0].version
    for before, step in pairwise(steps):
        recorded = step.updated or 0.0
        if step.step is not Step.UPDATE or (end is not None and recorded >= end):
            continue
        number = max(0, sum(move.time <= recorded for move in moves) - 1)
        move = moves[number]
        if recorded < (move.version.updated or 0.0):  # The move was entered after this update, and dated back.
            continue
        if _names_another_place(step, move):
            since = max(min(before.updated or 0.0, recorded), move.time)  # It was at some time since the last message.
            moves.insert(number + 1, _Move(since, max(recorded - since, 1.0), step))
        elif len(moves) == 1 and step.time is not None and step.time not in (first.time, _at(step)):
            # The time of admission was corrected.
            moves[0] = _Move(step.time, max(move.uncertainty, _uncertainty_of_admission(step)), step)
    return moves


def _end_of_visit(steps: list[Record]) -> float | None:
    """Return the time of discharge, or None if there was none or the visit has been opened again since."""
    end = None
    for step in steps:
        reopens = step.step is Step.CANCEL_DISCHARGE or (step.step is Step.ADMIT and step.end is None)
        end = None if reopens else first_given(step.end, end)
    return end


def _stays(key: str, moves: list[_Move], start: float, end: float | None) -> list[Fact]:
    """Return a stay for each unbroken spell in one setting, such as `inpatient`, and then one for each place."""
    stays, ends = [], [*(move.time for move in moves[1:]), end]
    for setting, spell in groupby(range(len(moves)), key=lambda number: _setting(moves[number].version)):
        numbers = list(spell)
        since, uncertainty, _ = moves[numbers[0]]
        if numbers[0] == 0:
            since, uncertainty = start, clock_change_in(uncertainty)
        until = ends[numbers[-1]]
        stays.append(Fact(key, Kind.ENCOUNTER, "stay", time=since, uncertainty=uncertainty, end=until, answer=setting))
    for move, until in zip(moves, ends, strict=True):
        if place := _place(move.version):
            stays.append(replace(place, time=move.time, uncertainty=move.uncertainty, end=until))
    return stays


def _is_said_in_passing(fact: Fact) -> bool:
    """Tell whether a fact comes from a reason or a note, which a later message need not repeat."""
    is_named_beside_a_diagnosis = fact.kind in (Kind.CONDITION, Kind.PROCEDURE) and fact.concept == UNKNOWN_DIAGNOSIS
    return fact.kind in _IN_PASSING or (is_named_beside_a_diagnosis and fact.answer is not None)


def _meaning(fact: Fact) -> tuple[object, ...]:
    """Return what tells a fact from others of its resource. All doubts share a concept, so that is not enough."""
    return fact.kind, fact.concept, fact.answer, fact.name, fact.low, fact.high


def _said_in_passing(versions: Iterable[Record]) -> list[Fact]:
    """Return all that the versions' reasons and notes say, each thing as it was last said."""
    facts = (fact for version in versions for fact in version.facts if _is_said_in_passing(fact))
    return list({_meaning(fact): fact for fact in facts}.values())


def _with_earlier_words(latest: Record, versions: Sequence[Record]) -> Record:
    """Add what the reasons and notes of other versions said, unless a retraction or a refutation has come since."""
    standing: list[Record] = []
    for version in versions:
        is_refuted = version.rank is Rank.CORRECTED and type_of(version.key) == "Condition"
        if version.retracted or is_refuted:
            standing.clear()
        elif version.via_hl7:
            standing.append(version)
    repeated = set(map(_meaning, latest.facts))
    left_out = [fact for fact in _said_in_passing(standing) if _meaning(fact) not in repeated]
    # What went on with a problem ends with it. A chart has no fact of a problem that no model reads, so there it lasts.
    problems = (fact for fact in latest.facts if fact.kind is Kind.CONDITION and not _is_said_in_passing(fact))
    if problem := next(problems, None):
        left_out = [replace(fact, status=problem.status, end=soonest(fact.end, problem.end)) for fact in left_out]
    return replace(latest, facts=(*latest.facts, *left_out)) if left_out else latest


def _since_the_visit_began(steps: list[Record]) -> list[Record]:
    """Return the steps after the last cancellation that left no admission, and so withdrew the whole visit."""
    for number in reversed(range(len(steps))):
        if steps[number].step is Step.CANCEL_ADMIT and not _has_admission(_uncancelled(steps[: number + 1])):
            return steps[number + 1 :]
    return steps


def _has_admission(steps: list[Record]) -> bool:
    return any(step.step is Step.ADMIT for step in steps)


def _takes_back_a_death(step: Record) -> bool:
    """Tell whether a step cancels the discharge, or says anew how the patient left."""
    return step.step is Step.CANCEL_DISCHARGE or any(fact.concept == "stay" and fact.sent for fact in step.facts)


def _lasting_facts(steps: list[Record]) -> list[Fact]:
    """Return the latest fact of each concept, leaving out the reasons, and the stays that the moves give."""
    lasting: dict[tuple[str | None, str | None], Fact] = {}
    for step in steps:
        if _takes_back_a_death(step):
            lasting.pop(("death", None), None)
        for fact in step.facts:
            if fact.concept == "death" and step.step is Step.CANCEL_DISCHARGE:
                continue  # A cancellation may repeat the fields of the discharge that it cancels.
            if fact.concept == "stay":
                # An admission from the emergency department is stated as a stay there of no length.
                if fact.time == fact.end and not fact.parts:
                    lasting["stay", fact.answer] = fact
            elif not _is_said_in_passing(fact):
                lasting[fact.concept, None] = fact
    return list(lasting.values())


def _visit(steps: list[Record]) -> Record:
    """Add up an Encounter's admission, transfers, updates, discharge and cancellations."""
    left = _in_sequence(_uncancelled(steps))
    if any(step.step is Step.CANCEL_ADMIT for step in steps) and not _has_admission(left):
        return replace(steps[-1], rank=Rank.RETRACTED, facts=())
    if not left:
        return replace(steps[-1], facts=())
    end = _end_of_visit(left)
    moves = _moves(left, end)
    start = min(moves[0].time, moves[0].version.time or FOREVER)
    status = Status.ACTIVE if end is None else Status.FINAL
    facts = [
        replace(fact, time=start, end=end, status=status) if fact.concept in ("encounter", "planned") else fact
        for fact in _lasting_facts(left)
    ]
    facts += _said_in_passing(_since_the_visit_began(steps))  # A move that is cancelled leaves its reasons true.
    facts += [replace(stay, status=status) for stay in _stays(left[-1].key, moves, start, end)]
    if (latest := _place(left[-1])) and latest.name and latest.parts == facts[-1].parts:
        facts[-1] = replace(facts[-1], name=latest.name)  # An update may name another bed on the same ward.
    return replace(left[-1], facts=tuple(facts), time=start, end=end)


def _patient(steps: list[Record]) -> Record:
    """Add up a Patient's steps. An empty field means that it is as before."""
    lasting: dict[str | None, Fact] = {}
    for step in steps:
        if step.step is Step.ALIVE:
            lasting.pop("death", None)
        lasting |= {fact.concept: fact for fact in step.facts}
    name = next((step.person_name for step in reversed(steps) if step.person_name), ())
    private = tuple(dict.fromkeys(number for step in steps for number in step.private_numbers))
    return replace(steps[-1], facts=tuple(lasting.values()), person_name=name, private_numbers=private)


def _growth(version: Record) -> list[Fact]:
    """Return the facts of a version that show an organism."""
    telling = (f for f in version.facts if version.culture or (f.concept or "").endswith(("-mentioned", "stain")))
    return [fact for fact in telling if fact.answer not in NOTHING_GREW]


def _result(steps: list[Record]) -> Record:
    """Add up a result's steps. Only a correction takes growth back, as a later line may be of the other bottle."""
    last = steps[-1]
    for step in reversed(steps):
        if not step.retracted and (grown := _growth(step)):
            if step is last:
                return last
            status = Status.FINAL if last.rank >= Rank.FINAL else Status.PRELIMINARY
            return replace(last, facts=(*last.facts, *(replace(fact, status=status) for fact in grown)))
        if step.rank >= Rank.CORRECTED:
            break
    return last


def _prescription(steps: list[Record]) -> Record:
    """Add up an order's steps. A later message may leave out the drug, its reasons, its timing or a hold."""
    naming_the_drug = [step for step in steps if (step.step is Step.UPDATE or step.code) and not step.retracted]
    if not naming_the_drug:  # the order itself has not come, so nothing may pass for it
        return replace(steps[-1], rank=Rank.RETRACTED)
    since = steps[steps.index(naming_the_drug[-1]) :]
    if any(step.retracted for step in since) and steps[-1].step in (Step.HOLD, Step.RELEASE):
        return replace(steps[-1], rank=Rank.RETRACTED)  # A release does not bring a cancelled order back.
    began = next((fact.time for step in naming_the_drug for fact in step.facts if fact.time is not None), None)
    latest = _with_earlier_words(since[0], steps[: steps.index(since[0])])
    # Another medicine that a note names may have been given at any time.
    facts = [fact if fact.kind is Kind.STATEMENT else replace(fact, time=began) for fact in latest.facts]
    timed = [step for step in naming_the_drug if step.occurred is None]
    if timed and latest.occurred is not None:  # Only a message with no timing of its own has the time of an event.
        facts = [_with_earlier_dosing(fact, timed[-1]) for fact in facts]
    endings = [step for step in since if step.step in (Step.STOP, Step.COMPLETE)]
    holds = [step.step for step in steps if step.step in (Step.HOLD, Step.RELEASE)]
    if endings:
        last = endings[-1]
        end = None if last.occurred is None else last.occurred + last.occurred_uncertainty
        halt = Halt.STOPPED if last.step is Step.STOP else None
        facts = [_ended(fact, end, halt) for fact in facts]
    elif holds:
        halt = Halt.ON_HOLD if holds[-1] is Step.HOLD else None
        facts = [replace(fact, halt=halt) if fact.status is Status.ACTIVE else fact for fact in facts]
    return replace(latest, facts=tuple(facts))


def _with_earlier_dosing(fact: Fact, earlier: Record) -> Fact:
    """Give a drug the pattern and the end that an earlier message gave it, unless its own words give either."""
    if fact.dosing is None or fact.dosing.pattern is not Pattern.REGULAR or fact.dosing.until is not None:
        return fact
    for before in earlier.facts:
        if before.dosing and before.status is Status.ACTIVE and _meaning(before) == _meaning(fact):
            return replace(fact, dosing=replace(fact.dosing, pattern=before.dosing.pattern, until=before.dosing.until))
    return fact


def _ended(fact: Fact, end: float | None, halt: Halt | None) -> Fact:
    """Return an order's fact as it is once a later message has ended the order."""
    if fact.kind is Kind.INDICATION and fact.end is not None:  # Another drug that its reason names has its own course.
        return fact
    dosing = fact.dosing and replace(fact.dosing, until=soonest(fact.dosing.until, end))
    return replace(fact, end=end, status=Status.FINAL, halt=halt, dosing=dosing)


def _order_of_steps(step: Record) -> tuple[object, ...]:
    """Return a sort key by which a cancellation follows any other step of the same stamps and status."""
    *stamps_and_status, received, position = order(step)
    return stamps_and_status, step.step in UNDOING, received, position


def current(versions: Sequence[Record]) -> Record:
    """Return the winning version of a resource, or for HL7 v2 all that its messages add up to."""
    record = winning_version(versions)
    if record.retracted:
        return record
    if record.step is None:
        is_restated = record.via_hl7 and len(versions) > 1 and type_of(record.key) != "Observation"
        return _with_earlier_words(record, in_order(versions)) if is_restated else record
    steps = in_order((version for version in versions if version.step), key=_order_of_steps)
    match type_of(record.key):
        case "Encounter":
            return _visit(steps)
        case "Patient":
            return _patient(steps)
        case "Observation":
            return _result(steps)
    return _prescription(steps)
