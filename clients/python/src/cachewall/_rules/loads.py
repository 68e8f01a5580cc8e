"""Runs loaders: under leases, in the background, or without Redis."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import redis
from redis.exceptions import OutOfMemoryError

from .._io.background import Background
from .._io.gate import Gate
from .._io.node import Pin
from .._io.resp import Command, Template, pack
from .._io.runtime import Runtime, Work
from .._io.servers import Servers
from .._options import Options, shown
from ..errors import ClosedError, RedisDownError, UnavailableError
from .outages import means_outage
from .rounds import Round, Rounds, tick
from .rows import Query, Row

LEASE = ("LEASE", 1000, "KEEPALIVE", 30_000)
BREAKER = ("BREAKER", 5, 1000)
NESTED_WAIT_S = 1
UNGROUPED = Template("CACHE.GETOREXPIRE", *LEASE)
NO_CACHE = (RedisDownError, OutOfMemoryError)
"""After these, a read goes to the database by itself."""

type Found = dict[bytes, bytes | None]


@dataclass(slots=True)
class Leases:
    """The leases of one load, and the connections that keep them alive."""

    numbers: dict[bytes, int] = field(default_factory=dict)
    pins: list[Pin] = field(default_factory=list)
    were_filled: bool = False

    async def unpin(self, *, have_ended: bool) -> None:
        """Closing its connection ends a lease that could not be ended by a command."""
        while self.pins:
            node, wire = self.pins.pop()
            await (node.give_back(wire) if have_ended else wire.close())


@dataclass(slots=True)
class Caller:
    is_nested: bool
    began_at: int
    deadline: float

    @property
    def seconds_left(self) -> float:
        return max(0, self.deadline - time.monotonic())


class Loads:
    def __init__(self, runtime: Runtime, background: Background, servers: Servers, options: Options) -> None:
        self._runtime, self._background, self._servers, self._options = runtime, background, servers, options
        self._templates: dict[int, Template] = {}
        self._refreshes = Gate(runtime, options.max_refreshes)
        self._outage_places = Gate(runtime, options.outage_loads or max(1, options.max_loads // 5))
        self._outage_rounds: Rounds[Found] = Rounds(runtime)

    def caller(self, is_nested: bool) -> Caller:
        wait = self._options.wait_ms / 1000
        return Caller(is_nested, tick(), time.monotonic() + (min(wait, NESTED_WAIT_S) if is_nested else wait))

    def reading(self, is_nested: bool) -> Template:
        """The command that reads a key. A nested read takes no place, as its outer load has one."""
        if is_nested:
            return UNGROUPED
        shards = self._servers.shards
        if shards not in self._templates:
            share = max(1, self._options.max_loads // shards)
            self._templates[shards] = Template(
                "CACHE.GETOREXPIRE", *LEASE, "GROUP", self._options.group, share, *BREAKER
            )
        return self._templates[shards]

    async def fill(self, leases: Leases, query: Query) -> Found:
        """Runs one query and ends all the leases, whatever happens."""
        try:
            return await self._fill(leases, query)
        except BaseException:
            if leases.pins:
                self.hand_back(leases)
            raise

    def fill_later(self, leases: Leases, query: Query) -> None:
        async def refresh() -> None:
            await self.fill(leases, query)

        if not self.try_in_background(refresh()):
            self.hand_back(leases)

    def try_in_background(self, refresh: Work) -> bool:
        async def bounded() -> None:
            try:
                await refresh
            finally:
                self._refreshes.leave()

        if not self._refreshes.try_enter():
            refresh.close()
            return False
        try:
            self._background.job("a background refresh", bounded())
        except RuntimeError:  # No thread can be started.
            self._refreshes.leave()
            raise
        return True

    def hand_back(self, leases: Leases) -> None:
        self._background.job("handing a lease back", self._fail(leases, "BACKOFF", 0))

    async def unstored(self, keys: Sequence[bytes], query: Query) -> Found:
        results = await query.run(self._runtime, keys)
        return {key: Row.of(key, result, query.policy).data for key, result in zip(keys, results, strict=True)}

    async def without_redis(self, keys: Sequence[bytes], query: Query, caller: Caller) -> Found:
        """Loads under this process's small cap, one query for the same keys at a time."""
        if caller.is_nested:
            return await self.unstored(keys, query)

        async def lead(this: Round[Found]) -> Found | None:
            if not await self._outage_places.enter(caller.seconds_left):
                return None
            try:
                this.start()
                return await self.unstored(keys, query)
            except Exception as error:
                this.failure = error
                raise
            finally:
                self._outage_places.leave()

        name = (query.policy.codec, *keys)
        while (found := await self._outage_rounds.share(name, caller.began_at, caller.deadline, lead)) is None:
            if not caller.seconds_left:
                raise UnavailableError(
                    f"Redis is out of use, and the database had no place for {shown(keys[0])} in time"
                )
        return found

    async def _fill(self, leases: Leases, query: Query) -> Found:
        try:
            results = await query.run(self._runtime, list(leases.numbers))
        except Exception as error:
            await self._fail(leases, *([] if means_outage(error, self._options.outage_errors) else ["KEYONLY"]))
            raise

        found: Found = {}
        endings, faults = [], []
        for (key, lease), result in zip(leases.numbers.items(), results, strict=True):
            try:
                row = Row.of(key, result, query.policy)
            except Exception as error:
                faults.append(error)
                endings.append(pack("CACHE.FAIL", key, lease, "KEYONLY"))
            else:
                found[key] = row.data
                endings.append(
                    pack(
                        "CACHE.ABSENT" if row.data is None else "CACHE.FILL",
                        key,
                        lease,
                        *row.options(query.policy),
                    )
                )
        with suppress(ClosedError):
            replies = await self._end(leases, endings)
            leases.were_filled = all(reply == 1 for reply in replies)
            # The rows are good although Redis is down. But NOPERM, say, must not pass for a cold cache.
            faults += [reply for reply in replies if isinstance(reply, Exception) and not isinstance(reply, NO_CACHE)]
        if faults:
            raise faults[0]
        return found

    async def _fail(self, leases: Leases, *options: str | int) -> None:
        with suppress(ClosedError, redis.RedisError):
            await self._end(leases, [pack("CACHE.FAIL", *lease, *options) for lease in leases.numbers.items()])

    async def _end(self, leases: Leases, endings: list[Command]) -> list[object]:
        try:
            replies = await self._servers.ask_all(list(zip(leases.numbers, endings, strict=True)))
        except Exception:
            await leases.unpin(have_ended=False)
            raise
        await leases.unpin(have_ended=not any(isinstance(reply, Exception) for reply in replies))
        return replies
