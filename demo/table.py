"""Runs every scenario in each of some ways, and prints what it measured."""

import asyncio
import statistics
import sys
import tempfile
from collections.abc import Sequence
from contextlib import closing
from itertools import zip_longest
from pathlib import Path

from redis.asyncio import Redis

from scenarios import READERS, SCENARIOS, Customers, Scenario
from server import HOST
from shop import CONNECTIONS, Shop
from ways import Cachewall, Way

ROW = "{:<30}{:<{width}}{:>6}{:>9}{:>6}{:>6}{:>8}{:>8}{:>7}"


async def open_connections(redis: Redis) -> None:
    """So that the first way does not pay for them."""
    await asyncio.gather(*(redis.blpop(["nothing"], 0.1) for _ in range(READERS)))


async def play(redis: Redis, scenario: Scenario, kind: type[Way]) -> Customers:
    await redis.flushall()
    with tempfile.TemporaryDirectory() as folder, closing(Shop(Path(folder) / "shop.db")) as shop:
        way = kind(redis, shop, scenario.fresh_ms)
        customers = Customers(way)
        await way.prepare()
        await scenario.run(customers)
        await way.finish()
    if kind is Cachewall and (customers.wrong or shop.peak > CONNECTIONS):
        sys.exit(f"{scenario.name}: cachewall gave {customers.wrong} wrong answers, with a peak of {shop.peak}")
    return customers


async def measure(redis: Redis, scenario: Scenario, kind: type[Way]) -> list[int | str]:
    customers = await play(redis, scenario, kind)
    shop = customers.way.shop
    percentiles = statistics.quantiles(customers.latencies_ms, n=100, method="inclusive")
    p50, p99 = (f"{percentiles[percent - 1]:.1f}" for percent in (50, 99))
    return [len(customers.latencies_ms), shop.queries, shop.rows, shop.peak, p50, p99, customers.wrong]


async def print_table(port: int, ways: Sequence[type[Way]]) -> None:
    width = max(len(kind.name) for kind in ways) + 1
    print("rows: asked of the database. peak: queries running or queued at once. wrong: outdated answers.\n")
    print(ROW.format("", "", "reads", "queries", "rows", "peak", "p50 ms", "p99 ms", "wrong", width=width))
    async with Redis(host=HOST, port=port) as redis:
        await open_connections(redis)
        for scenario in SCENARIOS:
            for kind, label in zip_longest(ways, (scenario.name, f"  {scenario.story}")):
                figures = await measure(redis, scenario, kind)
                print(ROW.format(label or "", kind.name, *figures, width=width), flush=True)
