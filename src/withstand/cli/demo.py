"""`withstand demo`: the whole job on a table that comes with scikit-learn."""

import shlex
from pathlib import Path
from tempfile import TemporaryDirectory

from withstand.cli import console, options
from withstand.cli.outputs import HELD_OUT, MODEL_FILE, REPORTS, check_writable
from withstand.cli.train import Learning

_TARGET = "diagnosis"
_STORY = """\
The Wisconsin breast cancer table (Wolberg, Street and Mangasarian): ten measurements of 569 tumours.
Suppose that each may be off by 10% of its range. How often does a model stay right?
"""


def demo(
    out: options.Folder = Path("withstand-demo"), seed: options.Seed = 0, jobs: options.Jobs = 1
) -> None:
    """Train and audit on a bundled table, and write a report to look at."""
    from sklearn.datasets import load_breast_cancer

    from withstand.cli.auditor import Auditor
    from withstand.cli.radius import Request
    from withstand.cli.training import run
    from withstand.data.tables.formats import open_table

    check_writable(out, [*REPORTS, MODEL_FILE, HELD_OUT], [])
    print(_STORY, flush=True)
    bundle = load_breast_cancer(as_frame=True)
    table = bundle.data.filter(like="worst ").rename(columns=lambda name: name.removeprefix("worst "))
    table[_TARGET] = bundle.target_names[bundle.target]
    command = shlex.join(["withstand", "demo", "--seed", str(seed)])
    with TemporaryDirectory() as scratch, console.working() as stdout:
        table.to_csv(path := Path(scratch, "tumours.csv"), index=False)
        auditor = Auditor(options.Auditing(seed=seed, jobs=jobs), command, stdout)
        run(open_table(path), _TARGET, Request(10, "%range"), Learning(holdout=0.4), auditor, out)
    again = ["withstand", "audit", str(out / MODEL_FILE), str(out / HELD_OUT), "--radius", "5%range"]
    console.tell(
        [
            f"Open {out / 'report.html'} in a browser, or try another radius: {shlex.join(again)}",
            "On a table of your own: withstand train DATA.csv --target COL --radius 2% --out run",
        ]
    )
