"""A Bloom filter of a table's ids: built, kept trusted, rebuilt without a gap, one to a hash-tag bucket."""

import asyncio
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Protocol

from redis.exceptions import ResponseError
from redis.typing import EncodableT

from cachewall import Cache, Load, LockBusyError, call, lock, log

LOCK_MS = 10_000
# A builder that was paused past its lock must not touch its successor's filter.
IF_STILL_HELD = f"""
if redis.call('LOCK.RENEW', KEYS[1], ARGV[1], {LOCK_MS}) == 0 then
  return redis.error_reply('ERR the builder lost its lock')
end
"""
START = f"""{IF_STILL_HELD}
redis.call('UNLINK', KEYS[2])
redis.call('CW.BF.RESERVE', KEYS[2], ARGV[2], ARGV[3])
"""
FINISH = f"""{IF_STILL_HELD}
redis.call('CACHE.TRUST', KEYS[2])
redis.call('RENAME', KEYS[2], KEYS[3])
"""


class Table(Protocol):
    async def await_open_inserts(self) -> None:
        """Returns once the transactions that are inserting now have committed or rolled back."""

    def ids(self, bucket: int, buckets: int) -> AsyncIterator[list[int]]:
        """In batches, from the primary database, every id with `id % buckets == bucket`."""


@dataclass
class IdFilter:
    """Row 1234 of `shop` is cached as `{shop:18}:1234`, in the slot of its filter `{shop:18}:ids`."""

    cache: Cache
    name: str
    table: Table
    capacity: int
    error_rate: float = 0.001
    buckets: int = 64

    def key(self, row_id: int) -> str:
        return self._in_bucket(row_id, str(row_id))

    async def get_or_load(self, row_id: int, load: Load, *options: EncodableT) -> bytes | None:
        live = self._in_bucket(row_id, "ids")
        return await self.cache.get_or_load(self.key(row_id), load, "FILTER", live, row_id, *options)

    async def add(self, row_id: int) -> None:
        """Call it between INSERT and COMMIT, and roll back if it fails."""
        # In this order, a rebuild that finishes between the two has the id either way.
        for name in ("next-ids", "ids"):
            try:
                await self._insert(self._in_bucket(row_id, name), [row_id])
            except ResponseError as error:
                if "not found" not in str(error):
                    raise

    async def keep_trusted(self, every_s: float = 5) -> None:
        """Run it as a task, in any number of processes."""
        while True:
            try:
                await self.build_untrusted()
            except Exception:
                log.exception("could not build the filter of %s", self.name)
            await asyncio.sleep(every_s)

    async def build_untrusted(self) -> None:
        for bucket in range(self.buckets):
            info = await call(self.cache.redis, "CACHE.INFO", self._in_bucket(bucket, "ids"))
            if not (info and info[b"trusted"]):
                try:
                    await self.rebuild(bucket)
                except LockBusyError:
                    continue

    async def rebuild(self, bucket: int) -> None:
        """The old filter serves until the new one takes its name. This also sheds deleted ids."""
        redis = self.cache.redis
        builder, new, live = (self._in_bucket(bucket, name) for name in ("builder", "next-ids", "ids"))
        capacity = self.capacity // self.buckets + 1
        async with lock(redis, builder, ttl_ms=LOCK_MS) as hold:
            await call(redis, "EVAL", START, 2, builder, new, hold.token, self.error_rate, capacity)
            # Inserts from now on add their own ids. The scan has to see all the earlier ones.
            await self.table.await_open_inserts()
            async for ids in self.table.ids(bucket, self.buckets):
                await self._insert(new, ids)
            await call(redis, "EVAL", FINISH, 3, builder, new, live, hold.token)

    async def _insert(self, name: str, ids: list[int]) -> None:
        await call(self.cache.redis, "CW.BF.INSERT", name, "NOCREATE", "ITEMS", *ids)

    def _in_bucket(self, number: int, name: str) -> str:
        return f"{{{self.name}:{number % self.buckets}}}:{name}"
