import doctest
import importlib
import pkgutil
import subprocess
import sys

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
