"""The database that scenarios play: it answers the loaders' questions, at once or when told to."""

import threading
from collections import deque
from typing import Any

from harness.adapter import Question
from servers import wait_until


def row(key: str) -> str:
    """What the database holds for a key that the scenario has not changed."""
    return f"row of {key}"


def rows(keys: list[str]) -> list[str]:
    return [row(key) for key in keys]


class Query:
    """It reads its rows when it starts, so one that is held up returns old rows."""

    def __init__(self, question: Question, found: dict[str, Any]) -> None:
        self.question = question
        self.keys: list[str] = question.message["keys"]
        self._found = found

    def finish(self) -> None:
        self.question.answer(rows=self._found)

    def __repr__(self) -> str:
        return f"<query of {self.keys[:10]}>"


class Database:
    def __init__(self) -> None:
        self.rows: dict[str, Any] = {}
        """Changed rows. None means that there is no such row."""
        self.tags: dict[str, list[str]] = {}
        self.errors: dict[str, str] = {}
        """What a query of the key throws: `outage` or `bug`."""
        self.seconds = 0.0
        """How long a query takes that the scenario does not hold."""
        self.queries: list[Query] = []
        self.peak = 0
        """The most queries that ran at once."""
        self._held: list[Query] = []
        self._unseen: deque[Query] = deque()
        self._is_paused = False
        self._lock = threading.RLock()

    @property
    def loaded(self) -> list[str]:
        return [key for query in self.queries for key in query.keys]

    @property
    def running(self) -> list[Query]:
        return [query for query in self._held if not query.question.is_answered]

    def pause(self) -> None:
        """Queries that start from now on run until the scenario finishes them."""
        self._is_paused = True

    def answer_new_queries(self) -> None:
        with self._lock:
            self._is_paused = False

    def resume(self) -> None:
        with self._lock:
            self._is_paused = False
            self._unseen.clear()
        for query in self.running:
            query.finish()

    def next_query(self) -> Query:
        __tracebackhide__ = True
        return wait_until(lambda: self._unseen, "a query").popleft()

    def wait_for_running(self, count: int) -> list[Query]:
        __tracebackhide__ = True
        wait_until(lambda: len(self.running) >= count, f"{count} queries to run at once")
        return self.running

    def start(self, question: Question) -> None:
        keys = question.message["keys"]
        query = Query(question, {key: found for key in keys if (found := self._read(key))})
        with self._lock:
            self.queries.append(query)
            self.peak = max(self.peak, len(self.running) + 1)
            if self._is_paused:
                self._held.append(query)
                self._unseen.append(query)
                return
        if error := next((self.errors[key] for key in keys if key in self.errors), None):
            question.throw(error, f"{error} in the database")
        elif self.seconds:
            threading.Timer(self.seconds, query.finish).start()
        else:
            query.finish()

    def _read(self, key: str) -> dict[str, Any] | None:
        value, tags = self.rows.get(key, row(key)), self.tags.get(key, [])
        return None if value is None and not tags else {"value": value, "tags": tags}
