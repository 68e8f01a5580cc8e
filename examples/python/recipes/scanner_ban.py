"""Bans callers who keep asking for ids that do not exist."""

from dataclasses import dataclass

from redis.typing import EncodableT

from cachewall import Cache, Load, call


class BannedError(Exception):
    def __init__(self, retry_after_ms: int) -> None:
        super().__init__(f"banned for another {retry_after_ms} ms")
        self.retry_after_ms = retry_after_ms


@dataclass
class ScannerBan:
    cache: Cache
    misses: int = 20
    period_ms: int = 60_000
    ban_ms: int = 600_000

    async def get_or_load(self, caller: str, key: str, load: Load, *options: EncodableT) -> bytes | None:
        allowed, _, retry_after_ms = await self._take(caller, cost=0)
        if not allowed:
            raise BannedError(retry_after_ms)
        value = await self.cache.get_or_load(key, load, *options)
        if value is None:
            await self._take(caller, cost=1)
        return value

    async def _take(self, caller: str, cost: int) -> list[int]:
        rule = (self.misses, self.period_ms, "BAN", self.ban_ms)
        return list(await call(self.cache.redis, "RATE.TAKE", f"misses:{caller}", *rule, "COST", cost))
