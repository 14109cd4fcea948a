"""Runs: making them, following them, and dealing with their results."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from .._params import MAX_OUTPUT, run_options, terminal_size, words
from .._results import Command, DiffOptions, OnEvent, OnOutput, RunResult, run_result
from .._wire import decode, decode_bytes
from ..types import Exchange, Node, Output, Plan, Port, Resolve, Result, RunOptions, StrPath
from .call import AsyncConnection
from .process import AsyncProcess
from .runtime import AsyncInput, AsyncReader, opens

if TYPE_CHECKING:
    from typing_extensions import Unpack


class AsyncRuns:
    """The verbs for runs. A `run` is an id, a name, or "last". A session and each of its pulls are runs too."""

    def __init__(self, connection: AsyncConnection) -> None:
        self._connection = connection

    async def run(
        self,
        command: Command,
        *,
        input: AsyncInput | None = None,
        merge_stderr: bool = False,
        max_output: int = MAX_OUTPUT,
        on_event: OnEvent | None = None,
        **options: Unpack[RunOptions],
    ) -> RunResult:
        """Run a command on a copy of the checkout, and land its edits. A command that fails is no error.

        If the call is interrupted, the command is stopped, and its edits so far still come home.
        """
        answer = await self._connection.ask(
            "run",
            command=words(command),
            options=run_options(options),
            input=input,
            merge_stderr=merge_stderr,
            max_output=max_output,
            on_event=on_event,
        )
        return run_result(answer)

    @opens
    async def start(
        self,
        command: Command,
        *,
        stdin: bool = False,
        terminal: tuple[int, int] | None = None,
        merge_stderr: bool = False,
        max_output: int = MAX_OUTPUT,
        on_event: OnEvent | None = None,
        **options: Unpack[RunOptions],
    ) -> AsyncProcess[RunResult]:
        """Do as `run` does, but return once the command runs. `stdin` opens its input, as a `terminal` of (rows, columns) does."""
        stdin = stdin or terminal is not None
        call = self._connection.begin(
            "run",
            command=words(command),
            options=run_options(options),
            stream=True,
            open_stdin=stdin,
            terminal=terminal_size(*terminal) if terminal else None,
            merge_stderr=merge_stderr,
            max_output=max_output,
            on_event=on_event,
        )
        await call.reach(lambda: call.started)
        return AsyncProcess(call, run_result, stdin=stdin)

    async def attempts(
        self,
        count: int,
        command: Command,
        *,
        merge_stderr: bool = False,
        max_output: int = MAX_OUTPUT,
        on_event: OnEvent | None = None,
        on_output: OnOutput | None = None,
        **options: Unpack[RunOptions],
    ) -> list[RunResult]:
        """Run a command `count` times from one snapshot, and hold every result. An attempt that ferry could not finish has an `error`.

        `on_output` gets the output as it is written, with the number of its `attempt`.
        """
        call = self._connection.begin(
            "attempts",
            count=count,
            command=words(command),
            options=run_options(options),
            merge_stderr=merge_stderr,
            max_output=max_output,
            on_event=on_event,
            on_output=on_output,
        )
        answer = await call.finish()
        return [run_result(attempt) for attempt in answer["attempts"]]

    async def plan(self, command: Command = (), **options: Unpack[RunOptions]) -> Plan:
        """Say what `run` would send, without contacting a node."""
        return decode(Plan, await self._connection.ask("plan", command=words(command), options=run_options(options)))

    async def wait(self, run: str) -> Result:
        """Wait for a detached run, and land its edits. If the call is interrupted, the run goes on."""
        return await self._record("wait", run)

    @opens
    async def attach(self, run: str, *, stdin: bool = False, max_output: int = MAX_OUTPUT) -> AsyncProcess[RunResult]:
        """Connect to a detached run."""
        call = self._connection.begin("attach", run=run, stream=True, open_stdin=stdin, max_output=max_output)
        await call.reach(lambda: call.started)
        return AsyncProcess(call, run_result, stdin=stdin)

    async def stop(self, run: str) -> Result:
        """End a run's command, and bring its edits so far home."""
        return await self._record("stop", run)

    async def logs(self, run: str, *, follow: bool = False, max_output: int = MAX_OUTPUT) -> Output:
        """Return a run's output so far, or with `follow` all of it."""
        answer = await self._connection.ask("logs", run=run, follow=follow, max_output=max_output)
        return decode(Output, answer["output"])

    async def show(self, run: str) -> Result:
        """Return a run's record."""
        return await self._record("show", run)

    async def history(self) -> list[Result]:
        """Return the record of every run, newest first."""
        answer = await self._connection.ask("list")
        return [decode(Result, run) for run in answer["runs"]]

    async def diff(self, run: str, *paths: StrPath, **options: Unpack[DiffOptions]) -> bytes:
        """Return a run's edits as a patch that `git apply` takes. Set `masked` if a model will read it, so that it shows no secret."""
        answer = await self._connection.ask("diff", run=run, paths=paths, **options)
        return decode_bytes(answer.get("content"))

    @opens
    async def stream_diff(self, run: str, *paths: StrPath, **options: Unpack[DiffOptions]) -> AsyncReader:
        """Do as `diff` does, for a patch of any size."""
        return await self._connection.begin("diff", run=run, paths=paths, stream=True, **options).open_content()

    async def apply(
        self,
        run: str,
        *paths: StrPath,
        resolve: Resolve = "hold",
        guarded: bool = False,
        allow: Sequence[str] = (),
        force: bool = False,
        branch: str | None = None,
        commits: bool = False,
    ) -> Result:
        """Land a held result, or only its `paths`. A protected file lands if it is named there, unless the call is `guarded`."""
        return await self._record(
            "apply", run, paths=paths, resolve=resolve, guarded=guarded, allow=allow, force=force, branch=branch, commits=commits
        )

    async def undo(self, run: str, *, resolve: Resolve = "hold") -> Result:
        """Take back what a run has landed, and keep the edits made since."""
        return await self._record("undo", run, resolve=resolve)

    async def drop(self, run: str, *, force: bool = False) -> Result:
        """Discard a run with its result. This touches no file of the checkout."""
        return await self._record("drop", run, force=force)

    async def allow(self, run: str, *rules: str) -> Result:
        """Let a live run reach more. A rule is a value of the option `net`."""
        return await self._record("allow", run, rules=rules)

    async def revoke(self, run: str, *rules: str) -> Result:
        """Close what the rules name, and end the connections to it."""
        return await self._record("revoke", run, rules=rules)

    async def ports(self, run: str, *, publish: Sequence[str] = (), forward: Sequence[str] = (), close: bool = False) -> list[Port]:
        """Add ports that stay open as long as a live run does, or `close` them. Return all its ports."""
        answer = await self._connection.ask("ports", run=run, publish=publish, forward=forward, close=close)
        return [decode(Port, port) for port in answer["ports"]]

    async def traffic(self, run: str) -> list[Exchange]:
        """Return what a run has asked the network for, oldest first."""
        answer = await self._connection.ask("traffic", run=run)
        return [decode(Exchange, exchange) for exchange in answer["exchanges"]]

    async def nodes(self) -> list[Node]:
        """Ask each of the user's machines how it is."""
        answer = await self._connection.ask("nodes")
        return [decode(Node, node) for node in answer["nodes"]]

    async def _record(self, method: str, run: str, **params: object) -> Result:
        return decode(Result, await self._connection.begin(method, on_event=None, on_output=None, run=run, **params).finish())
