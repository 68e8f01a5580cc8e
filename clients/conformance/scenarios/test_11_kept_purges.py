"""Rule 11. A purge that got no answer raises, and is delivered before the process trusts the cache again.

What is dropped past a bound is logged and counted.
"""

import math

import pytest

from harness.database import row
from servers import wait_until

WRITES = {
    "purge": lambda app: app.purge("k"),
    "purge_tags": lambda app: app.purge_tags("t"),
    "put": lambda app: app.put("k", row("k")),
}


@pytest.mark.parametrize("write", WRITES)
def test_an_undelivered_write_hides_the_old_value_and_is_delivered_later(open_impatient, redis, write):
    app = open_impatient()
    redis.store("k", "old", 600_000, "TAGS", 1, "t")
    proxy = redis.node_of("k").proxy
    proxy.stop()
    assert WRITES[write](app).error() == "redis"
    assert app.get("k").result() == row("k")

    # The node is back for all but the purge.
    lost = [
        redis.lose_command(name, times=math.inf) for name in ["CACHE.PURGE", "CACHE.PURGETAGS", "CACHE.SET"]
    ]
    proxy.start()
    wait_until(lambda: app.get("k").result() != row("k") or any(trap.caught for trap in lost), "a delivery")
    assert app.get("k").result() == row("k")
    assert redis.value("k") == "old"

    redis.stop_faults()
    wait_until(lambda: redis.value("k") != "old", "the purge to arrive without another call")
    assert app.get("k").result() == row("k")


def test_a_put_that_timed_out_does_not_leave_the_old_value(open_impatient, redis):
    app = open_impatient()
    redis.store("k", "old")
    proxy = redis.node_of("k").proxy
    proxy.freeze()
    assert app.put("k", row("k")).error() == "redis"
    proxy.cut()
    proxy.thaw()
    assert app.get("k").result() == row("k")
    assert app.get_many(["k"]).result() == [row("k")]
    wait_until(lambda: redis.value("k") != "old", "the purge to arrive")


def test_a_put_refused_for_lack_of_memory_purges_the_key(app, redis):
    redis.store("k", "old")
    redis.everywhere("CONFIG", "SET", "maxmemory", 1)
    assert app.put("k", "new").error() in (None, "redis")
    assert app.get("k").result() == row("k")
    wait_until(lambda: redis.status("k") == "miss", "the purge")


def test_purges_past_the_bound_are_logged_and_counted(open_impatient, redis):
    app = open_impatient(max_kept_purges=3)
    keys = redis.keys_beside("k", 5)
    for key in keys:
        redis.store(key, "old")
    assert app.call("dropped_purges").result() == 0
    proxy = redis.node_of("k").proxy
    proxy.stop()
    assert [app.purge(key).error() for key in keys] == ["redis"] * 5
    assert app.call("dropped_purges").result() == 2
    wait_until(lambda: "drop" in app.adapter.log().lower(), "a log line with the word 'drop'")
    proxy.start()
    wait_until(lambda: [redis.status(key) for key in keys].count("miss") >= 3, "the kept purges to arrive")
