"""This module picks the few readings that matter from a span of time, at a cost that does not grow with the span."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from math import inf, nextafter
from typing import TypeVar

from febris.shared.chart.chart import Chart
from febris.shared.chart.facts import UNKNOWN_RESULT, Fact
from febris.shared.chart.time import FOREVER, MINUTE

Argument = TypeVar("Argument", bound=Hashable)

_END_OF_TIME = 2.0**40


def sifted(
    chart: Chart,
    concept: str,
    start: float,
    end: float,
    sieve: Callable[[Chart, Sequence[Fact], Argument], list[Fact]],
    argument: Argument,
) -> list[Fact]:
    """Return what `sieve` keeps of a concept's facts from `start` to `end`, such as the highest or the first few.

    The sieve must be pure, keep the facts in their order, and give the same whether or not some of them have been
    through it already. A long span is split at round times and the earlier parts are cached, so that a new reading,
    or an end that moves with the clock, has only the latest part read again.
    """
    first, last = int(min(max(start, 0.0), _END_OF_TIME)), int(min(max(end, 0.0), _END_OF_TIME))
    if last - first < MINUTE or not chart.has_many(concept, start, end):
        return sieve(chart, chart.between(concept, start, end), argument)
    step = 1 << ((first ^ last).bit_length() - 1)
    middle = last // step * step  # This is the multiple of the highest power of two that the span has.
    earlier = chart.cached(sifted, concept, start, nextafter(middle, -inf), sieve, argument)
    return sieve(chart, earlier + sifted(chart, concept, middle, end, sieve, argument), argument)


def _resembling(_: Chart, facts: Sequence[Fact], concepts: tuple[str, ...]) -> list[Fact]:
    return [fact for fact in facts if fact.answer in concepts]


def unknown_results_like(chart: Chart, concepts: Iterable[str]) -> list[Fact]:
    """Return the results with an unknown code whose words resemble one of these concepts."""
    return sifted(chart, UNKNOWN_RESULT, -FOREVER, FOREVER, _resembling, tuple(concepts))
