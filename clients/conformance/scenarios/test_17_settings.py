"""Rule 17. A cluster divides the cap. TLS, passwords and a key prefix work as for other commands.

Sentinel is in the failover of rule 16.
"""

import re

import pytest

from harness.app import results
from harness.tour import use_everything
from servers import THIRDS


def misrouted(redis):
    """A package's probe of a node may name any key, so only the application's keys count."""
    moved = [command for command in redis.commands if command.reply.startswith(b"-MOVED")]
    return [command for command in moved if re.search(r"app:\w", " ".join(command.words))]


@pytest.mark.only("cluster")
def test_the_cap_is_divided_among_the_primaries_that_have_slots(deploy, open_app):
    redis = deploy(slots=[*THIRDS, ""])
    for cap, share in [(12, "4"), (1, "1")]:
        app = open_app(max_loads=cap, group="orders")
        redis.commands.clear()
        results([app.get(f"k:{cap}"), app.get_many([f"a:{cap}", f"b:{cap}"])])
        asked = {(each.after("GROUP"), each.after("GROUP", 2)) for each in redis.sent("GROUP")}
        assert asked == {("orders", share)}


def test_tls_and_a_password(open_app, redis, db, tmp_path):
    redis.everywhere("CONFIG", "SET", "requirepass", "p@ss: w/ord")
    app = open_app(client={"tls_ca": redis.require_tls(tmp_path), "password": "p@ss: w/ord"})
    use_everything(app, redis, db)
    assert misrouted(redis) == []


def test_a_restricted_user_and_a_refusal_that_is_no_outage(open_app, redis, db):
    redis.everywhere("ACL", "SETUSER", "shop", "on", ">secret", "~app:*", "+@all", "-@dangerous")
    redis.everywhere("CONFIG", "SET", "requirepass", "another")
    app = open_app(client={"username": "shop", "password": "secret"})
    for call in [app.get("forbidden"), app.get_many(["forbidden"]), app.purge("forbidden")]:
        assert call.error() == "redis"
    use_everything(app, redis, db)


def test_a_wrong_password_is_an_error_and_no_outage(open_at, adapter, redis, db):
    redis.everywhere("CONFIG", "SET", "requirepass", "secret")
    app, opening = open_at(adapter, redis.address | {"password": "wrong"}, {"timeout_ms": 20_000})
    assert opening.error() or app.get("k").error()
    assert db.loaded == []


@pytest.mark.needs("prefix")
def test_the_prefix_goes_before_keys_and_tags(open_app, redis, db):
    use_everything(open_app(client={"prefix": "[eu]:"}), redis, db, prefix="[eu]:")
    assert misrouted(redis) == []


@pytest.mark.needs("auto_pipelining")
def test_everything_with_auto_pipelining(open_app, redis, db):
    use_everything(open_app(client={"auto_pipelining": True}), redis, db)
