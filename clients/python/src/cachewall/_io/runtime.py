"""All that differs between threads and asyncio.

The rest of the package is written once, as coroutines that await only these interfaces. With asyncio they
suspend. With threads they block instead, so a coroutine runs to its end in a single step. Either way,
shared state is guarded by a `threading.Lock` that is never held across an `await`.
"""

from collections.abc import Callable, Coroutine
from contextvars import Context
from typing import Any, Protocol

from .resp import Reply

type Work = Coroutine[Any, Any, None]
SILENCE = sentinel("SILENCE")


class Signal(Protocol):
    def set(self) -> None: ...

    async def wait(self, seconds: float | None = None) -> bool:
        """Whether it was set in time."""


class Wire(Protocol):
    """One connection. It never resends, and raises redis-py's errors."""

    async def open(self) -> None: ...

    async def send(self, data: bytes) -> None: ...

    async def receive(self, count: int) -> list[Reply]: ...

    async def poll(self, seconds: float) -> Reply:
        """The next message, or SILENCE, after which the connection is still good."""

    async def is_spent(self) -> bool:
        """Whether the server closed it while it was idle."""

    async def close(self) -> None: ...


class Runtime(Protocol):
    def signal(self) -> Signal: ...

    def wire(self, connection_class: type, settings: dict[str, Any], timeout: float) -> Wire: ...

    def spawn(self, work: Work, context: Context, *, is_service: bool) -> None: ...

    def interrupt_services(self) -> None:
        """Cancels them, where that is possible."""

    def leave_to_parent(self) -> None:
        """Lets go of the sockets that a fork has inherited, which would keep a dead parent's leases alive."""

    async def sleep(self, seconds: float) -> None: ...

    async def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Calls the application."""
