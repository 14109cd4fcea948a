"""A session's life: opening, forking and ending it."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import TYPE_CHECKING

from .._errors import FerryError, NoSessionError
from .._params import MAX_OUTPUT, run_options
from .._results import OnEvent, OnOutput
from .._wire import Json, decode
from ..types import Result, SessionInfo, SessionOptions, StrPath
from .call import AsyncCall, AsyncConnection, logger
from .runtime import opens
from .sandbox import AsyncSandbox

if TYPE_CHECKING:
    from typing_extensions import Unpack


class AsyncSession(AsyncSandbox):
    """A sandbox that stays up for many commands, with a copy of the checkout in it. Many threads or tasks may use it at once.

    Leaving its block ends a session that this object has started, and holds the work that was not pulled. One that was reused stays up.
    """

    def __init__(self, connection: AsyncConnection, info: SessionInfo, *, started: bool, discard: bool = False) -> None:
        super().__init__(connection, info)
        self._started = started
        self._discard = discard
        self._blocks = 0
        self._release = connection.retain()

    @classmethod
    @opens
    async def open(
        cls,
        name: str,
        *,
        dir: StrPath = ".",
        discard: bool = False,
        ferry: StrPath = "ferry",
        on_event: OnEvent | None = None,
        on_output: OnOutput | None = None,
        **options: Unpack[SessionOptions],
    ) -> AsyncSession:
        """Start the session of that name on the checkout that holds `dir`, or reuse the one that is up with the same options.

        `options` are the flags of `ferry session up`. With `discard`, its end drops the work that was not pulled. `on_output` gets the
        output of the set-up. This starts a process of `ferry` for the session and its forks. Many sessions can share the one of a client.
        """
        connection = AsyncConnection(ferry, dir, None, on_event)
        release = connection.retain()
        try:
            return await open_session(connection, name, run_options(options), discard=discard, on_event=None, on_output=on_output)
        finally:
            await release()

    @property
    def reused(self) -> bool:
        """Whether the session was up already."""
        return not self._started

    async def __aenter__(self) -> AsyncSession:
        self._blocks += 1
        return self

    async def __aexit__(self, *_: object) -> None:
        self._blocks -= 1
        if self._blocks == 0:
            await self.close()

    @opens
    async def fork(self, name: str, *, discard: bool = False) -> AsyncSession:
        """Start a session with a copy of this one's files, and none of its processes. It outlives this one."""
        [fork] = await self.fork_many([name], discard=discard)
        return fork

    async def fork_many(self, names: Sequence[str], *, discard: bool = False) -> list[AsyncSession]:
        """Start several forks from the same moment, all or none. Close each of them."""
        call = self._connection.begin("session.fork", session=self._reference(), names=names)
        answer = await _finish_starting(self._connection, call)
        return [AsyncSession(self._connection, decode(SessionInfo, fork), started=True, discard=discard) for fork in answer["sessions"]]

    async def down(self, *, discard: bool | None = None) -> Result:
        """End the session, whoever has started it. Work that was not pulled is held in the run that is returned, or dropped."""
        if self._left is None:
            discard = self._discard if discard is None else discard
            self._left = await _end(self._connection, self._reference(), discard=discard)
        if self._blocks == 0:
            await self._release()
        return self._left

    async def close(self) -> None:
        """Do what leaving the block does."""
        try:
            if self._started and self._left is None and not self._connection.server.inherited:
                left = await self.down()
                if left.state == "held" and not self._discard:
                    logger.warning("ferry: session %s has left work that was not pulled; `ferry apply %s` lands it", self.name, left.id)
        except NoSessionError:
            pass  # it was discarded elsewhere, so there is nothing left to end
        finally:
            await self._release()


async def open_session(
    connection: AsyncConnection, name: str, options: Json, *, discard: bool, on_event: OnEvent | None, on_output: OnOutput | None
) -> AsyncSession:
    call = connection.begin("session.open", name=name, options=options, max_output=MAX_OUTPUT, on_event=on_event, on_output=on_output)
    answer = await _finish_starting(connection, call)
    info = decode(SessionInfo, answer["session"])
    return AsyncSession(connection, info, started=not info.reused, discard=discard)


async def _finish_starting(connection: AsyncConnection, call: AsyncCall) -> Json:
    """Wait for a call that starts sessions. If it is interrupted too late to stop that, end them, since the caller never gets them."""
    try:
        return await call.finish()
    except BaseException:
        answer = call.mailbox.answer
        if isinstance(answer, dict):
            for session in answer.get("sessions") or [answer["session"]]:
                if not session["reused"]:
                    with contextlib.suppress(FerryError):
                        await _end(connection, {"id": session["id"], "name": session["name"]}, discard=False)
        raise


async def _end(connection: AsyncConnection, session: Json, *, discard: bool) -> Result:
    """End a session. An interrupt does not cancel that, and goes on once it is done."""
    call = connection.begin("session.down", session=session, discard=discard)
    try:
        return decode(Result, await call.answer())
    finally:
        await call.settle()
