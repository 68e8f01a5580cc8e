"""Calls that take an asyncio client instead of a cache."""

from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from redis.asyncio import RedisCluster
from redis.typing import EncodableT

from ._io.client import AsyncClient
from ._options import Key
from ._rules.holds import Hold
from .aio import Cache

_caches: dict[AsyncClient, Cache] = {}
_users: Counter[AsyncClient] = Counter()


@asynccontextmanager
async def lock(redis: AsyncClient, key: Key, *, ttl_ms: int = 10_000, wait_ms: int = 0) -> AsyncIterator[Hold]:
    """Like `Cache.lock`, but slower: its connections are closed whenever the client has no lock in use."""
    if redis not in _caches:
        _caches[redis] = Cache(redis)
    _users[redis] += 1
    try:
        async with _caches[redis].lock(key, ttl_ms=ttl_ms, wait_ms=wait_ms) as hold:
            yield hold
    finally:
        _users[redis] -= 1
        if not _users[redis]:
            del _users[redis]
            await _caches.pop(redis).aclose()


async def call(redis: AsyncClient, command: str, *args: EncodableT) -> Any:
    """`execute_command`, also for what redis-py's cluster client cannot route. It may send a command twice."""
    if isinstance(redis, RedisCluster):
        await redis.initialize()
        if command.upper() == "CACHE.PURGETAGS":
            nodes = redis.get_primaries()
            return sum([await redis.execute_command(command, *args, target_nodes=node) for node in nodes])
        if command.upper().startswith("CW.") and args:
            node = redis.nodes_manager.get_node_from_slot(redis.keyslot(args[0]))
            return await redis.execute_command(command, *args, target_nodes=node)
    return await redis.execute_command(command, *args)
