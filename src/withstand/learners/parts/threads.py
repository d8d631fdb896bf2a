"""Threads for kernels that a fit calls hundreds of times, where joblib's cost for each call would show."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self

from joblib import effective_n_jobs

from withstand.errors import check_jobs

_LEAST_WORK = 100_000  # values that are worth a thread


class Threads:
    """A context that runs independent pieces of work. Results must not depend on how they are cut."""

    def __init__(self, n_jobs: int | None = 1) -> None:
        check_jobs(n_jobs)
        self.count = int(effective_n_jobs(n_jobs))
        self._pool = ThreadPoolExecutor(self.count)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self._pool.shutdown(cancel_futures=True)

    def each(self, work: Callable[[slice], Any], parts: Iterable[slice]) -> None:
        """Do the work on every part, and wait for it."""
        pieces = list(parts)
        run = self._pool.map if self.count > 1 and len(pieces) > 1 else map
        list(run(work, pieces))

    def over(self, work: Callable[[slice], Any], size: int, cost: int) -> None:
        """Share out `size` things, each of which has `cost` values."""
        count = max(min(self.count, size, size * cost // _LEAST_WORK), 1)
        self.each(work, (slice(size * part // count, size * (part + 1) // count) for part in range(count)))
