"""Bulk input keeps just ahead of scoring, and is stored whatever becomes of scoring."""

import pytest

from febris.services.ingest import throttle
from febris.services.ingest.throttle import PORTION_MESSAGES, Throttle, is_bulk, portions
from febris.shared.storage.ports import Message, Position, StorageError, Topic
from tests.support.fakes import Crashes, FakeLog, FakeState


def facts(count, size=10):
    return [Message(Topic.FACTS, f"Patient/{number}", bytes(size)) for number in range(count)]


def send(messages, log, scoring):
    """Return the offset at which each portion was appended."""
    pace, offsets = Throttle(log, scoring), []
    for portion in portions(messages):
        pace.admit(portion)
        offsets.append(log.ends(Topic.FACTS)[0])
        log.append(portion)
    return offsets


def test_a_child_s_bundle_is_not_bulk_however_long_its_text():
    assert not is_bulk([Message(Topic.INPUT, "", bytes(800_000)), *facts(2, 5000)])
    assert is_bulk(facts(100))
    assert is_bulk(facts(1, 100_000))


@pytest.mark.parametrize(
    ("count", "size", "expected"),
    [(0, 0, 1), (PORTION_MESSAGES, 10, 1), (PORTION_MESSAGES + 1, 10, 2), (6, 300_000, 3)],
)
def test_portions_keep_every_message_in_its_order(count, size, expected):
    messages = [Message(Topic.INPUT, "", b"body"), *facts(count, size), Message(Topic.SET_ASIDE, "", b"")]

    found = list(portions(messages))

    assert (len(found), [message for portion in found for message in portion]) == (expected, messages)


def test_a_sender_gets_no_more_than_two_portions_ahead(monkeypatch):
    log, state = FakeLog(1), FakeState(Crashes())
    claim, backlogs = state.claim(0), []
    state.commit(claim, (), {}, Position())

    def score_a_little(_):
        offset = state.positions()[0].offset
        backlogs.append(log.ends(Topic.FACTS)[0] - offset)
        state.commit(claim, (), {}, Position(offset + 50))

    monkeypatch.setattr(throttle.time, "sleep", score_a_little)

    assert len(send(facts(8 * PORTION_MESSAGES), log, lambda: state)) == 8
    assert max(backlogs) == 2 * PORTION_MESSAGES


@pytest.mark.parametrize("trouble", ["stopped", "away"])
def test_everything_is_stored_after_one_wait_if_scoring_is_in_trouble(monkeypatch, trouble):
    monkeypatch.setattr(throttle, "_LONGEST_WAIT_SECONDS", 0.05)
    log, state, looks = FakeLog(1), FakeState(Crashes()), []
    state.commit(state.claim(0), (), {}, Position())

    def scoring():
        looks.append(trouble)
        if trouble == "away":
            raise StorageError("Redis: refused")
        return state

    send(facts(8 * PORTION_MESSAGES), log, scoring)

    assert log.ends(Topic.FACTS) == {0: 8 * PORTION_MESSAGES}
    assert len(looks) <= 2
