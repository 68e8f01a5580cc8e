"""The demo's incidents, beside cashews and dogpile.cache, each set up as its docs advise against stampedes."""

import asyncio
import threading
from collections.abc import Callable, Coroutine, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, cast

import cashews
from dogpile.cache import make_region
from redis import Redis as SyncRedis
from redis.asyncio import Redis

from cachewall import BYTES, SyncCache, Tagged
from scenarios import READERS
from server import HOST, running_server
from shop import CONNECTIONS, PRODUCTS, Prices, Shop
from table import print_table
from ways import RETRY_MS, STALE_MS, Cachewall, Load, Way


def port_of(redis: Redis) -> int:
    return int(redis.connection_pool.connection_kwargs["port"])


class CashewsEarly(Way):
    """`early`, which also shares a load within a process, behind its Bloom filter. It has no decorator for pages."""

    name = "cashews, early"

    async def prepare(self) -> None:
        self.cache = cashews.Cache()
        self.cache.setup(f"redis://{HOST}:{port_of(self.redis)}", max_connections=READERS)
        await self.cache.init()
        self._price = self.protect("row:{product}", ["{product}"])(self.shop.price)
        self._lists: dict[int, Load] = {}

        @self.cache.bloom(capacity=len(PRODUCTS), false_positives=0.1, check_false_positive=False)
        async def exists(product: int) -> bool:
            return True

        self._exists = cast(Any, exists)
        for product in PRODUCTS:
            await self._exists.set(product)

    def protect(self, key: str, tags: list[str]) -> Any:
        ttl, early_ttl = (self.fresh_ms + STALE_MS) / 1000, self.fresh_ms / 1000
        return self.cache.early(ttl=ttl, early_ttl=early_ttl, key=key, tags=tags)

    async def price(self, product: int) -> bytes | None:
        price: bytes | None = await self._price(product) if await self._exists(product) else None
        return price

    async def page(self, products: Sequence[int]) -> Prices:
        prices = self.as_prices(products, await self.cache.get_many(*map(self.key, products)))
        if missing := [product for product in products if product not in prices]:
            prices |= await self.shop.select(missing)
            await self.cache.set_many({self.key(p): prices[p] for p in missing}, expire=self.fresh_ms / 1000)
        return prices

    async def listing(self, products: Sequence[int]) -> bytes | None:
        async def load() -> bytes:
            return await self.render(products)

        if products[0] not in self._lists:
            self._lists[products[0]] = self.protect(f"list:{products[0]}", list(map(str, products)))(load)
        return await self._lists[products[0]]()

    async def invalidate(self, product: int) -> None:
        await self.cache.delete_tags(str(product))

    async def finish(self) -> None:
        await self.cache.close()


class CashewsLock(CashewsEarly):
    """`lock=True`, which shares a load among processes too."""

    name = "cashews, lock"

    def protect(self, key: str, tags: list[str]) -> Any:
        return self.cache(ttl=self.fresh_ms / 1000, key=key, tags=tags, lock=True)


class Threaded(Way):
    """Each reader has a thread."""

    def __init__(self, redis: Redis, shop: Shop, fresh_ms: int) -> None:
        super().__init__(redis, shop, fresh_ms)
        self.client = SyncRedis(host=HOST, port=port_of(redis))
        self._loop, self._threads = asyncio.get_running_loop(), ThreadPoolExecutor(READERS)

    async def in_thread[T](self, function: Callable[..., T], *arguments: Any, **options: Any) -> T:
        return await self._loop.run_in_executor(self._threads, partial(function, *arguments, **options))

    def blocking[T](self, query: Callable[..., Coroutine[Any, Any, T]], *arguments: Any) -> Callable[..., T]:
        return lambda *more: asyncio.run_coroutine_threadsafe(query(*arguments, *more), self._loop).result()

    async def finish(self) -> None:
        await asyncio.to_thread(self._threads.shutdown)
        self.client.close()


