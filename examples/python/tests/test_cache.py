import asyncio
from dataclasses import replace

import pytest

from cachewall import UnavailableError, call
from support import PATIENCE_S, Query, calls_of, no_load, until


async def test_many_readers_share_one_load(cache):
    query = Query(b"row", held=True)
    # The hash tags put one key on each shard.
    reads = asyncio.gather(*(cache.get_or_load(f"{{{tag}}}", query) for tag in "abc" * 10))
    await until(lambda: query.calls == 3)
    query.finish.set()
    assert await reads == [b"row"] * 30
    assert query.calls == 3


@pytest.mark.parametrize("row", [b"", b"\xff\0", None])
async def test_any_row_and_its_absence_are_cached(cache, row):
    assert await cache.get_or_load("k", Query(row)) == row
    assert await cache.get_or_load("k", no_load) == row


async def test_a_hit_is_one_command(cache, nodes):
    await cache.get_or_load("k", Query(b"row"))
    before = [calls_of(command, nodes) for command in ("cache.getorexpire", "command|getkeys", "command")]
    await cache.get_or_load("k", no_load)
    after = [calls_of(command, nodes) for command in ("cache.getorexpire", "command|getkeys", "command")]
    assert after == [before[0] + 1, *before[1:]]


async def test_a_stale_value_is_served_during_its_refresh(cache, redis):
    await cache.get_or_load("k", Query(b"old"))
    await call(redis, "CACHE.MARKSTALE", "k")
    query = Query(b"new", held=True)
    assert await cache.get_or_load("k", query) == b"old"
    assert await cache.get_or_load("k", no_load) == b"old"
    query.finish.set()
    await cache.drain()
    assert await cache.get_or_load("k", no_load) == b"new"


async def test_a_failed_refresh_is_logged_and_keeps_the_value(cache, redis, caplog):
    await cache.get_or_load("k", Query(b"old"))
    await call(redis, "CACHE.MARKSTALE", "k")
    assert await cache.get_or_load("k", Query(OSError("database down"))) == b"old"
    await cache.drain()
    assert "database down" in caplog.text
    assert (await call(redis, "CACHE.INFO", "k"))[b"backoff-ms"] > 0
    assert await cache.get_or_load("k", no_load) == b"old"


async def test_a_failed_load_backs_off(cache):
    with pytest.raises(OSError, match="database down"):
        await cache.get_or_load("k", Query(OSError("database down")))
    with pytest.raises(UnavailableError):
        await asyncio.wait_for(cache.get_or_load("k", no_load), PATIENCE_S / 2)


async def test_a_row_that_changed_during_its_load_is_not_cached(cache, redis):
    query = Query(b"old", held=True)
    reading = asyncio.create_task(cache.get_or_load("k", query))
    await query.started.wait()
    await redis.delete("k")
    query.finish.set()
    assert await reading == b"old"
    assert await cache.get_or_load("k", Query(b"new")) == b"new"


async def test_a_cancelled_load_hands_its_lease_back(cache):
    query = Query(b"never", held=True)
    reading = asyncio.create_task(cache.get_or_load("k", query))
    await query.started.wait()
    with pytest.raises(UnavailableError):
        await replace(cache, wait_ms=0).get_or_load("k", no_load)
    reading.cancel()
    assert await cache.get_or_load("k", Query(b"next")) == b"next"
    assert reading.cancelled()


async def test_a_lease_that_arrives_after_the_cancel_is_handed_back(cache, redis, nodes):
    lease = (await call(redis, "CACHE.GETOREXPIRE", "k"))[2]
    handed_back = calls_of("cache.fail", nodes)
    reading = asyncio.create_task(cache.get_or_load("k", no_load, "MAXWAIT", 4_000))
    await until(lambda: any(node.admin.info("cachewall")["cachewall_waiters"] for node in nodes))
    reading.cancel()
    await call(redis, "CACHE.FAIL", "k", lease, "BACKOFF", 0)
    await until(lambda: calls_of("cache.fail", nodes) == handed_back + 2)
    assert await replace(cache, wait_ms=0).get_or_load("k", Query(b"next")) == b"next"


@pytest.mark.parametrize("nodes", ["single"], indirect=True)
async def test_a_cancel_stops_a_call_at_any_moment(redis):
    await redis.ping()
    for turns in range(12):
        calling = asyncio.create_task(call(redis, "CACHE.GET", "k"))
        for _ in range(turns):
            await asyncio.sleep(0)
        was_running = calling.cancel()
        await asyncio.wait([calling])
        assert calling.cancelled() == was_running
        await redis.ping()


@pytest.mark.parametrize("nodes", ["cluster"], indirect=True)
async def test_reads_follow_a_slot_that_moved(cache, redis, nodes):
    slot, target = redis.keyslot("moving"), nodes[0].admin
    source = next(node for node in nodes if node.port == redis.get_node_from_key("moving").port).admin
    owner = target.execute_command("CLUSTER", "MYID")
    target.execute_command("CLUSTER", "SETSLOT", slot, "IMPORTING", source.execute_command("CLUSTER", "MYID"))
    for node in nodes:
        node.admin.execute_command("CLUSTER", "SETSLOT", slot, "NODE", owner)
    assert await cache.get_or_load("moving", Query(b"row")) == b"row"
    assert target.exists("moving")
