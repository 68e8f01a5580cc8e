"""Puts the parts of one cache together, and gives a forked process parts of its own."""

import os
import threading
from collections.abc import Callable
from weakref import WeakSet

from ._io.background import Background
from ._io.client import Target
from ._io.cluster import Cluster
from ._io.resp import checked, pack
from ._io.runtime import Runtime
from ._io.servers import Servers
from ._options import Options
from ._rules.filters import Keeper, Table
from ._rules.loads import Loads
from ._rules.local import LocalLevel
from ._rules.locks import Locks
from ._rules.pages import Pages
from ._rules.reads import Reads
from ._rules.writes import Writes
from .errors import NoModuleError, RedisDownError


class Engine:
    _is_closed: bool

    def __init__(self, new_runtime: Callable[[], Runtime], target: Target, options: Options) -> None:
        self._new_runtime, self._target, self._options = new_runtime, target, options
        self._assemble()
        _engines.add(self)

    def keeper(self, table: Table) -> Keeper:
        """Starts it at its first use in each process, so that a server can fork before any thread runs."""
        if table.name not in self._keepers:
            with self._mutex:
                if table.name not in self._keepers:
                    keeper = Keeper(self._runtime, self.background, self.servers, self.locks, table)
                    self.background.service("keeping a filter", keeper.keep())
                    self._keepers[table.name] = keeper
        return self._keepers[table.name]

    async def check(self) -> None:
        for node in await self.servers.primaries():
            (reply,) = await node.exchange([pack("CACHE.INFO", "cachewall")])
            # Only a server that knows the command redirects it, or refuses its key.
            if isinstance(reply, NoModuleError | RedisDownError):
                raise reply

    async def hot_keys(self, count: int) -> dict[str, float]:
        rates = []
        for node in await self.servers.primaries():
            listed = checked(*await node.exchange([pack("CACHE.HOTKEYS", "COUNT", count)]))
            rates += [(key.decode(errors="backslashreplace"), float(rate)) for key, rate in listed]
        return dict(sorted(rates, key=lambda pair: -pair[1])[:count])

    async def close(self) -> None:
        if self._is_closed:
            return
        self._is_closed = True
        try:
            await self.background.drain()
            await self.writes.deliver_or_drop()
        finally:
            await self.servers.close()
            self.locks.holds.close()
            await self.background.stop(self._options.timeout_ms / 1000)
            if self._local:
                self._local.clear()
        await self.background.drain()

    def _assemble(self) -> None:
        options, runtime = self._options, self._new_runtime()
        background = Background(runtime)
        servers = (Cluster if self._target.seeds else Servers)(
            runtime, background, self._target, options.timeout_ms / 1000
        )
        local = LocalLevel(background, servers, options) if options.local_keys else None
        loads = Loads(runtime, background, servers, options)
        self._runtime, self._local, self.background, self.servers = runtime, local, background, servers
        self.writes = Writes(background, servers, local, options)
        self.reads = Reads(runtime, servers, loads, self.writes, local, options)
        self.pages = Pages(runtime, servers, loads, self.writes, local, options)
        self.locks = Locks(runtime, background, servers)
        self._keepers: dict[bytes, Keeper] = {}
        self._mutex = threading.Lock()
        self._is_closed = False

    def _start_afresh(self) -> None:
        self._runtime.leave_to_parent()
        # Were they collected, the parent's connections and tasks would run their clean-up in this process.
        _inherited.append(vars(self).copy())
        self._assemble()


_engines: WeakSet[Engine] = WeakSet()
_inherited: list[object] = []


def _after_fork() -> None:
    for engine in list(_engines):
        engine._start_afresh()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
