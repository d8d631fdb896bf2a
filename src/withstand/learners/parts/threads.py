"""Threads for kernels that a fit calls hundreds of times, where joblib's cost for each call would show."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from numbers import Integral
from typing import Any, Self

from joblib import effective_n_jobs

from withstand.errors import InputError

_LEAST_WORK = 100_000  # values that are worth a thread


class Threads:
    """A context that runs independent pieces of work. Results must not depend on how they are cut."""

    def __init__(self, n_jobs: int | None = 1) -> None:
        if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
            raise InputError(f"n_jobs must be a whole number other than 0, not {n_jobs!r}")
        self.count = int(effective_n_jobs(n_jobs))
        self._pool = ThreadPoolExecutor(self.count)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self._pool.shutdown(cancel_futures=True)

    def each(self, work: Callable[[slice], Any], parts: Iterable[slice]) -> None:
        pieces = list(parts)
        list((self._pool.map if min(self.count, len(pieces)) > 1 else map)(work, pieces))

    def over(self, work: Callable[[slice], Any], size: int, cost: int) -> None:
        """Share out `size` things, each of which has `cost` values."""
        count = max(min(self.count, size, size * cost // _LEAST_WORK), 1)
        self.each(work, (slice(size * part // count, size * (part + 1) // count) for part in range(count)))
