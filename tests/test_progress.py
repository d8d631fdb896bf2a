"""Long work tells of its progress, and can be stopped. Each run here would take minutes if it could not."""

import os
import signal
import threading
import time

import numpy as np
import pytest
from joblib import parallel_config
from scipy.optimize import Bounds, LinearConstraint, milp
from sklearn.ensemble import RandomForestClassifier

import withstand as ws
from withstand import progress
from withstand.cli import console
from withstand.engine import workers


@pytest.fixture(scope="module")
def forest():
    generator = np.random.default_rng(0)
    X = generator.normal(size=(300, 4))
    y = (X[:, 0] + generator.normal(size=300) > 0).astype(int)
    model = RandomForestClassifier(20, random_state=0).fit(X, y)
    ws.error_mass(model, X[:2], y[:2], ws.Box(1))  # compiles
    return model, X, y


def ctrl_c_after(seconds):
    threading.Timer(seconds, os.kill, [os.getpid(), signal.SIGINT]).start()


@pytest.mark.parametrize("jobs", [1, 2])
def test_ctrl_c_ends_a_kernel_in_every_thread(forest, jobs):
    before, told = set(threading.enumerate()), []
    ctrl_c_after(0.5)
    with pytest.raises(KeyboardInterrupt):
        ws.error_mass(*forest, ws.Box(1), draws=10**8, n_jobs=jobs, progress=told.append)
    assert sum(told) < 100
    for thread in set(threading.enumerate()) - before:
        thread.join(60)
        assert not thread.is_alive()


def test_ctrl_c_does_not_wait_for_a_solver():
    weights = np.random.default_rng(0).integers(100, size=(6, 50))
    halves, ended = weights.sum(axis=1) // 2, threading.Event()

    def solve():
        split = LinearConstraint(weights, halves, halves)
        milp(np.zeros(50), integrality=1, bounds=Bounds(0, 1), constraints=split, options={"time_limit": 3})
        ended.set()

    ctrl_c_after(0.2)
    with pytest.raises(KeyboardInterrupt):
        progress.interruptibly(solve)
    assert not ended.is_set()
    ended.wait()


@pytest.mark.parametrize("kind", ["kernel", "pruned", "black box"])
def test_rows_are_counted_inside_a_chunk_and_add_up(forest, monkeypatch, kind):
    model, X, y = forest
    monkeypatch.setattr(progress, "QUIET_SECONDS", 1e-9)
    noise, draws = (ws.Box(1), 300_000) if kind == "kernel" else (ws.Ball(1), 5_000)
    told, threads = [], set()

    def tell(rows):
        told.append(rows)
        threads.add(threading.get_ident())

    ws.error_mass(
        model.predict if kind == "black box" else model, X[:60], y[:60], noise, draws, progress=tell
    )
    assert sum(told) == 60 and min(told) >= 0 and told[-1] > 0
    assert np.count_nonzero(told) > 2 and threads == {threading.get_ident()}


def test_an_error_in_the_callback_ends_the_kernel(forest, monkeypatch):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 1e-9)
    with pytest.raises(ZeroDivisionError):
        ws.error_mass(*forest, ws.Box(1), draws=10**8, progress=lambda rows: 1 / 0)


def test_a_log_gets_a_line_while_one_step_lasts(monkeypatch, capsys):
    monkeypatch.setattr(console, "_QUIET_SECONDS", 0.01)
    with console.progress("Waiting", 4) as meter:
        meter.advance(1)
        assert any(time.sleep(0.02) or "Waiting: 25%" in capsys.readouterr().err for _ in range(1000))


def test_a_cluster_that_loses_its_workers_is_named(loopback, cluster, monkeypatch):
    monkeypatch.setattr(workers, "PATIENCE_SECONDS", 0.5)
    monkeypatch.setattr(progress, "QUIET_SECONDS", 1e-9)
    with (
        loopback.Client(cluster),
        parallel_config(backend="dask"),
        pytest.raises(ws.InputError, match="lost all its workers"),
    ):
        X = np.zeros((4000, 1))
        ws.error_mass(
            lambda X: X[:, 0] > 0,
            X,
            X[:, 0] > 0,
            ws.Box(1),
            n_jobs=-1,
            progress=lambda rows: cluster.scale(0),
        )
