import asyncio
from dataclasses import replace

import pytest
from redis.exceptions import ResponseError

from cachewall import call
from recipes.id_filter import IdFilter
from support import Query, until

ROWS, UNKNOWN = range(40), range(1000, 1040)


class Table:
    """Inserts are seen once they commit, and a scan reads a snapshot."""

    def __init__(self):
        self.committed, self.open = set(ROWS), set()
        self.is_awaited = False
        self.after_scan = None

    async def await_open_inserts(self):
        self.is_awaited = True
        await until(lambda: not self.open)

    async def ids(self, bucket, buckets):
        yield [row for row in self.committed if row % buckets == bucket]
        step, self.after_scan = self.after_scan, None
        if step:
            await step()


@pytest.fixture
def ids(cache):
    return IdFilter(cache, "shop", Table(), capacity=1000, error_rate=1e-9, buckets=8)


async def let_through(ids, rows):
    for row in rows:
        await ids.cache.redis.delete(ids.key(row))
    return [row for row in rows if await ids.get_or_load(row, Query(b"row"))]


async def test_reads_pass_until_the_filters_are_built_on_every_shard(ids, nodes):
    await ids.add(7)
    assert not any(node.admin.dbsize() for node in nodes)
    assert await let_through(ids, UNKNOWN[:8]) == list(UNKNOWN[:8])
    await ids.build_untrusted()
    assert await let_through(ids, [*ROWS, *UNKNOWN]) == list(ROWS)
    assert all(node.admin.keys("*:ids") for node in nodes)
    await ids.add(1001)
    assert await let_through(ids, UNKNOWN) == [1001]


async def test_a_rebuild_has_no_gap(ids):
    await ids.build_untrusted()
    ids.table.committed.remove(8)
    ids.table.open.add(1000)
    await ids.add(1000)

    async def insert_behind_the_scan():
        await ids.add(1008)
        assert await let_through(ids, [0, 1000, 1008, 1016]) == [0, 1000, 1008]

    ids.table.is_awaited, ids.table.after_scan = False, insert_behind_the_scan
    rebuilding = asyncio.create_task(ids.rebuild(0))
    await until(lambda: ids.table.is_awaited)
    ids.table.committed.add(ids.table.open.pop())
    await rebuilding
    assert await let_through(ids, [0, 8, 1000, 1008, 1016]) == [0, 1000, 1008]


async def test_a_builder_that_lost_its_lock_publishes_nothing(ids, redis):
    async def a_successor_starts():
        await redis.delete("{shop:0}:builder", "{shop:0}:next-ids")
        await call(redis, "CW.BF.RESERVE", "{shop:0}:next-ids", 0.01, 100)

    ids.table.after_scan = a_successor_starts
    with pytest.raises(ResponseError, match="lost its lock"):
        await ids.rebuild(0)
    assert await let_through(ids, [0]) == [0]


async def test_lost_trust_and_a_lost_filter_are_repaired(ids, redis):
    await ids.build_untrusted()
    await redis.restore("{shop:0}:ids", 0, await redis.dump("{shop:0}:ids"), replace=True)
    await redis.delete("{shop:1}:ids")
    assert await let_through(ids, [1000, 1001, 1002]) == [1000, 1001]

    async def is_repaired():
        return await let_through(ids, [0, 1, 1000, 1001]) == [0, 1]

    keepers = [asyncio.create_task(replace(ids).keep_trusted()) for _ in range(2)]
    await until(is_repaired)
    for keeper in keepers:
        keeper.cancel()
    await asyncio.wait(keepers)
