"""Describes the UTI model to the rest of Febris."""

from pathlib import Path

from febris.services.bn import backtesting, demo, install
from febris.services.bn.absences import ABSENCES
from febris.services.bn.cases import why_not_lately
from febris.services.bn.eligibility import OLDEST_MONTHS
from febris.services.bn.guards import AGAINST_LIKELY, AGAINST_UNLIKELY, SCOPE
from febris.services.bn.input_table import input_table
from febris.services.bn.inputs import HISTORY, SYMPTOMS
from febris.services.bn.model import CODES, LIKELY, UNLIKELY, UtiModel
from febris.services.bn.network import FILE, decode_tables
from febris.services.bn.plan import InferencePlan
from febris.services.bn.readiness import READINESS
from febris.services.bn.settings import UtiSettings
from febris.services.bn.training_options import UtiOptions
from febris.shared.chart.time import DAY, FOREVER, MONTH
from febris.shared.clinical.stays import STAY_CONCEPTS
from febris.shared.modelling.assessment import Grade
from febris.shared.modelling.model import Card, ModelSpec, Urgency, longest_needs

_REVISABLE = 90 * DAY
_OF_THE_EPISODE = (*SYMPTOMS, *STAY_CONCEPTS, "renal-ultrasound", "indication")


def load_plan(folder: Path | None) -> InferencePlan:
    """Load the network of an installed version or, given None, the demo-grade stand-in."""
    return InferencePlan(decode_tables((folder / FILE).read_bytes()) if folder else demo.demo_tables())


SPEC = ModelSpec(
    name="uti",
    title="Urinary tract infection in children (Ramsay et al. 2022)",
    card=Card(
        name="UTI",
        population="Children under 13 in the emergency department whose urine is cultured for a suspected UTI.",
        source=(
            "The Bayesian network of Ramsay et al. 2022, from 431 episodes at one hospital in Perth. "
            "A site-grade version is refitted to this hospital's children."
        ),
        limits=(
            "It has had no outside validation. It sees coded records only, and not how the child looks. "
            "The cuts and the guards are Febris's own."
        ),
        urgencies={LIKELY: Urgency.RAISED, UNLIKELY: Urgency.REASSURING},
    ),
    needs=longest_needs(
        SCOPE.needs(2 * _REVISABLE, lifetime=OLDEST_MONTHS * MONTH),
        dict.fromkeys(_OF_THE_EPISODE, 2 * _REVISABLE),
        dict.fromkeys(("birth", "sex", "death", *HISTORY), FOREVER),
    ),
    codes=CODES,
    readiness=READINESS,
    revisable_for=_REVISABLE,
    evaluation=backtesting.RULES,
    guards={UNLIKELY: AGAINST_UNLIKELY, LIKELY: AGAINST_LIKELY},
    load=lambda folder, context: UtiModel(load_plan(folder), context),
    built_in=(Grade.DEMO, demo.VERSION),
    service="bn",
    settings=UtiSettings,
    absences=ABSENCES,
    why_not_lately=why_not_lately,
    begins_with=frozenset({*STAY_CONCEPTS, "birth"}),
    is_outgrown=lambda chart: bool(chart.has_turned(months=OLDEST_MONTHS + 12, at=chart.as_of)),
    package=install.package,
    fetch=install.fetch,
    trainer="febris.services.bn.training.trainer",
    training_options=UtiOptions,
    inputs=input_table,
    predictor="febris.services.bn.training.prediction",
)
