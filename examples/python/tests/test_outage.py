import asyncio
from types import SimpleNamespace

import pytest
from redis.asyncio import Redis

from cachewall import Cache, UnavailableError
from recipes import outage
from servers import HOST
from support import Query, no_load, until


@pytest.fixture
def clock(monkeypatch):
    virtual = SimpleNamespace(now=0.0, monotonic=lambda: virtual.now)
    monkeypatch.setattr(outage, "time", virtual)
    return virtual


@pytest.fixture
async def fallback(server, clock):
    async with Redis(host=HOST, port=server.port, retry=None) as redis:
        yield outage.Fallback(Cache(redis, "db"), loads_per_s=2, max_loads=3, retry_s=5)


async def served(fallback, reads):
    answers = [fallback.get_or_load("k", Query(b"row")) for _ in range(reads)]
    answers = await asyncio.gather(*answers, return_exceptions=True)
    assert all(answer == b"row" or isinstance(answer, UnavailableError) for answer in answers)
    return answers.count(b"row")


async def test_the_rate_is_limited_only_while_redis_is_down(fallback, server, clock):
    assert await served(fallback, 10) == 10
    server.kill()
    assert await served(fallback, 10) == 3
    clock.now += 1
    assert await served(fallback, 10) == 2

    server.start()
    assert await served(fallback, 10) == 0
    clock.now += 5
    assert await served(fallback, 1) == 1
    assert [await fallback.get_or_load("k", no_load) for _ in range(10)] == [b"row"] * 10


async def test_running_loads_are_capped(fallback, server, clock):
    server.kill()
    slow = Query(b"row", held=True)
    running = asyncio.gather(*(fallback.get_or_load("k", slow) for _ in range(3)))
    await until(lambda: slow.calls == 3)
    clock.now += 60
    assert await served(fallback, 10) == 0
    slow.finish.set()
    await running
    assert await served(fallback, 10) == 3


async def test_a_row_is_not_loaded_twice_if_redis_dies_during_its_load(fallback, server):
    query = Query(b"row", held=True)
    reading = asyncio.create_task(fallback.get_or_load("k", query))
    await query.started.wait()
    server.kill()
    query.finish.set()
    assert (await reading, query.calls) == (b"row", 1)


async def test_a_failing_database_is_not_taken_for_an_outage(fallback):
    with pytest.raises(ConnectionError):
        await fallback.get_or_load("k", Query(ConnectionError()))
    with pytest.raises(UnavailableError):
        await fallback.get_or_load("k", no_load)
