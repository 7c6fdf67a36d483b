"""Puts assessments in the order in which a clinician should read them: acute danger first, and then by probability."""

from enum import IntEnum

from febris.shared.modelling.assessment import Revision
from febris.shared.modelling.model import Card, Urgency


class Group(IntEnum):
    """A Group is one section of a list. The highest comes first."""

    LONG_TERM = 0
    REASSURING = 1
    OPEN = 2
    ACUTE_DANGER = 3

    @property
    def heading(self) -> str:
        """Return the section's heading."""
        return _HEADINGS[self]


_HEADINGS = {
    Group.ACUTE_DANGER: "Acute danger",
    Group.OPEN: "Likely, or not ruled out",
    Group.REASSURING: "Reassuring so far",
    Group.LONG_TERM: "Long-term risks",
}


def group_of(card: Card, revision: Revision) -> Group:
    """Return an assessment's section. A raised verdict on an emergency is as acute as an urgent one on anything."""
    if card.horizon or revision.assessment.horizon:
        return Group.LONG_TERM
    urgency = card.urgency_of(revision.assessment)
    if urgency >= (Urgency.RAISED if card.is_emergency else Urgency.URGENT):
        return Group.ACUTE_DANGER
    return Group.REASSURING if urgency is Urgency.REASSURING else Group.OPEN


def _risk(card: Card, revision: Revision) -> float:
    """Return the probability. A raised verdict that has none ranks as certain, and any other as zero."""
    if revision.probability is not None:
        return revision.probability
    return float(card.urgency_of(revision.assessment) >= Urgency.RAISED)


def rank_of(card: Card, revision: Revision) -> str:
    """Return a text by which assessments sort from the last on a list to the first. The ledger stores it."""
    assessment, group = revision.assessment, group_of(card, revision)
    urgency = card.urgency_of(assessment)
    parts = (
        f"{group:d}",
        f"{card.is_emergency and group is not Group.REASSURING:d}",
        # Only in acute danger does a verdict's urgency count for more than its probability.
        f"{urgency if group is Group.ACUTE_DANGER else 0:d}",
        f"{_risk(card, revision):.4f}",
        f"{urgency:d}",
        f"{min(len(assessment.dangers), 9)}",
        f"{assessment.predictions[0].relative_risk or 0.0:06.1f}",
        f"{assessment.period[0] if assessment.period else 0.0:011.0f}",
    )
    return "".join(parts)
