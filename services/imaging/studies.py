"""A chart's scans by study, what each shows, and whether the paper covered it."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import UTC, datetime
from math import sqrt

from services.imaging.reading import Frame, Instance, Reading
from shared.chart.chart import Chart
from shared.chart.facts import Fact, Status, identifier_in
from shared.chart.medicines import antibiotics
from shared.chart.stays import encounter_of
from shared.chart.time import DAY, first_given, soonest
from shared.dicom.requests import SCAN

OLDEST_MONTHS = 18 * 12
WITHIN = 28 * DAY

_LONGEST_COURSE = 21 * DAY
_A_REPEAT = 7 * DAY  # an acquisition that is done again so soon is still the first scan
_VIEWS_DISAGREE = 8  # points. The two methods differ by 1.5 ± 1.4, so more is a mirrored or misread view


@dataclass
class Study:
    uid: str
    sources: list[Fact] = field(default_factory=list)
    readings: list[Reading] = field(default_factory=list)

    @property
    def instances(self) -> list[Instance]:
        return [each for reading in self.readings for each in reading.instances if each.tracer != "other-tracer"]

    @property
    def is_dmsa(self) -> bool:
        return any(instance.tracer == "dmsa" for instance in self.instances)

    @property
    def is_something_else(self) -> bool:
        return not self.is_dmsa and any(each.tracer for reading in self.readings for each in reading.instances)

    @property
    def time(self) -> float | None:
        dates = [each.taken for each in self.instances if len(each.taken) == 8 and each.taken.isdigit()]
        stated = soonest(*(source.time for source in self.sources))
        return (
            datetime.fromisoformat(min(dates)).replace(tzinfo=UTC).timestamp() if stated is None and dates else stated
        )

    def frames(self, view: str | None) -> list[Frame]:
        """The one with the most counts first."""
        found = (frame for instance in self.instances for frame in instance.frames if frame.view == view)
        return sorted(found, key=lambda frame: (-frame.split.counts if frame.split else 0, frame.picture))

    def geometric_left_percent(self) -> float | None:
        behind, in_front = (next((f.split for f in self.frames(v)), None) for v in ("posterior", "anterior"))
        if behind is None or in_front is None:
            return None
        left = sqrt(behind.left_percent_net * in_front.left_percent_net)
        right = sqrt((100 - behind.left_percent_net) * (100 - in_front.left_percent_net))
        percent = 100 * left / max(left + right, 1e-9)
        return percent if abs(percent - behind.left_percent_net) <= _VIEWS_DISAGREE else None


def studies_in(chart: Chart) -> list[Study]:
    found: dict[str, Study] = defaultdict(lambda: Study(""))
    for source in chart.facts(SCAN):
        study = found[source.answer or source.source]
        study.uid = source.answer or source.source
        study.sources.append(source)
        study.readings += [Reading.stated_by(fact) for fact in chart.follow(source.parts)]
        study.readings += [Reading(problems=(source.problem,))] if source.problem else []
    return [study for study in found.values() if not study.is_something_else]


def _is_another_s(chart: Chart, instance: Instance) -> bool:
    birth, numbers = chart.about_patient("birth"), {found[1] for a in chart.aliases if (found := identifier_in(a))}
    ours = birth.answer.replace("-", "") if birth and birth.answer and birth.slack <= 2 * DAY else ""
    if ours and len(instance.born) == 8 and ours != instance.born:
        return True
    return bool(numbers) and instance.patient not in {*numbers, chart.patient.rpartition("/")[2]}


def why_unreadable(chart: Chart, study: Study) -> str | None:
    if any(_is_another_s(chart, instance) for instance in study.instances):
        return "The images bear another Patient ID or date of birth than this patient's record."
    problems = " ".join(dict.fromkeys(problem for reading in study.readings for problem in reading.problems))
    if not study.instances:
        return problems
    labels = next((f" Its labels are {each.labels}." for each in study.instances if each.labels), "")
    behind = study.frames("posterior")
    if not study.is_dmsa:
        return f"The scan does not say that its tracer is DMSA.{labels}"
    if behind:
        return None if behind[0].split else f"The posterior image cannot be measured. {behind[0].problem}"
    others = " ".join(dict.fromkeys(frame.problem for frame in study.frames("other-view")))
    return " ".join(filter(None, ["No image is known to be a posterior view.", problems, others])) + labels


def treated_uti(chart: Chart, scanned: float) -> Fact | None:
    """A diagnosis whose treatment, or where none is on record whose own date, is within four weeks of the scan."""
    uses = [(first_given(use.fact.time, use.fact.noted), use.fact) for use in antibiotics(chart) if use.names]
    for diagnosis in reversed(chart.facts("uti")):
        encounter = encounter_of(chart, diagnosis)
        # A diagnosis is often coded at discharge, which may be after the scan.
        times = [time for time in (diagnosis.time, encounter.time if encounter else None) if time is not None]
        if (
            diagnosis.answer != "present"
            or not times
            or min(times) > scanned + DAY
            or diagnosis.status is Status.PRELIMINARY
        ):
            continue
        since = max(time for time in times if time <= scanned + DAY)
        ends = [use.end or time for time, use in uses if time is not None and -DAY <= time - since <= _LONGEST_COURSE]
        if (
            diagnosis.slack <= 2 * DAY
            and scanned <= min(max([since, *ends]), since + _LONGEST_COURSE) + diagnosis.slack + WITHIN
        ):
            return diagnosis
    return None


def why_outside(chart: Chart, study: Study, scanned: float, others: list[Study]) -> str | None:
    adult = chart.has_turned(months=OLDEST_MONTHS, at=scanned)
    if adult is not False:
        return "The patient was 18 or older." if adult else "No Patient record gives the age."
    earlier = [other.time for other in others if other.is_dmsa] + [fact.time for fact in chart.facts("dmsa-scan")]
    if any(time is not None and time < scanned - _A_REPEAT for time in earlier):
        return "It is not the child's first DMSA scan."
    return None if treated_uti(chart, scanned) else "No UTI is on record as treated in the four weeks before the scan."
