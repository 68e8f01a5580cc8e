"""Tells a failing database from a fault that lies with one key."""

# By name, so that no driver has to be installed. Subclasses count too.
TRANSIENT = {
    *("TimeoutError", "ConnectionError", "gaierror"),  # Python, and libraries that reuse its names
    *("OperationalError", "InterfaceError", "DisconnectionError"),  # DB-API drivers, Django, SQLAlchemy
    *("PostgresConnectionError", "InsufficientResourcesError", "OperatorInterventionError"),  # asyncpg
    *("ConnectionFailure", "ExecutionTimeout"),  # PyMongo
    *("TimeoutException", "NetworkError", "Timeout", "ClientConnectionError"),  # httpx, requests, aiohttp
}
MAX_CAUSES = 8


def means_outage(error: BaseException, more: tuple[type[Exception], ...]) -> bool:
    """Also looks at what the error was raised `from`."""
    for _ in range(MAX_CAUSES):
        if isinstance(error, more):
            return True
        # asyncpg's error for a malformed argument is both an InterfaceError and a ValueError.
        if not isinstance(error, ValueError) and any(kind.__name__ in TRANSIENT for kind in type(error).__mro__):
            return True
        if error.__cause__ is None:
            break
        error = error.__cause__
    return False
