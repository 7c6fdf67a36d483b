"""This module caches what has been worked out from a FHIR element, such as the meaning of a CodeableConcept."""

from collections.abc import Callable
from functools import lru_cache, wraps
from typing import TypeVar, TypeVarTuple

import msgspec

from febris.services.ingest.fhir.datatypes import Element
from febris.services.ingest.terminology.terms import Terminology

CACHED_RESULTS = 4096
_LARGEST_CACHED_BYTES = 2000
_encode = msgspec.msgpack.Encoder().encode

E = TypeVar("E", bound=Element)
Options = TypeVarTuple("Options")
T = TypeVar("T")


def is_small(element: object) -> bool:
    """Say whether something that was decoded from FHIR is small enough to be part of a cache's key."""
    return len(_encode(element)) <= _LARGEST_CACHED_BYTES


def cached_if_small(function: Callable[[Terminology, E, *Options], T]) -> Callable[[Terminology, E, *Options], T]:
    """Put `lru_cache` round a pure function of a terminology and an element. Its result must be immutable.

    A hospital sends the same few thousand codes and names all day, and reading their words is slow. The key is all the
    arguments. A large element is not cached, so that the cache is bounded in bytes as well as in entries.
    """
    with_cache = lru_cache(maxsize=CACHED_RESULTS)(function)

    @wraps(function)
    def call(terms: Terminology, element: E, *options: *Options) -> T:
        if is_small(element):
            return with_cache(terms, element, *options)
        return function(terms, element, *options)

    return call
