"""Records go from ingest to scoring undecoded where both are in one process, and only ever for the same bytes."""

from febris.shared.runtime import handover
from febris.shared.runtime.handover import Handover


def with_room_for(size):
    found = Handover[str]()
    found.capacity_bytes = size
    return found


def test_an_original_is_handed_over_once():
    waiting = with_room_for(10)
    waiting.keep(b"fever", "original")

    assert [waiting.take(b"other"), waiting.take(b"fever"), waiting.take(b"fever")] == [None, "original", None]


def test_nothing_is_kept_in_a_process_that_does_not_score():
    waiting = Handover[str]()
    waiting.keep(b"fever", "original")

    assert waiting.take(b"fever") is None


def test_another_message_with_the_same_hash_is_not_mistaken_for_it(monkeypatch):
    monkeypatch.setattr(handover, "xxh3_64_intdigest", len)
    waiting = with_room_for(10)
    waiting.keep(b"fever", "original")

    assert waiting.take(b"other") is None


def test_what_is_never_read_gives_way_and_what_is_read_makes_room():
    waiting = with_room_for(10)
    for message in (b"stale", b"older", b"first"):
        waiting.keep(message, message.decode())
    for message in (b"again", b"later"):
        waiting.keep(message, message.decode())
        assert waiting.take(message) == message.decode()

    assert [waiting.take(message) for message in (b"stale", b"older", b"first")] == [None, None, "first"]
