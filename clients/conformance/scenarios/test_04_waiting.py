"""Rule 4. The callers of a key in one process share one wait, which takes no connection that others need.

`latency` measures how soon they have the value.
"""

import pytest

from harness.app import results
from harness.database import row, rows
from servers import wait_until


@pytest.mark.production
def test_three_hundred_callers_share_one_wait(app, other, redis, db):
    db.pause()
    other.get("k")
    query = db.next_query()
    reads = [app.get("k") for _ in range(300)]
    waiters = []

    def has_waited_two_rounds():
        waiters.append(redis.info("k")["waiters"])
        return len(redis.sent("k", "MAXWAIT")) >= 2 and waiters[-1]

    wait_until(has_waited_two_rounds, "a second round of waiting")
    query.finish()
    assert results(reads) == [row("k")] * 300
    assert max(waiters) == 1
    assert db.loaded == ["k"]


def test_waiting_for_many_keys_holds_up_neither_hits_nor_loaders(open_app, redis, db):
    app = open_app(client={"pool": 2}, max_loads=150)
    other = open_app(max_loads=150)
    keys = redis.keys_beside("warm", 40)
    redis.store("warm", "cached")
    db.pause()
    for key in keys:
        other.get(key)
    db.wait_for_running(40)
    db.answer_new_queries()
    reads = [app.get(key) for key in keys]
    wait_until(lambda: redis.counter("waiters"), "readers to block")

    # Behind a blocked command, each of these would take up to a second.
    for _ in range(40):
        assert app.get("warm").result() == "cached"
    assert app.get("cold").result() == row("cold")
    blocking = {command.link for command in redis.sent("MAXWAIT") if int(command.after("MAXWAIT"))}
    waits = [command for command in redis.sent("MAXWAIT") if command.link in blocking]
    for hit in redis.sent("warm"):
        assert not [w for w in waits if w.link is hit.link and w.sent_at < hit.sent_at < w.replied_at]

    db.resume()
    assert results(reads) == rows(keys)
    assert sorted(db.loaded) == sorted([*keys, "cold"])


def test_a_loader_fills_while_its_own_process_waits_on_a_pool_of_one(open_app, redis, db):
    app = open_app(client={"pool": 1}, max_loads=1)
    keys = redis.keys_beside("k", 20)
    db.pause()
    reads = [app.get(key) for key in keys for _ in range(3)]
    db.next_query()
    wait_until(lambda: redis.group("queued") >= 10, "keys to queue")
    db.resume()
    assert results(reads) == [row(key) for key in keys for _ in range(3)]
    assert sorted(db.loaded) == sorted(keys)


def test_a_waiter_takes_over_a_lease_that_is_handed_back(app, redis, db):
    lease = redis.take_lease("k")
    reads = [app.get("k") for _ in range(20)]
    redis.wait_for_waiter("k")
    db.pause()
    redis.do("CACHE.FAIL", "k", lease, "BACKOFF", 0)
    query = db.next_query()
    late = app.get("k")
    redis.wait_for_waiter("k")
    query.finish()
    assert results([*reads, late]) == [row("k")] * 21
    assert db.loaded == ["k"]


def test_waiters_learn_that_the_load_failed(app, other, redis, db):
    db.pause()
    other.get("k")
    query = db.next_query()
    reads = [app.get("k") for _ in range(10)]
    redis.wait_for_waiter("k")
    query.question.throw("outage")
    assert [read.error() for read in reads] == ["unavailable"] * 10
    assert db.loaded == ["k"]
