"""Keys come back from abbreviation as they were, and their stored form is fixed."""

import random

from febris.shared.storage.abbreviations import abbreviated, written_out

UUID = "1027c4d1-c386-4bc4-8d61-3e30d8f16adf"
PIECES = "Patient/", "Patient?identifier=", "urn:oid:1.2.840.", UUID, UUID.upper(), UUID[:-1], "ff" * 8, "fe0a", "-ÿ\n"


def test_any_key_comes_back_as_it_was():
    rng = random.Random(0)
    for _ in range(5000):
        key = "".join(rng.choices(PIECES, k=rng.randrange(6)))
        assert written_out(abbreviated(key)) == key


def test_the_stored_form_does_not_change():
    stored = abbreviated(f"Patient/{UUID} 867230d3ee16fb47 Location/7 urn:oid:2.16.840.1.113883.19")

    assert stored.hex(" ") == (
        "ff 04 fe 10 27 c4 d1 c3 86 4b c4 8d 61 3e 30 d8 f1 6a df 20 "
        "fd 86 72 30 d3 ee 16 fb 47 20 ff 0d 37 20 ff 0f 31 39"
    )
