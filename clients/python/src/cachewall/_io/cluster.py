"""Routes commands in a cluster.

redis-py's own routing resends, cannot route names with two dots, and knows no primary that has no slots.
"""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

from redis.crc import REDIS_CLUSTER_HASH_SLOTS, key_slot
from redis.exceptions import AskError, MovedError

from ..errors import RedisDownError
from .background import Background
from .client import Address, Target
from .gate import Gate
from .node import USUAL, Delivery, Node, Pin
from .resp import Command, Reply, checked, pack
from .runtime import Runtime
from .servers import Request, Servers

MAX_REDIRECTS = 8
# Each node of a round trip takes a few frames of the stack.
NODES_PER_ROUND_TRIP = 32
ASKING, SLOTS, NODES = pack("ASKING"), pack("CLUSTER", "SLOTS"), pack("CLUSTER", "NODES")
UNREACHABLE = {"fail", "handshake", "noaddr"}


class Cluster(Servers):
    is_cluster = True

    def __init__(self, runtime: Runtime, background: Background, target: Target, timeout: float) -> None:
        super().__init__(runtime, background, target, timeout)
        self.shards = 0
        self._owners = [self._only] * REDIS_CLUSTER_HASH_SLOTS
        self._primaries: list[Node] = []
        self._members: list[Address] = []
        self._clock, self._surveyed_at = itertools.count(1), 0
        self._surveying, self._rechecking = Gate(runtime, 1), Gate(runtime, 1)

    def node_for(self, key: bytes) -> Node:
        return self._owners[key_slot(key)]

    async def discover(self) -> None:
        asked_at = next(self._clock)
        await self._surveying.enter()
        try:
            if self._surveyed_at < asked_at:
                started_at = next(self._clock)
                await self._survey()
                self._surveyed_at = started_at
        finally:
            self._surveying.leave()

    async def primaries(self) -> list[Node]:
        await self.discover()
        return self._primaries

    async def ask(
        self, key: bytes, command: Command, delivery: Delivery = USUAL, pins: list[Pin] | None = None
    ) -> Reply:
        if not self.shards:
            await self.discover()
        (reply,) = await self.node_for(key).exchange((command,), key, delivery, pins)
        if isinstance(reply, AskError):
            reply = await self._follow(reply, key, command, delivery, pins)
        return checked(reply)

    async def ask_all(
        self, requests: Sequence[Request], delivery: Delivery = USUAL, pins: list[Pin] | None = None
    ) -> list[Reply]:
        if requests and not self.shards:
            try:
                await self.discover()
            except RedisDownError as error:
                return [error] * len(requests)
        indexes: defaultdict[Node, list[int]] = defaultdict(list)
        for index, (key, _) in enumerate(requests):
            indexes[self.node_for(key)].append(index)
        replies: list[Reply] = [None] * len(requests)
        # All callers take the nodes in one order, or they could wait for each other's connections.
        unsent = sorted(indexes, key=id)

        async def send_next() -> None:
            node = unsent.pop()
            others = len(unsent)

            async def send_others() -> None:
                if len(unsent) == others and others % NODES_PER_ROUND_TRIP:
                    await send_next()

            keys, commands = zip(*(requests[index] for index in indexes[node]), strict=True)
            try:
                answers = await node.exchange(commands, keys[0], delivery, pins, send_others)
            except RedisDownError as error:
                answers = [error] * len(commands)
            for index, answer in zip(indexes[node], answers, strict=True):
                replies[index] = answer

        while unsent:
            await send_next()
        for index, reply in enumerate(replies):
            if isinstance(reply, AskError):
                replies[index] = await self._follow(reply, *requests[index], delivery, pins)
        return replies

    async def _follow(
        self, redirect: AskError, key: bytes, command: Command, delivery: Delivery, pins: list[Pin] | None
    ) -> Reply:
        """A redirected command has not run, so even one that is never resent can go again."""
        for _ in range(MAX_REDIRECTS):
            node = self._node_at(self._address(redirect.host, redirect.port, self.node_for(key)))
            is_final = isinstance(redirect, MovedError)
            if is_final:
                self._owners[redirect.slot_id] = node
                if self._rechecking.try_enter():
                    self._background.service("reading the cluster's layout", self._recheck())
            self.on_change()
            try:
                *_, reply = await node.exchange([command] if is_final else [ASKING, command], key, delivery, pins)
            except RedisDownError as error:
                return error
            if not isinstance(reply, AskError):
                return reply
            redirect = reply
        return RedisDownError(f"the cluster's nodes disagree on who has slot {redirect.slot_id}")

    async def _recheck(self) -> None:
        try:
            await self.discover()
        finally:
            self._rechecking.leave()

    async def _is_needed(self, node: Node) -> bool:
        with suppress(RedisDownError):
            return node in await self.primaries()
        return True

    async def _survey(self) -> None:
        failure = None
        for address in dict.fromkeys([*self._members, *self._target.seeds]):
            node = self._node_at(address)
            try:
                ranges, listing = map(checked, await node.exchange([SLOTS, NODES]))
            except RedisDownError as error:
                failure = error
                continue
            if ranges:
                return await self._adopt(ranges, listing.decode(), node)
        raise RedisDownError("no node of the cluster tells its slots") from failure

    async def _adopt(self, ranges: Reply, listing: str, source: Node) -> None:
        """CLUSTER SLOTS has the addresses that clients should use. Only CLUSTER NODES has empty primaries."""
        spans, replicas, ids = [], [], set()
        for first, last, (host, port, node_id, *_), *others in sorted(ranges, key=lambda span: span[0]):
            spans.append((first, last + 1, self._node_at(self._address((host or b"").decode(), port, source))))
            replicas += [self._address((host or b"").decode(), port, source) for host, port, *_ in others]
            ids.add(node_id.decode())
        primaries = list(dict.fromkeys(node for _, _, node in spans))
        shards = len(primaries)
        uses_names = any(b"ip" in span[2][3] for span in ranges if len(span[2]) > 3)
        for node_id, endpoint, flags, *_ in map(str.split, listing.splitlines()):
            if node_id not in ids and "master" in flags and not UNREACHABLE & set(flags.split(",")):
                host, _, port = endpoint.partition("@")[0].rpartition(":")
                name = [*endpoint.split(","), ""][1]
                primaries.append(self._node_at(self._address(name if uses_names and name else host, int(port), source)))

        # A slot that has no owner goes to any node, whose refusal says so.
        owners = [primaries[0]] * REDIS_CLUSTER_HASH_SLOTS
        for start, end, node in spans:
            owners[start:end] = [node] * (end - start)
        former, layout = self._primaries, (tuple(spans), frozenset(primaries))
        self._owners, self._primaries, self.shards = owners, primaries, shards
        self._members = [node.address for node in primaries if node.address] + replicas
        if layout != self.layout:
            self.layout = layout
            self.on_change()
        for node in set(former) - set(primaries):
            await node.close_idle()

    def _address(self, host: str, port: int, source: Node) -> Address:
        """A node that names no host means the one on which it was reached."""
        assert source.address
        return self._target.remap(host or source.address[0], port)
