"""The cache for threads."""

import functools
import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Protocol, Self, overload

from ._base import BaseCache, BaseFilter
from ._io.client import SyncClient
from ._io.threads import Threads, run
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
    def __call__[**P, T](self, function: Callable[P, Tagged[T]], /) -> Callable[P, T]: ...
    @overload
    def __call__[**P, T](self, function: Callable[P, T], /) -> Callable[P, T]: ...


class SyncIdFilter(BaseFilter):
    """The ids of a table. `SyncCache.id_filter` makes one."""

    def add(self, *ids: Word) -> None:
        """Call it between INSERT and COMMIT, and roll back if it raises."""
        run(self._keeper().add(list(map(word_bytes, ids))))

    def wait_until_trusted(self, wait_ms: int = 120_000) -> bool:
        """Whether it was in time. Until then, reads pass unfiltered."""
        return run(self._keeper().wait_until_trusted(wait_ms / 1000))


class SyncCache(BaseCache[SyncClient]):
    """A read-through cache, locks and rate limits, for any number of threads. Make one, also before a fork."""

    _runtime = Threads
    _clients = SyncClient
    _wrong_client = "SyncCache takes a redis.Redis or redis.RedisCluster (Cache takes those of redis.asyncio)"

    def get_or_load[T](
        self,
        key: Key,
        loader: Callable[[], Tagged[T] | T],
        *,
        id_filter: SyncIdFilter | None = None,
        item: Word | None = None,
    ) -> T | None:
        """The key's value, loaded by one caller in the fleet if need be. None means that there is no such row.

        With `id_filter`, an `item` that it lacks is None at once.
        """
        value: T | None = run(self._get(key, loader, id_filter, item))
        return value

    def get_many[K: (str, bytes), T](
        self, keys: Iterable[K], loader: Callable[[list[K]], Mapping[K, Tagged[T] | T]]
    ) -> list[T | None]:
        """The keys' values, in order. The loader gets the keys to load, and leaves out those without a row."""
        return run(self._get_many(keys, loader))

    def cached(
        self,
        key: str,
        *,
        tags: Iterable[str] = (),
        id_filter: SyncIdFilter | None = None,
        item: str | None = None,
    ) -> Decorator:
        """Makes a function the loader of `key`. The key, tags and item are format strings of its parameters."""

        def decorate(function: Callable[..., Any]) -> Any:
            if inspect.iscoroutinefunction(function):
                raise TypeError(f"{function.__qualname__} is async; use Cache with redis.asyncio")
            templates = Templates(function, key, tags, item)

            @functools.wraps(function)
            def read(*args: Any, **kwargs: Any) -> Any:
                def load() -> Tagged[Any]:
                    return with_tags(function(*args, **kwargs), its_tags)

                its_key, its_tags, its_item = templates.fill(args, kwargs)
                return run(self._get(its_key, load, id_filter, its_item))

            return read

        return decorate

    def refresh(self, key: Key, loader: Callable[[], object]) -> None:
        """Returns once a load that began after this call has been stored. Readers keep the old value until then."""
        run(self._refresh(key, loader))

    def put(self, key: Key, value: object, *, tags: Iterable[Word] = ()) -> None:
        """Stores a row after its commit. None, or a value that cannot be stored, purges the key."""
        run(self._put(key, value, tags))

    def purge(self, *keys: Key, soft: bool = False) -> None:
        """Call it after the commit. With `soft`, the old value is served within `stale_ms` while it reloads."""
        run(self._purge(keys, soft))

    def purge_tags(self, *tags: Word, soft: bool = False) -> None:
        """Purges every key that has one of the tags."""
        run(self._purge_tags(tags, soft))

    def clear(self, prefix: Key) -> None:
        """Removes the cache entries whose keys start with `prefix`, and no other kind of key."""
        run(self._clear(prefix))

    def id_filter(
        self,
        name: Key,
        ids_after: Callable[[str | None], tuple[Iterable[Word], str | int | None]],
        *,
        capacity: int,
        error_rate: float = 0.001,
        wait_for_inserts: Callable[[], object] | None = None,
        longest_insert_ms: int = 30_000,
    ) -> SyncIdFilter:
        """A filter that the package keeps built and trusted, under the key `name`.

        `ids_after(mark)` gives the next page of ids and the mark of its last row, from the start for None.
        `wait_for_inserts` returns once the inserts that are open have ended; by default after `longest_insert_ms`.
        """
        return SyncIdFilter(
            self._engine,
            Table(key_bytes(name), ids_after, capacity, error_rate, wait_for_inserts, longest_insert_ms),
        )

    @contextmanager
    def lock(
        self,
        *keys: Key,
        ttl_ms: int = 10_000,
        wait_ms: int = 0,
        read: bool = False,
        permits: int | None = None,
        on_lost: Callable[[], object] = lambda: None,
    ) -> Iterator[Hold]:
        """Holds and renews a lock on all the keys. If it was lost, the end of the block raises LockLostError.

        It is exclusive, or shared among those who `read`, or among up to `permits` holders. A thread cannot be
        stopped, so long work should call `hold.check()`, or give `on_lost`, which another thread calls at once.
        """
        locks = self._engine.locks
        hold = run(locks.acquire(Claim.of(keys, ttl_ms, wait_ms, read, permits), on_lost))
        try:
            yield hold
        finally:
            run(locks.release(hold))
        hold.check()

    def rate_limit(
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
        return run(limits.take(self._engine.servers, key_bytes(key), limit, period_ms, burst, cost, ban_ms))

    def hot_keys(self, count: int = 10) -> dict[str, float]:
        """The most read keys with their estimated reads a second, hottest first."""
        return run(self._hot_keys(count))

    def check(self) -> None:
        """Raises unless every primary answers and has the module. For start-up, or a health check."""
        run(self._engine.check())

    def drain(self) -> None:
        """Waits for the refreshes in the background."""
        run(self._engine.background.drain())

    def close(self) -> None:
        """Drains, tries the kept purges once more, and closes the cache's connections, but not the client."""
        run(self._engine.close())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
