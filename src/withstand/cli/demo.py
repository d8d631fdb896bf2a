"""`withstand demo`: the whole job on a table that comes with scikit-learn."""

import shlex
from pathlib import Path
from tempfile import TemporaryDirectory

from withstand.cli import console, options
from withstand.cli.outputs import HELD_OUT, MODEL_FILE, REPORTS, check_writable
from withstand.cli.train import Learning

_TARGET, _RADIUS = "diagnosis", "5%range"
_STORY = """\
The Wisconsin breast cancer table (Wolberg, Street and Mangasarian): ten measurements of 569 tumours.
Suppose that each may be off by 5% of its range. How often does a model stay right?
"""


def demo(
    out: options.Folder = Path("withstand-demo"), seed: options.Seed = 0, jobs: options.Jobs = 1
) -> None:
    """Train and audit on a bundled table, and write a report to look at."""
    from sklearn.datasets import load_breast_cancer

    from withstand.cli.auditor import Auditor
    from withstand.cli.radius import Request
    from withstand.cli.tables.table import Table
    from withstand.cli.training import run

    check_writable(out, [*REPORTS, MODEL_FILE, HELD_OUT], [])
    print(_STORY, flush=True)
    bundle = load_breast_cancer(as_frame=True)
    table = bundle.data.filter(like="worst ").rename(columns=lambda name: name.removeprefix("worst "))
    table[_TARGET] = bundle.target_names[bundle.target]
    command = shlex.join(["withstand", "demo", "--seed", str(seed)])
    with TemporaryDirectory() as scratch, console.working() as stdout:
        table.to_csv(path := Path(scratch, "tumours.csv"), index=False)
        auditor = Auditor(options.Auditing(seed=seed, jobs=jobs), command, stdout)
        run(Table(path), _TARGET, Request(5, "%range"), Learning(), auditor, out)
    again = ["withstand", "audit", str(out / MODEL_FILE), str(out / HELD_OUT), "--radius", "10%range"]
    console.tell(
        [
            f"Open {out / 'report.html'} in a browser, or try a larger radius: {shlex.join(again)}",
            f"On a table of your own: withstand train DATA.csv --target COL --radius {_RADIUS} --out run",
        ]
    )
