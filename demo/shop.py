"""The shop's database: SQLite behind a few connections, with a slowed query."""

import asyncio
import sqlite3
import time
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

PRODUCTS = range(1, 501)
CONNECTIONS = 8
QUERY_MS = 40

type Prices = dict[int, bytes]


class Shop:
    def __init__(self, file: Path) -> None:
        self.queries = self.rows = self.peak = self._at_once = 0
        self.timeline: list[tuple[float, int]] = []
        """Each time that the number of running or queued queries changed, and that number."""
        self.prices = dict.fromkeys(PRODUCTS, 100)
        """What is committed, to judge the answers by."""
        self.was_read: defaultdict[int, asyncio.Event] = defaultdict(asyncio.Event)
        self._file = file
        self._pool = ThreadPoolExecutor(CONNECTIONS)
        self._writer = sqlite3.connect(file)
        self._writer.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF;"
            "CREATE TABLE products (id INTEGER PRIMARY KEY, price INTEGER NOT NULL)"
        )
        with self._writer:
            self._writer.executemany("INSERT INTO products VALUES (?, ?)", self.prices.items())

    async def select(self, products: Sequence[int]) -> Prices:
        """One query, which reads its rows at once and is slow to deliver them."""
        loop, was_read = asyncio.get_running_loop(), self.was_read[products[0]]

        def query() -> Prices:
            sql = f"SELECT id, price FROM products WHERE id IN ({','.join('?' * len(products))})"
            with closing(sqlite3.connect(self._file)) as connection:
                rows = connection.execute(sql, products).fetchall()
            loop.call_soon_threadsafe(was_read.set)
            time.sleep(QUERY_MS / 1000)
            return {product: b"%d" % price for product, price in rows}

        self.queries += 1
        self.rows += len(products)
        self._count(+1)
        try:
            return await loop.run_in_executor(self._pool, query)
        finally:
            self._count(-1)

    def _count(self, change: int) -> None:
        self._at_once += change
        self.peak = max(self.peak, self._at_once)
        self.timeline.append((time.perf_counter(), self._at_once))

    async def price(self, product: int) -> bytes | None:
        return (await self.select([product])).get(product)

    def raise_price(self, product: int) -> None:
        with self._writer:
            self._writer.execute("UPDATE products SET price = price + 1 WHERE id = ?", [product])
        self.prices[product] += 1

    async def wait_for_inserts(self) -> None:
        self._writer.executescript("BEGIN IMMEDIATE; COMMIT")

    async def ids_after(self, mark: str | None) -> tuple[list[int], int | None]:
        rows = self._writer.execute("SELECT id FROM products WHERE id > ? ORDER BY id LIMIT 1000", [int(mark or 0)])
        ids = [product for (product,) in rows]
        return ids, max(ids, default=None)

    def close(self) -> None:
        self._pool.shutdown()
        self._writer.close()
