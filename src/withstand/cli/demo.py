"""`withstand demo`: the whole job on a table that comes with scikit-learn."""

import shlex
from pathlib import Path

from withstand.cli import console, options
from withstand.workflows.outputs import HELD_OUT, REPORTS, check_writable
from withstand.workflows.settings import Auditing

_STORY = """\
The Wisconsin breast cancer table (Wolberg, Street and Mangasarian): ten measurements of 569 tumours.
Suppose that each may be off by 10% of its range. How often does a model stay right?
"""


def demo(
    out: options.Folder = Path("withstand-demo"), seed: options.Seed = 0, jobs: options.Jobs = 1
) -> None:
    """Train and audit on a bundled table, and write a report to look at."""
    from withstand.storage.opening import MODEL_FILE
    from withstand.workflows.auditor import Auditor
    from withstand.workflows.training import train_demo

    check_writable(out, [*REPORTS, MODEL_FILE, HELD_OUT], [])
    print(_STORY, flush=True)
    command = shlex.join(["withstand", "demo", "--seed", str(seed)])
    with console.working():
        finished = train_demo(Auditor(Auditing(seed=seed, jobs=jobs), out, command, console.progress))
    console.deliver(finished)
    again = ["withstand", "audit", str(out / MODEL_FILE), str(out / HELD_OUT), "--radius", "5%range"]
    console.tell(
        [
            f"Open {out / 'report.html'} in a browser, or try another radius: {shlex.join(again)}",
            "On a table of your own: withstand train DATA.csv --target COL --radius 2% --out run",
        ]
    )
