"""Joins scans to a table of outcomes, with one row for each child."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from pydicom import Dataset

from febris.services.imaging import frames
from febris.services.imaging.inputs import weaker_percent
from febris.services.imaging.measuring import Measured, MeasuredFrame, measured_frames
from febris.services.imaging.simulated import MAKER
from febris.services.imaging.training_options import DmsaOptions
from febris.shared.dicom.elements import BadDicomError, text
from febris.shared.dicom.files import opened
from febris.shared.dicom.requests import MAX_FILE_BYTES, is_dicom
from febris.shared.errors import FebrisError
from febris.shared.inference.arrays import Array, Flags
from febris.shared.training import columns
from febris.shared.training.card import flow_in_words, participant_flow
from febris.shared.training.job import Json, TrainingJob
from febris.shared.training.provenance import period_of
from febris.shared.training.tables import TABLE_SUFFIXES, read_tables, require_columns

CORTICAL_DEFECT = "cortical defect"
COMPARATORS = {"reflux": ("reflux", "vur"), CORTICAL_DEFECT: ("cortical_defect", "defect")}
"""These are the paper's other predictors, each with the names that its column may have."""

_USUAL_KEYS = ("patient_id", "id", "mrn", "patient")
_NO_POSTERIOR = "No image is known to be a posterior DMSA view. See scan_labels in the site profile."


class Comparator(NamedTuple):
    """A Comparator is another predictor of recurrence, which the network is compared with."""

    is_known: Flags
    """This has an entry for every child."""
    is_flagged: Flags
    """This has an entry for each child for whom it is known."""


@dataclass(frozen=True, kw_only=True)
class ScanCohort:
    """A ScanCohort holds each child's first scan and outcome, in the order of its table's rows."""

    table: pl.DataFrame
    crops: Array
    """These images of the weaker kidney are the network's input."""
    weaker_percent: Array
    labels: Flags
    comparators: dict[str, Comparator]
    defects_from_febris: Flags
    """For these children the table does not say whether there is a cortical defect, and Febris's search does."""
    simulated: bool
    """At least one scan is a phantom."""
    flow: list[Json]
    period: Json | None
    """The scans that have a date span this period."""

    def image_statistics(self) -> pl.DataFrame:
        """Return a few numbers for each scan, by which it is known again under another name or in another file."""
        pixels = self.crops.reshape(len(self.crops), -1).astype(float)
        return pl.DataFrame({"split": self.weaker_percent, "mean": pixels.mean(1), "spread": pixels.std(1)})


@dataclass(frozen=True, kw_only=True)
class _Scan:
    order: tuple[str, float]
    """The least of a child's scans by this is used: the earliest, and then the one with the most counts."""
    crop: Array
    left_percent: float
    has_defect: bool | None
    """This is None where no defect was found, but a kidney could not be searched."""
    simulated: bool

    @classmethod
    def of(cls, dataset: Dataset, measured: Measured) -> "_Scan":
        search = measured.search()
        return cls(
            order=(text(dataset, "StudyDate"), -measured.left.counts - measured.right.counts),
            crop=measured.crop,
            left_percent=measured.left_percent,
            has_defect=bool(search.findings) or (None if search.problem else False),
            simulated=text(dataset, "Manufacturer") == MAKER,
        )


def _files_under(paths: Sequence[Path]) -> list[Path]:
    """List each file once, however many of the paths lead to it."""
    files = []
    for path in paths:
        if not path.exists():
            raise FebrisError(f"{path} does not exist.")
        files += sorted(file for file in path.rglob("*") if file.is_file()) if path.is_dir() else [path]
    return list({file.resolve(): file for file in files}.values())


def _opened_if_dicom(file: Path) -> Dataset | None:
    with file.open("rb") as stream:
        start = stream.read(132)
        is_image = is_dicom(start) and file.name.upper() != "DICOMDIR"
        return opened(start + stream.read(MAX_FILE_BYTES)) if is_image else None


def _posterior_dmsa_frames(dataset: Dataset, labels: frames.Labels) -> list[MeasuredFrame]:
    if frames.tracer_of(dataset, labels) != "dmsa":
        return []
    return [found for found in measured_frames(dataset, labels) if found.frame.view == "posterior"]


def _first_of(scans: list[_Scan]) -> _Scan:
    """Return a child's first scan. A defect in any posterior frame of that day counts."""
    first = min(scans, key=lambda scan: scan.order)
    if any(scan.has_defect for scan in scans if scan.order[0] == first.order[0]):
        return replace(first, has_defect=True)
    return first


