"""Runs every scenario in every way against a server of its own, and prints what it measured."""

import asyncio
import statistics
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from redis.asyncio import Redis

from scenarios import READERS, SCENARIOS, Customers, Scenario
from servers import HOST, LOAD_MODULE, running
from shop import CONNECTIONS, QUERY_MS, Shop
from ways import WAYS, Cachewall, Way

ROW = "{:<30}{:<12}{:>6}{:>9}{:>6}{:>6}{:>8}{:>8}{:>7}"


async def measure(redis: Redis, scenario: Scenario, kind: type[Way]) -> list[int | str]:
    await redis.flushall()
    with tempfile.TemporaryDirectory() as folder, closing(Shop(Path(folder) / "shop.db")) as shop:
        way = kind(redis, shop, scenario.fresh_ms)
        customers = Customers(way)
        await way.prepare()
        await scenario.run(customers)
        await way.finish()
    if kind is Cachewall and (customers.wrong or shop.peak > CONNECTIONS):
        sys.exit(
            f"{scenario.name}: cachewall gave {customers.wrong} wrong answers, with a peak of {shop.peak}"
        )
    percentiles = statistics.quantiles(customers.latencies_ms, n=100, method="inclusive")
    p50, p99 = (f"{percentiles[percent - 1]:.1f}" for percent in (50, 99))
    return [len(customers.latencies_ms), shop.queries, shop.rows, shop.peak, p50, p99, customers.wrong]


async def main(port: int) -> None:
    print(f"Up to {READERS} readers. SQLite has {CONNECTIONS} connections, and a query takes {QUERY_MS} ms.")
    print("recipes: SET NX around a load, cached misses, and a set for each tag.")
    print(f"cachewall: a filter, STALE, a GROUP of {CONNECTIONS}, BATCH and TAGS.")
    print("rows: asked of the database. peak: queries running or queued at once. wrong: outdated answers.\n")
    print(ROW.format("", "", "reads", "queries", "rows", "peak", "p50 ms", "p99 ms", "wrong"))
    async with Redis(host=HOST, port=port) as redis:
        # Opens the connections, so that the first way does not pay for them.
        await asyncio.gather(*(redis.blpop(["nothing"], 0.1) for _ in range(READERS)))
        for scenario in SCENARIOS:
            for label, kind in zip((scenario.name, f"  {scenario.story}", ""), WAYS, strict=True):
                print(ROW.format(label, kind.name, *await measure(redis, scenario, kind)), flush=True)


if __name__ == "__main__":
    with running(LOAD_MODULE) as server:
        asyncio.run(main(server.port))
