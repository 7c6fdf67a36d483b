"""Turning the entries of a body into records, with an account of what became of each."""

import re
from collections import Counter
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property, lru_cache

import msgspec
from msgspec.structs import replace
from xxhash import xxh3_64_hexdigest

from services.ingest.fhir.body import Entry
from services.ingest.fhir.decoding import READERS, decode
from services.ingest.fhir.reader import Reader, Stated
from services.ingest.fhir.references import ENTITIES, ID, References, digest, names_of
from services.ingest.fhir.resources import Clinical, Head, Patient, Resource, Response
from services.ingest.terminology.terms import Terminology
from shared.chart.facts import DIRECTORY, UNREADABLE, Fact, Rank, Record, type_of
from shared.chart.time import first_given
from shared.runtime.messages import Leftovers, SetAside, UnknownCode
from shared.telemetry.logs import describe, logger

_TIMELESS = frozenset({"Patient", "Location", "Medication"})
_is_id = re.compile(ID).fullmatch
_NO_RESPONSE = Response()


class Fate(StrEnum):
    READ = "read"
    UNUSED = "unused"  # of a type that no model reads
    SET_ASIDE = "set-aside"


_FATES, _READ = tuple(Fate), Fate.READ


class Outcome(msgspec.Struct, gc=False):
    entry: Entry
    fate: Fate
    key: str = ""
    """Empty where nothing of the entry could be placed with a patient."""
    set_aside: list[SetAside] = []
    record: int | None = None
    """The position of its record."""


@dataclass
class Reading:
    records: list[Record] = field(default_factory=list)
    outcomes: list[Outcome] = field(default_factory=list)
    unknown: Counter[UnknownCode] = field(default_factory=Counter)

    @cached_property
    def tally(self) -> dict[Fate, int]:
        fates = [outcome.fate for outcome in self.outcomes]
        return {fate: fates.count(fate) for fate in _FATES}

    def leftovers(self) -> Leftovers:
        flawed = self.outcomes if self.tally[Fate.SET_ASIDE] else ()
        return Leftovers([item for outcome in flawed for item in outcome.set_aside], list(self.unknown.items()))


def _refused(entry: Entry, cause: str) -> Outcome:
    return Outcome(entry, Fate.SET_ASIDE, set_aside=[SetAside(entry.place, cause)])


@lru_cache(maxsize=1024)
def _version(version_id: str | int, etag: str) -> int | None:
    text = str(version_id) or etag.removeprefix("W/").strip('"')
    return int(text) if text.isascii() and text.isdigit() and len(text) < 19 else None


def _is_patient(reference: str) -> bool:
    return "#" not in reference and type_of(reference) == "Patient"


