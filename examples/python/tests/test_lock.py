import asyncio

import pytest
from redis.asyncio import Redis

from cachewall import LockBusyError, LockLostError, call, lock
from servers import HOST
from support import PATIENCE_S, until

SHORT_TTL_MS = 1_200


async def fence_of_a_turn(redis, **options):
    async with lock(redis, "job", **options) as hold:
        return hold.fence


async def hold_for_long(redis, first_step):
    async with lock(redis, "job", ttl_ms=SHORT_TTL_MS):
        await first_step()
        await asyncio.sleep(PATIENCE_S)
        pytest.fail("the work was not stopped")


async def test_a_lock_is_renewed_and_excludes(redis):
    async with lock(redis, "job", ttl_ms=SHORT_TTL_MS) as first:
        # Its wait is longer than its own ttl too, which must not count against its hold.
        waiter = asyncio.create_task(fence_of_a_turn(redis, ttl_ms=SHORT_TTL_MS, wait_ms=4_500))
        with pytest.raises(LockBusyError):
            await fence_of_a_turn(redis, wait_ms=SHORT_TTL_MS * 5 // 4)
    assert await waiter > first.fence
    assert not await redis.exists("job")


async def test_the_works_own_timeout_passes_through_and_releases(redis):
    with pytest.raises(TimeoutError):
        async with lock(redis, "job"):
            raise TimeoutError
    assert not await redis.exists("job")


async def test_a_cancelled_holder_releases(redis):
    holding = asyncio.create_task(hold_for_long(redis, lambda: call(redis, "PING")))
    await until(lambda: redis.exists("job"))
    holding.cancel()
    await asyncio.wait([holding])
    assert holding.cancelled()
    assert not await redis.exists("job")


async def test_a_deleted_lock_stops_the_work(redis):
    with pytest.raises(LockLostError):
        await hold_for_long(redis, lambda: redis.delete("job"))


async def test_a_loss_just_before_the_end_is_reported(redis):
    with pytest.raises(LockLostError):
        async with lock(redis, "job"):
            await redis.delete("job")


async def test_a_dead_server_stops_the_work(server):
    async with Redis(host=HOST, port=server.port, retry=None) as redis:
        with pytest.raises(LockLostError):
            await hold_for_long(redis, lambda: asyncio.to_thread(server.kill))
