"""Rule 13. A lock renews, gives its fence, tells of its loss, and never falls back to "no lock".

Its token names the host and process. Several keys are taken in sorted order, all or none.
"""

import socket
import time

import pytest

from harness.app import release, results
from servers import wait_until


def connect(app, *keys):
    """On a busy machine the first connection to a key's node can take longer than a short ttl."""
    wait_until(lambda: not app.lock(*keys, listener=lambda held: held.answer()).error(), "a first lock")


def test_a_holder_has_the_fence_and_is_named_and_a_throw_releases(app, other, redis):
    lock = app.lock("l")
    held = lock.asked()
    [holder] = redis.holders("l")
    assert (held.message["fence"], held.message["token"]) == (holder["fence"], holder["token"])
    host, pid, _ = holder["token"].split(":", 2)
    assert (host.split(".")[0], int(pid)) == (socket.gethostname().split(".")[0], app.adapter.pid)
    assert [each.lock("l", wait_ms=wait).error() for each in [app, other] for wait in [0, 50]] == ["busy"] * 4
    held.throw("bug")
    assert lock.error() == "loader"
    assert redis.holders("l") == []


@pytest.mark.production
def test_thirty_callers_on_a_pool_of_ten_take_turns(open_app, redis):
    apps = [open_app(client={"pool": 10}) for _ in range(2)]
    turns = []
    locks = [app.lock("l", listener=turns.append, wait_ms=60_000) for app in apps for _ in range(30)]
    for number in range(60):
        wait_until(lambda number=number: len(turns) > number, f"turn {number}")
        if number == 0:
            redis.wait_for_lock_waiter("l")
        # The holder needs a connection too.
        turns[number].run("put", key="stock", value=number).result()
        assert len(turns) == number + 1
        turns[number].answer()
    results(locks)
    fences = [turn.message["fence"] for turn in turns]
    assert fences == sorted(set(fences))


def test_a_hold_outlasts_its_ttl_and_a_wait_outlasts_the_time_out(app, open_app, redis):
    hasty = open_app(timeout_ms=2500)
    connect(app, "l")
    connect(hasty, "l")
    lock = app.lock("l", ttl_ms=3000)
    lock.asked()
    waiter = hasty.lock("l", wait_ms=60_000, ttl_ms=3000)
    redis.wait_for_lock_waiter("l")
    time.sleep(3.3)  # Longer than both.
    assert not waiter.questions
    release(lock)
    # Its ttl counts from the grant, not from the start of its wait.
    release(waiter)
    assert not lock.was_told_lost
    assert not waiter.was_told_lost


def test_readers_share_and_permits_are_counted(app, other):
    readers = [each.lock("rw", mode="read") for each in [app, app, other]]
    permits = [each.lock("pool", permits=3) for each in [app, app, other]]
    for lock in [*readers, *permits]:
        lock.asked()
    assert app.lock("rw", wait_ms=0).error() == "busy"
    assert app.lock("pool", permits=3, wait_ms=0).error() == "busy"
    waiters = [app.lock("rw", wait_ms=20_000), app.lock("pool", permits=3, wait_ms=20_000)]
    for lock in [*readers, permits[0], *waiters, *permits[1:]]:
        release(lock)


def test_several_keys_are_taken_in_order_and_all_or_none(app, redis):
    redis.do("LOCK.ACQUIRE", "b", "theirs", 600_000)
    assert app.lock("c", "b", "a", wait_ms=100).error() == "busy"
    assert redis.all_keys() == {"b"}

    lock = app.lock("c", "b", "a", "c", wait_ms=20_000)
    redis.wait_for_lock_waiter("b")
    assert [len(redis.holders(key)) for key in "ac"] == [1, 0]
    redis.do("LOCK.RELEASE", "b", "theirs")
    lock.asked()
    assert [len(redis.holders(key)) for key in "abc"] == [1, 1, 1]
    release(lock)
    assert redis.all_keys() == set()


def test_the_holder_is_told_of_a_refused_renewal_and_of_silence(app, redis):
    connect(app, "a", "b", "c", "l")
    taken, unnoticed = app.lock("a", "b", ttl_ms=2000), app.lock("c", ttl_ms=600_000)
    taken.asked()
    unnoticed.asked()
    redis.do("DEL", "b")
    redis.do("DEL", "c")
    wait_until(lambda: taken.was_told_lost, "the holder to be told")
    for lock in [taken, unnoticed]:
        lock.asked().answer()
        assert lock.error() == "lost"
    wait_until(lambda: not redis.holders("a"), "the other key to be released")

    cut_off = app.lock("l", ttl_ms=2000)
    cut_off.asked()
    redis.node_of("l").proxy.freeze()
    # Under the time-out of its renewal.
    wait_until(lambda: cut_off.was_told_lost, "the holder to be told", seconds=12)
    redis.stop_faults()
    cut_off.asked().answer()
    assert cut_off.error() == "lost"


@pytest.mark.needs("cancel")
def test_a_cancelled_waiter_and_a_cancelled_holder_leave_nothing(app, other, redis):
    holder = other.lock("l", ttl_ms=600_000)
    holder.asked()
    waiter = app.lock("l", ttl_ms=600_000, wait_ms=600_000)
    redis.wait_for_lock_waiter("l")
    results([app.cancel(waiter), other.cancel(holder)])
    assert [waiter.error(), holder.error()] == ["cancelled"] * 2
    release(app.lock("l", wait_ms=20_000))
