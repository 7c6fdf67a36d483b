"""This module turns the entries of a body into records, with an account of what became of each entry."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

import msgspec
from msgspec.structs import replace
from xxhash import xxh3_64_hexdigest

from febris.services.ingest.fhir.body import BodyEntry
from febris.services.ingest.fhir.costs import ENTRY_BYTES, charge
from febris.services.ingest.fhir.decoding import READERS
from febris.services.ingest.fhir.entries import decode_entry, decode_within_limits, resources_by_url
from febris.services.ingest.fhir.flaws import Unknown, flaw_of
from febris.services.ingest.fhir.in_passing import doubts_in_passing
from febris.services.ingest.fhir.links import conditional_address, links_to_a_patient, listed_in, members_and_specimen
from febris.services.ingest.fhir.memory_budget import current_budget
from febris.services.ingest.fhir.reader import EntryReader, ResourceFacts, distinct
from febris.services.ingest.fhir.references import ENTITIES, References, digest, is_patient, names_of
from febris.services.ingest.fhir.resources import Clinical, Head, Observation, Patient, Resource, Response
from febris.services.ingest.fhir.routine import RoutineReader
from febris.services.ingest.fhir.stamps import content_digest, version_number
from febris.services.ingest.fhir.times import with_uncertainties
from febris.services.ingest.terminology.terms import Terminology
from febris.shared.chart.facts import DIRECTORY, UNREADABLE, Fact, Rank, Record, type_of
from febris.shared.chart.selection import NO_PATIENT
from febris.shared.chart.time import first_given
from febris.shared.runtime.messages import FlawedRecord, SetAside, UnknownCode, UnusedInput
from febris.shared.telemetry.logs import describe, logger

_TIMELESS = frozenset({"Patient", "Location", "Medication"})
_NEEDING_A_SUBJECT = frozenset({"Encounter", "Specimen", "ImagingStudy"})
"""With no subject, these cannot take the patient of what they belong with. A scan is fetched for a known patient."""
_MOST_REPORTED = 200
"""No more items or codes than this are reported of one resource, so that its report fits in a message."""
_NEGLIGIBLE_BYTES = 2000
_CHARGED_TOGETHER = 25
"""Routine records are small, so this many may be made before they are charged to the memory budget."""
_NO_RESPONSE = Response()


class EntryStatus(StrEnum):
    """This enum says what became of an entry. An unused one is of a type that no model reads."""

    READ = "read"
    UNUSED = "unused"
    SET_ASIDE = "set-aside"


_READ = EntryStatus.READ


class EntryOutcome(msgspec.Struct, gc=False):
    """An EntryOutcome says what became of one entry, for the reply to its sender."""

    entry: BodyEntry
    fate: EntryStatus
    key: str = ""
    """This is the key of its resource. It is empty where nothing of the entry could be placed with a patient."""
    set_aside: list[SetAside] = []
    record: int | None = None
    """This is the `position` of its record."""
    flawed: FlawedRecord | None = None
    """This names the version and has its unknown codes, if there is anything to report of it."""


@dataclass
class ParsedInput:
    """This class holds all that one input gave: its records, each entry's outcome, and the unknown codes."""

    records: list[Record] = field(default_factory=list)
    outcomes: list[EntryOutcome] = field(default_factory=list)
    unknown: Counter[UnknownCode] = field(default_factory=Counter)

    @cached_property
    def tally(self) -> dict[EntryStatus, int]:
        """Count the entries that were read, unused and set aside."""
        fates = [outcome.fate for outcome in self.outcomes]
        return {fate: fates.count(fate) for fate in (EntryStatus.READ, EntryStatus.UNUSED, EntryStatus.SET_ASIDE)}

    def unused_input(self) -> UnusedInput:
        """Return the set-aside items and the unknown codes, whichever records they are of."""
        items = [item for outcome in self.outcomes for item in outcome.set_aside]
        return UnusedInput(items, list(self.unknown.items()))

    def unused_by_record(self) -> UnusedInput:
        """Return the same for the set-aside topic, where each record's are kept apart so that they can be corrected."""
        items, records = [], []
        for outcome in self.outcomes:
            if not outcome.flawed:
                items += outcome.set_aside
            elif outcome.set_aside:
                records.append(replace(outcome.flawed, set_aside=tuple(outcome.set_aside[:_MOST_REPORTED])))
            else:
                records.append(outcome.flawed)
        return UnusedInput(items, records=records)


class _Contained(NamedTuple):
    """A _Contained is a decoded resource from the `contained` list of another."""

    type: str
    resource: Resource
    flaw: str


def _refused(entry: BodyEntry, cause: str) -> EntryOutcome:
    return EntryOutcome(entry, EntryStatus.SET_ASIDE, set_aside=[SetAside(entry.place, cause)])


