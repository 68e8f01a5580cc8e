"""The in-process level: copies of hits, dropped when the server tells of a change."""

import threading
import time
from collections import OrderedDict
from collections.abc import Iterable
from typing import NamedTuple

import redis

from .._io.background import Background, log
from .._io.node import PING, Node
from .._io.resp import checked, pack
from .._io.runtime import SILENCE, Wire
from .._io.servers import Servers
from .._options import Options

# Redis must go on seeing reads as the freshness ends, or it could not ask for an early refresh.
SHARE_OF_FRESHNESS = 0.2
MAX_COPY_S = 60
QUIET_S = 0.5
RECONNECT_S = 0.25


class Copy(NamedTuple):
    data: bytes | None
    until: float


class Ticket(NamedTuple):
    mark: object
    taken_at: float


class LocalLevel:
    def __init__(self, background: Background, servers: Servers, options: Options) -> None:
        self._background, self._servers, self._size = background, servers, options.local_keys
        self._prefixes = _without_overlaps(options.local_prefixes or (b"",))
        self._copies: OrderedDict[bytes, Copy] = OrderedDict()
        self._tickets: dict[bytes, object] = {}
        self._is_heard: dict[Node, bool] = {}
        self._mutex = threading.Lock()
        servers.on_change = self.clear

    def find(self, key: bytes) -> Copy | None:
        with self._mutex:
            copy = self._copies.get(key)
            if copy is None or copy.until <= time.monotonic():
                return None
            self._copies.move_to_end(key)
            return copy

    def reserve(self, key: bytes) -> Ticket | None:
        """A ticket for `keep`, taken before the read: news of a change can overtake the reply, and voids it."""
        if not key.startswith(self._prefixes):
            return None
        with self._mutex:
            node = self._servers.node_for(key)
            if self._is_heard.get(node):
                # Misses leave their tickets behind. They are apart from the copies, so as to push none out.
                if len(self._tickets) > self._size + 1000:
                    self._tickets.clear()
                return Ticket(self._tickets.setdefault(key, object()), time.monotonic())
            if node in self._is_heard or node.is_down or node.is_closed:
                return None
            self._is_heard[node] = False
        self._background.service("listening for changes", self._listen(node))
        return None

    def keep(self, key: bytes, ticket: Ticket, data: bytes | None, fresh_ms: int) -> None:
        seconds = MAX_COPY_S if fresh_ms < 0 else min(MAX_COPY_S, fresh_ms / 1000 * SHARE_OF_FRESHNESS)
        with self._mutex:
            if self._tickets.get(key) is not ticket.mark:
                return
            del self._tickets[key]
            if seconds:
                self._copies[key] = Copy(data, ticket.taken_at + seconds)
                self._copies.move_to_end(key)
                if len(self._copies) > self._size:
                    self._copies.popitem(last=False)

    def drop(self, keys: Iterable[bytes]) -> None:
        with self._mutex:
            for key in keys:
                self._copies.pop(key, None)
                self._tickets.pop(key, None)

    def clear(self) -> None:
        with self._mutex:
            self._copies.clear()
            self._tickets.clear()

    async def _listen(self, node: Node) -> None:
        """Ends with its connection. The next read of one of the node's keys starts another."""
        try:
            try:
                # In RESP2 the news are plain replies, whichever parser redis-py uses.
                wire = await node.connect(protocol=2)
                try:
                    await self._subscribe(wire)
                    self._is_heard[node] = True
                    await self._take_news(wire, node)
                finally:
                    self._is_heard[node] = False
                    self.clear()
                    await wire.close()
            except redis.RedisError as error:
                log.warning("the in-process level is off for %s: %s", node, error)
                await self._background.pause(MAX_COPY_S if isinstance(error, redis.ResponseError) else RECONNECT_S)
        finally:
            del self._is_heard[node]

    async def _subscribe(self, wire: Wire) -> None:
        await wire.send(pack("CLIENT", "ID"))
        own_id = checked(*await wire.receive(1))
        prefixes = [word for prefix in self._prefixes if prefix for word in (b"PREFIX", prefix)]
        await wire.send(pack("CLIENT", "TRACKING", "ON", "REDIRECT", own_id, "BCAST", *prefixes))
        checked(*await wire.receive(1))
        await wire.send(pack("SUBSCRIBE", "__redis__:invalidate"))
        checked(*await wire.receive(1))

    async def _take_news(self, wire: Wire, node: Node) -> None:
        # After an outage the primary may be another server.
        while not (node.is_closed or node.is_down):
            news = await wire.poll(QUIET_S)
            if news is SILENCE:  # A dead connection is silent too.
                await wire.send(PING)
                (news,) = await wire.receive(1)
            match checked(news):
                case [b"message", _, None]:  # A flush.
                    self.clear()
                case [b"message", _, keys]:
                    self.drop(keys)


def _without_overlaps(prefixes: tuple[bytes, ...]) -> tuple[bytes, ...]:
    """The server refuses a prefix that starts with another."""
    return tuple({one for one in prefixes if not any(one != other and one.startswith(other) for other in prefixes)})
