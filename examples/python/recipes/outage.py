"""While Redis is down, reads go to the database under a rate limit and a cap on running loads."""

import time

from redis.exceptions import ClusterError, ConnectionError, RedisClusterException, TimeoutError  # noqa: A004

from cachewall import Cache, Load, UnavailableError, log

OUTAGE = (ConnectionError, TimeoutError, ClusterError, RedisClusterException)


class Fallback:
    """The limits are this process's share of what the database can bear."""

    def __init__(self, cache: Cache, *, loads_per_s: float, max_loads: int, retry_s: float = 1) -> None:
        self.cache, self.loads_per_s, self.max_loads, self.retry_s = cache, loads_per_s, max_loads, retry_s
        self._retry_at: float | None = None
        self._running = 0
        self._allowance, self._counted_at = float(max_loads), time.monotonic()

    async def get_or_load(self, key: str, load: Load) -> bytes | None:
        if self._may_ask_redis():
            try:
                value = await self.cache.get_or_load(key, load)
            except OUTAGE as error:
                log.warning("reading without the cache: %s", error)
                self._retry_at = time.monotonic() + self.retry_s
            except UnavailableError:  # That is an answer, so Redis is up.
                self._retry_at = None
                raise
            else:
                self._retry_at = None
                return value
        if self._running >= self.max_loads or not self._take_allowance():
            raise UnavailableError(key)
        self._running += 1
        try:
            return await load()
        finally:
            self._running -= 1

    def _may_ask_redis(self) -> bool:
        """During an outage, only one reader every `retry_s` risks a timeout."""
        if self._retry_at is None:
            return True
        if time.monotonic() < self._retry_at:
            return False
        self._retry_at = time.monotonic() + self.retry_s
        return True

    def _take_allowance(self) -> bool:
        now = time.monotonic()
        self._allowance = min(self.max_loads, self._allowance + (now - self._counted_at) * self.loads_per_s)
        self._counted_at = now
        if self._allowance < 1:
            return False
        self._allowance -= 1
        return True
