"""Arguments as the parameters of calls, with the checks that only Python's side can make."""

from collections.abc import Iterable, Iterator, Mapping
from signal import Signals
from typing import Protocol, get_args, runtime_checkable

from ._results import Command, Signal
from ._wire import Json, encode_bytes, fields
from .types import File, SignalName, StrPath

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


def inline(source: object) -> str | None:
    """Return an input that fits in the call itself, in base64, or None if it has to be streamed."""
    if isinstance(source, bytes | str) and len(source) <= CHUNK:
        return encode_bytes(source)
    return None


def words(command: Command) -> list[StrPath]:
    """Return a command's words. A type checker takes one string for a sequence of them, so that is refused here."""
    if isinstance(command, str | bytes):
        raise TypeError(f'a command is a list of words; to give a line to the shell, pass ["sh", "-c", {command!r}]')
    return list(command)


def signal_name(signal: Signal) -> str:
    """Return a signal's name, since its number may be another on the node. The server does not answer a signal, so it is checked here."""
    name = (Signals(signal).name if isinstance(signal, int) else signal).removeprefix("SIG")
    if name not in get_args(SignalName):
        raise ValueError(f"ferry cannot send the signal {name}, but only {', '.join(get_args(SignalName))}")
    return name


def terminal_size(rows: int, cols: int) -> Json:
    """Return a terminal's size. The server does not answer a new one, so it is checked here."""
    if not all(isinstance(count, int) and 0 <= count < 1 << 16 for count in (rows, cols)):
        raise ValueError(f"a terminal cannot have {rows!r} rows and {cols!r} columns")
    return {"rows": rows, "cols": cols}


def run_options(options: Mapping[str, object]) -> Json:
    """Return the options of a run or session."""
    chosen = fields(options)
    if "files" in chosen:
        chosen["files"] = [_file_fields(file) for file in chosen["files"]]
    return chosen


def _file_fields(file: File | Mapping[str, object]) -> Json:
    given = fields(vars(file) if isinstance(file, File) else file)
    if "content" in given:
        given["content"] = encode_bytes(given["content"])
    return given
