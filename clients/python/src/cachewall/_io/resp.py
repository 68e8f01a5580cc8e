"""Commands as bytes. They are packed here so that the options which every read sends are packed once."""

from collections.abc import Sequence
from typing import Any

type Argument = bytes | str | int | float
type Command = bytes
type Reply = Any
"""What redis-py parsed, with strings as bytes, or the exception for an error reply."""


def pack(*arguments: Argument) -> Command:
    return b"*%d\r\n%b" % (len(arguments), _bulks(arguments))


def pack_keys(name: bytes, keys: Sequence[bytes]) -> Command:
    bulks = b"".join([b"$%d\r\n%b\r\n" % (len(key), key) for key in keys])
    return b"*%d\r\n$%d\r\n%b\r\n%b" % (len(keys) + 1, len(name), name, bulks)


class Template:
    """A command that lacks only its key, and perhaps further options."""

    def __init__(self, name: str, *options: Argument) -> None:
        self._count, self._name, self._options = len(options) + 2, _bulks([name]), _bulks(options)

    def __call__(self, key: bytes, *more: Argument) -> Command:
        options = self._options + _bulks(more) if more else self._options
        return b"*%d\r\n%b$%d\r\n%b\r\n%b" % (self._count + len(more), self._name, len(key), key, options)


def as_map(reply: Reply) -> dict[bytes, Any]:
    """RESP2 has a flat array where RESP3 has a map."""
    return reply if isinstance(reply, dict) else dict(zip(reply[::2], reply[1::2], strict=True))


def checked(reply: Reply) -> Reply:
    if isinstance(reply, Exception):
        raise reply
    return reply


def _bulks(arguments: Sequence[Argument]) -> bytes:
    words = [word if isinstance(word, bytes) else str(word).encode() for word in arguments]
    return b"".join([b"$%d\r\n%b\r\n" % (len(word), word) for word in words])
