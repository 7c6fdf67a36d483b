"""Gathers what the read API, the hooks and the pages answer from."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from datetime import tzinfo

from febris.services.publish.explanation import FactWords
from febris.services.publish.ledger import Ledger
from febris.services.publish.links import Links
from febris.services.publish.ranking import Group, group_of, rank_of
from febris.shared.chart.time import Clock
from febris.shared.config.settings import Settings
from febris.shared.modelling.assessment import Lane, Revision
from febris.shared.modelling.model import ModelSpec, Urgency
from febris.shared.modelling.modes import Mode, Modes
from febris.shared.runtime.freshness import Freshness
from febris.shared.runtime.lookup import Lookup
from febris.shared.web.audit import Audit


@dataclass(frozen=True)
class Sources:
    """Sources gives read access to the assessments and the charts, and the audit trail in which reads are noted."""

    settings: Settings
    specs: Mapping[str, ModelSpec]
    ledger: Ledger
    lookup: Lookup
    freshness: Freshness
    links: Links
    audit: Audit
    clock: Clock
    zone: Callable[[], tzinfo]
    fact_words: FactWords
    lanes_of: Callable[[ModelSpec], Collection[Lane]]
    """This gives the lanes in which a model has a version to run."""
    modes_of: Callable[[ModelSpec], Modes]
    """This gives a model's modes as clinicians meet them."""

    def is_live(self, model: str) -> bool:
        """Tell whether a model has a version whose assessments clinicians get, on some unit at least."""
        return Mode.LIVE in self.modes_of(self.specs[model]).in_use

    def is_for_clinicians(self, revision: Revision) -> bool:
        """Tell whether an assessment may be shown: it is live, and its model has not been uninstalled."""
        return revision.lane is Lane.LIVE and revision.model in self.specs

    def is_abandoned(self, revision: Revision) -> bool:
        """Tell whether a verdict would seem to stand, although its model has been uninstalled and keeps it no more."""
        return revision.model not in self.specs and not revision.withdrawn and not revision.is_over(self.clock())

    def urgency(self, revision: Revision) -> Urgency:
        """Return how urgent an assessment is, by its model's card."""
        return self.specs[revision.model].card.urgency_of(revision.assessment)

    def group(self, revision: Revision) -> Group:
        """Return the section of a list in which an assessment belongs."""
        return group_of(self.specs[revision.model].card, revision)

    def rank(self, revision: Revision) -> str:
        """Return a text by which assessments sort from the last on a list to the first."""
        return rank_of(self.specs[revision.model].card, revision)
