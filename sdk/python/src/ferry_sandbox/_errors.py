"""An exception for each kind of error. Where Python has one for the same thing, ferry's is that too."""

import errno
from typing import ClassVar

from ._wire import Json, decode
from .types import Output, Pushed, Result


class FerryError(Exception):
    """A failure of ferry's own. A command that fails is none."""

    kind: str = "unknown"
    """What went wrong, in a word that keeps its meaning. The wording of `message` and `hint` may change."""
    code: int = 1
    """The exit code that the ferry command would give."""
    message: str
    """What happened, and what is safe."""
    hint: str
    """What to do next."""
    result: Result | None = None
    """The record of the run or pull, if it got that far. It lists any conflicts."""
    output: Output | None = None
    """What the command or the set-up had printed."""
    pushed: Pushed | None = None
    """What a push has found, with its conflicts."""

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint

    def __str__(self) -> str:
        return f"{self.message}\nhint: {self.hint}" if self.hint else self.message


class ServerError(FerryError):
    """The ferry program is missing or too old, has died, or has been closed."""

    kind = "server"


class UsageError(FerryError, ValueError):
    """An argument or a config is wrong."""

    kind = "usage"
    code = 2


class _FileError(FerryError, OSError):
    _errno: ClassVar[int]

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message, hint)
        self.errno = self._errno
        self.strerror = message


class NotFoundError(_FileError, FileNotFoundError):
    """A file, folder, node or output is not there."""

    kind = "not_found"
    _errno = errno.ENOENT


class NoFolderError(_FileError, FileNotFoundError):
    """A command cannot enter the folder that it is to start in."""

    kind = "no_folder"
    _errno = errno.ENOENT


class IsFolderError(_FileError, IsADirectoryError):
    """A folder is where a file was expected."""

    kind = "is_folder"
    _errno = errno.EISDIR


class NotFolderError(_FileError, NotADirectoryError):
    """A file is where a folder was expected."""

    kind = "not_folder"
    _errno = errno.ENOTDIR


class PermissionDeniedError(_FileError, PermissionError):
    """A file or folder may not be read or written."""

    kind = "permission"
    _errno = errno.EACCES


class NoSpaceError(_FileError):
    """A disk or quota is full."""

    kind = "no_space"
    _errno = errno.ENOSPC


class TooLargeError(_FileError):
    """What was to be sent or read is over a size limit."""

    kind = "too_large"
    _errno = errno.EFBIG


class NoRunError(FerryError, LookupError):
    """No run has that id or name, or it has been dropped."""

    kind = "no_run"


class NoSessionError(FerryError, LookupError):
    """The session is not up."""

    kind = "no_session"
    code = 2


class AmbiguousError(FerryError, LookupError):
    """More than one run could be meant."""

    kind = "ambiguous"


class NoResultError(FerryError):
    """The run failed, and has no result."""

    kind = "no_result"


class StillRunningError(FerryError):
    """The run or session has to end first."""

    kind = "still_running"


class NameTakenError(FerryError):
    """A branch, or a session with other settings, has that name."""

    kind = "name_taken"


class HeldError(FerryError):
    """The result is safe, but could not be landed."""

    kind = "held"


class ConflictError(HeldError):
    """Edits conflict, and nothing was written."""

    kind = "conflict"


class SetupFailedError(FerryError):
    """The set-up failed, so the command was not started."""

    kind = "setup_failed"


class CutOffError(FerryError):
    """The sandbox ended under the command."""

    kind = "cut_off"


class CallInterruptedError(FerryError):
    """A signal came, the call was stopped, or its client was closed."""

    kind = "interrupted"


class DamagedError(FerryError):
    """Something that ferry has stored is damaged."""

    kind = "damaged"


class TokenLimitError(FerryError):
    """`max_tokens` stopped the run."""

    kind = "token_limit"


class NoNodeError(FerryError):
    """No node can take the run."""

    kind = "no_node"


class CredentialError(FerryError):
    """A credential is missing or unreadable."""

    kind = "credential"


class TransferError(FerryError):
    """A snapshot or a transfer failed."""

    kind = "transfer"


class UncontainedError(FerryError):
    """The command cannot be contained as asked."""

    kind = "uncontained"


class RefusedError(FerryError):
    """A limit or a rule refuses it."""

    kind = "refused"


_BY_KIND = {error.kind: error for base in (FerryError, _FileError, HeldError) for error in base.__subclasses__()}
_METHOD_NOT_FOUND = -32601
UPGRADE = "install a later ferry, or name one with ferry=PATH"


def error_from(answer: Json) -> FerryError:
    """Return the exception for the error of a JSON-RPC answer. A kind that only a later ferry has is a plain FerryError."""
    data = answer.get("data")
    if not isinstance(data, dict) or "kind" not in data:
        return ServerError(f"ferry refused the call: {answer['message']}", UPGRADE if answer["code"] == _METHOD_NOT_FOUND else "")
    error = _BY_KIND.get(data["kind"], FerryError)(data["message"], data["hint"])
    error.kind = data["kind"]
    error.code = data["code"]
    if data.get("result"):
        error.result = decode(Result, data["result"])
    if data.get("output"):
        error.output = decode(Output, data["output"])
    if data.get("pushed"):
        error.pushed = decode(Pushed, data["pushed"])
    return error
