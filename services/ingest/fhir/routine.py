"""This module reads the routine Observations that make up most of a feed, in a third of the time that others take.

A routine Observation names its patient, lists and contains no other resource, has only results of a known form, and
has nothing wrong with it but perhaps an unknown code. Any other is declined, and `records.py` reads it in full. Both
ways give the same record.
"""

from msgspec.structs import replace

from febris.services.ingest.fhir.body import BodyEntry
from febris.services.ingest.fhir.flaws import Unknown
from febris.services.ingest.fhir.reader import EntryReader, distinct
from febris.services.ingest.fhir.references import References, is_patient, names_of
from febris.services.ingest.fhir.resources import Observation
from febris.services.ingest.fhir.result_forms import form_of
from febris.services.ingest.fhir.sent_values import Valued, as_sent
from febris.services.ingest.fhir.stamps import content_digest, version_number
from febris.services.ingest.terminology.terms import Terminology
from febris.services.ingest.terminology.values import UnusableError
from febris.shared.chart.facts import Record
from febris.shared.chart.time import first_given

_LONGEST_BYTES = 8 << 10


class RoutineReader:
    """A RoutineReader makes the records of the routine Observations in one body."""

    def __init__(
        self, terms: Terminology, references: References, received: float, unknown: list[Unknown], *, via_hl7: bool
    ) -> None:
        """Prepare to read one body. A record's unknown codes are added to `unknown`, which the caller must empty."""
        self._reader = EntryReader(terms, references, "", "", "", "Observation", unknown)
        """This serves every entry, since one that has anything set aside is declined."""
        self._received = received
        self._via_hl7 = via_hl7
        self._patient = ""
        """This is the last subject that was found to be a Patient."""

    def record_of(self, entry: BodyEntry, observation: Observation, position: int) -> Record | None:
        """Return the record of an entry's Observation, or None if it is not routine."""
        if entry.flaw or entry.response or (entry.request and "?" in entry.request.url):
            return None
        if observation.contained or observation.has_member or len(entry.json) > _LONGEST_BYTES:
            return None
        reader = self._reader
        reader.key, reader.full_url = reader.references.key_of(entry, observation), entry.full_url
        try:
            record = self._record(entry, observation, position)
        except UnusableError:
            record = None
        if reader.items_set_aside or reader.ambiguous:
            self._reader = replace(reader, flaw="", items_set_aside=[], ambiguous=None)
            return None
        return record

    def _record(self, entry: BodyEntry, observation: Observation, position: int) -> Record | None:
        reader, status = self._reader, observation.status
        if (own_form := form_of(observation, status, observation.note, reader)) is None:
            return None
        if (holder := reader.refer(observation.subject, "Patient")) != self._patient:
            if holder is None or not is_patient(holder):
                return None
            self._patient = holder
        key, meta = reader.key, observation.meta
        number = version_number(meta.version_id, "")
        updated = reader.span(meta.last_updated)[0] if meta.last_updated else None
        issued = reader.span(observation.issued)[0] if observation.issued else None
        time, uncertainty = reader.span(
            observation.effective_date_time or observation.effective_instant or observation.effective_period.start
        )
        encounter = reader.refer(observation.encounter, "Encounter")
        specimen = reader.refer(observation.specimen, "Specimen") if observation.specimen else None
        origins: tuple[str, ...] = ()
        if observation.derived_from or observation.based_on:
            origins = reader.refer_all(observation.derived_from, "Observation")
            origins += reader.refer_all(observation.based_on, "ServiceRequest")

        facts = []
        results: tuple[Valued, ...] = (observation, *observation.component)
        for result in results:
            if (form := own_form if result is observation else form_of(result, status, (), reader)) is None:
                return None
            reader.unknown += form.unknown
            for blank in form.facts:
                sent, low, high = as_sent(result) if form.has_number else blank.sent, blank.low, blank.high
                if form.scale and (given := result.value_quantity) and type(given.value) is float:
                    low, high = form.scale.interval(given.value, given.value, given.comparator)
                fact = replace(
                    blank,
                    source=key,
                    time=time,
                    uncertainty=uncertainty,
                    noted=issued,
                    sent=sent,
                    low=low,
                    high=high,
                    encounter=encounter,
                    specimen=specimen,
                    part_of=origins,
                )
                facts.append(fact)
        return Record(
            key,
            self._patient,
            content_digest(entry.json, number, updated),
            self._received,
            position,
            number,
            updated,
            issued,
            own_form.rank,
            known=first_given(issued, updated, time),
            time=time,
            identifiers=names_of("Observation", observation, reader.terms.site) if observation.identifier else (),
            code=own_form.code,
            facts=distinct(facts),
            via_hl7=self._via_hl7,
            is_issued_on_a_date=issued is not None and ":" not in observation.issued,
        )
