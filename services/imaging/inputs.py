"""This module gathers a chart's scan readings by study, and says what each study shows and whether it can be used."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from math import sqrt

from febris.services.imaging.reading import ONE_KIDNEY, Frame, Instance, ScanReading, SplitFunction, shares_as_shown
from febris.shared.chart.chart import Chart
from febris.shared.chart.facts import Fact, identifier_in, name_for, system_of
from febris.shared.chart.time import DAY, soonest
from febris.shared.dicom.requests import SCAN

UNMEASURABLE = "The posterior image cannot be measured."
"""`why_unreadable` begins with this where the right image of the right patient was found, but not its kidneys."""

_METHODS_DIFFER = 1.5  # points. The posterior view and the geometric mean differ by 1.5 ± 1.4
_VIEWS_DISAGREE = 8  # points. A greater difference is a mirrored or misread view
_AGES_DISAGREE = 2  # years


def weaker_percent(left_percent: float) -> float:
    """Return the weaker kidney's share, whichever side it is on."""
    return min(left_percent, 100 - left_percent)


def _start_of_day(date: str) -> float | None:
    """Return when a DICOM date, YYYYMMDD, began in UTC, or None if there is no such day."""
    try:
        return datetime.fromisoformat(date).replace(tzinfo=UTC).timestamp() if re.fullmatch(r"\d{8}", date) else None
    except ValueError:
        return None


@dataclass
class Study:
    """A Study is one DICOM study in a chart, with every record that names it and every reading of its files."""

    uid: str
    sources: list[Fact] = field(default_factory=list)
    readings: list[ScanReading] = field(default_factory=list)

    @property
    def instances(self) -> list[Instance]:
        """Return the DICOM objects that were read, except those known to be of another tracer."""
        return [each for reading in self.readings for each in reading.instances if each.tracer != "other-tracer"]

    @property
    def is_dmsa(self) -> bool:
        """Say whether some object states that its tracer is DMSA."""
        return any(instance.tracer == "dmsa" for instance in self.instances)

    @property
    def is_of_another_tracer(self) -> bool:
        """Say whether the study names a tracer, and never DMSA."""
        return not self.is_dmsa and any(each.tracer for reading in self.readings for each in reading.instances)

    @property
    def time(self) -> float | None:
        """Return when the scan was taken, by its records or else by its files, or None if neither says."""
        stated = soonest(*(source.time for source in self.sources))
        return stated if stated is not None else soonest(*(_start_of_day(each.taken) for each in self.instances))

    def frames(self, view: str | None) -> list[Frame]:
        """Return the frames of one view, starting with the one that has the most counts."""
        found = (frame for instance in self.instances for frame in instance.frames if frame.view == view)
        return sorted(found, key=lambda frame: (-frame.split.counts if frame.split else 0, frame.picture))

    def split(self, view: str) -> SplitFunction | None:
        """Return the split in the best frame of a view, or None where no frame of it could be measured."""
        frames = self.frames(view)
        return frames[0].split if frames else None

    @property
    def picture(self) -> str:
        """Return the picture of the posterior frame that shows the most defects, and else of the best one."""
        frames = self.frames("posterior")
        frames = [frame for frame in frames if frame.split] or frames
        return max(frames, key=lambda frame: len(frame.cortex.defects) if frame.cortex else 0).picture if frames else ""

    def picture_by_network(self, version: str) -> str | None:
        """Return that picture with where a network looked, if it is of the frame that the network's verdict is on."""
        best = self.frames("posterior")[0]
        return best.network_pictures.get(version) if best.picture == self.picture else None

    def uncertainty_of(self, split: SplitFunction) -> float:
        """Return a split's uncertainty in points, widened to reach any posterior frame with half its counts or more."""
        splits = (frame.split for frame in self.frames("posterior") if frame.split)
        rivals = (other for other in splits if 2 * other.counts >= split.counts)
        return max(split.uncertainty, *(round(abs(other.left_percent - split.left_percent), 1) for other in rivals))

    def geometric_left_percent(self, most_disagreement: float = _VIEWS_DISAGREE) -> float | None:
        """Return the left kidney's share by the geometric mean of both views, less background.

        It is None without both views, or where it is over `most_disagreement` points from the posterior view's share.
        """
        behind, in_front = self.split("posterior"), self.split("anterior")
        if behind is None or in_front is None:
            return None
        left = sqrt(behind.left_percent_net * in_front.left_percent_net)
        right = sqrt((100 - behind.left_percent_net) * (100 - in_front.left_percent_net))
        percent = 100 * left / max(left + right, 1e-9)
        return percent if abs(percent - behind.left_percent_net) <= most_disagreement else None

    def objection_from_other_views(self, cut_percent: float) -> str | None:
        """Return what in the other images stands against an even split, or None if nothing does."""
        if any(frame.problem.startswith(ONE_KIDNEY) for frame in self.frames("posterior") + self.frames("anterior")):
            return "That cannot reassure, as another image seems to show only one kidney."
        left = self.geometric_left_percent(most_disagreement=100)
        if left is not None and weaker_percent(left) < cut_percent - _METHODS_DIFFER:
            return (
                "That cannot reassure, as by geometric mean with the anterior image "
                f"the weaker has only {min(shares_as_shown(left)):.1f}%."
            )
        return None


