"""This module follows each back-load from its first input until it has ended and all of it is scored."""

from collections.abc import Sequence

from prometheus_client import Gauge

from febris.shared.runtime.back_loads import LOADS_TABLE, BackLoad, LoadState, key_of, name_of, read_loads
from febris.shared.runtime.deferred import has_passed
from febris.shared.runtime.freshness import BEHIND_SECONDS
from febris.shared.runtime.handler import UnitOfWork
from febris.shared.runtime.messages import encode
from febris.shared.runtime.senders import UNNAMED, LoadNote
from febris.shared.storage.ports import Log, State, Topic
from febris.shared.web.outcomes import Json

UNFINISHED_TABLE = "unfinished-loads"
STALLED = Gauge("febris_back_loads_stalled", "Back-loads that stopped before they were whole, and hold back writes")

_ROUNDS_OF_SCORING = 4
"""A record is saved in the first round, and scored by the second. It may then reach another alias, and its survivor."""


def _await_scoring(load: BackLoad) -> None:
    load.awaited_until, load.rounds_left, load.awaited_facts = load.ended_until, _ROUNDS_OF_SCORING, {}


def _end(load: BackLoad) -> None:
    """End a run. An earlier run's wait for scoring goes on, or runs in quick succession would never become whole."""
    load.event, load.ended_until = "ended", load.sent_until
    if not load.rounds_left or load.ended_until <= load.awaited_until:
        _await_scoring(load)


def _has_scored(state: State, load: BackLoad, now: float) -> bool:
    """Tell whether a stage has read the awaited facts, and has fired the timers that it set for them."""
    due_by = min(load.awaited_until, now)  # The load may have come while the clock was ahead.
    return has_passed(state, load.awaited_facts) and not state.count_due(load.awaited_facts, due_by)


class LoadWatch:
    """The LoadWatch is the part of the feed's stage that keeps each BackLoad up to date."""

    def __init__(self, state: State, scoring: Sequence[State], quiet_seconds: float) -> None:
        """`scoring` has the state of each scoring stage. Unnamed bulk input ends after `quiet_seconds` without any."""
        self._state, self._scoring, self._quiet_seconds = state, scoring, quiet_seconds

    def handle(self, notes: Sequence[LoadNote], work: UnitOfWork) -> None:
        """Store what the loaders have said, and set a timer for each load that can move on by itself."""
        if not notes:
            return
        loads = read_loads(self._state, {UNNAMED, *(note.name for note in notes)})
        being_scored = [name for name, load in loads.items() if load.rounds_left and name != UNNAMED]
        for note in notes:
            load = loads.setdefault(note.name, BackLoad())
            if load.state(note.time) is LoadState.WHOLE:
                load.begun = note.time
            load.event, load.heard, load.sent_until = note.event, note.time, max(load.sent_until, note.time)
            if note.event == "ended":
                _end(load)
            if (unnamed := loads.get(UNNAMED)) and unnamed.event == "sending":  # Any bulk input prolongs it.
                unnamed.heard, unnamed.sent_until = note.time, max(unnamed.sent_until, note.time)
        for name, load in loads.items():
            self._store(name, load, work)
        for name in being_scored:  # Its timer is due already, and would never fire if each batch set it afresh.
            del work.timers[key_of(name)]

    def wake(self, keys: Sequence[str], work: UnitOfWork, log: Log) -> None:
        """End unnamed bulk input that has paused, and see how far the scoring of each ended load has got."""
        for name, load in read_loads(self._state, [name_of(key) for key in keys]).items():
            if name == UNNAMED and load.event == "sending":
                _end(load)
            self._follow_scoring(load, log, work.now)
            self._store(name, load, work)

    def _follow_scoring(self, load: BackLoad, log: Log, now: float) -> None:
        while load.rounds_left:
            ends = log.ends(Topic.FACTS)  # A log that was restored may be shorter than it was.
            load.awaited_facts = {part: min(end, load.awaited_facts.get(part, end)) for part, end in ends.items()}
            if not all(_has_scored(state, load, now) for state in self._scoring):
                return
            load.rounds_left, load.awaited_facts = load.rounds_left - 1, {}
            if not load.rounds_left:
                load.whole_until, load.assessment_ends = load.awaited_until, log.ends(Topic.ASSESSMENTS)
                if load.ended_until > load.awaited_until:
                    _await_scoring(load)

    def _store(self, name: str, load: BackLoad, work: UnitOfWork) -> None:
        key, is_whole = key_of(name), load.state(work.now) is LoadState.WHOLE
        work.rows += [(LOADS_TABLE, key, "", encode(load)), (UNFINISHED_TABLE, key, "", None if is_whole else b"")]
        if name == UNNAMED and load.event == "sending":
            work.timers[key] = work.now + self._quiet_seconds
        else:
            work.timers[key] = work.now if load.rounds_left else None

    def _unfinished(self) -> dict[str, BackLoad]:
        return read_loads(self._state, {name_of(key) for key in self._state.keys(UNFINISHED_TABLE)} - {UNNAMED})

    def status(self, now: float) -> Json:
        """Return the loads that are not whole for `/status`, and bring the gauge up to date."""
        loads = [
            {"name": name, "state": load.state(now), "begun": load.begun, "heard": load.heard}
            for name, load in sorted(self._unfinished().items())
        ]
        STALLED.set(sum(load["state"] is LoadState.STALLED for load in loads))
        return {"back_loads": loads}

    def warning(self, now: float) -> str:
        """Return a sentence for clinicians while a load leaves charts incomplete for more than a moment, or ""."""
        loads = self._unfinished().values()
        if any(load.state(now) is LoadState.STALLED for load in loads):
            return "A load of records stopped before it was whole, so some charts are incomplete."
        if any(load.state(now) is LoadState.SENDING and now > load.begun + BEHIND_SECONDS for load in loads):
            return "Febris is still loading records, so some charts are incomplete."
        return ""
