"""This module words what a sender is told once its input is stored, and the CapabilityStatement."""

import uuid
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import islice
from urllib.parse import quote

import msgspec
from starlette.responses import Response

from febris.services.ingest.fhir.body import Body
from febris.services.ingest.fhir.decoding import READERS
from febris.services.ingest.fhir.records import EntryOutcome, EntryStatus, ParsedInput
from febris.shared.chart.time import iso
from febris.shared.web.outcomes import Json, fhir_response, issue, outcome
from febris.shared.web.search import CONFORMANCE_TYPES, SEARCH_PARAMETERS, SERVED_TYPES

TALLY_HEADER = "Febris-Entries"

_MOST_ISSUES = 100


def _tally_header(tally: Mapping[EntryStatus, int]) -> dict[str, str]:
    return {TALLY_HEADER: ", ".join([f"{fate}={count}" for fate, count in tally.items()])}


def _set_aside(outcomes: Sequence[EntryOutcome], severity: str = "warning") -> list[Json]:
    items = islice((item for each in outcomes for item in each.set_aside), _MOST_ISSUES)
    advice = "It was set aside; `febris unmapped` lists such input, and `febris replay` reads it again."
    return [issue(severity, "processing", f"{item.place}: {item.cause} {advice}") for item in items]


def _summary(tally: Mapping[EntryStatus, int], outcomes: Sequence[EntryOutcome]) -> Json:
    """Return an OperationOutcome with the counts, and a warning for each of the first items that were set aside."""
    read, unused, set_aside = tally[EntryStatus.READ], tally[EntryStatus.UNUSED], tally[EntryStatus.SET_ASIDE]
    counts = f"{read} read, {unused} of types not used, {set_aside} set aside"
    return outcome([issue("information", "informational", f"Stored: {counts}."), *_set_aside(outcomes)])


def _entry_response(outcomes: Sequence[EntryOutcome], bundle_type: str) -> Json:
    """Return the `response` for one entry of a batch or transaction. A nested Bundle has several outcomes."""
    if flawed := [each for each in outcomes if each.fate is EntryStatus.SET_ASIDE]:
        # A transaction's response may hold no failure, and the entry is stored and can be replayed.
        failed = bundle_type == "batch" and not any(each.key for each in flawed)
        problems = outcome(_set_aside(flawed, "error" if failed else "warning"))
        return {"status": "400 Bad Request" if failed else "202 Accepted", "outcome": problems}
    if len(outcomes) != 1 or outcomes[0].fate is EntryStatus.UNUSED:
        return {"status": "202 Accepted"}
    method = outcomes[0].entry.method if outcomes[0].entry.request else "POST"
    if method == "DELETE":
        return {"status": "204 No Content"}
    return {"status": "201 Created" if method == "POST" else "200 OK", "location": outcomes[0].key}


def _message_response(body: Body, reading: ParsedInput, base: str, now: float) -> Json:
    """Return the message Bundle that acknowledges a FHIR message."""
    sent = msgspec.json.decode(body.entries[0].json)
    request_id = sent.get("id") or body.entries[0].full_url.rpartition(":")[2] or "unknown"
    event = {name: sent[name] for name in ("eventCoding", "eventUri") if name in sent}
    header_id, details_id = str(uuid.uuid4()), str(uuid.uuid4())
    header = {
        "resourceType": "MessageHeader",
        "id": header_id,
        **(event or {"eventUri": "urn:febris:acknowledgement"}),
        "source": {"endpoint": base},
        "response": {"identifier": request_id, "code": "ok", "details": {"reference": f"urn:uuid:{details_id}"}},
    }
    entries = [
        {"fullUrl": f"urn:uuid:{header_id}", "resource": header},
        {"fullUrl": f"urn:uuid:{details_id}", "resource": _summary(reading.tally, reading.outcomes)},
    ]
    return {
        "resourceType": "Bundle",
        "id": str(uuid.uuid4()),
        "type": "message",
        "timestamp": iso(now),
        "entry": entries,
    }


def is_message(body: Body) -> bool:
    """Say whether a body is a FHIR message: a Bundle of that type whose first entry is a MessageHeader."""
    return body.bundle_type == "message" and bool(body.entries) and body.entries[0].type == "MessageHeader"


