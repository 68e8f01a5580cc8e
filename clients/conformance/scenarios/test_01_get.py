"""Rule 1. A read gives the value, "no such row", the loader's error or "unavailable".

A hit is one round trip.
"""

import pytest

from harness.database import row

VALUES = ["", "naïve 缓存 🙂\r\n", 0, False, -1.5, 2**40, [], {}, {"id": 7, "parts": [1, None, {"a": "b"}]}]


def test_a_miss_is_loaded_once_for_all_processes(app, other, db):
    assert app.get("k").result() == row("k")
    assert app.get("k").result() == row("k")
    assert other.get("k").result() == row("k")
    assert db.loaded == ["k"]


def test_values_are_stored_as_plain_json(app, other, redis, db):
    for number, value in enumerate(VALUES):
        db.rows[f"ours:{number}"] = value
        assert app.get(f"ours:{number}").result() == value
        assert other.get(f"ours:{number}").result() == value
        redis.wait_for_value(f"ours:{number}", value)
        redis.store(f"theirs:{number}", value)
        assert app.get(f"theirs:{number}").result() == value
    assert len(db.queries) == len(VALUES)


def test_odd_keys_and_a_large_value(app, other, redis, db):
    db.rows = {"with space\r\n": 1, "ключ:🙂": 2, "{}x": 3, "{tag}:a": 4, "large": "x" * 1_000_000}
    for key, value in db.rows.items():
        assert app.get(key).result() == value
        assert other.get(key).result() == value
        redis.wait_for_value(key, value)
    assert db.loaded == list(db.rows)


def test_no_such_row_is_remembered(app, other, redis, db):
    db.rows["k"] = None
    assert app.get("k").result() is None
    assert other.get("k").result() is None
    assert redis.status("k") == "absent"
    assert db.loaded == ["k"]


@pytest.mark.parametrize("kind", ["bug", "outage"])
def test_the_loader_gets_its_own_error_and_the_next_reader_unavailable(app, other, redis, db, kind):
    db.errors["k"] = kind
    failure = app.get("k").outcome()
    assert failure.get("error") == "loader"
    assert f"{kind} in the database" in failure["message"]
    assert other.get("k").error() == "unavailable"
    assert redis.status("k") == "miss"
    assert db.loaded == ["k"]


def test_a_hit_is_one_command(app, redis):
    app.get("k").result()
    redis.wait_for_value("k", row("k"))
    redis.commands.clear()
    for _ in range(20):
        assert app.get("k").result() == row("k")
    assert len(redis.sent("k")) == 20
    # A client may open a connection or look at the topology meanwhile, but not for each read.
    assert len(redis.commands) < 40


def test_a_plain_string_is_a_hit(app, redis, db):
    redis.do("SET", "k", '{"old": true}')
    assert app.get("k").result() == {"old": True}
    assert db.loaded == []


def test_a_key_of_another_type_is_an_error_and_no_outage(app, redis, db):
    [neighbour] = redis.keys_beside("k", 1)
    redis.do("HSET", "k", "field", 1)
    redis.store(neighbour, "cached")
    for call in [app.get("k"), app.get_many(["k"]), app.put("k", 1), app.purge("k")]:
        assert call.error() == "redis"
    assert app.get(neighbour).result() == "cached"
    assert redis.do("HGET", "k", "field") == "1"
    assert db.loaded == []


def test_a_stale_value_is_served_while_it_is_reloaded(open_app, redis, db):
    app = open_app(stale_ms=600_000)
    app.get("k").result()
    redis.wait_for_value("k", row("k"))
    redis.do("CACHE.MARKSTALE", "k")
    db.rows["k"] = "new"
    db.pause()
    assert app.get("k").result() == row("k")
    reload = db.next_query()
    assert app.get("k").result() == row("k")
    reload.finish()
    redis.wait_for_value("k", "new")
    assert app.get("k").result() == "new"
    assert db.loaded == ["k", "k"]


def test_a_reader_whose_wait_runs_out_gets_unavailable(app, open_app, db):
    db.pause()
    app.get("k")
    db.next_query()
    assert open_app(wait_ms=200).get("k").error() == "unavailable"
    assert db.loaded == ["k"]
