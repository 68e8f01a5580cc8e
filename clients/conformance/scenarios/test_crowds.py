"""Ten times the usual number of callers."""

import pytest

from harness.app import results
from harness.database import rows
from servers import wait_until

pytestmark = [pytest.mark.only("single"), pytest.mark.production]


def test_a_thousand_readers_of_cold_keys_are_all_served(open_app, redis, db):
    # Round the proxy, which would be the slowest part.
    app = open_app(client={"port": redis.nodes[0].server.port}, wait_ms=120_000)
    keys = [f"k:{number}" for number in range(1000)]
    db.seconds = 0.02
    reads = [app.get(key) for key in keys]
    assert [read.result(seconds=120) for read in reads] == rows(keys)
    assert sorted(db.loaded) == sorted(keys)


def test_three_hundred_holds_are_renewed_without_a_connection_each(app, redis):
    held = [app.lock(f"l:{number}").asked() for number in range(300)]
    wait_until(lambda: len({each.words[1] for each in redis.sent("LOCK.RENEW")}) == 300, "the renewals")
    assert len({each.link for each in redis.sent("LOCK.RENEW")}) < 100
    for hold in held:
        hold.answer()
    results(hold.call for hold in held)
    assert redis.all_keys() == set()
