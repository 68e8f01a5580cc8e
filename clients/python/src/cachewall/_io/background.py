"""Work that no caller waits for."""

import logging
import threading
from contextvars import Context, copy_context

from ..errors import ClosedError
from .runtime import Runtime, Signal, Work

log = logging.getLogger("cachewall")


class Background:
    """A job ends by itself, and closing waits for it. A service runs until it is needless, or is stopped."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._jobs: set[Signal] = set()
        self._services: set[Signal] = set()
        self._mutex = threading.Lock()
        self._stop = runtime.signal()

    def job(self, what: str, work: Work) -> None:
        """It sees the caller's context variables, as a loader would in the foreground."""
        self._start(what, work, self._jobs, copy_context())

    def service(self, what: str, work: Work) -> None:
        self._start(what, work, self._services, Context())

    async def pause(self, seconds: float) -> None:
        if await self._stop.wait(seconds):
            raise ClosedError

    async def drain(self) -> None:
        while ends := self._ends(self._jobs):
            await ends[0].wait()

    async def stop(self, seconds: float) -> None:
        self._stop.set()
        self._runtime.interrupt_services()
        for end in self._ends(self._services):
            await end.wait(seconds)

    def _ends(self, running: set[Signal]) -> list[Signal]:
        with self._mutex:
            return list(running)

    def _start(self, what: str, work: Work, running: set[Signal], context: Context) -> None:
        end = self._runtime.signal()

        def finish() -> None:
            with self._mutex:
                running.remove(end)
            end.set()

        async def supervise() -> None:
            try:
                await work
            except ClosedError:
                pass
            except Exception:
                log.warning("%s failed", what, exc_info=True)
            finally:
                finish()

        with self._mutex:
            running.add(end)
        try:
            self._runtime.spawn(supervise(), context, is_service=running is self._services)
        except RuntimeError:  # No thread can be started, or no loop is running.
            finish()
            raise
