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
from collections.abc import Callable, Iterator, Sequence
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
THIRDS = [f"{SLOTS * shard // 3}-{SLOTS * (shard + 1) // 3 - 1}" for shard in range(3)]
PATIENCE = 25


class StartError(Exception):
    """The server exited while starting. The message is its log."""


def wait_until[T](look: Callable[[], T | None], what: str = "the condition", seconds: float = PATIENCE) -> T:
    """Gives the first true result of `look`."""
    __tracebackhide__ = True
    deadline = time.monotonic() + seconds
    pause = 0.002
    while not (found := look()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {what}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.05)
    return found


@contextmanager
def reserved_port() -> Iterator[int]:
    """A TCP port that stays free while its server restarts.

    It is below the range of outgoing connections, and its UDP twin is held to keep parallel runs off it.
    """
    while True:
        port = random.randrange(10_000, 32_000)
        with socket.socket(type=socket.SOCK_DGRAM) as claim:
            try:
                claim.bind((HOST, port))
                with socket.socket() as probe:
                    probe.bind((HOST, port))
            except OSError:
                continue
            yield port
            return


class Server:
    def __init__(self, folder: Path, port: int, config: Sequence[str], command: Sequence[str]) -> None:
        self.port = port
        self.config = folder / "server.conf"
        self.log = folder / "server.log"
        self.config.write_text("\n".join([f"port {port}", f"bind {HOST}", *config, ""]))
        self.admin = Redis(host=HOST, port=port, decode_responses=True, protocol=2, socket_timeout=PATIENCE)
        self._command = [command[0], str(self.config), *command[1:]]
        self._process: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        self.spawn()
        self.wait_until_ready()

    def spawn(self) -> None:
        with self.log.open("w") as log:
            self._process = subprocess.Popen(self._command, cwd=self.config.parent, stdout=log, stderr=log)

    def wait_until_ready(self) -> None:
        signs = ("Ready to accept connections", "Sentinel ID is")
        wait_until(
            lambda: self._has_exited() or any(sign in self.log.read_text() for sign in signs), "a server"
        )
        if self._has_exited():
            raise StartError(self.log.read_text())

    def kill(self) -> None:
        self.admin.connection_pool.disconnect()
        if self._process:
            self._process.kill()
            self._process.wait()

    def _has_exited(self) -> bool:
        return self._process is None or self._process.poll() is not None


@contextmanager
def prepared(config: Sequence[str], command: Sequence[str]) -> Iterator[Server]:
    """A server that is not started yet. If it crashes, leaving the block raises its log."""
    with tempfile.TemporaryDirectory() as folder, reserved_port() as port:
        server = Server(Path(folder), port, config, command)
        try:
            yield server
        finally:
            server.kill()
        log = server.log.read_text() if server.log.exists() else ""
        if "BUG REPORT" in log or "bug in cachewall" in log:
            raise RuntimeError(log)


@contextmanager
def running(*config: str, binary: str = BINARY) -> Iterator[Server]:
    with prepared(['save ""', *config], [binary]) as server:
        server.start()
        yield server


@contextmanager
def forming_cluster(
    *config: str, binary: str = BINARY, slots: Sequence[str] = THIRDS, announced: Sequence[int] = ()
) -> Iterator[list[Server]]:
    """Primaries that know each other from their first moment, and send clients to the `announced` ports."""
    with ExitStack() as stack:
        nodes, lines = [], []
        for shard, owned in enumerate(slots):
            bus_port = stack.enter_context(reserved_port())
            own = [
                'save ""',
                "cluster-enabled yes",
                f"cluster-port {bus_port}",
                f"cluster-announce-ip {HOST}",
            ]
            if announced:
                own += [f"cluster-announce-port {announced[shard]}", f"cluster-announce-bus-port {bus_port}"]
            node = stack.enter_context(prepared([*own, *config], [binary]))
            address = f"{HOST}:{announced[shard] if announced else node.port}@{bus_port}"
            lines.append(
                f"{os.urandom(20).hex()} {address} master - 0 0 {shard + 1} connected {owned}".strip()
            )
            nodes.append(node)
        for node, own_line in zip(nodes, lines, strict=True):
            known = [line.replace("master", "myself,master") if line == own_line else line for line in lines]
            known.append(f"vars currentEpoch {len(nodes)} lastVoteEpoch 0\n")
            node.config.with_name("nodes.conf").write_text("\n".join(known))
            node.spawn()
        yield nodes


def wait_until_formed(nodes: Sequence[Server]) -> None:
    """A primary refuses commands for its first two seconds."""
    for node in nodes:
        node.wait_until_ready()
    wait_until(
        lambda: all("cluster_state:ok" in node.admin.execute_command("CLUSTER", "INFO") for node in nodes),
        "the cluster to form",
    )


@contextmanager
def cluster(*config: str) -> Iterator[list[Server]]:
    with forming_cluster(*config) as nodes:
        wait_until_formed(nodes)
        yield nodes


if __name__ == "__main__":
    with running(LOAD_MODULE, LONG_BACKOFF) as single, cluster(LOAD_MODULE, LONG_BACKOFF) as shards:
        ports = {"SINGLE_PORT": str(single.port), "CLUSTER_PORT": str(shards[0].port)}
        status = subprocess.call(sys.argv[1:], env=os.environ | ports)
    sys.exit(status)