class _Entries:
    def __init__(self, terms: Terminology, references: References, received: float) -> None:
        self.terms, self.references, self.received = terms, references, received
        self.reading = Reading()
        self.unknown: list[UnknownCode] = []
        self._patients: dict[str, str] = {}
        """Subjects that have been seen to be a patient's key as they stand."""
        self.deleted: dict[str, Record] = {}
        """Deletes with no version or time, which only their place in this body dates."""

    def delete(self, entry: Entry, address: str) -> Outcome:
        key = self.references.target(address, "", entry.full_url)
        if key is None:
            return _refused(entry, "A delete names neither an id nor an identifier.")
        if type_of(key) not in READERS:
            return Outcome(entry, Fate.UNUSED, key)
        response = entry.response or _NO_RESPONSE
        reader = Reader(self.terms, self.references, "", key, key, type_of(key), self.unknown)
        number, updated = _version("", response.etag), reader.time(response.last_modified)
        content = digest(f"deleted {number} {updated}".encode())
        position = len(self.reading.records)
        record = Record(
            key, DIRECTORY, content, self.received, position, number, updated, rank=Rank.RETRACTED, known=updated
        )
        self.reading.records.append(record)
        if number is None and updated is None:
            self.deleted[key] = record
        return Outcome(entry, Fate.READ, key)

    def resource(self, entry: Entry, resource: Resource, flaw: str) -> Outcome:
        key = self.references.key_of(entry, resource)
        reader = Reader(self.terms, self.references, entry.full_url, key, key, entry.type, self.unknown)
        contained = self._contained(entry, resource, reader) if resource.contained else []
        if flaw:
            reader.spoil(flaw)
        response = entry.response or _NO_RESPONSE
        stamp = resource.meta.last_updated or response.last_modified
        updated = reader.span(stamp)[0] if stamp else None
        stated = READERS[entry.type](resource, reader)
        subject = getattr(resource, "subject", None)
        holder = (subject and self._patients.get(subject.reference)) or self._holder(
            entry.type, resource, stated, reader
        )
        placed = holder != DIRECTORY or not reader.flaw
        facts = self._marked(stated.facts, reader) if reader.flaw else stated.facts
        for resource_type, inner, inner_flaw in contained:
            reader.source, reader.type, reader.flaw = f"{key}#{inner.id}", resource_type, ""
            if inner_flaw:
                reader.spoil(inner_flaw)
            within = READERS[resource_type](inner, reader)
            stated.culture |= within.culture
            facts += [] if within.rank is Rank.RETRACTED else self._marked(within.facts, reader)
        known = (
            stated.time if entry.type == "Encounter" else first_given(stated.issued, updated, stated.time, stated.began)
        )
        records, number = self.reading.records, _version(resource.meta.version_id, response.etag)
        # Where nothing else orders versions, a resend must be known for one however it is laid out.
        content = entry.json if number or updated else bytes(entry.json).translate(None, b" \t\r\n")
        records.append(
            Record(
                key,
                holder,
                xxh3_64_hexdigest(content),
                self.received,
                len(records),
                number,
                updated,
                stated.issued,
                stated.rank,
                None if entry.type in _TIMELESS else known,
                stated.time,
                stated.end,
                stated.culture,
                names_of(entry.type, resource, self.terms.site) if resource.identifier else (),
                "" if entry.type in ENTITIES else stated.code,
                stated.replaced_by,
                stated.replaces,
                tuple(facts),
            )
        )
        fate = Fate.SET_ASIDE if reader.set_aside else _READ
        return Outcome(entry, fate, key if placed else "", reader.set_aside, len(records) - 1)

    @staticmethod
    def _marked(facts: list[Fact], reader: Reader) -> list[Fact]:
        """A flawed fact that has lost its codes may have been anything."""
        if not reader.flaw:
            return facts
        concepts = (fact.concept or (None if fact.codes else UNREADABLE) for fact in facts)
        return [replace(f, concept=c, problem=f.problem or reader.flaw) for f, c in zip(facts, concepts, strict=True)]

    def _holder(self, resource_type: str, resource: Resource, stated: Stated, reader: Reader) -> str:
        """A version that names no patient is kept too: it replaces an earlier one that did."""
        if not isinstance(resource, Clinical):
            return reader.key if resource_type == "Patient" else DIRECTORY
        subject = reader.refer(resource.subject, "Patient")
        if subject is not None and _is_patient(subject):
            if subject in self.references.plain:
                self._patients[subject] = subject
            return subject
        if stated.rank is not Rank.RETRACTED and (subject is not None or resource_type != "Specimen"):
            named = "names no patient" if subject is None else "has a subject that is not a known form of Patient"
            reader.spoil(f"The resource {named}.", resource.subject.reference if resource.subject else "")
        return DIRECTORY

    def _contained(self, entry: Entry, resource: Resource, reader: Reader) -> list[tuple[str, Resource, str]]:
        found = []
        for json in resource.contained:
            try:
                resource_type = msgspec.json.decode(json, type=Head).resource_type
                if resource_type not in READERS:
                    continue
                inner, flaw = decode(resource_type, json)
            except ValueError:
                reader.spoil("A contained resource is malformed.")
                continue
            if not isinstance(inner, Patient):
                found.append((resource_type, inner, flaw))
            elif names := names_of("Patient", inner, self.terms.site):
                reader.contained[f"#{inner.id}"] = names[0]
                self.resource(
                    Entry(entry.place, entry.index, "Patient", json), replace(inner, id="", contained=()), flaw
                )
        return found


def _method(entry: Entry) -> str:
    return entry.request.method.upper() if entry.request else ""


def _without_resource(entry: Entry, entries: _Entries) -> Outcome:
    if entry.problem:
        return _refused(entry, entry.problem)
    if entry.request and _method(entry) == "DELETE":
        return entries.delete(entry, entry.request.url)
    if not entry.json and _method(entry) in ("POST", "PUT"):
        return _refused(entry, "An entry has no resource. Send it whole, or in a Subscription's notification.")
    return Outcome(entry, Fate.UNUSED)


def _decode(entry: Entry) -> None:
    """Leaves it with a resource only if that is to be read."""
    if entry.request and (method := _method(entry)) in ("PATCH", "DELETE"):
        entry.resource = None
        if method == "PATCH":
            entry.problem = entry.problem or "PATCH is not supported. Send the whole resource."
    elif entry.resource is None and entry.json and entry.type in READERS and not entry.problem:
        try:
            entry.resource, entry.flaw = decode(entry.type, entry.json)
        except UnicodeDecodeError:
            entry.problem = "The resource is not UTF-8 text."
        except msgspec.DecodeError as error:
            entry.problem = f"The resource is malformed: {error}."
    if entry.resource and entry.resource.id and not _is_id(entry.resource.id):
        entry.resource, entry.problem = None, "An id holds a space, /, ? or #, or is over 512 characters long."


def read_entries(entries: list[Entry], terms: Terminology, received: float) -> Reading:
    for entry in entries:
        _decode(entry)
    references = References(terms.site, {e.full_url: (e, e.resource) for e in entries if e.full_url and e.resource})
    reader = _Entries(terms, references, received)
    outcomes = reader.reading.outcomes
    for entry in entries:
        if entry.resource is None:
            outcomes.append(_without_resource(entry, reader))
            continue
        try:
            outcome = reader.resource(entry, entry.resource, entry.flaw)
        except Exception as error:
            logger.error("reading a resource failed", type=entry.type, **describe(error))
            outcome = _refused(entry, "Febris failed on this resource. It is stored, and can be replayed.")
        if reader.deleted and (undone := reader.deleted.pop(outcome.key, None)):  # deleted, then created again
            reader.reading.records.remove(undone)
        outcomes.append(outcome)
    if reader.unknown:
        reader.reading.unknown.update(reader.unknown)
    return reader.reading
