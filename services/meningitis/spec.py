"""The meningitis model, as the runtime knows it."""

from services.meningitis.episodes import OLDEST_MONTHS
from services.meningitis.evidence import SYMPTOMS
from services.meningitis.guards import LASTING, RECENT, SUPPRESSED
from services.meningitis.model import RESULTS, MeningitisModel
from services.meningitis.rules import RuleSet, package, published
from shared.chart.chart import REFERENCES
from shared.chart.facts import UNREADABLE
from shared.chart.time import DAY, FOREVER, MONTH
from shared.clinical.laboratory import MICROBIOLOGY_CONCEPTS
from shared.clinical.medicines import MEDICINE_CONCEPTS
from shared.clinical.stays import STAY_CONCEPTS
from shared.modelling.assessment import Grade
from shared.modelling.model import Card, ModelSpec, Tone

_REVISABLE = 28 * DAY
_OF_THE_ILLNESS = (
    *RESULTS,
    *SYMPTOMS,
    *MICROBIOLOGY_CONCEPTS,
    *MEDICINE_CONCEPTS,
    *STAY_CONCEPTS,
    "vasoactive",
    UNREADABLE,
)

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
        tones={"bacterial": Tone.URGENT, "conflict": Tone.RAISED, "viral": Tone.REASSURING},
        against_bacteria="viral",
        heading="Meningitis",
    ),
    needs=dict.fromkeys(_OF_THE_ILLNESS, _REVISABLE + 21 * DAY)
    | {concept: _REVISABLE + before for concept, (_, before) in RECENT.items()}
    | dict.fromkeys(("immunosuppressant", "medicine", "product"), _REVISABLE + SUPPRESSED)
    | dict.fromkeys(LASTING, OLDEST_MONTHS * MONTH)
    | dict.fromkeys(("birth", "death"), FOREVER),
    revisable_for=_REVISABLE,
    load=lambda folder, _: MeningitisModel(RuleSet.read(folder) if folder else published()),
    built_in=(Grade.PUBLISHED, "gowin-1"),
    begins_with=frozenset({"csf-wbc", "birth", *MICROBIOLOGY_CONCEPTS}) - {REFERENCES},
    is_outgrown=lambda chart: bool(chart.has_turned(months=OLDEST_MONTHS + 3, at=chart.as_of)),
    package=package,
    trainer="services.meningitis.trainer",
)
