"""Rule 6. Only errors that mean an outage count for the breaker. A cancelled caller hands its lease back."""

import pytest

from harness.app import results
from harness.database import row, rows
from servers import wait_until


def test_ten_malformed_ids_do_not_stop_good_reads(app, redis, db):
    keys = redis.keys_beside("k", 30)
    malformed, good = keys[:10], keys[10:]
    db.errors = dict.fromkeys(malformed, "bug")
    assert [app.get(key).error() for key in malformed] == ["loader"] * 10
    wait_until(lambda: redis.group("running") == 0, "the leases to end")
    assert redis.group("open") == 0
    assert results(app.get(key) for key in good) == rows(good)


def test_malformed_pages_do_not_open_the_breaker(app, redis, db):
    keys = redis.keys_beside("k", 10)
    db.errors = dict.fromkeys(keys, "bug")
    assert [app.get_many([key]).error() for key in keys] == ["loader"] * 10
    wait_until(lambda: redis.group("running") == 0, "the leases to end")
    assert redis.group("open") == 0


def test_a_failed_background_reload_keeps_the_stale_value(app, redis, db):
    redis.store_stale("k", "old")
    db.errors["k"] = "outage"
    assert app.get("k").result() == "old"
    wait_until(lambda: redis.info("k")["backoff-ms"], "the key to back off")
    assert app.get("k").result() == "old"
    assert db.loaded == ["k"]


@pytest.mark.needs("cancel")
@pytest.mark.parametrize("op", ["get", "get_many"])
def test_a_cancelled_loader_hands_its_lease_back(app, other, redis, db, op):
    db.pause()
    read = app.get("k") if op == "get" else app.get_many(["k"])
    db.next_query()
    db.answer_new_queries()
    waiter = other.get("k")
    redis.wait_for_waiter("k")
    app.cancel(read).result()
    assert read.error() == "cancelled"
    assert waiter.result(seconds=15) == row("k")
    assert redis.group("failures") == 0


@pytest.mark.needs("cancel")
def test_a_caller_cancelled_before_the_reply_hands_its_lease_back(app, other, redis):
    late = redis.hold_reply("CACHE.GETOREXPIRE", "k")
    read = app.get("k")
    late.sprung()
    cancelling = app.cancel(read)
    wait_until(lambda: cancelling.has_ended, "the cancellation")
    late.release()
    assert read.error() == "cancelled"
    assert other.get("k").result(seconds=15) == row("k")


@pytest.mark.needs("cancel")
def test_cancelling_the_first_waiter_leaves_the_others_waiting(app, redis, db):
    lease = redis.take_lease("k")
    first = app.get("k")
    redis.wait_for_waiter("k")
    others = [app.get("k") for _ in range(5)]
    app.cancel(first).result()
    assert first.error() == "cancelled"
    redis.do("CACHE.FAIL", "k", lease, "BACKOFF", 0)
    assert [read.result(seconds=15) for read in others] == [row("k")] * 5
    assert db.loaded == ["k"]
