"""Takes and releases locks."""

import os
import random
import secrets
import socket
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import redis

from .._io.background import Background, log
from .._io.gate import Gate
from .._io.node import POLL, USUAL, Delivery
from .._io.resp import Argument, pack
from .._io.runtime import Runtime
from .._io.servers import Servers
from .._options import Key, check_range, key_bytes, shown
from ..errors import LockBusyError, RedisDownError
from .holds import RENEWALS_PER_TTL, Hold, Holds

POLL_S = (0.005, 0.03)
INSIST = Delivery(insist=True)
ONCE = Delivery(resend=False, insist=True)


@dataclass(frozen=True, slots=True)
class Claim:
    keys: list[bytes]
    ttl_ms: int
    wait_ms: int
    mode: tuple[Argument, ...]

    @staticmethod
    def of(keys: Iterable[Key], ttl_ms: int, wait_ms: int, read: bool = False, permits: int | None = None) -> Claim:
        # In one order, so that two callers cannot each hold what the other waits for.
        names = sorted(set(map(key_bytes, keys)))
        if not names:
            raise ValueError("a lock needs a key")
        check_range("ttl_ms", ttl_ms, 1)
        check_range("wait_ms", wait_ms, 0)
        if permits is None:
            return Claim(names, ttl_ms, wait_ms, ("READ",) if read else ())
        if read:
            raise ValueError("a lock takes read or permits, not both")
        check_range("permits", permits, 1, 10**9)
        return Claim(names, ttl_ms, wait_ms, ("PERMITS", permits))


class Locks:
    def __init__(self, runtime: Runtime, background: Background, servers: Servers) -> None:
        self.holds = Holds(runtime, background, servers)
        self._runtime, self._background, self._servers = runtime, background, servers
        self._pid = os.getpid()
        self._process = f"{socket.gethostname()}:{self._pid}"
        self._queues: dict[bytes, Gate] = {}
        self._queued: Counter[bytes] = Counter()
        self._mutex = threading.Lock()

    async def acquire(self, claim: Claim, on_lost: Callable[[], object] = lambda: None) -> Hold:
        hold = Hold(f"{self._process}:{secrets.token_hex(12)}", claim.ttl_ms, on_lost)
        deadline = time.monotonic() + claim.wait_ms / 1000
        for count, key in enumerate(claim.keys, 1):
            try:
                is_granted = await self._take_in_turn(key, claim, hold, deadline)
            except BaseException:
                # The last one may have been granted, in a reply that was never read.
                self.holds.remove(hold)
                self._release_later(claim.keys[:count], hold)
                raise
            if not is_granted or hold.is_lost:
                await self.release(hold)
                hold.check()
                raise LockBusyError(f"the lock on {shown(key)} was not granted in {claim.wait_ms} ms")
        return hold

    async def release(self, hold: Hold) -> None:
        """Afterwards `hold.is_lost` says for good whether it was lost."""
        if os.getpid() != self._pid:  # The hold is the parent's.
            return
        was_held = self.holds.remove(hold)
        try:
            for key in hold.fences:
                was_held &= await self._release(key, hold)
        except BaseException:
            self._release_later(list(hold.fences), hold)
            raise
        hold._is_lost = not was_held

    async def _take_in_turn(self, key: bytes, claim: Claim, hold: Hold, deadline: float) -> bool:
        """Only the first of this process's callers waits in the server's queue, as that takes a connection."""
        if not claim.wait_ms:
            return await self._take(key, claim, hold, deadline)
        with self._mutex:
            if key not in self._queues:
                self._queues[key] = Gate(self._runtime, 1)
            queue = self._queues[key]
            self._queued[key] += 1
        try:
            is_first = await queue.enter(max(0, deadline - time.monotonic()))
            try:
                return await self._take(key, claim, hold, deadline)
            finally:
                if is_first:
                    queue.leave()
        finally:
            with self._mutex:
                self._queued[key] -= 1
                if not self._queued[key]:
                    del self._queued[key], self._queues[key]

    async def _take(self, key: bytes, claim: Claim, hold: Hold, deadline: float) -> bool:
        """Asking again with the same token changes nothing but the hold's end, so that is always safe."""
        words = ("LOCK.ACQUIRE", key, hold.token, claim.ttl_ms, *claim.mode)
        delivery = USUAL
        while True:
            asked_at = time.monotonic()
            fence = await self._servers.ask(key, pack(*words), delivery)
            if not fence and (left := deadline - time.monotonic()) > 0:
                asked_at = time.monotonic()
                fence = await self._wait(key, words, left)
                delivery = USUAL if fence else POLL
                # The grant came at an unknown time since. After a long wait, asking again starts it afresh.
                if not fence or time.monotonic() - asked_at > claim.ttl_ms / 1000 / RENEWALS_PER_TTL:
                    continue
            if fence:
                self.holds.add(hold, key, fence, asked_at)
            return bool(fence)

    async def _wait(self, key: bytes, words: tuple[Argument, ...], seconds: float) -> int | None:
        waits = self._servers.node_for(key).waits
        if not waits.try_enter():
            await self._runtime.sleep(min(seconds, random.uniform(*POLL_S)))
            return None
        try:
            command = pack(*words, "MAXWAIT", int(seconds * 1000) + 1)
            fence: int | None = await self._servers.ask(key, command, Delivery(resend=False, patience=seconds))
        except RedisDownError:  # The next question finds out whether only this connection broke.
            return None
        finally:
            waits.leave()
        return fence

    async def _release(self, key: bytes, hold: Hold) -> bool:
        """False only if the lock had been lost: to a second try, 0 may mean that the first one worked."""
        command = pack("LOCK.RELEASE", key, hold.token)
        try:
            try:
                return bool(await self._servers.ask(key, command, ONCE))
            except RedisDownError:
                await self._servers.ask(key, command, INSIST)
        except redis.ConnectionError as error:
            log.warning("the lock on %s could not be released, and will run out: %s", shown(key), error)
        return True

    def _release_later(self, keys: list[bytes], hold: Hold) -> None:
        async def release() -> None:
            for key in keys:
                await self._release(key, hold)

        self._background.job("releasing a lock", release())
