"""Six kinds of traffic. Every way gets the same, from the same seed."""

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
PAGE_ROWS = 200
LIST_ROWS = 10

type Read = Callable[[], Awaitable[Sequence[bytes | None]]]


@dataclass
class Customers:
    way: Way
    latencies_ms: list[float] = field(default_factory=list)
    wrong: int = 0

    async def look_at(self, product: int) -> None:
        async def read() -> list[bytes | None]:
            return [await self.way.price(product)]

        await self._judge([product], read)

    async def look_at_page(self, products: Sequence[int]) -> None:
        async def read() -> list[bytes | None]:
            return list(map((await self.way.page(products)).get, products))

        await self._judge(products, read)

    async def look_at_list(self, products: Sequence[int]) -> None:
        async def read() -> list[bytes]:
            return (await self.way.listing(products) or b"").split()

        await self._judge(products, read)

    async def _judge(self, products: Sequence[int], read: Read) -> None:
        """An answer is wrong unless each price is one that its product had during the read."""
        prices = self.way.shop.prices
        before, started = {product: prices.get(product) for product in products}, time.perf_counter()
        answer = await read()
        self.latencies_ms.append((time.perf_counter() - started) * 1000)
        self.wrong += any(
            (None if price is None else int(price)) not in (before[product], prices.get(product))
            for product, price in zip(products, answer, strict=True)
        )

    async def raise_price(self, product: int) -> None:
        self.way.shop.raise_price(product)
        await self.way.invalidate(product)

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
    customers.way.shop.queries = customers.way.shop.rows = 0
    await customers.browse([1], reads_each=40)


async def avalanche(customers: Customers) -> None:
    await customers.browse(PRODUCTS, reads_each=10)


async def write_back(customers: Customers) -> None:
    async def change_each(products: range) -> None:
        for product in products:
            reading = asyncio.create_task(customers.look_at(product))
            await customers.way.shop.was_read[product].wait()
            await customers.raise_price(product)
            await reading
            for _ in range(4):
                await customers.look_at(product)

    await asyncio.gather(*(change_each(PRODUCTS[first:40:CONNECTIONS]) for first in range(CONNECTIONS)))


async def cold_pages(customers: Customers) -> None:
    async def read(seed: int) -> None:
        dice = random.Random(seed)
        await asyncio.sleep(dice.uniform(0, 2 * THINK_MS) / 1000)
        first = dice.randrange(len(PRODUCTS) - PAGE_ROWS)
        await customers.look_at_page(PRODUCTS[first : first + PAGE_ROWS])

    await asyncio.gather(*map(read, range(READERS)))


async def changing_lists(customers: Customers) -> None:
    """One row of each list changes while the list loads, and another once it is cached."""

    async def change_each(firsts: range) -> None:
        for first in firsts:
            products = range(first, first + LIST_ROWS)
            reading = asyncio.create_task(customers.look_at_list(products))
            await customers.way.shop.was_read[first].wait()
            for product in products[:2]:
                await customers.raise_price(product)
                await reading
                for _ in range(2):
                    await customers.look_at_list(products)

    firsts = PRODUCTS[::LIST_ROWS][:40]
    await asyncio.gather(*(change_each(firsts[start::CONNECTIONS]) for start in range(CONNECTIONS)))


class Scenario(NamedTuple):
    name: str
    story: str
    run: Callable[[Customers], Awaitable[None]]
    fresh_ms: int = 600_000


AVALANCHE = Scenario("avalanche", "all keys are gone at once", avalanche)
SCENARIOS = (
    Scenario("penetration", "ids that do not exist", penetration),
    Scenario("breakdown", "a hot key keeps expiring", breakdown, fresh_ms=500),
    AVALANCHE,
    Scenario("stale write-back", "rows change while loading", write_back),
    Scenario("cold pages", f"{PAGE_ROWS} rows each, overlapping", cold_pages),
    Scenario("outdated lists", "rows change, some mid-load", changing_lists),
)
