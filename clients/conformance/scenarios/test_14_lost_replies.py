"""Rule 14. A lost reply changes no outcome, also where the Redis client resends by itself.

`RATE.TAKE` is never resent.
"""

from harness.app import release
from harness.database import row
from servers import wait_until


def test_lost_replies_cause_no_second_hold_and_no_false_loss(app, redis):
    acquire, renew = redis.lose_reply("LOCK.ACQUIRE", "l"), redis.lose_reply("LOCK.RENEW", "l")
    lock = app.lock("l", wait_ms=20_000)
    held = lock.asked()
    assert f":{held.message['fence']}\r\n".encode() == acquire.sprung().reply
    assert [holder["holds"] for holder in redis.holders("l")] == [1]
    renew.sprung()
    wait_until(lambda: any(not each.trap and each.reply for each in redis.sent("LOCK.RENEW")), "a renewal")
    lost = redis.lose_reply("LOCK.RELEASE", "l")
    release(lock)
    assert lost.caught
    assert not lock.was_told_lost
    assert redis.holders("l") == []


def test_a_waiter_whose_grant_was_lost_gets_the_lock(app, redis):
    redis.do("LOCK.ACQUIRE", "l", "theirs", 600_000)
    grant = redis.lose_reply("LOCK.ACQUIRE", "l", "MAXWAIT")
    lock = app.lock("l", ttl_ms=600_000, wait_ms=20_000)
    redis.wait_for_lock_waiter("l")
    redis.do("LOCK.RELEASE", "l", "theirs")
    grant.sprung()
    release(lock)
    assert redis.holders("l") == []


def test_a_rate_limit_is_charged_once(app, redis):
    assert app.rate("r", 4).result() == {"allowed": True, "remaining": 3, "retry_after_ms": 0}
    redis.lose_reply("RATE.TAKE", "r")
    assert app.rate("r", 4).error() == "redis"

    def take():
        return app.rate("r", 4).outcome().get("ok")

    assert wait_until(take, "the node to be used again")["remaining"] == 1
    assert take()["allowed"]
    refused = take()
    assert not refused["allowed"]
    assert 800_000 < refused["retry_after_ms"] <= 900_000


def test_a_reader_does_not_wait_behind_the_lease_that_it_never_got(app, redis, db):
    lost = [redis.lose_reply("CACHE.GETOREXPIRE", key) for key in ["k", "paged"]]
    # Under the 30 s for which a forgotten lease is kept alive.
    assert app.get("k").result(seconds=15) == row("k")
    assert app.get_many(["paged"]).result(seconds=15) == [row("paged")]
    assert all(b"load" in trap.sprung().reply for trap in lost)
    assert db.loaded == ["k", "paged"]
    for key in db.loaded:
        redis.wait_for_value(key, row(key))


def test_writes_whose_replies_were_lost_succeed(app, redis, db):
    redis.store("purged", "old")
    redis.store("tagged", "old", 600_000, "TAGS", 1, "t")
    lost = [redis.lose_reply(f"CACHE.{name}") for name in ["FILL", "SET", "PURGE", "PURGETAGS"]]
    assert app.get("k").result() == row("k")
    lost[0].sprung()
    app.put("put", 1).result()
    app.purge("purged").result()
    app.purge_tags("t").result()
    assert all(trap.caught for trap in lost)
    assert [redis.value(key) for key in ["k", "purged", "tagged"]] == [row("k"), None, None]
    assert db.loaded == ["k"]
