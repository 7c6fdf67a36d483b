"""Describes the adult E. coli model to the rest of Febris."""

from pathlib import Path

from febris.services.risk import backtesting
from febris.services.risk.features import TrainedIed, package
from febris.services.risk.guards import AGAINST_BASELINE, SCOPE
from febris.services.risk.input_table import input_table
from febris.services.risk.inputs import LOOK_BACK
from febris.services.risk.model import BASELINE, CODES, IedModel
from febris.services.risk.personal import Personal
from febris.services.risk.readiness import READINESS
from febris.services.risk.settings import IedSettings
from febris.services.risk.training_options import IedOptions
from febris.services.risk.worklists import ADULTS
from febris.shared.chart.chart import FIRST_RECORD
from febris.shared.chart.facts import CODED
from febris.shared.chart.time import DAY, FOREVER
from febris.shared.clinical.stays import STAY_CONCEPTS
from febris.shared.modelling.assessment import Grade
from febris.shared.modelling.model import Card, Context, ModelSpec, Urgency, longest_needs

_VAGUEST_DATE = 366 * DAY  # a diagnosis dated by its year alone may have been made on that year's last day


def _load(folder: Path | None, context: Context) -> IedModel:
    personal = Personal(folder.name, TrainedIed.read(folder), context.vocabulary.canonical) if folder else None
    return IedModel(context.settings.of_model(IedSettings).ied_high_relative_risk, personal)


SPEC = ModelSpec(
    name="ied",
    title="Invasive E. coli disease in adults",
    card=Card(
        name="Adult E. coli",
        population="Adults, for the time from two weeks to a year ahead.",
        source=(
            "The exposure groups of a study of health records in the United States. "
            "A site-grade version adds a probability from this hospital's records."
        ),
        limits=(
            "A group's rate is no personal probability, and says nothing of an illness today. "
            "Care that was given elsewhere is not seen."
        ),
        urgencies={"high-risk": Urgency.RAISED, "raised-risk": Urgency.RAISED, "baseline": Urgency.REASSURING},
        horizon="in the next year",
    ),
    needs=longest_needs(
        SCOPE.needs(_VAGUEST_DATE, lifetime=FOREVER),
        dict.fromkeys((*STAY_CONCEPTS, CODED), LOOK_BACK + _VAGUEST_DATE),
        dict.fromkeys(("birth", "sex", "death", FIRST_RECORD), FOREVER),
    ),
    guards={BASELINE: AGAINST_BASELINE},
    codes=CODES,
    readiness=READINESS,
    revisable_for=FOREVER,
    evaluation=backtesting.RULES,
    load=_load,
    built_in=(Grade.PUBLISHED, "groups-1"),
    starts_live=True,
    service="risk",
    settings=IedSettings,
    worklists=[ADULTS],
    begins_with=frozenset({"birth", "death"}),
    is_long_term=True,
    package=package,
    trainer="febris.services.risk.training.trainer",
    training_options=IedOptions,
    inputs=input_table,
    predictor="febris.services.risk.training.prediction",
)
