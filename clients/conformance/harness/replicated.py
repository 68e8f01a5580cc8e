"""Servers whose first primary has a replica: under a sentinel, or in a cluster."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from redis import ResponseError

import servers
from harness.deployment import WITH_MODULE, Deployment, Node
from servers import HOST, wait_until

PRIMARY_NAME = "main"


class Replicated(Deployment):
    """Clients go round the proxies, which cannot pass on a replication stream."""

    def __init__(self, binary: str, is_cluster: bool, config: Sequence[str] = WITH_MODULE) -> None:
        config = [*config, "repl-diskless-sync-delay 0", "cluster-replica-validity-factor 0"]
        super().__init__(binary, is_cluster, config, [*servers.THIRDS, ""], is_proxied=False)
        if is_cluster:
            self._replica = self.nodes.pop().server
            self._slots = servers.THIRDS
        else:
            self._replica = self._stack.enter_context(servers.running(*config, binary=binary))

    def wait_until_ready(self) -> None:
        primary, replica = self.nodes[0], self._replica
        if self.is_cluster:
            servers.wait_until_formed([*(node.server for node in self.nodes), replica])
            replica.admin.execute_command("CLUSTER", "REPLICATE", primary.do("CLUSTER", "MYID"))
        else:
            replica.admin.execute_command("REPLICAOF", HOST, primary.server.port)
        wait_until(lambda: replica.admin.info("replication").get("master_link_status") == "up", "the replica")
        if not self.is_cluster:
            # Started last, since it looks for replicas at once and then only each ten seconds.
            monitor = f"sentinel monitor {PRIMARY_NAME} {HOST} {primary.server.port} 1"
            self._sentinel = self._stack.enter_context(
                servers.prepared([monitor], [self.binary, "--sentinel"])
            )
            self._sentinel.start()

    @property
    def address(self) -> dict[str, Any]:
        if self.is_cluster:
            return {"host": HOST, "port": self.nodes[0].server.port, "cluster": True}
        return {"host": HOST, "port": self._sentinel.port, "sentinel": PRIMARY_NAME}

    def kill_primary(self) -> None:
        """Its replica has all its writes."""
        primary = self.nodes[0].server
        offset = primary.admin.info("replication")["master_repl_offset"]
        wait_until(
            lambda: self._replica.admin.info("replication")["master_repl_offset"] >= offset,
            "the replica's copy",
        )
        primary.kill()

    def promote_replica(self) -> None:
        self.nodes[0] = Node(self._replica, self.nodes[0].proxy)
        if self.is_cluster:
            self._hold_election()
        else:
            wait_until(self._start_failover, "the sentinel to begin a failover")
            ask = ("SENTINEL", "GET-MASTER-ADDR-BY-NAME", PRIMARY_NAME)
            wait_until(
                lambda: int(self._sentinel.admin.execute_command(*ask)[1]) == self._replica.port,
                "the failover",
            )

    def _start_failover(self) -> bool:
        with suppress(ResponseError):  # It has yet to hear from the replica.
            return bool(self._sentinel.admin.execute_command("SENTINEL", "FAILOVER", PRIMARY_NAME))
        return False

    def _hold_election(self) -> None:
        """The time-out is short only for this, or a busy machine would have elections of its own."""
        self.everywhere("CONFIG", "SET", "cluster-node-timeout", 1000)
        wait_until(lambda: self._replica.admin.info("replication")["role"] == "master", "the election")
        self.everywhere("CONFIG", "SET", "cluster-node-timeout", 15_000)
        super().wait_until_ready()
