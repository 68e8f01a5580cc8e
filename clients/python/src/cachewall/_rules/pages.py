"""Reads many keys with one round trip, and loads their misses with one query."""

import secrets
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Any

from redis.crc import key_slot
from redis.exceptions import TryAgainError

from .._io.background import log
from .._io.node import POLL
from .._io.resp import Argument, Reply, pack_keys
from .._io.runtime import Runtime
from .._io.servers import Servers
from .._options import Options, shown
from .loads import NO_CACHE, Caller, Found, Leases, Loads
from .local import LocalLevel
from .reads import MAX_UNDECODABLE, failing, too_slow
from .rows import Query, is_nested
from .waiting import ask_again
from .writes import Writes


class Page:
    """How far the reading of a page has got."""

    def __init__(self, query: Query, caller: Caller) -> None:
        self.query, self.caller = query, caller
        self.found: Found = {}
        self.uncached: list[bytes] = []
        """Keys for which Redis cannot be used."""
        self.pending: dict[bytes, Reply] = {}
        """Keys that are to be asked for, with their last reply."""
        self.failure: Exception | None = None

    def note(self, key: bytes, reply: Reply, leases: Leases) -> None:
        if isinstance(reply, Exception) or reply[0] == b"failed":
            if key in self.found:
                pass
            elif isinstance(reply, NO_CACHE):
                self.uncached.append(key)
            else:
                self.failure = reply if isinstance(reply, Exception) else failing(key)
        else:
            status, data, lease, _ = reply
            if lease:
                leases.numbers[key] = lease
            if status in (b"wait", b"queued") and key not in self.found:
                self.pending[key] = reply
                return
            if data is not None or status == b"absent":
                self.found[key] = data
        self.pending.pop(key, None)


class Pages:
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

    async def get(self, keys: Sequence[bytes], query: Query) -> list[Any]:
        caller, decode = self._loads.caller(is_nested(self._runtime, keys)), query.policy.codec.decode
        page, unread = Page(query, caller), list(dict.fromkeys(keys))
        for _ in range(MAX_UNDECODABLE):
            await self._fetch(page, unread)
            values, undecodable = [], {}
            for key in keys:
                data = page.found[key]
                try:
                    values.append(None if data is None else decode(data))
                except Exception as error:
                    log.warning("the value of %s cannot be decoded, and is loaded again: %r", shown(key), error)
                    undecodable[key] = data
            if not undecodable:
                return values
            await self._writes.discard(undecodable)
            unread = list(undecodable)
            for key in unread:
                del page.found[key]
        page.found |= await self._loads.without_redis(unread, query, caller)
        return [None if (data := page.found[key]) is None else decode(data) for key in keys]

    async def _fetch(self, page: Page, keys: list[bytes]) -> None:
        page.uncached = self._writes.undelivered(keys)
        if page.uncached:
            keys = list(dict.fromkeys(keys).keys() - page.uncached)
        if self._local:
            page.found |= {key: copy.data for key in keys if (copy := self._local.find(key))}
            keys = [key for key in keys if key not in page.found]

        due, found = [], page.found
        for key, seen in await self._look(keys):
            if type(seen) is bytes:
                found[key] = seen
            elif isinstance(seen, list):
                found[key] = seen[1]
                if seen[0] != b"absent" and page.query.can_decode(seen[1]):
                    due.append(key)
            elif isinstance(seen, NO_CACHE):
                page.uncached.append(key)
            elif seen is None or isinstance(seen, TryAgainError):  # The latter while their slot is moving.
                page.pending[key] = None
            else:
                raise seen
        if page.pending:
            page.pending |= dict.fromkeys(due)
            await self._load_misses(page)
        elif due:
            self._loads.try_in_background(self._refresh(due, page.query))
        if page.uncached:
            page.found |= await self._loads.without_redis(page.uncached, page.query, page.caller)

    async def _look(self, keys: list[bytes]) -> list[tuple[bytes, Reply]]:
        parts = [keys] if keys else []
        if self._servers.is_cluster:
            by_slot = defaultdict(list)
            for key in keys:
                by_slot[key_slot(key)].append(key)
            parts = list(by_slot.values())
        replies = await self._servers.ask_all([(part[0], pack_keys(b"CACHE.MGET", part)) for part in parts])
        seen: list[tuple[bytes, Reply]] = []
        for part, reply in zip(parts, replies, strict=True):
            seen += zip(part, [reply] * len(part) if isinstance(reply, Exception) else reply, strict=True)
        return seen

    async def _load_misses(self, page: Page) -> None:
        batch, must_wait = _new_batch(page.caller), False
        while page.pending:
            if must_wait and not page.caller.seconds_left:
                if not page.caller.is_nested:
                    raise too_slow(next(iter(page.pending)), self._options)
                page.found |= await self._loads.unstored(list(page.pending), page.query)
                page.pending.clear()
                return
            leases = Leases()
            try:
                if not must_wait or await self._await_one(page, batch, leases):
                    await self._ask(page, batch, leases)
            except BaseException:
                await leases.unpin(have_ended=False)
                raise
            # Pages overlap, so one that waited with a lease could be waiting for its own waiter.
            must_wait = leases.numbers.keys() <= page.found.keys()
            if leases.numbers:
                batch = _new_batch(page.caller)
                if must_wait:
                    self._loads.fill_later(leases, page.query)
                else:
                    page.found |= await self._loads.fill(leases, page.query)
            if page.failure:
                raise page.failure

    async def _ask(self, page: Page, batch: tuple[Argument, ...], leases: Leases) -> None:
        read = self._loads.reading(page.caller.is_nested)
        for key in self._writes.undelivered(list(page.pending)):
            del page.pending[key]
            page.uncached.append(key)
        requests = [(key, read(key, *batch)) for key in page.pending]
        for (key, _), reply in zip(requests, await self._servers.ask_all(requests, pins=leases.pins), strict=True):
            page.note(key, reply, leases)

    async def _await_one(self, page: Page, batch: tuple[Argument, ...], leases: Leases) -> bool:
        """Repeats a single key, as the turn is the batch's. Whether the others are worth asking for now."""
        key = next((key for key, reply in page.pending.items() if reply[0] == b"queued"), next(iter(page.pending)))
        status, _, _, pause_ms = page.pending[key]
        command = partial(self._loads.reading(page.caller.is_nested), key, *batch)
        try:
            if status == b"queued":
                await self._runtime.sleep(pause_ms / 1000)
                reply = await self._servers.ask(key, command(), POLL, leases.pins)
            else:
                reply = await ask_again(self._runtime, self._servers, key, command, pause_ms, page.caller, leases.pins)
        except NO_CACHE as error:
            reply = error
        page.note(key, reply, leases)
        return key not in page.pending or reply[0] != b"queued"

    async def _refresh(self, keys: list[bytes], query: Query) -> None:
        page, leases = Page(query, self._loads.caller(is_nested=False)), Leases()
        page.pending = dict.fromkeys(keys)
        try:
            await self._ask(page, _new_batch(page.caller), leases)
        except BaseException:
            await leases.unpin(have_ended=False)
            raise
        if leases.numbers:
            await self._loads.fill(leases, query)


def _new_batch(caller: Caller) -> tuple[Argument, ...]:
    return () if caller.is_nested else ("BATCH", secrets.token_hex(8))
