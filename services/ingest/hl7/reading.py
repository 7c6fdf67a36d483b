"""This module turns one HL7 v2 message into records: it parses it, restates it as FHIR, and reads that."""

from collections.abc import Iterable
from contextlib import suppress
from itertools import takewhile
from typing import Any

from msgspec.structs import replace

from febris.services.ingest.fhir.body import BodyEntry
from febris.services.ingest.fhir.records import ParsedInput, read_entries
from febris.services.ingest.fhir.references import digest
from febris.services.ingest.fhir.times import span, with_uncertainties, with_zone
from febris.services.ingest.hl7 import people
from febris.services.ingest.hl7.allergies import restate_allergies
from febris.services.ingest.hl7.diagnoses import is_a_diagnosis, restate_diagnoses
from febris.services.ingest.hl7.isolates import with_isolates_linked
from febris.services.ingest.hl7.message import ABSENT, ParsedMessage, Segment, find, parse
from febris.services.ingest.hl7.notes import with_comments
from febris.services.ingest.hl7.orders import restate_orders
from febris.services.ingest.hl7.restating import Restatement
from febris.services.ingest.hl7.results import restate_observations_with_orders, restate_results
from febris.services.ingest.terminology.site import Site
from febris.services.ingest.terminology.terms import Terminology
from febris.shared.chart.facts import Record
from febris.shared.chart.time import clock_change_in, first_given

EDITION = 2
"""Raise this whenever a message comes to be restated differently. A replay then replaces what it gave before."""

_NOT_PRODUCTION = {"T": "training", "D": "debugging"}
_PROBLEMS = "PPR"
_RESULTS = frozenset({"ORU", "OUL"})
_ORDERS = frozenset({"ORM", "OML", "OMG", "OMI", "OMP", "RDE", "RDS", "RGV", "RAS"})
_NOT_FOLLOWED = frozenset({"A23", "A24", "A29", "A37", "A42", "A43", "A44", "A45", "A50"})


def _by_patient(segments: list[Segment]) -> list[list[Segment]]:
    """Split the segments at each PID. A message with no PID gives one empty group."""
    groups: list[list[Segment]] = []
    for segment in segments:
        if segment.name == "PID":
            groups.append([])
        if groups:
            groups[-1].append(segment)
    return groups or [[]]


def _loose_comments(segments: list[Segment], message_type: str) -> list[Segment]:
    """Return the NTE segments of one patient that are on no order, report, result, diagnosis or allergy."""
    if message_type in _ORDERS:
        return []  # These are sorted out with the orders.
    if message_type in _RESULTS and find(segments, "OBR") is not ABSENT:
        return []  # Each is on a result or a report.
    return [
        comment
        for segment, comments in with_comments(segments)
        if comments and segment.name not in ("OBX", "IAM") and not is_a_diagnosis(segment)
        for comment in comments
    ]


def _why_set_aside(header: Segment, message_type: str, trigger: str) -> str | None:
    """Return why a whole message must be set aside, or None if it need not be."""
    if purpose := _NOT_PRODUCTION.get(header[11].upper()):
        return f"A message is marked as {purpose} in MSH-11, so it is not scored. Mark a live feed with P."
    if not message_type:
        return "A message does not say what type it is."
    if message_type == "ADT" and trigger in _NOT_FOLLOWED:
        return f"ADT^{trigger} deletes or moves records in a way that Febris does not follow."
    return None


