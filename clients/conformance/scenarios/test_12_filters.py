"""Rule 12. The package keeps an id filter built and trusted: one builder, no gap, a catch-up from its mark.

In a cluster the filter is one key in any slot, and keys need no hash tag.
"""

import pytest

from harness.app import results
from harness.database import row
from harness.table import Table
from servers import wait_until


def read(app, number):
    return app.get(f"user:{number}", item=str(number)).result()


def wait_for_mark(redis, number):
    def is_there():
        info = redis.info("ids")
        return info.get("trusted") and info["mark"] == str(number)

    wait_until(is_there, f"the filter to be trusted, with the mark {number}")


def lacks(redis, numbers):
    found = redis.do("CW.BF.MEXISTS", "ids", *numbers)
    return [number for number, is_in in zip(numbers, found, strict=True) if not is_in]


def test_one_process_builds_the_filter_and_all_use_it(app, other, redis, db):
    table = Table(last_id=10)
    table.begin_insert(11)
    app.keep_filter("ids", table)
    table.wait_until_awaited(11)
    looks = len(redis.sent("LOCK.ACQUIRE", "ids:builder"))
    other.keep_filter("ids", table)
    wait_until(lambda: len(redis.sent("LOCK.ACQUIRE", "ids:builder")) > looks, "the other process to try")

    # Until it is trusted, it rules nothing out.
    assert not redis.info("ids").get("trusted")
    assert read(other, 1) == row("user:1")
    assert len({question.call for question in table.questions}) == 1
    table.commit(11)
    wait_for_mark(redis, 11)

    other.call("filter_add", item="12").result()
    assert [read(each, number) for each in [app, other] for number in [2, 11, 12]] == [
        row(f"user:{number}") for number in [2, 11, 12] * 2
    ]
    assert results(app.get(f"user:{number}", item=str(number)) for number in range(100, 120)) == [None] * 20
    assert sorted(db.loaded) == ["user:1", "user:11", "user:12", "user:2"]
    assert not [key for key in redis.all_keys() if key.startswith("user:") and key not in db.loaded]

    redis.commands.clear()
    assert read(app, 2) == row("user:2")
    assert len(redis.sent("user:2")) == 1
    assert not [command for command in redis.sent("ids", "2") if not command.matches("user:2")]


def test_the_mark_does_not_pass_an_open_insert(app, redis):
    table = Table(last_id=10)
    table.begin_insert(11)
    app.keep_filter("ids", table)
    table.wait_until_awaited(11)
    # The scan will see 13 but not 12, whose own add a failover could lose.
    table.begin_insert(12)
    table.commit(13)
    table.commit(11)
    table.wait_until_awaited(12)
    assert int(redis.info("ids").get("mark") or 0) < 12
    table.commit(12)
    wait_for_mark(redis, 13)
    assert lacks(redis, range(1, 14)) == []


@pytest.mark.production
def test_a_large_filter_catches_up_from_its_mark_after_a_restart(app, redis):
    table = Table(last_id=20_000)
    app.keep_filter("ids", table)
    wait_for_mark(redis, 20_000)
    wait_until(lambda: not redis.holders("ids:builder"), "the builder to finish")
    table.questions.clear()

    # The restart loses the adds of these two.
    table.commit(20_001)
    table.begin_insert(20_002)
    server = redis.node_of("ids").server
    server.kill()
    server.start()
    redis.wait_until_ready()
    table.wait_until_awaited(20_002)
    assert read(app, 20_001) == row("user:20001")
    table.commit(20_002)
    wait_for_mark(redis, 20_002)
    assert lacks(redis, range(1, 20_003)) == []
    assert min(int(mark or 0) for mark in table.scans) == 20_000


def test_a_filter_that_was_lost_during_its_build_is_built_again(app, redis):
    table = Table(last_id=10)
    table.begin_insert(11)
    app.keep_filter("ids", table)
    table.wait_until_awaited(11)
    table.begin_insert(12)
    app.call("filter_add", item="12").result()
    # A builder that has lost its lock does this, and the new filter lacks 12.
    redis.do("DEL", "ids")
    redis.do("CW.BF.RESERVE", "ids", 0.001, 1000)
    table.commit(11)
    table.wait_until_awaited(12)
    assert not redis.info("ids").get("trusted")
    table.commit(12)
    wait_for_mark(redis, 12)
    assert lacks(redis, range(1, 13)) == []
