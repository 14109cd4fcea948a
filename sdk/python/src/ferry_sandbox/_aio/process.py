"""What goes on while the caller does other things: a command, or an open port."""

import errno
from collections.abc import Callable
from typing import Generic, TypeVar

from .._params import pieces, signal_name, terminal_size
from .._results import Signal
from .._wire import Json
from .call import AsyncCall
from .runtime import AsyncReader

R = TypeVar("R")


class AsyncProcess(Generic[R]):
    """A command that runs. Leaving its block stops it, if it has not ended.

    Output that is not read holds the command back, as a pipe does. But while you wait for the command, write to it or read its other
    stream, up to 16 MiB are kept for later. Any more are dropped, unless another thread or task has read that stream and not closed it.
    """

    stdout: AsyncReader
    """The command's output, as it is written. With a terminal or `merge_stderr`, its stderr is here too."""
    stderr: AsyncReader

    def __init__(self, call: AsyncCall, result: Callable[[Json], R], *, stdin: bool) -> None:
        self._call = call
        self._result = result
        self._stdin_is_open = stdin
        stdout = call.mailbox.pipes["stdout"]
        stderr = call.mailbox.pipes["stderr"]
        self.stdout = AsyncReader(lambda: call.read(stdout), stdout.abandon)
        self.stderr = AsyncReader(lambda: call.read(stderr), stderr.abandon)

    async def __aenter__(self) -> "AsyncProcess[R]":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    @property
    def done(self) -> bool:
        """Whether `wait` would return at once."""
        return self._call.mailbox.answered()

    async def write(self, data: bytes | str) -> None:
        """Send input, and wait until it has been taken. If the command has ended, raise BrokenPipeError."""
        if not self._stdin_is_open:
            raise ValueError("the command's input is closed; start it with stdin=True to write to it")
        for piece in pieces(data):
            if not await self._call.write(piece):
                raise BrokenPipeError(errno.EPIPE, "the command has ended")

    async def close_stdin(self) -> None:
        """End the command's input."""
        if self._stdin_is_open:
            self._stdin_is_open = False
            await self._call.write(b"", end=True)

    def send_signal(self, signal: Signal) -> None:
        """Send HUP, INT, QUIT, TERM, USR1, USR2 or KILL to the command's process group."""
        self._call.tell("signal", signal=signal_name(signal))

    def resize(self, rows: int, cols: int) -> None:
        """Change the size of the command's terminal."""
        self._call.tell("resize", **terminal_size(rows, cols))

    async def wait(self) -> R:
        """Wait for the command's end. The result has all its output up to `max_output`, read or not."""
        return self._result(await self._call.answer())

    async def detach(self) -> R:
        """Let the command go on without this program. The result has the `id` by which to attach to it again."""
        self._call.tell("leave")
        return await self.wait()

    async def close(self) -> None:
        """Stop the command and wait for that. A run's edits so far still come home. One that was only attached to goes on."""
        await self._call.stop()


class AsyncTunnel:
    """A port of the sandbox that is open on this machine's loopback, until its block is left."""

    address: str
    """HOST:PORT on this machine."""
    host: str
    port: int

    def __init__(self, call: AsyncCall, address: str) -> None:
        self._call = call
        self.address = address
        self.host, _, port = address.rpartition(":")
        self.port = int(port)

    async def __aenter__(self) -> "AsyncTunnel":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Close the port."""
        await self._call.stop()
