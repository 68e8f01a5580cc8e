"""The runtime for threads: its coroutines block, and never suspend."""

import inspect
import threading
import time
from collections.abc import Callable, Coroutine
from contextvars import Context
from typing import Any
from weakref import WeakSet

import redis

from .resp import Reply
from .runtime import SILENCE, Work


def run[T](coroutine: Coroutine[Any, Any, T]) -> T:
    try:
        coroutine.send(None)
    except StopIteration as end:
        result: T = end.value
        return result
    raise AssertionError("a coroutine suspended without an event loop")


class ThreadSignal:
    def __init__(self) -> None:
        self._event = threading.Event()

    def set(self) -> None:
        self._event.set()

    async def wait(self, seconds: float | None = None) -> bool:
        return self._event.wait(seconds and min(seconds, threading.TIMEOUT_MAX))


class BlockingWire:
    def __init__(self, connection: redis.Connection) -> None:
        self.connection = connection

    async def open(self) -> None:
        self.connection.connect()

    async def send(self, data: bytes) -> None:
        self.connection.send_packed_command((data,), check_health=False)

    async def receive(self, count: int) -> list[Reply]:
        return [self._read()] if count == 1 else [self._read() for _ in range(count)]

    async def poll(self, seconds: float) -> Reply:
        return self._read() if self.connection.can_read(seconds) else SILENCE

    async def is_spent(self) -> bool:
        try:
            return self.connection.can_read()
        except redis.ConnectionError:
            return True

    async def close(self) -> None:
        self.connection.disconnect()

    def _read(self) -> Reply:
        try:
            return self.connection.read_response()
        except redis.ResponseError as error:
            return error


class Threads:
    def __init__(self) -> None:
        self._wires: WeakSet[BlockingWire] = WeakSet()

    def signal(self) -> ThreadSignal:
        return ThreadSignal()

    def wire(self, connection_class: type, settings: dict[str, Any], timeout: float) -> BlockingWire:
        wire = BlockingWire(connection_class(**settings, socket_timeout=timeout, socket_connect_timeout=timeout))
        self._wires.add(wire)
        return wire

    def spawn(self, work: Work, context: Context, *, is_service: bool) -> None:
        threading.Thread(target=context.run, args=(run, work), name="cachewall", daemon=is_service).start()

    def interrupt_services(self) -> None:
        """A thread cannot be cancelled. It stops at its next pause."""

    def leave_to_parent(self) -> None:
        # In another process than the one that connected, redis-py does not shut the socket down.
        for wire in list(self._wires):
            wire.connection.disconnect()

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)  # noqa: ASYNC251

    async def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        result = function(*arguments)
        if inspect.iscoroutine(result):
            result.close()
            raise TypeError("SyncCache cannot await a coroutine; use Cache with redis.asyncio")
        return result
