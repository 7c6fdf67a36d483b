"""Who is on each worklist."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from math import floor

from services.publish.desk import Desk
from shared.chart.chart import Chart
from shared.chart.facts import Fact, Kind, Status
from shared.chart.laboratory import CULTURES, NO_GROWTH, Test, microbiology
from shared.chart.medicines import antibiotics
from shared.chart.stays import stays
from shared.chart.time import DAY, HOUR, first_given
from shared.modelling.assessment import Issued

_BETWEEN_DOSES = 36 * HOUR  # some antibiotics are given once a day


@dataclass
class Row:
    issued: Issued
    drugs: list[tuple[str, int, bool]] = field(default_factory=list)
    """Each with the day of its course, and whether a dose of it is on record."""
    cultures: list[tuple[str, str, float | None]] = field(default_factory=list)
    """What was cultured, what came of it, and when it was taken."""
    left: float | None = None
    reported: float | None = None


def current(desk: Desk) -> list[Row]:
    """The most urgent first, and then the latest."""
    now = desk.clock()
    found = [issued for issued in desk.ledger.episodes() if not issued.is_over(now)]
    return [Row(issued) for issued in sorted(found, key=lambda each: (-desk.tone(each), -each.period[0], each.id))]


def _drugs(chart: Chart, since: float, until: float) -> list[tuple[str, int, bool]]:
    """Those with a dose or an order in force at `until`."""
    uses = defaultdict(list)
    for use in antibiotics(chart):
        if use.names and use.fact.kind is not Kind.STATEMENT and (use.fact.time or 0.0) >= since:
            uses[", ".join(sorted(use.names))].append(use.fact)

    def goes_on(fact: Fact) -> bool:
        if fact.kind is Kind.DOSE:
            return (first_given(fact.end, fact.time) or 0.0) >= until - _BETWEEN_DOSES
        return fact.status is Status.ACTIVE if fact.end is None else fact.end > until

    return [
        (
            name,
            1 + floor((chart.as_of - min(f.time or 0.0 for f in facts)) / DAY),
            any(f.kind is Kind.DOSE for f in facts),
        )
        for name, facts in sorted(uses.items())
        if any(map(goes_on, facts))
    ]


def _outcome(tests: list[Test]) -> str:
    if grown := sorted({test.fact.sent or str(test.fact.answer) for test in tests if test.shows_organisms}):
        return "; ".join(grown)
    if any(test.fact.problem for test in tests):
        return "cannot be read"
    clean = [test.fact.status is Status.FINAL for test in tests if test.fact.answer == NO_GROWTH]
    return "no growth" if any(clean) else "no growth so far" if clean else "awaited"


def _cultures(tests: list[Test]) -> list[tuple[str, str, float | None]]:
    """An order is listed only until a report on that material has come."""
    reported = {test.material for test in tests if test.fact.kind is not Kind.ORDER}
    by_report = defaultdict(list)
    for test in tests:
        if test.fact.kind is not Kind.ORDER or test.material not in reported:
            by_report[test.root].append(test)
    return [
        (some[0].material or "culture", _outcome(some), some[0].collected)
        for some in sorted(by_report.values(), key=lambda some: some[0].collected or 0.0)
        if any(test.fact.concept in CULTURES or test.shows_organisms for test in some)
    ]


def _charted(desk: Desk, model: str, verdict: str | None = None) -> Iterator[tuple[Issued, Chart]]:
    for issued in sorted(desk.ledger.episodes(), key=lambda each: (each.period[0], each.id)):
        if issued.model == model and verdict in (None, issued.assessment.verdict):
            chart = desk.lookup.chart(model, issued.patient, desk.clock())
            if chart.died() is None:
                yield issued, chart


def stewardship(desk: Desk) -> list[Row]:
    """Children who were at low risk on admission, and are still in hospital and on antibiotics."""
    rows = []
    for issued, chart in _charted(desk, "sbi", "low-risk"):
        arrival = issued.period[0]
        is_in = any(encounter.status is Status.ACTIVE for encounter in chart.facts("encounter"))
        if is_in and (drugs := _drugs(chart, arrival - 7 * DAY, chart.as_of)):
            tests = [test for test in microbiology(chart) if (test.collected or arrival) >= arrival - 7 * DAY]
            rows.append(Row(issued, drugs, _cultures(tests)))
    return rows


def _reported(chart: Chart, fact: Fact) -> float:
    """With no time of issue, all that is known is when Febris got it."""
    versions = chart.versions.get(fact.source.partition("#")[0], ())
    return max(first_given(version.issued, version.updated, version.received) or 0.0 for version in versions)


def grown_after_discharge(desk: Desk) -> list[Row]:
    """Children who had gone home by the time that their urine's growth was reported. The latest first."""
    rows = []
    for issued, chart in _charted(desk, "uti"):
        arrival, over = issued.period
        since = [s for setting in ("emergency", "inpatient", "observation") for s in stays(chart, setting)]
        since = [stay for stay in since if stay.start >= arrival]
        urine = [
            t for t in microbiology(chart) if t.material == "urine" and arrival - DAY <= (t.collected or over) <= over
        ]
        reported = max((_reported(chart, test.fact) for test in urine if test.shows_organisms), default=None)
        if reported is None or not since or any(stay.end is None for stay in since):
            continue
        if (left := max(stay.end or 0.0 for stay in since)) < reported:
            rows.append(Row(issued, _drugs(chart, arrival, arrival), _cultures(urine), left, reported))
    return sorted(rows, key=lambda row: -(row.reported or 0.0))
