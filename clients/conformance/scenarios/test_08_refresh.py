"""Rule 8. `refresh` returns once a load that began after the call has reloaded the key, or it fails.

Background refreshes are bounded, and shutdown waits for them.
"""

from harness.app import results
from harness.database import row, rows
from servers import wait_until


def test_refresh_reloads_a_value_a_miss_and_an_absent_mark(app, redis, db):
    redis.store("fresh", "old")
    db.rows["absent"] = None
    app.get("absent").result()
    wait_until(lambda: redis.status("absent") == "absent", "the absent mark")
    db.rows.clear()
    for key in ["fresh", "missing", "absent"]:
        app.refresh(key).result()
        assert redis.value(key) == row(key)


def test_refresh_records_that_a_row_is_gone(app, redis, db):
    redis.store("k", "old")
    db.rows["k"] = None
    app.refresh("k").result()
    assert redis.status("k") == "absent"


def test_a_warm_up_skips_no_key_under_a_small_cap(open_app, redis, db):
    app = open_app(max_loads=6)
    keys = [f"k:{number}" for number in range(30)]
    for key in keys[:20]:
        redis.store(key, "old")
    db.pause()
    refreshes = [app.refresh(key) for key in keys]
    wait_until(lambda: all(redis.sent(key) for key in keys[:10]) and db.running, "the warm-up to begin")
    db.resume()
    results(refreshes)
    assert [redis.value(key) for key in keys] == rows(keys)
    assert db.peak <= 6


def test_refresh_does_not_count_a_load_that_began_before_it(app, redis, db):
    db.pause()
    app.get("k")
    earlier = db.next_query()
    db.rows["k"] = "new"
    db.answer_new_queries()
    refresh = app.refresh("k")
    wait_until(lambda: redis.sent("k", "REFRESH"), "the refresh to ask")
    earlier.finish()
    refresh.result()
    assert redis.value("k") == "new"


def test_refresh_loads_again_if_its_fill_was_refused(app, redis, db):
    redis.store("k", "old")
    db.pause()
    refresh = app.refresh("k")
    voided = db.next_query()
    db.rows["k"] = "new"
    redis.do("DEL", "k")
    db.answer_new_queries()
    voided.finish()
    refresh.result()
    assert redis.value("k") == "new"


def test_a_refresh_that_cannot_load_fails_and_keeps_the_value(open_app, redis, db):
    app = open_app(wait_ms=1500)
    redis.store("k", "old")
    db.errors["k"] = "outage"
    assert app.refresh("k").error() == "loader"
    assert app.refresh("k").error() == "unavailable"
    assert redis.value("k") == "old"


def test_background_refreshes_are_bounded(open_app, redis, db):
    app = open_app(max_refreshes=2, max_loads=60)
    keys = [f"k:{number}" for number in range(8)]
    db.pause()
    for key in keys:
        redis.store_stale(key, "old")
        assert app.get(key).result() == "old"
    db.wait_for_running(2)
    wait_until(lambda: redis.group("running") == 2, "the other leases to be handed back", seconds=15)
    assert redis.group("failures") == 0
    assert db.peak == 2


def test_shutdown_waits_for_a_background_refresh(app, other, redis, db):
    redis.store_stale("k", "old")
    db.pause()
    app.get("k").result()
    reload = db.next_query()
    closing = app.close()
    for _ in range(20):
        assert other.get("k").result() == "old"
    assert not closing.has_ended
    reload.finish()
    closing.result()
    assert redis.value("k") == row("k")
