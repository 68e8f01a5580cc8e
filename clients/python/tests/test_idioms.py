"""What the conformance suite cannot see: the decorator, bad input, redis-py's settings and Python's own ways."""

import asyncio
import inspect
import sqlite3
import subprocess
import sys
import threading
import time

import pytest
import redis
import redis.asyncio

from cachewall import Cache, ClosedError, CodecError, NoModuleError, SyncCache, Tagged
from servers import HOST, LOAD_MODULE, running, wait_until
from support import PATIENT, Query, no_load


def test_the_decorator_makes_one_key_of_all_ways_to_call_and_joins_the_tags(sync_cache, server):
    calls = []

    @sync_cache.cached("page:{shop}:{number}", tags=["shop:{shop}"])
    def page(shop, number=1):
        """A page."""
        calls.append((shop, number))
        return Tagged([shop, number], ["own"])

    assert page("a") == page("a", 1) == page(number=1, shop="a") == ["a", 1]
    assert (calls, server.admin.keys()) == ([("a", 1)], ["page:a:1"])
    assert (page.__doc__, str(inspect.signature(page))) == ("A page.", "(shop, number=1)")
    for tag in ("own", "shop:a"):
        sync_cache.purge_tags(tag)
        page("a")
    assert len(calls) == 3


async def test_the_decorator_takes_async_methods(cache, redis):
    class Shop:
        name, query = "a", Query(None)

        @cache.cached("{self.name}:{product}")
        async def price(self, product):
            return await self.query()

    assert inspect.iscoroutinefunction(Shop.price)
    assert [await Shop().price(7), await Shop().price(7), Shop.query.calls] == [None, None, 1]
    assert await redis.keys() == [b"a:7"]


async def coroutine_function():
    return 1


BAD_CALLS = {
    "takes a redis.Redis": lambda cache: SyncCache(redis.asyncio.Redis()),
    "from redis.asyncio": lambda cache: Cache(cache.redis),
    "max_loads must be from 1": lambda cache: SyncCache(cache.redis, max_loads=0),
    "fresh_ms must be an int": lambda cache: cache.using(fresh_ms=1.5),
    "a key must be a str": lambda cache: cache.get_or_load(7, no_load),
    "loader must be a function": lambda cache: cache.get_or_load("k", {"id": 7}),
    "go together": lambda cache: cache.get_or_load("k", no_load, item=7),
    "keys must be a collection": lambda cache: cache.get_many("abc", no_load),
    "tags must be a collection": lambda cache: cache.put("k", 1, tags="abc"),
    "1024 tags": lambda cache: cache.put("k", 1, tags=range(1025)),
    "needs a key, as in": lambda cache: cache.cached(no_load)(no_load),
    "names no parameter": lambda cache: cache.cached("k:{typo}")(no_load),
    "is async": lambda cache: cache.cached("k")(coroutine_function),
    "not both": lambda cache: cache.lock("k", read=True, permits=2).__enter__(),
    "cost must be from 0 to 5": lambda cache: cache.rate_limit("k", 5, 1000, cost=6),
    "error_rate": lambda cache: cache.id_filter("ids", no_load, capacity=10, error_rate=1),
}


def test_bad_input_names_its_cause_and_changes_nothing(sync_cache, server):
    for message, bad_call in BAD_CALLS.items():
        with pytest.raises((TypeError, ValueError), match=message):
            bad_call(sync_cache)
    assert server.admin.keys() == []


def test_a_loader_of_the_wrong_shape_caches_nothing(sync_cache, server):
    with pytest.raises(TypeError, match="cannot await"):
        sync_cache.get_or_load("a", coroutine_function)
    with pytest.raises(TypeError, match="must return a mapping"):
        sync_cache.get_many(["b"], lambda keys: [1])
    with pytest.raises(ValueError, match="under keys such as 'c:7', not 7"):
        sync_cache.get_many(["c:7"], lambda keys: {7: 1})
    with pytest.raises(CodecError, match="set is not JSON"):
        sync_cache.get_or_load("d", lambda: {1})
    assert server.admin.execute_command("CACHE.MGET", "a", "b", "c:7", "d") == [None] * 4


def test_values_that_are_false_are_rows(sync_cache):
    rows = {"zero": 0, "empty": "", "no": False, "list": [], b"\xff": {}}
    assert sync_cache.get_many(rows, lambda keys: rows) == sync_cache.get_many(rows, no_load) == [*rows.values()]


def test_a_page_of_ten_times_the_usual_size_is_one_query(sync_cache):
    keys, queries = [f"k{number}" for number in range(2000)], []
    assert sync_cache.get_many(keys, lambda asked: queries.append(asked) or {key: key for key in asked}) == keys
    assert (queries, sync_cache.get_many(keys, no_load)) == ([keys], keys)


class OwnOutageError(Exception):
    pass


def wrapped(cause):
    error = RuntimeError()
    error.__cause__ = cause
    return error


@pytest.mark.parametrize(
    ("error", "opens"),
    [
        (sqlite3.OperationalError(), True),
        (wrapped(ConnectionResetError()), True),
        (OwnOutageError(), True),
        (sqlite3.DataError(), False),
        (KeyError(), False),
    ],
)
def test_which_errors_open_the_breaker(url, server, error, opens):
    def fail():
        raise error

    with SyncCache(redis.Redis.from_url(url), outage_errors=[OwnOutageError], **PATIENT) as cache:
        for key in "abcde":
            with pytest.raises(type(error)):
                cache.get_or_load(key, fail)
    (group,) = (line for line in server.admin.info("cachewall").values() if isinstance(line, dict))
    assert group["open"] == opens