@lru_cache(maxsize=1024)
def _reply_with_only_counts(read: int, unused: int) -> Response:
    """Return the reply to a body of which nothing was set aside. Most of a feed gets the very same one."""
    tally = {EntryStatus.READ: read, EntryStatus.UNUSED: unused, EntryStatus.SET_ASIDE: 0}
    return fhir_response(_summary(tally, ()), headers=_tally_header(tally))


def summarised(reading: ParsedInput) -> Response:
    """Return the reply that counts a body's entries, and names only those that were set aside."""
    if reading.tally[EntryStatus.SET_ASIDE]:
        return fhir_response(_summary(reading.tally, reading.outcomes), headers=_tally_header(reading.tally))
    return _reply_with_only_counts(reading.tally[EntryStatus.READ], reading.tally[EntryStatus.UNUSED])


def to_bundle(body: Body, reading: ParsedInput, base: str, now: float) -> Response:
    """Return the reply to a body: a response Bundle for a message, batch or transaction, and otherwise the counts.

    A notification is answered as a transaction, since HAPI sends it as one and counts any other reply as a failure.
    """
    if is_message(body):
        return fhir_response(_message_response(body, reading, base, now), headers=_tally_header(reading.tally))
    bundle_type = "transaction" if body.is_notification else body.bundle_type
    if bundle_type not in ("batch", "transaction"):
        return summarised(reading)
    by_index: dict[int, list[EntryOutcome]] = defaultdict(list)
    for each in reading.outcomes:
        by_index[each.entry.index].append(each)
    responses = ({"response": _entry_response(by_index.pop(index, ()), bundle_type)} for index in range(body.size))
    entries = [msgspec.Raw(msgspec.json.encode(each)) for each in responses]  # far smaller than their dictionaries
    reply: Json = {"resourceType": "Bundle", "type": f"{bundle_type}-response"}
    if entries:
        reply["entry"] = entries
    return fhir_response(reply, headers=_tally_header(reading.tally))


def to_resource(reading: ParsedInput, method: str, base: str) -> Response:
    """Return the reply to one resource: itself, as Subscription senders expect, with an id if it had none."""
    (only,) = reading.outcomes
    if only.fate is EntryStatus.SET_ASIDE:
        return fhir_response(_summary(reading.tally, reading.outcomes), 202, _tally_header(reading.tally))
    if method == "DELETE":
        return Response(status_code=204, headers=_tally_header(reading.tally))
    content, headers = bytes(only.entry.json), _tally_header(reading.tally)
    if only.fate is EntryStatus.READ:
        fields = msgspec.json.decode(content, type=dict[str, msgspec.Raw])
        content = msgspec.json.encode({**fields, "id": only.key.rpartition("/")[2]})
        headers["Location"] = f"{base}/{quote(only.key)}"
    return fhir_response(content, 201 if method == "POST" and only.fate is EntryStatus.READ else 200, headers)


def capabilities(software_version: str, now: float) -> Json:
    """Return the CapabilityStatement, which lists the types that Febris takes and those that it serves."""

    def interactions(*codes: str) -> list[Json]:
        return [{"code": code} for code in codes]

    resources: dict[str, Json] = {
        name: {"type": name, "interaction": interactions("create", "update", "delete"), "updateCreate": True}
        for name in READERS
    }
    for name in SERVED_TYPES:
        served = resources.setdefault(name, {"type": name, "interaction": []})
        served["interaction"] += interactions("read", "vread", "history-instance", "search-type")
        served["documentation"] = "Reads and searches give only Febris's own assessments. A search names its patients."
        served["searchParam"] = [{"name": parameter, "type": kind} for parameter, kind in SEARCH_PARAMETERS.items()]
    for name in CONFORMANCE_TYPES:
        by_address = [{"name": "url", "type": "uri"}, {"name": "_id", "type": "token"}]
        resources[name] = {"type": name, "interaction": interactions("read", "search-type"), "searchParam": by_address}
    definition = "http://hl7.org/fhir/OperationDefinition/MessageHeader-process-message"
    return {
        "resourceType": "CapabilityStatement",
        "status": "active",
        "date": iso(now),
        "kind": "instance",
        "software": {"name": "Febris", "version": software_version},
        "implementation": {"description": "Infection risk assessments, kept current from a FHIR feed"},
        "fhirVersion": "4.0.1",
        "format": ["json", "application/fhir+json", "application/fhir+ndjson"],
        "rest": [
            {
                "mode": "server",
                "resource": list(resources.values()),
                "interaction": interactions("transaction", "batch"),
                "operation": [{"name": "process-message", "definition": definition}],
            }
        ],
    }
