"""The second step: stores the batch's records, and works out what has changed for each holder."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import groupby
from operator import attrgetter

from febris.shared.runtime.arrivals import Reads
from febris.shared.runtime.handler import UnitOfWork
from febris.shared.runtime.messages import UnusedInput, standing_mark
from febris.shared.runtime.records import RecordStore
from febris.shared.runtime.scoring.decode import Batch


@dataclass
class Change:
    """A Change is what one batch has done to one holder."""

    keys: dict[str, None] = field(default_factory=dict)
    """The chart must read these resources again. They are in their order of arrival, in which it takes them fastest."""
    saved: set[str] = field(default_factory=set)
    """This holder has new versions of these resources, which other holders may need to hear of."""
    reload: bool = False
    """The chart must be built afresh, since who the patient is, or what the chart refers to, may have changed."""
    was_requested: bool = False
    """A timer or another holder has asked for a rescoring."""
    replay_finished: bool = False
    is_damaged: bool | None = None
    """None leaves the patient as damaged, or as whole, as before."""
    received: float | None = None
    """The first of the new records was acknowledged at this time."""
    loads: Mapping[str, float] = field(default_factory=dict)
    """These back-loads sent new records at these times."""
    is_live: bool = True
    """Something other than a named back-load calls for this look at the holder."""
    error: Exception | None = None
    """A step has failed on this holder, so no verdict may stand."""


def save_records(
    batch: Batch, needs: Mapping[str, float], reads: Reads | None, store: RecordStore, work: UnitOfWork
) -> dict[str, Change]:
    """Store the records with the facts that the models need, and return the change to each holder.

    A correction or a delete is stored like any record, as one more version of its resource. The chart decides later
    which version wins.
    """
    changes: dict[str, Change] = defaultdict(Change, {holder: Change() for holder in batch.senders})

    for holder, loads in batch.loads.items():
        changes[holder].loads, changes[holder].is_live = loads, holder in batch.live_senders

    for holder, requests in batch.requests.items():
        change = changes[holder]
        change.was_requested = True
        for request in requests:
            change.keys |= dict.fromkeys(request.keys)
            change.reload |= request.reload

    saved = store.save(batch.arrivals, needs, work.trusted, reads, batch.replayed_offsets, work.now)
    if standing := [(key, standing_mark(versions)) for key, versions in store.flawed_among_several().items()]:
        work.outbox += UnusedInput(standing=standing).messages()  # so that `/feed` drops what has been corrected
    to_score_now = [record for record in saved if record.offset not in batch.replayed_offsets]
    for holder, run in groupby(to_score_now, attrgetter("holder")):
        change, records = changes[holder], list(run)
        keys = dict.fromkeys([record.key for record in records])
        change.keys |= keys
        change.saved.update(keys)
        if change.received is None or records[0].received < change.received:
            change.received = records[0].received
        if holder in keys:  # The Patient resource itself has changed, and may tell of a merge.
            change.reload = True

    for holder, is_damaged in batch.is_damaged.items():
        changes[holder].is_damaged = is_damaged
        changes[holder].reload = True

    for holder in batch.outdated_before.keys() & changes.keys():
        changes[holder].reload = True

    store.keys_held_by(batch.replay_finished)  # One read for all of them serves the reads below.
    for holder in batch.replay_finished:
        changes[holder].replay_finished = True
        changes[holder].saved = store.keys_held_by([holder])
    return changes
