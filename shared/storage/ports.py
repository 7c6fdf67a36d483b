"""This module defines what services store into: an append-only log, and state that commits with a place in that log."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from enum import StrEnum
from typing import NamedTuple, Protocol
from zlib import crc32

from msgspec import Struct

from febris.shared.chart.time import FOREVER
from febris.shared.errors import FebrisError

FORMAT = 2
"""This version number covers the tables, the keys in Redis, and every structure that is encoded into storage."""

MAX_MESSAGE_BYTES = 900_000
"""No message is larger than this, which is within what a Kafka broker takes by default."""

_ENTRIES_PER_READ = 1000


class StorageError(FebrisError):
    """Storage is full, away or failing. What was being written may or may not have been stored."""


class FencedError(StorageError):
    """Another consumer has claimed the partition since, or the state is no longer as this one left it."""


class Topic(StrEnum):
    """A Topic is one of the log's streams of messages, as in Kafka."""

    INPUT = "input"
    FACTS = "facts"
    SET_ASIDE = "set-aside"
    ASSESSMENTS = "assessments"
    AUDIT = "audit"
    SCANS = "scans"


class Message(NamedTuple):
    """A Message is what is appended to a topic. Its key, usually a patient's, decides its partition."""

    topic: Topic
    key: str
    value: bytes


class Entry(NamedTuple):
    """An Entry is a message as it is read back, with its offset in its partition."""

    offset: int
    key: str
    value: bytes

    @property
    def checksum(self) -> int:
        """The CRC-32 of the value tells this entry from another that has taken its offset."""
        return crc32(self.value)


class Log(Protocol):
    """A Log holds the messages of every topic, in partitions. Messages with one key keep their order."""

    def partitions(self) -> Sequence[int]:
        """Return the numbers of the partitions, which are the same for every topic."""

    def partition_of(self, key: str) -> int:
        """Return the partition that messages with this key go to, in any topic."""

    def append(self, messages: Sequence[Message]) -> None:
        """Store the messages. They are durable once this returns."""

    def read(self, topic: Topic, partition: int, offset: int, limit: int) -> list[Entry]:
        """Return up to `limit` entries from `offset` on, or fewer where they are large."""

    def ends(self, topic: Topic) -> dict[int, int]:
        """Return, for each partition, the offset that the next message will get."""


def scan_partition(log: Log, topic: Topic, partition: int, start: int, end: int) -> Iterator[Entry]:
    """Yield the entries of one partition from `start` up to, but not including, `end`."""
    offset = start
    while offset < end and (entries := log.read(topic, partition, offset, min(_ENTRIES_PER_READ, end - offset))):
        yield from (entry for entry in entries if entry.offset < end)
        offset = entries[-1].offset + 1


def scan_between(log: Log, topic: Topic, starts: Mapping[int, int], ends: Mapping[int, int]) -> Iterator[Entry]:
    """Yield the entries of each partition in `ends`, from its offset in `starts`, or else from its beginning."""
    for partition, end in ends.items():
        yield from scan_partition(log, topic, partition, starts.get(partition, 0), end)


def scan(log: Log, topic: Topic) -> Iterator[Entry]:
    """Yield all that a topic holds at the moment when the first entry is asked for."""
    yield from scan_between(log, topic, {}, log.ends(topic))


Row = tuple[str, str, str, bytes | None]
"""A Row is one write to the state: a table, a key, a field and its value. A value of None deletes the field."""


UNKNOWN_END = 2**62
"""As `rebuild_until`, this says that the state has gone back in time, and that its stage has yet to look at the log."""


class Position(Struct, frozen=True):
    """A Position is how far a stage has got in one partition. It is part of the stored format."""

    offset: int = 0
    """This is the offset of the next entry to read."""
    rebuild_until: int = 0
    """Entries below this offset were in the log before this state existed."""
    outbox: tuple[Message, ...] = ()
    """These messages are committed, but are perhaps not yet in the log."""
    checksum: int | None = None
    """This is the checksum of the last entry read. A log that was restored and has grown again holds another there."""

    def follows(self, log: Log, topic: Topic, partition: int) -> bool:
        """Return whether the last entry read is still the log's own. One that has been trimmed is assumed to be."""
        if self.checksum is None:
            return True
        last = log.read(topic, partition, self.offset - 1, 1)
        return all(entry.offset >= self.offset or entry.checksum == self.checksum for entry in last)


def is_rebuilding(positions: Mapping[int, Position], partitions: Iterable[int]) -> bool:
    """Return whether any partition has yet to catch up with what the log held before its state existed."""
    return any(p not in positions or positions[p].offset < positions[p].rebuild_until for p in partitions)


class Claim(NamedTuple):
    """A Claim is the right to write one partition's state. A later claim has another epoch, and fences this one."""

    partition: int
    epoch: int


class Rows(Protocol):
    """Rows is access to the state's tables from within a batch, with no positions or timers."""

    def read(self, table: str, keys: Collection[str]) -> dict[str, dict[str, bytes]]:
        """Return the fields of each key that has any."""

    def write(self, rows: Sequence[Row]) -> None:
        """Store the rows. They are visible to every partition once this returns."""


class State(Protocol):
    """A State holds one consumer group's rows, timers and positions.

    Any partition may read it all, but a write needs a claim that is still the latest.
    """

    def claim(self, partition: int) -> Claim:
        """Take over a partition. Commits under any earlier claim to it then raise FencedError."""

    def positions(self) -> dict[int, Position]:
        """Return the position of each partition that has had a commit."""

    def read(self, table: str, keys: Collection[str]) -> dict[str, dict[str, bytes]]:
        """Return the fields of each key that has any."""

    def keys(self, table: str) -> Iterator[str]:
        """Yield each key that has a field in this table, perhaps more than once."""

    def count(self, table: str) -> int:
        """Return how many keys have a field in this table. One that several partitions write may count for each."""

    def due(self, claims: Collection[Claim], now: float, limit: int, since: float = -FOREVER) -> dict[int, list[str]]:
        """Return each partition's keys whose timers are due, the longest overdue first. It too can be fenced.

        Timers that were set for a time before `since` are passed over.
        """

    def count_due(self, partitions: Collection[int], now: float) -> int:
        """Return how many timers are due in these partitions. This needs no claim."""

    def commit(
        self, claim: Claim, rows: Sequence[Row], timers: Mapping[str, float | None], position: Position | None
    ) -> None:
        """Store all of this or nothing. A timer of None is cancelled, and a position of None stays as it is."""


class KeyValueStore(Protocol):
    """A KeyValueStore holds small values that every replica must agree on: a secret, a session, or a used token."""

    def set_if_absent(self, key: str, value: bytes, seconds: float = FOREVER) -> bytes | None:
        """Return the value that the key has already. If it has none, store this one for `seconds` and return None."""

    def get(self, key: str) -> bytes | None:
        """Return the key's value, or None if it has none or the value has expired."""

    def delete(self, key: str) -> None:
        """Delete the key's value, if it has one."""
