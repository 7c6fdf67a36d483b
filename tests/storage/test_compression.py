"""Values come back from compression as they were, and in far less room."""

import random

import msgspec
import pytest

from febris.shared.storage.compression import DICTIONARIES, compressed, decompressed
from tests.support.hospital import Hospital
from tests.support.stories import adult_at_high_risk


def test_any_value_comes_back_as_it_was():
    rng = random.Random(0)
    for table in (*DICTIONARIES, "another"):
        for size in (0, 1, 50, 5000, 100_000):
            place = table, rng.choice(["", "Patient/ü", "k" * 40_000]), rng.choice(["", "a field"])
            for value in (rng.randbytes(size), DICTIONARIES["current"][:size]):
                assert decompressed(*place, compressed(*place, value)) == value


def test_a_damaged_value_cannot_be_decoded():
    place = "current", "an id", ""
    stored = compressed(*place, msgspec.msgpack.encode(list(range(100))))

    for damaged in (stored[:-5], b"\xff" + stored):
        with pytest.raises(msgspec.DecodeError):
            msgspec.msgpack.decode(decompressed(*place, damaged))


@pytest.mark.parametrize(
    ("scope", "table"), [("scoring", "standing"), ("ledger", "current"), ("write-back", "deliveries")]
)
def test_an_adults_assessment_takes_under_a_third_of_its_size(scope, table):
    hospital = Hospital()
    hospital.send(*adult_at_high_risk())

    ((key, fields),) = hospital.states[scope].tables[table].items()
    ((field, value),) = fields.items()
    assert len(compressed(table, key, field, value)) < len(value) / 3
