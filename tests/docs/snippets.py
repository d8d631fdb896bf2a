"""Runs the code blocks of a Markdown page. CONTRIBUTING.md says what is done with each kind."""

import re
import shlex
import tomllib
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path
from typing import NamedTuple

from markdown_it import MarkdownIt

import withstand as ws
from tests.cli.conftest import run as run_command
from withstand.extras import EXTRAS

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").rglob("*.md"))]
PROGRAMS = ("withstand", "python", "python3", "pip", "make", ".")


class Block(NamedTuple):
    kind: str
    code: str
    line: int  # of the page, from 0


def blocks(page):
    """An indented block is a formula or a message, unless it starts as a command does."""
    for token in MarkdownIt().parse(page.read_text(encoding="utf-8")):
        if token.type == "fence" and not token.info.startswith("{"):  # those are Sphinx's directives
            yield Block(token.info, token.content, token.map[0] + 1)
        elif token.type == "code_block" and token.content.removeprefix("$ ").split()[0] in PROGRAMS:
            yield Block("sh", token.content, token.map[0])
        elif token.type == "html_block" and (given := re.match(r"<!-- given(.*)-->", token.content, re.S)):
            yield Block("given", given[1], token.map[0])


def stands_alone(page):
    first = next((block.code for block in blocks(page) if block.kind == "python"), "")
    return "import withstand" in first


def without_digits(text):
    return [" ".join(re.sub(r"[-+]?\d[\d.,]*(e[-+]\d+)?", "#", line).split()) for line in text.splitlines()]


class Reader:
    """Someone who types a page's blocks one after another, in the current folder."""

    def __init__(self, names=()):
        self.names, self.printed = dict(names), ""

    def follow(self, page):
        steps = {
            "python": self.python,
            "given": self.python,
            "sh": self.shell,
            "dockerfile": self.dockerfile,
            "text": self.output,
            "toml": self.perturbation,
        }
        for block in blocks(page):
            try:
                assert block.kind in steps, f"a block needs one of these languages: {', '.join(steps)}"
                steps[block.kind](block, page)
            except Exception as error:
                error.add_note(f"in the block at {page}:{block.line}")
                raise
        return self

    def python(self, block, page):
        with redirect_stdout(StringIO()) as printed:
            exec(compile("\n" * block.line + block.code, page, "exec"), self.names)
        self.printed = printed.getvalue()

    def shell(self, block, page):
        self.printed = ""
        for line in block.code.replace("\\\n", " ").splitlines():
            if words := shlex.split(line, comments=True):
                self.command(words, status=1 if "exits with 1" in line else 0)

    def dockerfile(self, block, page):
        """Nothing is run for an image: `withstand compile` alone takes over a minute."""
        for line in block.code.removeprefix("RUN ").split("&&"):
            words = shlex.split(line)
            self.command([*words, "--help"] if words[0] == "withstand" else words)

    def command(self, words, status=0):
        match words:
            case ["withstand", *arguments, ">", path]:
                self.command(["withstand", *arguments], status)
                Path(path).write_text(self.printed, encoding="utf-8")
            case ["withstand", *arguments]:
                outcome = run_command(*arguments)
                if missing := re.search(r"needs (\w+), from the extra", outcome.err):
                    raise ModuleNotFoundError(outcome.err, name=missing[1])
                assert outcome.status == status, outcome.err
                self.printed += outcome.out
            case ["pip", "install", *wanted]:
                project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
                for each in wanted:
                    source, _, extras = each.removesuffix("]").partition("[")
                    assert source in {".", "SOURCE", "/src/withstand"}.union(*EXTRAS.values())
                    assert {*filter(None, extras.split(","))} <= project["optional-dependencies"].keys()
            case ["make", target, *_]:
                assert f"\n{target}:" in (ROOT / "Makefile").read_text()
            case ["python", script, *options] if script.endswith(".py"):
                source = (ROOT / script).read_text(encoding="utf-8")
                source += "".join(path.read_text("utf-8") for path in imported_beside(ROOT / script, source))
                assert [each for each in options if each.startswith("--") and f'"{each}"' not in source] == []
            case _:
                assert words in (["python3", "-m", "venv", ".venv"], [".", ".venv/bin/activate"])

    def output(self, block, page):
        printed = without_digits(self.printed)
        assert [line for line in without_digits(block.code) if line and line not in printed] == [], (
            self.printed
        )

    def perturbation(self, block, page):
        named = re.match(r"# (\S+\.toml)\n", block.code)
        path = Path(named[1] if named else "snippet.toml")
        path.write_text(block.code, encoding="utf-8")
        ws.Columns.from_toml(path)


def imported_beside(script, source):
    """The scripts in the same folder that this one imports, which may hold its options."""
    names = re.findall(r"^(?:from|import) (\w+)", source, re.MULTILINE)
    return [path for name in names if (path := script.with_name(f"{name}.py")).exists()]
