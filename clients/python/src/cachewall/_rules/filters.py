"""Keeps a Bloom filter of a table's ids built and trusted."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from redis.exceptions import AskError, ResponseError, TryAgainError

from .._io.background import Background, log
from .._io.resp import Argument, Reply, as_map, checked, pack
from .._io.runtime import Runtime
from .._io.servers import Servers
from .._options import check_collection, check_range, shown, word_bytes
from ..errors import ClosedError, LockBusyError, RedisDownError
from .holds import Hold
from .locks import Claim, Locks

LOOK_EVERY_S = 1
MOVE_MARK_EVERY_S = 60
MAX_RETRY_S = 30
BUILDER_TTL_MS = 10_000
IDS_PER_COMMAND = 1000
MULTI, EXEC = pack("MULTI"), pack("EXEC")

INFO = """
local function info()
  local flat, map = redis.call('CACHE.INFO', KEYS[1]) or {}, {}
  for i = 1, #flat, 2 do map[flat[i]] = flat[i + 1] end
  return map
end
"""
# A builder that was paused past its lock must not remove or trust its successor's filter.
RESERVE = (
    INFO
    + """
local old = info()
if old.trusted == 1 or old.mark then return redis.error_reply('ERR another builder has made the filter') end
redis.call('UNLINK', KEYS[1])
redis.call('CW.BF.RESERVE', KEYS[1], ARGV[1], ARGV[2])
return info().epoch
"""
)
TRUST = (
    INFO
    + """
local now = info()
if now.epoch ~= tonumber(ARGV[1]) then return redis.error_reply('ERR the filter may have lost an id meanwhile') end
local words = ARGV[2] and {'MARK', ARGV[2]} or {}
if now.mark then return redis.call('CACHE.TRUST', KEYS[1], 'EPOCH', ARGV[1], unpack(words)) end
return redis.call('CACHE.TRUST', KEYS[1], unpack(words))
"""
)


class Member(NamedTuple):
    filter: bytes
    item: bytes


async def is_ruled_out(servers: Servers, member: Member) -> bool:
    """For a cluster, where the filter is seldom in the key's slot. One that is out of reach rules nothing out."""
    commands = [MULTI, pack("CACHE.INFO", member.filter), pack("CW.BF.EXISTS", *member), EXEC]
    # After a redirect, the keeper's next look finds the filter's new node.
    with suppress(RedisDownError, AskError, TryAgainError):
        *_, answers = map(checked, await servers.node_for(member.filter).exchange(commands, member.filter))
        info, is_present = map(checked, answers)
        return bool(as_map(info or {}).get(b"trusted")) and not is_present
    return False


@dataclass(frozen=True)
class Table:
    """The filter that the application wants, and how to read its ids."""

    name: bytes
    ids_after: Callable[..., Any]
    capacity: int
    error_rate: float
    wait_for_inserts: Callable[..., Any] | None
    longest_insert_ms: int

    def __post_init__(self) -> None:
        check_range("capacity", self.capacity, 1, 2**30)
        check_range("longest_insert_ms", self.longest_insert_ms, 0)
        if not 0 < self.error_rate < 1:
            raise ValueError(f"error_rate must be between 0 and 1, not {self.error_rate}")
        if not callable(self.ids_after):
            raise TypeError("ids_after must be a function")


class Keeper:
    def __init__(self, runtime: Runtime, background: Background, servers: Servers, locks: Locks, table: Table) -> None:
        self._runtime, self._background, self._servers, self._locks = runtime, background, servers, locks
        self._table = table
        self._move_mark_at = time.monotonic() + MOVE_MARK_EVERY_S

    async def add(self, items: list[bytes]) -> None:
        """A missing filter is left missing. Its builder will wait for this insert, and then read it."""
        for start in range(0, len(items), IDS_PER_COMMAND):
            try:
                for reply in await self._ask(
                    "CW.BF.INSERT",
                    self._table.name,
                    "NOCREATE",
                    "ITEMS",
                    *items[start : start + IDS_PER_COMMAND],
                ):
                    checked(reply)
            except ResponseError as error:
                if "not found" not in str(error):
                    raise

    async def wait_until_trusted(self, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while not (await self._info()).get(b"trusted"):
            if time.monotonic() >= deadline:
                return False
            await self._runtime.sleep(0.02)
        return True

    async def keep(self) -> None:
        pause = LOOK_EVERY_S
        while True:
            try:
                with suppress(LockBusyError, RedisDownError):
                    await self._tend()
                pause = LOOK_EVERY_S
            except ClosedError:
                raise
            except Exception:
                # Each try may scan the table.
                pause = min(MAX_RETRY_S, pause * 2)
                log.exception("the filter %s could not be built", shown(self._table.name))
            await self._background.pause(pause)

    async def _tend(self) -> None:
        if (await self._info()).get(b"trusted"):
            if time.monotonic() < self._move_mark_at:
                return
            self._move_mark_at = time.monotonic() + MOVE_MARK_EVERY_S
        hold = await self._locks.acquire(Claim.of([self._table.name + b":builder"], BUILDER_TTL_MS, 0))
        try:
            await self._build(hold)
        finally:
            await self._locks.release(hold)

    async def _build(self, hold: Hold) -> None:
        table, info = self._table, await self._info()
        mark, epoch = info.get(b"mark"), info.get(b"epoch", 0)
        if not info.get(b"trusted"):
            if mark is None:
                epoch = await self._ask("EVAL", RESERVE, 1, table.name, table.error_rate, table.capacity)
            await self._wait_for_inserts()
            newest = await self._add_after(mark, hold)
            await self._ask("EVAL", TRUST, 1, table.name, epoch)
        else:
            newest = await self._add_after(mark, hold)
        # A lower id can commit after a higher one, so the mark passes only rows that were read after a wait.
        if newest is not None and newest != mark:
            await self._wait_for_inserts()
            await self._add_after(mark, hold)
            await self._ask("EVAL", TRUST, 1, table.name, epoch, newest)
        self._move_mark_at = time.monotonic() + MOVE_MARK_EVERY_S

    async def _add_after(self, mark: bytes | None, hold: Hold) -> bytes | None:
        """Returns the newest mark."""
        while True:
            ids, last = await self._runtime.call(self._table.ids_after, mark.decode() if mark else None)
            check_collection("ids", ids)
            hold.check()
            if not (items := list(map(word_bytes, ids))):
                return mark
            if word_bytes(last) == mark:
                raise ValueError(f"ids_after gave ids, but the same mark again: {last!r}")
            await self.add(items)
            mark = word_bytes(last)

    async def _wait_for_inserts(self) -> None:
        if self._table.wait_for_inserts:
            await self._runtime.call(self._table.wait_for_inserts)
        else:
            await self._background.pause(self._table.longest_insert_ms / 1000)

    async def _info(self) -> dict[bytes, Any]:
        info = as_map(await self._ask("CACHE.INFO", self._table.name) or {})
        if info and info[b"kind"] != b"bloom":
            raise TypeError(
                f"{shown(self._table.name)} is not a Bloom filter, but of the kind {info[b'kind'].decode()}"
            )
        return info

    async def _ask(self, *words: Argument) -> Reply:
        return await self._servers.ask(self._table.name, pack(*words))
