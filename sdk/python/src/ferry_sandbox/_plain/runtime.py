"""The parts of the plain API that differ from the asyncio one by more than `async` and `await`."""

import contextlib
import io
import queue
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from .._params import CHUNK, SupportsRead, pieces

Action = Callable[[], None]

Input = bytes | str | SupportsRead | Iterable[bytes]
"""Bytes, text for UTF-8, a binary file, or chunks of bytes."""

F = TypeVar("F")


class Waiter:
    """Lets a thread sleep until another wakes it, or a signal's handler raises."""

    def __init__(self) -> None:
        self._wakings: queue.SimpleQueue[None] = queue.SimpleQueue()

    def wake(self) -> None:
        self._wakings.put(None)

    def sleep(self, seconds: float) -> None:
        with contextlib.suppress(queue.Empty):
            self._wakings.get(timeout=seconds)


def caller() -> object:
    """Return the thread that runs."""
    return threading.current_thread()


def is_another(reader: object) -> bool:
    """Report whether what `caller` has returned is another thread, which may still read."""
    return isinstance(reader, threading.Thread) and reader is not caller() and reader.is_alive()


def chunks_of(source: Input) -> Iterator[bytes]:
    """Yield the input in chunks that fit a message."""
    if isinstance(source, SupportsRead):
        while chunk := source.read(CHUNK):
            yield from pieces(chunk)
    else:
        yield from pieces(source)


def opens(method: F) -> F:
    """Mark a method whose result is for `with`. Only the asyncio API has to do something about that."""
    return method


class _RawReader(io.RawIOBase):
    def __init__(self, next_chunk: Callable[[], bytes], on_close: Callable[[], None]) -> None:
        self._next_chunk = next_chunk
        self._on_close = on_close
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._rest = self._rest or memoryview(self._next_chunk())
        size = min(len(buffer), len(self._rest))
        buffer[:size] = self._rest[:size]
        self._rest = self._rest[size:]
        return size

    def close(self) -> None:
        self._on_close()
        super().close()


class Reader(io.BufferedReader):
    """A stream of bytes that is a binary file like any other. Iterating gives its lines."""

    def __init__(self, next_chunk: Callable[[], bytes], on_close: Callable[[], None]) -> None:
        super().__init__(_RawReader(next_chunk, on_close))

    def chunks(self) -> Iterator[bytes]:
        """Yield the bytes as they arrive."""
        while chunk := self.read1(CHUNK):
            yield chunk
