"""The UTI model, as the runtime knows it."""

from pathlib import Path

from services.bn import demo, install
from services.bn.episodes import OLDEST_MONTHS
from services.bn.evidence import HIGHEST, HISTORY, SYMPTOMS
from services.bn.model import UtiModel
from services.bn.network import FILE, decode_tables
from services.bn.plan import Plan
from services.bn.urine import URINE_CONCEPTS
from shared.chart.chart import REFERENCES
from shared.chart.facts import UNREADABLE
from shared.chart.time import DAY, FOREVER
from shared.clinical.laboratory import CULTURES
from shared.clinical.medicines import MEDICINE_CONCEPTS
from shared.clinical.stays import STAY_CONCEPTS
from shared.modelling.assessment import Grade
from shared.modelling.model import Card, ModelSpec, Tone

_OF_THE_EPISODE = (
    *URINE_CONCEPTS,
    *CULTURES,
    *HIGHEST,
    *SYMPTOMS,
    *MEDICINE_CONCEPTS,
    *STAY_CONCEPTS,
    "neutrophils-percent",
    "neutropenia",
    "gram-stain",
    "renal-ultrasound",
    "indication",
    UNREADABLE,
    REFERENCES,
)


def load_plan(folder: Path | None) -> Plan:
    return Plan(decode_tables((folder / FILE).read_bytes()) if folder else demo.demo_tables())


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
        tones={"likely": Tone.RAISED, "unlikely": Tone.REASSURING},
    ),
    needs=dict.fromkeys(_OF_THE_EPISODE, 180 * DAY) | dict.fromkeys(("birth", "sex", "death", *HISTORY), FOREVER),
    revisable_for=90 * DAY,
    load=lambda folder, context: UtiModel(load_plan(folder), context),
    built_in=(Grade.DEMO, demo.VERSION),
    begins_with=frozenset({*STAY_CONCEPTS, "birth"}),
    is_outgrown=lambda chart: bool(chart.has_turned(months=OLDEST_MONTHS + 12, at=chart.as_of)),
    package=install.package,
    fetch=install.fetch,
    trainer="services.bn.trainer",
)
