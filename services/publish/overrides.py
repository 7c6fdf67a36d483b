"""Tells what clinicians did with an assessment's cards: who, to which verdict, why and when."""

from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from febris.services.publish.ledger import Ledger
from febris.services.publish.versions import CardKind, Version, card_stem
from febris.services.publish.wording import verdict_in_words
from febris.shared.chart.time import HOUR, Clock
from febris.shared.modelling.assessment import Feedback
from febris.shared.storage.ports import KeyValueStore, StorageError

REASON_SYSTEM = "urn:febris:override"
REASONS = {
    "known": "Already known or acted on",
    "clinical": "The clinical picture says otherwise",
    "record": "The record is wrong or incomplete",
}
"""Each card offers these reasons for an override."""

_MOST_VIEWERS = 4
_UNNAMED = "?"
_LOCAL_CLIENT = "local"


class Viewers:
    """Viewers remembers for two hours to whom each card was shown, since CDS Hooks' feedback names no user."""

    def __init__(self, key_values: Callable[[], KeyValueStore], clock: Clock) -> None:
        self._key_values, self._clock = key_values, clock

    def _places(self, card: str, hours_ago: int = 0) -> Iterator[str]:
        hour = int(self._clock() // HOUR) - hours_ago
        return (f"viewer {card} {hour} {place}" for place in range(_MOST_VIEWERS))

    def note(self, card: str, user: str) -> None:
        """Note that a card was shown to a user. The card matters more than the note, so a failure is passed over."""
        user = user or _UNNAMED
        with suppress(StorageError):
            for place in self._places(card):
                if self._key_values().set_if_absent(place, user.encode(), 2 * HOUR) in (None, user.encode()):
                    return

    def of(self, card: str) -> tuple[str, ...]:
        """Return the users who were shown a card in this hour or the last, or none unless all are known."""
        users = []
        for hours_ago in (1, 0):
            noted = list(filter(None, map(self._key_values().get, self._places(card, hours_ago))))
            if len(noted) == _MOST_VIEWERS:
                return ()
            users += noted
        names = tuple(user.decode() for user in dict.fromkeys(users))
        return () if _UNNAMED in names else names


class FeedbackLine(NamedTuple):
    """A FeedbackLine is one override or acceptance of a card, in words."""

    outcome: str
    card: str
    """This says which card it was, such as `the verdict “likely”`."""
    who: str
    time: float | None
    reason: str
    comment: str
    silences_card: bool
    """It is an override of a card that would otherwise be shown now."""


def _user_in_words(user: str) -> str:
    """Return `practitioner 7` for `Practitioner/7`. The EHR gives no name."""
    kind, _, name = user.rpartition("/")
    return f"{'practitioner' if kind.endswith('Practitioner') else 'user'} {name}"


def _who(feedback: Feedback) -> str:
    through = "" if feedback.client == _LOCAL_CLIENT else f", through {feedback.client}"
    if not feedback.shown_to:
        return f"a user whom the EHR did not name{through}"
    return f"{' or '.join(map(_user_in_words, feedback.shown_to))}, to whom the card had just been shown{through}"


def _when(feedback: Feedback) -> float | None:
    """Return the time that the EHR gave or, if that has no zone or cannot be read, when Febris was told."""
    with suppress(ValueError, OverflowError):
        if (said := datetime.fromisoformat(feedback.time)).tzinfo and 2000 <= said.year < 3000:
            return said.timestamp()
    return feedback.received


def _why(feedback: Feedback) -> str:
    if words := feedback.reason_display or REASONS.get(feedback.reason):
        return words
    return f"A reason of the EHR's own, which it calls “{feedback.reason}”" if feedback.reason else ""


def _verdicts_of(cards: Collection[str], ledger: Ledger, latest: Version) -> dict[str, str]:
    """Return the verdict that each card bore, by the stem of its uuid. That is made from the card's first version."""
    wanted, stems = {card[:-1] for card in cards if not card.endswith(CardKind.WARNING)}, dict[int, str]()
    for number in range(latest.first_of_card, 0, -1):
        if len(stems) == len(wanted):
            break
        if (stem := card_stem(latest.revision.id, number)) in wanted:
            stems[number] = stem
    return {stems[each.number]: verdict_in_words(each.revision) for each in ledger.history(latest, list(stems))}


def _card_in_words(card: str, verdict: str | None) -> str:
    if card.endswith(CardKind.WARNING):
        return "a warning about an antibiotic order"
    said = f"the verdict “{verdict}”" if verdict else "an earlier verdict"
    return f"{said}, on an antibiotic order" if card.endswith(CardKind.ORDER) else said


def feedback_lines(ledger: Ledger, latest: Version) -> list[FeedbackLine]:
    """Return all the feedback on an assessment's cards, the newest first."""
    if not (stored := ledger.feedback(latest.revision.id)):
        return []
    verdicts = _verdicts_of({each.card for each in stored}, ledger, latest)
    present = latest.card(CardKind.VIEW), latest.card(CardKind.ORDER)
    lines = [
        FeedbackLine(
            each.outcome,
            _card_in_words(each.card, verdicts.get(each.card[:-1])),
            _who(each),
            _when(each),
            _why(each),
            each.comment,
            each.outcome == "overridden" and each.card in present,
        )
        for each in stored
    ]
    return sorted(lines, key=lambda line: -(line.time or 0.0))
