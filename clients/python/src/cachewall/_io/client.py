"""What the package takes from the application's redis-py client: where to connect, and how.

It opens connections of its own with those settings. The client's would resend commands by themselves, close
under a running lease, and be taken from the application by waiters.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import redis
import redis.asyncio

SyncClient = redis.Redis | redis.RedisCluster
AsyncClient = redis.asyncio.Redis | redis.asyncio.RedisCluster
type Address = tuple[str, int]

# Settings that belong to the client's pool, or that the package decides itself.
NOT_TAKEN = (
    "connection_class",
    "decode_responses",
    "health_check_interval",
    "himport_registry",
    "maint",
    "max_connections",
    "orig_",
    "oss_cluster_maint",
    "response_callbacks",
    "retry",
    "socket_connect_timeout",
    "socket_timeout",
)


@dataclass(frozen=True)
class Target:
    connection_class: type
    settings: dict[str, Any] = field(repr=False)
    seeds: tuple[Address, ...] = ()
    """Only a cluster has them."""
    remap: Callable[[str, int], Address] = lambda host, port: (host, port)

    @staticmethod
    def of(client: SyncClient | AsyncClient) -> Target:
        if isinstance(client, redis.Redis | redis.asyncio.Redis):
            pool = client.connection_pool
            if not getattr(pool, "is_master", True):
                raise ValueError("cachewall needs the primary: use Sentinel.master_for, not slave_for")
            return Target(pool.connection_class, _taken(pool.connection_kwargs))

        # A cluster client's own hook would let a demoted primary go on answering reads.
        on_connect = None
        if isinstance(client, redis.RedisCluster):
            pool = client.get_redis_connection(client.get_default_node()).connection_pool
            connection_class, settings = pool.connection_class, pool.connection_kwargs
            if users_hook := client.user_on_connect_func:
                on_connect = _after_handshake(users_hook)
        else:
            connection_class, settings = (
                client.connection_kwargs["connection_class"],
                client.connection_kwargs,
            )
        nodes = client.nodes_manager
        seeds = tuple((node.host, int(node.port)) for node in nodes.startup_nodes.values())
        settings = _taken(settings) | {"redis_connect_func": on_connect}
        return Target(connection_class, settings, seeds, nodes.remap_host_port)


def _taken(settings: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if not name.startswith(NOT_TAKEN)}


def _after_handshake(hook: Callable[[redis.Connection], None]) -> Callable[[redis.Connection], None]:
    def on_connect(connection: redis.Connection) -> None:
        connection.on_connect()
        hook(connection)

    return on_connect
