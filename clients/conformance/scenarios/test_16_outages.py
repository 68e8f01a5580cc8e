"""Rule 16. While Redis is down or frozen, reads go to the database under a small cap and pay no time-out.

The cache is used again when it is back.
"""

import math
import time

import pytest

from harness.app import release, results
from harness.database import row, rows
from harness.replicated import Replicated
from servers import HOST, reserved_port, wait_until


def wait_until_cached(app, key, value):
    """The database holds something else."""
    __tracebackhide__ = True
    wait_until(lambda: app.get(key).result() == value, "the cache to be used again")


@pytest.mark.parametrize("fault", ["down", "frozen"])
def test_reads_go_to_the_database_under_a_cap_of_four(open_impatient, redis, db, fault):
    app = open_impatient()
    node = redis.node_of("k")
    keys = redis.keys_beside("k", 60)
    elsewhere = [redis.keys_on(each, 1)[0] for each in redis.nodes if each is not node]
    for key in ["k", *elsewhere]:
        redis.store(key, "cached")
    (node.proxy.stop if fault == "down" else node.proxy.freeze)()

    began = time.monotonic()
    for key in keys[:40]:
        assert app.get(key).result() == row(key)
    assert time.monotonic() - began < 20, "each read paid the time-out of a second"
    for key in elsewhere:
        wait_until_cached(app, key, "cached")
    assert app.get_many(keys[:5]).result() == rows(keys[:5])
    assert [app.lock("k").error(), app.rate("k", 1).error()] == ["redis"] * 2

    db.pause()
    reads = [app.get(key) for key in keys[40:]]
    first, *_ = db.wait_for_running(4)
    # A nested read needs no place, and by its end the others have had time to pass the cap.
    nested = first.question.run("get", key="k")
    wait_until(lambda: ["k"] in [query.keys for query in db.running], "the nested query")
    assert len(db.running) == 5
    db.resume()
    assert results([*reads, nested]) == rows([*keys[40:], "k"])

    (node.proxy.start if fault == "down" else node.proxy.thaw)()
    wait_until_cached(app, "k", "cached")


def test_readers_of_a_key_share_only_queries_that_began_after_them(open_impatient, redis, db):
    app = open_impatient(outage_loads=10)
    [bystander] = redis.keys_beside("k", 1)
    redis.node_of("k").proxy.stop()
    db.pause()
    earlier = app.get("k")
    slow = db.next_query()
    db.rows["k"] = "new"
    later = [app.get("k") for _ in range(20)]
    app.get(bystander)
    assert db.next_query().keys == [bystander]
    db.resume()
    assert slow.keys == ["k"]
    assert results([earlier, *later]) == [row("k"), *["new"] * 20]
    assert db.loaded.count("k") < 10


def test_a_load_that_outlives_its_server_gives_its_row(open_impatient, redis, db):
    app = open_impatient()
    db.pause()
    reads = [app.get("k")]
    db.next_query()
    reads.append(app.get_many(["k"]))
    redis.node_of("k").proxy.stop()
    db.resume()
    assert results(reads) == [row("k"), [row("k")]]


def test_with_full_memory_hits_are_served_and_misses_are_capped(open_app, redis, db):
    app = open_app(outage_loads=2)
    keys = redis.keys_beside("k", 8)
    redis.store("k", "cached")
    lock = app.lock("l")
    lock.asked()
    redis.everywhere("CONFIG", "SET", "maxmemory", 1)
    db.pause()
    reads = [app.get(key) for key in keys]
    db.wait_for_running(2)
    assert app.get("k").result() == "cached"
    assert app.lock("another").error() == "redis"
    release(lock)
    db.resume()
    assert results(reads) == rows(keys)
    assert db.peak == 2
    assert app.get_many(["k", *keys]).result() == ["cached", *rows(keys)]

    redis.everywhere("CONFIG", "SET", "maxmemory", 0)
    wait_until(lambda: app.get(keys[0]).result() and redis.value(keys[0]), "rows to be stored again")


@pytest.mark.only("single")
def test_a_primary_that_has_become_a_replica_counts_as_down(app, redis):
    redis.store("k", "cached")
    redis.store("purged", "old")
    with reserved_port() as nobody:
        redis.everywhere("REPLICAOF", HOST, nobody)
        assert app.get("miss").result() == row("miss")
        assert app.purge("purged").error() == "redis"
        assert app.get("purged").result() == row("purged")
        redis.everywhere("REPLICAOF", "NO", "ONE")
    wait_until_cached(app, "k", "cached")
    assert app.get("purged").result() == row("purged")


def test_a_failover_keeps_locks_and_undelivered_purges(deploy, open_app):
    """On one node this is Sentinel. In a cluster the node that dies is the one that the client was given."""
    redis = deploy(Replicated)
    app = open_app(timeout_ms=3000)
    cached, purged, tagged, name = redis.keys_on(redis.nodes[0], 4)
    for key in [cached, purged, tagged]:
        redis.store(key, "cached", 600_000, "TAGS", 1, key)
    wait_until_cached(app, cached, "cached")
    lock = app.lock(name, ttl_ms=120_000)
    lock.asked()

    redis.kill_primary()
    assert app.purge(purged).error() == "redis"
    assert app.get(cached).result() == row(cached)
    redis.promote_replica()

    wait_until_cached(app, cached, "cached")
    assert app.get(purged).result() == row(purged)
    wait_until(lambda: redis.value(purged) != "cached", "the purge to arrive")
    app.purge_tags(tagged).result()
    assert redis.status(tagged) == "miss"
    release(lock)
    assert redis.holders(name) == []


def test_a_lease_that_arrives_as_its_node_goes_down_is_not_kept_alive(open_impatient, other, redis):
    app = open_impatient()
    [bystander] = redis.keys_beside("k", 1)
    lease = redis.do("CACHE.GETOREXPIRE", "k", "LEASE", 600_000)[2]
    late = redis.hold_reply("k", "MAXWAIT")
    read = app.get("k")
    wait_until(lambda: late.caught or read.has_ended, "the reader to wait")
    redis.do("CACHE.FAIL", "k", lease, "BACKOFF", 0)
    # The shared connection times out, and the node stays down for as long as its probes are lost.
    redis.lose_command("CACHE.FAIL", times=math.inf)
    redis.hold_reply(bystander)
    app.get(bystander).result()
    late.release()
    assert read.result() == row("k")
    redis.stop_faults()
    # Under the 30 s for which a forgotten lease is kept alive.
    assert other.get("k").result(seconds=15) == row("k")
