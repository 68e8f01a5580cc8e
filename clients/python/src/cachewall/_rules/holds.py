"""Renews the locks that this process holds, and notices when one is lost."""

import math
import threading
import time
from collections import defaultdict
from collections.abc import Callable

from .._io.background import Background, log
from .._io.node import URGENT, Node
from .._io.resp import pack
from .._io.runtime import Runtime
from .._io.servers import Servers
from .._options import shown
from ..errors import LockLostError, RedisDownError

RENEWALS_PER_TTL = 4


class Hold:
    """A lock on one or more keys, while its block runs."""

    def __init__(self, token: str, ttl_ms: int, on_lost: Callable[[], object]) -> None:
        self.token = token
        """`host:pid:random`, as LOCK.INFO shows it."""
        self.fences: dict[bytes, int] = {}
        """The fence of each key."""
        self._ttl_ms, self._on_lost = ttl_ms, on_lost
        self._ends: dict[bytes, float] = {}
        self._renew_at = math.inf
        self._is_lost = False

    @property
    def fence(self) -> int:
        """Rises with every grant, so have the database refuse an older one. Of several keys, the first's."""
        return next(iter(self.fences.values()))

    @property
    def is_lost(self) -> bool:
        self._is_lost |= self._end <= time.monotonic()
        return self._is_lost

    def check(self) -> None:
        """Raises LockLostError if the lock is lost."""
        if self.is_lost:
            raise LockLostError(f"the lock on {', '.join(map(shown, self.fences))} was lost")

    @property
    def _end(self) -> float:
        return min(list(self._ends.values()), default=math.inf)


class Holds:
    """One watcher serves all holds, so a short one costs no thread or task."""

    def __init__(self, runtime: Runtime, background: Background, servers: Servers) -> None:
        self._runtime, self._background, self._servers = runtime, background, servers
        self._held: set[Hold] = set()
        self._alarm, self._wake_at = runtime.signal(), math.inf
        self._is_watching = self._is_closed = False
        self._mutex = threading.Lock()

    def add(self, hold: Hold, key: bytes, fence: int, asked_at: float) -> None:
        ttl = hold._ttl_ms / 1000
        with self._mutex:
            hold.fences[key], hold._ends[key] = fence, asked_at + ttl
            hold._renew_at = min(hold._renew_at, asked_at + ttl / RENEWALS_PER_TTL)
            self._held.add(hold)
            if hold._renew_at < self._wake_at:
                self._alarm.set()
            must_start, self._is_watching = not self._is_watching, True
        if must_start:
            self._background.service("renewing locks", self._watch())

    def remove(self, hold: Hold) -> bool:
        """Stops the renewals. Whether the lock has been held until now."""
        with self._mutex:
            self._held.discard(hold)
            was_held = not hold.is_lost
            hold._ends = {}
        return was_held

    def lose(self, hold: Hold) -> None:
        with self._mutex:
            if hold not in self._held:
                return
            self._held.remove(hold)
            hold._is_lost = True
        try:
            hold._on_lost()
        except Exception:
            log.exception("a lock's on_lost failed")

    def close(self) -> None:
        """Nobody will renew what is still held."""
        with self._mutex:
            self._is_closed, held = True, list(self._held)
            self._alarm.set()
        for hold in held:
            self.lose(hold)

    async def _watch(self) -> None:
        while True:
            now = time.monotonic()
            with self._mutex:
                if not self._held or self._is_closed:
                    self._is_watching = False
                    return
                lost = [hold for hold in self._held if hold.is_lost]
                # Those that are nearly due go along, or many holds would each wake the watcher.
                due = [
                    hold for hold in self._held if hold._renew_at - hold._ttl_ms / 16_000 <= now and not hold.is_lost
                ]
                for hold in due:
                    hold._renew_at = now + hold._ttl_ms / 1000 / RENEWALS_PER_TTL
                self._wake_at = min(min(hold._renew_at, hold._end) for hold in self._held)
                alarm = self._alarm = self._runtime.signal()
            for hold in lost:
                self.lose(hold)
            # Apart for each node, so that a frozen one costs only its own locks.
            by_node: defaultdict[Node, list[tuple[Hold, bytes]]] = defaultdict(list)
            for hold in due:
                for key in list(hold.fences):
                    by_node[self._servers.node_for(key)].append((hold, key))
            for renewals in by_node.values():
                self._background.service("renewing locks", self._renew(renewals))
            await alarm.wait(max(0, self._wake_at - time.monotonic()))

    async def _renew(self, renewals: list[tuple[Hold, bytes]]) -> None:
        asked_at = time.monotonic()
        requests = [(key, pack("LOCK.RENEW", key, hold.token, hold._ttl_ms)) for hold, key in renewals]
        for (hold, key), reply in zip(renewals, await self._servers.ask_all(requests, URGENT), strict=True):
            if isinstance(reply, RedisDownError):
                pass  # The next renewal may still be in time.
            elif isinstance(reply, Exception):
                log.warning("the lock on %s could not be renewed: %r", shown(key), reply)
            elif reply:
                with self._mutex:
                    if hold in self._held and not hold.is_lost:
                        hold._ends[key] = max(hold._ends[key], asked_at + hold._ttl_ms / 1000)
            else:
                self.lose(hold)
