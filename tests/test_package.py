import subprocess
import sys

import pytest

import withstand as ws


@pytest.mark.parametrize("name", ws.__all__)
def test_every_export_loads(name):
    assert getattr(ws, name).__doc__


def test_the_core_imports_no_optional_library():
    program = (
        "import sys, withstand; assert 'numpy' not in sys.modules; from withstand import *;"
        "assert not {'torch', 'xgboost', 'lightgbm', 'dask'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
