import pytest
from redis import Redis as SyncRedis
from redis.asyncio import Redis, RedisCluster

from cachewall import Cache, SyncCache
from servers import HOST, LOAD_MODULE, cluster, running
from support import PATIENT


@pytest.fixture
def server():
    with running(LOAD_MODULE) as started:
        yield started


@pytest.fixture
def url(server):
    return f"redis://{HOST}:{server.port}"


@pytest.fixture
def nodes(request):
    """One server, or a cluster for a test that is marked `everywhere`."""
    if getattr(request, "param", "single") == "single":
        yield [request.getfixturevalue("server")]
    else:
        with cluster(LOAD_MODULE) as shards:
            yield shards


@pytest.fixture
async def redis(nodes):
    async with (Redis if len(nodes) == 1 else RedisCluster)(host=HOST, port=nodes[0].port) as client:
        yield client


@pytest.fixture
async def cache(redis):
    async with Cache(redis, **PATIENT) as made:
        yield made


@pytest.fixture
def sync_cache(url):
    with SyncRedis.from_url(url) as client, SyncCache(client, **PATIENT) as made:
        yield made
