"""A throwaway server on loopback, from CACHEWALL_SERVER and CACHEWALL_MODULE."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

HOST = "127.0.0.1"


@contextmanager
def running_server() -> Iterator[int]:
    """Gives its port."""
    with socket.create_server((HOST, 0)) as probe:
        port: int = probe.getsockname()[1]
    module = Path(os.environ["CACHEWALL_MODULE"]).resolve()
    with tempfile.TemporaryDirectory() as folder, (log := Path(folder) / "log").open("w") as output:
        options = ["--bind", HOST, "--port", str(port), "--dir", folder, "--save", "", "--loadmodule", str(module)]
        with subprocess.Popen([os.environ["CACHEWALL_SERVER"], *options], stdout=output, stderr=output) as server:
            try:
                while "Ready to accept connections" not in log.read_text():
                    if server.poll() is not None:
                        sys.exit(f"The server did not start:\n{log.read_text()}")
                    time.sleep(0.01)
                yield port
            finally:
                server.kill()
