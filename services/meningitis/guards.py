"""This module lists what stands against `viral`, whichever rules are live.

The model card's table is made from these rows.
"""

from collections.abc import Iterator

from febris.services.meningitis.eligibility import OF_THIS_ILLNESS, MeningitisEpisode
from febris.services.meningitis.inputs import CONCEPTS, glucose_ratio, onset_of
from febris.shared.chart.facts import Fact
from febris.shared.chart.time import FOREVER, days, hours
from febris.shared.clinical import signs
from febris.shared.clinical.doubts import Scope, inputs_within
from febris.shared.clinical.fluids import csf_results, csf_white_cells
from febris.shared.clinical.guards import Guard, Sign
from febris.shared.clinical.stays import stays
from febris.shared.clinical.windows import Window

SCORE_EXCLUSIONS = "The score's exclusions"
GOWIN = "Gowin 2017"

LOW_GLUCOSE = 40  # mg/dL
LOW_RATIO = 0.4  # CSF glucose divided by blood glucose
HIGH_CSF_LACTATE = 3.5  # mmol/L
VERY_MANY_CELLS = 2000  # per µL
SLOW_ONSET_DAYS = 7

NEEDS_TREATMENT = "a virus that needs treatment"
HSV = "a positive test for HSV, which needs treatment"

_PRETREATED = hours(72)
_SHOCK = signs.shock("critical illness")
_CRITICAL = signs.critical_flag(of_csf_too=False)  # Many laboratories flag any pleocytosis.


def _pretreatment(episode: MeningitisEpisode, window: Window) -> Iterator[Fact]:
    """Yield the antibiotics from before the puncture.

    A dose at the very time of the puncture came after it. With only a date, any dose of that day may be earlier.
    """
    before_puncture = Window(window.chart, window.start, window.end + episode.uncertainty - 1)
    yield from signs.ON_ANTIBIOTICS.find(episode, before_puncture)


def _intensive_care(_: MeningitisEpisode, window: Window) -> list[Fact]:
    units = (stay for setting in ("icu", "picu") for stay in stays(window.chart, setting))
    return [stay.encounter for stay in units if window.overlaps(stay.start, stay.end or FOREVER)]


def _low_glucose(_: MeningitisEpisode, window: Window) -> list[Fact]:
    return [fact for fact in csf_results(window, "csf-glucose") if fact.low is not None and fact.low < LOW_GLUCOSE]


def _low_glucose_ratio(episode: MeningitisEpisode, window: Window) -> list[Fact]:
    ratio = glucose_ratio(episode)
    return csf_results(window, "csf-glucose") if ratio and ratio.low < LOW_RATIO else []


def _high_lactate(_: MeningitisEpisode, window: Window) -> list[Fact]:
    return [fact for fact in csf_results(window, "csf-lactate") if (fact.high or 0) >= HIGH_CSF_LACTATE]


def _very_many_cells(_: MeningitisEpisode, window: Window) -> list[Fact]:
    return [count for count in csf_white_cells(window) if (count.high or 0) > VERY_MANY_CELLS]


def _slow_onset(episode: MeningitisEpisode, _: Window) -> list[Fact]:
    onset = onset_of(episode)
    return [onset.symptom] if onset and onset.days >= SLOW_ONSET_DAYS else []


def _of_csf(test: str) -> frozenset[str]:
    """Return the two concepts under which a test of CSF may come: its own, and that of any body fluid."""
    return frozenset({f"csf-{test}", f"fluid-{test}"})


