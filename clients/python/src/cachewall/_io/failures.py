"""Tells an outage of Redis from a mistake in its configuration."""

import ssl

import redis
from redis import exceptions

REFUSING_TYPES = (exceptions.ReadOnlyError, exceptions.ClusterDownError)
REFUSING_TEXTS = ("BUSY ", "MISCONF ", "NOREPLICAS ", "UNBLOCKED ", "the purge was cut short")
NO_ANSWER = (redis.ConnectionError, redis.TimeoutError, exceptions.InvalidResponse)


def is_refusal(error: Exception) -> bool:
    """Whether an error reply says that the node takes no writes for now."""
    return isinstance(error, REFUSING_TYPES) or str(error).startswith(REFUSING_TEXTS)


def is_misconfiguration(error: Exception) -> bool:
    """redis-py reports these as broken connections."""
    return isinstance(error, exceptions.AuthenticationError | exceptions.AuthorizationError) or isinstance(
        error.__cause__ or error.__context__, ssl.SSLCertVerificationError
    )


def is_unknown_command(error: Exception) -> bool:
    return str(error).startswith(
        (
            "unknown command 'CACHE.",
            "unknown command 'LOCK.",
            "unknown command 'RATE.",
            "unknown command 'CW.",
        )
    )
