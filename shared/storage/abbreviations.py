"""This module shortens the state's keys and fields for a store that keeps them in memory.

Most are a resource's type, a UUID and a digest. A common stem becomes two bytes, and hexadecimal digits take half the
room. Each is marked by a byte that UTF-8 never has. Unlike compression, this gives the same bytes on every machine, as
a key must. It is part of the stored format, so `_STEMS` can be neither reordered nor added to.
"""

import re
from functools import lru_cache

_STEMS = (
    b"Patient?identifier=urn:febris:record-number|",
    b"Patient?identifier=",
    b"Encounter?identifier=",
    b"Observation?identifier=",
    b"Patient/",
    b"Encounter/",
    b"Condition/",
    b"Observation/",
    b"DiagnosticReport/",
    b"ServiceRequest/",
    b"Procedure/",
    b"MedicationAdministration/",
    b"MedicationRequest/",
    b"Location/",
    b"urn:oid:1.2.840.",
    b"urn:oid:2.16.840.1.113883.",
)
_STEM, _UUID, _DIGEST = b"\xff", b"\xfe", b"\xfd"
_SHORT_STEMS = {stem: _STEM + bytes([number]) for number, stem in enumerate(_STEMS)}

_LONG = re.compile(b"|".join(map(re.escape, _STEMS)) + rb"|[0-9a-f]{8}(?:(?:-[0-9a-f]{4}){4}[0-9a-f]{8}|[0-9a-f]{8})")
_SHORT = re.compile(rb"\xff.|\xfe.{16}|\xfd.{8}", re.DOTALL)


def _shorten(match: re.Match[bytes]) -> bytes:
    if short := _SHORT_STEMS.get(match[0]):
        return short
    digits = match[0].decode()
    return (_UUID if "-" in digits else _DIGEST) + bytes.fromhex(digits.replace("-", ""))


def _lengthen(match: re.Match[bytes]) -> bytes:
    mark, rest = match[0][:1], match[0][1:]
    if mark == _STEM:
        return _STEMS[rest[0]]
    digits = rest.hex().encode()
    if mark == _DIGEST:
        return digits
    return b"-".join((digits[:8], digits[8:12], digits[12:16], digits[16:20], digits[20:]))


@lru_cache(maxsize=8192)
def abbreviated(text: str) -> bytes:
    """Return a key or a field as it is stored."""
    return _LONG.sub(_shorten, text.encode())


def written_out(stored: bytes) -> str:
    """Return the key or the field that is stored as these bytes."""
    return _SHORT.sub(_lengthen, stored).decode()
