"""One `ferry serve`, and the two threads that talk to it. Nothing here waits, so both APIs share it."""

import contextlib
import itertools
import json
import os
import queue
import subprocess
import tempfile
import threading
from collections.abc import Mapping
from typing import IO

from ._errors import UPGRADE, FerryError, ServerError, error_from
from ._mailbox import Bell, Mailbox
from ._wire import Json, decode_bytes, encode
from .types import PROTOCOL

_USAGE = 2
"""The exit code of a ferry that does not know a verb."""
_HELLO = 0
"""The id of the first call."""


class Server:
    """A running ferry. Its methods may be called from any thread."""

    def __init__(self, program: str, env: Mapping[str, str] | None) -> None:
        self._program = program
        self._owner = os.getpid()
        self._lock = threading.Lock()
        self._ids = itertools.count(_HELLO + 1)
        self._mailboxes: dict[int, Mailbox] = {}
        self._refusal: tuple[str, str] | None = None
        self._outgoing: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._greeted = threading.Event()
        self.ended = False
        self.bell = Bell()
        """Rings once the process has ended."""

        self._stderr = tempfile.TemporaryFile()  # noqa: SIM115 - it is closed when the process has ended
        try:
            # In a session of its own, the server gets no Ctrl-C. The calls that one interrupts are cancelled in order.
            self._process = subprocess.Popen(
                [program, "serve"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self._stderr, env=env, start_new_session=True
            )
        except OSError as error:
            self._stderr.close()
            raise ServerError(f"cannot start {program}: {error.strerror}", "put ferry on the PATH, or name it with ferry=PATH") from error
        self._writer = threading.Thread(target=self._write, args=[self._process.stdin], name="ferry-writer", daemon=True)
        self._reader = threading.Thread(target=self._read, args=[self._process.stdout], name="ferry-reader", daemon=True)
        self._writer.start()
        self._reader.start()

    @property
    def inherited(self) -> bool:
        """Whether this process is a fork of the one that the server belongs to. It then has none of the threads, and must end nothing."""
        return os.getpid() != self._owner

    def call(self, method: str, params: Json, bell: Bell, *, piped: bool = True) -> Mailbox:
        """Start a call, and return the mailbox in which its answer will arrive."""
        if self.inherited:
            raise ServerError("a client cannot be used after os.fork", "open the session or the client again in the new process")
        call = next(self._ids)
        request = encode({"jsonrpc": "2.0", "id": call, "method": method, "params": params})
        mailbox = Mailbox(call, bell, lambda name, count: self.notify("ack", {"call": call, "stream": name, "bytes": count}), piped=piped)
        with self._lock:
            if self._refusal:
                raise ServerError(*self._refusal)
            self._mailboxes[call] = mailbox
            self._outgoing.put(request)
        return mailbox

    def notify(self, method: str, params: Json) -> None:
        """Send a message that has no answer. This takes no lock, so a finalizer may call it."""
        self._outgoing.put(encode({"jsonrpc": "2.0", "method": method, "params": params}))

    def stop(self) -> None:
        """Have the server cancel all calls and exit. This takes no lock either."""
        self._refuse("the client has been closed", "use it before its block ends, or open another")
        self._outgoing.put(None)

    def join(self) -> None:
        """Wait for the last steps of the threads, once `ended` is true."""
        self._reader.join()

    def _refuse(self, message: str, hint: str) -> None:
        self._refusal = self._refusal or (message, hint)

    def _write(self, pipe: IO[bytes]) -> None:
        # If the pipe breaks, the reader finds out why.
        with contextlib.suppress(OSError), pipe:
            pipe.write(encode({"jsonrpc": "2.0", "id": _HELLO, "method": "hello", "params": {}}))
            pipe.flush()
            # No call goes to a program that might take it to mean something else.
            self._greeted.wait()
            while (message := self._outgoing.get()) is not None:
                pipe.write(message)
                pipe.flush()
        # The end of its input is not enough, since a process that was forked from this one holds the pipe open too.
        self._process.terminate()

    def _read(self, pipe: IO[bytes]) -> None:
        with pipe:
            try:
                for line in pipe:
                    self._receive(json.loads(line))
            except FerryError as error:
                self._refuse(error.message, error.hint)
                self._process.kill()
            except (ValueError, LookupError, TypeError) as error:
                self._refuse(f"{self._program} does not speak ferry's protocol: {error!r}", "name the right program with ferry=PATH")
                self._process.terminate()
        self._finish()

    def _receive(self, message: Json) -> None:
        if "method" in message:
            self._receive_news(message["method"], message["params"])
        elif message["id"] == _HELLO:
            self._receive_greeting(message["result"])
        else:
            answer = error_from(message["error"]) if "error" in message else message["result"] or {}
            mailbox = self._mailboxes.pop(message["id"])
            mailbox.answer = answer
            mailbox.bell.ring()

    def _receive_greeting(self, hello: Json) -> None:
        if hello["protocol"] != PROTOCOL:
            raise ServerError(
                f"ferry {hello['version']} speaks protocol {hello['protocol']}, and this package speaks {PROTOCOL}",
                "install ferry and this package from the same version",
            )
        self._greeted.set()

    def _receive_news(self, method: str, params: Json) -> None:
        mailbox = self._mailboxes.get(params.get("call", _HELLO))
        if mailbox is None:
            return
        if method == "output" and mailbox.piped:
            mailbox.pipes[params["stream"]].put(decode_bytes(params["data"]))
        else:
            mailbox.news.append((method, params))
        mailbox.bell.ring()

    def _finish(self) -> None:
        """Reap the process, and fail the calls that it has not answered."""
        message, hint = self._why_it_ended(self._process.wait())
        with self._lock:
            self._refuse(message, hint)
        self._outgoing.put(None)
        self._greeted.set()
        self._writer.join()
        for mailbox in self._mailboxes.values():
            mailbox.answer = ServerError(*self._refusal or (message, hint))
            mailbox.bell.ring()
        self._mailboxes.clear()
        self.ended = True
        self.bell.ring()

    def _why_it_ended(self, code: int) -> tuple[str, str]:
        with self._stderr:
            self._stderr.seek(0)
            said = self._stderr.read(2000).decode(errors="replace").strip()
        if code == _USAGE and not self._greeted.is_set():
            return f"{self._program} is too old for this package, since it has no `serve`", UPGRADE
        how = f"by signal {-code}" if code < 0 else f"with exit code {code}"
        return (
            f"`{self._program} serve` has ended {how}" + (f": {said}" if said else ""),
            "sessions and runs keep their work; open the session again, or see `ferry ls`",
        )
