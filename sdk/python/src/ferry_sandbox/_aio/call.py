"""Calls to the server, and waiting for them."""

import logging
import os
import weakref
from collections.abc import Callable, Mapping

from .._errors import CallInterruptedError, FerryError
from .._mailbox import Bell, Pipe
from .._params import inline
from .._results import OnEvent, OnOutput
from .._server import Server
from .._wire import Json, decode, encode_bytes, fields
from ..types import Chunk, Event, StrPath
from .runtime import AsyncAction, AsyncInput, AsyncReader, AsyncWaiter, caller, chunks_of, is_another

logger = logging.getLogger("ferry_sandbox")


def log_event(event: Event) -> None:
    """Log ferry's notices as warnings, and its progress for debugging. Their text may come from a sandbox, so it is escaped."""
    text = event.notice or event.log or event.phase or ""
    escaped = "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
    logger.log(logging.WARNING if event.notice else logging.DEBUG, "ferry: %s", escaped)


async def wait_until(bell: Bell, ready: Callable[[], bool]) -> None:
    """Ask `ready` now, whenever the bell rings and once a second, until it says yes. No bell rings when another reader has ended."""
    waiter = AsyncWaiter()
    with bell.waking(waiter.wake):
        while not ready():
            await waiter.sleep(1)


class AsyncConnection:
    """A server, the folder that calls act in, and those who use them."""

    def __init__(self, ferry: StrPath, dir: StrPath, env: Mapping[str, str] | None, on_event: OnEvent | None) -> None:
        self.dir = os.path.realpath(dir)
        self.on_event = on_event or log_event
        self.server = Server(os.fspath(ferry), env)
        self._users: set[object] = set()
        # A server that was never closed ends once nothing can use it.
        weakref.finalize(self, self.server.stop)

    def begin(self, method: str, *, on_event: OnEvent | None = None, on_output: OnOutput | None = None, **params: object) -> "AsyncCall":
        """Start a call, and do not wait for it."""
        if on_output is not None:
            params["stream"] = True
        return AsyncCall(self, method, fields({"dir": self.dir, **params}), on_event or self.on_event, on_output)

    async def ask(self, method: str, *, input: AsyncInput | None = None, on_event: OnEvent | None = None, **params: object) -> Json:
        """Make a call with its whole input, and return the answer."""
        stdin = inline(input)
        if input is None or stdin is not None:
            return await self.begin(method, on_event=on_event, on_output=None, stdin=stdin, **params).finish()
        async with self.begin(method, on_event=on_event, on_output=None, open_stdin=True, **params) as call:
            async for chunk in chunks_of(input):
                if not await call.write(chunk):
                    break
            await call.write(b"", end=True)
            return await call.answer()

    def retain(self) -> AsyncAction:
        """Count one more user. Return the function by which it leaves, which ends the server after the last. A second call is harmless."""
        user = object()
        self._users.add(user)

        async def release() -> None:
            self._users.discard(user)
            if not self._users:
                await self.close()

        return release

    async def close(self) -> None:
        if self.server.inherited:
            return
        self.server.stop()
        await wait_until(self.server.bell, lambda: self.server.ended)
        self.server.join()


class AsyncCall:
    """A call that is under way. An exception that leaves its block cancels it, and goes on once the server has stopped it."""

    def __init__(self, connection: AsyncConnection, method: str, params: Json, on_event: OnEvent, on_output: OnOutput | None) -> None:
        self.started = False
        self.address: str | None = None
        self._connection = connection
        self._on_event = on_event
        self._on_output = on_output
        self._error_was_raised = False
        self.mailbox = connection.server.call(method, params, Bell(), piped=on_output is None)

    async def __aenter__(self) -> "AsyncCall":
        return self

    async def __aexit__(self, _: object, error: BaseException | None, __: object) -> None:
        if error is not None:
            self.cancel()
            await self.settle()

    def tell(self, method: str, **params: object) -> None:
        if not self.mailbox.answered():
            self._connection.server.notify(method, {"call": self.mailbox.call, **params})

    def cancel(self) -> None:
        self.tell("cancel")

    async def settle(self) -> None:
        """Wait until the server is done with the call, and run none of the caller's code meanwhile."""
        await wait_until(self.mailbox.bell, self.mailbox.answered)

    async def until(self, ready: Callable[[], bool]) -> None:
        """Wait until `ready` says yes or the call has its answer. Meanwhile, pass its news on."""

        def settled() -> bool:
            answered = self.mailbox.answered()
            self._pass_news_on()
            if answered or ready():
                return True
            # What is waited for may come only after output that nobody is going to read.
            for pipe in self.mailbox.pipes.values():
                pipe.relieve(may_be_read=is_another(pipe.reader))
            return False

        await wait_until(self.mailbox.bell, settled)

    async def reach(self, ready: Callable[[], bool]) -> None:
        """Wait until `ready` says yes. Raise the error of a call that fails before, and cancel it if the wait is interrupted."""
        async with self:
            await self.until(ready)
            if not ready():
                await self.answer()

    async def answer(self) -> Json:
        """Wait for the answer. If the wait is interrupted, the call goes on."""
        await self.until(self.mailbox.answered)
        if isinstance(self.mailbox.answer, FerryError):
            self._error_was_raised = True
            raise self.mailbox.answer
        return self.mailbox.answer or {}

    async def finish(self) -> Json:
        """Wait for the answer. If the wait is interrupted, the call is cancelled."""
        async with self:
            return await self.answer()

    async def stop(self) -> None:
        """Cancel the call and wait for its end. Raise any other error of its own that nobody has seen."""
        if self._connection.server.inherited:
            return
        self.cancel()
        await self.until(self.mailbox.answered)
        if not self._error_was_raised and not isinstance(self.mailbox.answer, CallInterruptedError):
            await self.answer()

    async def read(self, pipe: Pipe) -> bytes:
        """Return the next chunk of a stream. At its end, return no bytes or raise the call's error."""
        pipe.reader = caller()
        await self.until(pipe.readable)
        if chunk := pipe.take():
            return chunk
        await self.answer()
        return b""

    async def open_content(self) -> AsyncReader:
        """Return the bytes that the call streams, once it is known that they come. Closing the reader cancels the call."""
        pipe = self.mailbox.pipes["stdout"]
        await self.reach(pipe.readable)
        return AsyncReader(lambda: self.read(pipe), self.cancel)

    async def write(self, data: bytes, *, end: bool = False) -> bool:
        """Send input, and report whether it was taken."""
        params = {"call": self.mailbox.call, "data": encode_bytes(data), "end": end}
        write = self._connection.server.call("write", params, self.mailbox.bell)
        await self.until(write.answered)
        await wait_until(write.bell, write.answered)
        if isinstance(write.answer, FerryError):
            raise write.answer
        return bool(write.answer and write.answer["taken"])

    def _pass_news_on(self) -> None:
        while (news := self.mailbox.next_news()) is not None:
            method, params = news
            if method == "event":
                event = decode(Event, params)
                self.started = self.started or event.phase == "started"
                self.address = self.address or event.address
                self._on_event(event)
            elif method == "output" and self._on_output is not None:
                chunk = decode(Chunk, params)
                self._on_output(chunk)
                self.tell("ack", stream=chunk.stream, attempt=chunk.attempt, bytes=len(chunk.data))
