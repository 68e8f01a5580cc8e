"""Finds where RESP2 and RESP3 messages end, so that the proxy can pass on their exact bytes."""

from asyncio import StreamReader
from collections.abc import AsyncIterator

BLOBS = b"$=!"
ELEMENTS_PER_COUNT = {ord("*"): 1, ord("~"): 1, ord(">"): 1, ord("%"): 2}


def end_of_message(data: bytes, start: int) -> int | None:
    """None while the message is incomplete."""
    position, missing = start, 1
    while missing:
        line_end = data.find(b"\r\n", position)
        if line_end < 0:
            return None
        kind, header = data[position], data[position + 1 : line_end]
        position = line_end + 2
        missing -= 1
        if kind in BLOBS and int(header) >= 0:
            position += int(header) + 2
        elif kind in ELEMENTS_PER_COUNT:
            missing += max(int(header), 0) * ELEMENTS_PER_COUNT[kind]
    return position if position <= len(data) else None


async def batches(stream: StreamReader) -> AsyncIterator[list[bytes]]:
    """The messages of a stream, grouped as they arrived."""
    data = b""
    while chunk := await stream.read(1 << 20):
        data += chunk
        batch, start = [], 0
        while (end := end_of_message(data, start)) is not None:
            batch.append(data[start:end])
            start = end
        data = data[start:]
        yield batch


def words_of(command: bytes) -> list[str]:
    words = []
    position = command.index(b"\r\n") + 2
    while position < len(command):
        start = command.index(b"\r\n", position) + 2
        end = start + int(command[position + 1 : start - 2])
        words.append(command[start:end].decode(errors="replace"))
        position = end + 2
    return words
