"""What reading an entry leaves in memory. The figures are those of 64-bit CPython, rounded up."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from services.ingest.fhir.allowance import Allowance
from services.ingest.terminology.terms import Terminology
from shared.chart.facts import Record
from shared.runtime.messages import encode

ENTRY_BYTES = 1000
"""The entry, its outcome, its record and its part of the reply."""
LONG_ENTRY_BYTES = 8 << 10

_FACT_BYTES = 220
_NAME_BYTES = 60
_LEFTOVER_BYTES = 250


def charge(allowance: Allowance, records: list[Record], leftovers: int) -> None:
    """Facts are measured one by one. They share their texts in memory, but each has its own copy once it is stored."""
    for record in records:
        if record.identifiers or record.lists or record.replaces or record.replaced_by or record.belongs_with:
            names = *record.identifiers, *record.lists, *record.replaces, *record.replaced_by
            allowance.spend(sum([_NAME_BYTES + 2 * len(name) for name in (*names, *(record.belongs_with or ()))]))
        for fact in record.facts:
            links = len(fact.codes) + len(fact.parts) + len(fact.part_of)
            allowance.spend(_FACT_BYTES + 2 * len(encode(fact)) + _NAME_BYTES * links)
    if leftovers:
        allowance.spend(_LEFTOVER_BYTES * leftovers)


@contextmanager
def forgetting(terms: Terminology) -> Iterator[None]:
    """The terminology remembers meanings under what was sent, which it must not keep where that is long."""
    before = len(terms.remembered)
    try:
        yield
    finally:
        with suppress(KeyError):  # another thread has cleared it
            while len(terms.remembered) > before:
                terms.remembered.popitem()
