"""Rule 5. A read inside a loader needs no place, and after a second of waiting loads without storing.

A loader that reads its own key gets an error at once.
"""

from harness.app import results
from harness.database import row, rows
from servers import wait_until


def test_forty_loaders_each_read_another_key(app, redis, db):
    keys = [f"outer:{number}" for number in range(40)]
    db.pause()
    reads = [app.get(key) for key in keys]
    db.wait_for_running(15)
    nested = {}
    for _ in range(80):
        query = db.next_query()
        [key] = query.keys
        if key in keys:
            nested[key] = query.question.run("get", key=f"inner:{key}")
        query.finish()
    assert results(reads) == rows(keys)
    assert results(nested.values()) == [row(f"inner:{key}") for key in nested]
    assert not [command for key in keys for command in redis.sent(f"inner:{key}", "GROUP")]
    assert redis.group("open") == 0


def test_a_nested_page_needs_no_place(open_app, redis, db):
    app = open_app(max_loads=1)
    inner = redis.keys_beside("outer", 3)
    db.pause()
    app.get("outer")
    outer = db.next_query()
    db.answer_new_queries()
    assert outer.question.run("get_many", keys=inner).result() == rows(inner)
    for key in inner:
        redis.wait_for_value(key, row(key))
        assert not redis.sent(key, "GROUP")


def test_a_nested_read_does_not_join_callers_who_wait_for_a_place(open_app, redis, db):
    app = open_app(max_loads=1)
    [inner] = redis.keys_beside("outer", 1)
    db.pause()
    app.get("outer")
    outer = db.next_query()
    db.answer_new_queries()
    queued = app.get(inner)
    wait_until(lambda: redis.group("queued"), "the outer read to queue")
    assert outer.question.run("get", key=inner).result() == row(inner)
    redis.wait_for_value(inner, row(inner))
    assert queued.result() == row(inner)
    assert db.loaded == ["outer", inner]


def test_a_nested_read_waits_by_itself_then_stops_and_stores_nothing(app, redis, db):
    lease = redis.take_lease("inner")
    waiter = app.get("inner")
    redis.wait_for_waiter("inner")
    db.pause()
    app.get("outer")
    outer = db.next_query()
    db.answer_new_queries()
    assert outer.question.run("get", key="inner").result(seconds=15) == row("inner")
    assert redis.status("inner") == "miss"
    assert redis.do("CACHE.FILL", "inner", lease, "1", 60_000) == 1
    assert waiter.result() == 1
    assert len([command for command in redis.sent("inner") if not command.matches("GROUP")]) > 1


def test_loaders_that_read_each_others_keys_finish(app, other, db):
    db.pause()
    first = app.get("a")
    loads_a = db.next_query()
    second = other.get("b")
    loads_b = db.next_query()
    db.answer_new_queries()
    nested = [loads_a.question.run("get", key="b"), loads_b.question.run("get", key="a")]
    db.resume()
    assert results([first, second, *nested]) == rows(["a", "b", "b", "a"])


def test_a_loader_that_reads_its_own_key_gets_an_error(app, db):
    db.pause()
    read = app.get("k")
    outer = db.next_query()
    assert outer.question.run("get", key="k").error() == "recursion"
    assert outer.question.run("get_many", keys=["k"]).error() == "recursion"
    outer.question.run("get", key="inner")
    assert db.next_query().question.run("get", key="k").error() == "recursion"
    db.resume()
    assert read.result() == row("k")
    assert db.loaded == ["k", "inner"]
