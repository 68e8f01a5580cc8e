"""What the package raises. A loader's own error, and a refusal such as NOPERM, pass through unchanged."""

import redis


class CachewallError(Exception):
    """The base of the errors below."""


class UnavailableError(CachewallError):
    """There is no value, and the database is failing or busy."""


class CodecError(CachewallError):
    """A value cannot be encoded, or not decoded again."""


class RecursiveLoadError(CachewallError):
    """A loader read the key that it is loading."""


class LockBusyError(CachewallError):
    """The lock was not granted in time."""


class LockLostError(CachewallError):
    """The lock was lost, so another caller may have held it."""


class NoModuleError(CachewallError):
    """The server has not loaded the cachewall module."""


class ClosedError(CachewallError):
    """The cache has been closed."""


class RedisDownError(CachewallError, redis.ConnectionError):
    """Redis gave no answer, or takes no writes for now. A command that was sent may have taken effect."""
