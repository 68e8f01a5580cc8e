"""Purges and puts. A purge that Redis did not confirm is kept, and delivered later."""

import re
import threading
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from redis.exceptions import OutOfMemoryError, RedisError, ResponseError

from .._io.background import Background, log
from .._io.node import Delivery, Node
from .._io.resp import Command, Reply, checked, pack
from .._io.servers import RETRY_S, Servers
from .._options import Options, Policy, shown
from ..errors import NoModuleError, RedisDownError
from .local import LocalLevel
from .rows import Row, Tagged

ENTRY_TYPE = "cw-entry-"
TAGS_PER_COMMAND = 10_000
LARGE_TAG = Delivery(patience=60)
REFUSED = (ResponseError, NoModuleError)
"""Answers that sending the purge again would not change."""


class Purge(NamedTuple):
    kind: Literal["key", "tag", "prefix"]
    name: bytes
    is_soft: bool = False


@dataclass(eq=False)
class Progress:
    """The primaries that a purge of tags or of a prefix has reached."""

    reached: set[Node] = field(default_factory=set)
    layout: object = None


class Writes:
    def __init__(self, background: Background, servers: Servers, local: LocalLevel | None, options: Options) -> None:
        self.dropped = 0
        self._background, self._servers, self._local, self._options = background, servers, local, options
        self._kept: dict[Purge, Progress] = {}
        self._wide: list[tuple[bytes, Progress]] = []
        """The key prefixes that the kept purges of tags and prefixes may cover."""
        self._is_delivering = False
        self._mutex = threading.Lock()

    async def purge(self, purges: Sequence[Purge]) -> None:
        """They are all of one kind, and all soft or all strict."""
        if not purges:
            return
        progress = Progress()
        try:
            await self._send(purges, progress)
        except REFUSED:
            raise
        except BaseException:
            self._keep(purges, progress)
            raise
        finally:
            self._drop_copies(purges)

    async def put(self, key: bytes, value: Tagged[object], policy: Policy) -> None:
        """Whatever keeps the new value out, the old one must go."""
        purges = [Purge("key", key)]
        try:
            row = Row.of(key, value, policy)
            if row.data is not None:
                await self._servers.ask(
                    key, pack("CACHE.SET", key, *row.options(policy), "SETTLE", self._options.settle_ms)
                )
                return
        except OutOfMemoryError:
            log.warning("Redis has no memory for %s, so the key is purged", shown(key))
        except BaseException as error:
            if isinstance(error, Exception) and not isinstance(error, RedisDownError):
                with suppress(Exception):
                    await self.purge(purges)
            else:
                self._keep(purges, Progress())
            raise
        finally:
            self._drop_copies(purges)
        await self.purge(purges)

    async def discard(self, values: Mapping[bytes, bytes | None]) -> None:
        """Purges each key only if it still has that value, so that many readers cause one load."""
        requests = [(key, pack("CACHE.PURGE", key, "IFEQ", data or b"")) for key, data in values.items()]
        replies = await self._servers.ask_all(requests)
        if self._local:
            self._local.drop(values)
        for reply in replies:
            if isinstance(reply, REFUSED):
                raise reply

    def is_undelivered(self, key: bytes) -> bool:
        """Whether a kept purge may cover the key, so that what Redis has for it must not be used."""
        if not self._kept:
            return False
        with self._mutex:
            if Purge("key", key) in self._kept or Purge("key", key, is_soft=True) in self._kept:
                return True
            node, layout = self._servers.node_for(key), self._servers.layout
            return any(
                key.startswith(prefix) and (node not in progress.reached or progress.layout != layout)
                for prefix, progress in self._wide
            )

    def undelivered(self, keys: list[bytes]) -> list[bytes]:
        return list(filter(self.is_undelivered, keys)) if self._kept else []

    async def deliver_or_drop(self) -> None:
        await self._deliver()
        if kept := list(self._kept):
            self._drop(kept, "the cache was closed")

    async def _send(self, purges: Sequence[Purge], progress: Progress) -> None:
        if purges[0].kind == "key":
            return _raise_worst(await self._purge_keys(purges))
        # A slot that moves can carry a value from a node not yet reached to one that was.
        nodes = await self._servers.primaries()
        while True:
            if progress.layout != self._servers.layout:
                progress.reached, progress.layout = set(), self._servers.layout
            failures: list[Exception] = []
            for node in nodes:
                try:
                    if node not in progress.reached:
                        await self._sweep(node, purges)
                        progress.reached.add(node)
                except (RedisDownError, ResponseError) as error:
                    failures.append(error)
            nodes = await self._servers.primaries()
            if progress.layout == self._servers.layout:
                _raise_worst(failures)
                if progress.reached.issuperset(nodes):
                    return

    async def _purge_keys(self, purges: Sequence[Purge]) -> list[Reply]:
        return await self._servers.ask_all(
            [(purge.name, self._command(purge, "CACHE.PURGE", purge.name)) for purge in purges]
        )

    async def _sweep(self, node: Node, purges: Sequence[Purge]) -> None:
        names = [purge.name for purge in purges]
        if purges[0].kind == "prefix":
            for prefix in names:
                await self._clear(node, prefix)
            return
        for start in range(0, len(names), TAGS_PER_COMMAND):
            tags = names[start : start + TAGS_PER_COMMAND]
            command = self._command(purges[0], "CACHE.PURGETAGS", len(tags), *tags)
            checked(*await node.exchange([command], delivery=LARGE_TAG))

    async def _clear(self, node: Node, prefix: bytes) -> None:
        pattern, cursor = re.sub(rb"[][*?\\]", rb"\\\g<0>", prefix) + b"*", None
        # Without the module, SCAN would just find nothing.
        if isinstance(reply := (await node.exchange([pack("CACHE.INFO", prefix)]))[0], NoModuleError):
            raise reply
        while cursor != b"0":
            scan = pack("SCAN", cursor or 0, "MATCH", pattern, "COUNT", 1000, "TYPE", ENTRY_TYPE)
            cursor, keys = checked(*await node.exchange([scan]))
            _raise_worst(await self._servers.ask_all([(key, pack("CACHE.PURGE", key)) for key in keys]))

    def _command(self, purge: Purge, *words: str | bytes | int) -> Command:
        return pack(*words, *(["SOFT"] if purge.is_soft else []), "SETTLE", self._options.settle_ms)

    def _drop_copies(self, purges: Sequence[Purge]) -> None:
        if self._local and purges[0].kind == "key":
            self._local.drop(purge.name for purge in purges)
        elif self._local:
            self._local.clear()

    def _keep(self, purges: Sequence[Purge], progress: Progress) -> None:
        overflow = []
        with self._mutex:
            for purge in purges:
                if purge in self._kept or len(self._kept) < self._options.max_kept_purges:
                    self._kept[purge] = progress
                else:
                    overflow.append(purge)
            if purges[0].kind != "key":
                self._index()
            must_start, self._is_delivering = not self._is_delivering, True
        if overflow:
            self._drop(overflow, f"{self._options.max_kept_purges} are already kept")
        if must_start:
            self._background.service("delivering purges", self._keep_delivering())

    def _index(self) -> None:
        wide = ((purge, progress) for purge, progress in self._kept.items() if purge.kind != "key")
        self._wide = list({(purge.name if purge.kind == "prefix" else b"", progress) for purge, progress in wide})

    def _drop(self, purges: Sequence[Purge], reason: object) -> None:
        with self._mutex:
            self.dropped += len(purges)
        kind, name, _ = purges[0]
        log.error("dropped %d undelivered purges, first of the %s %s: %s", len(purges), kind, shown(name), reason)

    async def _keep_delivering(self) -> None:
        while True:
            await self._background.pause(RETRY_S)
            await self._deliver()
            with self._mutex:
                if not self._kept:
                    self._is_delivering = False
                    return

    async def _deliver(self) -> None:
        with self._mutex:
            kept = self._kept.copy()
        # A wrong password, say, may be put right.
        with suppress(RedisError):
            await self._deliver_keys({purge: progress for purge, progress in kept.items() if purge.kind == "key"})
            sweeps = defaultdict(list)
            for purge, progress in kept.items():
                if purge.kind != "key":
                    sweeps[progress].append(purge)
            for progress, purges in sweeps.items():
                await self._deliver_sweep(purges, progress)

    async def _deliver_keys(self, kept: dict[Purge, Progress]) -> None:
        purges = [purge for purge in kept if not self._servers.node_for(purge.name).is_down]
        delivered = []
        for purge, reply in zip(purges, await self._purge_keys(purges), strict=True):
            if isinstance(reply, REFUSED):
                self._drop([purge], reply)
            if not isinstance(reply, RedisDownError):
                delivered.append((purge, kept[purge]))
        self._forget(delivered)

    async def _deliver_sweep(self, purges: list[Purge], progress: Progress) -> None:
        try:
            await self._send(purges, progress)
        except REFUSED as error:
            self._drop(purges, error)
        self._forget((purge, progress) for purge in purges)

    def _forget(self, delivered: Iterable[tuple[Purge, Progress]]) -> None:
        with self._mutex:
            for purge, progress in delivered:
                # One that failed again meanwhile has another Progress, and is still owed.
                if self._kept.get(purge) is progress:
                    del self._kept[purge]
            self._index()


def _raise_worst(replies: Sequence[Reply]) -> None:
    """An outage comes before a refusal, since only it has the purge kept."""
    for reply in sorted(replies, key=lambda reply: not isinstance(reply, RedisDownError)):
        checked(reply)