def _first_scans(files: list[Path], job: TrainingJob[DmsaOptions]) -> tuple[dict[str, _Scan], dict[str, str]]:
    """Return for each Patient ID the earliest posterior image that can be measured, or else why there is none."""
    scans: dict[str, list[_Scan]] = defaultdict(list)
    why_not: dict[str, str] = {}
    for file in files:
        try:
            if (dataset := _opened_if_dicom(file)) is None:
                continue
            patient = text(dataset, "PatientID").lower()
            why_not.setdefault(patient, _NO_POSTERIOR)
            for frame, _, measured in _posterior_dmsa_frames(dataset, job.context.scan_labels):
                if measured is None:
                    why_not[patient] = frame.problem
                else:
                    scans[patient].append(_Scan.of(dataset, measured))
        except BadDicomError as error:
            job.say(f"{file}: {error}")
    return {patient: _first_of(found) for patient, found in scans.items() if found}, why_not


def _outcomes_file(job: TrainingJob[DmsaOptions], files: list[Path]) -> Path:
    """Return the table after --labels, or else the one among the paths, or else the one beside the scans."""
    if job.options.labels:
        return Path(job.options.labels)
    named, beside = (
        [path for path in paths if path.name.lower().endswith(TABLE_SUFFIXES)] for paths in (job.paths, files)
    )
    tables = named or beside
    if len(tables) != 1:
        several = f" There are {len(tables)}, such as {tables[0]} and {tables[1]}." if tables else ""
        raise FebrisError(f"Give one table of outcomes, beside the scans or after --labels.{several}")
    return tables[0]


def _comparators(table: pl.DataFrame) -> dict[str, Comparator]:
    given = {title: name for title, names in COMPARATORS.items() for name in names if name in table.columns}
    return {
        title: Comparator(table[name].is_not_null().to_numpy(), columns.flags(table.drop_nulls(name), name))
        for title, name in given.items()
        if table[name].count()
    }


def _with_found_defects(given: Comparator | None, scans: Sequence[_Scan]) -> tuple[Comparator, Flags]:
    """Return the table's cortical defects with Febris's own in its gaps, and for which children they are Febris's."""
    is_given = given.is_known if given else np.zeros(len(scans), bool)
    is_flagged = np.array([bool(scan.has_defect) for scan in scans])
    if given:
        is_flagged[is_given] = given.is_flagged
    from_febris = ~is_given & np.array([scan.has_defect is not None for scan in scans])
    is_known = is_given | from_febris
    return Comparator(is_known, is_flagged[is_known]), from_febris


def _period_of(scans: Sequence[_Scan]) -> Json | None:
    dates = pl.Series([scan.order[0] for scan in scans], dtype=pl.String).str.to_date("%Y%m%d", strict=False)
    return period_of(dates.drop_nulls().to_physical().to_numpy())


def read_cohort(job: TrainingJob[DmsaOptions]) -> ScanCohort:
    """Read the job's table and scans, and keep the children who have both an outcome and a scan."""
    files, label = _files_under(job.paths), job.options.label or "recurrence"
    keys = [job.options.id] if job.options.id else _USUAL_KEYS
    table = read_tables([_outcomes_file(job, files)], label, id_columns=keys)
    key = next((name for name in keys if name in table.columns), keys[-1])
    require_columns(table, [key])
    if (is_wrong := table[key].is_null() | table[key].is_duplicated()).any():
        columns.refuse(table, key, is_wrong, "but each child needs one row, with the Patient ID of their scan.")

    scans, why_not = _first_scans(files, job)
    removed = Counter(why_not.get(name, "No scan bears this Patient ID.") for name in table[key] if name not in scans)
    flow = participant_flow("children in the table", len(table), removed)
    job.say(flow_in_words(flow))

    table = table.filter(table[key].is_in(list(scans))).sort(key)
    if table.is_empty():
        raise FebrisError(
            "No child in the table has a scan that can be measured. Its ids must be the scans' Patient IDs."
        )
    kept = [scans[name] for name in table[key]]
    comparators = _comparators(table)
    defects, defects_from_febris = _with_found_defects(comparators.get(CORTICAL_DEFECT), kept)
    if defects.is_known.any():
        comparators[CORTICAL_DEFECT] = defects
    return ScanCohort(
        table=table,
        crops=np.array([scan.crop for scan in kept]),
        weaker_percent=np.array([weaker_percent(scan.left_percent) for scan in kept]),
        labels=columns.flags(table, label),
        comparators=comparators,
        defects_from_febris=defects_from_febris,
        simulated=any(scan.simulated for scan in kept),
        flow=flow,
        period=_period_of(kept),
    )
