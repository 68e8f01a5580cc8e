"""The cache for asyncio."""

import asyncio
import functools
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterable, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any, Protocol, Self, overload

from ._base import BaseCache, BaseFilter
from ._io.client import AsyncClient
from ._io.tasks import Tasks
from ._options import Key, Word, key_bytes, word_bytes
from ._rules import limits
from ._rules.filters import Table
from ._rules.holds import Hold
from ._rules.limits import Rate
from ._rules.locks import Claim
from ._rules.rows import Tagged
from ._templates import Templates, with_tags


class Decorator(Protocol):
    @overload
    def __call__[**P, T](
        self, function: Callable[P, Awaitable[Tagged[T]]], /
    ) -> Callable[P, Coroutine[Any, Any, T]]: ...
    @overload
    def __call__[**P, T](self, function: Callable[P, Awaitable[T]], /) -> Callable[P, Coroutine[Any, Any, T]]: ...


class IdFilter(BaseFilter):
    """The ids of a table. `Cache.id_filter` makes one."""

    async def add(self, *ids: Word) -> None:
        """Call it between INSERT and COMMIT, and roll back if it raises."""
        await self._keeper().add(list(map(word_bytes, ids)))

    async def wait_until_trusted(self, wait_ms: int = 120_000) -> bool:
        """Whether it was in time. Until then, reads pass unfiltered."""
        return await self._keeper().wait_until_trusted(wait_ms / 1000)


class Cache(BaseCache[AsyncClient]):
    """A read-through cache, locks and rate limits, for one event loop. Make one, and keep it."""

    _runtime = Tasks
    _clients = AsyncClient
    _wrong_client = "Cache takes a client from redis.asyncio (SyncCache takes the others)"

    async def get_or_load[T](
        self,
        key: Key,
        loader: Callable[[], Awaitable[Tagged[T] | T]],
        *options: str | int,
        id_filter: IdFilter | None = None,
        item: Word | None = None,
    ) -> T | None:
        """The key's value, loaded by one caller in the fleet if need be. None means that there is no such row.

        With `id_filter`, an `item` that it lacks is None at once. `options` may be `"MAXWAIT", ms`, which
        changes nothing, as a waiter is always woken by the fill.
        """
        if options and (len(options) != 2 or options[0] != "MAXWAIT"):
            raise TypeError(f"get_or_load takes no {options[0]!r}: see refresh(), id_filter= and the cache's options")
        value: T | None = await self._get(key, loader, id_filter, item)
        return value

    async def get_many[K: (str, bytes), T](
        self, keys: Iterable[K], loader: Callable[[list[K]], Awaitable[Mapping[K, Tagged[T] | T]]]
    ) -> list[T | None]:
        """The keys' values, in order. The loader gets the keys to load, and leaves out those without a row."""
        return await self._get_many(keys, loader)

    def cached(
        self,
        key: str,
        *,
        tags: Iterable[str] = (),
        id_filter: IdFilter | None = None,
        item: str | None = None,
    ) -> Decorator:
        """Makes a function the loader of `key`. The key, tags and item are format strings of its parameters."""

        def decorate(function: Callable[..., Awaitable[Any]]) -> Any:
            templates = Templates(function, key, tags, item)

            @functools.wraps(function)
            async def read(*args: Any, **kwargs: Any) -> Any:
                async def load() -> Tagged[Any]:
                    return with_tags(await function(*args, **kwargs), its_tags)

                its_key, its_tags, its_item = templates.fill(args, kwargs)
                return await self._get(its_key, load, id_filter, its_item)

            return read

        return decorate

    async def refresh(self, key: Key, loader: Callable[[], Awaitable[object]]) -> None:
        """Returns once a load that began after this call has been stored. Readers keep the old value until then."""
        await self._refresh(key, loader)

    async def put(self, key: Key, value: object, *, tags: Iterable[Word] = ()) -> None:
        """Stores a row after its commit. None, or a value that cannot be stored, purges the key."""
        await self._put(key, value, tags)

    async def purge(self, *keys: Key, soft: bool = False) -> None:
        """Call it after the commit. With `soft`, the old value is served within `stale_ms` while it reloads."""
        await self._purge(keys, soft)

    async def purge_tags(self, *tags: Word, soft: bool = False) -> None:
        """Purges every key that has one of the tags."""
        await self._purge_tags(tags, soft)

    async def clear(self, prefix: Key) -> None:
        """Removes the cache entries whose keys start with `prefix`, and no other kind of key."""
        await self._clear(prefix)

    def id_filter(
        self,
        name: Key,
        ids_after: Callable[[str | None], Awaitable[tuple[Iterable[Word], str | int | None]]],
        *,
        capacity: int,
        error_rate: float = 0.001,
        wait_for_inserts: Callable[[], Awaitable[object]] | None = None,
        longest_insert_ms: int = 30_000,
    ) -> IdFilter:
        """A filter that the package keeps built and trusted, under the key `name`.

        `ids_after(mark)` gives the next page of ids and the mark of its last row, from the start for None.
        `wait_for_inserts` returns once the inserts that are open have ended; by default after `longest_insert_ms`.
        """
        return IdFilter(
            self._engine,
            Table(key_bytes(name), ids_after, capacity, error_rate, wait_for_inserts, longest_insert_ms),
        )

    @asynccontextmanager
    async def lock(
        self,
        *keys: Key,
        ttl_ms: int = 10_000,
        wait_ms: int = 0,
        read: bool = False,
        permits: int | None = None,
    ) -> AsyncIterator[Hold]:
        """Holds and renews a lock on all the keys. Losing it cancels the block and raises LockLostError.

        It is exclusive, or shared among those who `read`, or among up to `permits` holders.
        """
        locks, block = self._engine.locks, asyncio.timeout(None)

        def stop_block() -> None:
            with suppress(RuntimeError):  # It has not begun yet.
                block.reschedule(0)

        hold = await locks.acquire(Claim.of(keys, ttl_ms, wait_ms, read, permits), stop_block)
        try:
            async with block:
                yield hold
        except TimeoutError:
            if not block.expired():
                raise
        finally:
            await locks.release(hold)
        hold.check()

    async def rate_limit(
        self,
        key: Key,
        limit: int,
        period_ms: int,
        *,
        burst: int | None = None,
        cost: int = 1,
        ban_ms: int | None = None,
    ) -> Rate:
        """Takes `cost` of `limit` units a period. With `ban_ms`, the first refusal refuses all for that long."""
        return await limits.take(self._engine.servers, key_bytes(key), limit, period_ms, burst, cost, ban_ms)

    async def hot_keys(self, count: int = 10) -> dict[str, float]:
        """The most read keys with their estimated reads a second, hottest first."""
        return await self._hot_keys(count)

    async def check(self) -> None:
        """Raises unless every primary answers and has the module. For start-up, or a health check."""
        await self._engine.check()

    async def drain(self) -> None:
        """Waits for the refreshes in the background."""
        await self._engine.background.drain()

    async def aclose(self) -> None:
        """Drains, tries the kept purges once more, and closes the cache's connections, but not the client."""
        await self._engine.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()
