"""Asks the live models whether they object to the antibiotics that a clinician is about to order."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from febris.services.publish.sources import Sources
from febris.services.publish.versions import Version, warning_card
from febris.shared.modelling.assessment import Revision
from febris.shared.modelling.model import OrderWarning


class Objection(NamedTuple):
    """An Objection is a model's warning, with the assessment to which its card links and its feedback belongs."""

    revision: Revision
    warning: OrderWarning

    @property
    def card(self) -> str:
        """Return the card's uuid. It lasts, as does an override, until the drug or the grounds are others."""
        return warning_card(self.revision.id, self.warning.drug, self.warning.key)


def objections(sources: Sources, versions: Sequence[Version], drugs: Collection[str]) -> list[Objection]:
    """Return every objection to these drugs. `versions` are the patient's assessments, the latest episode first.

    A chart is read only for a model that checks orders and has a current assessment of the patient.
    """
    now, latest = sources.clock(), dict[str, Revision]()
    for revision in (version.revision for version in versions):
        if sources.is_for_clinicians(revision) and not revision.withdrawn and not revision.is_over(now):
            latest.setdefault(revision.model, revision)
    found = []
    for model, revision in latest.items():
        if check_order := sources.specs[model].check_order:
            chart = sources.lookup.chart(revision.patient, now)
            found += [Objection(revision, warning) for warning in check_order(chart, drugs, sources.zone())]
    return found
