"""This module reads what was found, and in what: Observation and Specimen."""

from collections.abc import Sequence

from msgspec.structs import replace

from febris.services.ingest.fhir.codings import coded_answer, coded_or_worded_answer, codes_of
from febris.services.ingest.fhir.meaning import ResultMeaning, meaning_of
from febris.services.ingest.fhir.reader import EntryReader, ResourceFacts
from febris.services.ingest.fhir.resources import Observation, Specimen
from febris.services.ingest.fhir.sent_values import Valued
from febris.services.ingest.fhir.susceptibilities import SUSCEPTIBILITY_CONCEPTS
from febris.shared.chart.facts import REJECTED_SPECIMEN, Fact, Kind, Rank, Status

_RANKS = {
    "registered": Rank.REGISTERED,
    "final": Rank.FINAL,
    **dict.fromkeys(("amended", "corrected", "appended"), Rank.CORRECTED),
    **dict.fromkeys(("cancelled", "entered-in-error"), Rank.RETRACTED),
}
CULTURE_CONCEPTS = frozenset(
    {"urine-culture", "blood-culture", "csf-culture", "sterile-culture", "culture", "isolate", "colony-count"}
)


def rank_of(status: str) -> Rank:
    """Return the rank of a result's status.

    An unknown one is preliminary, so that no culture is finished on a guess.
    """
    return _RANKS.get(status.lower(), Rank.PRELIMINARY)


def is_of_one_drug(facts: Sequence[Fact]) -> bool:
    """Say whether an Observation's facts are those of a susceptibility or a marker, and not of an organism."""
    return bool(facts) and facts[0].concept in SUSCEPTIBILITY_CONCEPTS and bool(facts[0].name)


def blank_facts(meaning: ResultMeaning, rank: Rank) -> list[Fact]:
    """Return the facts of one result, as yet with no source, time or reference."""
    return [
        Fact(
            source="",
            kind=Kind.RESULT,
            concept=value.concept or None,
            status=Status.FINAL if rank >= Rank.FINAL and not value.unfinished else Status.PRELIMINARY,
            codes=meaning.codes,
            sent=meaning.sent,
            low=value.low,
            high=value.high,
            answer=value.answer,
            problem=meaning.problem,
            level=meaning.level,
            name=value.name,
            material=value.material,
            is_normal=value.is_normal,
            breakpoint=value.breakpoint,
            read_as=value.read_as,
        )
        for value in meaning.values
    ]


def read_observation(observation: Observation, reader: EntryReader) -> ResourceFacts:
    """Give a fact for each value of an Observation and of its components."""
    rank = rank_of(observation.status)
    issued = reader.time(observation.issued) if observation.issued else None
    time, uncertainty = reader.span(
        observation.effective_date_time or observation.effective_instant or observation.effective_period.start
    )
    encounter = reader.refer(observation.encounter, "Encounter")
    specimen = reader.refer(observation.specimen, "Specimen")
    members = reader.refer_all(observation.has_member, "Observation")
    origins = reader.refer_all(observation.derived_from, "Observation")
    orders = reader.refer_all(observation.based_on, "ServiceRequest")
    stated = ResourceFacts([], rank, time, issued=issued)
    results: tuple[Valued, ...] = (observation, *observation.component)
    for result in results:
        meaning = meaning_of(result, reader, is_retracted=rank is Rank.RETRACTED)
        stated.code = stated.code or meaning.code
        for blank in blank_facts(meaning, rank):
            if blank.concept in CULTURE_CONCEPTS:
                stated.culture = True
            fact = replace(
                blank,
                source=reader.source,
                time=time,
                uncertainty=uncertainty,
                noted=issued,
                encounter=encounter,
                specimen=specimen,
                parts=members,
                part_of=origins + orders,
            )
            stated.facts.append(fact)
    if is_of_one_drug(stated.facts):
        # Two isolates' results for a drug may share an identifier and a time, and neither replaces the other.
        stated.code = " ".join([stated.code, *origins])
        stated.culture = not origins
    return stated


def read_specimen(specimen: Specimen, reader: EntryReader) -> ResourceFacts:
    """Give facts for a Specimen's material, for its being rejected, and for how it was collected."""
    collection = specimen.collection
    time, uncertainty = reader.span(
        collection.collected_date_time, collection.collected_period.start, specimen.received_time
    )
    of_urine = coded_answer(reader.terms, "collection", specimen.type) is not None
    material = "urine" if of_urine else coded_or_worded_answer(reader.terms, "specimen", specimen.type)
    if material is None:
        reader.note_unknown(specimen.type)
    parents = reader.refer_all(specimen.parent, "Specimen")
    facts = [
        Fact(
            reader.source,
            Kind.SPECIMEN,
            "specimen",
            time,
            uncertainty,
            codes=codes_of(specimen.type),
            answer=material,
            part_of=parents,
        )
    ]
    if specimen.status.lower() == "unsatisfactory":
        facts.append(Fact(reader.source, Kind.SPECIMEN, REJECTED_SPECIMEN, time, uncertainty))
    if method := coded_or_worded_answer(reader.terms, "collection", collection.method, specimen.type):
        facts.append(Fact(reader.source, Kind.SPECIMEN, "collection", time, uncertainty, answer=method))
    return ResourceFacts(facts, Rank.RETRACTED if specimen.status.lower() == "entered-in-error" else Rank.FINAL, time)
