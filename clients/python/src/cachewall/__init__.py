"""A read-through cache, locks and rate limits on the cachewall Redis module.

`Cache` is for asyncio and `SyncCache` for threads. They have the same methods, and share their entries.
"""

from ._rules.holds import Hold
from ._rules.limits import Rate
from ._rules.rows import Tagged
from .aio import Cache, IdFilter
from .clients import call, lock
from .codecs import BYTES, JSON, Codec
from .errors import (
    CachewallError,
    ClosedError,
    CodecError,
    LockBusyError,
    LockLostError,
    NoModuleError,
    RecursiveLoadError,
    RedisDownError,
    UnavailableError,
)
from .sync import SyncCache, SyncIdFilter

__version__ = "0.2.0"
__all__ = [
    "BYTES",
    "JSON",
    "Cache",
    "CachewallError",
    "ClosedError",
    "Codec",
    "CodecError",
    "Hold",
    "IdFilter",
    "LockBusyError",
    "LockLostError",
    "NoModuleError",
    "Rate",
    "RecursiveLoadError",
    "RedisDownError",
    "SyncCache",
    "SyncIdFilter",
    "Tagged",
    "UnavailableError",
    "call",
    "lock",
]
