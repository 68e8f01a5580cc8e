"""An in-process level above Redis, kept current by CLIENT TRACKING."""

import asyncio
import time
from typing import NamedTuple

from redis.asyncio import Connection
from redis.exceptions import RedisError

from cachewall import Answer, Cache, Load, call, log


class Copy(NamedTuple):
    value: bytes | None
    until: float


class LocalLevel:
    """Keeps up to `max_keys` keys that start with `prefix`, while `listen` runs as a task."""

    def __init__(self, cache: Cache, prefix: str, *, max_keys: int = 10_000, max_ms: int = 60_000) -> None:
        self.cache, self.prefix, self.max_keys, self.max_ms = cache, prefix, max_keys, max_ms
        self.is_listening = False
        self._copies: dict[bytes, Copy] = {}

    async def get_or_load(self, key: str, load: Load) -> bytes | None:
        if not (self.is_listening and key.startswith(self.prefix)):
            return await self.cache.get_or_load(key, load)
        name, now = key.encode(), time.monotonic()
        copy = self._copies.pop(name, None)
        # Put back last, so that the first key is the least recently used.
        self._copies[name] = copy = copy or Copy(None, until=now)
        if now < copy.until:
            return copy.value
        if len(self._copies) > self.max_keys:
            del self._copies[next(iter(self._copies))]

        answer: Answer = await call(self.cache.redis, "CACHE.GET", key)
        status, value, _, ms = answer
        if status not in (b"hit", b"absent"):
            return await self.cache.get_or_load(key, load)
        # News of a change can overtake the reply. It then has removed the expired copy.
        if self._copies.get(name) is copy:
            self._copies[name] = Copy(value, now + (self.max_ms if ms < 0 else min(ms, self.max_ms)) / 1000)
        return value

    async def listen(self, connection: Connection) -> None:
        """`connection` is one of its own to the same server, made with `protocol=2`."""
        task = asyncio.current_task()
        assert task
        while True:
            try:
                await self._subscribe(connection)
                self.is_listening = True
                while not task.cancelling():  # As in `call`, a send may have swallowed the cancel.
                    await self._take_news(connection)
                raise asyncio.CancelledError
            except RedisError as error:
                log.warning("the in-process level is off: %s", error)
            finally:
                self.is_listening = False
                self._copies.clear()
                await connection.disconnect(nowait=True)
            await asyncio.sleep(0.5)

    async def _subscribe(self, connection: Connection) -> None:
        async def ask(*words: object) -> object:
            await connection.send_command(*words)
            return await connection.read_response()

        own_id = await ask("CLIENT", "ID")
        await ask("CLIENT", "TRACKING", "ON", "REDIRECT", own_id, "BCAST", "PREFIX", self.prefix)
        await ask("SUBSCRIBE", "__redis__:invalidate")

    async def _take_news(self, connection: Connection) -> None:
        news = await connection.read_response(timeout=1)
        if news is None:  # A dead connection is silent too. Its PING runs into the socket timeout.
            await connection.send_command("PING")
            news = await connection.read_response()
        match news:
            case [b"message", _, None]:  # A flush.
                self._copies.clear()
            case [b"message", _, names]:
                for name in names:
                    self._copies.pop(name, None)
