"""Whether an admission turned out to be a serious bacterial infection, as far as records can tell."""

from collections import Counter
from math import floor

from services.sbi.admissions import Admission
from services.sbi.guards import low_pressures, near, raised_lactates
from shared.chart.chart import Chart
from shared.chart.facts import Fact, Kind, Status
from shared.chart.laboratory import Test, microbiology
from shared.chart.medicines import antibiotics
from shared.chart.stays import encounter_of
from shared.chart.time import DAY

KNOWN_AFTER = 7 * DAY
MICROBIOLOGY, PNEUMONIA, SEPSIS = "microbiology", "pneumonia", "culture-negative sepsis"

_NO_INFECTION = ("mixed", "fungus")
_COURSE = 14 * DAY


def _is_proven(chart: Chart, tests: list[Test]) -> bool:
    """A skin organism counts only in cerebrospinal fluid, or in two specimens."""
    found = [test for test in tests if test.shows_organisms and test.fact.concept != "growth-mentioned"]
    # A count, or "cocci seen", says no more than what is then named for the same specimen.
    named = {test.specimen or test.root for test in found if test.fact.answer != "unidentified"}
    found = [test for test in found if test.fact.answer != "unidentified" or (test.specimen or test.root) not in named]
    skin = {fact.source for fact in chart.facts("commensal")}
    specimens = Counter(test.specimen or test.root for test in found if test.fact.source in skin)
    firm = (test for test in found if test.fact.source not in skin or test.material == "csf")
    return len(specimens) > 1 or any(test.fact.answer not in _NO_INFECTION for test in firm)


def _was_on_admission(chart: Chart, admission: Admission, diagnosis: Fact) -> bool:
    """One that is coded later, with no onset, is taken to have been there: doubt must not flatter the model."""
    if diagnosis.answer != "present" or diagnosis.status is Status.PRELIMINARY or diagnosis.kind is Kind.INDICATION:
        return False
    encounter = encounter_of(chart, diagnosis)
    if encounter is None or encounter.source not in admission.encounters:
        return admission.is_near(diagnosis.time, diagnosis.slack)
    return diagnosis.time in (None, diagnosis.noted) or (diagnosis.time or 0.0) <= admission.expires


def infection(chart: Chart, admission: Admission) -> str | None:
    """The firmest evidence that there is."""
    tests = [test for test in microbiology(chart) if admission.is_near(test.collected, test.fact.slack)]
    if _is_proven(chart, tests):
        return MICROBIOLOGY
    diagnosed = any(_was_on_admission(chart, admission, fact) for fact in chart.facts("pneumonia"))
    if diagnosed and near(chart, admission, "chest-film"):
        return PNEUMONIA
    cultured = any(test.material == "blood" for test in tests)
    return SEPSIS if cultured and raised_lactates(chart, admission) and low_pressures(chart, admission) else None


def antibiotic_days(chart: Chart, admission: Admission) -> int:
    """The unbroken run of days with a dose, from when the verdict is given."""
    times = (use.fact.time for use in antibiotics(chart) if use.names and use.fact.kind is Kind.DOSE)
    days = {floor((time - admission.closes) / DAY) for time in times if time is not None}
    return next((day for day in range(round(_COURSE / DAY)) if day not in days), round(_COURSE / DAY))
