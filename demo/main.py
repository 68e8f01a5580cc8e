"""Shows what six incidents do to a shop's database, without protection, with the usual recipes and with cachewall."""

import asyncio

from scenarios import READERS
from server import running_server
from shop import CONNECTIONS, QUERY_MS
from table import print_table
from ways import WAYS

if __name__ == "__main__":
    print(f"Up to {READERS} readers. SQLite has {CONNECTIONS} connections, and a query takes {QUERY_MS} ms.")
    print("recipes: SET NX around a load, cached misses, and a set for each tag.")
    print(f"cachewall: the Python package, with an id filter, a stale window, a cap of {CONNECTIONS} loads, and tags.")
    with running_server() as port:
        asyncio.run(print_table(port, WAYS))
