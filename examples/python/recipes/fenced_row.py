"""A fence checked by the database, so that a holder who lost the lock unawares cannot write."""

import sqlite3
from collections.abc import Awaitable, Callable

from cachewall import Client, LockLostError, lock

SCHEMA = (
    "CREATE TABLE stock (id INTEGER PRIMARY KEY, units INTEGER NOT NULL, fence INTEGER NOT NULL DEFAULT 0)"
)
# Reading stamps the row. Otherwise an earlier holder could still write between this read and its write.
READ = "UPDATE stock SET fence = :fence WHERE id = :id AND fence <= :fence RETURNING units"
WRITE = "UPDATE stock SET units = :units WHERE id = :id AND fence = :fence RETURNING units"


async def change_stock(
    redis: Client, database: sqlite3.Connection, product: int, change: Callable[[int], Awaitable[int]]
) -> None:
    """Replaces an existing row's units by `change(units)`, or raises and leaves them as they are."""
    key, is_written = f"stock-lock:{product}", False

    def run(statement: str, **values: int) -> int:
        with database:
            row = database.execute(statement, {"id": product, **values}).fetchone()
        if row is None:
            raise LockLostError(key)
        return int(row[0])

    try:
        async with lock(redis, key, wait_ms=3_000) as hold:
            units = await change(run(READ, fence=hold.fence))
            run(WRITE, fence=hold.fence, units=units)
            is_written = True
    except LockLostError:
        # The database has the last word: if it took the write, no later holder had read the row.
        if not is_written:
            raise
