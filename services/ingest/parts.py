"""This module splits a stored input into parts that are each about one patient, so that some can be erased.

What remains of a part is byte for byte what was received, so its records keep their keys and their digests.
"""

import gzip
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from urllib.parse import unquote

import msgspec
from msgspec.structs import replace

from febris.services.ingest import intake
from febris.services.ingest.fhir.body import GZIP_MAGIC, BodyEntry, UnreadableError, unzipped
from febris.services.ingest.fhir.records import EntryOutcome, read_entries
from febris.services.ingest.fhir.references import record_numbers
from febris.services.ingest.hl7 import batches, people
from febris.services.ingest.hl7.message import find, parse
from febris.services.ingest.hl7.reading import read_message
from febris.services.ingest.hl7.restating import Restatement
from febris.services.ingest.terminology.terms import Terminology
from febris.shared.chart.facts import Record, name_for
from febris.shared.runtime.erasures import Erasures
from febris.shared.runtime.messages import encode

_REFERENCE = re.compile(r'\b[A-Z][A-Za-z]{1,60}(?:/[^\s/?#"\\]+|\?identifier=[^&"\\]+)')
_UUID = re.compile(r'urn:uuid:[^"\\]+')
_FIELD = re.compile(r'"(resourceType|id|system|value)"\s*:\s*"([^"\\]*)"')
_BEFORE_A_PATIENT = re.compile(rb"(?<=[\r\n])(?=[ \t]{0,8}PID[^\w\s])")
_NUMBERS_IN_PID = re.compile(rb"PID([^\w\s]).*?\1.*?\1(.*?)(?:\1|[\r\n]|$)")
_EMPTY_BUNDLE = b'{"resourceType":"Bundle"}'

NOTHING = intake.Input(0.0, _EMPTY_BUNDLE)
"""This stands in for an input that is erased whole."""


@dataclass
class PatientPart:
    """This class holds what one entry of a FHIR body gives, or what an HL7 v2 message says of one patient."""

    records: list[Record]
    mentions: set[str] = field(default_factory=set)
    """Where the part gives no record, these are the keys and names that its text refers to."""


def parts_of(received: intake.Input, terms: Terminology) -> list[PatientPart]:
    """Return the parts of an input. Their number and order do not depend on the terminology."""
    try:
        if received.kind == "fhir":
            return _fhir_parts(received, terms)
        if received.kind in ("hl7", "hl7-batch"):
            messages = (head + patient for head, patients in _hl7_messages(received) for patient in patients)
            return [_hl7_part(message, terms, received) for message in messages]
        if received.kind == "records":
            return [PatientPart([record]) for record in intake.read(received, terms).records]
        return [PatientPart(intake.read(received, terms).records)] if received.kind == "dicom" else []
    except UnreadableError:
        with suppress(UnreadableError):
            received = replace(received, body=unzipped(received.body))
        return [PatientPart([], _mentions(received.body + b" " + received.target.encode(), {}))]


def without(received: intake.Input, numbers: Collection[int], terms: Terminology) -> intake.Input:
    """Return the input less the parts with these numbers, which count from 0 in the order of `parts_of`."""
    if received.kind == "records":
        records = intake.read(received, terms).records
        return replace(received, body=encode([each for n, each in enumerate(records) if n not in numbers]))
    rest = _fhir_without(received, numbers, terms) if received.kind == "fhir" else _hl7_without(received, numbers)
    if not rest.body:
        return replace(NOTHING, received=received.received)
    return replace(rest, body=gzip.compress(rest.body, 1)) if received.body.startswith(GZIP_MAGIC) else rest


def surviving(stored: intake.StoredInput, erasures: Erasures, terms: Terminology) -> intake.StoredInput:
    """Return a stored input less what has been erased of it, for a log that cannot be rewritten."""
    erased = erasures.of_input(stored.tag)
    if erased == set():
        return stored
    if erased is None or stored.input is None:
        return stored._replace(holders=(), input=NOTHING)
    return stored._replace(input=without(stored.input, erased, terms))


def _mentions(data: bytes, by_url: dict[str, str]) -> set[str]:
    """Search a text for keys and names. It may be of a type that Febris does not read, or may not be JSON at all."""
    text = data.decode(errors="replace").replace("\\/", "/")
    found = set(map(unquote, _REFERENCE.findall(text)))
    found.update(by_url.get(url) or f"Patient/{url.removeprefix('urn:uuid:')}" for url in _UUID.findall(text))
    fields = _FIELD.findall(text)
    first = dict(reversed(fields))
    if "resourceType" in first and "id" in first:
        found.add(f"{first['resourceType']}/{first['id']}")
    for neighbours in map(dict, pairwise(fields)):
        if neighbours.keys() == {"system", "value"}:
            found.add(name_for("Patient", neighbours["system"], neighbours["value"]))
    return found


