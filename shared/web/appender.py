"""Durable appends from request handlers. Those that arrive during one write share the next."""

import asyncio
from collections.abc import Sequence

from shared.storage.ports import Log, Message, StorageError
from shared.telemetry.logs import summary

MAX_WAITING_BYTES = 512 << 20


class Appender:
    def __init__(self, log: Log) -> None:
        self._log = log
        self._waiting: list[tuple[Sequence[Message], asyncio.Future[None]]] = []
        self._waiting_bytes = 0
        self._writer: asyncio.Task[None] | None = None
        self.failure = ""

    async def append(self, messages: Sequence[Message]) -> None:
        """Durable once it returns. Raises StorageError."""
        if self._waiting_bytes > MAX_WAITING_BYTES:
            raise StorageError("Storage is not keeping up.")
        stored = asyncio.get_running_loop().create_future()
        self._waiting.append((messages, stored))
        self._waiting_bytes += sum([len(message.value) for message in messages])
        if self._writer is None:
            self._writer = asyncio.create_task(self._write())
        await stored

    async def _write(self) -> None:
        while self._waiting:
            group, self._waiting, self._waiting_bytes = self._waiting, [], 0
            failure = None
            try:
                await asyncio.to_thread(self._log.append, [message for messages, _ in group for message in messages])
            except Exception as error:
                failure = error
                # Those that queued behind a failed write are refused with it, rather than each after a wait of its own.
                group, self._waiting, self._waiting_bytes = group + self._waiting, [], 0
            self.failure = summary(failure) if failure else ""
            for _, stored in group:
                if not stored.done():
                    stored.set_exception(failure) if failure else stored.set_result(None)
        self._writer = None
