"""One node or a cluster, with a proxy before each server. Scenarios look at the servers directly."""

import itertools
import json
import ssl
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import trustme
from redis.crc import key_slot

import servers
from harness.proxy import Command, Proxy, Trap
from servers import HOST, Server, wait_until

# Early refresh is left to chance, so only the scenarios about it turn it on.
WITH_MODULE = (servers.LOAD_MODULE, servers.LONG_BACKOFF, "cachewall.early-refresh no")
# More threads would spin for a small machine's cores, and an fsync would stall the server behind a busy disk.
PRODUCTION = ("io-threads 2", "appendonly yes", "appendfsync no")


@dataclass
class Node:
    server: Server
    proxy: Proxy

    def do(self, *words: object) -> Any:
        return self.server.admin.execute_command(*words)


class Deployment:
    def __init__(
        self,
        binary: str,
        is_cluster: bool,
        config: Sequence[str] = WITH_MODULE,
        slots: Sequence[str] = servers.THIRDS,
        is_proxied: bool = True,
    ) -> None:
        """Starts the servers. They are usable after `wait_until_ready`."""
        self.binary = binary
        self.is_cluster = is_cluster
        self.commands: list[Command] = []
        self._traps: list[Trap] = []
        self._slots = slots if is_cluster else [f"0-{servers.SLOTS - 1}"]
        self._moved: dict[int, Node] = {}
        self._config = config
        self._is_proxied = is_proxied
        self._stack = ExitStack()
        self.nodes = self._start_nodes(self._slots)

    def _start_nodes(self, slots: Sequence[str]) -> list[Node]:
        with ExitStack() as stack:
            ports = [stack.enter_context(servers.reserved_port()) for _ in slots]
            if self.is_cluster:
                announced = ports if self._is_proxied else []
                forming = servers.forming_cluster(
                    *self._config, binary=self.binary, slots=slots, announced=announced
                )
                started = stack.enter_context(forming)
            else:
                started = [stack.enter_context(servers.running(*self._config, binary=self.binary))]
            nodes = []
            for server, port in zip(started, ports, strict=True):
                proxy = Proxy(port, server.port, self.commands, self._traps)
                proxy.start()
                stack.callback(proxy.stop)
                nodes.append(Node(server, proxy))
            self._stack.enter_context(stack.pop_all())
        return nodes

    def add_primary(self) -> Node:
        """It joins the cluster without slots."""
        [new] = self._start_nodes([""])
        new.server.wait_until_ready()
        for node in self.nodes:
            new.do("CLUSTER", "MEET", HOST, node.proxy.port, node.server.admin.config_get()["cluster-port"])
        self.nodes.append(new)
        wait_until(
            lambda: all(
                listed.count("master") == len(self.nodes) for listed in self.everywhere("CLUSTER", "NODES")
            ),
            "the nodes to know the new one",
        )
        self.wait_until_ready()
        return new

    def wait_until_ready(self) -> None:
        if self.is_cluster:
            servers.wait_until_formed([node.server for node in self.nodes])

    def close(self) -> None:
        self._stack.close()

    @property
    def address(self) -> dict[str, Any]:
        """The `redis` field of an adapter's `open`."""
        return {"host": HOST, "port": self.nodes[0].proxy.port} | (
            {"cluster": True} if self.is_cluster else {}
        )

    def require_tls(self, folder: Path) -> str:
        """From now on the proxies speak only TLS. Gives the file of the authority that signed for them."""
        authority = trustme.CA()
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        authority.issue_cert(HOST, "localhost").configure_cert(context)
        for node in self.nodes:
            node.proxy.stop()
            node.proxy.tls = context
            node.proxy.start()
        file = str(folder / "ca.pem")
        authority.cert_pem.write_to_path(file)
        return file

    # Where keys live

    def node_of(self, key: str) -> Node:
        slot = key_slot(key.encode())
        if slot in self._moved:
            return self._moved[slot]
        ends = (int(owned.split("-")[1]) if owned else -1 for owned in self._slots)
        return next(node for node, last in zip(self.nodes, ends, strict=False) if slot <= last)

    def keys_on(self, node: Node, count: int, stem: str = "key") -> list[str]:
        names: Iterator[str] = (f"{stem}:{number}" for number in itertools.count())
        return list(itertools.islice((key for key in names if self.node_of(key) is node), count))

    def keys_beside(self, key: str, count: int) -> list[str]:
        """Other keys of the same node, since groups, breakers and outages are a node's own."""
        return self.keys_on(self.node_of(key), count, f"beside-{key}")

    def begin_move(self, key: str, target: Node) -> None:
        """Moves the keys of this key's slot. Until `end_move` their old node answers ASK."""
        slot, source = key_slot(key.encode()), self.node_of(key)
        target.do("CLUSTER", "SETSLOT", slot, "IMPORTING", source.do("CLUSTER", "MYID"))
        source.do("CLUSTER", "SETSLOT", slot, "MIGRATING", target.do("CLUSTER", "MYID"))
        while keys := source.do("CLUSTER", "GETKEYSINSLOT", slot, 1000):
            source.do("MIGRATE", HOST, target.server.port, "", 0, 20_000, "REPLACE", "KEYS", *keys)

    def end_move(self, key: str, target: Node) -> None:
        slot, owner = key_slot(key.encode()), target.do("CLUSTER", "MYID")
        for node in [target, *(node for node in self.nodes if node is not target)]:
            node.do("CLUSTER", "SETSLOT", slot, "NODE", owner)
        self._moved[slot] = target

    # What the servers hold

    def do(self, command: str, key: str, *words: object) -> Any:
        return self.node_of(key).do(command, key, *words)

    def everywhere(self, *words: object) -> list[Any]:
        return [node.do(*words) for node in self.nodes]

    def store(self, key: str, value: object, *options: object) -> None:
        self.do("CACHE.SET", key, json.dumps(value), *(options or [600_000]))

    def store_stale(self, key: str, value: object) -> None:
        self.store(key, value, 600_000, "STALE", 600_000)
        self.do("CACHE.MARKSTALE", key)

    def take_lease(self, key: str) -> int:
        """Plays another process that loads the key for as long as the scenario likes."""
        return int(self.do("CACHE.GETOREXPIRE", key, "LEASE", 600_000)[2])

    def all_keys(self) -> set[str]:
        return {key for keys in self.everywhere("KEYS", "*") for key in keys}

    def status(self, key: str) -> str:
        return str(self.do("CACHE.GET", key)[0])

    def value(self, key: str) -> Any:
        stored = self.do("CACHE.GET", key)[1]
        return None if stored is None else json.loads(stored)

    def info(self, key: str) -> dict[str, Any]:
        return as_map(self.do("CACHE.INFO", key))

    def holders(self, lock: str) -> list[dict[str, Any]]:
        return [as_map(holder) for holder in as_map(self.do("LOCK.INFO", lock)).get("holders", [])]

    def group(self, field: str, name: str = "default") -> int:
        """A figure of the group's line in INFO, summed over the nodes."""
        lines = (line for node in self.nodes for line in self._section(node).values())
        return sum(line[field] for line in lines if isinstance(line, dict) and line.get("name") == name)

    def counter(self, name: str) -> int:
        return sum(self._section(node)[f"cachewall_{name}"] for node in self.nodes)

    def wait_for_value(self, key: str, value: object) -> None:
        wait_until(lambda: self.value(key) == value, f"{key} to hold {value!r}")

    def wait_for_waiter(self, key: str) -> None:
        wait_until(lambda: self.info(key).get("waiters"), f"a reader to wait for {key}")

    def wait_for_lock_waiter(self, lock: str) -> None:
        wait_until(lambda: as_map(self.do("LOCK.INFO", lock)).get("waiters"), f"a caller to wait for {lock}")

    def _section(self, node: Node) -> Any:
        return node.server.admin.info("cachewall")

    # What the packages send, and the faults that it meets

    def sent(self, *words: str) -> list[Command]:
        return [command for command in list(self.commands) if command.matches(*words)]

    def set_trap(self, trap: Trap) -> Trap:
        self._traps.append(trap)
        return trap

    def hold_reply(self, *words: str) -> Trap:
        """Holds the reply to the next such command, and what follows it on that connection."""
        return self.set_trap(Trap("hold reply", lambda command: command.matches(*words)))

    def lose_reply(self, *words: str) -> Trap:
        """The server runs the next such command, and the connection breaks in place of the reply."""
        return self.set_trap(Trap("lose reply", lambda command: command.matches(*words)))

    def lose_command(self, *words: str, times: float = 1) -> Trap:
        """The connection breaks before the server gets the command."""
        return self.set_trap(Trap("lose command", lambda command: command.matches(*words), times))

    def stop_faults(self) -> None:
        for trap in self._traps:
            trap.release()
        for node in self.nodes:
            node.proxy.thaw()


def as_map(flat: list[Any] | None) -> dict[str, Any]:
    return dict(zip(flat[::2], flat[1::2], strict=True)) if flat else {}


class Clusters:
    """Starts each cluster one scenario ahead, which hides the two seconds that a new primary waits."""

    def __init__(self) -> None:
        self._spares: dict[str, Deployment] = {}

    def take(self, binary: str) -> Deployment:
        taken = self._spares.pop(binary, None) or Deployment(binary, is_cluster=True)
        self._spares[binary] = Deployment(binary, is_cluster=True)
        return taken

    def close(self) -> None:
        for spare in self._spares.values():
            spare.close()
