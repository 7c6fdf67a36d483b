"""This module reads single elements of a DICOM object. One that is malformed is named by its tag."""

import math
import re
from collections.abc import Sequence
from typing import Any

from pydicom import Dataset
from pydicom.datadict import dictionary_description
from pydicom.tag import Tag

_NUMBER = r"[+-]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[eE][+-]?\d+)?"
_PAIRS = (
    re.compile(rf"({_NUMBER})(?:\s*[\\;/xX]\s*|\s*,\s+|\s+,?)({_NUMBER})"),  # 2,4\2,4 and 2.4; 2.4 and 2.4, 2.4
    re.compile(r"(\d*\.\d+|\d+[.,]\d+),(\d*\.\d+|\d+[.,]\d+)"),  # 2.4,2.4 and 2,4,2,4
    re.compile(r"(\d*\.\d+),(\d+)"),  # 2.4,3
)


class BadDicomError(Exception):
    """A BadDicomError says why a file cannot be used. Its message holds no patient data."""


class MalformedElementError(BadDicomError):
    """A MalformedElementError names an element that cannot be read, and never quotes its value."""

    def __init__(self, keyword: str) -> None:
        super().__init__(f"The file's {named(keyword)} is malformed.")


def named(keyword: str) -> str:
    """Return an element's name with its tag, such as `Pixel Spacing (0028,0030)`."""
    return f"{dictionary_description(keyword)} {Tag(keyword)}"


def _value(dataset: Dataset, keyword: str) -> Any:
    try:
        return dataset.get(keyword)
    except Exception as error:  # pydicom converts an element when it is first read, and has no one error for that
        raise MalformedElementError(keyword) from error


def text(dataset: Dataset, keyword: str) -> str:
    """Return an element as one line of at most 100 characters, which is empty where the element is absent."""
    return " ".join(str(_value(dataset, keyword) or "").split())[:100]


def texts(dataset: Dataset, keyword: str) -> list[str]:
    """Return each value of an element as text, whatever value representation the file gave it."""
    value = _value(dataset, keyword)
    if isinstance(value, bytes):
        value = value.decode("latin-1")
    if value is None or value == "":
        return []
    values = value if isinstance(value, Sequence) and not isinstance(value, str) else str(value).split("\\")
    return [str(each).strip("\0 \t\r\n") for each in values]


def _number(written: str, keyword: str) -> float:
    if not re.fullmatch(_NUMBER, written) or not math.isfinite(number := float(written.replace(",", "."))):
        raise MalformedElementError(keyword)
    return number


def numbers(dataset: Dataset, keyword: str) -> list[float]:
    """Return an element's numbers, which may have decimal commas."""
    return [_number(written, keyword) for written in texts(dataset, keyword)]


def whole_numbers(dataset: Dataset, keyword: str) -> list[int]:
    """Return an element's numbers, each of which must be whole and not negative."""
    found = numbers(dataset, keyword)
    if not all(number.is_integer() and number >= 0 for number in found):
        raise MalformedElementError(keyword)
    return [int(number) for number in found]


def whole_number(dataset: Dataset, keyword: str, default: int | None = None) -> int:
    """Return an element's one number. It is malformed if it is absent, unless there is a default."""
    found = whole_numbers(dataset, keyword)
    if not found and default is not None:
        return default
    if len(found) != 1:
        raise MalformedElementError(keyword)
    return found[0]


def frame_count(dataset: Dataset) -> int:
    """Return how many frames an object has."""
    return whole_number(dataset, "NumberOfFrames", default=1) or 1


def items(dataset: Dataset, keyword: str) -> list[Dataset]:
    """Return a sequence's items, which are none where it is absent."""
    found = _value(dataset, keyword) or ()
    if not (isinstance(found, Sequence) and all(isinstance(item, Dataset) for item in found)):
        raise MalformedElementError(keyword)
    return list(found)


def pixel_spacing_mm(dataset: Dataset) -> tuple[float, float] | None:
    r"""Return a pixel's height and width, or None where they are not given.

    The standard has `2.4\2.4`. Cameras also write decimal commas, another mark between the values, or one value for
    both. A lone `2,4` could be one value or two, and so is malformed.
    """
    keyword = "PixelSpacing"
    written = "\\".join(texts(dataset, keyword)).strip("\\[]")
    if not written:
        return None
    for pattern in _PAIRS:
        if pair := pattern.fullmatch(written):
            return _number(pair[1], keyword), _number(pair[2], keyword)
    if "," in written:
        raise MalformedElementError(keyword)
    return _number(written, keyword), _number(written, keyword)
