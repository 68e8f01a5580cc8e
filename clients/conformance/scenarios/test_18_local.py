"""Rule 18. The in-process level is bounded, and dropped by tracking messages or when their connection breaks.

It keeps early refresh working, and rule 9 holds at once for the process's own purges.
That it is off by default is in rule 1: each hit is a command.
"""

import pytest

from harness.database import row
from harness.table import Table
from servers import wait_until

pytestmark = pytest.mark.needs("local")
HOUR_MS = 3_600_000


@pytest.fixture
def local(redis, open_app):
    return open_app(local_keys=10, fresh_ms=HOUR_MS, settle_ms=0)


def is_local(app, redis, key, **fields):
    before = len(redis.sent(key))
    app.get(key, **fields).result()
    return len(redis.sent(key)) == before


def keep_copy(app, redis, key):
    __tracebackhide__ = True
    redis.store(key, "old", HOUR_MS, "TAGS", 1, "t")
    wait_until(lambda: app.get(key).result() == "old" and is_local(app, redis, key), f"a copy of {key}")


def wait_for_reload(app, key):
    __tracebackhide__ = True
    wait_until(lambda: app.get(key).result() == row(key), f"the copy of {key} to be dropped", seconds=10)


def test_copies_are_dropped_when_the_server_tells_of_a_change(local, other, redis):
    changes = {
        "purged": lambda: other.purge("purged").result(),
        "tagged": lambda: other.purge_tags("t").result(),
        "flushed": lambda: redis.everywhere("FLUSHALL"),
    }
    for key, change in changes.items():
        keep_copy(local, redis, key)
        change()
        wait_for_reload(local, key)


def test_own_writes_need_no_message(local, redis):
    writes = {
        "purged": lambda: local.purge("purged"),
        "put": lambda: local.put("put", row("put")),
        "tagged": lambda: local.purge_tags("t"),
        "cleared": lambda: local.clear("clear"),
    }
    for node in redis.nodes:
        node.proxy.drops_invalidations = True
    for key, write in writes.items():
        keep_copy(local, redis, key)
        write().result()
        assert local.get_many([key]).result() == [row(key)]
        assert local.get(key).result() == row(key)


def test_a_broken_connection_drops_the_copies_and_tracking_resumes(local, redis):
    proxy = redis.node_of("k").proxy
    keep_copy(local, redis, "k")
    proxy.drops_invalidations = True
    redis.do("DEL", "k")
    proxy.cut()
    wait_for_reload(local, "k")
    proxy.drops_invalidations = False
    keep_copy(local, redis, "k")
    redis.do("DEL", "k")
    wait_for_reload(local, "k")


def test_a_hit_that_the_news_of_its_purge_overtook_is_not_kept(local, redis):
    [bystander] = redis.keys_beside("k", 1)
    redis.store("k", "old", HOUR_MS)
    keep_copy(local, redis, bystander)
    late = redis.hold_reply("k")
    read = local.get("k")
    held_link = late.sprung().link
    redis.do("DEL", "k")
    redis.do("DEL", bystander)
    # On the reply's own connection the news cannot overtake it. On another, the bystander's comes after it.
    if not any(each.link is held_link and not each.matches("REDIRECT") for each in redis.sent("TRACKING")):
        before = len(redis.sent(bystander))
        wait_until(lambda: local.get(bystander) and len(redis.sent(bystander)) > before, "the news to arrive")
    late.release()
    read.result()
    wait_for_reload(local, "k")


def test_the_level_is_bounded_and_a_copy_ends_with_its_value(local, redis):
    keys = redis.keys_beside("k", 40)
    for key in keys:
        redis.store(key, 1, HOUR_MS)
    keep_copy(local, redis, "k")
    for key in keys * 2:
        local.get(key).result()
    assert sum(is_local(local, redis, key) for key in reversed(keys)) <= 20

    redis.node_of("k").proxy.drops_invalidations = True
    [brief] = redis.keys_beside("k", 41)[40:]
    redis.store(brief, "old", 500)
    wait_for_reload(local, brief)


def test_a_filter_and_the_level_work_together(local, redis, db):
    local.keep_filter("ids", Table(last_id=3))
    wait_until(lambda: redis.info("ids").get("trusted"), "the filter to be trusted")
    wait_until(lambda: is_local(local, redis, "user:1", item="1"), "a copy")
    for _ in range(3):
        assert local.get("user:4", item="4").result() is None
    # Nothing tells of an add, so the filter's "no" must not be kept.
    local.call("filter_add", item="4").result()
    assert local.get("user:4", item="4").result() == row("user:4")
    assert db.loaded == ["user:1", "user:4"]


def test_a_hot_key_is_refreshed_early(open_app, redis, db):
    redis.everywhere("CONFIG", "SET", "cachewall.early-refresh", "yes")
    app = open_app(local_keys=10, fresh_ms=1500)
    db.seconds = 0.4
    wait_until(lambda: app.get("k").result() and redis.counter("refreshes"), "an early refresh")
