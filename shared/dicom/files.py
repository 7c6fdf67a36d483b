"""This module opens a DICOM file and checks it against the stated limits, before any pixel is decoded."""

import logging
import warnings
from contextlib import suppress
from io import BytesIO

import pydicom
from pydicom.dataelem import RawDataElement
from pydicom.filereader import read_dataset, read_partial, read_preamble
from pydicom.pixels.utils import get_expected_length
from pydicom.tag import BaseTag, Tag

from febris.shared.dicom.elements import BadDicomError, MalformedElementError, frame_count, text, whole_number
from febris.shared.dicom.requests import MAX_FILE_BYTES, is_uid

MAX_SIDE = 2048
MAX_PIXELS = 32 << 20

# Cameras break the standard's small rules all the time, and pydicom's complaints quote the values.
pydicom.config.settings.reading_validation_mode = pydicom.config.IGNORE
logging.getLogger("pydicom").disabled = True
warnings.filterwarnings("ignore", module="pydicom")


class DeflatedError(BadDicomError):
    """A DeflatedError refuses the one transfer syntax in which a small file can hide a huge one."""


def _is_past_file_meta(tag: BaseTag, *_: object) -> bool:
    return tag.group != 2


def _file_meta(data: bytes) -> pydicom.Dataset:
    stream = BytesIO(data)
    read_preamble(stream, force=False)
    return read_dataset(stream, is_implicit_VR=False, is_little_endian=True, stop_when=_is_past_file_meta)


def _is_deflated(meta: pydicom.Dataset) -> bool:
    return bool(meta.TransferSyntaxUID == pydicom.uid.DeflatedExplicitVRLittleEndian)


def _checked(data: bytes) -> pydicom.Dataset:
    meta = _file_meta(data)
    if _is_deflated(meta):
        raise DeflatedError("The file is deflated, so its size cannot be checked. Send it in another transfer syntax.")
    dataset = pydicom.dcmread(BytesIO(data))
    if "PixelData" not in dataset:
        raise BadDicomError("The file holds no image, or is cut short.")
    rows, columns = whole_number(dataset, "Rows"), whole_number(dataset, "Columns")
    if max(rows, columns) > MAX_SIDE or rows * columns * frame_count(dataset) > MAX_PIXELS:
        raise BadDicomError(f"The image is over the limit of {MAX_SIDE} pixels a side, or {MAX_PIXELS:,} in all.")
    for keyword in ("SamplesPerPixel", "BitsAllocated"):  # the length of the pixels depends on them
        whole_number(dataset, keyword)
    for keyword in ("Rows", "Columns", "NumberOfFrames", "SamplesPerPixel", "BitsAllocated"):
        if not isinstance(dataset.get(keyword) or 0, int):  # pydicom cannot decode the pixels by a text
            raise MalformedElementError(keyword)
    if not meta.TransferSyntaxUID.is_compressed and len(dataset.PixelData) < get_expected_length(dataset):
        raise BadDicomError("The file is cut short.")
    if not (is_uid(text(dataset, "StudyInstanceUID")) and is_uid(text(dataset, "SOPInstanceUID"))):
        raise BadDicomError("The file lacks the UID of its study or of itself.")
    return dataset


def opened(data: bytes) -> pydicom.Dataset:
    """Parse a DICOM file, or raise BadDicomError if it is damaged, too large, or lacks an image or its UIDs."""
    if len(data) > MAX_FILE_BYTES:
        raise BadDicomError(f"The file is over the limit of {MAX_FILE_BYTES >> 20} MiB.")
    try:
        return _checked(data)
    except BadDicomError:
        raise
    except Exception as error:  # pydicom has no one error for a damaged file
        raise BadDicomError("The file is not DICOM, or is damaged or cut short.") from error


def sop_uids_in(data: bytes) -> tuple[str, str] | None:
    """Return the SOP Class and Instance UIDs of a file that may be damaged, or None if they cannot be read.

    They are the object's own where it can be read so far, and else those of the file's meta information.
    """
    found = []
    with suppress(Exception):  # pydicom has no one error for a damaged file
        meta = _file_meta(data)
        found.append((text(meta, "MediaStorageSOPClassUID"), text(meta, "MediaStorageSOPInstanceUID")))
        if not _is_deflated(meta):
            start = read_partial(BytesIO(data), stop_when=lambda tag, *_: tag > Tag("SOPInstanceUID"))
            element = start.get_item("SOPInstanceUID")
            if isinstance(element, RawDataElement) and len(element.value or b"") == element.length:  # it is not cut
                found.append((text(start, "SOPClassUID"), text(start, "SOPInstanceUID")))
    return next((uids for uids in reversed(found) if all(map(is_uid, uids))), None)
