"""A read-through cache and a lock guard for cachewall, on redis-py and asyncio. Copy this file.

It takes a `Redis` or a `RedisCluster` that answers in bytes, as they do by default.
"""

import asyncio
import logging
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from redis.asyncio import Redis, RedisCluster
from redis.exceptions import RedisClusterException, RedisError
from redis.typing import EncodableT

Client = Redis | RedisCluster
Load = Callable[[], Awaitable[bytes | None]]
"""Reads a row from the database. None means that there is no such row."""
Answer = tuple[bytes, bytes | None, int, int]
"""The status, value, lease and ms of a read."""

REDIS_ERRORS = (RedisError, RedisClusterException)
log = logging.getLogger(__name__)


class UnavailableError(Exception):
    """There is no value, and the database is failing or busy."""


class LockBusyError(Exception):
    """Another caller holds the lock."""


class LockLostError(Exception):
    """The lock was lost, so another caller may have held it."""


async def call(redis: Client, command: str, *args: EncodableT) -> Any:
    task, route = asyncio.current_task(), {}
    assert task
    cancels = task.cancelling()
    # The cluster client cannot route names with two dots.
    if isinstance(redis, RedisCluster) and command.startswith("CW."):
        await redis.initialize()
        route["target_nodes"] = redis.get_node_from_key(str(args[0]))
    reply = await redis.execute_command(command, *args, **route)
    if task.cancelling() > cancels:  # On Python 3.11, redis-py swallows a cancel that meets its send.
        raise asyncio.CancelledError
    return reply


@dataclass
class Cache:
    """The rows of one database. All callers that name the same `group` share its `max_loads`."""

    redis: Client
    group: str
    max_loads: int = 20
    fresh_ms: int = 60_000
    stale_ms: int = 0
    wait_ms: int = 3_000
    _tasks: set[asyncio.Task[object]] = field(default_factory=set, init=False)

    async def get_or_load(self, key: str, load: Load, *options: EncodableT) -> bytes | None:
        """`options` are further options of CACHE.GETOREXPIRE. Cancelling hands the lease back."""
        now = asyncio.get_running_loop().time
        deadline = now() + self.wait_ms / 1000
        while True:
            status, value, lease, ms = await self._read(key, options)
            match status:
                case b"hit" | b"stale" | b"absent":
                    return value
                case b"load":
                    return await self._load(key, lease, load)
                case b"refresh":
                    self._in_background(self._load(key, lease, load))
                    return value
                case b"wait" if now() < deadline:
                    await asyncio.sleep(ms / 1000)
                case _:  # `failed`, or the wait is over.
                    raise UnavailableError(key)

    async def drain(self) -> None:
        """Waits for the work in the background. Call it before closing the client."""
        while self._tasks:
            await asyncio.wait(self._tasks)

    async def _read(self, key: str, options: tuple[EncodableT, ...]) -> Answer:
        group = ("GROUP", self.group, self.max_loads, "BREAKER", 5, 1000)
        reading: asyncio.Task[Answer] = asyncio.create_task(
            call(self.redis, "CACHE.GETOREXPIRE", key, *group, *options)
        )

        async def hand_back() -> None:
            _, _, lease, _ = await reading
            if lease:
                await self._end("CACHE.FAIL", key, lease, "BACKOFF", 0)

        try:
            return await asyncio.shield(reading)
        except asyncio.CancelledError:  # The reply is still on its way, and may carry a lease.
            self._in_background(hand_back())
            raise

    async def _load(self, key: str, lease: int, load: Load) -> bytes | None:
        try:
            value = await load()
        except asyncio.CancelledError:
            self._in_background(self._end("CACHE.FAIL", key, lease, "BACKOFF", 0))
            raise
        except Exception:
            await self._end("CACHE.FAIL", key, lease)
            raise
        if value is None:
            await self._end("CACHE.ABSENT", key, lease)
        else:
            await self._end("CACHE.FILL", key, lease, value, self.fresh_ms, "STALE", self.stale_ms)
        return value

    async def _end(self, command: str, key: str, *args: EncodableT) -> None:
        # An answer of 0 is normal: the row changed meanwhile, and the next reader loads it again.
        await asyncio.wait([self._in_background(call(self.redis, command, key, *args))])

    def _in_background(self, work: Coroutine[None, None, object]) -> asyncio.Task[object]:
        """The work outlives a cancelled caller, and its failure is only logged: a lease runs out anyway."""

        def finish(task: asyncio.Task[object]) -> None:
            self._tasks.remove(task)
            if not task.cancelled() and task.exception():
                log.warning("a refresh or the end of a lease failed", exc_info=task.exception())

        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(finish)
        return task


class Hold(NamedTuple):
    fence: int
    """Rises with every grant. Have the database refuse writes with an older one."""
    token: str


@asynccontextmanager
async def lock(redis: Client, key: str, *, ttl_ms: int = 10_000, wait_ms: int = 0) -> AsyncIterator[Hold]:
    """Holds and renews an exclusive lock. Losing it cancels the block and raises LockLostError.

    A waiter takes up a connection, so keep `wait_ms` under the client's `socket_timeout`.
    """
    token, ttl, now = secrets.token_hex(16), ttl_ms / 1000, asyncio.get_running_loop().time

    async def keep(deadline: asyncio.Timeout) -> None:
        while True:
            await asyncio.sleep(ttl / 4)
            asked = now()
            try:
                is_held = await call(redis, "LOCK.RENEW", key, token, ttl_ms)
            except REDIS_ERRORS as error:
                log.warning("could not renew %s: %s", key, error)
                continue
            if not deadline.expired():
                deadline.reschedule(asked + ttl if is_held else now())

    is_lost = False
    try:
        if wait_ms:
            await call(redis, "LOCK.ACQUIRE", key, token, ttl_ms, "MAXWAIT", wait_ms)
        # A hold is counted from when it was asked for. After a wait, asking again starts it afresh.
        deadline = asyncio.timeout(ttl)
        fence = await call(redis, "LOCK.ACQUIRE", key, token, ttl_ms)
        if fence is None:
            raise LockBusyError(key)
        try:
            async with deadline:
                keeper = asyncio.create_task(keep(deadline))
                try:
                    yield Hold(fence, token)
                finally:
                    keeper.cancel()
        except TimeoutError:
            if not deadline.expired():
                raise
        is_lost = deadline.expired()
    finally:
        # This also covers a grant whose reply was never read.
        try:
            is_lost |= not await call(redis, "LOCK.RELEASE", key, token)
        except REDIS_ERRORS as error:
            log.warning("could not release %s, which will run out: %s", key, error)
    if is_lost:
        raise LockLostError(key)
