"""Times each waiting caller from the sending of a key's fill until the suite has read the caller's result."""

import statistics
import sys
import time
from contextlib import closing

import servers
from harness import adapter as adapters
from harness.app import App, results, shut_down
from harness.database import Database
from harness.deployment import Deployment

CALLERS = 10
WARM_UP_FILLS = 50
FILLS = 100


def time_fill(app: App, redis: Deployment, key: str) -> list[float]:
    lease = redis.take_lease(key)
    waits = redis.counter("waits")
    reads = [app.get(key) for _ in range(CALLERS)]
    servers.wait_until(lambda: redis.counter("waits") >= waits + CALLERS, "each caller to be told to wait")
    redis.wait_for_waiter(key)
    filled_at = time.monotonic()
    redis.do("CACHE.FILL", key, lease, "1", 60_000)
    if results(reads) != [1] * CALLERS:
        raise RuntimeError(f"a caller did not get the value: {reads}")
    return [(read.ended_at - filled_at) * 1000 for read in reads]


def measure(name: str) -> list[float]:
    adapter = adapters.Adapter(name)
    try:
        with closing(Deployment(servers.BINARY, is_cluster=False)) as redis:
            app = App(adapter, Database())
            # The proxy would add its own delay.
            app.call("open", redis=redis.address | {"port": redis.nodes[0].server.port}, options={}).result()
            fills = [time_fill(app, redis, f"k:{number}") for number in range(WARM_UP_FILLS + FILLS)]
            shut_down(adapter, [app])
    finally:
        adapter.kill()
    return [delay for fill in fills[WARM_UP_FILLS:] for delay in fill]


def main() -> None:
    names = sys.argv[1:] or adapters.NAMES
    if unknown := [name for name in names if name not in adapters.NAMES]:
        sys.exit(f"no adapter is named {unknown[0]!r}; there are {', '.join(adapters.NAMES)}")
    adapters.build(names)
    print(f"ms from a fill to its {CALLERS} waiting callers, over {FILLS} fills")
    print(f"{'adapter':<18}{'median':>8}{'p90':>8}")
    for name in names:
        delays = measure(name)
        print(f"{name:<18}{statistics.median(delays):>8.2f}{statistics.quantiles(delays, n=10)[-1]:>8.2f}")


if __name__ == "__main__":
    main()
