import pytest

from recipes.scanner_ban import BannedError, ScannerBan
from support import Query, no_load


async def test_only_the_caller_who_keeps_missing_is_banned(cache, redis):
    gate = ScannerBan(cache, misses=3, period_ms=600_000, ban_ms=3_600_000)
    for _ in range(10):
        assert await gate.get_or_load("customer", "real", Query(b"row")) == b"row"
    for guess in range(3):
        assert await gate.get_or_load("scanner", f"guess:{guess}", Query(None)) is None

    for key in ("guess:3", "real"):
        with pytest.raises(BannedError) as ban:
            await gate.get_or_load("scanner", key, no_load)
        assert 3_000_000 < ban.value.retry_after_ms <= 3_600_000
    assert await gate.get_or_load("customer", "real", no_load) == b"row"

    await redis.delete("misses:scanner")
    assert await gate.get_or_load("scanner", "real", no_load) == b"row"
