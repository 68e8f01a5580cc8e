"""Three ways to put a cache in front of the shop."""

import asyncio
import secrets
from functools import partial

from redis.asyncio import Redis

from cachewall import Cache
from recipes.id_filter import IdFilter
from shop import CONNECTIONS, PRODUCTS, Shop

RETRY_MS = 10


class Way:
    name: str

    def __init__(self, redis: Redis, shop: Shop, fresh_ms: int) -> None:
        self.redis, self.shop, self.fresh_ms = redis, shop, fresh_ms

    def key(self, product: int) -> str:
        return f"product:{product}"

    async def prepare(self) -> None:
        pass

    async def price(self, product: int) -> bytes | None:
        raise NotImplementedError

    async def finish(self) -> None:
        pass


class Unprotected(Way):
    name = "unprotected"

    async def price(self, product: int) -> bytes | None:
        key = self.key(product)
        if (cached := await self.redis.get(key)) is not None:
            assert isinstance(cached, bytes)
            return cached
        if (price := await self.shop.price(product)) is not None:
            await self.redis.set(key, price, px=self.fresh_ms)
        return price


class Mutex(Way):
    """The usual recipe: SET NX around the load, a second look under it, and an empty string for no row."""

    name = "mutex"
    UNLOCK = "if redis.call('GET', KEYS[1]) == ARGV[1] then return redis.call('DEL', KEYS[1]) end"

    async def price(self, product: int) -> bytes | None:
        key, token = self.key(product), secrets.token_hex(16)
        while (price := await self.redis.get(key)) is None:
            if not await self.redis.set(f"lock:{key}", token, nx=True, px=10_000):
                await asyncio.sleep(RETRY_MS / 1000)
                continue
            try:
                if (price := await self.redis.get(key)) is None:
                    price = await self.shop.price(product) or b""
                    await self.redis.set(key, price, px=self.fresh_ms)
                break
            finally:
                await self.redis.eval(self.UNLOCK, 1, f"lock:{key}", token)
        assert isinstance(price, bytes)
        return price or None


class Cachewall(Way):
    """The Python example and its filter recipe. Each reader has a connection, so it can use MAXWAIT."""

    name = "cachewall"

    def __init__(self, redis: Redis, shop: Shop, fresh_ms: int) -> None:
        super().__init__(redis, shop, fresh_ms)
        self.cache = Cache(redis, "shop", CONNECTIONS, fresh_ms, stale_ms=10_000, wait_ms=10_000)
        self.ids = IdFilter(self.cache, "product", shop, capacity=len(PRODUCTS), buckets=1)

    def key(self, product: int) -> str:
        return self.ids.key(product)

    async def prepare(self) -> None:
        await self.ids.build_untrusted()

    async def price(self, product: int) -> bytes | None:
        return await self.ids.get_or_load(product, partial(self.shop.price, product), "MAXWAIT", 2_000)

    async def finish(self) -> None:
        await self.cache.drain()


WAYS = (Unprotected, Mutex, Cachewall)
