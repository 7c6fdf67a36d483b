"""Decides which writes wait for a back-load to be whole, so that the EHR gets no verdict on half a chart."""

from collections.abc import Callable, Collection, Mapping

from febris.services.publish.delivery import Delivery
from febris.shared.chart.time import FOREVER, HOUR, MINUTE
from febris.shared.modelling.assessment import Revision
from febris.shared.runtime.back_loads import BackLoad, LoadState, read_loads
from febris.shared.runtime.handler import UnitOfWork
from febris.shared.runtime.senders import UNNAMED
from febris.shared.storage.ports import State

LONGEST_FOR_A_CORRECTION = 30.0
LONGEST_FOR_AN_ALERT = 10 * MINUTE
LONGEST_FOR_A_PAUSE = HOUR
"""A feed that always sends NDJSON may never pause, so a long-term risk waits for that no longer than this."""
_LONGEST_FOR_NEWS = 10 * MINUTE
"""Scoring may be ahead of the feed's stage, so a write waits this long for news of a load that its chart names."""
_WAITS = {LoadState.WHOLE: 0.0, None: _LONGEST_FOR_NEWS}
"""A write waits this long for a load in each state, and without limit for one in any other."""

_FIRST_RECHECK, _LAST_RECHECK, _LAST_RECHECK_OF_AN_ALERT = 0.5, 2 * MINUTE, 1.0


class LoadHolds:
    """LoadHolds compares the loads that a revision names with what the feed's stage knows of them."""

    def __init__(self, feed_state: State, is_reassuring: Callable[[Revision], bool]) -> None:
        self._feed_state, self._is_reassuring = feed_state, is_reassuring
        self._loads: dict[str, BackLoad] = {}
        self._offset, self._partition = 0, 0
        self._progress: dict[tuple[str, int], tuple[float, bool]] = {}
        self._alerts_rechecked_by = self._alerts_released_by = 0.0
        """A held alert is asked about again by the first time. Long-term risks let it go first, until the second."""

    def look_up(self, deliveries: Collection[Delivery], work: UnitOfWork) -> None:
        """Read how far the loads of these deliveries have got. `held_until` answers from this reading."""
        if names := {name for delivery in deliveries for name in delivery.latest.loads}:
            self._loads = read_loads(self._feed_state, {UNNAMED, *names})
            self._partition = work.claim.partition
            self._offset = work.state.positions()[self._partition].offset
            for name, load in self._loads.items():
                self._note_progress(name, load)

    def _note_progress(self, name: str, load: BackLoad) -> None:
        """When more of a load is whole, have its long-term risks wait until each held alert has been asked about."""
        progress = load.whole_until, self._has_read_all(load)
        if self._progress.get((name, self._partition), (0.0, True)) != progress:
            self._progress[name, self._partition], self._alerts_released_by = progress, self._alerts_rechecked_by

    def _has_read_all(self, load: BackLoad) -> bool:
        return self._offset >= load.assessment_ends.get(self._partition, 0)

    def held_until(self, delivery: Delivery, now: float) -> float:
        """Return when to ask again about a delivery that must wait, or 0 if it may go.

        The pauses grow with the wait, so that a large load is not gone through again and again.
        """
        since = min(delivery.waiting_since or now, now)
        latest = delivery.latest
        if not latest.loads:
            return 0.0
        if (end := since + self._longest_wait(delivery, now)) <= now:
            gives_way = latest.assessment.horizon and 0 < self._alerts_released_by - now <= _LAST_RECHECK_OF_AN_ALERT
            return self._alerts_released_by if gives_way else 0.0
        longest_pause = _LAST_RECHECK_OF_AN_ALERT if self._is_alert(latest) else _LAST_RECHECK
        recheck = min(end, now + min(max((now - since) / 8, _FIRST_RECHECK), longest_pause))
        if self._is_alert(latest):
            self._alerts_rechecked_by = now + longest_pause
            if any(self._state_for(name, at, now) is None for name, at in latest.loads.items()):
                self._alerts_released_by = self._alerts_rechecked_by  # Its load is whole for other partitions.
        return recheck

    def _is_alert(self, revision: Revision) -> bool:
        return not revision.assessment.horizon and not revision.withdrawn and not self._is_reassuring(revision)

    def _longest_wait(self, delivery: Delivery, now: float) -> float:
        """Return how long in all this delivery may be held, as the loads now stand."""
        latest = delivery.latest
        states = [self._state_for(name, at, now) for name, at in latest.loads.items() if name != UNNAMED]
        wait = max((_WAITS.get(state, FOREVER) for state in states), default=0.0)
        may_be_in_ehr = delivery.sent is not None or delivery.in_doubt
        if latest.assessment.horizon and self._awaits_a_pause(latest.loads, now):
            wait = max(wait, LONGEST_FOR_A_CORRECTION if may_be_in_ehr else LONGEST_FOR_A_PAUSE)
        if self._is_alert(latest):
            is_pressing = delivery.has_live_news or LoadState.STALLED in states
            wait = min(wait, 0.0 if is_pressing else LONGEST_FOR_AN_ALERT)
        if may_be_in_ehr and (latest.withdrawn or not self._is_reassuring(latest)):
            wait = min(wait, 0.0 if delivery.has_live_news else LONGEST_FOR_A_CORRECTION)
        return wait

    def _state_for(self, name: str, arrived: float, now: float) -> LoadState | None:
        """Return the state of a load as it bears on its input of that time, or None if news of it is on its way."""
        load = self._loads.get(name, BackLoad())
        if arrived <= load.whole_until:
            return LoadState.WHOLE if self._has_read_all(load) else None
        state = load.state(now)
        return None if state is LoadState.WHOLE else state

    def _awaits_a_pause(self, loads: Mapping[str, float], now: float) -> bool:
        """Tell whether the chart has had bulk input after which more may follow, as when files are sent in turn."""
        state = self._state_for(UNNAMED, max(loads.values()), now)
        if state is None:  # Only a chart with unnamed input can be sure that news will come.
            unnamed = self._loads.get(UNNAMED, BackLoad())
            is_covered = max(loads.values()) <= unnamed.whole_until
            return is_covered or loads.get(UNNAMED, 0.0) > unnamed.whole_until
        return state is not LoadState.WHOLE
