"""How values become bytes."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, slots=True)
class Codec:
    """Two functions. Whatever `decode` raises makes a stored value count as a miss."""

    encode: Callable[[Any], bytes]
    decode: Callable[[bytes], Any]


# No JSON text starts like this.
_BYTES_MARK = b"\0bytes:"
_to_json = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode
_from_json = json.JSONDecoder().decode


def _encode_json(value: object) -> bytes:
    return _BYTES_MARK + value if isinstance(value, bytes) else _to_json(value).encode()


def _decode_json(data: bytes) -> Any:
    try:
        return _from_json(data.decode())
    except ValueError:
        if data.startswith(_BYTES_MARK):
            return data.removeprefix(_BYTES_MARK)
        raise


def _encode_bytes(value: bytes) -> bytes:
    return value if type(value) is bytes else memoryview(value).tobytes()


JSON = Codec(_encode_json, _decode_json)
"""JSON in UTF-8, as the other languages' packages store it. It also takes a value that is `bytes`."""

BYTES = Codec(_encode_bytes, bytes)
"""Bytes, stored as they are."""
