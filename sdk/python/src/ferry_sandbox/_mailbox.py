"""What has arrived for one call. The server's thread puts it there, and the caller's threads or tasks take it."""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ._errors import FerryError, RefusedError
from ._wire import Json

SLACK = 16 << 20
"""How many bytes of a stream are kept while nobody reads it."""


class Bell:
    """Wakes all who wait for a call, whenever something has arrived."""

    def __init__(self) -> None:
        self._listeners: set[Callable[[], None]] = set()

    @contextmanager
    def waking(self, wake: Callable[[], None]) -> Iterator[None]:
        self._listeners.add(wake)
        try:
            yield
        finally:
            self._listeners.discard(wake)

    def ring(self) -> None:
        for wake in self._listeners.copy():
            wake()


class Pipe:
    """The unread chunks of stdout or stderr. The server sends only so much more than `acknowledge` has been told of."""

    def __init__(self, name: str, acknowledge: Callable[[int], None]) -> None:
        self.reader: object = None
        """The thread or task that has last read from the pipe."""
        self._name = name
        self._acknowledge = acknowledge
        self._lock = threading.Lock()
        self._chunks: deque[bytes] = deque()
        self._received = 0
        self._taken = 0
        self._acknowledged = 0
        self._overflowed = False

    def put(self, chunk: bytes) -> None:
        with self._lock:
            self._received += len(chunk)
            if chunk and not self._overflowed:
                self._chunks.append(chunk)

    def readable(self) -> bool:
        return bool(self._chunks) or self._overflowed

    def take(self) -> bytes:
        """Return the next chunk, or no bytes if none has come."""
        with self._lock:
            if self._overflowed:
                raise RefusedError(
                    f"more than {SLACK >> 20} MiB of {self._name} came while nobody read it, so it was not kept",
                    "read it in a thread or task of its own; the command's result has its start and its end",
                )
            chunk = self._chunks.popleft() if self._chunks else b""
            self._taken += len(chunk)
            self._acknowledge_up_to(self._taken)
            return chunk

    def relieve(self, *, may_be_read: bool) -> None:
        """Let the command write on. Past SLACK, it waits for a reader that may come back, and otherwise the chunks are dropped."""
        with self._lock:
            if self._received - self._taken > SLACK and not may_be_read:
                self._overflowed = True
                self._chunks.clear()
            self._acknowledge_up_to(self._received if self._overflowed else min(self._received, self._taken + SLACK))

    def abandon(self) -> None:
        """Say that the last reader will not come back."""
        self.reader = None

    def _acknowledge_up_to(self, total: int) -> None:
        if total > self._acknowledged:
            self._acknowledge(total - self._acknowledged)
            self._acknowledged = total


class Mailbox:
    """The events, output and answer of one call."""

    def __init__(self, call: int, bell: Bell, acknowledge: Callable[[str, int], None], *, piped: bool) -> None:
        self.call = call
        self.bell = bell
        self.piped = piped
        """Whether output goes to the pipes. If not, it is among the news."""
        self.news: deque[tuple[str, Json]] = deque()
        """The method and parameters of each notification."""
        self.pipes = {
            "stdout": Pipe("stdout", lambda count: acknowledge("stdout", count)),
            "stderr": Pipe("stderr", lambda count: acknowledge("stderr", count)),
        }
        self.answer: Json | FerryError | None = None

    def answered(self) -> bool:
        return self.answer is not None

    def next_news(self) -> tuple[str, Json] | None:
        try:
            return self.news.popleft()
        except IndexError:
            return None
