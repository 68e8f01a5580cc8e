"""A cache's settings, and the checks of what callers pass."""

from collections.abc import Iterable
from dataclasses import dataclass

from .codecs import Codec

type Key = str | bytes
type Word = str | bytes | int
"""A tag, or an id in a filter. A number stands for its decimal digits."""

CENTURY_MS = 3_155_760_000_000
MAX_TAGS = 1024


@dataclass(frozen=True, slots=True)
class Policy:
    """How values are stored."""

    fresh_ms: int
    stale_ms: int
    codec: Codec

    def __post_init__(self) -> None:
        check_range("fresh_ms", self.fresh_ms, 1)
        check_range("stale_ms", self.stale_ms, 0)
        if not isinstance(self.codec, Codec):
            raise TypeError(f"codec must be a cachewall.Codec, not {type(self.codec).__name__}")


@dataclass(frozen=True, slots=True)
class Options:
    """What holds for all calls of one cache."""

    group: str
    max_loads: int
    wait_ms: int
    settle_ms: int
    timeout_ms: int
    outage_loads: int | None
    outage_errors: tuple[type[Exception], ...]
    max_refreshes: int
    max_kept_purges: int
    local_keys: int
    local_prefixes: tuple[bytes, ...]

    def __post_init__(self) -> None:
        if not isinstance(self.group, str):
            raise TypeError(f"group must be a str, not {type(self.group).__name__}")
        check_range("max_loads", self.max_loads, 1, 10**9)
        check_range("settle_ms", self.settle_ms, 0, 60_000)
        check_range("timeout_ms", self.timeout_ms, 1, 86_400_000)
        check_range("wait_ms", self.wait_ms, 0, 86_400_000)
        for name in ("max_refreshes", "max_kept_purges", "local_keys"):
            check_range(name, getattr(self, name), 0)
        if self.outage_loads is not None:
            check_range("outage_loads", self.outage_loads, 1)
        if not all(isinstance(kind, type) and issubclass(kind, Exception) for kind in self.outage_errors):
            raise TypeError("outage_errors must be exception classes")


def check_range(name: str, value: int, least: int, most: int = CENTURY_MS) -> None:
    if not isinstance(value, int) or isinstance(value, bool):
        raise TypeError(f"{name} must be an int, not {type(value).__name__}")
    if not least <= value <= most:
        raise ValueError(f"{name} must be from {least} to {most}, not {value}")


def key_bytes(key: Key) -> bytes:
    if isinstance(key, str):
        return key.encode()
    if isinstance(key, bytes):
        return key
    raise TypeError(f"a key must be a str or bytes, not {type(key).__name__}")


def word_bytes(word: Word) -> bytes:
    if isinstance(word, str | bytes):
        return key_bytes(word)
    if isinstance(word, int) and not isinstance(word, bool):
        return b"%d" % word
    raise TypeError(f"a tag or an id must be a str, bytes or an int, not {type(word).__name__}")


def check_collection(name: str, values: object) -> None:
    """A string can be iterated too, and would be taken for its letters."""
    if isinstance(values, str | bytes):
        raise TypeError(f"{name} must be a collection, such as [{values!r}]")


def tag_bytes(tags: Iterable[Word]) -> list[bytes]:
    check_collection("tags", tags)
    names = list(dict.fromkeys(map(word_bytes, tags)))
    if len(names) > MAX_TAGS:
        raise ValueError(f"a value can have {MAX_TAGS} tags, not {len(names)}")
    return names


def shown(key: bytes) -> str:
    return repr(key.decode(errors="backslashreplace"))
