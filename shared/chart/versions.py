"""Which version of a resource stands. Nothing here depends on the order in which versions are looked at."""

from collections.abc import Sequence

from shared.chart.facts import Record, type_of
from shared.chart.time import FOREVER, MINUTE, latest

CLOCK_SKEW = 5 * MINUTE

_STATUS_CAN_GO_BACK = ("Condition", "Medication")
"""How the types begin whose status may go back, as from refuted to confirmed. A result's status only goes forward."""


def _or_lowest(value: float | None) -> float:
    return -FOREVER if value is None else value


def order_without_number(record: Record) -> tuple[float, ...]:
    return _or_lowest(record.updated), _or_lowest(record.issued), record.rank, record.received, record.position


def order(record: Record) -> tuple[float, ...]:
    return _or_lowest(record.number), *order_without_number(record)


def is_provably_later(version: Record, retraction: Record) -> bool:
    if version.updated is not None and retraction.updated is not None:
        return version.updated > retraction.updated
    if version.issued is not None and retraction.issued is not None and retraction.updated is None:
        return version.issued > retraction.issued
    # All that is certain of the retraction is that it was made before it reached us. A stamp that lay in the future
    # when its own version reached us proves nothing.
    stamp = latest(version.updated, version.issued)
    retracted_by = retraction.received if retraction.updated is None else retraction.updated
    arrived_later = retraction.updated is not None or version.received > retraction.received
    return stamp is not None and arrived_later and retracted_by < stamp <= version.received + CLOCK_SKEW


def standing(versions: Sequence[Record]) -> Record:
    """The latest version, unless a retraction with no version number cannot be shown to have come before it."""
    if len(versions) == 1:
        return versions[0]
    best = max(versions, key=order)
    if best.retracted:
        return best
    undated = (v for v in versions if v.retracted and v.number is None and not is_provably_later(best, v))
    return max(undated, key=order, default=best)


def stamps_of(record: Record) -> tuple[float | None, ...]:
    """All that its sender said of when this version was made."""
    return record.number, record.updated, record.issued


def is_stamped_earlier(record: Record, other: Record) -> bool:
    """Whether the first stamp that both bear, and in which they differ, shows it to be the older."""
    for own, others in zip(stamps_of(record), stamps_of(other), strict=True):
        if own is not None and others is not None and own != others:
            return own < others
    return False


def may_be_later(loser: Record, winner: Record) -> bool:
    """Whether a version that lost may in truth have been made after the one that won."""
    if is_stamped_earlier(loser, winner):
        return False
    if is_stamped_earlier(winner, loser) or loser.rank > winner.rank:
        return True  # It lost only because it lacks a stamp that the winner has.
    if loser.step or loser.last_arrival <= winner.last_arrival:
        return False
    if winner.retracted:
        return loser.number != 1  # Nothing can be retracted before its first version.
    return loser.rank == winner.rank or type_of(loser.key).startswith(_STATUS_CAN_GO_BACK)


def contested(versions: Sequence[Record]) -> list[Record]:
    """The versions that do not stand, but may in truth be the latest."""
    winner = standing(versions)
    doubtful = (version for version in versions if version is not winner and may_be_later(version, winner))
    latest_ones = [version for version in doubtful if not any(is_stamped_earlier(version, other) for other in versions)]
    # What is called by another name may be another test under the same code, which the winner does not replace.
    return latest_ones + [
        version for version in versions if winner.called and version.called not in ("", winner.called)
    ]
