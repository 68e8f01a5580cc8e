"""Runs the README's examples in their order, and then uses what they define."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from types import SimpleNamespace

import pytest

import cachewall
from servers import wait_until
from support import PACKAGE, PATIENT, examples_in

SCHEMA = """
CREATE TABLE stock (id INTEGER PRIMARY KEY, units INTEGER NOT NULL CHECK (units >= 0), fence INTEGER DEFAULT 0);
INSERT INTO stock (id, units) VALUES (1, 10)
"""


@pytest.fixture
def database(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with closing(sqlite3.connect("shop.db")) as connection:
        connection.executescript(SCHEMA)
        yield connection


@pytest.fixture
def readme(url, database, monkeypatch):
    monkeypatch.setenv("REDIS_URL", url)
    for kind in (cachewall.Cache, cachewall.SyncCache):
        monkeypatch.setattr(cachewall, kind.__name__, partial(kind, **PATIENT))
    names = {}
    for example in examples_in(PACKAGE / "README.md"):
        exec(example, names)
    with names["redis"], names["cache"]:
        yield SimpleNamespace(**names)


def stored_units(database):
    return database.execute("SELECT units FROM stock WHERE id = 1").fetchone()[0]


def test_reading(readme):
    lamp = {"name": "lamp", "price": 35}
    assert (readme.one, readme.page, readme.cheap) == (lamp, [lamp, None], [7])
    assert readme.redis.pttl("cheap") > 590_000
    readme.cache.purge_tags("product:7")
    assert not readme.redis.exists("cheap")


def test_concurrent_sales_all_count_and_one_that_is_rolled_back_changes_nothing(readme):
    assert readme.units(1) == 10
    with ThreadPoolExecutor(5) as threads:
        list(threads.map(readme.sell_one, [1] * 10))
    assert readme.units(1) == 0
    with pytest.raises(sqlite3.IntegrityError):
        readme.sell_one(1)
    assert readme.redis.exists("units:1")
    assert readme.units(1) == 0


def test_a_read_during_a_transaction_caches_no_uncommitted_row(readme, database):
    database.execute("UPDATE stock SET units = 99")
    assert readme.units(1) == 10
    database.rollback()
    assert readme.units(1) == 10


def test_the_database_refuses_an_earlier_holder_once_a_later_one_has_written(readme, database):
    def be_overtaken(units):
        readme.redis.delete("stock:1")
        assert readme.change_stock(database, 1, lambda _: 222)
        return 111

    assert not readme.change_stock(database, 1, be_overtaken)
    assert stored_units(database) == 222


def test_a_write_that_the_database_took_is_not_reported_as_lost(readme, database):
    assert readme.change_stock(database, 1, lambda units: units - readme.redis.delete("stock:1"))
    assert stored_units(database) == 9


def test_only_the_caller_who_keeps_missing_is_banned(readme):
    for _ in range(30):
        assert readme.product_for("customer", 7)
    assert [readme.product_for("scanner", guess) for guess in range(100, 120)] == [None] * 20
    with pytest.raises(PermissionError, match="banned"):
        [readme.product_for("scanner", guess) for guess in range(120, 140)]
    with pytest.raises(PermissionError, match=r"banned for another [56]\d{5} ms"):
        readme.product_for("scanner", 7)
    assert readme.product_for("customer", 7)
    readme.redis.delete("misses:scanner")
    assert readme.product_for("scanner", 7)


def test_the_filter_stops_unknown_ids_and_lets_new_ones_through(readme):
    assert readme.stock_ids.wait_until_trusted()
    assert [readme.known_units(1), readme.known_units(2)] == [10, None]
    assert not readme.redis.exists("units:2")
    assert readme.known_units(readme.add_product(5)) == 5
    wait_until(lambda: readme.redis.execute_command("CACHE.INFO", "stock-ids")[b"mark"])


def test_only_hot_keys_near_their_end_are_refreshed(readme):
    ages = {1: 60_000, 2: 600_000, 3: "FOREVER", 4: 60_000}
    for number, age in ages.items():
        readme.products[number] = "new"
        readme.redis.execute_command("CACHE.SET", f"product:{number}", '"old"', age)
        for _ in range(1 if number == 4 else 200):
            readme.product(number)
    rates = readme.cache.hot_keys(50)
    readme.refresh_hot_products(100_000, min(rates[f"product:{number}"] for number in (1, 2, 3)) / 4)
    assert [readme.product(number) for number in ages] == ["new", "old", "old", "old"]
