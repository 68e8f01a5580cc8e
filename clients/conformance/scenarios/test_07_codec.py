"""Rule 7. A value that cannot be decoded is a miss and causes one load. A loader's own is an error."""

import pytest

from harness.app import results
from harness.database import row, rows
from servers import wait_until


@pytest.mark.parametrize(
    "stored", [b'"poison"', b"\xac\xed\x00\x05 not JSON \xff"], ids=["refused", "binary"]
)
def test_an_undecodable_value_causes_one_load(app, other, redis, db, stored):
    redis.do("CACHE.SET", "k", stored, 600_000)
    assert results(each.get("k") for each in [app, other] * 10) == [row("k")] * 20
    assert db.loaded == ["k"]
    assert redis.value("k") == row("k")


def test_a_value_that_was_repaired_meanwhile_is_not_purged(app, redis, db):
    redis.store("k", "poison")
    late = redis.hold_reply("k")
    read = app.get("k")
    late.sprung()
    redis.store("k", "repaired")
    late.release()
    assert read.result() == "repaired"
    assert db.loaded == []


def test_a_page_reloads_only_its_undecodable_values(app, redis, db):
    redis.store("a", row("a"))
    redis.store("b", "poison")
    redis.do("SET", "c", "{")
    assert app.get_many(["a", "b", "c"]).result() == rows(["a", "b", "c"])
    assert sorted(db.loaded) == ["b", "c"]
    redis.wait_for_value("b", row("b"))


def test_an_undecodable_stale_value_does_not_keep_its_lease(app, redis, db):
    redis.store_stale("k", "poison")
    assert app.get("k").result() == row("k")
    wait_until(lambda: redis.group("running") == 0, "the places to be free", seconds=15)
    assert db.loaded == ["k"]


def test_a_row_that_does_not_survive_the_codec_is_an_error(app, redis, db):
    keys = redis.keys_beside("k", 7)
    db.rows = dict.fromkeys(keys, "poison")
    assert [app.get(key).error() for key in keys[1:]] == ["codec"] * 6
    assert app.get_many(keys[:1]).error() == "codec"
    assert sorted(db.loaded) == sorted(keys)
    wait_until(lambda: redis.group("running") == 0, "the leases to end", seconds=15)
    assert {redis.status(key) for key in keys} == {"miss"}
    assert redis.group("open") == 0
