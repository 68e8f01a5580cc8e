"""Walks docs/migration.md. At each step, the code from before it runs beside the code from after it."""

import asyncio
import re

import pytest
from redis import Redis as SyncRedis
from redis.asyncio import Redis
from redis.exceptions import ResponseError

from cachewall import BYTES, Cache, LockBusyError, call, lock
from cachewall.remove_keys import TYPES, remove_keys
from servers import HOST, LOAD_MODULE, MODULE, StartError, running, wait_until
from support import PATIENT, Query, everywhere, no_load


async def plain_reader(redis, key, load):
    value = await redis.get(key)
    if value is None and (value := await load()) is not None:
        await redis.set(key, value, px=600_000)
    return value


async def bridging_reader(redis, key, load):
    status, value, _, _ = await call(redis, "CACHE.GET", key)
    if status != b"hit" and (value := await load()) is not None:
        await redis.set(key, value, px=600_000)
    return value


async def leasing_reader(redis, key, load):
    async with Cache(redis, codec=BYTES, **PATIENT) as cache:
        return await cache.get_or_load(key, load)


async def run_side_by_side(redis, *readers):
    """Each finds what the other cached, sees an update, and gets along with the other's running load."""
    for one, other in (readers, readers[::-1]):
        assert await one(redis, "warm", no_load) == b"from before"
        await redis.delete("k")
        assert await one(redis, "k", Query(b"1")) == b"1"
        assert await other(redis, "k", no_load) == b"1"

        await redis.delete("k")
        assert await one(redis, "k", Query(None)) is None
        assert await other(redis, "k", Query(None)) is None

        await redis.delete("k")
        slow = Query(b"2", held=True)
        loading = asyncio.create_task(one(redis, "k", slow))
        await slow.started.wait()
        assert await other(redis, "k", Query(b"2")) == b"2"
        slow.finish.set()
        assert await loading == await one(redis, "k", no_load) == await other(redis, "k", no_load) == b"2"


async def test_readers_move_over_and_back_with_a_warm_cache():
    with running("enable-module-command local") as server:
        async with Redis(host=HOST, port=server.port) as redis:
            await plain_reader(redis, "warm", Query(b"from before"))
            await redis.module_load(str(MODULE))
            await run_side_by_side(redis, plain_reader, bridging_reader)
            await run_side_by_side(redis, bridging_reader, leasing_reader)

            # This is why the middle step cannot be skipped, in either direction.
            await leasing_reader(redis, "entry", Query(b"row"))
            with pytest.raises(ResponseError, match="WRONGTYPE"):
                await plain_reader(redis, "entry", no_load)
            assert await redis.mget("entry") == [None]

            remove_keys(f"redis://{HOST}:{server.port}")
            assert await plain_reader(redis, "entry", Query(b"row")) == b"row"
            await run_side_by_side(redis, bridging_reader, plain_reader)


async def test_old_and_new_locks_exclude_each_other(redis):
    assert await redis.set("job", "old-token", nx=True, px=600_000)
    with pytest.raises(LockBusyError):
        async with lock(redis, "job"):
            pass
    assert await call(redis, "LOCK.RENEW", "job", "old-token", 600_000) == 1
    assert await call(redis, "LOCK.RELEASE", "job", "old-token") == 1

    async with lock(redis, "job"):
        assert not await redis.set("job", "old-token", nx=True, px=600_000)
        # A late release by an old holder: its script fails, where LOCK.RELEASE answers 0.
        with pytest.raises(ResponseError, match="WRONGTYPE"):
            await redis.eval("return redis.call('GET', KEYS[1]) == ARGV[1]", 1, "job", "old-token")
        assert await call(redis, "LOCK.RELEASE", "job", "old-token") == 0
    assert await redis.set("job", "old-token", nx=True, px=600_000)


@everywhere
async def test_keys_are_removed_from_each_primary(redis, nodes):
    for tag in "abc":
        await leasing_reader(redis, f"entry{{{tag}}}", Query(b"row"))
        await plain_reader(redis, f"string{{{tag}}}", Query(b"row"))
    assert sum(remove_keys(f"redis://{HOST}:{node.port}") for node in nodes) == 3
    left = [key for node in nodes for key in node.admin.scan_iter()]
    assert sorted(left) == ["string{a}", "string{b}", "string{c}"]


LOCAL_COMMANDS = ["enable-debug-command local", "enable-module-command local"]
OTHER_DATA = ["SET text a", "SET expiring b EX 3600", "HSET hash c d", "RPUSH list e f", "ZADD ranks 1 g"]
OUR_DATA = [
    "CACHE.SET entry row FOREVER",
    "LOCK.ACQUIRE lock token 600000",
    "LATCH.SET latch 1 600000",
    "RATE.BAN rate 600000",
    "CW.BF.ADD bloom item",
    "CW.CF.ADD cuckoo item",
    "CW.CBF.RESERVE counting 0.01 100",
]


def fill(server, commands):
    for database in (0, 5):
        with SyncRedis(host=HOST, port=server.port, db=database) as client:
            for command in commands:
                client.execute_command(*command.split())


def persist(admin):
    admin.save()
    if admin.info("persistence")["aof_enabled"]:
        admin.bgrewriteaof()
        wait_until(lambda: not admin.info("persistence")["aof_rewrite_in_progress"])


def refuses_to_start(server, config, reason):
    server.config.write_text(config)
    with pytest.raises(StartError, match=reason):
        server.start()


@pytest.mark.parametrize("aof", ["no", "yes"])
def test_the_server_restarts_without_the_module_and_other_data_is_whole(aof):
    ours = [LOAD_MODULE, "cachewall.lease-ms 5000", "user shop on nopass ~* +get +cache.get"]
    with running(*ours, f"appendonly {aof}", "appendfsync always", *LOCAL_COMMANDS) as server:
        admin = server.admin
        fill(server, OTHER_DATA)
        digest = admin.execute_command("DEBUG", "DIGEST")
        fill(server, OUR_DATA)
        assert {admin.type(command.split()[1]) for command in OUR_DATA} == set(TYPES)
        persist(admin)
        with_module = server.config.read_text()
        without = "".join(line for line in with_module.splitlines(True) if line.strip() not in ours)
        with pytest.raises(ResponseError, match="data types"):
            admin.module_unload("cachewall")

        # Deleting the keys is not enough while the files on disk hold them.
        assert remove_keys(f"redis://{HOST}:{server.port}") == 2 * len(OUR_DATA)
        server.kill()
        refuses_to_start(server, without, "module")
        server.config.write_text(with_module)
        server.start()

        # A key that has expired, but is still in memory, would be saved too.
        admin.execute_command("DEBUG", "SET-ACTIVE-EXPIRE", 0)
        fill(server, ["CACHE.SET expired row 1"])
        remove_keys(f"redis://{HOST}:{server.port}")
        persist(admin)
        server.kill()
        refuses_to_start(server, f"{without}{ours[1]}\n", re.compile("module configuration", re.IGNORECASE))
        refuses_to_start(server, f"{without}{ours[2]}\n", "cache.get")

        server.config.write_text(without)
        server.start()
        assert "cachewall" not in str(admin.module_list())
        assert admin.execute_command("DEBUG", "DIGEST") == digest
        assert admin.ttl("expiring") > 0
