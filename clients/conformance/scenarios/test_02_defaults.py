"""Rule 2. The defaults are a cap of 20 loads, a breaker, jitter, absent marks and a kept-alive lease.

No default wait is shorter than what it waits for, and a reply that comes too late leaves no lease behind.
"""

import time

import pytest

from harness.app import release, results
from harness.database import row, rows
from servers import wait_until


@pytest.mark.production
def test_a_cold_cache_loads_twenty_keys_at_once(app, other, redis, db):
    keys = [key for node in redis.nodes for key in redis.keys_on(node, 120 // len(redis.nodes))]
    db.pause()
    reads = [(app, other)[number % 2].get(key) for number, key in enumerate(keys)]
    # A cluster divides the cap by three, and may round down.
    db.wait_for_running(18 if redis.is_cluster else 20)
    wait_until(lambda: redis.group("queued") >= 20, "the other keys to queue")
    db.resume()
    assert results(reads) == rows(keys)
    assert db.peak <= 20
    assert sorted(db.loaded) == sorted(keys)


def test_five_failed_keys_open_the_breaker_and_a_probe_closes_it(app, redis, db):
    keys = redis.keys_beside("k", 5)
    db.errors = dict.fromkeys(keys, "outage")
    assert [app.get(key).error() for key in keys] == ["loader"] * 5
    wait_until(lambda: redis.group("open"), "the breaker to open")

    db.pause()
    reads = [app.get(key) for key in redis.keys_beside("k", 15)[5:]]
    wait_until(lambda: sum(read.has_ended for read in reads) + len(db.running) == 10, "refusals")
    assert "unavailable" in [read.error() for read in reads if read.has_ended]

    db.resume()
    wait_until(lambda: app.get("k").error() is None, "a probe to succeed")
    wait_until(lambda: not redis.group("open"), "the breaker to close")


def test_values_are_fresh_for_a_jittered_minute(app, redis):
    keys = [f"k:{number}" for number in range(30)]
    results(app.get(key) for key in keys)
    wait_until(lambda: all(redis.status(key) == "hit" for key in keys), "the fills")
    assert all(30_000 < redis.do("PTTL", key) <= 60_000 for key in keys)
    fills = {fill.words[1]: fill for fill in redis.sent("CACHE.FILL")}
    lives = [redis.do("PEXPIRETIME", key) / 1000 - fills[key].replied_at for key in keys]
    assert max(lives) - min(lives) > 2


def test_a_slow_loader_stays_the_only_one_and_is_waited_for(app, other, redis, db):
    db.pause()
    reads = [app.get("k")]
    query = db.next_query()
    assert redis.sent("k", "KEEPALIVE")[0].after("KEEPALIVE") == "30000"
    reads += [app.get("k"), other.get("k")]
    redis.wait_for_waiter("k")
    time.sleep(3.5)  # The query outlasts several leases and rounds of waiting.
    query.finish()
    assert results(reads) == [row("k")] * 3
    assert db.loaded == ["k"]


def test_a_killed_process_delays_a_key_by_about_a_second_and_a_lock_by_its_ttl(
    app, open_on, use_adapter, redis, db
):
    doomed = open_on(use_adapter(app.adapter.name, own_process=True))
    doomed.lock("l", ttl_ms=2000).asked()
    db.pause()
    doomed.get("k")
    db.next_query()
    db.answer_new_queries()
    read = app.get("k")
    redis.wait_for_waiter("k")
    doomed.adapter.kill()
    # Under the 10 s of the server's default lease.
    assert read.result(seconds=8) == row("k")
    assert db.loaded == ["k", "k"]
    release(app.lock("l", wait_ms=8000))


def test_a_lease_in_a_reply_that_came_too_late_is_given_up(open_impatient, other, redis, db):
    app = open_impatient()
    late = redis.hold_reply("CACHE.GETOREXPIRE", "k")
    read = app.get("k")
    assert b"load" in late.sprung().reply
    assert read.result() == row("k")
    late.release()
    # Under the 30 s for which a forgotten lease is kept alive.
    assert other.get("k").result(seconds=15) == row("k")
    wait_until(lambda: redis.group("running") == 0, "the place to be free", seconds=10)