def _outcomes(received: intake.Input, terms: Terminology) -> Iterator[tuple[EntryOutcome, list[Record]]]:
    """Yield each entry's outcome, with its record if it gave one, and that of a subject whom it contains."""
    reading = read_entries(intake.body_of(received).entries, terms, received.received)
    by_position, by_key = defaultdict(list), defaultdict(list)
    for record in reading.records:
        by_position[record.position].append(record)
        by_key[record.key].append(record)
    of_entries = {outcome.record for outcome in reading.outcomes}
    for outcome in reading.outcomes:
        if intake.is_placeholder(outcome.entry):
            yield outcome, []
        elif outcome.record is None:
            yield outcome, [record for record in by_key[outcome.key] if record.retracted][:1]
        else:
            own = [record for record in by_position[outcome.record] if outcome.key in ("", record.key)]
            if own and outcome.record - 1 not in of_entries:  # a contained Patient's record comes just before
                holder = own[0].holder
                own += [record for record in by_position[outcome.record - 1] if holder in record.identifiers]
            yield outcome, own


def _fhir_parts(received: intake.Input, terms: Terminology) -> list[PatientPart]:
    outcomes = list(_outcomes(received, terms))
    by_url = {outcome.entry.full_url: records[0].key for outcome, records in outcomes if records}
    parts = []
    for outcome, records in outcomes:
        entry = outcome.entry
        if records or intake.is_placeholder(entry):
            parts.append(PatientPart(records))
        elif entry.problem and not entry.json:  # Its text is not to be had, so any of the body may be in it.
            parts.append(PatientPart([], _mentions(unzipped(received.body), by_url)))
        else:
            addresses = f' "{entry.full_url}" "{entry.request.url if entry.request else ""}"'
            parts.append(PatientPart([], _mentions(bytes(entry.json) + addresses.encode(errors="replace"), by_url)))
    return parts


def _in_bundle(entry: BodyEntry) -> dict[str, object]:
    fields = {
        "fullUrl": entry.full_url,
        "request": entry.request,
        "response": entry.response,
        "resource": msgspec.Raw(entry.json),
    }
    return {name: value for name, value in fields.items() if value}


def _as_line(entry: BodyEntry) -> bytes:
    """Return an entry as a line of NDJSON: the bare resource, or a Bundle if the entry has more than that."""
    if entry.full_url or entry.request or entry.response:
        return _bundle_of([entry])
    return bytes(entry.json)


def _bundle_of(entries: list[BodyEntry]) -> bytes:
    return msgspec.json.encode({"resourceType": "Bundle", "type": "collection", "entry": [*map(_in_bundle, entries)]})


def _fhir_without(received: intake.Input, numbers: Collection[int], terms: Terminology) -> intake.Input:
    """Write FHIR input again without some entries. Nested Bundles are read as one, so they are written as one."""
    stated = [records for _, records in _outcomes(received, terms)]
    as_sent = intake.body_of(received).entries  # Reading cuts an entry that is over the limits.
    rest = b"\n".join(entry.json for number, entry in enumerate(as_sent) if number not in numbers)
    entries = []
    for number, (entry, records) in enumerate(zip(as_sent, stated, strict=True)):
        if number not in numbers:
            entries.append(entry)
        elif records and entry.json and entry.full_url and not entry.full_url.endswith(records[0].key):
            is_referred_to = msgspec.json.encode(entry.full_url) in rest
            if is_referred_to:
                entries.append(intake.placeholder(entry, records[0].key))
    if not as_sent[0].place.startswith("line "):
        return intake.Input(received.received, _bundle_of(entries))
    # A line need not be JSON, so it cannot go into a Bundle.
    lines = map(_as_line, entries)
    return intake.Input(received.received, b"\n".join((_EMPTY_BUNDLE, *lines)), ndjson=True)


def _hl7_messages(received: intake.Input) -> Iterator[tuple[bytes, list[bytes]]]:
    """Yield each message as the segments ahead of its first PID, and then those of each patient."""
    for message in [received.body] if received.kind == "hl7" else batches.messages_in(unzipped(received.body)):
        head, *patients = _BEFORE_A_PATIENT.split(message)
        yield head, patients or [b""]


def _hl7_part(message: bytes, terms: Terminology, received: intake.Input) -> PatientPart:
    """Read a message about one patient. One that gives no record, as a type that is not read does, still has a PID."""
    try:
        if records := read_message(message, terms, received.received).records:
            return PatientPart(records)
        parsed = parse(message)
    except UnreadableError:
        fields = (found[2].decode(errors="replace") for found in _NUMBERS_IN_PID.finditer(message))
        numbers = (number.partition("^")[0] for each in fields for number in each.split("~"))
        return PatientPart([], {name for number in numbers for name in record_numbers(number, terms.site)})
    restated = Restatement(parsed.segments[0], parsed.guessed_encoding)
    people.restate_patient(find(parsed.segments, "PID"), restated, terms.site, "")
    patients = read_entries(restated.entries, terms, received.received).records
    names = (name for patient in patients for name in (patient.key, *patient.identifiers))
    return PatientPart([], {name for name in names if not people.is_only_for_search(name)})


def _hl7_without(received: intake.Input, numbers: Collection[int]) -> intake.Input:
    messages = []
    first = 0
    for head, patients in _hl7_messages(received):
        if kept := [each for number, each in enumerate(patients, first) if number not in numbers]:
            messages.append(head + b"".join(kept))
        first += len(patients)
    return replace(received, body=b"".join(messages))
