"""The first step: decodes log entries, and sorts them by what they ask for."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import msgspec

from febris.shared.chart.facts import Record
from febris.shared.runtime.handler import UnitOfWork
from febris.shared.runtime.messages import (
    FACTS_EDITION,
    RECENT_EVENTS,
    UNDECODABLE,
    Arrival,
    Replayed,
    RescoreRequest,
    SetAside,
    UnusedInput,
    decode_event,
)
from febris.shared.runtime.senders import UNNAMED
from febris.shared.storage.ports import Entry, Topic


@dataclass
class Batch:
    """A Batch is what some entries of the facts topic say. Its tables go by holder."""

    arrivals: list[tuple[int, list[Record]]] = field(default_factory=list)
    """These are the records of each message, with its offset."""
    replayed_offsets: set[int] = field(default_factory=set)
    """A replay wrote these arrivals. They are saved now, and scored when the replay has finished."""
    senders: list[str] = field(default_factory=list)
    """These holders have an arrival that no replay wrote."""
    loads: dict[str, dict[str, float]] = field(default_factory=lambda: defaultdict(dict))
    """These back-loads last sent the holder records at these times."""
    live_senders: set[str] = field(default_factory=set)
    """These holders have an arrival that is part of no named back-load."""
    being_replayed: set[str] = field(default_factory=set)
    """These holders have an arrival that a replay wrote, so a cached chart of theirs is out of date."""
    replay_finished: set[str] = field(default_factory=set)
    is_damaged: dict[str, bool] = field(default_factory=dict)
    """A message that cannot be decoded sets this, and the end of a replay clears it. The later of the two counts."""
    outdated_before: dict[str, int | None] = field(default_factory=dict)
    """An arrival of an earlier edition sets this past its offset, and the end of a replay sets it to None."""
    requests: dict[str, list[RescoreRequest]] = field(default_factory=lambda: defaultdict(list))

    @property
    def record_count(self) -> int:
        """Return how many records arrived."""
        return sum(len(records) for _, records in self.arrivals)


def _report_undecodable(offset: int, work: UnitOfWork) -> None:
    UNDECODABLE.labels(Topic.FACTS).inc()
    cause = "A stored message could not be decoded. Run `febris replay`."
    work.outbox += UnusedInput([SetAside(f"facts at offset {offset}", cause)]).messages()


def decode_batch(entries: Sequence[Entry], scope: str, work: UnitOfWork) -> Batch:
    """Return what the entries say to the consumer group `scope`. Any that cannot be decoded is reported."""
    batch = Batch()
    for offset, holder, value in entries:
        try:
            message = RECENT_EVENTS.take(value) or decode_event(value)
        except msgspec.DecodeError:
            _report_undecodable(offset, work)
            batch.is_damaged[holder] = True
            continue
        if not isinstance(message, RescoreRequest) and message.edition < FACTS_EDITION:
            batch.outdated_before[holder] = offset + 1
        elif isinstance(message, Replayed):
            batch.outdated_before[holder] = None
        match message:
            case Arrival(replayed=False):
                batch.arrivals.append((offset, message.records))
                batch.senders.append(holder)
                if message.load:
                    batch.loads[holder][message.load.name] = message.load.time
                if not message.load or message.load.name == UNNAMED:
                    batch.live_senders.add(holder)
            case Arrival():
                batch.arrivals.append((offset, message.records))
                batch.replayed_offsets.add(offset)
                batch.being_replayed.add(holder)
            case Replayed():
                batch.replay_finished.add(holder)
                batch.is_damaged[holder] = False
            case RescoreRequest() if message.scope == scope:
                batch.requests[holder].append(message)
    return batch