def restated(message: ParsedMessage, site: Site) -> Restatement:
    """Restate a message as FHIR resources, patient by patient."""
    segments = message.segments
    out, event = Restatement(segments[0], message.guessed_encoding), find(segments, "EVN")
    message_type, trigger = out.header[9].upper(), (out.header.first(9)[2] or event[1]).upper()
    if cause := _why_set_aside(out.header, message_type, trigger):
        out.set_aside("MSH", cause)
        return out
    if message_type not in ("ADT", _PROBLEMS, *_RESULTS, *_ORDERS):
        out.entries.append(BodyEntry("MSH", 0))  # an entry with no resource is counted as unused
        return out
    is_adt = message_type == "ADT"
    recorded = (out.time(event[2]) or out.sent) if is_adt else ""
    on_the_message = [each for each in takewhile(lambda each: each.name != "PID", segments) if each.name == "NTE"]
    for group in _by_patient(segments):
        if (number := people.restate_patient(find(group, "PID"), out, site, recorded)) is None:
            continue
        out.visit = people.visit_of(group, number, out)
        restate_allergies(group, out)
        comments = on_the_message + _loose_comments(group, message_type)
        on_the_message = []  # Where a message is about several patients, they are taken to be on the first.
        if is_adt and trigger in people.MERGES:
            for mrg in [segment for segment in group if segment.name == "MRG"] or [ABSENT]:
                people.restate_merge(mrg, number, out, recorded)
        if is_adt and trigger in people.STEPS:
            people.restate_visit(group, comments, people.STEPS[trigger], event, out, recorded)
        else:
            people.restate_words_without_visit(group, comments, out)
        if message_type in _ORDERS:
            restate_orders(group, out)
            restate_observations_with_orders(group, out)
        else:
            restate_diagnoses(group, out)
            restate_results(group, out)
    return out


def _instant(text: str, terms: Terminology) -> float | None:
    try:
        return span(text, terms.zone)[0]
    except ValueError:
        return None


def _ambiguous(times: Iterable[str], terms: Terminology) -> dict[float | None, float]:
    """Return the times that lie in a change of the clocks, each with its uncertainty."""
    uncertainties: dict[float | None, float] = {}
    for text in filter(None, times):
        with suppress(ValueError):
            start, uncertainty = with_zone(text) or span(text, terms.zone)
            if clock_change_in(uncertainty):
                uncertainties[start] = uncertainty
    return uncertainties


def _completed(record: Record, extras: dict[str, Any], terms: Terminology) -> Record:
    """Return a record with the fields that FHIR has no way to state. A step and its time go into the digest too."""
    fields = extras | {name: _instant(extras[name], terms) for name in extras.keys() & {"occurred", "issued"}}
    if "occurred" in extras:
        fields["digest"] = digest(f"{record.digest} {extras['step']} {extras['occurred']}".encode())
    return replace(record, **fields)


def _bare_record(fields: dict[str, Any], terms: Terminology, received: float, position: int) -> Record:
    """Make a record that has no facts.

    A step whose own time cannot be read took place when its message was sent, or at the latest when it came.
    """
    content = digest(repr(fields).encode())
    updated = _instant(fields.get("updated", ""), terms)
    fields = fields | {"updated": updated, "known": updated}
    if "occurred" in fields:
        fields["occurred"] = first_given(_instant(fields["occurred"], terms), updated, received)
    return Record(digest=content, received=received, position=position, **fields)


def read_message(data: bytes, terms: Terminology, received: float) -> ParsedInput:
    """Return the records of one message, with what was set aside. Raise UnreadableError if it cannot be parsed."""
    out = restated(parse(data), terms.site)
    for entry in out.entries:
        entry.place = f"message {out.header[10][:50]}, {entry.place}"
    reading = read_entries(out.entries, terms, received, via_hl7=True)
    for outcome in reading.outcomes:
        outcome.set_aside = [replace(item, place=outcome.entry.place) for item in outcome.set_aside]
        if outcome.record is not None and (extras := out.extras[outcome.entry.index]):
            reading.records[outcome.record] = _completed(reading.records[outcome.record], extras, terms)
    reading.records = with_isolates_linked(reading.records, out.places)
    for fields in out.bare_records:
        reading.records.append(_bare_record(fields, terms, received, len(reading.records)))
    reading.records = [replace(record, via_hl7=True, edition=EDITION) for record in reading.records]
    if not out.zone and (ambiguous := _ambiguous(out.times, terms)):
        reading.records = [with_uncertainties(record, ambiguous) for record in reading.records]
    return reading
