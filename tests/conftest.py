import os

import pytest

# The tests run in several processes, whose libraries would otherwise each start a thread for every core.
for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ.setdefault(variable, "1")


@pytest.fixture
def loopback(monkeypatch):
    """Dask, without its probe of a public address."""
    distributed = pytest.importorskip("distributed")
    monkeypatch.setattr("distributed.utils._get_ip", lambda *arguments, **keywords: "127.0.0.1")
    return distributed


@pytest.fixture
def cluster(loopback):
    """Two workers in this process."""
    with loopback.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        processes=False,
        protocol="tcp://",
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    ) as local:
        yield local
