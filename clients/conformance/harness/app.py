"""An instance of a package inside an adapter: what one process of an application has."""

import itertools
from collections.abc import Iterable
from typing import Any

from harness.adapter import Adapter, Call, Listener, Question
from harness.database import Database
from harness.table import Table
from servers import wait_until

_names = itertools.count()


class App:
    """A method that returns a call has only started it."""

    def __init__(self, adapter: Adapter, database: Database) -> None:
        self.adapter = adapter
        self.name = f"app{next(_names)}"
        self._database = database
        self._closing: Call | None = None

    def call(self, op: str, listener: Listener | None = None, /, **fields: object) -> Call:
        return self.adapter.start({"op": op, "on": self.name, **fields}, listener or self._route)

    def get(self, key: str, **fields: object) -> Call:
        return self.call("get", key=key, **fields)

    def get_many(self, keys: list[str]) -> Call:
        return self.call("get_many", keys=keys)

    def refresh(self, key: str) -> Call:
        return self.call("refresh", key=key)

    def put(self, key: str, value: object, **fields: object) -> Call:
        return self.call("put", key=key, value=value, **fields)

    def purge(self, key: str, **fields: object) -> Call:
        return self.call("purge", key=key, **fields)

    def purge_tags(self, *tags: str, **fields: object) -> Call:
        return self.call("purge_tags", tags=tags, **fields)

    def clear(self, prefix: str) -> Call:
        return self.call("clear", prefix=prefix)

    def lock(self, *keys: str, listener: Listener | None = None, **fields: object) -> Call:
        """Holds the lock until its question is answered."""
        return self.call("lock", listener, keys=keys, **fields)

    def rate(self, key: str, limit: int, period_ms: int = 3_600_000) -> Call:
        return self.call("rate", key=key, limit=limit, period_ms=period_ms)

    def keep_filter(self, name: str, table: Table) -> None:
        self.call("filter", table.listen, name=name, capacity=1000).result()

    def transaction(self, read_only: bool = False) -> Question:
        """Waits until it has begun. Its question's answer commits it, and a throw rolls it back."""
        return self.call("transaction", read_only=read_only).asked()

    def cancel(self, call: Call) -> Call:
        return self.call("cancel", call=call.id)

    def close(self) -> Call:
        self._closing = self._closing or self.call("close")
        return self._closing

    def _route(self, question: Question) -> None:
        if question.kind == "load":
            self._database.start(question)


def results(calls: Iterable[Call]) -> list[Any]:
    __tracebackhide__ = True
    return [call.result() for call in list(calls)]


def release(lock: Call) -> None:
    """Waits until the lock is held, ends its block, and waits for the release."""
    __tracebackhide__ = True
    lock.asked().answer()
    lock.result()


def shut_down(adapter: Adapter, apps: list[App]) -> None:
    """Ends every callback and call, and then closes the instances."""

    def is_idle() -> bool:
        for call in adapter.calls:
            for question in call.questions:
                question.throw("bug", "the scenario has ended")
        return all(call.has_ended for call in adapter.calls)

    wait_until(is_idle, "the scenario's calls to end")
    for app in apps:
        app.close()
    wait_until(is_idle, "the instances to close")
