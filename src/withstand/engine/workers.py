"""Handing tasks to joblib's workers, while the caller's thread stays free to tell of progress and to hear Ctrl-C."""

import time
from collections.abc import Callable, Iterable, Iterator
from itertools import takewhile
from typing import Any, TypeVar

from joblib import Parallel, delayed, effective_n_jobs, parallel_config
from joblib.parallel import get_active_backend

from withstand.errors import InputError
from withstand.progress import Watch, awaited

Result = TypeVar("Result")

PATIENCE_SECONDS = 10  # with a cluster that has no workers
_LOST = f"the Dask cluster has lost all its workers, and none came within {PATIENCE_SECONDS} seconds"


def count_workers(n_jobs: int | None) -> int:
    try:
        return int(effective_n_jobs(n_jobs))
    except TimeoutError as error:  # joblib has waited as long
        raise InputError(_LOST) from error


def in_parallel(tasks: Iterable[Callable[[], Result]], n_jobs: int | None, watch: Watch) -> Iterator[Result]:
    """The tasks' results, in order."""
    client = getattr(get_active_backend(prefer="threads")[0], "client", None)  # Dask's
    last_seen = time.monotonic()

    def meanwhile() -> None:
        nonlocal last_seen
        watch.hear()
        if client is None or time.monotonic() < last_seen + 1:
            return
        if _has_workers(client):
            last_seen = time.monotonic()
        elif time.monotonic() > last_seen + PATIENCE_SECONDS:
            raise InputError(_LOST)

    pool = Parallel(n_jobs, prefer="threads", return_as="generator")
    wanted = takewhile(lambda task: not watch.is_abandoned, tasks)
    return awaited(pool(delayed(_locally)(task) for task in wanted), meanwhile)


def _has_workers(client: Any) -> bool:
    try:
        return bool(client.status == "running" and client.nthreads())
    except OSError:  # the scheduler has gone too
        return False


def _locally(task: Callable[[], Result]) -> Result:
    """A model's own joblib calls stay on the worker. Sent back to a cluster, each would cost a round trip."""
    with parallel_config(backend="threading", n_jobs=1):
        return task()
