"""Lets the callers of one process share a wait or a query, without sharing what is older than they are."""

import itertools
import math
import threading
import time
from collections.abc import Awaitable, Callable, Hashable

from .._io.runtime import Runtime
from ..errors import UnavailableError

tick = itertools.count().__next__
"""Orders events strictly, which a clock does not."""


class Round[T]:
    def __init__(self, runtime: Runtime, on_close: Callable[[], None]) -> None:
        self.started_at = math.inf
        self.closed, self.ended = runtime.signal(), runtime.signal()
        self.outcome: T | None = None
        self.failure: Exception | None = None
        self._on_close: Callable[[], None] | None = on_close

    def start(self) -> None:
        """Call it just before the command or query goes out."""
        self.started_at = tick()

    def close(self) -> None:
        """Lets the next round begin."""
        if self._on_close:
            self._on_close()
            self._on_close = None
            self.closed.set()


class Rounds[T]:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._open: dict[Hashable, Round[T]] = {}
        self._mutex = threading.Lock()

    async def share(
        self, name: Hashable, began_at: int, deadline: float, lead: Callable[[Round[T]], Awaitable[T | None]]
    ) -> T | None:
        """The outcome of a round that started after the tick `began_at`, or None, which means: try again."""
        with self._mutex:
            current = self._open.get(name)
            is_leader = current is None
            if current is None:
                current = self._open[name] = Round(self._runtime, lambda: self._remove(name))
        if is_leader:
            try:
                current.outcome = await lead(current)
            finally:
                current.close()
                current.ended.set()
            return current.outcome

        may_use_it = began_at < current.started_at
        await (current.ended if may_use_it else current.closed).wait(max(0, deadline - time.monotonic()))
        if may_use_it and current.failure:
            raise UnavailableError("the load that this read waited for failed") from current.failure
        return current.outcome if may_use_it else None

    def _remove(self, name: Hashable) -> None:
        with self._mutex:
            del self._open[name]
