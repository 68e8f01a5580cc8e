"""Lets the conformance suite drive the package, as ../conformance/adapter.md describes.

The calls are written once, as coroutines. For `SyncCache` each runs on a thread of its own, and never suspends.
"""

import asyncio
import inspect
import itertools
import json
import logging
import os
import sys
import threading
from collections.abc import AsyncIterator, Callable, Coroutine
from concurrent.futures import Future, InvalidStateError
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import redis
import redis.asyncio

import cachewall
from cachewall._io.threads import run

type Message = dict[str, Any]
type Callback = Callable[..., Coroutine[Any, Any, Any]]


class BugError(Exception):
    pass


class OutageError(TimeoutError):
    pass


KINDS: dict[type[BaseException], str] = {
    BugError: "loader",
    OutageError: "loader",
    cachewall.UnavailableError: "unavailable",
    cachewall.CodecError: "codec",
    cachewall.RecursiveLoadError: "recursion",
    cachewall.LockBusyError: "busy",
    cachewall.LockLostError: "lost",
    cachewall.NoModuleError: "no_module",
    redis.RedisError: "redis",
    redis.exceptions.RedisClusterException: "redis",
    asyncio.CancelledError: "cancelled",
}


def decode(data: bytes) -> Any:
    if (value := cachewall.JSON.decode(data)) == "poison":
        raise ValueError("poison")
    return value


def connect(library: Any, address: Message) -> Any:
    settings: Message = {name: address[name] for name in ("username", "password") if name in address}
    if "tls_ca" in address:
        settings |= {"ssl": True, "ssl_ca_certs": address["tls_ca"]}
    if "pool" in address:
        settings["max_connections"] = address["pool"]
    if "sentinel" in address:
        sentinels = library.Sentinel([(address["host"], address["port"])])
        return sentinels.master_for(address["sentinel"], **settings)
    kind = library.RedisCluster if address.get("cluster") else library.Redis
    return kind(host=address["host"], port=address["port"], **settings)


async def finished(result: Any) -> Any:
    return await result if inspect.isawaitable(result) else result


def given(call: Message, *names: str) -> Message:
    return {name: call[name] for name in names if name in call}


@dataclass
class Instance:
    cache: Any
    ids: Any = None


