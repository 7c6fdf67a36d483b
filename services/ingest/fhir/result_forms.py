"""This module remembers what each form of result means, since a hospital sends the same few thousand all day.

A result's form is all that bears on its meaning, less its number: heart rates per minute within their reference range
have one form, and negative nitrites another. The first result of a form is read in full by `meaning_of`, and later ones
share its facts.
"""

from collections.abc import Hashable
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace

from febris.services.ingest.fhir.caching import CACHED_RESULTS, is_small
from febris.services.ingest.fhir.codings import meaning_of_code
from febris.services.ingest.fhir.flaws import Unknown
from febris.services.ingest.fhir.meaning import ResultMeaning, level_of, meaning_of
from febris.services.ingest.fhir.reader import EntryReader
from febris.services.ingest.fhir.resources import Annotation, Component
from febris.services.ingest.fhir.results import CULTURE_CONCEPTS, blank_facts, rank_of
from febris.services.ingest.fhir.sent_values import Valued, is_only_a_number, is_panel
from febris.services.ingest.fhir.susceptibilities import SUSCEPTIBILITY_CONCEPTS
from febris.services.ingest.fhir.susceptibility_values import response_of
from febris.services.ingest.fhir.unknown_results import is_a_normal_sign, words_of
from febris.services.ingest.fhir.values import usual_units
from febris.services.ingest.terminology.codes import Term
from febris.services.ingest.terminology.terms import Concept, Terminology
from febris.services.ingest.terminology.values import Scale, scale_of
from febris.shared.chart.facts import Fact, Rank

_MICROBIOLOGY = frozenset({*CULTURE_CONCEPTS, *SUSCEPTIBILITY_CONCEPTS})
_other_fields = attrgetter(*sorted(set(Component.__struct_fields__) - {"value_quantity", "reference_range"}))


class ResultForm(Struct, frozen=True, gc=False):
    """A ResultForm holds what all results of one form state."""

    rank: Rank
    code: str
    facts: tuple[Fact, ...]
    """These are the facts of the first such result, with no source, time or reference."""
    has_number: bool
    """If this is set, each result has its own `sent`."""
    scale: Scale | None
    """If this is set, each also has its own `low` and `high`, to which this converts its number."""
    unknown: tuple[Unknown, ...]
    """These are its codes that have no meaning, which must be reported for each result."""


_forms: dict[tuple[Hashable, ...], ResultForm | None] = {}
"""A key has None if its results must each be read in full."""


def _scale_of(result: Valued, concept: Concept, term: Term, terms: Terminology) -> Scale | None:
    """Return what converts the numbers of a known test's form, or None if each must be read in full."""
    units = result.value_quantity.units if result.value_quantity else ()
    if concept.type != "quantity" or (result.reference_range and not units):
        return None
    return scale_of(terms, concept.key, *(units or usual_units(result, term)))


def _may_depend_on_the_number(result: Valued, meaning: ResultMeaning, term: Term | None, terms: Terminology) -> bool:
    """Say whether another number could make a result raise other doubts, or give other answers."""
    if words_of(result) or result.value_codeable_concept or not is_only_a_number(result):
        return True
    if term is None:  # A flag such as "resistant" may make it a susceptibility, according to how its value is written.
        return bool(response_of(result, terms).categories)
    return len(meaning.values) > 1 or bool(term.answer)


def _learn(result: Valued, rank: Rank, has_number: bool, reader: EntryReader) -> ResultForm | None:
    """Read the first result of a form, and return what the others share with it."""
    terms, unknown = reader.terms, list[Unknown]()
    test = meaning_of_code(terms, result.code)
    if rank is Rank.RETRACTED or (test.term and test.term.family in SUSCEPTIBILITY_CONCEPTS):
        return None
    meaning = meaning_of(result, replace(reader, unknown=unknown), is_retracted=False)
    if meaning.problem or any(value.concept in _MICROBIOLOGY for value in meaning.values):
        return None
    if has_number and _may_depend_on_the_number(result, meaning, test.term, terms):
        return None
    scale = None
    # With no concept the test is irrelevant or unknown, and its number is only shown.
    if has_number and test.concept and test.term and not (scale := _scale_of(result, test.concept, test.term, terms)):
        return None
    return ResultForm(rank, meaning.code, tuple(blank_facts(meaning, rank)), has_number, scale, tuple(unknown))


def _remembered(
    key: tuple[Hashable, ...], result: Valued, status: str, has_number: bool, reader: EntryReader
) -> ResultForm | None:
    """Return the form that has this key, and learn it from this result if it is new."""
    try:
        return _forms[key]
    except KeyError:
        form = _learn(result, rank_of(status), has_number, reader)
    if not reader.items_set_aside and is_small(key[1:]):  # one impossible number says nothing of the next
        if len(_forms) >= CACHED_RESULTS:
            _forms.clear()
        _forms[key] = form
    return form


def form_of(result: Valued, status: str, notes: tuple[Annotation, ...], reader: EntryReader) -> ResultForm | None:
    """Return the form of an Observation or a component, or None if it must be read in full.

    That is so for a retraction, a culture, a susceptibility, and a known test's number that is not a measurement.
    """
    given = result.value_quantity
    value: Hashable
    if given is not None and type(given.value) is float:
        level = level_of(result, reader.terms) if result.reference_range else None
        has_number, value = True, (given.unit, given.code, given.comparator, level)
    else:
        has_number, value = False, (given, result.reference_range)
    key = reader.terms, status, notes, value, _other_fields(result), is_panel(result)
    form = _remembered(key, result, status, has_number, reader)
    if form and has_number and not form.scale:  # Under an unknown code, "2 s" is normal where "5 s" is not.
        return _remembered((*key, is_a_normal_sign(result, reader.terms)), result, status, has_number, reader)
    return form
