"""Rule 3. A warm page is one round trip, and a cold one a query for each round of leases.

Stale keys are reloaded in the background. A page shares entries with single reads, keeps order and
duplicates, and never waits while it holds a lease.
"""

import math

import pytest

from harness.app import results
from harness.database import row, rows
from harness.proxy import Trap
from servers import wait_until

PAGE = [f"k:{number}" for number in range(30)]


def test_a_page_keeps_order_duplicates_and_missing_rows(app, redis, db):
    redis.store("b", "cached")
    db.rows["none"] = None
    keys = ["c", "none", "a", "b", "c", "a", "none"]
    expected = [row("c"), None, row("a"), "cached", row("c"), row("a"), None]
    assert app.get_many(keys).result() == expected
    assert app.get_many(keys).result() == expected
    assert app.get_many([]).result() == []
    assert sorted(db.loaded) == ["a", "c", "none"]


def test_pages_and_single_reads_share_entries(app, other, db):
    app.get("single").result()
    assert other.get_many(["single", "paged"]).result() == rows(["single", "paged"])
    assert app.get("paged").result() == row("paged")
    assert db.loaded == ["single", "paged"]


def test_a_warm_page_is_one_round_trip(app, redis, db):
    app.get_many(PAGE).result()
    wait_until(lambda: all(redis.status(key) == "hit" for key in PAGE), "the fills")
    app.get_many(PAGE).result()

    def keys_in(commands):
        return sorted(word for command in commands for word in command.words if word in PAGE)

    redis.commands.clear()
    held = redis.set_trap(Trap("hold reply", lambda command: bool(keys_in([command])), times=math.inf))
    page = app.get_many(PAGE)
    wait_until(lambda: keys_in(held.caught) == sorted(PAGE), "every key to be asked for before any reply")
    held.release()
    assert page.result() == rows(PAGE)
    assert keys_in(redis.commands) == sorted(PAGE)


def test_the_misses_of_a_page_are_one_query_under_a_cap_of_one(open_app, redis, db):
    for key in PAGE[::3]:
        redis.store(key, row(key))
    assert open_app(max_loads=1).get_many(PAGE).result() == rows(PAGE)
    assert sorted(db.loaded) == sorted(set(PAGE) - set(PAGE[::3]))
    assert len(db.queries) <= len(redis.nodes)


@pytest.mark.production
def test_a_page_of_two_thousand_keys(app, redis, db):
    keys = [f"k:{number}" for number in range(2000)]
    assert app.get_many(keys).result() == rows(keys)
    assert app.get_many(keys).result() == rows(keys)
    assert sorted(db.loaded) == sorted(keys)
    # A batch that takes over a second to ask needs a new place, and under this cap it gets one.
    assert len(db.queries) <= len(redis.nodes)


def test_stale_keys_are_served_and_reloaded_in_the_background(app, redis, db):
    keys = PAGE[:6]
    for key in keys:
        redis.store_stale(key, "old")
    db.pause()
    assert app.get_many(keys).result() == ["old"] * 6
    db.resume()
    for key in keys:
        redis.wait_for_value(key, row(key))
    assert sorted(db.loaded) == keys
    assert len(db.queries) <= len(redis.nodes)


def test_a_page_loads_its_own_keys_before_it_waits_for_others(app, other, redis, db):
    db.pause()
    other.get("taken")
    slow = db.next_query()
    db.answer_new_queries()
    page = app.get_many(["a", "taken", "b"])
    redis.wait_for_value("a", row("a"))
    redis.wait_for_value("b", row("b"))
    assert not page.has_ended
    slow.finish()
    assert page.result() == rows(["a", "taken", "b"])
    assert sorted(db.loaded) == ["a", "b", "taken"]


def test_overlapping_pages_finish_and_load_each_key_once(open_app, db):
    apps = [open_app(max_loads=3), open_app(max_loads=3)]
    pages = [(PAGE[start:] + PAGE[:start])[:15][:: 1 if start % 4 else -1] for start in range(0, 30, 2)]
    reads = [apps[number % 2].get_many(page) for number, page in enumerate(pages)]
    assert results(reads) == [rows(page) for page in pages]
    assert sorted(db.loaded) == sorted(PAGE)


def test_a_page_queues_for_a_place(open_app, redis, db):
    app = open_app(max_loads=1)
    keys = redis.keys_beside("first", 10)
    db.pause()
    app.get("first")
    db.next_query()
    page = app.get_many(keys)
    wait_until(lambda: redis.group("queued"), "the page to queue")
    db.resume()
    assert page.result() == rows(keys)
    assert sorted(db.loaded) == sorted(["first", *keys])
    assert db.peak == 1


def test_a_failed_query_ends_every_lease_and_counts_once(app, redis, db):
    db.errors = dict.fromkeys(PAGE, "outage")
    assert app.get_many(PAGE).error() == "loader"
    wait_until(lambda: redis.group("running") == 0, "the leases to end", seconds=15)
    assert redis.group("open") == 0
    assert {redis.status(key) for key in PAGE} == {"miss"}
