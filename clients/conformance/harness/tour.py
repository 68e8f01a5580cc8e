"""One use of everything, so that a scenario about settings reaches each kind of connection."""

from harness.app import App, release, results
from harness.database import Database, row, rows
from harness.deployment import Deployment
from harness.table import Table
from servers import wait_until


def use_everything(app: App, redis: Deployment, db: Database, prefix: str = "") -> None:
    """All its keys start with `app:`, and on the servers with `prefix` before that."""
    keys = [f"app:{number}" for number in range(8)]
    db.tags = {key: ["app:tag"] for key in keys[:3]}

    def cached() -> list[str]:
        return [key for key in keys if redis.status(prefix + key) == "hit"]

    for _ in range(2):
        assert app.get(keys[0]).result() == row(keys[0])
        assert app.get_many(keys).result() == rows(keys)
    assert sorted(db.loaded) == keys
    assert cached() == keys

    lease = redis.take_lease(prefix + "app:slow")
    waiter = app.get("app:slow")
    redis.wait_for_waiter(prefix + "app:slow")
    redis.do("CACHE.FILL", prefix + "app:slow", lease, '"filled"', 600_000)
    assert waiter.result() == "filled"

    app.refresh(keys[3]).result()
    app.put(keys[4], "put", tags=["app:tag"]).result()
    assert (
        redis.info(prefix + keys[0])["tags"] == redis.info(prefix + keys[4])["tags"] == [prefix + "app:tag"]
    )
    results([app.purge_tags("app:tag"), app.purge(keys[3])])
    assert cached() == keys[5:]
    app.clear("app:").result()
    assert cached() == []

    redis.do("LOCK.ACQUIRE", prefix + "app:lock", "theirs", 600_000)
    lock = app.lock("app:lock", wait_ms=20_000)
    redis.wait_for_lock_waiter(prefix + "app:lock")
    redis.do("LOCK.RELEASE", prefix + "app:lock", "theirs")
    release(lock)
    assert [app.rate("app:rate", 1).result()["allowed"] for _ in range(2)] == [True, False]

    app.keep_filter("app:ids", Table(last_id=3))
    wait_until(lambda: redis.info(prefix + "app:ids").get("trusted"), "the filter to be trusted")
    app.call("filter_add", item="4").result()
    assert app.get("app:id:4", item="4").result() == row("app:id:4")
    assert app.get("app:id:5", item="5").result() is None
    assert all(key.startswith(prefix + "app:") for key in redis.all_keys())
