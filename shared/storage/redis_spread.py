"""This module spreads one scope's state over several Redis servers.

Partition P has its home on server P modulo their number. All that it commits goes there in one fenced script, so each
server holds just what its own partitions would write again, and can be mended by itself. A read asks every server.

Two things cross servers, and a commit first asks the other servers about both.

- A partition may replace or delete a field that another wrote, as when it prunes a merged patient's records. A server
  that has such a field is then given all the commit's rows for that key, so that it never has a deletion without what
  replaces it. Those rows are noted in the commit itself, and the next owner passes them on if this one dies first.
- A partition may have acted on rows that another server has since lost. So each commit notes how many commits every
  server had taken. A server that has fewer has gone back in time, and its partitions then count as rebuilding.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence

import msgspec

from febris.shared.chart.time import FOREVER
from febris.shared.storage import redis_scripts as scripts
from febris.shared.storage.ports import Claim, Position, Row, State
from febris.shared.storage.redis_server import RedisServer
from febris.shared.storage.redis_setup import Place
from febris.shared.storage.redis_state import RedisState, packed

# This table is part of the stored format. It has two fields for each partition.
_NOTES = "spread"
_SEEN = "seen"  # how many commits each server had taken
_UNSENT = "unsent"  # the rows that each other server has perhaps yet to be given

_encode = msgspec.msgpack.encode
_decode_seen = msgspec.msgpack.Decoder(list[int]).decode
_decode_unsent = msgspec.msgpack.Decoder(dict[int, list[Row]]).decode


class _Part(RedisState):
    """A _Part is what one of several servers holds of a scope."""

    def commits_taken(self) -> int:
        """Return how many commits this server has taken, from any partition."""
        return int(self._run(scripts.COMMITS_TAKEN))

    def compare(self, claim: Claim, places: bytes, rows: Sequence[Row], seen: int) -> tuple[int, list[Row]]:
        """Return how many commits this server has taken, and the rows of each key of which it has a field in `rows`.

        `places` is those rows, encoded without their values. It is fenced if it has taken fewer than `seen` commits.
        """
        taken, *held = self._run(scripts.COMPARE, claim.partition, self._fence(claim), places)
        if taken < seen:
            raise self._fenced()
        keys = {rows[index][:2] for index in held}
        return taken, [row for row in rows if row[:2] in keys]

    def fence_everyone(self, *, commits_seen: int = 0) -> None:
        """End every claim. If more commits were seen here than it has taken, mark its partitions as behind."""
        self._run(scripts.FENCE_EVERYONE, commits_seen)


class SpreadState:
    """A SpreadState is the State of one scope, on several servers."""

    def __init__(self, servers: Sequence[RedisServer], prefix: str, scope: str) -> None:
        self._parts = [
            _Part(server, prefix, scope, Place(number, len(servers))) for number, server in enumerate(servers, 1)
        ]
        self._seen: dict[int, list[int]] = {}
        """For each claimed partition, this is how many commits each server had taken when it last looked."""

    def _home(self, partition: int) -> _Part:
        return self._parts[partition % len(self._parts)]

    def claim(self, partition: int) -> Claim:
        """Take over a partition on every server, and finish what its last owner left half done."""
        for part in self._parts:
            part.require_own()
        self._seen[partition] = self._notice_lost_commits()
        home, key = self._home(partition), str(partition)
        claim = home.claim(partition)
        for part in self._parts:
            if part is not home:
                part.hold(claim)
        if unsent := home.read(_NOTES, [key]).get(key, {}).get(_UNSENT):
            self._pass_on(claim, _decode_unsent(unsent))
        return claim

    def _notice_lost_commits(self) -> list[int]:
        """Fence everyone if some server has gone back in time. Return how many commits each server has taken."""
        notes = [note for part in self._parts for note in part.read(_NOTES, list(part.keys(_NOTES))).values()]
        seen = [_decode_seen(note[_SEEN]) for note in notes]
        taken = [part.commits_taken() for part in self._parts]  # These are read last, so they can only have grown.
        most = [max(counts) for counts in zip(taken, *seen, strict=True)]
        if most != taken:
            for part, count in zip(self._parts, most, strict=True):
                part.fence_everyone(commits_seen=count)
        return most

    def positions(self) -> dict[int, Position]:
        """Return the positions from every server."""
        return {partition: position for part in self._parts for partition, position in part.positions().items()}

    def read(self, table: str, keys: Collection[str]) -> dict[str, dict[str, bytes]]:
        """Return the fields that the keys have on any server."""
        found: dict[str, dict[str, bytes]] = {}
        for part in self._parts:
            for key, fields in part.read(table, keys).items():
                found.setdefault(key, {}).update(fields)
        return found

    def keys(self, table: str) -> Iterator[str]:
        """Yield a table's keys in no order. One that partitions on several servers have written comes from each."""
        for part in self._parts:
            yield from part.keys(table)

    def count(self, table: str) -> int:
        """Add up the servers' counts. A key that partitions on several servers have written counts on each."""
        return sum(part.count(table) for part in self._parts)

    def due(self, claims: Collection[Claim], now: float, limit: int, since: float = -FOREVER) -> dict[int, list[str]]:
        """Return the due timers from each partition's home. It fails if any server could take no commit."""
        found: dict[int, list[str]] = {}
        for part in self._parts:
            found |= part.due([claim for claim in claims if self._home(claim.partition) is part], now, limit, since)
        return {claim.partition: found[claim.partition] for claim in claims}

    def count_due(self, partitions: Collection[int], now: float) -> int:
        """Count the due timers on every server."""
        return sum(part.count_due(partitions, now) for part in self._parts)

    def commit(
        self, claim: Claim, rows: Sequence[Row], timers: Mapping[str, float | None], position: Position | None
    ) -> None:
        """Store everything on the partition's home, and then amend whatever other servers have of the same fields."""
        notes: list[Row] = []
        unsent: dict[int, list[Row]] = {}
        if rows or timers or (position and position.outbox):
            notes, unsent = self._ask_the_others(claim, rows)
        self._home(claim.partition).commit(claim, [*rows, *notes], timers, position)
        if unsent:
            self._pass_on(claim, unsent)

    def _ask_the_others(self, claim: Claim, rows: Sequence[Row]) -> tuple[list[Row], dict[int, list[Row]]]:
        """Check that no other server has lost anything. Return the notes to commit, and the rows for those servers."""
        places = packed((table, key, field, None) for table, key, field, _ in rows)
        seen, unsent = self._seen.setdefault(claim.partition, [0] * len(self._parts)), {}
        for index, part in enumerate(self._parts):
            if part is not self._home(claim.partition):
                seen[index], shared = part.compare(claim, places, rows, seen[index])
                if shared:
                    unsent[index] = shared
        notes: list[Row] = [(_NOTES, str(claim.partition), _SEEN, _encode(seen))]
        if unsent:
            notes.append((_NOTES, str(claim.partition), _UNSENT, _encode(unsent)))
        return notes, unsent

    def _pass_on(self, claim: Claim, unsent: Mapping[int, Sequence[Row]]) -> None:
        """Give other servers their rows of the last commit. If that fails the claim ends, so that the next does it."""
        home = self._home(claim.partition)
        try:
            for index, rows in unsent.items():
                self._parts[index].commit(claim, rows, {}, None)
            home.commit(claim, [(_NOTES, str(claim.partition), _UNSENT, None)], {}, None)
        except BaseException:
            home.give_up(claim)
            raise


def open_redis_state(servers: Sequence[RedisServer], prefix: str, scope: str) -> State:
    """Return a scope's state on one server or on several."""
    return RedisState(servers[0], prefix, scope) if len(servers) == 1 else SpreadState(servers, prefix, scope)