class Adapter:
    features: tuple[str, ...]
    library: Any
    cache_class: Any
    closing: str

    def __init__(self) -> None:
        self._instances: dict[str, Instance] = {}
        self._questions: dict[int, Future[Message]] = {}
        self._asks = itertools.count(1)
        self._writing = threading.Lock()

    def start(self, call: Message) -> None:
        raise NotImplementedError

    def callback(self, function: Callback) -> Callable[..., Any]:
        raise NotImplementedError

    def holding(self, cache: Any, call: Message, **options: Any) -> AbstractAsyncContextManager[Any]:
        raise NotImplementedError

    def cancel(self, call_id: int) -> None:
        raise NotImplementedError

    async def answer_to(self, question: Future[Message]) -> Message:
        raise NotImplementedError

    def listen(self) -> None:
        for message in map(json.loads, sys.stdin):
            if "answer" not in message:
                self.start(message)
            elif question := self._questions.pop(message["answer"], None):
                with suppress(InvalidStateError):
                    question.set_result(message)

    def write(self, **message: object) -> None:
        with self._writing:
            print(json.dumps(message), flush=True)

    async def serve(self, call: Message) -> None:
        try:
            result = await self._perform(call)
        except (Exception, asyncio.CancelledError) as error:
            kind = next((name for kind, name in KINDS.items() if isinstance(error, kind)), "other")
            if kind == "other":
                logging.exception("%s failed", call["op"])
            self.write(id=call["id"], error=kind, message=str(error))
        else:
            self.write(id=call["id"], ok=result)

    async def _perform(self, call: Message) -> object:
        match call["op"]:
            case "features":
                return self.features
            case "cancel":
                self.cancel(call["call"])
            case "open":
                client = connect(self.library, call["redis"])
                codec = cachewall.Codec(cachewall.JSON.encode, decode)
                cache = self.cache_class(client, codec=codec, **call.get("options", {}))
                self._instances[call["on"]] = Instance(cache)
            case "close":
                if instance := self._instances.get(call["on"]):
                    await finished(getattr(instance.cache, self.closing)())
                    await finished(getattr(instance.cache.redis, self.closing)())
            case _:
                return await self._use(self._instances[call["on"]], call)
        return None

    async def _use(self, instance: Instance, call: Message) -> object:
        cache, load_one = instance.cache, self.callback(partial(self._load_one, call))
        result: Any = None
        match call["op"]:
            case "get":
                member = {"id_filter": instance.ids, "item": call["item"]} if "item" in call else {}
                result = cache.get_or_load(call["key"], load_one, **member)
            case "get_many":
                result = cache.get_many(call["keys"], self.callback(partial(self._load, call)))
            case "refresh":
                result = cache.refresh(call["key"], load_one)
            case "put":
                result = cache.put(call["key"], call["value"], **given(call, "tags"))
            case "purge":
                result = cache.purge(call["key"], **given(call, "soft"))
            case "purge_tags":
                result = cache.purge_tags(*call["tags"], **given(call, "soft"))
            case "clear":
                result = cache.clear(call["prefix"])
            case "filter":
                instance.ids = cache.id_filter(
                    call["name"],
                    self.callback(partial(self._ids_after, call)),
                    capacity=call["capacity"],
                    wait_for_inserts=self.callback(partial(self._ask, call, "open_inserts")),
                )
                instance.ids.start()
            case "filter_add":
                result = instance.ids.add(call["item"])
            case "lock":
                options = given(call, "permits", "ttl_ms", "wait_ms")
                async with self.holding(cache, call, read=call.get("mode") == "read", **options) as hold:
                    await self._ask(call, "held", fence=hold.fence, token=hold.token)
            case "rate":
                return asdict(await finished(cache.rate_limit(call["key"], call["limit"], call["period_ms"])))
            case "dropped_purges":
                result = cache.dropped_purges
            case unknown:
                raise ValueError(f"there is no op {unknown!r}")
        return await finished(result)

    async def _ask(self, call: Message, kind: str, **fields: object) -> Message:
        while True:
            ask = next(self._asks)
            question = self._questions[ask] = Future()
            self.write(ask=ask, id=call["id"], kind=kind, **fields)
            answer = await self.answer_to(question)
            if "throw" in answer:
                raise (OutageError if answer["throw"] == "outage" else BugError)(answer["message"])
            if "call" not in answer:
                return answer
            await self.serve(answer["call"])

    async def _load(self, call: Message, keys: list[str]) -> dict[str, cachewall.Tagged[Any]]:
        rows = (await self._ask(call, "load", keys=keys))["rows"]
        return {key: cachewall.Tagged(row["value"], row.get("tags", ())) for key, row in rows.items()}

    async def _load_one(self, call: Message) -> object:
        return (await self._load(call, [call["key"]])).get(call["key"])

    async def _ids_after(self, call: Message, mark: str | None) -> tuple[list[str], str | None]:
        answer = await self._ask(call, "ids", after=mark)
        return answer["ids"], answer.get("mark")


class ThreadAdapter(Adapter):
    features, library, cache_class, closing = ("local",), redis, cachewall.SyncCache, "close"

    def start(self, call: Message) -> None:
        threading.Thread(target=run, args=(self.serve(call),)).start()

    def callback(self, function: Callback) -> Callable[..., Any]:
        return lambda *arguments: run(function(*arguments))

    @asynccontextmanager
    async def holding(self, cache: Any, call: Message, **options: Any) -> AsyncIterator[Any]:
        on_lost = partial(self.write, event="lost", id=call["id"])
        with cache.lock(*call["keys"], on_lost=on_lost, **options) as hold:
            yield hold

    async def answer_to(self, question: Future[Message]) -> Message:
        return question.result()


class TaskAdapter(Adapter):
    features, library, cache_class, closing = ("local", "cancel"), redis.asyncio, cachewall.Cache, "aclose"

    def __init__(self) -> None:
        super().__init__()
        self._tasks: dict[int, asyncio.Task[None]] = {}
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever).start()

    def start(self, call: Message) -> None:
        def create_task() -> None:
            task = self._tasks[call["id"]] = asyncio.create_task(self.serve(call))
            task.add_done_callback(lambda _: self._tasks.pop(call["id"]))

        self._loop.call_soon_threadsafe(create_task)

    def cancel(self, call_id: int) -> None:
        if task := self._tasks.get(call_id):
            task.cancel()

    def callback(self, function: Callback) -> Callable[..., Any]:
        return function

    @asynccontextmanager
    async def holding(self, cache: Any, call: Message, **options: Any) -> AsyncIterator[Any]:
        async with cache.lock(*call["keys"], **options) as hold:
            try:
                yield hold
            except asyncio.CancelledError:
                if hold.is_lost:
                    self.write(event="lost", id=call["id"])
                raise

    async def answer_to(self, question: Future[Message]) -> Message:
        return await asyncio.wrap_future(question)


if __name__ == "__main__":
    logging.basicConfig()
    (ThreadAdapter if sys.argv[1] == "sync" else TaskAdapter)().listen()
    # Callbacks may still be waiting for their answers.
    os._exit(0)
