"""From input as it was received to the messages that store it and its facts."""

from collections import defaultdict
from collections.abc import Iterable

import msgspec

from services.ingest.fhir.body import Body, Entry, UnreadableError, read_body
from services.ingest.fhir.records import Reading, read_entries
from services.ingest.fhir.resources import Request
from services.ingest.terminology.terms import Terminology
from shared.chart.facts import Record
from shared.runtime.messages import Arrival, encode, event
from shared.storage.ports import Message, Topic

_RECORDS_PER_MESSAGE = 500


class Input(msgspec.Struct, frozen=True, omit_defaults=True):
    """A request as it was received. Part of the stored format."""

    received: float
    body: bytes = b""
    ndjson: bool = False
    method: str = "POST"
    target: str = ""
    """The address below `/fhir`, where it names a resource or a type."""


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
    return read_entries(body_of(received).entries, terms, received.received)


def arrivals(records: Iterable[Record], *, replayed: bool = False) -> list[Message]:
    by_holder = defaultdict(list)
    for record in records:
        by_holder[record.holder].append(record)
    return [
        event(holder, Arrival(held[start : start + _RECORDS_PER_MESSAGE], replayed))
        for holder, held in by_holder.items()
        for start in range(0, len(held), _RECORDS_PER_MESSAGE)
    ]


def leftovers(reading: Reading) -> list[Message]:
    found = reading.leftovers()
    return [found.message()] if found.set_aside or found.unknown else []


def messages(received: Input, reading: Reading) -> list[Message]:
    return [Message(Topic.INPUT, "", encode(received)), *arrivals(reading.records), *leftovers(reading)]
