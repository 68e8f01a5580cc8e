"""One server: the connections to it, and whether it is down."""

import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import redis

from ..errors import ClosedError, NoModuleError, RedisDownError
from .client import Address, Target
from .failures import NO_ANSWER, is_misconfiguration, is_refusal, is_unknown_command
from .gate import Gate
from .resp import Command, Reply, pack
from .runtime import SILENCE, Runtime, Wire

COMMANDS_AT_ONCE = 16
POLLS_AT_ONCE = 4
WAITS_AT_ONCE = 16
MAX_IDLE = 64
PING = pack("PING")


@dataclass(frozen=True, slots=True)
class Delivery:
    resend: bool = True
    """Whether the command is safe to send again after a broken connection."""
    insist: bool = False
    """Whether to try a node that counts as down."""
    queue: Literal["commands", "polls"] | None = "commands"
    """Where it waits for a connection, if at all. Waiters poll apart, so that thousands cannot hold up a fill."""
    patience: float = 0
    """The seconds for which the command may block. It then holds up no other command."""


USUAL = Delivery()
URGENT = Delivery(insist=True, queue=None)
POLL = Delivery(queue="polls")


class Pin(NamedTuple):
    """A connection that got a lease. It is kept out of use, since the lease would end if it were closed."""

    node: Node
    wire: Wire


class Node:
    def __init__(
        self,
        runtime: Runtime,
        target: Target,
        address: Address | None,
        timeout: float,
        on_down: Callable[[Node, bytes | None, Exception], None],
    ) -> None:
        self.address, self.timeout = address, timeout
        self.is_down = self.is_closed = False
        self.waits = Gate(runtime, WAITS_AT_ONCE)
        self._runtime, self._target, self._on_down = runtime, target, on_down
        self._queues = {"commands": Gate(runtime, COMMANDS_AT_ONCE), "polls": Gate(runtime, POLLS_AT_ONCE)}
        self._idle: list[Wire] = []

    def __str__(self) -> str:
        return "Redis at {}:{}".format(*self.address) if self.address else "Redis"

    async def exchange(
        self,
        commands: Sequence[Command],
        key: bytes | None = None,
        delivery: Delivery = USUAL,
        pins: list[Pin] | None = None,
        meanwhile: Callable[[], Awaitable[None]] | None = None,
    ) -> list[Reply]:
        """Pipelines the commands, and awaits `meanwhile` while their replies travel. `key` is any of theirs."""
        gate = self._queues[delivery.queue] if delivery.queue and not delivery.patience else None
        if gate and not gate.try_enter():
            await gate.enter()
        if gate and self.is_down:  # Or the commands that insist would pay their time-outs in turn.
            gate.leave()
            gate = None
        try:
            is_resent = False
            while True:
                if (self.is_down or self.is_closed) and not delivery.insist:
                    raise (ClosedError("the cache is closed") if self.is_closed else RedisDownError(f"{self} is down"))
                wire = None
                try:
                    wire = self._take_idle()
                    if wire is None or not delivery.resend:
                        wire = await self._sound(wire)
                    await wire.send(b"".join(commands))
                    if meanwhile:
                        await meanwhile()
                    if delivery.patience:
                        replies = [await self._await_reply(wire, delivery.patience) for _ in commands]
                    else:
                        replies = await wire.receive(len(commands))
                    break
                except BaseException as error:
                    if wire:
                        await wire.close()
                    if not isinstance(error, NO_ANSWER) or is_misconfiguration(error):
                        raise
                    # Whatever broke this connection has probably broken the others.
                    await self.close_idle()
                    if is_resent or not isinstance(error, redis.ConnectionError) or isinstance(error, RedisDownError):
                        raise self._went_down(key, error) from error
                    if wire and not delivery.resend:
                        raise RedisDownError(f"the reply of {self} was lost: {error}") from error
                    is_resent = True

            has_lease = False
            for index, reply in enumerate(replies):
                if isinstance(reply, Exception):
                    replies[index] = self._explained(key, reply)
                elif pins is not None and isinstance(reply, list) and reply[2]:
                    has_lease = True
            if has_lease and pins is not None:
                pins.append(Pin(self, wire))
            else:
                await self.give_back(wire)
            return replies
        finally:
            if gate:
                gate.leave()

    async def connect(self, **overrides: Any) -> Wire:
        settings = self._target.settings | overrides
        if self.address:
            settings["host"], settings["port"] = self.address
        wire = self._runtime.wire(self._target.connection_class, settings, self.timeout)
        try:
            await wire.open()
        except BaseException as error:
            await wire.close()
            if isinstance(error, redis.ResponseError) and is_refusal(error):
                raise redis.ConnectionError(str(error)) from error
            raise
        return wire

    async def give_back(self, wire: Wire) -> None:
        if self.is_closed or len(self._idle) >= MAX_IDLE:
            await wire.close()
        else:
            self._idle.append(wire)

    async def close_idle(self) -> None:
        while wire := self._take_idle():
            await wire.close()

    def _take_idle(self) -> Wire | None:
        try:
            return self._idle.pop()
        except IndexError:
            return None

    async def _sound(self, wire: Wire | None) -> Wire:
        if wire:
            if not await wire.is_spent():
                return wire
            await wire.close()
        return await self.connect()

    async def _await_reply(self, wire: Wire, patience: float) -> Reply:
        """A blocked command is as silent as a frozen server. A PING on another connection tells them apart."""
        deadline = time.monotonic() + patience + self.timeout
        while (reply := await wire.poll(self.timeout)) is SILENCE:
            if time.monotonic() > deadline:
                raise redis.TimeoutError("a blocked command got no answer")
            with suppress(ClosedError):
                await self.exchange([PING])
        return reply

    def _explained(self, key: bytes | None, error: Exception) -> Exception:
        if is_refusal(error):
            return self._went_down(key, error)
        if is_unknown_command(error):
            return NoModuleError(f"{self} lacks the cachewall module: add `loadmodule libcachewall.so` to its config")
        return error

    def _went_down(self, key: bytes | None, cause: Exception) -> RedisDownError:
        self._on_down(self, key, cause)
        return RedisDownError(f"{self} is down: {cause}")
