"""Warm reads and locks, beside redis-py's plain commands, on a primary with a replica."""

import asyncio
import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import redis
import redis.asyncio
from redis.utils import HIREDIS_AVAILABLE

from cachewall import JSON, Cache, SyncCache
from servers import HOST, LOAD_MODULE, running, wait_until

ROUNDS, ROUND_S = 7, 0.08
PAGE_KEYS = 200
TASKS = 32
FRESH_MS = 3_600_000
ROW = "{:<38}{:>10}{:>11}{:>7}"
PRODUCT = {"id": 7, "name": "Walnut desk lamp", "price": 12900, "tags": ["home", "light"], "in_stock": True}
VALUES = {f"{len(JSON.encode(value))} B": value for value in (PRODUCT, [PRODUCT] * 50)}

type Step = Callable[[], Any]


def no_load(*_: object) -> Any:
    raise AssertionError("a warm read went to the database")


def names(kind: str, size: str) -> list[str]:
    return [f"{kind}:{size}:{number}" for number in range(PAGE_KEYS)]


class Threads:
    name = "sync"

    def __init__(self, port: int) -> None:
        self.client: Any = redis.Redis(host=HOST, port=port)
        self.cache = SyncCache(self.client, fresh_ms=FRESH_MS)

    def get(self, key: str) -> object:
        return JSON.decode(self.client.get(key))

    def mget(self, keys: list[str]) -> object:
        return list(map(JSON.decode, self.client.mget(keys)))

    def lock(self, guard: Step) -> None:
        with guard():
            pass

    def rate(self, step: Step) -> float:
        count, start = 0, time.perf_counter()
        while (seconds := time.perf_counter() - start) < ROUND_S:
            step()
            count += 1
        return count / seconds


class Tasks:
    name = "asyncio"

    def __init__(self, port: int, runner: asyncio.Runner) -> None:
        self.client: Any = redis.asyncio.Redis(host=HOST, port=port)
        self.cache = Cache(self.client, fresh_ms=FRESH_MS)
        self._runner = runner

    async def get(self, key: str) -> object:
        return JSON.decode(await self.client.get(key))

    async def mget(self, keys: list[str]) -> object:
        return list(map(JSON.decode, await self.client.mget(keys)))

    async def lock(self, guard: Step) -> None:
        async with guard():
            pass

    def rate(self, step: Step, tasks: int = 1) -> float:
        async def repeat(end: float) -> int:
            count = 0
            while time.perf_counter() < end:
                await step()
                count += 1
            return count

        async def measure() -> float:
            start = time.perf_counter()
            counts = await asyncio.gather(*(repeat(start + ROUND_S) for _ in range(tasks)))
            return sum(counts) / (time.perf_counter() - start)

        return self._runner.run(measure())


def compare(label: str, rate: Callable[[Step], float], plain: Step, ours: Step) -> None:
    """The first round only warms up."""
    _, *rounds = [(rate(plain), rate(ours)) for _ in range(ROUNDS + 1)]
    theirs, mine = (f"{statistics.median(rates):,.0f}" for rates in zip(*rounds, strict=True))
    print(ROW.format(label, theirs, mine, f"{statistics.median(b / a for a, b in rounds):.2f}"), flush=True)


def compare_all(way: Threads | Tasks) -> None:
    for size in VALUES:
        plain, ours = names("plain", size), names("ours", size)
        reads = partial(way.get, plain[0]), partial(way.cache.get_or_load, ours[0], no_load)
        compare(f"{way.name}, read, {size}", way.rate, *reads)
        if isinstance(way, Tasks):
            compare(f"{way.name}, read, {size}, {TASKS} tasks", partial(way.rate, tasks=TASKS), *reads)
        pages = partial(way.mget, plain), partial(way.cache.get_many, ours, no_load)
        compare(f"{way.name}, page of {PAGE_KEYS}, {size}", way.rate, *pages)
    guards = partial(way.client.lock, "plain-lock", timeout=10), partial(way.cache.lock, "our-lock")
    compare(f"{way.name}, lock and release", way.rate, *(partial(way.lock, guard) for guard in guards))


def main() -> None:
    with (
        running(LOAD_MODULE, "repl-diskless-sync-delay 0") as primary,
        running(LOAD_MODULE, f"replicaof {HOST} {primary.port}") as replica,
        asyncio.Runner() as runner,
    ):
        wait_until(lambda: replica.admin.info("replication")["master_link_status"] == "up")
        threads, tasks = Threads(primary.port), Tasks(primary.port, runner)
        for size, value in VALUES.items():
            threads.client.mset(dict.fromkeys(names("plain", size), JSON.encode(value)))
            threads.cache.get_many(names("ours", size), partial(lambda row, keys: dict.fromkeys(keys, row), value))
        parser = "hiredis" if HIREDIS_AVAILABLE else "its own parser"
        print(f"Calls a second, the median of {ROUNDS} rounds. Both sides decode JSON.")
        print(f"redis-py: GET, MGET and Lock of version {redis.__version__}, with {parser}.\n")
        print(ROW.format("", "redis-py", "cachewall", "ratio"))
        compare_all(threads)
        compare_all(tasks)
        threads.cache.close()
        runner.run(tasks.cache.aclose())
        runner.run(tasks.client.aclose())


if __name__ == "__main__":
    main()
