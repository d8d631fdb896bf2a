"""Compiling and caching rest on numba's internals, so these tests fail if those move."""

import errno
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from numba.core import caching, config

from withstand import compiling, kernels, randomness
from withstand.references import by_reference

tried = pytest.mark.skipif(not compiling.IS_TRIED, reason="this release of numba keeps its own cache")


class Inner(NamedTuple):
    step: float


@by_reference
class Outer(NamedTuple):
    values: np.ndarray
    inner: Inner


@kernels.subroutine
def _step_of(inner):
    return inner.step


def _advance(outer):
    for index in range(len(outer.values)):
        outer.values[index] += _step_of(outer.inner)


def compiles():
    """Run a fresh kernel, and say whether it had to be compiled."""
    kernel, outer = kernels.kernel(_advance), Outer(np.arange(3.0), Inner(0.5))
    kernel(outer)
    assert outer.values.tolist() == [0.5, 1.5, 2.5]
    return not kernel.stats.cache_hits


@pytest.fixture
def cache(monkeypatch, tmp_path):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    config.reload_config()
    monkeypatch.setattr(compiling, "refusals", [])
    yield tmp_path
    monkeypatch.undo()
    config.reload_config()


def failing(code):
    def fail(*arguments):
        raise OSError(code, os.strerror(code))

    return fail


def test_a_release_of_numba_that_was_not_tried_compiles_and_caches_in_its_own_way(cache, monkeypatch):
    for module in (compiling, kernels):
        monkeypatch.setattr(module, "IS_TRIED", False)
    assert compiles() and not compiles()
    monkeypatch.setattr(kernels, "_digest_of_kernels", lambda module: "upgraded")
    assert compiles()


@tried
def test_a_read_only_cache_is_read(cache, monkeypatch):
    assert compiles()
    monkeypatch.setattr(caching._CacheLocator, "ensure_cache_path", failing(errno.EROFS))
    assert not compiles()


@tried
def test_a_cache_that_takes_nothing_is_named_once(cache, monkeypatch):
    monkeypatch.setattr(caching._CacheLocator, "ensure_cache_path", failing(errno.EROFS))
    with pytest.warns(UserWarning, match="Read-only file system.*NUMBA_CACHE_DIR.*withstand compile") as seen:
        assert compiles() and compiles()
    assert len(seen) == 1


@tried
def test_a_full_disk_does_not_pass_off_an_older_release_as_this_one(cache, monkeypatch):
    assert compiles()
    monkeypatch.setattr(kernels, "_digest_of_kernels", lambda module: "upgraded")
    monkeypatch.setattr(caching.IndexDataCacheFile, "_save_data", failing(errno.ENOSPC))
    with pytest.warns(UserWarning, match="No space left"):
        assert compiles() and compiles()


def test_a_reference_leaves_its_arrays_as_it_found_them(cache):
    outer = Outer(np.zeros(3), Inner(1.0))
    for kind in (kernels.kernel, kernels.allocating_kernel):
        kernel = kind(_advance)
        kernel(outer)
        before = sys.getrefcount(outer.values)
        kernel(outer)
        after = sys.getrefcount(outer.values)
        assert after == before
        for index in cache.rglob("*.nbi"):
            index.unlink()


@tried
def test_cached_kernels_are_stamped_with_all_their_sources():
    randomness.row_keys(0, [0])
    files = [folder._cache_file for folder in randomness._absorb._cache.folders]
    index = next(Path(each._index_path) for each in files if each._load_index())
    assert kernels._digest_of_kernels("withstand.randomness").encode() in index.read_bytes()


def test_a_change_to_a_callee_compiles_its_callers_again(monkeypatch):
    caller, callee = "withstand.engine.provers.forest.rows", "withstand.perturbations.laws"
    digest, source = kernels._digest_of_kernels.__wrapped__, kernels._source
    before = digest(caller), digest("withstand.randomness")
    monkeypatch.setattr(
        kernels, "_source", lambda name: (source(name)[0] + b"#" * (name == callee), source(name)[1])
    )
    assert digest(caller) != before[0] and digest("withstand.randomness") == before[1]


_PROGRAM = """
import numpy as np, withstand as ws
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier
X = np.random.default_rng(0).normal(size=(80, 3))
y = (X[:, 0] + X[:, 1] * X[:, 2] > 0).astype(int)
box = ws.Box(0.4)
for model in (
    RandomForestClassifier(6, random_state=0), GradientBoostingClassifier(n_estimators=6, random_state=0),
    DecisionTreeClassifier(random_state=0), LogisticRegression(), ws.RobustTreeClassifier(box),
    ws.RobustBoostingClassifier(box, n_estimators=3, max_depth=2),
):
    model.fit(X, y)
    for noise in (box, ws.Ball(0.5), ws.Columns({0: {"radius": 0.5, "step": 0.1}, 1: {"sigma": 0.2}}, default="exact")):
        rows = ws.audit(model, X[:6], y[:6], noise, rho=0.1, draws=300).rows
        print(rows["error_mass"].round(9).tolist(), rows["verdict"].tolist())
"""


def test_the_interpreter_gives_the_results_of_the_compiled_kernels(capsys):
    exec(_PROGRAM, {})
    command, environment = (
        [sys.executable, "-W", "error::RuntimeWarning", "-c", _PROGRAM],
        os.environ | {"NUMBA_DISABLE_JIT": "1"},
    )
    interpreted = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert interpreted.stdout == capsys.readouterr().out, interpreted.stderr
