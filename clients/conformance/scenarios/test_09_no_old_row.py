"""Rule 9. A read that starts after a strict purge has returned gets no row that was read before it."""

import pytest

from harness.app import results
from harness.database import row
from servers import wait_until


def read(app, op):
    return app.get("k") if op == "get" else app.get_many(["k"])


def value_of(call):
    result = call.result()
    return result[0] if isinstance(result, list) else result


@pytest.mark.parametrize("op", ["get", "get_many"])
def test_a_later_read_does_not_join_a_load_from_before_the_purge(app, other, redis, db, op):
    db.pause()
    earlier = read(app, op)
    slow = db.next_query()
    db.answer_new_queries()
    db.rows["k"] = "new"
    other.purge("k").result()
    later = [read(app, op) for _ in range(5)]
    app.get("bystander").result()
    slow.finish()
    assert [value_of(call) for call in later] == ["new"] * 5
    assert value_of(earlier) in (row("k"), "new")
    assert other.get("k").result() == "new"


def test_a_later_read_does_not_share_a_hit_that_is_on_its_way(app, other, redis, db):
    redis.store("k", "old")
    late = redis.hold_reply("k")
    app.get("k")
    late.sprung()
    other.purge("k").result()
    later = [app.get("k") for _ in range(5)]
    other.get("bystander").result()
    late.release()
    assert results(later) == [row("k")] * 5


def test_a_later_read_does_not_share_a_wait_that_was_answered_before_the_purge(app, redis, db):
    lease = redis.take_lease("k")
    app.get("k")
    late = redis.hold_reply("k", "MAXWAIT")
    wait_until(lambda: late.caught, "the reader to wait")
    redis.do("CACHE.FILL", "k", lease, '"old"', 600_000)
    late.sprung()
    redis.do("DEL", "k")
    # Another load is under way, so the later readers have to wait too.
    lease = redis.take_lease("k")
    later = [app.get("k") for _ in range(5)]
    app.get("bystander").result()
    late.release()
    redis.wait_for_waiter("k")
    redis.do("CACHE.FILL", "k", lease, '"new"', 600_000)
    assert results(later) == ["new"] * 5


def test_a_later_read_does_not_get_the_row_of_a_waiter_that_became_the_loader(app, other, redis, db):
    db.tags["k"] = ["t"]
    lease = redis.take_lease("k")
    earlier = [app.get("k") for _ in range(3)]
    redis.wait_for_waiter("k")
    db.pause()
    redis.do("CACHE.FAIL", "k", lease, "BACKOFF", 0)
    slow = db.next_query()
    db.answer_new_queries()
    db.rows["k"] = "new"
    # The tag's purge cannot void the lease, since nobody knows the key's tags yet.
    other.purge_tags("t").result()
    later = [app.get("k") for _ in range(5)]
    redis.wait_for_waiter("k")
    slow.finish()
    assert results(later) == ["new"] * 5
    assert set(results(earlier)) <= {row("k"), "new"}


@pytest.mark.production
def test_readers_racing_a_writer_never_go_back(open_app, redis, db):
    readers, writer = [open_app(wait_ms=120_000) for _ in range(2)], open_app(settle_ms=0)
    reads = []
    db.rows["k"] = 0
    for version in range(1, 21):
        db.rows["k"] = version
        writer.purge("k").result()
        reads += [(version, read(app, op)) for app in readers for op in ["get", "get", "get_many"]]
    assert [(version, call) for version, call in reads if value_of(call) < version] == []
