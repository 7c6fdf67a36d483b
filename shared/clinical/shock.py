"""Signs that a child's circulation is failing."""

from shared.chart.chart import Chart
from shared.chart.facts import Fact, Kind
from shared.chart.time import FOREVER
from shared.clinical.medicines import is_during, uses_of

HIGH_LACTATE = 2.0  # mmol/L


def least_systolic(age_months: float) -> float:
    """The 5th centile in mm Hg, as in Pediatric Advanced Life Support."""
    return 60 if age_months < 1 else min(70 + 2 * (age_months // 12), 90)


def is_hypotensive(age_months: float, pressure: Fact) -> bool:
    return pressure.low is not None and pressure.low < least_systolic(age_months)


def is_high_lactate(lactate: Fact) -> bool:
    return lactate.high is not None and lactate.high > HIGH_LACTATE


def vasoactive_uses(chart: Chart, start: float, end: float, *, doses_complete: bool) -> list[Fact]:
    """An order counts too, unless the feed is known to carry every dose."""
    kinds = (Kind.DOSE,) if doses_complete else (Kind.DOSE, Kind.PRESCRIPTION)
    return [
        use
        for use in uses_of(chart, "vasoactive")
        # A statement may be a transport team's, or just a list of what is kept at home.
        if (use.kind in kinds or (use.time or -FOREVER) >= start) and is_during(chart, use, start, end)
        if use.kind in (*kinds, Kind.STATEMENT)
    ]
