"""This module finds mechanisms of resistance, such as an ESBL, in the names of tests and in the words for organisms."""

import re
from collections.abc import Collection

from febris.services.ingest.terminology.susceptibility_words import susceptibility_words, whole_words

_NEARBY = 60
"""A denial is looked for within this many characters of a marker."""


def marker_tested(name: str) -> str | None:
    """Return the marker that a test's whole name says it looks for, as "ESBL confirmation" does."""
    markers = susceptibility_words().markers
    for marker, kind in markers.kinds.items():
        rest, times = whole_words(kind.tests).subn(" ", name)
        if times and not re.search(r"\w", whole_words(markers.beside_a_test).sub(" ", rest)):
            return marker
    return None


def _is_denied(found: re.Match[str]) -> bool:
    markers, text = susceptibility_words().markers, found.string
    before, after = text[max(0, found.start() - _NEARBY) : found.start()], text[found.end() : found.end() + _NEARBY]
    is_denied_before = re.search(rf"\b(?:{markers.denied_before})\Z", before, re.IGNORECASE)
    return bool(is_denied_before or re.match("".join(markers.denied_after.splitlines()), after, re.IGNORECASE))


def markers_stated(text: str) -> list[str]:
    """Return the markers that the words for an organism give it, as "MRSA" and "ESBL-producing E. coli" do.

    A denial such as "non-ESBL" gives nothing, since words never supply a reassuring result.
    """
    stated = []
    text = re.sub(r"[ \t]+", " ", text)
    for marker, kind in susceptibility_words().markers.kinds.items():
        pattern = whole_words(kind.words)
        if not all(map(_is_denied, pattern.finditer(text))):
            stated.append(marker)
        text = pattern.sub("#", text)  # so that an extended-spectrum beta-lactamase is not also a plain one
    return stated


def markers_of_organisms(snomed_codes: Collection[str]) -> list[str]:
    """Return the markers that SNOMED CT's codes for organisms imply, as that for MRSA does."""
    kinds = susceptibility_words().markers.kinds
    return [marker for marker, kind in kinds.items() if not kind.snomed.isdisjoint(snomed_codes)]


def without_markers(text: str) -> str:
    """Return a text with each word for a marker struck out, whether it is stated or denied."""
    for kind in susceptibility_words().markers.kinds.values():
        text = whole_words(kind.words).sub(" ", text)
    return text
