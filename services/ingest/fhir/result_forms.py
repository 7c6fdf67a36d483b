"""This module remembers what each form of result means, since a hospital sends the same few thousand all day.

A result's form is all that bears on its meaning, less its number: heart rates per minute have one form, and negative
nitrites another. The first result of a form is read in full by `meaning_of`, and later ones share its facts.
"""

from collections.abc import Hashable
from operator import attrgetter

from msgspec import Struct

from febris.services.ingest.fhir.caching import CACHED_RESULTS, is_small
from febris.services.ingest.fhir.codings import meaning_of_code
from febris.services.ingest.fhir.meaning import meaning_of
from febris.services.ingest.fhir.reader import EntryReader
from febris.services.ingest.fhir.resources import Annotation, Component
from febris.services.ingest.fhir.results import CULTURE_CONCEPTS, blank_facts, rank_of
from febris.services.ingest.fhir.sent_values import Valued, is_panel, text_of
from febris.services.ingest.fhir.susceptibilities import SUSCEPTIBILITY_CONCEPTS
from febris.services.ingest.fhir.unknown_results import words_of
from febris.services.ingest.fhir.values import usual_units
from febris.services.ingest.terminology.values import Scale, scale_of
from febris.shared.chart.facts import Fact, Rank

_MICROBIOLOGY = frozenset({*CULTURE_CONCEPTS, *SUSCEPTIBILITY_CONCEPTS})
_code_and_value = attrgetter(*Component.__struct_fields__)


class ResultForm(Struct, frozen=True, gc=False):
    """A ResultForm holds what all results of one form state."""

    rank: Rank
    code: str
    facts: tuple[Fact, ...]
    """These are the facts of the first such result, with no source, time or reference."""
    has_number: bool
    """If this is set, there is one fact, and each result has its own `sent` and `level`."""
    scale: Scale | None
    """If this is set, each also has its own `low` and `high`, to which this converts its number."""


_forms: dict[tuple[Hashable, ...], ResultForm | None] = {}
"""A key has None if its results must each be read in full."""


def _learn(result: Valued, rank: Rank, has_number: bool, reader: EntryReader) -> ResultForm | None:
    """Read the first result of a form, and return what the others share with it."""
    test = meaning_of_code(reader.terms, result.code)
    if rank is Rank.RETRACTED or test.term is None or test.term.family in SUSCEPTIBILITY_CONCEPTS:
        return None
    meaning = meaning_of(result, reader, is_retracted=False)
    if meaning.problem or any(value.concept in _MICROBIOLOGY for value in meaning.values):
        return None
    if has_number and (len(meaning.values) > 1 or test.term.answer or words_of(result)):
        return None
    scale = None
    if has_number and test.concept:  # with no concept the test is irrelevant, whatever its number
        units = result.value_quantity.units if result.value_quantity else ()
        if test.concept.type != "quantity" or (result.reference_range and not units):
            return None
        scale = scale_of(reader.terms, test.concept.key, *(units or usual_units(result, test.term)))
    return ResultForm(rank, meaning.code, tuple(blank_facts(meaning, rank)), has_number, scale)


def form_of(result: Valued, status: str, notes: tuple[Annotation, ...], reader: EntryReader) -> ResultForm | None:
    """Return the form of an Observation or a component, or None if it must be read in full.

    That is so for a retraction, an unknown code, a culture, a susceptibility, and a number that is not a measurement.
    """
    given = result.value_quantity
    key: tuple[Hashable, ...]
    if given is not None and type(given.value) is float:
        if text_of(result) is not None:
            return None
        has_number, has_range = True, bool(result.reference_range)
        key = reader.terms, status, notes, result.code, given.unit, given.code, result.interpretation, has_range
    else:
        has_number = False
        key = reader.terms, status, notes, _code_and_value(result), is_panel(result)
    try:
        return _forms[key]
    except KeyError:
        form = _learn(result, rank_of(status), has_number, reader)
    if not reader.items_set_aside and is_small(key[1:]):  # one impossible number says nothing of the next
        if len(_forms) >= CACHED_RESULTS:
            _forms.clear()
        _forms[key] = form
    return form
