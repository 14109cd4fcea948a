"""One ferry process for many runs and sessions."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from .._params import run_options
from .._results import OnEvent, OnOutput
from .._wire import decode
from ..types import SessionInfo, SessionOptions, StrPath
from .call import AsyncConnection
from .runs import AsyncRuns
from .runtime import opens
from .session import AsyncSession, open_session

if TYPE_CHECKING:
    from typing_extensions import Unpack


class AsyncClient(AsyncRuns):
    """Makes runs and opens sessions on the checkout that holds `dir`. Many threads or tasks may use it at once.

    It starts `ferry`, which has the variables in `environ`, or else those that this program has now. `on_event` is told of progress and
    notices. Without it they go to the logger "ferry_sandbox".
    """

    def __init__(
        self,
        dir: StrPath = ".",
        *,
        ferry: StrPath = "ferry",
        environ: Mapping[str, str] | None = None,
        on_event: OnEvent | None = None,
    ) -> None:
        super().__init__(AsyncConnection(ferry, dir, environ, on_event))
        self._connection.retain()

    async def __aenter__(self) -> AsyncClient:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    @opens
    async def open(
        self,
        name: str,
        *,
        discard: bool = False,
        on_event: OnEvent | None = None,
        on_output: OnOutput | None = None,
        **options: Unpack[SessionOptions],
    ) -> AsyncSession:
        """Start the session of that name, or reuse the one that is up with the same options.

        `on_event` is only for this call, and `on_output` gets the output of the set-up.
        """
        return await open_session(self._connection, name, run_options(options), discard=discard, on_event=on_event, on_output=on_output)

    @opens
    async def find(self, name: str) -> AsyncSession:
        """Return the session of that name, or raise NoSessionError. Leaving its block does not end it."""
        info = decode(SessionInfo, await self._connection.ask("session.find", name=name))
        return AsyncSession(self._connection, info, started=False)

    @opens
    async def enter(self, run: str) -> AsyncSession:
        """Return the sandbox of a live run, to work beside its command. Leaving its block does not end it."""
        info = decode(SessionInfo, await self._connection.ask("session.enter", run=run))
        return AsyncSession(self._connection, info, started=False)

    async def sessions(self) -> list[SessionInfo]:
        """List the user's sessions, newest first."""
        answer = await self._connection.ask("session.list")
        return [decode(SessionInfo, session) for session in answer["sessions"]]

    async def close(self) -> None:
        """Cancel the calls that are under way, and end the process. Sessions that are still up stay until they are idle."""
        await self._connection.close()
