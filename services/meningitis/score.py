"""This module computes the Bacterial Meningitis Score (Nigrovic et al.). It needs no onset, which few feeds code."""

from dataclasses import dataclass

from febris.services.meningitis.eligibility import MeningitisEpisode
from febris.services.meningitis.guards import SEIZURE
from febris.services.meningitis.rules import SCORE, Values, bounds_in_words
from febris.shared.chart.facts import Fact
from febris.shared.clinical.guards import dangers_in, facts_behind
from febris.shared.clinical.laboratory import NO_GROWTH, STAINS
from febris.shared.modelling.assessment import INSUFFICIENT_DATA, Prediction

VERY_LOW_RISK, NOT_VERY_LOW_RISK = "very-low-risk", "not-very-low-risk"

_NAME = "Bacterial Meningitis Score"
SCORE_OUTCOME = Prediction("bacterial-meningitis-score", _NAME)
_STAIN = "a positive Gram stain"


@dataclass(frozen=True)
class MeningitisScore:
    """A MeningitisScore is the Bacterial Meningitis Score of one episode, as far as its items are known."""

    items: list[str]
    """These items are positive. Each is in words, with the child's value where it has one."""
    unknown: list[str]
    """The score needs these attributes, and the values do not settle them."""
    has_stain: bool
    """A Gram stain of the CSF has been read, as positive or as negative."""
    basis: list[Fact]

    @property
    def points(self) -> int:
        """Return the total, in which a positive Gram stain scores 2 and each other item 1."""
        return sum(2 if item == _STAIN else 1 for item in self.items)

    @property
    def item_names(self) -> list[str]:
        """Return the positive items without the child's values, so that a new value does not make a new danger."""
        return [item.partition(" (here")[0] for item in self.items]

    def prediction(self, *, may_reassure: bool) -> Prediction:
        """Return the score as a prediction. A score of 0 reassures, so it obeys the guards and doubts of `viral`."""
        if self.items:
            at_least = "" if self.has_stain and not self.unknown else "at least "
            risk, words = NOT_VERY_LOW_RISK, f"is {at_least}{self.points}, for {'; '.join(self.items)}."
        elif self.unknown or not self.has_stain:
            risk, words = INSUFFICIENT_DATA, "cannot be given, as an item is missing."
        elif may_reassure:
            risk, words = VERY_LOW_RISK, "is 0: a very low risk of bacterial meningitis."
        else:
            risk, words = INSUFFICIENT_DATA, "does not apply, because of another finding or a gap in the record."
        return Prediction(SCORE_OUTCOME.outcome, SCORE_OUTCOME.label, risk=risk, rationale=f"The {_NAME} {words}")


def score_of(episode: MeningitisEpisode, values: Values) -> MeningitisScore:
    """Score an episode on its Gram stain, CSF neutrophils, CSF protein, blood neutrophils and seizures."""
    stains = [test for test in episode.fluid_tests if test.fact.concept in STAINS]
    seizures = dangers_in(episode, [SEIZURE])
    items = [_STAIN] if any(stain.shows_organisms for stain in stains) else []
    items += [f"{item} (here {bounds_in_words(values[item.attribute])})" for item in SCORE if item.holds(values)]
    return MeningitisScore(
        items=[*items, *seizures],
        unknown=[item.attribute for item in SCORE if item.holds(values) is None],
        has_stain=any(stain.shows_organisms or stain.fact.answer == NO_GROWTH for stain in stains),
        basis=[*(stain.fact for stain in stains), *facts_behind(seizures)],
    )
