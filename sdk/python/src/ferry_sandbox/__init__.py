"""Run commands on a copy of your files, in sandboxes on your own machines.

    with Session.open("dev") as s:
        print(s.exec(["make", "test"]).stdout)
        s.pull()

`Session` keeps one sandbox for many commands. `Client` makes runs and attempts, and opens many sessions. `AsyncSession` and
`AsyncClient` are the same for asyncio. The module `types` has every record and option. All work is done by the `ferry` program.
"""

from ._aio.client import AsyncClient
from ._aio.process import AsyncProcess, AsyncTunnel
from ._aio.runs import AsyncRuns
from ._aio.runtime import AsyncReader
from ._aio.session import AsyncSession
from ._errors import (
    AmbiguousError,
    CallInterruptedError,
    ConflictError,
    CredentialError,
    CutOffError,
    DamagedError,
    FerryError,
    HeldError,
    IsFolderError,
    NameTakenError,
    NoFolderError,
    NoNodeError,
    NoResultError,
    NoRunError,
    NoSessionError,
    NoSpaceError,
    NotFolderError,
    NotFoundError,
    PermissionDeniedError,
    RefusedError,
    ServerError,
    SetupFailedError,
    StillRunningError,
    TokenLimitError,
    TooLargeError,
    TransferError,
    UncontainedError,
    UsageError,
)
from ._plain.client import Client
from ._plain.process import Process, Tunnel
from ._plain.runs import Runs
from ._plain.runtime import Reader
from ._plain.session import Session
from ._results import ExecResult, RunResult
from .types import Chunk, Event, File, Mount, Result, Source, Sync

__all__ = [
    "AmbiguousError",
    "AsyncClient",
    "AsyncProcess",
    "AsyncReader",
    "AsyncRuns",
    "AsyncSession",
    "AsyncTunnel",
    "CallInterruptedError",
    "Chunk",
    "Client",
    "ConflictError",
    "CredentialError",
    "CutOffError",
    "DamagedError",
    "Event",
    "ExecResult",
    "FerryError",
    "File",
    "HeldError",
    "IsFolderError",
    "Mount",
    "NameTakenError",
    "NoFolderError",
    "NoNodeError",
    "NoResultError",
    "NoRunError",
    "NoSessionError",
    "NoSpaceError",
    "NotFolderError",
    "NotFoundError",
    "PermissionDeniedError",
    "Process",
    "Reader",
    "RefusedError",
    "Result",
    "RunResult",
    "Runs",
    "ServerError",
    "Session",
    "SetupFailedError",
    "Source",
    "StillRunningError",
    "Sync",
    "TokenLimitError",
    "TooLargeError",
    "TransferError",
    "Tunnel",
    "UncontainedError",
    "UsageError",
]
