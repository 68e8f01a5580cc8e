"""Reads, writes and locks follow a slot while it moves, and afterwards."""

import pytest

from harness.app import release, results
from harness.database import row, rows
from harness.proxy import Trap
from servers import wait_until

pytestmark = pytest.mark.only("cluster")


def another_node(redis, key):
    return next(node for node in redis.nodes if node is not redis.node_of(key))


@pytest.mark.parametrize("stage", ["during", "after"])
def test_everything_follows_a_moving_slot(app, redis, db, stage):
    target = another_node(redis, "{s}")
    for key in ["{s}cached", "{s}purged", "{s}tagged"]:
        redis.store(key, "cached", 600_000, "TAGS", 1, key)
    lock = app.lock("{s}lock", ttl_ms=600_000)
    lock.asked()
    assert app.rate("{s}rate", 5).result()["remaining"] == 4
    redis.begin_move("{s}", target)
    if stage == "after":
        redis.end_move("{s}", target)

    page = ["{s}cached", "{s}a", "{s}b", "elsewhere"]
    for _ in range(2):
        assert results([app.get("{s}cached"), app.get("{s}miss")]) == ["cached", row("{s}miss")]
        assert app.get_many(page).result() == ["cached", *rows(page[1:])]
    assert sorted(db.loaded) == sorted(["{s}miss", *page[1:]])
    results([app.purge("{s}purged"), app.purge_tags("{s}tagged"), app.put("{s}put", 1)])
    assert app.rate("{s}rate", 5).result()["remaining"] == 3
    release(lock)

    redis.end_move("{s}", target)
    assert redis.all_keys() == {"{s}miss", "{s}put", "{s}rate", *page}


def test_a_loader_and_waiters_outlast_a_move(app, other, redis, db):
    target = another_node(redis, "{s}")
    db.pause()
    reads = [app.get("{s}k")]
    db.next_query()
    reads.append(other.get("{s}k"))
    holder = app.lock("{s}lock")
    holder.asked()
    waiter = other.lock("{s}lock", wait_ms=20_000)
    redis.wait_for_waiter("{s}k")
    redis.wait_for_lock_waiter("{s}lock")
    redis.begin_move("{s}", target)
    redis.end_move("{s}", target)
    redis.wait_for_lock_waiter("{s}lock")
    db.resume()
    assert results(reads) == [row("{s}k")] * 2
    release(holder)
    release(waiter)


def test_clear_finds_a_key_that_moved_to_a_node_that_it_had_scanned(app, redis):
    scanned = set()

    def is_on_the_last_node(command):
        if command.matches("SCAN"):
            scanned.add(command.link.proxy)
        return len(scanned) == len(redis.nodes)

    last_scan = redis.set_trap(Trap("hold command", is_on_the_last_node))
    clearing = app.clear("shop:")
    source = next(node for node in redis.nodes if node.proxy is last_scan.sprung().link.proxy)
    wait_until(lambda: all(scan.reply or scan.trap for scan in redis.sent("SCAN")), "the other scans")
    [key] = redis.keys_on(source, 1, "shop")
    target = another_node(redis, key)
    redis.store(key, "old")
    redis.begin_move(key, target)
    redis.end_move(key, target)
    last_scan.release()
    clearing.result()
    assert redis.all_keys() == set()
