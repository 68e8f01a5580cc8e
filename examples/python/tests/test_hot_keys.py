from cachewall import call
from recipes.hot_keys import hot_keys, refresh_hot_keys
from support import no_load


async def test_only_hot_keys_near_their_end_are_refreshed(cache, redis):
    # The hash tags put one key on each shard.
    due = ["p:{a}", "p:{b}", "p:{c}"]
    ages = dict.fromkeys([*due, "other", "p:cold"], 60_000) | {"p:young": 600_000, "p:endless": "FOREVER"}
    for key, age in ages.items():
        await call(redis, "CACHE.SET", key, "old", age)
        for _ in range(1 if key == "p:cold" else 100):
            await cache.get_or_load(key, no_load)
    rates = dict(await hot_keys(redis, 500))
    coolest = min(rates[key.encode()] for key in ages if key != "p:cold")
    loaded = []

    async def load(key):
        loaded.append(key)
        return b"new"

    for _ in range(2):
        await refresh_hot_keys(cache, "p:", load, within_ms=100_000, min_reads_per_s=coolest / 2, count=500)
    assert sorted(loaded) == due
    assert [await cache.get_or_load(key, no_load) for key in due] == [b"new"] * 3
