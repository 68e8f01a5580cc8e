"""A semaphore for either runtime."""

import threading
from collections import OrderedDict

from .runtime import Runtime, Signal


class Gate:
    """Lets `size` callers in at once, first come, first served."""

    def __init__(self, runtime: Runtime, size: int) -> None:
        self._runtime, self._free = runtime, size
        self._queue: OrderedDict[Signal, None] = OrderedDict()
        self._mutex = threading.Lock()

    def try_enter(self) -> bool:
        with self._mutex:
            if not self._free:
                return False
            self._free -= 1
            return True

    async def enter(self, seconds: float | None = None) -> bool:
        with self._mutex:
            if self._free:
                self._free -= 1
                return True
            turn = self._runtime.signal()
            self._queue[turn] = None
        try:
            await turn.wait(seconds)
        except BaseException:
            if self._was_let_in(turn):
                self.leave()
            raise
        return self._was_let_in(turn)

    def leave(self) -> None:
        with self._mutex:
            if self._queue:
                self._queue.popitem(last=False)[0].set()
            else:
                self._free += 1

    def _was_let_in(self, turn: Signal) -> bool:
        with self._mutex:
            return self._queue.pop(turn, True) is True
