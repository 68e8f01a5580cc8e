"""A cache that was in use before a fork."""

import asyncio
import multiprocessing
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
import redis
import redis.asyncio

from cachewall import Cache, LockBusyError, SyncCache
from servers import wait_until
from support import PATIENT, no_load

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
forking = multiprocessing.get_context("fork")


@contextmanager
def children(work, count=1):
    processes = [forking.Process(target=work, args=(number,)) for number in range(count)]
    for process in processes:
        process.start()
    try:
        yield
        for process in processes:
            process.join()
    finally:
        for process in processes:
            process.kill()
    assert [process.exitcode for process in processes] == [0] * count


def read_own_keys(cache, owner):
    for number in [*range(50)] * 4:
        key = f"{owner}:{number}"
        assert cache.get_or_load(key, key.upper) == key.upper()


def test_parent_and_children_never_get_each_others_replies(sync_cache):
    read_own_keys(sync_cache, "parent")
    with ThreadPoolExecutor(2) as threads:
        reading = [threads.submit(read_own_keys, sync_cache, "parent") for _ in range(6)]
        with children(lambda number: read_own_keys(sync_cache, f"child{number}"), count=4):
            for future in reading:
                future.result()


async def test_a_child_with_a_loop_of_its_own_leaves_the_parents_connections_alone(cache, server):
    async def read():
        assert await cache.get_or_load("parent", no_load) == 1
        await cache.put("child", 2)
        await cache.aclose()

    await cache.put("parent", 1)
    connected = server.admin.info("stats")["total_connections_received"]
    with children(lambda _: asyncio.run(read())):
        pass
    assert await cache.get_or_load("child", no_load) == 2
    assert server.admin.info("stats")["total_connections_received"] == connected + 1


def test_a_child_neither_has_nor_releases_the_parents_lock(sync_cache, server):
    def work(_):
        guard.__exit__(None, None, None)
        with pytest.raises(LockBusyError), sync_cache.lock("job"):
            pass
        with sync_cache.lock("other") as own:
            assert own.token.split(":")[1] == str(os.getpid())

    guard = sync_cache.lock("job", ttl_ms=600_000)
    with guard, children(work):
        pass
    assert not server.admin.exists("job")


def test_a_child_hears_of_changes_and_keeps_the_filter_by_itself(url, server):
    def work(_):
        server.admin.execute_command("CACHE.SET", "k", 2, 600_000)
        assert cache.get_or_load("k", no_load) == 2
        wait_until(lambda: is_local(2))
        server.admin.execute_command("CACHE.SET", "k", 3, 600_000)
        wait_until(lambda: cache.get_or_load("k", no_load) == 3, seconds=10)
        assert ids.wait_until_trusted()

    def is_local(value):
        hits = server.admin.info("cachewall")["cachewall_hits"]
        return cache.get_or_load("k", no_load) == value and server.admin.info("cachewall")["cachewall_hits"] == hits

    with SyncCache(redis.Redis.from_url(url), local_keys=10, **PATIENT) as cache:
        ids = cache.id_filter("ids", lambda mark: ([] if mark else [1], 1), capacity=10, longest_insert_ms=0)
        cache.put("k", 1)
        wait_until(lambda: is_local(1))
        with children(work):
            pass


@pytest.mark.parametrize("kind", ["sync", "asyncio"])
def test_a_child_does_not_keep_a_dead_parents_lease_alive(url, server, kind):
    may_end, ending = os.pipe()

    def fork_and_die():
        if os.fork() == 0:
            os.close(ending)
            os.read(may_end, 1)
        os.kill(os.getpid(), signal.SIGKILL)

    if os.fork() == 0:
        try:
            if kind == "sync":
                SyncCache(redis.Redis.from_url(url), **PATIENT).get_or_load("k", fork_and_die)
            asyncio.run(Cache(redis.asyncio.Redis.from_url(url), **PATIENT).get_or_load("k", fork_and_die))
        finally:
            os._exit(1)
    try:
        wait_until(lambda: server.admin.info("cachewall")["cachewall_loads"])
        # A lease that is kept alive lasts for 30 s.
        wait_until(lambda: server.admin.execute_command("CACHE.GETOREXPIRE", "k")[0] == "load", seconds=20)
    finally:
        os.close(ending)
        os.close(may_end)
