"""Rule 19. A purge or put takes effect after the commit, and not at all after a rollback.

Until then the transaction itself reads its own change, not the cached row.
"""

import pytest

pytestmark = pytest.mark.needs("transactions")

WRITES = {
    "purged": {"op": "purge", "key": "purged"},
    "put": {"op": "put", "key": "put", "value": "new"},
    "tagged": {"op": "purge_tags", "tags": ["tagged"]},
    "cleared": {"op": "clear", "prefix": "clear"},
}


@pytest.mark.parametrize("end", ["commit", "rollback"])
def test_writes_wait_for_the_commit(app, redis, db, end):
    for key in WRITES:
        redis.store(key, "old", 600_000, "TAGS", 1, key)
        db.rows[key] = "new"
    transaction = app.transaction()
    for key, write in WRITES.items():
        transaction.run(**write).result()
        assert transaction.run("get", key=key).result() == "new"
        assert transaction.run("get_many", keys=[key]).result() == ["new"]
        assert app.get(key).result() == "old"

    if end == "commit":
        transaction.answer()
        transaction.call.result()
        assert [redis.value(key) for key in WRITES] == [None, "new", None, None]
    else:
        transaction.throw("bug")
        assert transaction.call.error() == "loader"
        # Its thread may serve the next transaction, whose commit must not send them either.
        following = app.transaction()
        following.answer()
        following.call.result()
        assert [redis.value(key) for key in WRITES] == ["old"] * 4
