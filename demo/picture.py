"""Runs the avalanche with and without cachewall, and draws the queries at once over time into the given file."""

import asyncio
import sys

from matplotlib.figure import Figure  # type: ignore[import-not-found, unused-ignore]  # Only `run picture` has it.
from redis.asyncio import Redis

from scenarios import AVALANCHE, READERS
from server import HOST, running_server
from shop import CONNECTIONS, QUERY_MS, Shop
from table import open_connections, play
from ways import Cachewall, Unprotected, Way

LINES: dict[type[Way], tuple[str, str]] = {
    Unprotected: ("plain GET and SET", "#d55e00"),
    Cachewall: (f"cachewall, capped at {CONNECTIONS}", "#0072b2"),
}


async def run(port: int) -> dict[type[Way], Shop]:
    async with Redis(host=HOST, port=port) as redis:
        await open_connections(redis)
        return {kind: (await play(redis, AVALANCHE, kind)).way.shop for kind in LINES}


def draw(shops: dict[type[Way], Shop], file: str) -> None:
    figure = Figure(figsize=(8, 3.2), layout="constrained")
    axes = figure.subplots()
    for kind, shop in shops.items():
        (name, colour), (times, counts) = LINES[kind], zip(*shop.timeline, strict=True)
        seconds = [moment - times[0] for moment in times]
        axes.fill_between(seconds, counts, step="post", color=colour, alpha=0.25, linewidth=0)
        axes.step(seconds, counts, where="post", color=colour, linewidth=1, label=f"{name}: peak {shop.peak}")
    axes.set_title(
        f"{READERS} readers meet an empty cache. The database has {CONNECTIONS} connections, at {QUERY_MS} ms a query.",
        loc="left",
        fontsize=11,
    )
    axes.set(xlabel="seconds since the first miss", ylabel="queries running or queued", xlim=0, ylim=(0, READERS + 8))
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="upper right", ncols=2)
    figure.savefig(file, dpi=120)


if __name__ == "__main__":
    with running_server() as port:
        shops = asyncio.run(run(port))
    draw(shops, sys.argv[1])
