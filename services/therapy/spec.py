"""Describes the therapy model to the rest of Febris."""

from febris.services.therapy import backtesting
from febris.services.therapy.absences import ABSENCES
from febris.services.therapy.eligibility import LONGEST_EPISODE, why_not_lately
from febris.services.therapy.guards import (
    AGAINST_COVERED,
    AGAINST_STOPPING,
    COVERED_SCOPE,
    STOPPING_SCOPE,
    URINARY_COMPLAINTS,
)
from febris.services.therapy.inputs import ABNORMAL_TRACT
from febris.services.therapy.model import CODES, TherapyModel
from febris.services.therapy.orders import check_order
from febris.services.therapy.readiness import READINESS
from febris.services.therapy.verdicts import CONSIDER_STOPPING, COVERED, NOT_COVERED, UNTREATED
from febris.services.therapy.worklists import CULTURES_AFTER_DISCHARGE
from febris.shared.chart.chart import REFERENCES
from febris.shared.chart.time import DAY, FOREVER
from febris.shared.clinical import signs
from febris.shared.clinical.allergies import ALLERGY_CONCEPTS
from febris.shared.clinical.cultures import CULTURE_CONCEPTS
from febris.shared.clinical.regimen import REGIMEN_CONCEPTS
from febris.shared.clinical.stays import STAY_CONCEPTS
from febris.shared.clinical.windows import DATING_CONCEPTS
from febris.shared.modelling.assessment import Grade
from febris.shared.modelling.model import Card, ModelSpec, Urgency, longest_needs

_REVISABLE = LONGEST_EPISODE + 7 * DAY
_LONGEST_LOOK_BACK = 730 * DAY
_LIFELONG = [
    *("birth", "death", *ALLERGY_CONCEPTS, *ABNORMAL_TRACT),
    *(concept for guard in signs.IMMUNOSUPPRESSION if guard.since == FOREVER for concept in guard.sign.concepts),
]

SPEC = ModelSpec(
    name="therapy",
    title="Whether the antibiotic suits the cultures",
    card=Card(
        name="Antibiotic cover",
        population="Patients of any age with a culture of urine, blood or cerebrospinal fluid.",
        source="The laboratory's susceptibilities, with rules after CLSI, EUCAST and IDSA.",
        limits=(
            "The rules have had no clinical review. It does not choose or check a dose, and does not read "
            "antifungals, clinical notes or treatment that was given elsewhere and never entered."
        ),
        urgencies={
            NOT_COVERED: Urgency.URGENT,
            UNTREATED: Urgency.URGENT,
            COVERED: Urgency.REASSURING,
            CONSIDER_STOPPING: Urgency.REASSURING,
        },
        against_bacteria=CONSIDER_STOPPING,
        heading="Antibiotic cover",
    ),
    needs=longest_needs(
        STOPPING_SCOPE.needs(_REVISABLE, lifetime=_LONGEST_LOOK_BACK),
        COVERED_SCOPE.needs(_REVISABLE, lifetime=_LONGEST_LOOK_BACK),
        dict.fromkeys((*REGIMEN_CONCEPTS, *STAY_CONCEPTS, *URINARY_COMPLAINTS), _REVISABLE + 7 * DAY),
        dict.fromkeys(CULTURE_CONCEPTS, 0.0),
        dict.fromkeys(_LIFELONG, FOREVER),
    ),
    codes=CODES,
    readiness=READINESS,
    revisable_for=_REVISABLE,
    evaluation=backtesting.RULES,
    guards={COVERED: AGAINST_COVERED, CONSIDER_STOPPING: AGAINST_STOPPING},
    load=lambda _folder, context: TherapyModel(context.zone),
    built_in=(Grade.PUBLISHED, "rules-1"),
    absences=ABSENCES,
    why_not_lately=why_not_lately,
    begins_with=frozenset(CULTURE_CONCEPTS) - {REFERENCES},
    pressing=frozenset(CULTURE_CONCEPTS) - {REFERENCES, *DATING_CONCEPTS},
    check_order=check_order,
    worklists=[CULTURES_AFTER_DISCHARGE],
)
