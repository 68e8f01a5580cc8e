"""Rate limits."""

from dataclasses import dataclass

from .._io.node import Delivery
from .._io.resp import pack
from .._io.servers import Servers
from .._options import check_range

# A second one would be charged too.
NEVER_RESENT = Delivery(resend=False)
MAX_UNITS = 10**15


@dataclass(frozen=True, slots=True)
class Rate:
    """The answer of a rate limit. It is true if the request is allowed."""

    allowed: bool
    remaining: int
    retry_after_ms: int

    def __bool__(self) -> bool:
        return self.allowed


async def take(
    servers: Servers, key: bytes, limit: int, period_ms: int, burst: int | None, cost: int, ban_ms: int | None
) -> Rate:
    burst = limit if burst is None else burst
    check_range("limit", limit, 1, MAX_UNITS)
    check_range("period_ms", period_ms, 1)
    check_range("burst", burst, 1, MAX_UNITS)
    check_range("cost", cost, 0, burst)
    if ban_ms is not None:
        check_range("ban_ms", ban_ms, 1)
    ban = ("BAN", ban_ms) if ban_ms else ()
    command = pack("RATE.TAKE", key, limit, period_ms, "BURST", burst, "COST", cost, *ban)
    allowed, remaining, retry_after_ms = await servers.ask(key, command, NEVER_RESENT)
    return Rate(bool(allowed), remaining, retry_after_ms)
