"""Reloads the hottest keys before their freshness ends."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from redis.asyncio import RedisCluster

from cachewall import Cache, Client, UnavailableError, call


async def hot_keys(redis: Client, count: int) -> list[tuple[bytes, float]]:
    """Keys and their reads per second: the `count` hottest of each primary."""
    command = ("CACHE.HOTKEYS", "COUNT", count)
    if isinstance(redis, RedisCluster):
        lists = [await redis.execute_command(*command, target_nodes=node) for node in redis.get_primaries()]
    else:
        lists = [await redis.execute_command(*command)]
    return [(key, float(rate)) for listed in lists for key, rate in listed]


async def refresh_hot_keys(
    cache: Cache,
    prefix: str,
    load: Callable[[str], Awaitable[bytes | None]],
    *,
    within_ms: int,
    min_reads_per_s: float = 10,
    count: int = 50,
) -> None:
    """Call it at least twice every `within_ms`, from any number of processes."""
    cache = replace(cache)  # A copy, so that `drain` waits only for these refreshes.
    for name, rate in await hot_keys(cache.redis, count):
        if rate < min_reads_per_s or not name.startswith(prefix.encode()):
            continue
        key = name.decode()
        info = await call(cache.redis, "CACHE.INFO", key)
        if info and info.get(b"status") in (b"hit", b"stale") and 0 <= info[b"fresh-ms"] < within_ms:
            with suppress(UnavailableError):
                await cache.get_or_load(key, partial(load, key), "REFRESH")
            # Refreshes get only half of a group's places, so a burst of them would skip some keys.
            await cache.drain()
