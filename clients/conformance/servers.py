"""Throwaway servers on loopback, from CACHEWALL_SERVER and CACHEWALL_MODULE.

`python servers.py COMMAND...` runs the command beside a single server and a three-shard cluster,
whose ports it finds in SINGLE_PORT and CLUSTER_PORT.
"""

import os
import random
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from redis import Redis

HOST = "127.0.0.1"
BINARY = os.environ.get("CACHEWALL_SERVER", "redis-server")
RELEASE_BUILD = Path(__file__).parents[2] / "target/release/libcachewall.so"
MODULE = Path(os.environ.get("CACHEWALL_MODULE", RELEASE_BUILD)).resolve()
LOAD_MODULE = f'loadmodule "{MODULE}"'
# A loaded machine may take longer than the default second from one step of a test to the next.
LONG_BACKOFF = "cachewall.backoff-ms 60000"
SLOTS = 16384


class StartError(Exception):
    """The server exited while starting. The message is its log."""


def wait_until(is_true: Callable[[], object]) -> None:
    deadline = time.monotonic() + 30
    while not is_true():
        if time.monotonic() > deadline:
            raise TimeoutError("the server did not get there in 30 s")
        time.sleep(0.01)


def free_port() -> int:
    """From below the ephemeral range, so that no outgoing connection takes it during a restart."""
    while True:
        port = random.randrange(10_000, 32_000)
        with socket.socket() as probe:
            try:
                probe.bind((HOST, port))
            except OSError:
                continue
            return port


class Server:
    def __init__(self, folder: Path, *config: str) -> None:
        self.port = free_port()
        self.config = folder / "server.conf"
        self.log = folder / "server.log"
        self.config.write_text("\n".join([f"port {self.port}", f"bind {HOST}", 'save ""', *config, ""]))
        self.admin = Redis(host=HOST, port=self.port, decode_responses=True)

    def start(self) -> None:
        with self.log.open("w") as log:
            self._process = subprocess.Popen(
                [BINARY, self.config, "--dir", self.config.parent], stdout=log, stderr=log
            )
        wait_until(lambda: self._has_exited() or "Ready to accept connections" in self.log.read_text())
        if self._has_exited():
            raise StartError(self.log.read_text())

    def kill(self) -> None:
        self.admin.connection_pool.disconnect()
        self._process.kill()
        self._process.wait()

    def _has_exited(self) -> bool:
        return self._process.poll() is not None


@contextmanager
def running(*config: str) -> Iterator[Server]:
    with tempfile.TemporaryDirectory() as folder:
        server = Server(Path(folder), *config)
        server.start()
        try:
            yield server
        finally:
            server.kill()
        log = server.log.read_text()
        if "BUG REPORT" in log or "bug in cachewall" in log:
            raise RuntimeError(log)


@contextmanager
def cluster(*config: str) -> Iterator[list[Server]]:
    with ExitStack() as stack:
        nodes: list[Server] = []
        for shard in range(3):
            bus_port = free_port()
            node = stack.enter_context(running(*config, "cluster-enabled yes", f"cluster-port {bus_port}"))
            first, last = SLOTS * shard // 3, SLOTS * (shard + 1) // 3 - 1
            node.admin.execute_command("CLUSTER", "ADDSLOTSRANGE", first, last)
            for earlier in nodes:
                earlier.admin.execute_command("CLUSTER", "MEET", HOST, node.port, bus_port)
            nodes.append(node)
        wait_until(lambda: all(node.admin.cluster("INFO")["cluster_state"] == "ok" for node in nodes))
        yield nodes


if __name__ == "__main__":
    with running(LOAD_MODULE, LONG_BACKOFF) as single, cluster(LOAD_MODULE, LONG_BACKOFF) as shards:
        ports = {"SINGLE_PORT": str(single.port), "CLUSTER_PORT": str(shards[0].port)}
        status = subprocess.call(sys.argv[1:], env=os.environ | ports)
    sys.exit(status)
