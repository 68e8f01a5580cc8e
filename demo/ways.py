"""Three ways to put a cache in front of the shop."""

import asyncio
import secrets
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

from redis.asyncio import Redis
from redis.typing import EncodableT

from cachewall import Cache, Load, UnavailableError, call
from recipes.id_filter import IdFilter
from shop import CONNECTIONS, PRODUCTS, Prices, Shop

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

    async def page(self, products: Sequence[int]) -> Prices:
        """Many rows, each cached under its own key."""
        raise NotImplementedError

    async def listing(self, products: Sequence[int]) -> bytes | None:
        """Many rows, cached as one value."""
        raise NotImplementedError

    async def invalidate(self, product: int) -> None:
        await self.redis.delete(self.key(product))

    async def finish(self) -> None:
        pass

    async def render(self, products: Sequence[int]) -> bytes:
        prices = await self.shop.select(products)
        return b" ".join(prices[product] for product in products)

    async def cached(self, command: str, products: Sequence[int]) -> Prices:
        values = await call(self.redis, command, *map(self.key, products))
        return {p: value for p, value in zip(products, values, strict=True) if isinstance(value, bytes)}

    async def pipelined(self, commands: Iterable[Sequence[EncodableT]]) -> list[Any]:
        pipeline = self.redis.pipeline(transaction=False)
        for command in commands:
            pipeline.execute_command(*command)
        return await pipeline.execute()


class Unprotected(Way):
    """GET and SET. Nothing leads from a row to the lists that show it, so those only expire."""

    name = "unprotected"

    async def price(self, product: int) -> bytes | None:
        return await self.read(self.key(product), partial(self.shop.price, product))

    async def page(self, products: Sequence[int]) -> Prices:
        prices = await self.cached("MGET", products)
        if missing := [p for p in products if p not in prices]:
            prices |= await self.shop.select(missing)
            await self.pipelined(("SET", self.key(p), prices[p], "PX", self.fresh_ms) for p in missing)
        return prices

    async def listing(self, products: Sequence[int]) -> bytes | None:
        return await self.read(f"list:{products[0]}", partial(self.render, products))

    async def read(self, key: str, load: Load) -> bytes | None:
        if (cached := await self.redis.get(key)) is not None:
            assert isinstance(cached, bytes)
            return cached
        if (value := await load()) is not None:
            await self.redis.set(key, value, px=self.fresh_ms)
        return value


class Recipes(Unprotected):
    """The usual ones: SET NX around a load, a second look under it, "" for no row, and a set for each tag."""

    name = "recipes"
    UNLOCK = """for _, key in ipairs(KEYS) do
      if redis.call('GET', key) == ARGV[1] then redis.call('DEL', key) end
    end"""
    PURGE = """for _, key in ipairs(redis.call('SMEMBERS', KEYS[1])) do redis.call('DEL', key) end
    redis.call('DEL', KEYS[1])"""

    async def page(self, products: Sequence[int]) -> Prices:
        prices, token = await self.cached("MGET", products), secrets.token_hex(16)
        while missing := [p for p in products if p not in prices]:
            locks = {p: f"lock:{self.key(p)}" for p in missing}
            won = await self.pipelined(("SET", lock, token, "NX", "PX", 10_000) for lock in locks.values())
            if mine := [p for p, is_won in zip(missing, won, strict=True) if is_won]:
                prices |= await super().page(mine)
                await self.redis.eval(self.UNLOCK, len(mine), *(locks[p] for p in mine), token)
            else:
                await asyncio.sleep(RETRY_MS / 1000)
            prices |= await self.cached("MGET", missing)
        return prices

    async def listing(self, products: Sequence[int]) -> bytes | None:
        key = f"list:{products[0]}"

        async def load() -> bytes:
            value = await self.render(products)
            await self.pipelined(("SADD", f"tag:{product}", key) for product in products)
            return value

        return await self.read(key, load)

    async def invalidate(self, product: int) -> None:
        await super().invalidate(product)
        await self.redis.eval(self.PURGE, 1, f"tag:{product}")

    async def read(self, key: str, load: Load) -> bytes | None:
        token = secrets.token_hex(16)
        while (value := await self.redis.get(key)) is None:
            if not await self.redis.set(f"lock:{key}", token, nx=True, px=10_000):
                await asyncio.sleep(RETRY_MS / 1000)
                continue
            try:
                if (value := await self.redis.get(key)) is None:
                    value = await load() or b""
                    await self.redis.set(key, value, px=self.fresh_ms)
                break
            finally:
                await self.redis.eval(self.UNLOCK, 1, f"lock:{key}", token)
        assert isinstance(value, bytes)
        return value or None


class Cachewall(Way):
    """The Python example and its filter recipe. Each reader has a connection, so it can use MAXWAIT."""

    name = "cachewall"
    GROUP = ("GROUP", "shop", CONNECTIONS)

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

    async def page(self, products: Sequence[int]) -> Prices:
        prices, batch = await self.cached("CACHE.MGET", products), ("BATCH", secrets.token_hex(16))
        while missing := [p for p in products if p not in prices]:
            reads = (("CACHE.GETOREXPIRE", self.key(p), *self.GROUP, *batch) for p in missing)
            leases, pauses = {}, []
            for p, (status, value, lease, ms) in zip(missing, await self.pipelined(reads), strict=True):
                if lease:
                    leases[p] = lease
                elif value is not None:
                    prices[p] = value
                elif status in (b"wait", b"queued"):
                    pauses.append(ms)
                else:
                    raise UnavailableError(self.key(p))
            # Never wait while holding a lease: its key may be what the other pages are waiting for.
            if leases:
                prices |= await self.shop.select(list(leases))
                fills = (("CACHE.FILL", self.key(p), leases[p], prices[p], self.fresh_ms) for p in leases)
                await self.pipelined(fills)
            elif pauses:
                await asyncio.sleep(min(pauses) / 1000)
            prices |= await self.cached("CACHE.MGET", missing)
        return prices

    async def listing(self, products: Sequence[int]) -> bytes | None:
        key = f"list:{products[0]}"
        _, value, lease, _ = await call(self.redis, "CACHE.GETOREXPIRE", key, *self.GROUP, "MAXWAIT", 2_000)
        if lease:
            value, tags = await self.render(products), (len(products), *products)
            await call(self.redis, "CACHE.FILL", key, lease, value, self.fresh_ms, "TAGS", *tags)
        if not isinstance(value, bytes):
            raise UnavailableError(key)
        return value

    async def invalidate(self, product: int) -> None:
        await super().invalidate(product)
        await call(self.redis, "CACHE.PURGETAGS", 1, product)

    async def finish(self) -> None:
        await self.cache.drain()


WAYS = (Unprotected, Recipes, Cachewall)
