"""Every snippet of the README and the manual runs, and every page and public name can be found."""

import re
import shutil
from contextlib import chdir, contextmanager
from pathlib import Path

import pandas as pd
import pytest

import withstand as ws
from tests.docs.snippets import PAGES, ROOT, Reader, blocks, stands_alone
from tests.test_docstrings import RESULTS
from withstand.extras import EXTRAS

TUTORIAL = ROOT / "docs" / "tutorial.md"


@contextmanager
def skipped_without_an_extra():
    try:
        yield
    except ModuleNotFoundError as error:
        if any(error.name in modules for modules in EXTRAS.values()):
            pytest.skip(f"needs {error.name}")
        raise


@pytest.fixture(scope="module")
def tutorial(tmp_path_factory):
    """The folder and the names that the tutorial leaves."""
    with chdir(folder := tmp_path_factory.mktemp("tutorial")), skipped_without_an_extra():
        return folder, Reader().follow(TUTORIAL).names


@pytest.mark.parametrize(
    "page", [page for page in PAGES if page != TUTORIAL and any(blocks(page))], ids=lambda page: page.name
)
def test_a_page_runs_as_printed(page, tutorial, tmp_path):
    folder, names = tutorial
    with chdir(shutil.copytree(folder, tmp_path / "reader")), skipped_without_an_extra():
        Reader({} if stands_alone(page) else names).follow(page)


def test_the_tutorial_ends_with_a_signed_report_and_a_shipped_model(tutorial):
    folder, names = tutorial
    assert "Signature" in (folder / "signed" / "report.html").read_text(encoding="utf-8")
    shipped = ws.load(folder / "model.onnx").predict(names["X"])
    assert shipped.tolist() == pd.read_csv(folder / "graded.csv")["prediction"].tolist()


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("```python\nundefined\n```", NameError),
        ("```python\nprint('PASS 1')\n```\n```text\nFAIL 1\n```", AssertionError),
        ("```sh\nwithstand plan --no-such-option\n```", AssertionError),
        ("    withstand plan --no-such-option", AssertionError),
        ("```sh\nwithstand --version  # exits with 1\n```", AssertionError),
        ("```sh\npip install withstand\n```", AssertionError),
        ("```sh\nmake nothing\n```", AssertionError),
        ("    python benchmarks/trees.py --no-such-option", AssertionError),
        ("```toml\n[columns]\narea = { radios = 1 }\n```", ws.InputError),
        ("```\nno language\n```", AssertionError),
    ],
)
def test_a_faulty_snippet_fails(text, error, tmp_path):
    with chdir(tmp_path), pytest.raises(error):
        Path("page.md").write_text(text)
        Reader().follow(Path("page.md"))


def test_the_readme_links_to_every_page():
    linked = re.findall(r"\]\(docs/([\w-]+\.md)", (ROOT / "README.md").read_text(encoding="utf-8"))
    assert {*linked} == {page.name for page in (ROOT / "docs").glob("*.md")} - {"index.md"}


def test_the_reference_has_every_public_name():
    reference = "".join(page.read_text(encoding="utf-8") for page in (ROOT / "docs" / "api").glob("*.rst"))
    listed = re.findall(r"^\.\. auto\w+:: withstand\.(\S+)", reference, re.MULTILINE)
    wanted = {name.rpartition(".")[2] for name in [*ws.__all__, *RESULTS]} - {"Capacity", "Guarantee"}
    assert wanted - {name.rpartition(".")[2] for name in listed} == set()
