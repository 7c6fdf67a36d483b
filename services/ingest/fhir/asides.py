"""This module reads what any resource says in passing: in its notes, its reasons and its instructions.

Such words can only raise a doubt. Observations and reports are left to their own readers, which know their test.
"""

from msgspec.structs import replace

from febris.services.ingest.fhir.mentions import findings_mentioned, statements_of
from febris.services.ingest.fhir.reader import EntryReader, ResourceFacts
from febris.services.ingest.fhir.resources import Medicine, Resource
from febris.shared.chart.facts import Fact, Kind, Rank


def doubts_in_passing(resource: Resource, stated: ResourceFacts, reader: EntryReader) -> list[Fact]:
    """Return a doubt for each diagnosis that the notes on a medicine name, as "for pyelonephritis" does."""
    if not isinstance(resource, Medicine) or not resource.note or stated.rank is Rank.REGISTERED:
        return []
    reason = Fact(reader.source, Kind.INDICATION, time=stated.time, encounter=stated.facts[0].encounter)
    doubts = findings_mentioned(reader.terms, statements_of(resource, reader.terms))
    return [replace(reason, concept=each.concept, answer=each.answer, name=each.name) for each in doubts]
