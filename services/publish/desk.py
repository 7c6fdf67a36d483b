"""What the hooks and the pages answer from."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import tzinfo

from services.publish.ledger import Ledger
from services.publish.links import Links
from shared.chart.time import Clock
from shared.config.settings import Settings
from shared.modelling.assessment import Issued
from shared.modelling.model import ModelSpec, Tone
from shared.runtime.freshness import Freshness
from shared.runtime.lookup import Lookup
from shared.web.audit import Audit


@dataclass(frozen=True)
class Desk:
    settings: Settings
    specs: Mapping[str, ModelSpec]
    ledger: Ledger
    lookup: Lookup
    freshness: Freshness
    links: Links
    audit: Audit
    clock: Clock
    zone: Callable[[], tzinfo]
    name_of: Callable[[str], str]
    """Of a concept."""

    def tone(self, issued: Issued) -> Tone:
        of_verdict = self.specs[issued.model].card.tones.get(issued.assessment.verdict, Tone.UNSURE)
        return max(of_verdict, Tone.RAISED) if issued.assessment.is_warning else of_verdict
