"""The command line. Commands import the library when they run, so that `--help` stays quick."""

import re
import shlex
import sys
import traceback
from collections.abc import Sequence
from typing import Annotated

import typer

from withstand import __version__
from withstand.cli import audit, compare, compile, console, demo, export, init, plan, predict, train
from withstand.errors import InputError

BAD_INPUT, CRASH = 2, 3  # 1 is kept for a requirement that fails

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
for _command in (
    demo.demo,
    init.init,
    train.train,
    audit.audit,
    predict.predict,
    compare.compare,
    plan.plan,
    export.export,
    compile.compile,
):
    app.command()(_command)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"withstand {__version__}")
        raise typer.Exit


@app.callback()
def _program(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    """Audit, train and certify classifiers whose inputs may be off. Start with `withstand demo`.

    Exit status: 0 on success, 1 when a requirement fails, 2 for bad input.
    """


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command of the command line.

    Parameters
    ----------
    arguments : list of str, optional
        What follows ``withstand``. By default they are those of the process.

    Returns
    -------
    int
        The exit status: 0 on success, 1 when a requirement fails, 2 for bad input and 3 for a crash.

    Examples
    --------
    >>> from withstand.cli import main
    >>> main(["--version"])
    withstand ...
    0
    """
    given = list(sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if arguments is None and sys.stdout is sys.__stdout__:  # the process is ours
        console.reserve_stdout()
    try:
        with console.library_warnings() as cautions:
            status = app(given, "withstand", standalone_mode=False, obj=shlex.join(["withstand", *given]))
    except InputError as error:
        console.say(re.sub(r"\b(give|or) (within|threshold)=", r"\1 --\2", str(error)), "error: ")
        return BAD_INPUT
    except typer.TyperException as error:
        console.say(error.format_message(), "error: ")
        return BAD_INPUT
    except Exception:
        traceback.print_exc()
        return CRASH
    console.tell(cautions=cautions)
    return int(status or 0)
