"""What the commands say on standard error: progress, notes and warnings."""

import os
import sys
import threading
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stdout
from typing import TYPE_CHECKING, Any

import typer

if TYPE_CHECKING:
    from withstand.workflows.auditor import Finished

_QUIET_SECONDS = 8  # between lines of progress in a log


def say(text: object, prefix: str = "") -> None:
    """One line on standard error. Control characters, which users' text may bring, are shown and not obeyed."""
    line = " ".join(str(text).splitlines())
    print(
        prefix + "".join(c if c.isprintable() else repr(c)[1:-1] for c in line), file=sys.stderr, flush=True
    )


def tell(notes: Iterable[str] = (), cautions: Iterable[str] = ()) -> None:
    """Commands call this last, so that a refusal is the only line that a failed run prints."""
    for note in notes:
        say(note)
    for caution in cautions:
        say(caution, "warning: ")


def deliver(finished: "Finished") -> None:
    """Print an audit, and exit with 1 if a requirement failed."""
    print(finished.text.rstrip("\n"), flush=True)
    tell(finished.notes, finished.warnings)
    if not finished.passed:
        raise typer.Exit(1)


class Meter:
    """The progress of one stage: a bar on a terminal, and a line now and then in a log."""

    def __init__(self, title: str, total: float | None, bar: Any) -> None:
        self.total = total  # may be revised as a file is read
        self._title, self._bar, self._done = title, bar, 0.0
        self._task = bar.add_task(title, total=total)

    def advance(self, amount: float) -> None:
        self.reach(self._done + amount)

    def reach(self, done: float) -> None:
        self._done = done
        self._bar.update(self._task, completed=done, total=self.total)

    def log(self, ended: threading.Event) -> None:
        """This has a thread of its own, so that a line comes even while one step takes long."""
        while not ended.wait(_QUIET_SECONDS):
            say(f"{self._title}: {min(self._done / self.total, 0.99) if self.total else 0:.0%}")


@contextmanager
def progress(title: str, total: float | None = None) -> Iterator[Meter]:
    from rich import progress as bars
    from rich.console import Console

    console = Console(file=sys.stderr)
    columns = [
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
    ]
    with bars.Progress(
        *columns, bars.TimeElapsedColumn(), console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        meter, ended = Meter(title, total, bar), threading.Event()
        if bar.disable:
            threading.Thread(target=meter.log, args=[ended], daemon=True).start()
        try:
            yield meter
        finally:
            ended.set()


def reserve_stdout() -> None:
    """Send what compiled code prints, as HiGHS now and then does, to standard error.

    This lasts until the process ends, since that is when C flushes its buffers.
    """
    sys.stdout.flush()
    results = os.dup(1)
    os.dup2(2, 1)
    # A narrow locale must not lose a finished audit.
    sys.stdout = os.fdopen(results, "w", encoding=sys.stdout.encoding, errors="backslashreplace")


@contextmanager
def working() -> Iterator[None]:
    """Keep what models print out of standard output. Say once if numba starts to compile."""
    from numba.core import event

    class Notice(event.Listener):  # a kernel that comes from the cache raises no event
        given = False

        def on_start(self, started: Any) -> None:
            if not self.given:
                self.given = True
                say("Compiling numeric kernels. This can take half a minute, and later runs reuse them.")

        def on_end(self, ended: Any) -> None:
            pass

    with event.install_listener("numba:compile", Notice()), redirect_stdout(sys.stderr):
        yield


@contextmanager
def library_warnings() -> Iterator[list[str]]:
    """Gather Python's warnings as single lines, each once, without the source lines that come with them."""
    gathered: list[str] = []

    def gather(message: Warning | str, *details: Any, **more: Any) -> None:
        line = " ".join(str(message).split())
        if line not in gathered:
            gathered.append(line)

    with warnings.catch_warnings():
        warnings.showwarning = gather
        yield gathered
