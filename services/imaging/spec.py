"""The DMSA model, as the runtime knows it."""

from pathlib import Path

from services.imaging.model import GUARDS, DmsaModel
from services.imaging.network import Trained, package
from services.imaging.studies import OLDEST_MONTHS
from shared.chart.chart import REFERENCES
from shared.chart.medicines import MEDICINE_CONCEPTS
from shared.chart.time import DAY, FOREVER, MONTH
from shared.dicom.requests import SCAN, SCAN_READING
from shared.modelling.assessment import Grade
from shared.modelling.model import Context, ModelSpec

_REVISABLE = 400 * DAY


def _load(folder: Path | None, _: Context) -> DmsaModel:
    return DmsaModel((folder.name, Trained.read(folder)) if folder else None)


SPEC = ModelSpec(
    name="dmsa",
    title="Recurrent UTI, from a child's DMSA scan",
    needs=dict.fromkeys(("uti", "encounter", *MEDICINE_CONCEPTS, REFERENCES), _REVISABLE + 60 * DAY)
    | dict.fromkeys((*GUARDS, "renal-ultrasound", "dmsa-scan"), OLDEST_MONTHS * MONTH)
    | dict.fromkeys(("birth", "death", SCAN, SCAN_READING), FOREVER),
    revisable_for=_REVISABLE,
    load=_load,
    built_in=(Grade.PUBLISHED, "split-1"),
    is_outgrown=lambda chart: bool(chart.has_turned(months=OLDEST_MONTHS + 16, at=chart.as_of)),
    package=package,
    trainer="services.imaging.trainer",
)
