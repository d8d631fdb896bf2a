import csv
import io
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from withstand.errors import InputError
from withstand.files import staged, write_csv


def test_an_interrupted_write_leaves_earlier_files_whole(tmp_path):
    (tmp_path / "kept").write_text("earlier")
    with pytest.raises(KeyboardInterrupt), staged(tmp_path) as scratch:
        (scratch / "kept").write_text("half")
        raise KeyboardInterrupt
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("kept", "earlier")]


def test_what_a_killed_run_left_is_cleared_and_what_a_live_one_writes_is_not(tmp_path):
    program = (
        "import sys; from withstand.files import staged\n"
        "with staged(sys.argv[1]) as scratch: (scratch / 'half').touch(); print(flush=True); input()"
    )
    (tmp_path / ".withstand-notes").mkdir()
    (tmp_path / ".withstand-notes" / "mine").touch()
    with subprocess.Popen(
        [sys.executable, "-c", program, tmp_path], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as run:
        run.stdout.readline()
        with staged(tmp_path):
            assert len(list(tmp_path.glob("*/half"))) == 1
        run.kill()
    with staged(tmp_path) as scratch:
        (scratch / "whole").touch()
    assert sorted(path.name for path in tmp_path.rglob("*")) == [".withstand-notes", "mine", "whole"]


def test_a_file_in_the_way_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="cannot write to"), staged(tmp_path / "file"):
        pass


def written(table):
    file = io.StringIO(newline="")
    write_csv(table, file)
    return file.getvalue()


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", "\r=1", "  =1", "-1\n=1"])
def test_formulas_become_text(text):
    table = pd.DataFrame({text: [text], "category": pd.Categorical([text])})
    assert list(csv.reader(io.StringIO(written(table), newline=""))) == [
        [f"'{text}", "category"],
        [f"'{text}"] * 2,
    ]


def test_all_else_reads_back_as_it_was():
    table = pd.DataFrame(
        {
            "number": [-1e-300, np.nan, 0.1 + 0.2, 1.0],
            "text": ['a,"b"\nc', None, "-1", "é=+"],
            "whole": [-1, 0, 1, 2**60],
        }
    )
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(written(table))), table)
