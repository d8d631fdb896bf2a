import doctest
import importlib
import pkgutil
import subprocess
import sys
from pathlib import Path

import pytest

import withstand as ws

MODULES = [
    module.name
    for module in pkgutil.walk_packages(ws.__path__, "withstand.")
    if "__main__" not in module.name
]


def test_the_examples_in_docstrings_hold():
    results = []
    for name in MODULES:
        try:
            results.append(doctest.testmod(importlib.import_module(name)))
        except ImportError as error:  # without the extra
            assert "torch" in str(error).lower()
    assert sum(result.attempted for result in results) > 5
    assert not any(result.failed for result in results)


@pytest.mark.parametrize("name", ws.__all__)
def test_every_export_loads(name):
    assert getattr(ws, name).__doc__


def test_the_core_imports_no_optional_library():
    program = (
        "import sys, withstand; assert 'numpy' not in sys.modules; from withstand import *;"
        "assert not {'torch', 'xgboost', 'lightgbm', 'dask'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_cached_kernels_are_stamped_with_all_their_sources():
    """This rests on numba's internals, so it fails if they move."""
    from withstand import kernels, randomness

    randomness.row_keys(0, [0])
    cache = randomness._absorb._cache._cache_file
    assert cache._load_index()
    assert kernels._digest_of_kernels("withstand.randomness").encode() in Path(cache._index_path).read_bytes()


def test_a_change_to_a_callee_compiles_its_callers_again(monkeypatch):
    from withstand import kernels

    caller, callee = "withstand.engine.provers.forest.rows", "withstand.perturbations.laws"
    digest, source = kernels._digest_of_kernels.__wrapped__, kernels._source
    before = digest(caller), digest("withstand.randomness")
    monkeypatch.setattr(
        kernels, "_source", lambda name: (source(name)[0] + b"#" * (name == callee), source(name)[1])
    )
    assert digest(caller) != before[0] and digest("withstand.randomness") == before[1]
