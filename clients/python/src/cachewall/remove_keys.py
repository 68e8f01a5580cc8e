"""Deletes every key of cachewall's types from one primary, so that it can restart without the module.

Usage: python -m cachewall.remove_keys redis://HOST:PORT
"""

import sys

from redis import Redis

TYPES = ("cw-entry-", "cw-lock--", "cw-latch-", "cw-rate--", "cw-bloom-", "cw-cuckoo", "cw-cbloom")
# The key may have become a plain string, such as a SET NX lock, since the scan saw it.
UNLINK_IF_TYPE = "return redis.call('TYPE', KEYS[1]).ok == ARGV[1] and redis.call('UNLINK', KEYS[1]) or 0"


def remove_keys(url: str) -> int:
    removed = 0
    with Redis.from_url(url, single_connection_client=True) as redis:
        for database in redis.info("keyspace"):
            redis.select(int(database.removeprefix("db")))
            for kind in TYPES:
                for key in redis.scan_iter(count=1000, _type=kind):
                    removed += redis.eval(UNLINK_IF_TYPE, 1, key, kind)
    return removed


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    print(remove_keys(sys.argv[1]), "keys removed")
