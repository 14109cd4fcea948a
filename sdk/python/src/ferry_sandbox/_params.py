"""Arguments as the parameters of calls, with the checks that only Python's side can make."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping
from signal import Signals
from typing import Protocol, runtime_checkable

from ._results import Command, Signal
from ._wire import Json, fields
from .types import File, StrPath

CHUNK = 256 << 10
"""The most bytes of input in one message, so that a large file holds up no other call."""

MAX_OUTPUT = 16 << 20


@runtime_checkable
class SupportsRead(Protocol):
    """A file that is open for reading bytes."""

    def read(self, size: int, /) -> bytes: ...


def pieces(source: bytes | str | Iterable[bytes]) -> Iterator[bytes]:
    """Yield bytes, text or chunks in pieces of at most CHUNK bytes."""
    if isinstance(source, str):
        source = source.encode()
    if isinstance(source, bytes | bytearray | memoryview):
        view = memoryview(source).cast("B")
        for start in range(0, len(view), CHUNK):
            yield bytes(view[start : start + CHUNK])
    else:
        for chunk in source:
            yield from pieces(chunk)


def small(source: object) -> bytes | None:
    """Return an input that fits in the call itself, or None if it has to be streamed."""
    if isinstance(source, bytes | str) and len(source) <= CHUNK:
        return b"".join(pieces(source))
    return None


def words(command: Command) -> list[StrPath]:
    """Return a command's words. A type checker takes one string for a sequence of them, so that is refused here."""
    if isinstance(command, str | bytes):
        raise TypeError(f'a command is a list of words; to give a line to the shell, pass ["sh", "-c", {command!r}]')
    return list(command)


def signal_name(signal: Signal) -> str:
    """Return a signal's name. Its number may be another on the node."""
    return (Signals(signal).name if isinstance(signal, int) else signal).removeprefix("SIG")


def terminal_size(terminal: tuple[int, int] | None) -> Json | None:
    return None if terminal is None else {"rows": terminal[0], "cols": terminal[1]}


def run_options(options: Mapping[str, object]) -> Json:
    """Return the options of a run or session."""
    chosen = fields(options)
    if "files" in chosen:
        chosen["files"] = [_with_bytes(file) for file in chosen["files"]]
    return chosen


def _with_bytes(file: File | Mapping[str, object]) -> Json:
    """Return a file's fields. The server would take text in `content` for base64."""
    given = fields(dataclasses.asdict(file) if isinstance(file, File) else file)
    if isinstance(given.get("content"), str):
        given["content"] = given["content"].encode()
    return given
