"""Three ways to put a cache in front of the shop."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable, Iterable, Sequence
from functools import partial
from typing import Any

from redis.asyncio import Redis
from redis.typing import EncodableT

from cachewall import BYTES, Cache, Tagged
from shop import CONNECTIONS, PRODUCTS, Prices, Shop

RETRY_MS = 10
STALE_MS = 10_000

type Load = Callable[[], Awaitable[bytes | None]]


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

    async def select_keys(self, keys: Sequence[str]) -> dict[str, bytes]:
        prices = await self.shop.select([int(key.removeprefix("product:")) for key in keys])
        return {self.key(product): price for product, price in prices.items()}

    async def cached(self, products: Sequence[int]) -> Prices:
        return self.as_prices(products, await self.redis.mget(list(map(self.key, products))))

    def as_prices(self, products: Sequence[int], values: Iterable[object]) -> Prices:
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
        prices = await self.cached(products)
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
        prices, token = await self.cached(products), secrets.token_hex(16)
        while missing := [p for p in products if p not in prices]:
            locks = {p: f"lock:{self.key(p)}" for p in missing}
            won = await self.pipelined(("SET", lock, token, "NX", "PX", 10_000) for lock in locks.values())
            if mine := [p for p, is_won in zip(missing, won, strict=True) if is_won]:
                prices |= await super().page(mine)
                await self.redis.eval(self.UNLOCK, len(mine), *(locks[p] for p in mine), token)
            else:
                await asyncio.sleep(RETRY_MS / 1000)
            prices |= await self.cached(missing)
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
    """The Python package."""

    name = "cachewall"

    def __init__(self, redis: Redis, shop: Shop, fresh_ms: int) -> None:
        super().__init__(redis, shop, fresh_ms)
        self.cache = Cache(
            redis, group="shop", max_loads=CONNECTIONS, fresh_ms=fresh_ms, stale_ms=STALE_MS, codec=BYTES
        )
        self.ids = self.cache.id_filter(
            "product-ids", shop.ids_after, capacity=len(PRODUCTS), wait_for_inserts=shop.wait_for_inserts
        )

    async def prepare(self) -> None:
        await self.ids.wait_until_trusted()

    async def price(self, product: int) -> bytes | None:
        load = partial(self.shop.price, product)
        return await self.cache.get_or_load(self.key(product), load, id_filter=self.ids, item=product)

    async def page(self, products: Sequence[int]) -> Prices:
        return self.as_prices(products, await self.cache.get_many(map(self.key, products), self.select_keys))

    async def listing(self, products: Sequence[int]) -> bytes | None:
        async def load() -> Tagged[bytes]:
            return Tagged(await self.render(products), tags=products)

        return await self.cache.get_or_load(f"list:{products[0]}", load)

    async def invalidate(self, product: int) -> None:
        await self.cache.purge(self.key(product))
        await self.cache.purge_tags(product)

    async def finish(self) -> None:
        await self.cache.aclose()


WAYS = (Unprotected, Recipes, Cachewall)
