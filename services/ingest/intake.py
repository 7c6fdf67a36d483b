"""From input as it was received to the messages that store it and its facts."""

import random
from collections import defaultdict
from collections.abc import Iterator
from typing import Literal

import msgspec
from msgspec.structs import replace

from services.ingest.dicom import Header, read_header
from services.ingest.fhir.body import Body, Entry, UnreadableError, read_body
from services.ingest.fhir.records import Fate, Reading, read_entries
from services.ingest.fhir.resources import Request
from services.ingest.hl7.batches import read_batch
from services.ingest.hl7.reading import read_message
from services.ingest.terminology.terms import Terminology
from shared.chart.facts import Fact, Record
from shared.dicom.requests import scan_requests
from shared.runtime.messages import Arrival, encode, event
from shared.storage.ports import MAX_MESSAGE_BYTES, Log, Message, Topic, scan

_RECORDS_PER_MESSAGE = 500


class Input(msgspec.Struct, frozen=True, omit_defaults=True):
    """A request as it was received. Part of the stored format."""

    received: float
    body: bytes = b""
    ndjson: bool = False
    method: str = "POST"
    target: str = ""
    """The address below `/fhir`, where it names a resource or a type."""
    piece: tuple[int, int] = (0, 1)
    """Which piece of the body this holds, and of how many."""
    kind: Literal["fhir", "dicom", "hl7", "hl7-batch"] = "fhir"
    """Of a DICOM file, the body is only its Header."""


def body_of(received: Input) -> Body:
    """Raises UnreadableError."""
    request = Request(received.method, received.target)
    if received.method == "DELETE":
        return Body([Entry("the request", 0, request=request)])
    body = read_body(received.body, ndjson=received.ndjson)
    if received.method == "PUT" and body.bundle_type is None:
        if len(body.entries) != 1:
            raise UnreadableError("A PUT takes one resource.")
        body.entries[0].request = request
    return body


def read(received: Input, terms: Terminology) -> Reading:
    if received.kind == "dicom":
        return read_header(msgspec.json.decode(received.body, type=Header), terms, received.received)
    if received.kind != "fhir":
        return (read_message if received.kind == "hl7" else read_batch)(received.body, terms, received.received)
    return read_entries(body_of(received).entries, terms, received.received)


def _shrunk(record: Record) -> Record:
    """Of a record too large for one message, what says which version it is, and that its facts are unusable."""
    problem = "The resource states too much to be stored as facts."
    facts = (Fact(record.key, f.kind, f.concept, f.time, problem=problem) for f in record.facts if f.concept)
    links = {name: getattr(record, name)[:50] for name in ("identifiers", "replaced_by", "replaces", "lists")}
    if record.belongs_with:
        links["belongs_with"] = record.belongs_with[:50]
    return replace(record, facts=tuple(dict.fromkeys(facts))[:100], code=record.code[:500], **links)


def _packed(holder: str, records: list[Record], replayed: bool) -> list[Message]:
    if len(records) <= _RECORDS_PER_MESSAGE:
        message = event(holder, Arrival(records, replayed))
        if len(message.value) <= MAX_MESSAGE_BYTES:
            return [message]
    if len(records) == 1:
        return [event(holder, Arrival([_shrunk(records[0])], replayed))]
    half = len(records) // 2
    return _packed(holder, records[:half], replayed) + _packed(holder, records[half:], replayed)


def arrivals(records: list[Record], *, replayed: bool = False) -> list[Message]:
    by_holder = defaultdict(list)
    for record in records:
        by_holder[record.holder].append(record)
    packed = [message for holder, held in by_holder.items() for message in _packed(holder, held, replayed)]
    return packed + scan_requests(records)


def _stored(received: Input) -> list[Message]:
    """A random key spreads input over the partitions, and keeps the pieces of a long body together."""
    key, body, size = f"{random.getrandbits(64):x}", received.body, MAX_MESSAGE_BYTES
    if len(body) <= size:
        return [Message(Topic.INPUT, key, encode(received))]
    starts = range(0, len(body), size)
    pieces = (replace(received, body=body[n : n + size], piece=(n // size, len(starts))) for n in starts)
    return [Message(Topic.INPUT, key, encode(piece)) for piece in pieces]


def stored_inputs(log: Log) -> Iterator[Input | None]:
    """None for one that cannot be decoded. One with a piece missing was never acknowledged, and is left out."""
    begun: dict[str, dict[int, bytes]] = defaultdict(dict)
    for entry in scan(log, Topic.INPUT):
        try:
            received = msgspec.msgpack.decode(entry.value, type=Input)
        except msgspec.DecodeError:
            yield None
            continue
        number, count = received.piece
        begun[entry.key][number] = received.body
        if len(begun[entry.key]) == count:
            yield replace(received, body=b"".join(body for _, body in sorted(begun.pop(entry.key).items())))


def messages(received: Input, reading: Reading) -> list[Message]:
    left = reading.leftovers().messages() if reading.unknown or reading.tally[Fate.SET_ASIDE] else ()
    return [*_stored(received), *arrivals(reading.records), *left]
