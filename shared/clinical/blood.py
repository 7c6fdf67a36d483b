"""Blood counts that laboratories report in more than one way."""

from collections.abc import Callable

from msgspec.structs import replace

from shared.chart.facts import Fact
from shared.chart.time import FOREVER, MINUTE

NEUTROPHIL_CONCEPTS = ("neutrophils", "neutrophils-percent", "wbc")


def _of_one_sample(fact: Fact, others: list[Fact]) -> Fact | None:
    def apart(other: Fact) -> float:
        if fact.specimen and other.specimen:
            return 0.0 if fact.specimen == other.specimen else FOREVER
        return FOREVER if fact.time is None or other.time is None else abs(fact.time - other.time)

    return min((other for other in others if apart(other) <= 30 * MINUTE), key=apart, default=None)


def neutrophil_counts(
    facts_of: Callable[[str], list[Fact]], concepts: tuple[str, str, str] = NEUTROPHIL_CONCEPTS
) -> list[Fact]:
    """As reported, and otherwise from a share and a white count of the same sample."""
    counts = list(facts_of(concepts[0]))
    if not (shares := facts_of(concepts[1])):
        return counts
    reported = [fact for fact in counts if fact.low is not None]
    whites = [fact for fact in facts_of(concepts[2]) if not fact.problem and fact.low is not None]
    for share in shares:
        white = _of_one_sample(share, whites)
        if _of_one_sample(share, reported) or white is None or white.low is None or white.high is None:
            continue
        if share.problem or share.low is None or share.high is None:
            counts.append(share)
        else:
            low, high = (round(a * b / 100, 6) for a, b in ((share.low, white.low), (min(share.high, 100), white.high)))
            counts.append(replace(share, low=low, high=high))
    return counts
