"""What `Cache` and `SyncCache` share: their settings, and the checking of their arguments."""

import copy
from collections.abc import Callable, Coroutine, Iterable
from dataclasses import replace
from typing import Any, ClassVar, Self

from ._engine import Engine
from ._io.client import AsyncClient, SyncClient, Target
from ._io.runtime import Runtime, Work
from ._options import (
    Key,
    Options,
    Policy,
    Word,
    check_collection,
    check_range,
    key_bytes,
    tag_bytes,
    word_bytes,
)
from ._rules.filters import Keeper, Member, Table
from ._rules.rows import Query, Tagged
from ._rules.writes import Purge
from .codecs import JSON, Codec


class BaseFilter:
    def __init__(self, engine: Engine, table: Table) -> None:
        self._engine, self._table = engine, table

    def start(self) -> None:
        """Starts keeping the filter in this process. Its first use does so too."""
        self._keeper()

    def _keeper(self) -> Keeper:
        return self._engine.keeper(self._table)


class BaseCache[Client: (SyncClient, AsyncClient)]:
    _runtime: ClassVar[type[Runtime]]
    _clients: ClassVar[Any]
    _wrong_client: ClassVar[str]

    def __init__(
        self,
        redis: Client,
        group: str = "default",
        max_loads: int = 20,
        fresh_ms: int = 60_000,
        stale_ms: int = 0,
        wait_ms: int = 35_000,
        *,
        codec: Codec = JSON,
        settle_ms: int = 1000,
        timeout_ms: int = 1000,
        outage_loads: int | None = None,
        outage_errors: Iterable[type[Exception]] = (),
        max_refreshes: int = 16,
        max_kept_purges: int = 10_000,
        local_keys: int = 0,
        local_prefixes: Iterable[Key] = (),
    ) -> None:
        """Takes the client's settings, and connects at the first call.

        Args:
            group: All caches that name the same group share its `max_loads` and its breaker.
            max_loads: The most loaders that run at once in the whole fleet.
            fresh_ms: How long a value is fresh, less some jitter.
            stale_ms: How long it is then still served while one caller reloads it.
            wait_ms: How long a read waits for another caller's load, or for a place.
            codec: Turns values into bytes and back.
            settle_ms: How long after a commit a loader may still read the old row.
            timeout_ms: A node that is silent for this long counts as down.
            outage_loads: The most loaders in this process while Redis is down; a fifth of `max_loads`.
            outage_errors: Further errors of a loader that mean that the database is failing.
            max_refreshes: The most reloads in the background of this process.
            max_kept_purges: The most purges that are kept until Redis is back.
            local_keys: The size of the in-process level; 0 is none.
            local_prefixes: Limits that level, and the news of changes that it gets, to these keys.
        """
        if not isinstance(redis, self._clients):
            raise TypeError(f"{self._wrong_client}, not {type(redis).__module__}.{type(redis).__name__}")
        check_collection("local_prefixes", local_prefixes)
        options = Options(
            group=group,
            max_loads=max_loads,
            wait_ms=wait_ms,
            settle_ms=settle_ms,
            timeout_ms=timeout_ms,
            outage_loads=outage_loads,
            outage_errors=tuple(outage_errors),
            max_refreshes=max_refreshes,
            max_kept_purges=max_kept_purges,
            local_keys=local_keys,
            local_prefixes=tuple(map(key_bytes, local_prefixes)),
        )
        self.redis: Client = redis
        self._policy = Policy(fresh_ms, stale_ms, codec)
        self._engine = Engine(self._runtime, Target.of(redis), options)

    def using(self, *, fresh_ms: int | None = None, stale_ms: int | None = None, codec: Codec | None = None) -> Self:
        """The same cache, with the same connections, storing its values in another way."""
        changes: dict[str, Any] = {"fresh_ms": fresh_ms, "stale_ms": stale_ms, "codec": codec}
        view = copy.copy(self)
        view._policy = replace(self._policy, **{name: new for name, new in changes.items() if new is not None})
        return view

    @property
    def dropped_purges(self) -> int:
        """How many purges this process could neither deliver nor keep."""
        return self._engine.writes.dropped

    def _get(
        self, key: Key, loader: Callable[[], Any], id_filter: BaseFilter | None, item: Word | None
    ) -> Coroutine[Any, Any, Any]:
        name, query, member = key_bytes(key), self._query(loader), None
        if id_filter is not None or item is not None:
            if id_filter is None or item is None:
                raise TypeError("id_filter and item go together")
            member = Member(id_filter._table.name, word_bytes(item))
            id_filter.start()
        return self._engine.reads.get(name, query, member)

    def _get_many(self, keys: Iterable[Key], loader: Callable[..., Any]) -> Coroutine[Any, Any, list[Any]]:
        check_collection("keys", keys)
        given, query = list(keys), self._query(loader)
        names = [key.encode() if type(key) is str else key_bytes(key) for key in given]
        query.page = dict(zip(names, given, strict=True))
        return self._engine.pages.get(names, query)

    def _refresh(self, key: Key, loader: Callable[[], Any]) -> Work:
        return self._engine.reads.refresh(key_bytes(key), self._query(loader))

    def _put(self, key: Key, value: object, tags: Iterable[Word]) -> Work:
        return self._engine.writes.put(key_bytes(key), Tagged(value, tag_bytes(tags)), self._policy)

    def _purge(self, keys: Iterable[Key], soft: bool) -> Work:
        return self._engine.writes.purge([Purge("key", key_bytes(key), soft) for key in keys])

    def _purge_tags(self, tags: Iterable[Word], soft: bool) -> Work:
        return self._engine.writes.purge([Purge("tag", word_bytes(tag), soft) for tag in tags])

    def _clear(self, prefix: Key) -> Work:
        return self._engine.writes.purge([Purge("prefix", key_bytes(prefix))])

    def _hot_keys(self, count: int) -> Coroutine[Any, Any, dict[str, float]]:
        check_range("count", count, 1)
        return self._engine.hot_keys(count)

    def _query(self, loader: Callable[..., Any]) -> Query:
        if not callable(loader):
            raise TypeError(f"the loader must be a function, such as lambda: select(7), not {type(loader).__name__}")
        return Query(loader, self._policy)
