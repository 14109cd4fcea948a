"""What can be done in a live sandbox: commands, files, ports and edits."""

import os
from collections.abc import Mapping

from .._errors import NoSessionError
from .._params import MAX_OUTPUT, signal_name, terminal_size, words
from .._results import Command, Duration, ExecResult, Signal, exec_result
from .._wire import Json, decode, decode_bytes
from ..types import Copied, Job, Pushed, Result, SessionInfo, StrPath
from .call import AsyncConnection
from .process import AsyncProcess, AsyncTunnel
from .runs import AsyncRuns
from .runtime import AsyncInput, AsyncReader, opens


class AsyncSandbox:
    """A live sandbox. A path inside is absolute, starts with "~/", or counts from the working folder. One at home counts from `dir`."""

    info: SessionInfo
    """Where the sandbox runs, and which secrets stayed home."""
    runs: AsyncRuns
    """The verbs for runs, such as `diff`, `apply` and `undo` for a pull."""

    def __init__(self, connection: AsyncConnection, info: SessionInfo) -> None:
        self.info = info
        self.runs = AsyncRuns(connection)
        self._connection = connection
        self._left: Result | None = None

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name!r} on {self.info.node}>"

    @property
    def name(self) -> str:
        """The name that it was opened with."""
        return self.info.name

    @property
    def id(self) -> str:
        """The id of the run that stands for it, and that holds what is left at its end."""
        return self.info.id

    async def exec(
        self,
        command: Command,
        *,
        input: AsyncInput | None = None,
        cwd: StrPath | None = None,
        env: Mapping[str, str | None] | None = None,
        user: str | None = None,
        timeout: Duration | None = None,
        merge_stderr: bool = False,
        max_output: int = MAX_OUTPUT,
    ) -> ExecResult:
        """Run a command beside any others, and wait for it. A command that fails or runs out of time is no error.

        `env` adds to the session's variables. Of each stream past `max_output` bytes, the start and the end are kept.
        If the call is interrupted, the command is stopped.
        """
        answer = await self._connection.ask(
            "session.exec",
            session=self._reference(),
            command=words(command),
            input=input,
            cwd=cwd,
            env=env,
            user=user,
            timeout=timeout,
            merge_stderr=merge_stderr,
            max_output=max_output,
        )
        return exec_result(answer)

    @opens
    async def start(
        self,
        command: Command,
        *,
        stdin: bool = False,
        terminal: tuple[int, int] | None = None,
        cwd: StrPath | None = None,
        env: Mapping[str, str | None] | None = None,
        user: str | None = None,
        timeout: Duration | None = None,
        merge_stderr: bool = False,
        max_output: int = MAX_OUTPUT,
    ) -> AsyncProcess[ExecResult]:
        """Do as `exec` does, but return once the command runs. `stdin` opens its input, as a `terminal` of (rows, columns) does."""
        stdin = stdin or terminal is not None
        call = self._connection.begin(
            "session.exec",
            session=self._reference(),
            command=words(command),
            stream=True,
            open_stdin=stdin,
            terminal=terminal_size(*terminal) if terminal else None,
            cwd=cwd,
            env=env,
            user=user,
            timeout=timeout,
            merge_stderr=merge_stderr,
            max_output=max_output,
        )
        await call.reach(lambda: call.started)
        return AsyncProcess(call, exec_result, stdin=stdin)

    async def spawn(
        self,
        command: Command,
        *,
        cwd: StrPath | None = None,
        env: Mapping[str, str | None] | None = None,
        user: str | None = None,
        timeout: Duration | None = None,
    ) -> str:
        """Start a command that goes on without this program, such as a server. Return its id, for `logs`, `attach` and `kill`."""
        answer = await self._connection.ask(
            "session.exec", session=self._reference(), command=words(command), detach=True, cwd=cwd, env=env, user=user, timeout=timeout
        )
        return exec_result(answer).id

    @opens
    async def attach(self, job: str, *, stdin: bool = False, max_output: int = MAX_OUTPUT) -> AsyncProcess[ExecResult]:
        """Connect to a command that was spawned or detached from."""
        call = self._connection.begin(
            "session.attach", session=self._reference(), job=job, stream=True, open_stdin=stdin, max_output=max_output
        )
        await call.reach(lambda: call.started)
        return AsyncProcess(call, exec_result, stdin=stdin)

    async def logs(self, job: str, *, follow: bool = False, max_output: int = MAX_OUTPUT) -> ExecResult:
        """Return a spawned command's output so far, or with `follow` wait for its end. Its `exit_code` is None while it runs."""
        answer = await self._connection.ask("session.logs", session=self._reference(), job=job, follow=follow, max_output=max_output)
        return exec_result(answer)

    async def jobs(self) -> list[Job]:
        """List the commands that run, and the latest that have ended."""
        answer = await self._connection.ask("session.jobs", session=self._reference())
        return [decode(Job, job) for job in answer["jobs"]]

    async def kill(self, job: str, signal: Signal | None = None) -> None:
        """Signal a command's process group. The default is TERM, and KILL five seconds later."""
        name = None if signal is None else signal_name(signal)
        await self._connection.ask("session.kill", session=self._reference(), job=job, signal=name)

    async def read_file(self, path: StrPath, *, user: str | None = None) -> bytes:
        """Return a file of up to 256 MiB."""
        answer = await self._connection.ask("session.read", session=self._reference(), path=path, user=user)
        return decode_bytes(answer.get("content"))

    @opens
    async def stream_file(self, path: StrPath, *, user: str | None = None) -> AsyncReader:
        """Open a file of any size for reading."""
        call = self._connection.begin("session.read", session=self._reference(), path=path, user=user, stream=True)
        return await call.open_content()

    async def write_file(self, path: StrPath, content: AsyncInput, *, user: str | None = None) -> None:
        """Write a file of any size from bytes, text, an open file or chunks. It is written whole or not at all, with its folders."""
        if content is None or isinstance(content, os.PathLike):
            raise TypeError(f"the content cannot be {content!r}; pass bytes, text, an open file or chunks, or use copy_in")
        await self._connection.ask("session.write", session=self._reference(), path=path, input=content, user=user)

    async def copy_in(self, source: StrPath, dest: StrPath, *, user: str | None = None) -> Copied:
        """Copy a file or folder in, as `cp -r` does. Of a folder, secrets and .git stay home."""
        return decode(Copied, await self._connection.ask("session.copy_in", session=self._reference(), source=source, dest=dest, user=user))

    async def copy_out(self, source: StrPath, dest: StrPath, *, user: str | None = None) -> Copied:
        """Copy a file or folder out, as `cp -r` does. Unlike `pull`, this overwrites and cannot be undone."""
        answer = await self._connection.ask("session.copy_out", session=self._reference(), source=source, dest=dest, user=user)
        return decode(Copied, answer)

    async def pull(self, *, hold: bool | None = None) -> Result:
        """Land the sandbox's edits, merged with those at home, or with `hold` only fetch them. A conflict raises ConflictError."""
        return decode(Result, await self._connection.ask("session.pull", session=self._reference(), hold=hold))

    async def push(self) -> Pushed:
        """Take the edits made at home into the sandbox, merged with those made there. A conflict raises ConflictError."""
        return decode(Pushed, await self._connection.ask("session.push", session=self._reference()))

    @opens
    async def port(self, port: int, *, local: int = 0) -> AsyncTunnel:
        """Open a port of the sandbox on this machine's loopback: at `local`, or at a free one."""
        call = self._connection.begin("session.port", session=self._reference(), port=port, local=local)
        await call.reach(lambda: call.address is not None)
        if call.address is None:
            raise NoSessionError(f"session {self.name} ended before its port was open")
        return AsyncTunnel(call, call.address)

    async def allow(self, *rules: str) -> Result:
        """Let the sandbox reach more, at once. A rule is a value of the option `net`."""
        return await self.runs.allow(self.id, *rules)

    async def revoke(self, *rules: str) -> Result:
        """Close what the rules name, and end the connections to it."""
        return await self.runs.revoke(self.id, *rules)

    def _reference(self) -> Json:
        if self._left is not None:
            raise NoSessionError(f"session {self.name} has ended", "open it again")
        return {"id": self.id, "name": self.name}
