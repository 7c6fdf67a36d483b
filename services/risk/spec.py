"""The adult E. coli model, as the runtime knows it."""

from services.risk.exposures import ALSO_TIED_TO_RISK, DIAGNOSES, LOOK_BACK
from services.risk.model import IedModel
from shared.chart.chart import FIRST_RECORD
from shared.chart.facts import UNREADABLE
from shared.chart.stays import STAY_CONCEPTS
from shared.chart.time import DAY, FOREVER
from shared.modelling.assessment import Grade
from shared.modelling.model import ModelSpec

_VAGUEST_DATE = 366 * DAY  # a diagnosis dated by its year alone may have been made on that year's last day

SPEC = ModelSpec(
    name="ied",
    title="Invasive E. coli disease in adults, by published exposure group",
    needs=dict.fromkeys((*DIAGNOSES, *ALSO_TIED_TO_RISK, *STAY_CONCEPTS, UNREADABLE), LOOK_BACK + _VAGUEST_DATE)
    | dict.fromkeys(("birth", "death", FIRST_RECORD), FOREVER),
    revisable_for=FOREVER,
    load=lambda _, context: IedModel(context.settings.ied_high_relative_risk),
    built_in=(Grade.PUBLISHED, "groups-1"),
)
