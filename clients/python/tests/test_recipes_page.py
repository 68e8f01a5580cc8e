"""The example in the project's README, and the calls that the manual showed for the file that was copied in 0.1."""

import ast
import asyncio
from functools import partial

import pytest

import cachewall
from cachewall import BYTES, Cache, LockBusyError, LockLostError, call, lock
from support import PACKAGE, PATIENT, Query, everywhere, examples_in, no_load

(README_EXAMPLE,) = examples_in(PACKAGE / "../../README.md")
FIRST_EXAMPLE = """
cache = Cache(redis, group="shop-db", max_loads=20, fresh_ms=60_000, stale_ms=300_000)

row = await cache.get_or_load("product:7", lambda: select_product(7))  # None: no such row

async with lock(redis, "invoice:7", wait_ms=2_000) as hold:
    await update_product(7, fence=hold.fence)
await redis.delete("product:7")  # after the commit
"""


def test_the_readmes_example_queries_once_until_the_purge(url, monkeypatch):
    monkeypatch.setattr(cachewall, "SyncCache", partial(cachewall.SyncCache, **PATIENT))
    queried = []
    names = {"select_product": lambda product_id: queried.append(product_id) or "lamp"}
    before, after = README_EXAMPLE.split("redis://127.0.0.1:6379")
    exec(before + url + after, names)
    with names["cache"]:
        assert queried == [7]
        assert (names["product"](7), queried) == ("lamp", [7, 7])


@everywhere
@pytest.mark.parametrize(
    "example", [FIRST_EXAMPLE, FIRST_EXAMPLE.replace("lock(redis, ", "cache.lock(")], ids=["0.1", "now"]
)
async def test_the_example(redis, example):
    seen = []

    async def update_product(_, fence):
        holders = (await call(redis, "LOCK.INFO", "invoice:7"))[b"holders"]
        seen.append(([holder[b"fence"] for holder in holders] == [fence], await redis.exists("product:7")))

    names = {"Cache": Cache, "lock": lock, "redis": redis, "update_product": update_product}
    names["select_product"] = lambda _: Query(b"\xffrow")()
    await eval(compile(example, "recipes.md", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), names)
    await names["cache"].drain()
    await names["cache"].aclose()
    assert (names["row"], seen) == (b"\xffrow", [(True, 1)])
    assert [await redis.exists(key) for key in ("product:7", "invoice:7")] == [0, 0]


@pytest.mark.parametrize("row", [b"", b"7", b"\xff\0", None])
async def test_bytes_and_a_missing_row_come_back_as_they_were(cache, row):
    assert await cache.get_or_load("k", Query(row), "MAXWAIT", 2000) == row
    assert await cache.get_or_load("k", no_load, "MAXWAIT", 2000) == row


async def test_the_bytes_codec_shares_entries_with_the_copied_file(cache, redis):
    await call(redis, "CACHE.SET", "theirs", b"7", 600_000)
    assert await cache.using(codec=BYTES).get_or_load("theirs", no_load) == b"7"
    await cache.using(codec=BYTES).get_or_load("ours", Query(b"8"))
    assert (await call(redis, "CACHE.GET", "ours"))[1] == b"8"


async def test_a_clients_lock_excludes_and_its_loss_cancels_the_block(redis):
    async def work():
        async with lock(redis, "job", ttl_ms=4000):
            with pytest.raises(LockBusyError):
                async with lock(redis, "job"):
                    pass
            await redis.delete("job")
            await asyncio.Event().wait()

    with pytest.raises(LockLostError):
        await work()


@everywhere
async def test_call_routes_what_the_cluster_client_cannot(redis):
    # The hash tags put one key on each shard.
    for key in ("{a}", "{b}", "{c}"):
        await call(redis, "CACHE.SET", key, "row", 600_000, "TAGS", 1, "all")
        assert await call(redis, "CW.BF.ADD", f"{key}ids", 7)
    assert await call(redis, "CACHE.PURGETAGS", 1, "all") == 3
