"""Whether an admission turned out to be a serious bacterial infection, as far as records can tell."""

from collections import defaultdict
from math import floor

from services.sbi.admissions import Admission
from services.sbi.guards import low_pressures, near, raised_lactates, was_on_admission
from shared.chart.chart import Chart
from shared.chart.facts import Kind
from shared.chart.time import DAY
from shared.clinical.laboratory import STAINS, Test, microbiology
from shared.clinical.medicines import antibiotics

KNOWN_AFTER = 7 * DAY
MICROBIOLOGY, PNEUMONIA, SEPSIS = "microbiology", "pneumonia", "culture-negative sepsis"
UNKNOWN = "A culture could not be read, so the outcome is not known."

_NO_INFECTION = ("mixed", "fungus")
_COURSE = 14 * DAY


def _is_proven(chart: Chart, tests: list[Test]) -> bool:
    """A skin organism counts only in cerebrospinal fluid, or in two specimens."""
    skin, specimens, contaminated = {fact.source for fact in chart.facts("commensal")}, defaultdict(list), 0
    for test in tests:
        if test.shows_organisms:
            specimens[test.specimen or test.root].append(test)
    for found in specimens.values():
        # A stain, a count or "cocci seen" says no more than what is then named for the same specimen.
        named = [test for test in found if test.fact.answer != "unidentified" and test.fact.concept not in STAINS]
        bacteria = [test for test in named or found if test.fact.answer not in _NO_INFECTION]
        if any(test.fact.source not in skin or test.material == "csf" for test in bacteria):
            return True
        contaminated += bool(bacteria)
    return contaminated > 1


def infection(chart: Chart, admission: Admission) -> str | None:
    """The firmest evidence that there is."""
    tests = [test for test in microbiology(chart) if admission.is_near(test.collected, test.fact.slack)]
    if _is_proven(chart, tests):
        return MICROBIOLOGY
    diagnosed = any(was_on_admission(chart, admission, fact) for fact in chart.facts("pneumonia"))
    if diagnosed and near(chart, admission, "chest-film"):
        return PNEUMONIA
    cultured = any(test.material == "blood" for test in tests)
    if cultured and raised_lactates(chart, admission) and low_pressures(chart, admission):
        return SEPSIS
    return UNKNOWN if any(test.fact.problem for test in tests) else None


def antibiotic_days(chart: Chart, admission: Admission) -> int:
    """The unbroken run of days with a dose, from when the verdict is given."""
    times = (use.fact.time for use in antibiotics(chart) if use.names and use.fact.kind is Kind.DOSE)
    days = {floor((time - admission.closes) / DAY) for time in times if time is not None}
    return next((day for day in range(round(_COURSE / DAY)) if day not in days), round(_COURSE / DAY))
