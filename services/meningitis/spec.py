"""Describes the meningitis model to the rest of Febris."""

from febris.services.meningitis import backtesting
from febris.services.meningitis.absences import ABSENCES
from febris.services.meningitis.eligibility import OLDEST_MONTHS, OPENING_CONCEPTS
from febris.services.meningitis.guards import AGAINST_VIRAL, SCOPE
from febris.services.meningitis.input_table import input_table
from febris.services.meningitis.inputs import SYMPTOMS
from febris.services.meningitis.model import BACTERIAL, CODES, CONFLICT, VIRAL, MeningitisModel
from febris.services.meningitis.readiness import READINESS
from febris.services.meningitis.rules import RuleSet, package, published
from febris.services.meningitis.training_options import MeningitisOptions
from febris.shared.chart.chart import REFERENCES
from febris.shared.chart.time import DAY, FOREVER, MONTH
from febris.shared.clinical.laboratory import TRACING_CONCEPTS
from febris.shared.clinical.stays import STAY_CONCEPTS
from febris.shared.modelling.assessment import Grade
from febris.shared.modelling.model import Card, ModelSpec, Urgency, longest_needs

_REVISABLE = 28 * DAY

SPEC = ModelSpec(
    name="meningitis",
    title="Bacterial or viral meningitis in children (Gowin et al. 2017)",
    card=Card(
        name="Meningitis",
        population="Children under 18 with white cells or bacteria in their cerebrospinal fluid.",
        source=(
            "The rules of Gowin et al. 2017, from 148 children at one hospital, "
            "or at site grade this hospital's own, beside the Bacterial Meningitis Score."
        ),
        limits=(
            "The published rules have had no outside validation, and may lack conditions that the paper's "
            "abstract leaves out. Viral does not exclude HSV, tuberculosis or Lyme disease."
        ),
        urgencies={BACTERIAL: Urgency.URGENT, CONFLICT: Urgency.RAISED, VIRAL: Urgency.REASSURING},
        is_emergency=True,
        against_bacteria=VIRAL,
        heading="Meningitis",
    ),
    needs=longest_needs(
        SCOPE.needs(_REVISABLE + 14 * DAY, lifetime=OLDEST_MONTHS * MONTH),
        dict.fromkeys((*SYMPTOMS, *STAY_CONCEPTS, "csf-rbc", "fluid-rbc"), _REVISABLE + 21 * DAY),
        dict.fromkeys(("birth", "death"), FOREVER),
    ),
    codes=CODES,
    readiness=READINESS,
    revisable_for=_REVISABLE,
    evaluation=backtesting.RULES,
    guards={VIRAL: AGAINST_VIRAL},
    load=lambda folder, _: MeningitisModel(RuleSet.read(folder) if folder else published()),
    built_in=(Grade.PUBLISHED, "gowin-1"),
    starts_live=True,
    absences=ABSENCES,
    begins_with=frozenset({*OPENING_CONCEPTS, "birth", *TRACING_CONCEPTS}) - {REFERENCES},
    is_outgrown=lambda chart: bool(chart.has_turned(months=OLDEST_MONTHS + 3, at=chart.as_of)),
    package=package,
    trainer="febris.services.meningitis.training.trainer",
    training_options=MeningitisOptions,
    inputs=input_table,
    predictor="febris.services.meningitis.training.prediction",
)