class Dogpile(Threaded):
    """A distributed lock, and reloads in the background. It has no tags, so it gets a set for each."""

    name = "dogpile.cache"

    async def prepare(self) -> None:
        self._reloads: list[threading.Thread] = []
        self.region = make_region(async_creation_runner=self._reload).configure(
            "dogpile.cache.redis",
            expiration_time=self.fresh_ms / 1000,
            arguments={
                "connection_pool": self.client.connection_pool,
                "redis_expiration_time": (self.fresh_ms + STALE_MS) // 1000,
                "distributed_lock": True,
                "thread_local_lock": False,
                "lock_timeout": 120,  # A page holds its first locks while it waits for the others.
                "lock_sleep": RETRY_MS / 1000,
            },
        )

    def _reload(self, region: Any, key: Any, creator: Callable[[], object], mutex: Any) -> None:
        def reload() -> None:
            try:
                region.set(key, creator())
            finally:
                mutex.release()

        self._reloads.append(thread := threading.Thread(target=reload))
        thread.start()

    async def price(self, product: int) -> bytes | None:
        return await self.read(self.key(product), partial(self.shop.price, product))

    async def read(self, key: str, load: Callable[[], Coroutine[Any, Any, bytes | None]]) -> bytes | None:
        value: bytes | None = await self.in_thread(self.region.get_or_create, key, self.blocking(load))
        return value

    async def page(self, products: Sequence[int]) -> Prices:
        """`get_or_create_multi` does not look again once it has a key's lock, so overlapping pages load in turn."""

        def load(*keys: str) -> list[bytes | None]:
            return list(map(self.blocking(self.select_keys)(keys).get, keys))

        keys = list(map(self.key, products))
        return self.as_prices(products, await self.in_thread(self.region.get_or_create_multi, keys, load))

    async def listing(self, products: Sequence[int]) -> bytes | None:
        key = f"list:{products[0]}"

        async def load() -> bytes:
            value = await self.render(products)
            await self.pipelined(("SADD", f"tag:{product}", key) for product in products)
            return value

        return await self.read(key, load)

    async def invalidate(self, product: int) -> None:
        lists: Any = await self.redis.smembers(f"tag:{product}")
        await self.in_thread(self.region.delete_multi, [self.key(product), *map(bytes.decode, lists)])

    async def finish(self) -> None:
        for thread in self._reloads:
            await self.in_thread(thread.join)
        await super().finish()


class SyncCachewall(Threaded):
    name = "cachewall, sync"

    async def prepare(self) -> None:
        self.cache = SyncCache(
            self.client, max_loads=CONNECTIONS, fresh_ms=self.fresh_ms, stale_ms=STALE_MS, codec=BYTES
        )
        self.ids = self.cache.id_filter(
            "product-ids",
            self.blocking(self.shop.ids_after),
            capacity=len(PRODUCTS),
            wait_for_inserts=self.blocking(self.shop.wait_for_inserts),
        )
        await self.in_thread(self.ids.wait_until_trusted)

    async def price(self, product: int) -> bytes | None:
        load = self.blocking(self.shop.price, product)
        return await self.in_thread(self.cache.get_or_load, self.key(product), load, id_filter=self.ids, item=product)

    async def page(self, products: Sequence[int]) -> Prices:
        keys, load = list(map(self.key, products)), self.blocking(self.select_keys)
        return self.as_prices(products, await self.in_thread(self.cache.get_many, keys, load))

    async def listing(self, products: Sequence[int]) -> bytes | None:
        async def load() -> Tagged[bytes]:
            return Tagged(await self.render(products), tags=products)

        return await self.in_thread(self.cache.get_or_load, f"list:{products[0]}", self.blocking(load))

    async def invalidate(self, product: int) -> None:
        await self.in_thread(self.cache.purge, self.key(product))
        await self.in_thread(self.cache.purge_tags, product)

    async def finish(self) -> None:
        await self.in_thread(self.cache.close)
        await super().finish()


if __name__ == "__main__":
    print("The demo's incidents. All readers are in one process; those of the last two ways are threads.")
    with running_server() as port:
        asyncio.run(print_table(port, (CashewsEarly, CashewsLock, Cachewall, Dogpile, SyncCachewall)))
