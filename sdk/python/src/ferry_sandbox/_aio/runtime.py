"""The parts of the asyncio API that differ from the plain one by more than `async` and `await`."""

import asyncio
import contextlib
import functools
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Coroutine, Generator, Iterable
from typing import Any, ParamSpec, Protocol, TypeVar

from .._params import CHUNK, SupportsRead, pieces

AsyncAction = Callable[[], Awaitable[None]]

AsyncInput = bytes | str | SupportsRead | Iterable[bytes] | AsyncIterable[bytes]
"""Bytes, text for UTF-8, a binary file, or chunks of bytes."""


class AsyncWaiter:
    """Lets a task sleep until any thread wakes it."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._woken = asyncio.Event()

    def wake(self) -> None:
        with contextlib.suppress(RuntimeError):  # the loop has been closed
            self._loop.call_soon_threadsafe(self._woken.set)

    async def sleep(self, seconds: float) -> None:
        timer = self._loop.call_later(seconds, self._woken.set)
        try:
            await self._woken.wait()
        finally:
            timer.cancel()
        self._woken.clear()


def caller() -> object:
    """Return the task that runs."""
    return asyncio.current_task()


def is_another(reader: object) -> bool:
    """Report whether what `caller` has returned is another task, which may still read."""
    return isinstance(reader, asyncio.Task) and reader is not caller() and not reader.done()


async def chunks_of(source: AsyncInput) -> AsyncIterator[bytes]:
    """Yield the input in chunks that fit a message. A file is read in another thread."""
    if isinstance(source, AsyncReader):
        source = source.chunks()
    if isinstance(source, AsyncIterable):
        async for chunk in source:
            for piece in pieces(chunk):
                yield piece
    elif isinstance(source, SupportsRead):
        while chunk := await asyncio.to_thread(source.read, CHUNK):
            for piece in pieces(chunk):
                yield piece
    else:
        for piece in pieces(source):
            yield piece


class _Closable(Protocol):
    async def close(self) -> None: ...


P = ParamSpec("P")
C = TypeVar("C", bound=_Closable)


class AsyncOpening(Coroutine[Any, Any, C]):
    """Something that is being opened. Await it, or give it to `async with`. It is a coroutine, so a task can run it."""

    def __init__(self, opening: Coroutine[Any, Any, C]) -> None:
        self._opening = opening
        self._stack = contextlib.AsyncExitStack()

    def __await__(self) -> Generator[Any, None, C]:
        return self._opening.__await__()

    def send(self, value: Any) -> Any:
        return self._opening.send(value)

    def throw(self, *error: Any) -> Any:
        return self._opening.throw(*error)

    def close(self) -> None:
        self._opening.close()

    async def __aenter__(self) -> C:
        opened: Any = await self._opening
        entered: C = await self._stack.enter_async_context(opened)
        return entered

    async def __aexit__(self, *error: Any) -> None:
        await self._stack.__aexit__(*error)


def opens(method: Callable[P, Coroutine[Any, Any, C]]) -> Callable[P, AsyncOpening[C]]:
    """Let a method's result be used by `async with` without an `await` before it."""

    @functools.wraps(method)
    def opening(*args: P.args, **kwargs: P.kwargs) -> AsyncOpening[C]:
        return AsyncOpening(method(*args, **kwargs))

    return opening


class AsyncReader:
    """A stream of bytes that reads as asyncio's StreamReader does. Iterating gives its lines. A read that is cancelled loses nothing."""

    def __init__(self, next_chunk: Callable[[], Awaitable[bytes]], on_close: Callable[[], None]) -> None:
        self._next_chunk = next_chunk
        self._on_close = on_close
        self._buffer = bytearray()

    async def read(self, size: int = -1) -> bytes:
        """Return up to `size` bytes as soon as there are any, or by default all that is left. At the end, return none."""
        while size < 0 or (size > 0 and not self._buffer):
            if not await self._fill():
                break
        return self._take(len(self._buffer) if size < 0 else size)

    async def readline(self) -> bytes:
        """Return the next line with its newline. At the end, return no bytes."""
        searched = 0
        while (end := self._buffer.find(b"\n", searched)) < 0:
            searched = len(self._buffer)
            if not await self._fill():
                return self._take(searched)
        return self._take(end + 1)

    async def chunks(self) -> AsyncIterator[bytes]:
        """Yield the bytes as they arrive."""
        while chunk := await self.read(CHUNK):
            yield chunk

    async def close(self) -> None:
        """Stop reading."""
        self._on_close()

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while line := await self.readline():
            yield line

    async def __aenter__(self) -> "AsyncReader":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _fill(self) -> bool:
        chunk = await self._next_chunk()
        self._buffer += chunk
        return bool(chunk)

    def _take(self, size: int) -> bytes:
        taken = bytes(self._buffer[:size])
        del self._buffer[:size]
        return taken
