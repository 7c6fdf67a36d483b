"""This module finds the notes on cultures and susceptibilities that say something which was not understood.

A laboratory can qualify its result in any words, so Febris lists what is routine, and not what is a caveat.
"""

from collections.abc import Sequence

from febris.services.ingest.terminology.cultures.growth import is_only_a_comment, organisms_named_in
from febris.services.ingest.terminology.cultures.wording import is_routine_remark
from febris.services.ingest.terminology.susceptibility.markers import markers_stated, without_markers
from febris.services.ingest.terminology.terms import Terminology
from febris.services.ingest.terminology.values import LONGEST_TEXT, Value
from febris.shared.chart.facts import CULTURE_REMARK, RESISTANCE_MARKER
from febris.shared.clinical.organism_descriptions import describes


def _names_another_organism(terms: Terminology, note: str, read: Sequence[Value]) -> bool:
    """Say whether a note names an organism that is not among the values read from its resource."""
    return not all(
        any(named.name == value.name or describes(named.name, value.name, value.answer or "") for value in read)
        for named in organisms_named_in(terms, note)
    )


def _is_understood(terms: Terminology, note: str, read: Sequence[Value]) -> bool:
    if len(note) > LONGEST_TEXT or _names_another_organism(terms, note, read):
        return False
    stated = set(markers_stated(note))
    if stated and stated <= {value.name for value in read if value.concept == RESISTANCE_MARKER}:
        return is_routine_remark(without_markers(note), names_a_mechanism=True)
    return is_routine_remark(note, names_a_mechanism=False)


def remarks_in(terms: Terminology, notes: Sequence[str], read: Sequence[Value]) -> list[Value]:
    """Return one value if any note says more than what is routine and what has been `read` from its resource."""
    return [] if all(_is_understood(terms, note, read) for note in notes) else [Value(CULTURE_REMARK)]


def remarks_in_comment(terms: Terminology, text: str) -> list[Value]:
    """Return the remark in a result that is only a comment, as a laboratory may send one line of a culture's report."""
    is_a_comment = bool(text) and not terms.worded("absence", text) and is_only_a_comment(terms, text[:LONGEST_TEXT])
    return remarks_in(terms, [text], []) if is_a_comment else []
