"""Sends commands to a single server, and tries it again while it is down. A cluster builds on this."""

import threading
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress

import redis

from ..errors import RedisDownError
from .background import Background, log
from .client import Address, Target
from .node import PING, URGENT, USUAL, Delivery, Node, Pin
from .resp import Command, Reply, pack
from .runtime import Runtime

RETRY_S = 0.1

type Request = tuple[bytes, Command]
"""A command, after the key that routes it."""


class Servers:
    is_cluster = False

    def __init__(self, runtime: Runtime, background: Background, target: Target, timeout: float) -> None:
        self.shards = 1
        """How many primaries have slots; 0 until that is known."""
        self.layout: Hashable = None
        """Differs after any change of the primaries or their slots."""
        self.on_change: Callable[[], None] = lambda: None
        """Called when a key may no longer be where it was."""
        self._runtime, self._background, self._target, self._timeout = runtime, background, target, timeout
        self._nodes: dict[Address | None, Node] = {}
        self._mutex = threading.Lock()
        self._is_closed = False
        self._only = self._node_at(target.seeds[0] if target.seeds else None)

    def node_for(self, key: bytes) -> Node:
        return self._only

    async def discover(self) -> None:
        """Learns the layout as it is now."""

    async def primaries(self) -> list[Node]:
        """All of them as they are now, also those without slots."""
        return [self._only]

    async def ask(
        self, key: bytes, command: Command, delivery: Delivery = USUAL, pins: list[Pin] | None = None
    ) -> Reply:
        """Raises an error reply. A connection that gets a lease is added to `pins`."""
        (reply,) = await self._only.exchange((command,), key, delivery, pins)
        if isinstance(reply, Exception):
            raise reply
        return reply

    async def ask_all(
        self, requests: Sequence[Request], delivery: Delivery = USUAL, pins: list[Pin] | None = None
    ) -> list[Reply]:
        """In one round trip. A command that failed has its error in place of a reply."""
        if not requests:
            return []
        try:
            return await self._only.exchange([command for _, command in requests], requests[0][0], delivery, pins)
        except RedisDownError as error:
            return [error] * len(requests)

    async def close(self) -> None:
        with self._mutex:
            self._is_closed = True
        for node in list(self._nodes.values()):
            node.is_closed = True
            await node.close_idle()

    def _node_at(self, address: Address | None) -> Node:
        with self._mutex:
            if address not in self._nodes:
                self._nodes[address] = Node(self._runtime, self._target, address, self._timeout, self._mark_down)
                self._nodes[address].is_closed = self._is_closed
            return self._nodes[address]

    def _mark_down(self, node: Node, key: bytes | None, cause: Exception) -> None:
        with self._mutex:
            if node.is_down or node.is_closed:
                return
            node.is_down = True
        log.warning("%s is down: %s", node, cause)
        self.on_change()
        self._background.service(f"trying {node} again", self._recover(node, key))

    async def _recover(self, node: Node, key: bytes | None) -> None:
        # No lease has the number 1, so this is a write that changes nothing.
        probe = PING if key is None else pack("CACHE.FAIL", key, 1, "BACKOFF", 0)
        try:
            while True:
                # A new connection asks DNS or the sentinels again.
                await node.close_idle()
                if await self._answers(node, probe):
                    log.info("%s is back", node)
                    return
                if not await self._is_needed(node):
                    return
                await self._background.pause(RETRY_S)
        finally:
            node.is_down = False

    async def _answers(self, node: Node, probe: Command) -> bool:
        # Any other error is one of configuration, which callers should see.
        with suppress(redis.RedisError):
            try:
                (reply,) = await node.exchange([probe], delivery=URGENT)
            except RedisDownError:
                return False
            return not isinstance(reply, RedisDownError)
        return True

    async def _is_needed(self, node: Node) -> bool:
        return True
