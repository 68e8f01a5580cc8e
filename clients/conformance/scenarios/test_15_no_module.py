"""Rule 15. A server without the module is a clear error, at start-up or at the first call."""


def test_a_missing_module_is_an_error_and_no_outage(deploy, open_at, adapter, db):
    redis = deploy(config=[])
    app, opening = open_at(adapter, redis.address, {"timeout_ms": 20_000})
    calls = [opening]
    if not opening.error():
        calls = [app.get("k"), app.get_many(["k"]), app.purge("k"), app.lock("l"), app.rate("r", 1)]
    for call in calls:
        assert call.error() == "no_module"
        assert "module" in call.outcome()["message"]
    assert db.loaded == []
