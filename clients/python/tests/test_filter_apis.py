"""redis-py's own bf() and cf() work unchanged, in both protocols."""

import pytest
import redis

from servers import HOST


@pytest.fixture(params=[2, 3])
def client(server, request):
    with redis.Redis(host=HOST, port=server.port, protocol=request.param) as connected:
        yield connected


def field(info, name, label):
    """Depending on the protocol, redis-py gives an object or the server's own map."""
    return info[label.encode()] if isinstance(info, dict) else getattr(info, name)


def copy_in_chunks(api, source, target):
    iterator, chunk = api.scandump(source, 0)
    while iterator:
        api.loadchunk(target, iterator, chunk)
        iterator, chunk = api.scandump(source, iterator)


def test_bloom(client):
    bf = client.bf()
    assert bf.create("ids", 1e-9, 1000, expansion=4)
    assert [bf.add("ids", "a"), bf.add("ids", "a")] == [1, 0]
    assert bf.madd("ids", "a", "b") == [0, 1]
    assert bf.insert("ids", ["b", "c"], noCreate=True) == [0, 1]
    assert [bf.exists("ids", "c"), bf.exists("ids", "d")] == [1, 0]
    assert bf.card("ids") == 3
    info = bf.info("ids")
    assert field(info, "capacity", "Capacity") == 1000
    assert field(info, "expansionRate", "Expansion rate") == 4
    copy_in_chunks(bf, "ids", "copy")
    assert bf.mexists("copy", "a", "c", "d") == [1, 1, 0]


def test_bloom_of_fixed_size(client):
    bf = client.bf()
    assert bf.insert("ids", ["a", "b"], capacity=2, error=1e-9, noScale=True) == [1, 1]
    assert field(bf.info("ids"), "expansionRate", "Expansion rate") is None
    with pytest.raises(redis.ResponseError, match="filter is full"):
        bf.add("ids", "c")


def test_cuckoo(client):
    cf = client.cf()
    assert cf.create("ids", 1000, expansion=2, bucket_size=3, max_iterations=50)
    assert [cf.add("ids", "a"), cf.addnx("ids", "a")] == [1, 0]
    assert cf.insert("ids", ["a", "b"], nocreate=True) == [1, 1]
    assert cf.insertnx("ids", ["b", "c"], capacity=10) == [0, 1]
    assert cf.count("ids", "a") == 2
    assert [cf.delete("ids", "b"), cf.exists("ids", "b")] == [1, 0]
    info = cf.info("ids")
    assert field(info, "bucketSize", "Bucket size") == 3
    assert field(info, "deletedNum", "Number of items deleted") == 1
    copy_in_chunks(cf, "ids", "copy")
    assert cf.mexists("copy", "a", "b", "c") == [1, 0, 1]
