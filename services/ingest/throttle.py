"""Holds bulk input back while scoring has yet to read what came before, so that live input finds a short queue."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from febris.shared.errors import FebrisError
from febris.shared.runtime.deferred import SLICE, has_passed
from febris.shared.storage.ports import Log, Message, State, Topic

_LIVE_BYTES = 64 << 10
PORTION_MESSAGES, _PORTION_BYTES = 128, 512 << 10
_POLL_SECONDS = 0.01
_LONGEST_WAIT_SECONDS = 5.0
_SUSPENDED_SECONDS = 60.0


def _sizes_of_facts(messages: Sequence[Message]) -> list[int]:
    return [len(message.value) for message in messages if message.topic is Topic.FACTS]


def is_bulk(messages: Sequence[Message]) -> bool:
    """Tell whether an input has facts for many patients, or very many facts."""
    sizes = _sizes_of_facts(messages)
    return len(sizes) > SLICE or sum(sizes) > _LIVE_BYTES


def portions(messages: Sequence[Message]) -> Iterator[Sequence[Message]]:
    """Yield the messages in their order, in portions that each take scoring a moment at most."""
    start = count = size = 0
    for index, message in enumerate(messages):
        if message.topic is Topic.FACTS:
            if count >= PORTION_MESSAGES or size >= _PORTION_BYTES:
                yield messages[start:index]
                start, count, size = index, 0, 0
            count, size = count + 1, size + len(message.value)
    yield messages[start:]


class Throttle:
    """A Throttle keeps one sender of bulk input at most two portions ahead of scoring.

    Input must be stored whatever becomes of scoring. If that is stopped, far behind or out of reach, the throttle
    therefore lets everything through for a while.
    """

    def __init__(self, log: Log, scoring: Callable[[], State]) -> None:
        """`scoring` opens the scoring stage's state. It is not called until bulk input comes."""
        self._log, self._scoring = log, scoring
        self._ends_before_last_portion: dict[int, int] = {}
        self._messages = self._bytes = 0
        """So much has been admitted since those ends were read."""
        self._suspended_until = 0.0

    def admit(self, portion: Sequence[Message]) -> None:
        """Return when this portion may be appended. Small ones add up, and wait as one."""
        if self._messages >= PORTION_MESSAGES or self._bytes >= _PORTION_BYTES:
            self._messages = self._bytes = 0
            if time.monotonic() >= self._suspended_until and not self._wait_for_scoring():
                self._suspended_until = time.monotonic() + _SUSPENDED_SECONDS
        sizes = _sizes_of_facts(portion)
        self._messages, self._bytes = self._messages + len(sizes), self._bytes + sum(sizes)

    def _wait_for_scoring(self) -> bool:
        """Wait until scoring has read all but the last portion, and return whether it did so in time."""
        gives_up_at = time.monotonic() + _LONGEST_WAIT_SECONDS
        with suppress(FebrisError):
            state = self._scoring()
            while time.monotonic() < gives_up_at:
                if has_passed(state, self._ends_before_last_portion):
                    self._ends_before_last_portion = self._log.ends(Topic.FACTS)
                    return True
                time.sleep(_POLL_SECONDS)
        self._ends_before_last_portion = {}
        return False
