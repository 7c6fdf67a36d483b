"""The audit trail: who read which patients' data, and when. It is never trimmed."""

from collections.abc import Iterable, Iterator

import msgspec
from starlette.requests import Request

from shared.chart.time import Clock
from shared.storage.ports import Log, Message, Topic, scan
from shared.web.access import client_of
from shared.web.appender import Appender


class Disclosure(msgspec.Struct, frozen=True):
    """Part of the stored format."""

    time: float
    client: str
    address: str
    action: str
    patients: tuple[str, ...]

    def message(self) -> Message:
        return Message(Topic.AUDIT, "", msgspec.msgpack.encode(self))


class Audit:
    def __init__(self, appender: Appender, clock: Clock) -> None:
        self._appender, self._clock = appender, clock

    async def record(self, request: Request, patients: Iterable[str], client: str = "", action: str = "") -> None:
        """Await this before answering, so that nothing is disclosed which the trail does not hold."""
        address = request.client.host if request.client else ""
        action = action or f"{request.method} {request.url.path}"
        disclosure = Disclosure(
            self._clock(), client or client_of(request), address, action, tuple(sorted(set(patients)))
        )
        await self._appender.append([disclosure.message()])


def trail(log: Log) -> Iterator[Disclosure]:
    return (msgspec.msgpack.decode(entry.value, type=Disclosure) for entry in scan(log, Topic.AUDIT))
