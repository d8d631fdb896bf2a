"""`withstand demo`: the whole job on a table that comes with scikit-learn."""

import shlex
from pathlib import Path

from withstand.cli import console, options
from withstand.workflows.outputs import HELD_OUT, REPORTS, check_writable
from withstand.workflows.settings import Auditing

_STORY = """\
The Wisconsin breast cancer table (Wolberg, Street and Mangasarian): 30 readings of 569 tumours.
No reading is exact. Does a model's diagnosis survive that?
"""


def demo(
    out: options.Folder = Path("withstand-demo"), seed: options.Seed = 0, jobs: options.Jobs = 1
) -> None:
    """See which of a model's decisions survive small errors, on a bundled table, and get a report."""
    from withstand.storage.opening import MODEL_FILE
    from withstand.workflows import demo as workflow
    from withstand.workflows.auditor import Auditor

    check_writable(out, [*REPORTS, MODEL_FILE, HELD_OUT], [])
    print(_STORY, flush=True)
    command = shlex.join(["withstand", "demo", "--seed", str(seed)])
    with console.working():
        finished = workflow.demo(Auditor(Auditing(seed=seed, jobs=jobs), out, command, console.progress))
    print(finished.text, end="\n\n", flush=True)
    again = ["withstand", "audit", str(out / MODEL_FILE), str(out / HELD_OUT), "--radius", "3%"]
    console.tell(
        [
            *finished.notes,
            f"Open {out / 'report.html'} in a browser for the columns to blame and every fragile row.",
            f"Try another size of error: {shlex.join(again)}",
            "Audit your own model: withstand audit MODEL DATA.csv --target COL --radius 2% --out audit",
            "Or train one: withstand train DATA.csv --target COL --radius 2% --out run",
        ]
    )