def studies_in(chart: Chart) -> list[Study]:
    """Return each study in the chart that is, or may be, a DMSA scan."""
    studies: dict[str, Study] = {}
    for source in chart.facts(SCAN):
        uid = source.answer or source.source
        study = studies.setdefault(uid, Study(uid))
        study.sources.append(source)
        study.readings += [ScanReading.stated_by(fact) for fact in chart.follow(source.parts)]
        if source.problem:
            study.readings.append(ScanReading(problems=(source.problem,)))
    return [study for study in studies.values() if not study.is_of_another_tracer]


def _birth_date(chart: Chart) -> str:
    """Return the date of birth as DICOM writes it, YYYYMMDD, or nothing where it is not known to the day."""
    birth = chart.about_patient("birth")
    if birth and birth.answer and birth.uncertainty <= 2 * DAY:
        return birth.answer.replace("-", "")
    return ""


def _contradicts(chart: Chart, instance: Instance, born: str, scanned: float) -> bool:
    """Say whether the images describe someone else: by date of birth where both have one, and else by sex or age."""
    if born and len(instance.born) == 8:
        return born != instance.born
    sex = chart.about_patient("sex")
    if sex is not None and instance.sex in ("F", "M") and instance.sex != (sex.answer or "")[:1].upper():
        return True
    years, months = re.fullmatch(r"(\d{1,3})Y", instance.age), chart.age_in_months(scanned)
    return years is not None and months is not None and abs(int(years[1]) - months / 12) > _AGES_DISAGREE


def _identifier_values(names: Iterable[str]) -> set[str]:
    """Return the value of each name that is an identifier, without its system."""
    return {identifier[1] for name in names if (identifier := identifier_in(name))}


def _is_of_this_patient(chart: Chart, instance: Instance, scanned: float, issuers: Mapping[str, str]) -> bool:
    """Say whether the images bear this patient's ID, and nothing that contradicts it.

    The record number will do alone. Any other number, or an issuer that is not known, needs the date of birth too.
    """
    born = _birth_date(chart)
    if _contradicts(chart, instance, born, scanned):
        return False
    if instance.issuer and (system := system_of(instance.issuer, issuers)):
        return name_for("Patient", system, instance.patient) in chart.aliases
    resource_id, identifiers = chart.patient.rpartition("/")[2], _identifier_values(chart.aliases)
    if born and born == instance.born:
        return not identifiers or instance.patient in {*identifiers, resource_id}
    if instance.issuer:
        return False
    record_numbers = _identifier_values(name for alias in chart.aliases for name in chart.identifiers_of(alias)[:1])
    return instance.patient in (record_numbers or identifiers or {resource_id})


def why_unreadable(chart: Chart, study: Study, scanned: float, issuers: Mapping[str, str]) -> str | None:
    """Return why a study gives no split function for this patient, or None if it gives one."""
    if not all(_is_of_this_patient(chart, instance, scanned, issuers) for instance in study.instances):
        return "The images bear another Patient ID, issuer or date of birth than this record, or too little to tell."
    problems = " ".join(dict.fromkeys(problem for reading in study.readings for problem in reading.problems))
    if not study.instances:
        return problems
    labels = next((f" Its labels are {each.labels}." for each in study.instances if each.labels), "")
    if not study.is_dmsa:
        return f"The scan does not say that its tracer is DMSA.{labels}"
    if behind := study.frames("posterior"):
        return None if behind[0].split else f"{UNMEASURABLE} {behind[0].problem}"
    other_views = " ".join(dict.fromkeys(frame.problem for frame in study.frames("other-view")))
    return " ".join(filter(None, ["No image is known to be a posterior view.", problems, other_views])) + labels
