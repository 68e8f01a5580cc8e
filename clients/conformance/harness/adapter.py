"""An adapter's process, and the protocol of adapter.md."""

import fcntl
import itertools
import json
import os
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from queue import Queue, ShutDown
from typing import Any

from servers import PATIENCE, wait_until

NAMES = ["java", "python:sync", "python:asyncio", "node:node-redis", "node:ioredis", "rust"]
CLIENTS = Path(os.environ.get("CACHEWALL_CLIENTS", Path(__file__).parents[2])).resolve()

# The first instance in a process loads its code, which is slow on a busy machine.
START_PATIENCE = 120

type Message = dict[str, Any]
type Listener = Callable[[Question], None]


def command_of(name: str) -> list[str]:
    package, *variant = name.split(":")
    return [str(CLIENTS / package / "adapter"), *variant]


def build(names: Iterable[str]) -> None:
    for program in sorted({command_of(name)[0] for name in names}):
        subprocess.run([program, "--build"], check=True)


class Call:
    def __init__(self, adapter: Adapter, request: Message, listener: Listener | None) -> None:
        self.adapter = adapter
        self.request = request
        self.listener = listener
        self.id: int = request["id"]
        self.questions: list[Question] = []
        self.was_told_lost = False
        self.ended_at = 0.0
        self._outcome: Message = {}
        self._ended = threading.Event()

    @property
    def has_ended(self) -> bool:
        return self._ended.is_set()

    def outcome(self, seconds: float = PATIENCE) -> Message:
        __tracebackhide__ = True
        if not self._ended.wait(seconds):
            raise TimeoutError(f"waited {seconds} s for the end of {self}")
        return self._outcome

    def result(self, seconds: float = PATIENCE) -> Any:
        __tracebackhide__ = True
        if "error" in self.outcome(seconds):
            raise AssertionError(f"{self} failed")
        return self._outcome.get("ok")

    def error(self, seconds: float = PATIENCE) -> str | None:
        """The kind of its error, or None if it succeeded."""
        __tracebackhide__ = True
        return self.outcome(seconds).get("error")

    def asked(self) -> Question:
        """Waits for its first question: for a lock, until it is held."""
        __tracebackhide__ = True
        wait_until(lambda: self.questions or self.has_ended, f"a question from {self}")
        if not self.questions:
            raise AssertionError(f"{self} ended without a question")
        return self.questions[0]

    def end(self, outcome: Message) -> None:
        self._outcome = outcome
        self.ended_at = time.monotonic()
        self._ended.set()

    def __repr__(self) -> str:
        return f"<{json.dumps(self.request)[:200]} -> {json.dumps(self._outcome)[:500]}>"


class Question:
    """One run of a callback. It stays the same object when the adapter asks again after a nested call."""

    def __init__(self, call: Call, message: Message) -> None:
        self.call = call
        self.message = message
        self.kind: str = message["kind"]
        self.is_answered = False
        self._ask: int | None = message["ask"]
        self._replies: list[Message] = []
        self._lock = threading.Lock()

    def answer(self, **fields: object) -> None:
        if not self.is_answered:
            self.is_answered = True
            self._reply(fields)

    def throw(self, kind: str, message: str = "thrown by the suite") -> None:
        self.answer(throw=kind, message=message)

    def run(self, op: str, **fields: object) -> Call:
        """Starts a call inside the callback, on the same instance."""
        call = self.call.adapter.register(
            {"op": op, "on": self.call.request["on"], **fields}, self.call.listener
        )
        self._reply({"call": call.request})
        return call

    def resumes_with(self, message: Message) -> bool:
        """Whether this is the same question asked again. If so, it is sent the next reply."""
        with self._lock:
            if self._ask is not None or message.get("keys") != self.message.get("keys"):
                return False
            self._ask = message["ask"]
            self._send_next()
            return True

    def _reply(self, fields: Message) -> None:
        with self._lock:
            self._replies.append(fields)
            self._send_next()

    def _send_next(self) -> None:
        if self._ask is not None and self._replies:
            ask, reply = self._ask, self._replies.pop(0)
            if "call" in reply:
                self._ask = None
            self.call.adapter.send({"answer": ask, **reply})


class Adapter:
    def __init__(self, name: str) -> None:
        self.name = name
        self._calls: dict[int, Call] = {}
        self._ids = itertools.count(1)
        self._outbox: Queue[Message] = Queue()
        self._stderr = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115 (it lives with the process)
        # The adapter shares the file's position with `log` and `forget`, which move it.
        fcntl.fcntl(self._stderr, fcntl.F_SETFL, os.O_APPEND)
        self._process = subprocess.Popen(
            command_of(name), stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self._stderr, text=True
        )
        # Two threads, or both sides could block on a full pipe while neither reads.
        for job in [self._listen, self._write]:
            threading.Thread(target=job, daemon=True).start()
        try:
            self.features: list[str] = self.start({"op": "features"}).result(START_PATIENCE)
        except (AssertionError, TimeoutError) as error:
            self.kill()
            raise RuntimeError(f"{name} did not start:\n{self.log()}") from error

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    @property
    def calls(self) -> list[Call]:
        return list(self._calls.values())

    def register(self, request: Message, listener: Listener | None) -> Call:
        call = Call(self, {"id": next(self._ids), **request}, listener)
        self._calls[call.id] = call
        return call

    def start(self, request: Message, listener: Listener | None = None) -> Call:
        call = self.register(request, listener)
        self.send(call.request)
        return call

    def send(self, message: Message) -> None:
        with suppress(ShutDown):
            self._outbox.put(message)

    def log(self) -> str:
        self._stderr.seek(0)
        return self._stderr.read()

    def forget(self) -> None:
        """Drops the calls and the log of the scenario that has ended."""
        self._calls.clear()
        self._stderr.truncate(0)

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()
        self._outbox.shutdown(immediate=True)

    def _write(self) -> None:
        assert self._process.stdin
        # If the process is gone, `_listen` ends its calls.
        with suppress(ShutDown, BrokenPipeError), self._process.stdin as pipe:
            while True:
                pipe.write(json.dumps(self._outbox.get()) + "\n")
                pipe.flush()

    def _listen(self) -> None:
        assert self._process.stdout
        reason = "the adapter exited"
        try:
            for line in self._process.stdout:
                self._receive(json.loads(line))
        except (ValueError, KeyError) as error:
            reason = f"the adapter broke the protocol ({error!r}) with {line!r}"
            self.kill()
        for call in self.calls:
            if not call.has_ended:
                call.end({"error": "gone", "message": reason})

    def _receive(self, message: Message) -> None:
        call = self._calls.get(message["id"])
        if call is None:
            if "ask" in message:
                self.send({"answer": message["ask"], "throw": "bug", "message": "the scenario has ended"})
        elif "event" in message:
            call.was_told_lost = True
        elif "ask" not in message:
            call.end(message)
        elif not any(question.resumes_with(message) for question in call.questions):
            question = Question(call, message)
            if call.listener:
                call.listener(question)
            call.questions.append(question)
