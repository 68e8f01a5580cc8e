import asyncio
import re
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1]
# On a busy machine, the defaults would turn a pause into an outage, or end a value between two steps.
PATIENT = {"timeout_ms": 20_000, "fresh_ms": 600_000, "settle_ms": 0}

everywhere = pytest.mark.parametrize("nodes", ["single", "cluster"], indirect=True)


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
        return self.row


def no_load(*_):
    pytest.fail("the database was asked")


def examples_in(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)
