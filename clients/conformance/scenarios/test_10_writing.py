"""Rule 10. Purges and puts have a settle time, values and absent marks have tags, and `clear` scans.

In a cluster `purge_tags` and `clear` reach every primary, also one without slots.
"""

import pytest

from harness.app import results
from harness.database import row
from servers import wait_until

KEYS = [f"shop:{number}" for number in range(12)]


def test_writes_have_a_settle_time_of_a_second(app, redis):
    results([app.purge("a"), app.put("b", 1), app.purge_tags("t")])
    for name in ["CACHE.PURGE", "CACHE.SET", "CACHE.PURGETAGS"]:
        writes = [command for word in ["a", "b", "t"] for command in redis.sent(name, word)]
        assert {command.after("SETTLE") for command in writes} == {"1000"}


@pytest.mark.parametrize("op", ["purge", "purge_tags"])
def test_a_row_from_a_lagging_replica_is_gone_after_the_settle_time(open_app, redis, db, op):
    app = open_app(settle_ms=20_000, fresh_ms=600_000)
    db.tags["k"] = ["t"]
    (app.purge("k") if op == "purge" else app.purge_tags("t")).result()
    app.get("k").result()
    redis.wait_for_value("k", row("k"))
    assert 0 < redis.do("PTTL", "k") <= 20_000


def test_a_put_is_served_and_outlives_a_load_from_before_it(app, other, db):
    db.pause()
    earlier = other.get("k")
    slow = db.next_query()
    app.put("k", {"price": 2}).result()
    slow.finish()
    earlier.result()
    assert results([app.get("k"), other.get("k")]) == [{"price": 2}] * 2
    assert db.loaded == ["k"]


def test_a_tag_purges_loaded_paged_put_and_absent_keys(app, other, redis, db):
    db.tags = {key: ["t", f"own:{key}"] for key in [*KEYS, "none", "paged-none"]} | {"kept": ["u"]}
    db.rows = {"none": None, "paged-none": None}
    results(app.get(key) for key in [*KEYS[:4], "none", "kept"])
    app.get_many([*KEYS[4:8], "paged-none"]).result()
    results(app.put(key, 1, tags=["t"]) for key in KEYS[8:])
    wait_until(lambda: all(redis.status(key) != "miss" for key in db.tags), "the fills")
    other.purge_tags("unused", "t").result()
    assert [key for key in db.tags if redis.status(key) != "miss"] == ["kept"]


def test_soft_purges_leave_a_stale_value(open_app, redis):
    app = open_app(stale_ms=600_000, settle_ms=0)
    results([app.put("a", 1), app.put("b", 1, tags=["t"]), app.put("c", 1)])
    results([app.purge("a", soft=True), app.purge_tags("t", soft=True), app.purge("c")])
    assert [redis.status(key) for key in "abc"] == ["stale", "stale", "miss"]


def test_clear_removes_only_the_entries_under_its_prefix(app, redis):
    for node in redis.nodes:
        with node.server.admin.pipeline(transaction=False) as pipeline:
            # More than one step of a scan.
            for key in redis.keys_on(node, 1500, "shop"):
                pipeline.execute_command("CACHE.SET", key, 1, 600_000)
            pipeline.execute()
    for key in ["shopping", "other:shop:1"]:
        redis.store(key, 1)
    redis.do("HSET", "shop:hash", "field", 1)
    redis.do("SET", "shop:session", "a plain string")
    redis.do("LOCK.ACQUIRE", "shop:lock", "token", 600_000)
    redis.do("CW.BF.RESERVE", "shop:filter", 0.01, 100)
    app.clear("shop:").result()
    left = redis.all_keys()
    assert left == {"shopping", "other:shop:1", "shop:hash", "shop:session", "shop:lock", "shop:filter"}
    assert not [command for command in redis.commands if command.words[0].upper() == "KEYS"]


def test_clear_takes_its_prefix_literally(app, redis):
    for key in ["a*[b]?\\:1", "axb!:1", "a-b?\\:1"]:
        redis.store(key, 1)
    app.clear("a*[b]?\\").result()
    assert redis.all_keys() == {"axb!:1", "a-b?\\:1"}


def test_clear_voids_a_running_load(app, redis, db):
    db.pause()
    earlier = app.get("shop:1")
    slow = db.next_query()
    db.answer_new_queries()
    db.rows["shop:1"] = "new"
    app.clear("shop:").result()
    slow.finish()
    earlier.result()
    assert app.get("shop:1").result() == "new"


def test_a_slow_tag_purge_holds_up_no_read(app, redis):
    for key in KEYS:
        redis.store(key, 1)
    slow = redis.hold_reply("CACHE.PURGETAGS", "t")
    purge = app.purge_tags("t")
    slow.sprung()
    assert [app.get(key).result(seconds=10) for key in KEYS] == [1] * len(KEYS)
    assert not purge.has_ended
    slow.release()
    purge.result()


@pytest.mark.only("cluster")
def test_a_new_primary_without_slots_is_purged_too(open_app, redis):
    # One for each call, since a call may teach its instance the topology.
    tagger, clearer = open_app(), open_app()
    results([tagger.purge_tags("t"), clearer.clear("shop:")])
    new = redis.add_primary()
    keys = ["tagged{s}", "shop:{s}"]
    for key in keys:
        redis.store(key, "old", 600_000, "TAGS", 1, key)
    redis.begin_move("{s}", new)
    results([tagger.purge_tags("tagged{s}"), clearer.clear("shop:")])
    assert redis.all_keys() == set()


def test_as_many_tags_as_allowed_and_one_more(app, redis, db):
    tags = [f"t:{number}" for number in range(1025)]
    db.tags = {"most": tags[1:], "too many": tags}
    assert app.get("most").result() == row("most")
    redis.wait_for_value("most", row("most"))
    assert app.put("put", 1, tags=tags).error()
    # A row must not be stored without its tags, and its lease must not be left running.
    app.get("too many").outcome()
    wait_until(lambda: redis.group("running") == 0, "the lease to end", seconds=15)
    app.purge_tags(*tags[1:]).result()
    assert [redis.status(key) for key in ["most", "put", "too many"]] == ["miss"] * 3
