"""Waits for a key that somebody else is loading."""

from collections.abc import Callable

from .._io.node import POLL, Delivery, Pin
from .._io.resp import Command, Reply
from .._io.runtime import Runtime
from .._io.servers import Servers
from .loads import Caller

MAX_WAIT_MS = 1000


async def ask_again(
    runtime: Runtime,
    servers: Servers,
    key: bytes,
    command: Callable[..., Command],
    pause_ms: int,
    caller: Caller,
    pins: list[Pin],
) -> Reply:
    """Blocks on the server if a connection for that is free, and else pauses as the server said."""
    waits = servers.node_for(key).waits
    if not waits.try_enter():
        await runtime.sleep(min(pause_ms / 1000, caller.seconds_left))
        return await servers.ask(key, command(), POLL, pins)
    try:
        ms = min(MAX_WAIT_MS, int(caller.seconds_left * 1000) + 1)
        return await servers.ask(key, command("MAXWAIT", ms), Delivery(patience=ms / 1000), pins)
    finally:
        waits.leave()
