"""Packages in different languages share entries, tags and locks."""

import itertools

from harness.app import release, results
from harness.database import row

VALUE = {"id": 2**40, "name": "naïve 缓存 🙂", "price": -1.5, "parts": [True, None, {}]}


def test_languages_share_entries_tags_and_locks(every_adapter, open_on, redis, db):
    apps = [open_on(process, settle_ms=0) for process in every_adapter]
    for number, (ours, theirs) in enumerate(itertools.permutations(apps, 2)):
        loaded, absent, put, slow, tag, name = (f"{stem}:ключ:{number}" for stem in "abcdef")
        keys = [loaded, absent, put]
        db.queries.clear()
        db.rows = {loaded: VALUE, absent: None}
        db.tags = {loaded: [tag], absent: [tag]}
        results([ours.get(loaded), ours.get(absent), ours.put(put, VALUE, tags=[tag])])
        assert theirs.get_many(keys).result() == [VALUE, None, VALUE]
        theirs.purge_tags(tag).result()
        assert [redis.status(key) for key in keys] == ["miss"] * 3

        db.pause()
        reads = [ours.get(slow)]
        db.next_query()
        reads.append(theirs.get(slow))
        redis.wait_for_waiter(slow)
        db.resume()
        assert results(reads) == [row(slow)] * 2
        assert sorted(db.loaded) == [loaded, absent, slow]

        holder = ours.lock(name)
        holder.asked()
        waiter = theirs.lock(name, wait_ms=20_000)
        redis.wait_for_lock_waiter(name)
        release(holder)
        release(waiter)
        assert holder.asked().message["fence"] < waiter.asked().message["fence"]
