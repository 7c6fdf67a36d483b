"""This module reads a pushed DICOM file into a record.

The log gets only whose scan it is and when it was taken. The pixels go to the blob folder.
"""

import re

import msgspec

from febris.services.ingest.fhir.body import BodyEntry, UnreadableError
from febris.services.ingest.fhir.records import EntryOutcome, EntryStatus, ParsedInput
from febris.services.ingest.fhir.references import digest, record_number
from febris.services.ingest.fhir.times import span
from febris.services.ingest.terminology.terms import Terminology
from febris.shared.chart.facts import DERIVED, Record
from febris.shared.dicom.requests import scan_fact
from febris.shared.storage.blobs import name_of


class Header(msgspec.Struct, frozen=True):
    """A Header is what the log keeps of a DICOM file. It is part of the stored format."""

    instance: str
    sop_class: str
    study: str
    patient: str
    issuer: str
    taken: str
    """This is the date, the time and the zone as DICOM writes them, with a space between each."""
    blob: str
    """This is the name of the file in the blob folder."""


def header_of(data: bytes) -> Header:
    """Return a file's header. Raise UnreadableError unless it is a nuclear medicine image with a Patient ID."""
    from febris.shared.dicom.elements import BadDicomError  # pydicom is slow to import

    try:
        return _header_in(data)
    except BadDicomError as error:
        raise UnreadableError(str(error)) from error


def _header_in(data: bytes) -> Header:
    from febris.shared.dicom.elements import text
    from febris.shared.dicom.files import opened

    dataset = opened(data)
    if text(dataset, "Modality") != "NM":
        raise UnreadableError("The file is not a nuclear medicine image.", 415)
    if not text(dataset, "PatientID"):
        raise UnreadableError("The file has no Patient ID, and Febris never goes by a name.")
    return Header(
        instance=text(dataset, "SOPInstanceUID"),
        sop_class=text(dataset, "SOPClassUID"),
        study=text(dataset, "StudyInstanceUID"),
        patient=text(dataset, "PatientID"),
        issuer=text(dataset, "IssuerOfPatientID"),
        taken=" ".join(text(dataset, name) for name in ("StudyDate", "StudyTime", "TimezoneOffsetFromUTC")),
        blob=name_of(data),
    )


def _taken(header: Header, terms: Terminology) -> tuple[float | None, float]:
    """Return when the study was made, with the uncertainty in seconds. The time is None if it cannot be read."""
    found = re.fullmatch(r"(\d{4})\.?(\d\d)\.?(\d\d) (?:(\d\d):?(\d\d)\S*|\S*) (?:([+-]\d\d)(\d\d))?", header.taken)
    if found is None:
        return None, 0.0
    year, month, day, hour, minute, *zone = found.groups()
    clock = f"T{hour}:{minute}:00{':'.join(filter(None, zone))}" if hour else ""
    try:
        return span(f"{year}-{month}-{day}{clock}", terms.zone)
    except ValueError:
        return None, 0.0


def read_header(header: Header, terms: Terminology, received: float) -> ParsedInput:
    """Return the one record that a file gives: an ImagingStudy, held under the patient's record number."""
    key = f"ImagingStudy/{DERIVED}{digest(header.instance.encode())}"
    holder = record_number(header.patient, header.issuer, terms.site)
    time, uncertainty = _taken(header, terms)
    fact = scan_fact(key, holder, header.study, time, uncertainty, header.blob)
    record = Record(key, holder, header.blob[:24], received, known=time, time=time, facts=(fact,))
    return ParsedInput(
        [record], [EntryOutcome(BodyEntry("the file", index=0, type="ImagingStudy"), EntryStatus.READ, key)]
    )
