"""The runtime for asyncio."""

import asyncio
import inspect
import os
from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import Context
from typing import Any
from weakref import WeakSet

import redis
from redis.asyncio import Connection
from redis.asyncio.sentinel import SentinelManagedConnection

from .resp import Reply
from .runtime import SILENCE, Work

TICKS_PER_TIMEOUT = 20
REPLIES_PER_TIMEOUT = 256
# Up to asyncio's high-water mark, a write does not wait.
BUFFERED_BYTES = 64 * 1024


class TaskSignal:
    def __init__(self) -> None:
        self._event = asyncio.Event()

    def set(self) -> None:
        self._event.set()

    async def wait(self, seconds: float | None = None) -> bool:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._event.wait()
        return self._event.is_set()


class AsyncWire:
    def __init__(self, connection: Connection, timeout: float) -> None:
        self._connection, self._timeout = connection, timeout

    async def open(self) -> None:
        connection = self._connection
        if isinstance(connection, SentinelManagedConnection):
            # The sentinels have time-outs of their own, after which the next one is asked.
            address = await connection.connection_pool.get_master_address()
            await self._in_time(connection.connect_to(address))
        else:
            await self._in_time(connection.connect())

    async def send(self, data: bytes) -> None:
        sending = self._connection.send_packed_command(data, check_health=False)
        await (sending if len(data) < BUFFERED_BYTES else self._in_time(sending))

    async def receive(self, count: int) -> list[Reply]:
        replies: list[Reply] = []
        while left := count - len(replies):
            replies += await self._in_time(self._read(min(left, REPLIES_PER_TIMEOUT)))
        return replies

    async def poll(self, seconds: float) -> Reply:
        try:
            async with asyncio.timeout(seconds):
                return (await self._read(1))[0]
        except TimeoutError:
            return SILENCE

    async def is_spent(self) -> bool:
        try:
            return bool(await self._connection.can_read())
        except redis.ConnectionError:
            return True

    async def close(self) -> None:
        await self._connection.disconnect(nowait=True)

    async def _read(self, count: int) -> list[Reply]:
        replies: list[Reply] = []
        for _ in range(count):
            try:
                replies.append(await self._connection.read_response(disconnect_on_error=False))
            except redis.ResponseError as error:
                replies.append(error)
        return replies

    async def _in_time[T](self, step: Awaitable[T]) -> T:
        """Counts ticks of the event loop, so that a loop that is blocked or busy is not taken for a silent server."""
        loop, tick_s = asyncio.get_running_loop(), self._timeout / TICKS_PER_TIMEOUT
        alarm: asyncio.TimerHandle

        def tick(left: int) -> None:
            nonlocal alarm
            if left:
                alarm = loop.call_later(tick_s, tick, left - 1)
            else:
                limit.reschedule(0)

        try:
            async with asyncio.timeout(None) as limit:
                alarm = loop.call_later(tick_s, tick, TICKS_PER_TIMEOUT - 1)
                try:
                    return await step
                finally:
                    alarm.cancel()
        except TimeoutError:
            raise redis.TimeoutError(f"no answer in {self._timeout} s") from None


class Tasks:
    def __init__(self) -> None:
        self._tasks: dict[asyncio.Task[None], bool] = {}
        self._connections: WeakSet[Connection] = WeakSet()

    def signal(self) -> TaskSignal:
        return TaskSignal()

    def wire(self, connection_class: type, settings: dict[str, Any], timeout: float) -> AsyncWire:
        # redis-py's own time-outs would take a blocked event loop for a silent server.
        connection = connection_class(**settings, socket_timeout=None, socket_connect_timeout=None)
        self._connections.add(connection)
        return AsyncWire(connection, timeout)

    def spawn(self, work: Work, context: Context, *, is_service: bool) -> None:
        task = asyncio.create_task(work, name="cachewall", context=context)
        self._tasks[task] = is_service
        task.add_done_callback(self._tasks.pop)

    def interrupt_services(self) -> None:
        for task, is_service in self._tasks.items():
            if is_service:
                # A task that is cancelled before its first step would skip its clean-up.
                task.get_loop().call_soon(task.cancel)

    def leave_to_parent(self) -> None:
        # Closing a transport would take it out of the selector, which the parent shares.
        with open(os.devnull) as nothing:
            for connection in list(self._connections):
                if (writer := connection._writer) and not writer.is_closing():
                    os.dup2(nothing.fileno(), writer.get_extra_info("socket").fileno(), inheritable=False)

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        result = function(*arguments)
        return await result if inspect.isawaitable(result) else result
