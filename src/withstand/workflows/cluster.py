"""Where the rows are worked on: in threads, or on a Dask cluster."""

from collections.abc import Iterator
from contextlib import contextmanager

from joblib import parallel_config

from withstand.errors import InputError, first_line
from withstand.extras import optional

PATIENCE_SECONDS = 10


@contextmanager
def workers(scheduler: str | None, jobs: int) -> Iterator[int]:
    """The `n_jobs` to pass on. With a scheduler, joblib sends its work there while the block lasts."""
    if scheduler is None:
        yield jobs
        return
    distributed = optional("distributed", "--scheduler")
    try:
        client = distributed.Client(scheduler, timeout=PATIENCE_SECONDS)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {scheduler}: {first_line(error)}") from error
    with client:
        try:
            client.wait_for_workers(1, timeout=PATIENCE_SECONDS)
        except TimeoutError as error:
            raise InputError(f"the Dask scheduler at {scheduler} has no workers") from error
        with parallel_config(backend="dask"):
            yield -1
