"""Results that join two parts of an answer, and the names of what both APIs take."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from signal import Signals
from typing import TypedDict

from ._wire import Json, decode
from .types import Chunk, Event, Exit, Output, Result, SignalName, StrPath

Command = Sequence[StrPath]
"""A program and its arguments. No shell reads them."""

Duration = float | timedelta
"""A number of seconds, or a timedelta."""

Signal = Signals | SignalName

OnEvent = Callable[[Event], object]
"""Is told of progress, in the thread or task that waits for the call."""

OnOutput = Callable[[Chunk], object]
"""Gets output as it is written, in the thread or task that waits for the call. While it takes its time, the command is held back."""


class DiffOptions(TypedDict, total=False):
    """The flags of `ferry diff`. Set `masked` if a model will read the patch, so that it shows no secret."""

    stat: bool
    name_only: bool
    held: bool
    masked: bool
    tree: StrPath | None
    against: str | None


@dataclass(frozen=True, kw_only=True)
class ExecResult(Output, Exit):
    """How a command in a session has ended, and what it has printed."""


@dataclass(frozen=True, kw_only=True)
class RunResult(Output, Result):
    """The record of a run, and what its command has printed."""


def exec_result(answer: Json) -> ExecResult:
    return decode(ExecResult, answer["exit"] | answer["output"])


def run_result(answer: Json) -> RunResult:
    return decode(RunResult, answer["result"] | answer["output"])