def _known_at(resource_type: str, stated: ResourceFacts, updated: float | None) -> float | None:
    """Return the time from which a resource counts, or None if it always does."""
    if resource_type in _TIMELESS:
        return None
    if resource_type == "Encounter":
        return stated.time
    return first_given(stated.issued, updated, stated.time, stated.began)


def _as_unusable(facts: list[Fact], flaw: str) -> list[Fact]:
    """Give each fact the flaw as its problem. One that has lost its codes may have been anything."""
    marked = []
    for fact in facts:
        concept = fact.concept or (None if fact.codes else UNREADABLE)
        marked.append(replace(fact, concept=concept, problem=fact.problem or flaw))
    return marked


def _add_contained(stated: ResourceFacts, contained: list[_Contained], reader: EntryReader) -> None:
    """Add the facts of contained resources to their container's. A retracted specimen takes its results with it."""
    retracted = set()
    for inner in contained:
        reader.source = f"{reader.key}#{inner.resource.id}"
        reader.type = inner.type
        reader.flaw = ""
        if inner.flaw:
            reader.mark_unusable(inner.flaw)
        within = READERS[inner.type](inner.resource, reader)
        stated.culture = stated.culture or within.culture
        if within.rank is Rank.RETRACTED:
            retracted.add(reader.source)
        elif reader.flaw:
            stated.facts += _as_unusable(within.facts, reader.flaw)
        else:
            stated.facts += within.facts
    stated.facts = [fact for fact in stated.facts if fact.specimen not in retracted]


