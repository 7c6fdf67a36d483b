"""Defines what travels on the facts and set-aside topics. These structures are part of the stored format."""

from collections.abc import Sequence

import msgspec
from msgspec import Struct
from msgspec.structs import replace
from prometheus_client import Counter

from febris.shared.chart.facts import Record
from febris.shared.chart.versions import winning_version
from febris.shared.runtime.handover import Handover
from febris.shared.runtime.senders import LoadMark, LoadNote, PullNote
from febris.shared.storage.ports import MAX_MESSAGE_BYTES, Message, Topic

UNDECODABLE = Counter("febris_undecodable_messages", "Log entries that could not be decoded", ["topic"])

FACTS_EDITION = 1
"""Raise this in each release whose ingest or terminology finds facts in input that the last release passed over.

No model reassures on facts of an earlier edition, until a replay has replaced them. Release 0.1.0 made edition 0.
"""

_ITEMS_PER_MESSAGE = 200

encode = msgspec.msgpack.Encoder().encode


class Arrival(Struct, tag="arrival", omit_defaults=True):
    """An Arrival brings records for the holder that the message is keyed by."""

    records: list[Record]
    replayed: bool = False
    """A replay wrote them, so they are saved but not scored until it has finished."""
    edition: int = 0
    """This is the FACTS_EDITION of the release that sent it."""
    load: LoadMark | None = None


class Replayed(Struct, tag="replayed", omit_defaults=True):
    """The replay has finished, and the holder is whole again."""

    edition: int = 0
    """This is the FACTS_EDITION of the release that replayed."""


class RescoreRequest(Struct, tag="touch", omit_defaults=True):
    """A RescoreRequest asks for another look at a patient. With neither keys nor a reload it comes from a timer."""

    scope: str
    """It is meant for this consumer group."""
    keys: tuple[str, ...] = ()
    """Another holder has saved a version of these resources."""
    reload: bool = False
    """Who the patient is, or what their references point at, may have changed."""


Event = Arrival | Replayed | RescoreRequest
decode_event = msgspec.msgpack.Decoder(Event).decode
RECENT_EVENTS = Handover[Event]()


def event(holder: str, body: Event) -> Message:
    """Wrap an event as a message of the facts topic, in its holder's partition and with this release's edition."""
    if not isinstance(body, RescoreRequest):
        body = replace(body, edition=FACTS_EDITION)
    encoded = encode(body)
    RECENT_EVENTS.keep(encoded, body)
    return Message(Topic.FACTS, holder, encoded)


class SetAside(Struct, frozen=True):
    """A SetAside names a part of the input that could not be used, and says why."""

    place: str
    cause: str
    """This holds no patient data, so that it can be counted."""
    detail: str = ""
    """This is the value that was sent."""


class UnknownCode(Struct, frozen=True):
    """An UnknownCode is a coding that neither the terminology nor the site profile knows."""

    resource_type: str
    system: str
    code: str
    display: str
    resembles: str = ""
    """Its name resembles these concepts or care settings, joined by `or`, which a model may need."""


class FlawedRecord(Struct, frozen=True, array_like=True, gc=False):
    """A FlawedRecord lists what could not be used of one version of a resource."""

    key: str
    """This names the resource. An entry that could not be read at all goes by a hash of its text."""
    holder: str
    mark: int
    """This is the `mark` of the version's Flaw, or 0 if the version withdraws the resource."""
    received: float
    set_aside: tuple[SetAside, ...] = ()
    unknown: tuple[UnknownCode, ...] = ()


class Refusal(Struct, frozen=True):
    """A Refusal tells of a body or a message that was not stored. It holds nothing of the content."""

    time: float
    route: str
    sender: str
    answer: str
    """This is the HTTP status, or the code of the HL7 v2 acknowledgement."""
    cause: str
    count: int = 1
    """In a flood, one Refusal stands for this many with the same route and answer."""


class Notice(Struct, frozen=True):
    """A Notice is the status of a Subscription, as one of its notifications gave it."""

    subscription: str
    type: str
    events_so_far: int
    events: tuple[int, ...]
    """These are the numbers of the events that the notification told of."""
    time: float


class UnusedInput(Struct, omit_defaults=True):
    """UnusedInput lists what could not be used of one input."""

    set_aside: list[SetAside] = []
    unknown: list[tuple[UnknownCode, int]] = []
    starts_over: bool = False
    """A replay begins here, and reports afresh on everything that is stored."""
    notice: Notice | None = None
    records: list[FlawedRecord] = []
    """These hold what is known to be of one resource, and so can be corrected. It is not in the lists above."""
    standing: list[tuple[str, int]] = []
    """For resources with several versions, this gives the key and the mark of the one that stands, or 0 for no flaw."""
    refusals: list[Refusal] = []
    load: LoadNote | None = None
    pull: PullNote | None = None

    @property
    def is_about_a_sender(self) -> bool:
        """Tell whether this is about a Subscription, a refusal, a back-load or a pull, and so about no patient."""
        return bool(self.notice or self.refusals or self.load or self.pull)

    def messages(self) -> list[Message]:
        """Split this into messages of a bounded size. They share one key, so that a replay's start keeps its place."""
        if self.is_about_a_sender:
            return [Message(Topic.SET_ASIDE, "", encode(self))]
        size = _ITEMS_PER_MESSAGE
        count = max(len(self.set_aside), len(self.unknown), len(self.standing), int(self.starts_over))
        parts = (
            UnusedInput(
                self.set_aside[start : start + size],
                self.unknown[start : start + size],
                self.starts_over,
                standing=self.standing[start : start + size],
            )
            for start in range(0, count, size)
        )
        return [Message(Topic.SET_ASIDE, "", value) for value in (*map(encode, parts), *_packed(self.records))]


def _packed(records: list[FlawedRecord]) -> list[bytes]:
    """Encode flawed records, halving the list until each message is within the limit."""
    if not records:
        return []
    if len(records) <= _ITEMS_PER_MESSAGE:
        value = encode(UnusedInput(records=records))
        if len(value) <= MAX_MESSAGE_BYTES or len(records) == 1:
            return [value]
    return _packed(records[: len(records) // 2]) + _packed(records[len(records) // 2 :])


def standing_mark(versions: Sequence[Record]) -> int:
    """Return the mark of the version that stands, or 0 if that has no flaw or the resource is withdrawn."""
    # A bare step, such as the hold of an order, does not restate the resource and so corrects nothing.
    restating = [each for each in versions if each.flaw or each.retracted or each.facts or not each.step]
    winner = winning_version(restating or versions)
    return winner.flaw.mark if winner.flaw and not winner.retracted else 0
