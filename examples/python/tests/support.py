import asyncio
import inspect

import pytest

# Under the default lease, so that a lease which is not handed back fails its test.
PATIENCE_S = 8


class Query:
    """A load that counts its calls. With `held`, it answers only once `finish` is set."""

    def __init__(self, row, *, held=False):
        self.row, self.calls = row, 0
        self.started, self.finish = asyncio.Event(), asyncio.Event()
        if not held:
            self.finish.set()

    async def __call__(self):
        self.calls += 1
        self.started.set()
        await self.finish.wait()
        if isinstance(self.row, Exception):
            raise self.row
        return self.row


async def no_load():
    pytest.fail("the database was asked")


async def until(is_true):
    async with asyncio.timeout(PATIENCE_S):
        while not (await answer if inspect.isawaitable(answer := is_true()) else answer):  # noqa: ASYNC110
            await asyncio.sleep(0.005)


def calls_of(command, nodes):
    statistics = (node.admin.info("commandstats").get(f"cmdstat_{command}") for node in nodes)
    return sum(line["calls"] for line in statistics if line)
