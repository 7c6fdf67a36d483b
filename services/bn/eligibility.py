"""This module says who is assessed: a child in the emergency department whose urine is cultured for a suspected UTI.

As in the study, three things must hold. The child arrived before the age of 13, a urine culture was ordered or
reported, and a UTI was suspected. `cases.cases_in` applies them to each visit in a chart.
"""

from febris.services.bn.episode import EmergencyEpisode
from febris.services.bn.treatment import Treatment
from febris.services.bn.urine import has_nitrite, is_urine_culture
from febris.shared.chart.facts import NOTHING_GREW, Fact
from febris.shared.clinical.fluids import has_pyuria
from febris.shared.clinical.laboratory import Test

OLDEST_MONTHS = 13 * 12

NO_BIRTH_DATE = "The date of birth is not known."
NO_VISIT = "No emergency visit before the age of 13."
TOO_OLD = "The latest emergency visit was not before the age of 13."
NO_CULTURE = "No urine culture was ordered or reported in the emergency visit."
NOT_SUSPECTED = (
    "UTI was not suspected: no such diagnosis or indication, no antibiotic with an abnormal urinalysis, "
    "and no pyuria with nitrite or growth."
)


def is_cultured(episode: EmergencyEpisode, tests: list[Test]) -> bool:
    """Say whether a urine culture was ordered or reported in one of the episode's visits."""
    cultures = filter(is_urine_culture, tests)
    return any(episode.covers(test.collected, test.fact.uncertainty, test.encounter) for test in cultures)


def _is_abnormal(fact: Fact) -> bool:
    """Say whether a urinalysis result is, or may be, a sign of infection. A trace is not, except of nitrite."""
    has_bacteria = fact.concept == "urine-bacteria" and fact.answer not in (*NOTHING_GREW, "trace")
    return has_bacteria or has_pyuria(fact) or has_nitrite(fact)


def suspicion_of_uti(episode: EmergencyEpisode, tests: list[Test], treatment: Treatment) -> list[Fact]:
    """Return the records that show that a UTI was suspected, or should have been. There are none if it was not.

    A diagnosis shows it. So does an antibiotic with an abnormal urinalysis, or pyuria with nitrite or growth.
    """
    if diagnoses := list(episode.diagnoses()):
        return diagnoses
    if any(_is_abnormal(test.fact) for test in tests) and treatment.ordered:
        return treatment.ordered[:1]
    if any(has_nitrite(test.fact) or test.shows_organisms for test in tests):
        return [test.fact for test in tests if has_pyuria(test.fact)][:1]
    return []