AGAINST_VIRAL: list[Guard[MeningitisEpisode]] = [
    Guard(
        "antibiotics in the 72 hours before the puncture",
        Sign(signs.ON_ANTIBIOTICS.description, signs.ON_ANTIBIOTICS.concepts, _pretreatment),
        since=_PRETREATED,
        until=0.0,
        source=SCORE_EXCLUSIONS,
    ),
    Guard(
        "critical illness",
        Sign("A stay in intensive care", frozenset({"stay"}), _intensive_care),
        since=0.0,
        source=SCORE_EXCLUSIONS,
    ),
    Guard(
        "critical illness",
        signs.diagnosis("Invasive ventilation", "ventilation"),
        since=days(2),
        source=SCORE_EXCLUSIONS,
    ),
    *_SHOCK,
    _CRITICAL,
    Guard("purpura", signs.PURPURA, since=days(7), source=SCORE_EXCLUSIONS),
    Guard("few platelets", signs.FEW_PLATELETS, since=days(2)),
    Guard(
        "a shunt", signs.chronic_diagnosis("A shunt or implant", "csf-shunt"), since=FOREVER, source=SCORE_EXCLUSIONS
    ),
    Guard(
        "recent neurosurgery",
        signs.diagnosis("Neurosurgery, a fracture of the skull or a leak of CSF", "neurosurgery"),
        since=days(90),
        source=SCORE_EXCLUSIONS,
    ),
    *signs.IMMUNOSUPPRESSION,
    Guard("another bacterial infection", signs.BACTERIAL_INFECTION, since=days(7), source=SCORE_EXCLUSIONS),
    Guard("neutropenia", signs.neutropenia(below_1e9_l=1.0), since=days(7)),
    Guard("an age of 60 days or less", signs.younger_than(days(61), "60 days old or younger")),
    Guard("prematurity", signs.PREMATURE_INFANT),
    Guard(
        "a positive culture, stain or PCR",
        signs.organisms(
            "Any organism, but for mixed flora outside the blood and CSF",
            lambda isolate: isolate.group != "mixed" or isolate.test.material in ("blood", "csf"),
        ),
        since=days(7),
    ),
    Guard(HSV, signs.positive_test("A positive test of any sample", "hsv-pcr"), since=days(7)),
    Guard(
        NEEDS_TREATMENT,
        signs.positive_test("Varicella-zoster, CMV, HHV-6, HIV or the like in CSF or blood", "treatable-virus"),
        since=days(7),
    ),
    Guard("Cryptococcus", signs.positive_test("A positive PCR or antigen test", "cryptococcus"), since=days(7)),
    *signs.TUBERCULOSIS,
    Guard("Lyme disease", signs.diagnosis("A diagnosis, or erythema migrans", "lyme-disease"), since=days(90)),
    Guard("Lyme disease", signs.positive_test("A positive test for Borrelia", "lyme-test"), since=days(90)),
    Guard("a diagnosis of another kind of meningitis", signs.NON_VIRAL_MENINGITIS, since=days(7)),
    Guard("another infection that needs treatment", signs.OTHER_INFECTION, since=days(7)),
    Guard(
        "focal neurological signs",
        signs.diagnosis("A palsy, weakness of one side, papilloedema or the like", "focal-neurology"),
        since=days(7),
    ),
    Guard(
        "altered consciousness",
        signs.diagnosis("A diagnosis of it, or of coma or encephalitis", "altered-consciousness", "coma"),
        since=days(7),
    ),
    Guard("altered consciousness", signs.coma_score(at_most=14), since=days(7)),
    Guard(
        "a week or more of symptoms",
        Sign(f"An onset {SLOW_ONSET_DAYS} days or more before the puncture", frozenset(), _slow_onset),
    ),
    Guard("a high CRP", signs.at_least("CRP", "crp", 86, "mg/L"), since=days(7), source=GOWIN),
    Guard("a raised procalcitonin", signs.at_least("Procalcitonin", "procalcitonin", 0.5, "ng/mL"), since=days(7)),
    Guard(
        "very many white cells in the CSF",
        Sign(f"Over {VERY_MANY_CELLS:,} per µL, or a limit that could be", _of_csf("wbc"), _very_many_cells),
        since=OF_THIS_ILLNESS,
    ),
    Guard(
        "a low CSF glucose",
        Sign(f"Under {LOW_GLUCOSE} mg/dL", _of_csf("glucose"), _low_glucose),
        since=OF_THIS_ILLNESS,
    ),
    Guard(
        "a low CSF glucose",
        Sign(f"Under {LOW_RATIO} of a blood glucose within 6 hours", _of_csf("glucose"), _low_glucose_ratio),
        since=OF_THIS_ILLNESS,
    ),
    Guard(
        "a raised CSF lactate",
        Sign(f"{HIGH_CSF_LACTATE} mmol/L or more", _of_csf("lactate"), _high_lactate),
        since=OF_THIS_ILLNESS,
    ),
]
"""Any one of these keeps a child from `viral`. A row that names no source is Febris's own."""

SIGNS_OF_HARM = frozenset(
    {
        *(guard.says for guard in (*_SHOCK, _CRITICAL)),
        "purpura",
        "few platelets",
        "Cryptococcus",
        "focal neurological signs",
        "altered consciousness",
        "very many white cells in the CSF",
        "a low CSF glucose",
        "a raised CSF lactate",
        HSV,
        NEEDS_TREATMENT,
    }
)
"""These guards point to a severe illness, and make an unsure verdict a warning. The others only limit the rules."""

SEIZURE = Guard("a seizure", signs.diagnosis("A seizure, or epilepsy", "seizure"), since=days(7), source="The score")
"""A seizure is an item of the Bacterial Meningitis Score, and is looked for as a guard's sign is."""

SCOPE = Scope([*AGAINST_VIRAL, SEIZURE], inputs_within(CONCEPTS, since=OF_THIS_ILLNESS), unknown_results=days(7))
"""A record in this scope that was not understood also keeps a child from `viral`."""
