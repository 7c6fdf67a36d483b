"""Blood counts that laboratories report in more than one way."""

from collections.abc import Callable

from msgspec.structs import replace

from shared.chart.facts import Fact

NEUTROPHIL_CONCEPTS = ("neutrophils", "neutrophils-percent", "wbc")


def neutrophil_counts(facts_of: Callable[[str], list[Fact]]) -> list[Fact]:
    """As reported, and otherwise from a share and a white count of the same moment."""
    counts = list(facts_of("neutrophils"))
    reported = {fact.time for fact in counts if fact.low is not None}
    whites = {fact.time: fact for fact in facts_of("wbc") if fact.time is not None and not fact.problem}
    for share in facts_of("neutrophils-percent"):
        white = None if share.time is None else whites.get(share.time)
        if share.time in reported or white is None or white.low is None or white.high is None:
            continue
        if share.problem or share.low is None or share.high is None:
            counts.append(share)
        else:
            low, high = (round(a * b / 100, 6) for a, b in ((share.low, white.low), (min(share.high, 100), white.high)))
            counts.append(replace(share, low=low, high=high))
    return counts
