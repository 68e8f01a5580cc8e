import asyncio
import sqlite3
from contextlib import closing

import pytest

from cachewall import LockLostError
from recipes.fenced_row import SCHEMA, change_stock
from support import Query


@pytest.fixture
def database():
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.executescript(f"{SCHEMA}; INSERT INTO stock (id, units) VALUES (1, 10)")
        yield connection


def units(database):
    return database.execute("SELECT units FROM stock").fetchone()[0]


async def sell_one(units):
    await asyncio.sleep(0.001)
    return units - 1


async def test_concurrent_changes_all_count(redis, database):
    await asyncio.gather(*(change_stock(redis, database, 1, sell_one) for _ in range(7)))
    assert units(database) == 3


async def test_the_database_refuses_an_earlier_holder_once_a_later_one_has_read(redis, database):
    earlier, later = Query(111, held=True), Query(222, held=True)
    first = asyncio.create_task(change_stock(redis, database, 1, lambda _: earlier()))
    await earlier.started.wait()
    await redis.delete("stock-lock:1")
    second = asyncio.create_task(change_stock(redis, database, 1, lambda _: later()))
    await later.started.wait()

    earlier.finish.set()
    with pytest.raises(LockLostError):
        await first
    assert units(database) == 10
    later.finish.set()
    await second
    assert units(database) == 222


async def test_a_write_that_the_database_took_is_not_reported_as_lost(redis, database):
    async def lose_the_lock(units):
        return units - await redis.delete("stock-lock:1")

    await change_stock(redis, database, 1, lose_the_lock)
    assert units(database) == 9