class _BodyReader:
    """A _BodyReader reads the entries of one body in order, and gathers what they give in `reading`."""

    def __init__(self, terms: Terminology, references: References, received: float, *, via_hl7: bool) -> None:
        self.reading = ParsedInput()
        self._terms = terms
        self._references = references
        self._received = received
        self._via_hl7 = via_hl7
        self._unknown: list[Unknown] = []
        """These are the unknown things of the entry that is being read."""
        self._routine = RoutineReader(terms, references, received, self._unknown, via_hl7=via_hl7)
        self._undated_deletes: dict[str, Record] = {}
        """These deletes have no version or time, so that only their place in this body dates them."""
        self._unlinked: list[tuple[EntryOutcome, Record]] = []
        """These resources name neither a patient nor anything that could lead to one."""

    def read_if_routine(self, entry: BodyEntry) -> bool:
        """Read a decoded entry into `reading` if it is a routine Observation, and say whether it was."""
        if type(entry.resource) is not Observation or self._undated_deletes:
            return False
        records = self.reading.records
        try:
            record = self._routine.record_of(entry, entry.resource, len(records))
        except Exception:  # `read` meets the same fault, and deals with it
            record = None
        if record is None:
            self._unknown.clear()
            return False
        outcome = EntryOutcome(entry, _READ, record.key, [], record.position)
        if self._unknown:
            record = self._with_flaw(record, outcome, self._unknown)
            self._count_unknown()
        records.append(record)
        self.reading.outcomes.append(outcome)
        entry.resource = None  # frees its memory
        return True

    def read(self, entry: BodyEntry) -> EntryOutcome:
        """Read any decoded entry into `reading`. A fault in Febris sets only this entry aside."""
        if entry.resource is None:
            outcome = self._read_without_resource(entry)
        else:
            try:
                outcome = self._read_resource(entry, entry.resource, entry.flaw)
            except MemoryError:
                raise
            except Exception as error:
                logger.error("reading a resource failed", type=entry.type, **describe(error))
                outcome = _refused(entry, "Febris failed on this resource. It is stored, and can be replayed.")
            if outcome.key in self._undated_deletes:  # it was deleted, and then created again
                self.reading.records.remove(self._undated_deletes.pop(outcome.key))
            entry.resource = None  # frees its memory
        self.reading.outcomes.append(outcome)
        if outcome.set_aside and not outcome.flawed and entry.json:
            key, mark = f"unread/{xxh3_64_hexdigest(entry.json)}", flaw_of(outcome.set_aside, ()).mark
            outcome.flawed = FlawedRecord(key, DIRECTORY, mark, self._received)
        if self._unknown:
            self._count_unknown()
        return outcome

    def _count_unknown(self) -> None:
        self.reading.unknown.update([code for each in self._unknown for code in each.codes])
        self._unknown.clear()

    def _with_flaw(self, record: Record, outcome: EntryOutcome, unknown: Sequence[Unknown]) -> Record:
        """Return a record with its Flaw, and note in its outcome what is to be reported."""
        flaw = flaw_of(outcome.set_aside, unknown)
        codes = tuple(dict.fromkeys(code for each in unknown for code in each.codes))[:_MOST_REPORTED]
        mark = 0 if record.retracted else flaw.mark
        outcome.flawed = FlawedRecord(record.key, record.holder, mark, self._received, unknown=codes)
        return replace(record, flaw=flaw)

    def set_aside_unlinked(self) -> None:
        """Report the resources that have no subject and no link to a patient, unless a report in this body lists them.

        Their facts stay usable, because a report that comes in another body can still say whose they are.
        """
        if not self._unlinked:
            return
        listed = {member for record in self.reading.records for member in record.lists}
        flawed = {}
        for outcome, record in self._unlinked:
            if listed.isdisjoint((record.key, *record.identifiers)):
                outcome.fate = EntryStatus.SET_ASIDE
                outcome.key = ""
                outcome.set_aside = [*outcome.set_aside, SetAside(record.key[:600], NO_PATIENT)]
                if not outcome.flawed:
                    flawed[id(record)] = self._with_flaw(record, outcome, ())
        self.reading.records = [flawed.get(id(record), record) for record in self.reading.records]

    def _reader_for(self, key: str, resource_type: str, full_url: str) -> EntryReader:
        return EntryReader(
            self._terms, self._references, full_url, key, source=key, type=resource_type, unknown=self._unknown
        )

    def _read_without_resource(self, entry: BodyEntry) -> EntryOutcome:
        if entry.problem:
            return _refused(entry, entry.problem)
        if entry.request and entry.method == "DELETE":
            return self._read_delete(entry, entry.request.url)
        if not entry.json and entry.method in ("POST", "PUT"):
            return _refused(entry, "An entry has no resource. Send it whole, or in a Subscription's notification.")
        return EntryOutcome(entry, EntryStatus.UNUSED)

    def _read_delete(self, entry: BodyEntry, address: str) -> EntryOutcome:
        """Add a retracted version of the resource at `address`. A delete names no patient."""
        key = self._references.target(address, "", entry.full_url)
        if key is None:
            return _refused(entry, "A delete names neither an id nor an identifier.")
        if type_of(key) not in READERS:
            return EntryOutcome(entry, EntryStatus.UNUSED, key)
        response = entry.response or _NO_RESPONSE
        reader = self._reader_for(key, type_of(key), full_url="")
        number = version_number("", response.etag)
        updated = reader.time(response.last_modified)
        record = Record(
            key=key,
            holder=DIRECTORY,
            digest=digest(f"deleted {number} {updated}".encode()),
            received=self._received,
            position=len(self.reading.records),
            number=number,
            updated=updated,
            rank=Rank.RETRACTED,
            known=updated,
        )
        if reader.ambiguous:
            record = with_uncertainties(record, reader.ambiguous)
        self.reading.records.append(record)
        if number is None and updated is None:
            self._undated_deletes[key] = record
        return EntryOutcome(entry, EntryStatus.READ, key)

    def _read_resource(self, entry: BodyEntry, resource: Resource, flaw: str) -> EntryOutcome:
        """Add the record of one resource: find what it states, whose it is, and which version it is."""
        key = self._references.key_of(entry, resource)
        reader = self._reader_for(key, entry.type, entry.full_url)
        contained = self._decode_contained(entry, resource, reader) if resource.contained else []
        if flaw:
            reader.mark_unusable(flaw)
        response = entry.response or _NO_RESPONSE
        number = version_number(resource.meta.version_id, response.etag)
        stamp = resource.meta.last_updated or response.last_modified
        updated = reader.time(stamp) if stamp else None

        stated = READERS[entry.type](resource, reader)
        stated.facts += doubts_in_passing(resource, stated, reader)
        holder, belongs_with = self._holder(entry.type, resource, stated, reader)
        is_placed = holder != DIRECTORY or bool(belongs_with) or not reader.flaw
        if reader.flaw:
            stated.facts = _as_unusable(stated.facts, reader.flaw)
        if contained:
            _add_contained(stated, contained, reader)

        record = self._record(entry, resource, stated, key, holder, number, updated)
        if belongs_with is not None or entry.request or self._via_hl7 or listed_in(resource):
            record = self._with_links(record, entry, resource, reader, belongs_with)
        if reader.ambiguous:
            record = with_uncertainties(record, reader.ambiguous)

        fate = EntryStatus.SET_ASIDE if reader.items_set_aside else EntryStatus.READ
        outcome = EntryOutcome(entry, fate, key if is_placed else "", reader.items_set_aside, record.position)
        if reader.items_set_aside or self._unknown:
            record = self._with_flaw(record, outcome, self._unknown)
        self.reading.records.append(record)
        if belongs_with == () and stated.rank is not Rank.RETRACTED:
            self._unlinked.append((outcome, record))
        return outcome

    def _record(
        self,
        entry: BodyEntry,
        resource: Resource,
        stated: ResourceFacts,
        key: str,
        holder: str,
        number: int | None,
        updated: float | None,
    ) -> Record:
        return Record(
            key=key,
            holder=holder,
            digest=content_digest(entry.json, number, updated),
            received=self._received,
            position=len(self.reading.records),
            number=number,
            updated=updated,
            issued=stated.issued,
            rank=stated.rank,
            known=_known_at(entry.type, stated, updated),
            time=stated.time,
            end=stated.end,
            culture=stated.culture,
            identifiers=names_of(entry.type, resource, self._terms.site) if resource.identifier else (),
            code="" if entry.type in ENTITIES else stated.code,
            replaced_by=stated.replaced_by,
            replaces=stated.replaces,
            facts=distinct(stated.facts),
            private_numbers=stated.private_numbers,
            person_name=stated.person_name,
            is_issued_on_a_date=stated.issued is not None and ":" not in getattr(resource, "issued", ":"),
        )

    def _with_links(
        self,
        record: Record,
        entry: BodyEntry,
        resource: Resource,
        reader: EntryReader,
        belongs_with: tuple[str, ...] | None,
    ) -> Record:
        """Add the fields that tie a record to others. A plain result has no use for them."""
        lists, specimen = members_and_specimen(resource, reader)
        put_to = conditional_address(entry, self._references)
        identifiers = record.identifiers
        if put_to and put_to not in identifiers:
            identifiers += (put_to,)
        return replace(
            record,
            identifiers=identifiers,
            via_hl7=self._via_hl7,
            lists=lists,
            specimen=specimen,
            belongs_with=belongs_with,
            put_to=put_to,
        )

    def _holder(
        self, resource_type: str, resource: Resource, stated: ResourceFacts, reader: EntryReader
    ) -> tuple[str, tuple[str, ...] | None]:
        """Return the `holder` and the `belongs_with` of a resource's record.

        A version that names no patient is kept in any case: it replaces an earlier one that did.
        """
        if not isinstance(resource, Clinical):
            holder = reader.key if resource_type == "Patient" else DIRECTORY
            return holder, None
        subject = reader.refer(resource.subject, "Patient")
        if subject is None:
            if resource_type not in _NEEDING_A_SUBJECT:
                return DIRECTORY, links_to_a_patient(resource, reader)
        elif is_patient(subject):
            return subject, None
        if stated.rank is not Rank.RETRACTED and (subject is not None or resource_type != "Specimen"):
            cause = NO_PATIENT if subject is None else "The resource has a subject that is not a known form of Patient."
            reader.mark_unusable(cause, resource.subject.reference if resource.subject else "")
        return DIRECTORY, None

    def _decode_contained(self, entry: BodyEntry, resource: Resource, reader: EntryReader) -> list[_Contained]:
        """Return the contained resources that Febris reads. A Patient among them gets a record of its own instead."""
        found = []
        for json in resource.contained:
            try:
                resource_type = msgspec.json.decode(json, type=Head).resource_type
                if resource_type not in READERS:
                    continue
                inner, flaw, inner_json = decode_within_limits(resource_type, json)
            except ValueError:
                reader.mark_unusable("A contained resource is malformed.")
                continue
            if not isinstance(inner, Patient):
                found.append(_Contained(resource_type, inner, flaw))
            elif names := names_of("Patient", inner, self._terms.site):
                reader.contained[f"#{inner.id}"] = names[0]
                own_entry = BodyEntry(entry.place, entry.index, "Patient", inner_json)
                self._read_resource(own_entry, replace(inner, id="", contained=()), flaw)
        return found


def read_entries(
    entries: list[BodyEntry], terms: Terminology, received: float, *, via_hl7: bool = False
) -> ParsedInput:
    """Read the entries of a body that arrived at `received`. Raise OverBudgetError if a memory budget runs out."""
    is_negligible = len(entries) == 1 and len(entries[0].json) < _NEGLIGIBLE_BYTES  # as most of a feed is
    budget = None if is_negligible else current_budget()
    if budget:
        budget.spend(len(entries) * ENTRY_BYTES)
    reader = _BodyReader(terms, References(terms.site, resources_by_url(entries)), received, via_hl7=via_hl7)
    reading = reader.reading
    charged_records = charged_codes = 0
    for entry in entries:
        decode_entry(entry)
        set_aside = 0
        if not reader.read_if_routine(entry):
            set_aside = len(reader.read(entry).set_aside)
        elif len(reading.records) - charged_records < _CHARGED_TOGETHER and entry is not entries[-1]:
            continue
        if budget:
            charge(budget, reading.records[charged_records:], set_aside + len(reading.unknown) - charged_codes)
        charged_records, charged_codes = len(reading.records), len(reading.unknown)
    reader.set_aside_unlinked()
    return reading
