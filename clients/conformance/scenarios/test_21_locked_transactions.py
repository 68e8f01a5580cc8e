"""Rule 21. A lock is taken before the transaction begins, and released after it ends."""

import pytest

from harness.app import release
from servers import wait_until

pytestmark = pytest.mark.needs("transactions")


@pytest.mark.parametrize("end", ["commit", "rollback"])
def test_a_lock_inside_a_transaction_is_held_until_that_ends(app, other, redis, end):
    transaction = app.transaction()
    release(transaction.run("lock", keys=["l"], ttl_ms=600_000))
    assert other.lock("l", wait_ms=0).error() == "busy"
    transaction.answer() if end == "commit" else transaction.throw("bug")
    assert transaction.call.error() == (None if end == "commit" else "loader")
    wait_until(lambda: not redis.holders("l"), "the release")


def test_the_next_holder_sees_the_purges_of_the_transaction(app, redis):
    redis.store("stock", "old")
    transaction = app.transaction()
    lock = transaction.run("lock", keys=["l"])
    lock.asked().run("purge", key="stock").result()
    release(lock)
    transaction.answer()
    transaction.call.result()
    [purge], [unlock] = redis.sent("CACHE.PURGE", "stock"), redis.sent("LOCK.RELEASE", "l")
    assert purge.replied_at <= unlock.sent_at
