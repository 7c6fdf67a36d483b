"""Describes the DMSA model to the rest of Febris."""

from pathlib import Path

from febris.services.imaging import backtesting
from febris.services.imaging.absences import ABSENCES
from febris.services.imaging.eligibility import OLDEST_MONTHS
from febris.services.imaging.guards import AGAINST_LOW_RISK, SCOPE
from febris.services.imaging.input_table import input_table
from febris.services.imaging.model import CODES, LOW_RISK, DmsaModel
from febris.services.imaging.network import DEMO_FOLDER, TrainedDmsa, package
from febris.services.imaging.readiness import READINESS
from febris.services.imaging.training_options import DmsaOptions
from febris.shared.chart.chart import REFERENCES
from febris.shared.chart.time import DAY, FOREVER, MONTH
from febris.shared.clinical.treatment import MEDICINE_CONCEPTS
from febris.shared.dicom.requests import SCAN, SCAN_READING
from febris.shared.modelling.assessment import Grade
from febris.shared.modelling.model import Card, Context, ModelSpec, Urgency, longest_needs

_REVISABLE = 400 * DAY


def _load(folder: Path | None, context: Context) -> DmsaModel:
    return DmsaModel((folder.name, TrainedDmsa.read(folder)) if folder else None, context.issuers)


SPEC = ModelSpec(
    name="dmsa",
    title="Recurrent UTI, from a child's DMSA scan",
    card=Card(
        name="DMSA scan",
        population="Children under 18 at a first DMSA scan, within four weeks of treatment for a UTI.",
        source=(
            "A study of 180 children at one hospital: its split-function rule, "
            "or its network, trained on this hospital's scans (site grade) or on simulated ones (demo grade)."
        ),
        limits=(
            "It has had no outside validation. Its search for cortical defects was set on simulated scans and 14 real "
            "pictures, and can miss a small one. The kidneys are found automatically, so check the picture."
        ),
        urgencies={"high-risk": Urgency.RAISED, "low-risk": Urgency.REASSURING},
        horizon="in the year after the scan",
    ),
    needs=longest_needs(
        SCOPE.needs(_REVISABLE, lifetime=OLDEST_MONTHS * MONTH),
        dict.fromkeys(("uti", "encounter", *MEDICINE_CONCEPTS, REFERENCES), _REVISABLE + 60 * DAY),
        {"dmsa-scan": OLDEST_MONTHS * MONTH},
        dict.fromkeys(("birth", "death", SCAN, SCAN_READING), FOREVER),
    ),
    codes=CODES,
    readiness=READINESS,
    revisable_for=_REVISABLE,
    evaluation=backtesting.RULES,
    guards={LOW_RISK: AGAINST_LOW_RISK},
    load=_load,
    built_in=(Grade.PUBLISHED, "split-1"),
    starts_live=True,
    demo_folder=DEMO_FOLDER,
    service="imaging",
    absences=ABSENCES,
    begins_with=frozenset({SCAN}),
    is_outgrown=lambda chart: bool(chart.has_turned(months=OLDEST_MONTHS + 16, at=chart.as_of)),
    package=package,
    trainer="febris.services.imaging.training.trainer",
    training_options=DmsaOptions,
    inputs=input_table,
    predictor="febris.services.imaging.training.prediction",
)
