"""Calls a loader, and turns what it gives into bytes."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NamedTuple

from .._io.resp import Argument
from .._io.runtime import Runtime
from .._options import Key, Policy, Word, shown, tag_bytes
from ..errors import CodecError, RecursiveLoadError


@dataclass(frozen=True, slots=True)
class Tagged[T]:
    """A loader's result, with the names of what it was made from. A value of None is "no such row"."""

    value: T
    tags: Iterable[Word]


class Row(NamedTuple):
    data: bytes | None
    tags: list[bytes]

    @staticmethod
    def of(key: bytes, result: object, policy: Policy) -> Row:
        value, tags = (result.value, tag_bytes(result.tags)) if isinstance(result, Tagged) else (result, [])
        if value is None:
            return Row(None, tags)
        try:
            data = policy.codec.encode(value)
            if not isinstance(data, bytes):
                raise TypeError(f"encode gave {type(data).__name__}, not bytes")
            # What no reader can decode would be purged and loaded for ever.
            policy.codec.decode(data)
        except Exception as error:
            raise CodecError(f"the value of {shown(key)} does not survive the codec: {error}") from error
        return Row(data, tags)

    def options(self, policy: Policy) -> list[Argument]:
        """What follows the key and the lease in the command that stores it."""
        tags: list[Argument] = ["TAGS", len(self.tags), *self.tags] if self.tags else []
        return tags if self.data is None else [self.data, policy.fresh_ms, "STALE", policy.stale_ms, *tags]


@dataclass(slots=True)
class _Running:
    runtime: Runtime
    keys: frozenset[bytes]
    outer: _Running | None


_running: ContextVar[_Running | None] = ContextVar("cachewall_loader", default=None)


def is_nested(runtime: Runtime, keys: Iterable[bytes]) -> bool:
    """Whether a loader is the caller. Raises if it asks this cache for a key that it is loading."""
    load, is_inside = _running.get(), False
    while load:
        is_inside |= bool(load.keys)
        if load.runtime is runtime and (own := load.keys.intersection(keys)):
            raise RecursiveLoadError(f"the loader of {shown(min(own))} read that key")
        load = load.outer
    return is_inside


in_loader = _running.get
"""A quick test that is false for most callers."""


@dataclass(slots=True)
class Query:
    """A caller's loader, and how its rows are stored."""

    loader: Callable[..., Any]
    policy: Policy
    page: Mapping[bytes, Key] | None = None
    """For a page, each key as the caller wrote it."""

    def can_decode(self, data: bytes) -> bool:
        """A value that fails this is about to be purged, which would waste a refresh of it."""
        try:
            self.policy.codec.decode(data)
        except Exception:
            return False
        return True

    async def run(self, runtime: Runtime, keys: Sequence[bytes]) -> list[object]:
        load = _Running(runtime, frozenset(keys), _running.get())
        token = _running.set(load)
        try:
            if self.page is None:
                return [await runtime.call(self.loader)]
            asked = [self.page[key] for key in keys]
            rows = await runtime.call(self.loader, asked.copy())
        finally:
            _running.reset(token)
            # A task that the loader started keeps this context, and may outlive it.
            load.keys = frozenset()
        if not isinstance(rows, Mapping):
            raise TypeError(f"a page's loader must return a mapping from keys to rows, not {type(rows).__name__}")
        # Rows under their ids instead of their keys would all be cached as missing.
        if rows and not any(key in rows for key in self.page.values()):
            raise ValueError(
                f"a page's loader must return its rows under keys such as {asked[0]!r}, not {next(iter(rows))!r}"
            )
        return [rows.get(key) for key in asked]