@pytest.mark.parametrize("protocol", [2, 3])
async def test_the_clients_socket_database_and_protocol_are_used_and_its_decoding_is_not(protocol, tmp_path_factory):
    path = tmp_path_factory.mktemp("unix") / "socket"
    with running(LOAD_MODULE, f"unixsocket {path}", "user shop on >secret ~* &* +@all"):
        url = f"unix://shop:secret@{path}?db=3&protocol={protocol}"
        with redis.Redis.from_url(url, decode_responses=True) as client, SyncCache(client, **PATIENT) as sync_cache:
            ids = sync_cache.id_filter("ids", lambda mark: ([] if mark else [1], 1), capacity=9, longest_insert_ms=0)
            assert ids.wait_until_trusted()
            assert sync_cache.get_or_load("k", lambda: b"\xff", id_filter=ids, item=1) == b"\xff"
            assert list(client.info("keyspace")) == ["db3"]
        async with redis.asyncio.Redis.from_url(url, decode_responses=True) as client, Cache(client) as cache:
            assert await cache.get_many(["k"], no_load) == [b"\xff"]


def test_check_finds_a_missing_module(sync_cache):
    sync_cache.check()
    with (
        running() as bare,
        SyncCache(redis.Redis(HOST, bare.port), **PATIENT) as cache,
        pytest.raises(NoModuleError, match="loadmodule"),
    ):
        cache.check()


def test_a_closed_cache_says_so_and_leaves_the_client_open(sync_cache):
    sync_cache.close()
    with pytest.raises(ClosedError):
        sync_cache.get_or_load("k", no_load)
    assert sync_cache.redis.ping()


async def test_a_blocks_own_timeout_passes_through_and_releases_the_lock(cache, redis):
    with pytest.raises(TimeoutError):
        async with cache.lock("job"):
            raise TimeoutError
    assert not await redis.exists("job")


async def test_a_cancel_at_any_step_ends_the_call_and_leaves_the_cache_usable(cache):
    async def locked_read(key):
        async with cache.lock(f"lock:{key}", wait_ms=20_000):
            return await cache.get_or_load(key, Query(key))

    await cache.check()
    keys = [f"k{steps}" for steps in range(40)]
    for steps, key in enumerate(keys):
        calling = asyncio.create_task(locked_read(key))
        for _ in range(steps):
            await asyncio.sleep(0)
        was_running = calling.cancel()
        await asyncio.wait([calling])
        assert calling.cancelled() == was_running
    await cache.drain()
    assert await asyncio.gather(*map(locked_read, keys)) == keys


async def test_a_blocked_event_loop_is_not_an_outage(redis, server, caplog):
    def block(turns):
        time.sleep(0.4)
        if turns:
            asyncio.get_running_loop().call_soon(block, turns - 1)

    server.admin.execute_command("CACHE.SET", "k", 1, 600_000)
    async with Cache(redis, timeout_ms=1500) as cache:
        # Connecting takes more turns of the loop than fit into the time-out.
        asyncio.get_running_loop().call_soon(block, 7)
        assert await cache.get_or_load("k", no_load) == 1
    assert "down" not in caplog.text


def test_a_program_that_never_closes_ends_quietly_after_its_refresh(url, server):
    server.admin.execute_command("CACHE.SET", "k", 1, 600_000, "STALE", 600_000)
    server.admin.execute_command("CACHE.MARKSTALE", "k")
    program = f"""
import redis, cachewall
cache = cachewall.SyncCache(redis.Redis.from_url({url!r}), local_keys=10, timeout_ms=20_000)
with cache.lock("job"):
    print(cache.get_or_load("k", lambda: 2))
"""
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert (ended.stdout, ended.stderr) == ("1\n", "")
    assert server.admin.execute_command("CACHE.GET", "k")[:2] == ["hit", "2"]


async def test_a_thousand_locks_are_renewed_and_released_on_a_few_connections(cache, server):
    may_end = asyncio.Event()

    async def hold(number):
        async with cache.lock(f"job:{number}"):
            await may_end.wait()

    def renewals():
        return server.admin.info("commandstats").get("cmdstat_lock.renew", {"calls": 0})["calls"]

    holding = asyncio.gather(*map(hold, range(1000)))
    await asyncio.to_thread(wait_until, lambda: renewals() >= 1000)
    may_end.set()
    await holding
    assert server.admin.dbsize() == 0
    assert server.admin.info("stats")["total_connections_received"] < 40


def test_a_filter_that_is_made_for_each_request_has_one_keeper(sync_cache):
    def use():
        ids = sync_cache.id_filter("ids", lambda mark: ([] if mark else [1], 1), capacity=9, longest_insert_ms=0)
        assert ids.wait_until_trusted()

    use()
    threads = threading.active_count()
    for _ in range(50):
        use()
    assert threading.active_count() < threads + 10


async def test_a_write_does_not_queue_behind_thousands_of_waiters(redis, server):
    def waits():
        return server.admin.info("cachewall")["cachewall_waits"]

    query = Query(1, held=True)
    async with Cache(redis, max_loads=1, wait_ms=600_000, **PATIENT) as cache:
        reads = [asyncio.create_task(cache.get_or_load(f"k{number}", query)) for number in range(5000)]
        await asyncio.to_thread(wait_until, lambda: waits() > 10_000)
        before = waits()
        await cache.put("other", 1)
        overtakers = waits() - before
        for read in reads:
            read.cancel()
        await asyncio.wait(reads)
    assert overtakers < 500
