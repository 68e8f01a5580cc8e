import asyncio

import pytest
from redis.asyncio import Connection

from cachewall import call
from recipes import local_level
from servers import HOST
from support import Query, calls_of, no_load, until

pytestmark = pytest.mark.parametrize("nodes", ["single"], indirect=True)


@pytest.fixture
async def level(cache, nodes):
    made = local_level.LocalLevel(cache, "p:", max_keys=2)
    listening = asyncio.create_task(made.listen(Connection(host=HOST, port=nodes[0].port, protocol=2)))
    await until(lambda: made.is_listening)
    yield made
    listening.cancel()
    await asyncio.wait([listening])


async def is_local(level, nodes, key):
    def reads():
        return calls_of("cache.get", nodes) + calls_of("cache.getorexpire", nodes)

    before = reads()
    await level.get_or_load(key, no_load)
    return reads() == before


async def keep(level, nodes, key, row):
    await level.get_or_load(key, Query(row))
    await until(lambda: is_local(level, nodes, key))


async def comes_to_read(level, key, row):
    async def reads_it():
        return await level.get_or_load(key, Query(row)) == row

    await until(reads_it)


@pytest.mark.parametrize("row", [b"old", None])
@pytest.mark.parametrize("change", ["DEL p:1", "CACHE.MARKSTALE p:1", "CACHE.SET p:1 new 60000", "FLUSHALL"])
async def test_a_copy_is_served_until_the_key_changes(level, nodes, row, change):
    await keep(level, nodes, "p:1", row)
    assert await level.get_or_load("p:1", no_load) == row
    nodes[0].admin.execute_command(*change.split())
    await comes_to_read(level, "p:1", b"new")


async def test_a_copy_ends_with_the_freshness(level, redis):
    await call(redis, "CACHE.SET", "p:1", "old", 300, "STALE", "FOREVER")
    await comes_to_read(level, "p:1", b"new")


async def test_news_that_overtakes_a_reply_wins(level, nodes, redis, monkeypatch):
    await call(redis, "CACHE.SET", "p:1", "old", 60_000)
    await keep(level, nodes, "p:witness", b"old")

    async def slow_call(*words):
        reply = await call(*words)
        monkeypatch.undo()
        await redis.delete("p:1", "p:witness")
        await until(lambda: b"p:witness" not in level._copies)
        return reply

    monkeypatch.setattr(local_level, "call", slow_call)
    assert await level.get_or_load("p:1", no_load) == b"old"
    assert await level.get_or_load("p:1", Query(b"new")) == b"new"


async def test_copies_go_with_the_connection_and_come_back_with_it(level, nodes, redis):
    await keep(level, nodes, "p:1", b"old")
    await redis.client_kill_filter(_type="pubsub")
    await redis.delete("p:1")
    await comes_to_read(level, "p:1", b"new")
    await until(lambda: is_local(level, nodes, "p:1"))


async def test_only_the_recent_keys_with_the_prefix_are_kept(level, nodes):
    for key in ("p:1", "p:2", "p:1", "p:3"):
        await keep(level, nodes, key, b"row")
    for _ in range(2):
        await level.get_or_load("other", Query(b"row"))
    assert [await is_local(level, nodes, key) for key in ("p:1", "p:2", "other")] == [True, False, False]


async def test_a_quiet_connection_is_kept_and_a_dead_one_is_noticed(cache, nodes):
    level, admin = local_level.LocalLevel(cache, "p:"), nodes[0].admin
    connection = Connection(host=HOST, port=nodes[0].port, protocol=2, socket_timeout=1)
    listening = asyncio.create_task(level.listen(connection))
    await until(lambda: level.is_listening)
    await keep(level, nodes, "p:1", b"row")
    pings = calls_of("ping", nodes)
    await until(lambda: calls_of("ping", nodes) > pings)
    assert await is_local(level, nodes, "p:1")
    admin.client_pause(60_000)
    await until(lambda: not level.is_listening)
    listening.cancel()
    await asyncio.wait([listening])
