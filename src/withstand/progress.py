"""Signs of life from long work, and the way to stop it.

Python handles Ctrl-C only between its own instructions, and only in the main thread. So kernels and model calls
`check_in` many times a second, and a solver that cannot do so runs `interruptibly`. The clock decides when progress
is told, and nothing else.
"""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from contextvars import ContextVar
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple, TypeVar

Result = TypeVar("Result")
Progress = Callable[[int], Any] | None  # called with the number of rows just finished, which may be 0

QUIET_SECONDS = 2.0  # after which `progress` is called again
_WAKE_SECONDS = 0.2  # for a thread that waits on another


class Watch:
    """Counts the finished rows of some chunks. Only the thread that made it calls `progress`."""

    def __init__(self, progress: Progress = None, chunks: int = 1, quiet: float | None = None) -> None:
        self._quiet = quiet or QUIET_SECONDS
        self._progress, self._thread, self._outer = progress, threading.get_ident(), _TASK.get()
        self._finished, self._told, self._spoke = [0] * chunks, 0, time.monotonic()
        self.is_abandoned = False

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker in another process has nobody to tell."""
        return Watch, (None, len(self._finished))

    @contextmanager
    def over(self, chunk: int = 0, rows: int = 0) -> Iterator[None]:
        """Work in this block checks in here, and may count up to `rows` of a chunk as finished."""
        token = _TASK.set(_Task(self, chunk, rows))
        try:
            yield
        finally:
            _TASK.reset(token)

    def finish(self, chunk: int, rows: int) -> None:
        self._finished[chunk] = rows
        self._tell()

    def hear(self, chunk: int = 0, rows: int = 0, finished: int = 0) -> None:
        if self.is_abandoned:
            raise CancelledError
        if finished and self._finished[chunk] < rows:  # the last row waits for the end of its chunk
            self._finished[chunk] = min(self._finished[chunk] + finished, rows - 1)
        if threading.get_ident() == self._thread and time.monotonic() > self._spoke + self._quiet:
            self._tell()
        if self._outer is not None:
            self._outer.watch.hear()

    def _tell(self) -> None:
        self._spoke = time.monotonic()
        if self._progress is not None:
            before, self._told = self._told, sum(self._finished)
            self._progress(self._told - before)


class _Task(NamedTuple):
    watch: Watch
    chunk: int
    rows: int


_TASK: ContextVar[_Task | None] = ContextVar("task", default=None)


def check_in(finished: int = 0) -> None:
    """Say that work goes on, and how many more rows need none. It raises if the run has been given up.

    Kernels may call it too, which takes the GIL for a moment.
    """
    if (task := _TASK.get()) is not None:
        task.watch.hear(task.chunk, task.rows, finished)


def uncounted() -> Any:
    """A block in which rows only finish a step of their work."""
    return Watch().over()


def awaited(results: Iterable[Result], meanwhile: Callable[[], Any] = check_in) -> Iterator[Result]:
    """The same results, made in another thread, so that this one stays awake. That thread does not hold up an exit."""
    queue: SimpleQueue[tuple[Any, BaseException | None]] = SimpleQueue()

    def make() -> None:
        try:
            for result in results:
                queue.put((result, None))
            queue.put((None, StopIteration()))
        except BaseException as error:
            queue.put((None, error))

    threading.Thread(target=make, daemon=True).start()
    while True:
        try:
            result, error = queue.get(timeout=_WAKE_SECONDS)
        except Empty:
            meanwhile()
            continue
        if isinstance(error, StopIteration):
            return
        if error is not None:
            raise error
        yield result


def interruptibly(solver: Callable[..., Result], *arguments: Any, **keywords: Any) -> Result:
    """Call compiled code that releases the GIL. After Ctrl-C it is left to end in the background."""
    return next(awaited(solver(*arguments, **keywords) for _ in range(1)))
