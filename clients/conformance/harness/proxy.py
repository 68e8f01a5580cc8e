"""A TCP proxy in front of one server, which records commands and plays the network's faults."""

import asyncio
import math
import ssl
import threading
import time
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Literal

from harness import resp
from servers import HOST, wait_until


@dataclass
class Command:
    words: list[str]
    link: Link
    sent_at: float = field(default_factory=time.monotonic)
    replied_at: float = math.inf
    reply: bytes = b""
    trap: Trap | None = None

    def matches(self, *words: str) -> bool:
        """Whether it has all these words. Those in capitals match in any case."""
        return all(
            word in self.words or (word.isupper() and word in map(str.upper, self.words)) for word in words
        )

    def after(self, option: str, offset: int = 1) -> str:
        return self.words[[word.upper() for word in self.words].index(option) + offset]

    def __repr__(self) -> str:
        return f"{' '.join(self.words)[:200]} -> {self.reply[:80]!r}"


@dataclass
class Trap:
    """Catches the next commands that it applies to."""

    action: Literal["hold reply", "lose reply", "hold command", "lose command"]
    applies: Callable[[Command], bool]
    times: float = 1
    caught: list[Command] = field(default_factory=list)
    released: asyncio.Event = field(default_factory=asyncio.Event)

    def sprung(self) -> Command:
        """Waits until it has caught a command, and the server has answered that if it got it."""
        return wait_until(
            lambda: next((c for c in self.caught if c.reply or self.action.endswith("command")), None),
            f"a command for the proxy to {self.action}",
        )

    def release(self) -> None:
        self.times = 0
        event_loop().call_soon_threadsafe(self.released.set)


@cache
def event_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return loop


def run(step: Coroutine[Any, Any, None]) -> None:
    asyncio.run_coroutine_threadsafe(step, event_loop()).result()


class Link:
    """One client's connection."""

    def __init__(self, proxy: Proxy, client: asyncio.StreamWriter) -> None:
        self.is_open = True
        self.proxy = proxy
        self._client = client
        self._unanswered: deque[Command] = deque()
        self._ended = asyncio.Event()

    async def serve(self, commands: asyncio.StreamReader) -> None:
        try:
            replies, server = await asyncio.open_connection(HOST, self.proxy.target)
            pumps = [
                asyncio.create_task(self._until_broken(lambda: self._pass_commands(commands, server))),
                asyncio.create_task(self._until_broken(lambda: self._pass_replies(replies))),
            ]
            await self._ended.wait()
            for pump in pumps:
                pump.cancel()
            server.close()
        except OSError:
            pass  # The server is down, which the client learns from its closed connection.
        finally:
            self.is_open = False
            self._client.close()

    def cut(self) -> None:
        event_loop().call_soon_threadsafe(self._ended.set)

    async def _until_broken(self, pump: Callable[[], Awaitable[None]]) -> None:
        try:
            with suppress(OSError):
                await pump()
        finally:
            self._ended.set()

    async def _pass_commands(self, stream: asyncio.StreamReader, server: asyncio.StreamWriter) -> None:
        async for batch in resp.batches(stream):
            commands = [self.proxy.record(Command(resp.words_of(message), self)) for message in batch]
            await self.proxy.thawed.wait()
            for trap in (command.trap for command in commands if command.trap):
                if trap.action == "lose command":
                    return
                if trap.action == "hold command":
                    await trap.released.wait()
            self._unanswered.extend(commands)
            server.write(b"".join(batch))

    async def _pass_replies(self, stream: asyncio.StreamReader) -> None:
        async for batch in resp.batches(stream):
            await self.proxy.thawed.wait()
            passed: list[bytes] = []
            for message in batch:
                is_push = message.startswith(b">") or not self._unanswered
                if not is_push:
                    command = self._unanswered.popleft()
                    command.reply = message
                    if command.trap:
                        self._client.write(b"".join(passed))
                        passed.clear()
                        if command.trap.action == "lose reply":
                            return
                        await command.trap.released.wait()
                    command.replied_at = time.monotonic()
                elif self.proxy.drops_invalidations and b"invalidate" in message:
                    continue
                passed.append(message)
            self._client.write(b"".join(passed))


class Proxy:
    def __init__(self, port: int, target: int, commands: list[Command], traps: list[Trap]) -> None:
        """The proxies of a cluster share `commands` and `traps`."""
        self.port = port
        self.target = target
        self.tls: ssl.SSLContext | None = None
        """Read by `start`."""
        self.drops_invalidations = False
        self.links: list[Link] = []
        self.thawed = asyncio.Event()
        self.thawed.set()
        self._commands = commands
        self._traps = traps
        self._listener: asyncio.Server | None = None

    def start(self) -> None:
        async def listen() -> None:
            self._listener = await asyncio.start_server(
                self._accept, HOST, self.port, ssl=self.tls, backlog=1024
            )

        run(listen())

    def stop(self) -> None:
        """Cuts all connections and refuses new ones, like a server that is down but keeps its data."""

        async def refuse() -> None:
            if self._listener and self._listener.is_serving():
                # What asyncio has accepted needs one more turn with the listener open.
                event_loop().remove_reader(self._listener.sockets[0].fileno())
                await asyncio.sleep(0)
                self._listener.close()

        run(refuse())
        self.cut()

    def cut(self) -> None:
        links = list(self.links)
        for link in links:
            link.cut()
        wait_until(lambda: not any(link.is_open for link in links), "connections to close")

    def freeze(self) -> None:
        """Accepts connections and commands, and passes nothing on until `thaw`."""
        event_loop().call_soon_threadsafe(self.thawed.clear)

    def thaw(self) -> None:
        event_loop().call_soon_threadsafe(self.thawed.set)

    def record(self, command: Command) -> Command:
        for trap in self._traps:
            if len(trap.caught) < trap.times and trap.applies(command):
                command.trap = trap
                trap.caught.append(command)
                break
        self._commands.append(command)
        return command

    async def _accept(self, commands: asyncio.StreamReader, client: asyncio.StreamWriter) -> None:
        link = Link(self, client)
        self.links.append(link)
        if self._listener and not self._listener.is_serving():
            link.cut()
        await link.serve(commands)
