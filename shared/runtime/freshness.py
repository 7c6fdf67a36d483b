"""This module tells whether assessments may be out of date, because input has stopped or a stage is far behind it."""

from collections import deque
from collections.abc import Callable, Sequence

from febris.shared.chart.time import FOREVER, HOUR, MINUTE, Clock
from febris.shared.runtime.deferred import deferred
from febris.shared.runtime.receipts import last_received
from febris.shared.storage.ports import Log, State, Topic, is_rebuilding

BEHIND_SECONDS = 30
_LOSS_WARNING_SECONDS = 12 * HOUR
_MOST_SAMPLES = 2000


def _minutes(seconds: float) -> str:
    return f"{round(seconds / MINUTE)} minutes" if seconds >= 2 * MINUTE else "a minute"


class _Backlog:
    """A _Backlog tracks how long the oldest unread entry of one stage has been waiting."""

    def __init__(self, topic: Topic, state: State) -> None:
        self.topic, self._state = topic, state
        self._unreached: deque[tuple[float, dict[int, int]]] = deque()
        """These are the ends that the topic has had and the stage has not reached, each after the time it was seen."""
        self.is_rebuilding = False
        self.has_old_deferred_work = False

    @property
    def waiting_since(self) -> float | None:
        return self._unreached[0][0] if self._unreached else None

    def sample(self, now: float, ends: dict[int, int]) -> None:
        positions = self._state.positions()
        if not positions:  # This hospital does not run the service.
            self.is_rebuilding = False
            return
        self.is_rebuilding = is_rebuilding(positions, ends)
        self.has_old_deferred_work = self._state.count_due(ends, deferred(now - BEHIND_SECONDS)) > 0
        if len(self._unreached) < _MOST_SAMPLES:
            self._unreached.append((now, ends))
        while self._unreached:
            _, oldest = self._unreached[0]
            if any(
                partition not in positions or positions[partition].offset < end for partition, end in oldest.items()
            ):
                break
            self._unreached.popleft()


class Freshness:
    """Freshness samples the feed and the stages, and words the warning that clinicians see when either is late."""

    def __init__(
        self,
        log: Log,
        stages: Sequence[tuple[Topic, State]],
        clock: Clock,
        quiet_seconds: float,
        last_loss: Callable[[], float | None],
        sender_warning: Callable[[float], str],
        is_rescoring: Callable[[], bool],
    ) -> None:
        """Watch these stages. `last_loss` returns when the feed last lost events, or None if it never has.

        `sender_warning` returns a sentence on any pull or back-load that leaves charts incomplete at a time, or "".
        `is_rescoring` tells whether a change of model, cut or mode has yet to reach some patient.
        """
        self._is_rescoring = is_rescoring
        self._sender_warning, self._about_senders = sender_warning, ""
        self._log, self._clock, self._quiet_seconds = log, clock, quiet_seconds
        self._last_loss, self._lost_at = last_loss, -FOREVER
        self._backlogs = [_Backlog(topic, state) for topic, state in stages]
        self._input_ends: dict[int, int] | None = None
        self._rebuilding = False
        self._started_at = self._sampled_at = clock()
        self.last_input: float | None = None
        """This is when input last came, or None if none has."""
        self.waiting_since: float | None = None
        """This is when the oldest entry that some stage has not read was first seen, or None if all are read."""

    def sample(self) -> int:
        """Look at the log and the stages once. Return 0, so that the Worker that calls this waits before the next."""
        now, topics = self._clock(), {Topic.INPUT, *(backlog.topic for backlog in self._backlogs)}
        ends = {topic: self._log.ends(topic) for topic in topics}
        self._sample_input(now, ends[Topic.INPUT])
        for backlog in self._backlogs:
            backlog.sample(now, ends[backlog.topic])
        waits = [backlog.waiting_since for backlog in self._backlogs]
        self.waiting_since = min((since for since in waits if since is not None), default=None)
        self._rebuilding = any(backlog.is_rebuilding for backlog in self._backlogs)
        self._lost_at = self._last_loss() or -FOREVER
        self._about_senders = self._sender_warning(now)
        self._sampled_at = now
        return 0

    def _sample_input(self, now: float, ends: dict[int, int]) -> None:
        if ends != self._input_ends:
            self.last_input = last_received(self._log) if self._input_ends is None else now
            self._input_ends = ends
        # Times from a clock that was ahead must not hide a quiet feed.
        self._started_at = min(self._started_at, now)
        if self.last_input:
            self.last_input = min(self.last_input, now)

    def warning(self) -> str:
        """Return a sentence on why assessments may be out of date, or "" while all is current."""
        now = self._clock()
        if self._rebuilding or now > self._sampled_at + BEHIND_SECONDS:
            return "Febris cannot tell whether it has the latest results."
        if (waited := now - (self.waiting_since or now)) > BEHIND_SECONDS:
            return f"Febris is about {_minutes(waited)} behind the feed."
        if about_models := self.model_warning():
            return about_models
        if self._about_senders:
            return self._about_senders
        if (quiet := now - (self.last_input or self._started_at)) > self._quiet_seconds:
            return f"The feed has sent Febris nothing for {_minutes(quiet)}."
        return "The feed has lost some events." if now < self._lost_at + _LOSS_WARNING_SECONDS else ""

    def model_warning(self) -> str:
        """Return a sentence while a verdict may be that of a model which no longer runs, or "".

        The store is asked each time, as a sample would be late. Ask before reading the verdicts.
        """
        return "Febris is rescoring patients after a change of model, cut or mode." if self._is_rescoring() else ""

    def long_term_warning(self) -> str:
        """Return a sentence while deferred scoring is late, or "". It concerns no episode's assessment."""
        is_deferring = any(backlog.has_old_deferred_work for backlog in self._backlogs)
        return "Febris has yet to update some long-term risks." if is_deferring else ""
