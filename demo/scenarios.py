"""Four kinds of traffic. Every way gets the same, from the same seed."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from shop import CONNECTIONS, PRODUCTS
from ways import Way

READERS = 48
THINK_MS = 50


@dataclass
class Customers:
    way: Way
    latencies_ms: list[float] = field(default_factory=list)
    wrong: int = 0

    async def look_at(self, product: int) -> None:
        """An answer is wrong unless it is a price that the product had during the read."""
        prices = self.way.shop.prices
        before, started = prices.get(product), time.perf_counter()
        answer = await self.way.price(product)
        self.latencies_ms.append((time.perf_counter() - started) * 1000)
        self.wrong += (None if answer is None else int(answer)) not in (before, prices.get(product))

    async def browse(self, products: Sequence[int], reads_each: int) -> None:
        async def read(seed: int) -> None:
            dice = random.Random(seed)
            for _ in range(reads_each):
                await asyncio.sleep(dice.uniform(0, 2 * THINK_MS) / 1000)
                await self.look_at(dice.choice(products))

        await asyncio.gather(*map(read, range(READERS)))


async def penetration(customers: Customers) -> None:
    await customers.browse(range(1_000_000, 1_002_000), reads_each=10)


async def breakdown(customers: Customers) -> None:
    await customers.way.price(1)
    customers.way.shop.queries = 0
    await customers.browse([1], reads_each=40)


async def avalanche(customers: Customers) -> None:
    await customers.browse(PRODUCTS, reads_each=10)


async def write_back(customers: Customers) -> None:
    way = customers.way

    async def change_during_its_load(product: int) -> None:
        reading = asyncio.create_task(customers.look_at(product))
        await way.shop.was_read[product].wait()
        way.shop.raise_price(product)
        await way.redis.delete(way.key(product))
        await reading
        for _ in range(4):
            await customers.look_at(product)

    async def change_each(products: range) -> None:
        for product in products:
            await change_during_its_load(product)

    await asyncio.gather(*(change_each(PRODUCTS[first:40:CONNECTIONS]) for first in range(CONNECTIONS)))


class Scenario(NamedTuple):
    name: str
    story: str
    run: Callable[[Customers], Awaitable[None]]
    fresh_ms: int = 600_000


SCENARIOS = (
    Scenario("penetration", "ids that do not exist", penetration),
    Scenario("breakdown", "a hot key keeps expiring", breakdown, fresh_ms=500),
    Scenario("avalanche", "all keys are gone at once", avalanche),
    Scenario("stale write-back", "rows change while loading", write_back),
)
