from collections.abc import AsyncIterator, Iterator

import pytest
from redis.asyncio import Redis, RedisCluster

from cachewall import Cache, Client
from servers import HOST, LOAD_MODULE, LONG_BACKOFF, Server, cluster, running
from support import PATIENCE_S


@pytest.fixture
def server() -> Iterator[Server]:
    with running(LOAD_MODULE, LONG_BACKOFF) as started:
        yield started


@pytest.fixture(scope="session")
def shards() -> Iterator[list[Server]]:
    """Shared among the tests, because a cluster takes seconds to form."""
    with cluster(LOAD_MODULE, LONG_BACKOFF) as started:
        yield started


@pytest.fixture(params=["single", "cluster"])
def nodes(request: pytest.FixtureRequest) -> list[Server]:
    if request.param == "single":
        return [request.getfixturevalue("server")]
    shared: list[Server] = request.getfixturevalue("shards")
    for shard in shared:
        shard.admin.flushall()
    return shared


@pytest.fixture
async def redis(nodes: list[Server]) -> AsyncIterator[Client]:
    kind = Redis if len(nodes) == 1 else RedisCluster
    async with kind(host=HOST, port=nodes[0].port) as client:
        yield client


@pytest.fixture
async def cache(redis: Client, request: pytest.FixtureRequest) -> AsyncIterator[Cache]:
    made = Cache(redis, request.node.name, fresh_ms=600_000, stale_ms=600_000, wait_ms=PATIENCE_S * 1000)
    yield made
    await made.drain()
