"""Reads or refreshes one key."""

import random
import time
from typing import Any, NamedTuple

from .._io.background import log
from .._io.node import USUAL, Pin
from .._io.resp import Argument, Command, Reply, pack
from .._io.runtime import Runtime
from .._io.servers import Servers
from .._options import Options, shown
from ..errors import RedisDownError, UnavailableError
from .filters import Member, is_ruled_out
from .loads import NO_CACHE, Caller, Leases, Loads
from .local import LocalLevel
from .rounds import Round, Rounds
from .rows import Query, in_loader, is_nested
from .waiting import ask_again
from .writes import Writes

MAX_UNDECODABLE = 3
REFRESH_PAUSE_S = (0.005, 0.03)


class Value(NamedTuple):
    data: bytes | None


class Reads:
    def __init__(
        self,
        runtime: Runtime,
        servers: Servers,
        loads: Loads,
        writes: Writes,
        local: LocalLevel | None,
        options: Options,
    ) -> None:
        self._runtime, self._servers, self._loads, self._writes = runtime, servers, loads, writes
        self._local, self._options = local, options
        self._rounds: Rounds[Value] = Rounds(runtime)

    async def get(self, key: bytes, query: Query, member: Member | None) -> Any:
        nested = in_loader() is not None and is_nested(self._runtime, (key,))
        decode = query.policy.codec.decode
        for _ in range(MAX_UNDECODABLE):
            data = await self._fetch(key, query, member, nested)
            try:
                return None if data is None else decode(data)
            except Exception as error:
                log.warning("the value of %s cannot be decoded, and is loaded again: %r", shown(key), error)
            await self._writes.discard({key: data})
        # Another program keeps storing what this one cannot read.
        data = (await self._loads.without_redis([key], query, self._loads.caller(nested)))[key]
        return None if data is None else decode(data)

    async def refresh(self, key: bytes, query: Query) -> None:
        nested = is_nested(self._runtime, (key,))
        deadline = time.monotonic() + self._options.wait_ms / 1000
        if not self._servers.shards:
            await self._servers.discover()
        while True:
            pins: list[Pin] = []
            status, _, lease, ms = await self._servers.ask(key, self._loads.reading(nested)(key, "REFRESH"), pins=pins)
            if lease:
                leases = Leases({key: lease}, pins)
                try:
                    await self._loads.fill(leases, query)
                finally:
                    if self._local:
                        self._local.drop([key])
                if leases.were_filled:
                    return
            elif status == b"failed":
                raise failing(key)
            elif status == b"absent":
                # An absent mark gives no lease. A settle time would cut the life of the new value.
                await self._servers.ask(key, pack("CACHE.PURGE", key))
                if time.monotonic() < deadline:
                    continue
            if time.monotonic() >= deadline:
                raise UnavailableError(f"{shown(key)} could not be refreshed in {self._options.wait_ms} ms")
            await self._runtime.sleep(ms / 1000 if status == b"wait" else random.uniform(*REFRESH_PAUSE_S))

    async def _fetch(self, key: bytes, query: Query, member: Member | None, nested: bool) -> bytes | None:
        servers, local = self._servers, self._local
        pins: list[Pin] = []
        options: tuple[Argument, ...] = ()
        ticket = reply = None
        try:
            if not servers.shards:
                await servers.discover()
            if not self._writes.is_undelivered(key):
                if local:
                    if copy := local.find(key):
                        return copy.data
                    ticket = local.reserve(key)
                if member and servers.is_cluster:
                    (seen,) = await servers.ask(key, pack("CACHE.MGET", key))
                    if isinstance(seen, bytes) and not ticket:
                        return seen
                    if seen is None and await is_ruled_out(servers, member):
                        return None
                elif member:
                    options = ("FILTER", *member)
                reply = await servers.ask(key, self._loads.reading(nested)(key, *options), USUAL, pins)
        except NO_CACHE:
            pass

        if reply and reply[0] in (b"hit", b"absent"):
            data: bytes | None = reply[1]
            if local and ticket:
                local.keep(key, ticket, data, reply[3])
            return data
        caller = self._loads.caller(nested)
        if reply is None:
            return (await self._loads.without_redis([key], query, caller))[key]
        return (await self._act_on(reply, key, query, pins) or await self._wait(key, query, caller, reply[3])).data

    async def _act_on(self, reply: Reply, key: bytes, query: Query, pins: list[Pin]) -> Value | None:
        status, data, lease, _ = reply
        match status:
            case b"wait":
                return None
            case b"failed":
                raise failing(key)
            case b"load":
                data = (await self._loads.fill(Leases({key: lease}, pins), query))[key]
            case b"refresh" if query.can_decode(data):
                self._loads.fill_later(Leases({key: lease}, pins), query)
            case b"refresh":
                self._loads.hand_back(Leases({key: lease}, pins))
        return Value(data)

    async def _wait(self, key: bytes, query: Query, caller: Caller, pause_ms: int) -> Value:
        is_cache_out = False

        async def lead(this: Round[Value]) -> Value | None:
            nonlocal pause_ms, is_cache_out
            pins: list[Pin] = []

            def command(*options: Argument) -> Command:
                this.start()
                if self._writes.is_undelivered(key):
                    raise RedisDownError("a purge of the key has not been delivered")
                return self._loads.reading(caller.is_nested)(key, *options)

            try:
                reply = await ask_again(self._runtime, self._servers, key, command, pause_ms, caller, pins)
            except NO_CACHE:
                is_cache_out = True
                return None
            this.close()
            pause_ms = reply[3] if reply[0] == b"wait" else pause_ms
            return await self._act_on(reply, key, query, pins)

        while caller.seconds_left:
            # An outer read may be waiting for the very place that a nested one's loader holds.
            if value := await self._rounds.share((key, caller.is_nested), caller.began_at, caller.deadline, lead):
                return value
            if is_cache_out:
                return Value((await self._loads.without_redis([key], query, caller))[key])
        if caller.is_nested:
            return Value((await self._loads.unstored([key], query))[key])
        raise too_slow(key, self._options)


def failing(key: bytes) -> UnavailableError:
    return UnavailableError(f"{shown(key)} has no value, and its loads or its group's are failing")


def too_slow(key: bytes, options: Options) -> UnavailableError:
    return UnavailableError(f"{shown(key)} was not loaded in {options.wait_ms} ms")
