"""Rule 20. A row from a transaction that has written, or from an old snapshot, is neither stored nor shared.

Read-only transactions still get their rows cached. A caller in a transaction does not wait long for a loader.
"""

import time

import pytest

from harness.app import results
from harness.database import row
from servers import wait_until

pytestmark = pytest.mark.needs("transactions")


def read(transaction, op, key):
    return transaction.run(op, **({"key": key} if op == "get" else {"keys": [key]}))


@pytest.mark.parametrize("end", ["commit", "rollback"])
def test_an_uncommitted_row_is_neither_stored_nor_shared(open_app, db, end):
    """One that commits has told the cache of a write. One that rolls back has written behind its back."""
    app = open_app(settle_ms=30_000)
    transaction = app.transaction()
    if end == "commit":
        transaction.run("purge", key="written").result()
    outside = []
    for op, key in [("get", "a"), ("get_many", "b")]:
        db.rows[key] = "uncommitted"
        db.pause()
        inside = read(transaction, op, key)
        # An outside read of the last round may begin its query only now.
        wait_until(lambda key=key: key in db.loaded, "the transaction's query")
        db.answer_new_queries()
        del db.rows[key]
        outside += [app.get(key) for _ in range(3)]
        app.get("bystander").result()
        db.resume()
        assert inside.result() in ("uncommitted", ["uncommitted"])
    transaction.answer() if end == "commit" else transaction.throw("bug")
    assert transaction.call.error() == (None if end == "commit" else "loader")
    assert results(outside) == [row("a")] * 3 + [row("b")] * 3
    assert results([app.get("a"), app.get("b")]) == [row("a"), row("b")]


@pytest.mark.parametrize("settle_ms", [200, 30_000], ids=["after the settle time", "within it"])
def test_a_row_from_a_snapshot_older_than_its_purge_is_not_stored(open_app, redis, db, settle_ms):
    app = open_app(settle_ms=settle_ms)
    transaction = app.transaction(read_only=True)
    transaction.run("get", key="first").result()
    results([app.purge("a"), app.purge("b")])
    if settle_ms == 200:
        time.sleep(0.25)  # No command shows whether a settle time has ended.
    db.rows = {"a": "snapshot", "b": "snapshot"}
    assert read(transaction, "get", "a").result() == "snapshot"
    assert read(transaction, "get_many", "b").result() == ["snapshot"]
    transaction.answer()
    transaction.call.result()
    db.rows.clear()
    assert results([app.get("a"), app.get("b")]) == [row("a"), row("b")]


def test_a_read_only_transaction_gets_its_rows_cached(open_app, redis, db):
    # A transaction must be younger than the settle time, also on a busy machine.
    app = open_app(settle_ms=30_000)
    for op, key in [("get", "a"), ("get_many", "b")] * 2:
        transaction = app.transaction(read_only=True)
        read(transaction, op, key).result()
        transaction.answer()
        transaction.call.result()
        redis.wait_for_value(key, row(key))
    assert db.loaded == ["a", "b"]


def test_a_transaction_does_not_wait_long_for_a_loader_or_a_place(open_app, redis, db):
    app = open_app(max_loads=1, settle_ms=30_000)
    [placeless] = redis.keys_beside("k", 1)
    db.pause()
    app.get("k")
    db.next_query()
    db.answer_new_queries()
    reads = [
        read(app.transaction(read_only=True), op, key)
        for op in ["get", "get_many"]
        for key in ["k", placeless]
    ]
    # Under the 30 s for which the loader may run.
    assert [each.result(seconds=15) for each in reads] == [
        row("k"),
        row(placeless),
        [row("k")],
        [row(placeless)],
    ]
