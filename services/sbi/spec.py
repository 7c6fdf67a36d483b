"""Describes the PICU rule-out to the rest of Febris."""

from pathlib import Path

from febris.services.sbi import backtesting, demo
from febris.services.sbi.absences import ABSENCES
from febris.services.sbi.columns import CHRONIC_CONCEPTS
from febris.services.sbi.eligibility import OLDEST_MONTHS, WORK_UP, why_not_lately
from febris.services.sbi.guards import SCOPE
from febris.services.sbi.input_table import input_table
from febris.services.sbi.inputs import INPUT_CONCEPTS
from febris.services.sbi.measurements import WEIGHED_WITHIN
from febris.services.sbi.model import CODES, LOW_RISK, SbiModel
from febris.services.sbi.readiness import READINESS
from febris.services.sbi.trained import TrainedSbi, package
from febris.services.sbi.training_options import SbiOptions
from febris.services.sbi.worklists import STEWARDSHIP
from febris.shared.chart.time import DAY, FOREVER, MONTH
from febris.shared.clinical.cultures import CULTURE_CONCEPTS
from febris.shared.clinical.stays import STAY_CONCEPTS
from febris.shared.modelling.assessment import Grade
from febris.shared.modelling.model import Card, Context, ModelSpec, RuleOut, Urgency, longest_needs

_REVISABLE = 40 * DAY  # a pneumonia is often coded weeks after discharge
_OF_THE_STAY = (*INPUT_CONCEPTS, *WORK_UP, *STAY_CONCEPTS, "planned")


def _trained(folder: Path | None) -> TrainedSbi:
    return TrainedSbi.read(folder) if folder else demo.trained()


def _load(folder: Path | None, context: Context) -> SbiModel:
    return SbiModel(_trained(folder), context)


SPEC = ModelSpec(
    name="sbi",
    title="Serious bacterial infection at PICU admission (after Martin et al. 2022)",
    card=Card(
        name="PICU infection",
        population="Children from 3 months through 18 years who arrive in a PICU with an infectious work-up.",
        source=(
            "The method of Martin et al. 2022. A site-grade version is trained on this hospital's admissions, "
            "and a demo-grade one on simulated ones."
        ),
        limits=(
            "It describes the admission, from a day before arrival to two hours after, and not the child since. "
            "Not low risk does not mean that infection is likely."
        ),
        urgencies={"low-risk": Urgency.REASSURING},
        against_bacteria="low-risk",
    ),
    needs=longest_needs(
        SCOPE.needs(_REVISABLE + 2 * DAY, lifetime=OLDEST_MONTHS * MONTH),
        dict.fromkeys(_OF_THE_STAY, _REVISABLE + 9 * DAY),
        dict.fromkeys(("weight", "central-line"), _REVISABLE + WEIGHED_WITHIN),
        dict.fromkeys(CULTURE_CONCEPTS, 0.0),  # The stewardship round shows susceptibilities.
        dict.fromkeys(CHRONIC_CONCEPTS, OLDEST_MONTHS * MONTH),
        dict.fromkeys(("birth", "sex", "death"), FOREVER),
    ),
    codes=CODES,
    readiness=READINESS,
    revisable_for=_REVISABLE,
    evaluation=backtesting.RULES,
    guards={LOW_RISK: SCOPE.guards},
    load=_load,
    built_in=(Grade.DEMO, demo.VERSION),
    worklists=[STEWARDSHIP],
    absences=ABSENCES,
    why_not_lately=why_not_lately,
    begins_with=frozenset(STAY_CONCEPTS),
    is_outgrown=lambda chart: bool(chart.has_turned(months=OLDEST_MONTHS + 3, at=chart.as_of)),
    package=package,
    trainer="febris.services.sbi.training.trainer",
    training_options=SbiOptions,
    inputs=input_table,
    predictor="febris.services.sbi.training.prediction",
    rule_out=RuleOut(trained_cuts=lambda folder: _trained(folder).trained_cuts(), with_cuts=SbiModel.with_cuts),
)
