"""Where a record may hide a result that it should show. A model must find none of these before it reassures."""

from collections.abc import Collection, Iterable, Iterator, Sequence

from shared.chart.chart import Chart
from shared.chart.facts import Fact, Kind
from shared.clinical.laboratory import is_positive


def unusable_in_words(fact: Fact) -> str:
    return f"{fact.source} ({(fact.problem or '').rstrip('.')})"


def doubts_about(
    chart: Chart,
    unusable: Iterable[Fact],
    basis: Sequence[Fact],
    tests: Sequence[Fact],
    read: Collection[str],
    until: float,
) -> Iterator[str]:
    """Each is worded as something missing. `tests` are for organisms, and `read` is every concept that would matter."""
    yield from map(unusable_in_words, unusable)
    for report in (fact for fact in tests if fact.answer is None):
        yield from (f"{part}, which {report.source} lists" for part in report.parts if not chart.has(part))
    contested = [f for f in basis if any(r.concept == f.concept and r.low != f.low for r in chart.rivals(f.source))]
    for fact in (*contested, *(fact for fact in tests if any(map(is_positive, chart.rivals(fact.source))))):
        yield f"which version of {fact.source} is the latest"
    void = chart.disowned()
    for fact in basis:
        if fact.source in void or fact.specimen in void:
            yield f"whether {fact.source} stands, as its report or specimen was retracted"
    for fact in chart.postdated():
        if fact.concept in read and fact.kind is not Kind.PRESCRIPTION and (fact.time or 0.0) <= until:
            yield f"the true time of {fact.source}, which is stamped in the future"
