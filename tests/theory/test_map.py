"""docs/papers.md names only functions and tests that exist, and leaves no statement out."""

import re
from functools import reduce
from pathlib import Path

import pytest

import withstand as ws

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs" / "papers.md").read_text(encoding="utf-8")
STATEMENTS = {
    "Raman": "Definition 1, Definition 2, Definition 3, Theorem 2.1, Theorem 3.1, Lemma 3.2, Lemma 3.3, Lemma 4.1, "
    "Theorem 4.2, Theorem 4.3, Lemma 5.1, Theorem 5.2, Theorem 5.3, Definition 4, Definition 5, Theorem 5.4",
    "Ashtiani": "Theorem 1, Theorem 2, Definition 3, Definition 4, Definition 5, Remark 6, Lemma 7, Definition 8, "
    "Definition 9, Algorithm 1, Theorem 10, Lemma 11, Property 1, Definition 12, Lemma 13, Lemma 14, Theorem 15, "
    "Corollary 16",
}


def test_every_function_exists():
    names = re.findall(r"`ws\.([\w.]+)`", PAGE)
    assert len(names) > 50
    assert [
        name
        for name in names
        if reduce(lambda owner, part: getattr(owner, part, None), name.split("."), ws) is None
    ] == []


def test_every_test_exists():
    tests = re.findall(r"`([\w/]+\.py)::(\w+)`", PAGE)
    assert len(tests) == PAGE.count("::") > 30
    sources = {file: (ROOT / "tests" / file).read_text(encoding="utf-8") for file, _ in tests}
    assert [name for file, name in tests if f"\ndef {name}(" not in sources[file]] == []


@pytest.mark.parametrize("paper", STATEMENTS)
def test_every_statement_has_a_function_and_a_test(paper):
    section = PAGE.split(f"\n### {paper}")[1].split("\n#")[0]
    rows = [line.split("|")[1:4] for line in section.splitlines() if line.startswith("| ")][1:]
    assert all("`ws." in function and ("::" in test or "simulated" in test) for _, function, test in rows)
    mapped = {name.strip() for statement, _, _ in rows for name in statement.split(":")[0].split(",")}
    assert set(STATEMENTS[paper].split(", ")) <= mapped
