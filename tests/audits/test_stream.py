"""An audit in chunks, against one audit of the whole table."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

import withstand as ws
from tests.audits.problems import RULES, STUMP, mixed_table, pipeline, positive
from withstand.audits import chunks as chunking
from withstand.audits import record
from withstand.audits.stream import audit_chunks
from withstand.models import importing
from withstand.models.geometry import Opaque


def split(size, *parts):
    return (tuple(part[first : first + size] for part in parts) for first in range(0, len(parts[0]), size))


@pytest.fixture
def small_samples(monkeypatch):
    for module in (record, chunking):
        monkeypatch.setattr(module, "sample_limit", lambda problem: 60)


def by_hand(X):
    return np.where(X.area + 2 * X.heat.fillna(0) + (X.site == "B") > 2.5, "faulty", "sound")


@pytest.mark.parametrize(
    "last", [None, DecisionTreeClassifier(max_depth=5), LogisticRegression(max_iter=999), by_hand]
)
def test_chunks_give_the_files_of_the_whole(last, small_samples, tmp_path):
    model, (X, y) = last if last is by_hand else pipeline(last), mixed_table(400, seed=1)
    order = np.argsort(X.site.to_numpy(), kind="stable")  # so that most chunks lack some categories
    X, y, settings = X.iloc[order], y.iloc[order], {"rho": 0.05, "draws": 1024, "random_state": 3}
    chunked = audit_chunks(model, split(90, X, y, X.site), RULES, **settings)
    whole = ws.audit(model, X, y, RULES, **settings)
    assert len(chunked._record.problem.rows) <= 160
    pd.testing.assert_frame_equal(chunked.rows, whole.rows)
    chunked.save(tmp_path / "chunked")
    whole.save(tmp_path / "whole", groups=X.site)
    for name in ("rows.csv", "report.json", "report.html"):
        assert (tmp_path / "chunked" / name).read_bytes() == (tmp_path / "whole" / name).read_bytes()


@pytest.mark.parametrize(
    "form",
    [
        lambda X: X,
        lambda X: X.astype(np.float32),
        lambda X: X.tolist(),
        lambda X: X.reshape(-1, 2, 1),
        lambda X: pl.DataFrame(X, schema=["a", "b"]),
        lambda X: pd.DataFrame(X).assign(kind=pd.Categorical(np.where(X[:, 1] > 1, "p", "q"))),
    ],
)
def test_each_form_of_input(form, small_samples):
    def model(X):
        return np.asarray(X).reshape(len(X), -1)[:, 0].astype(float) > 0

    X, y = np.random.default_rng(0).normal(1, 1, (300, 2)), np.ones(300, bool)
    settings = {"perturbation": ws.Box(1), "rho": 0.2, "budget": 0, "first_row": 7}
    chunks = [(form(inputs), labels) for inputs, labels in split(70, X, y)]
    chunked, whole = audit_chunks(model, chunks, **settings), ws.audit(model, form(X), y, **settings)
    assert np.array_equal(chunked.rows.error_mass, whole.rows.error_mass) and chunked.rows.index.is_unique
    assert chunked.fragile().changes.tolist() == whole.fragile().changes.tolist()
    pd.testing.assert_frame_equal(chunked.sweep([2]), whole.sweep([2]))


def test_a_fresh_seed_is_drawn_once_and_empty_chunks_are_skipped():
    X, y = np.full((40, 1), 0.5), np.ones(40, bool)
    chunked = audit_chunks(positive, [(X[:0], y[:0]), *split(15, X, y)], ws.Box(1), random_state=None)
    whole = ws.audit(positive, X, y, ws.Box(1), random_state=chunked._record.problem.seed)
    pd.testing.assert_frame_equal(chunked.rows, whole.rows)
    assert np.array_equal(chunked.counterexamples, whole.counterexamples)


def test_memory_grows_by_outcomes_not_by_inputs():
    def chunks(count):
        for seed in range(count):
            X = np.random.default_rng(seed).normal(size=(10_000, 40))
            yield X, X[:, 0] > 0

    def peak(count):
        tracemalloc.start()
        audit_chunks(tree, chunks(count), ws.Box(0.1))
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    tree = DecisionTreeClassifier(max_depth=1).fit(*next(chunks(1)))
    peak(1)
    assert (peak(22) - peak(2)) / 200_000 < 100  # bytes a row, where its input has 320


def test_an_import_that_fails_on_one_chunk_proves_nothing(monkeypatch):
    def check_import(model, geometry, mapping, rows):
        if len(rows) == 1:
            raise Opaque("its import disagrees with it")

    monkeypatch.setattr(importing, "check_import", check_import)
    audit = audit_chunks(STUMP, split(2, np.full((3, 1), 5.0), np.ones(3, bool)), ws.Box(1))
    assert audit.rows.verdict.tolist() == ["unknown"] * 3 and audit.sweep([0.5]).worst_case.item() == 0
    assert "import disagrees" in str(audit.model) and "some chunks only" in audit.warnings[0]


def test_rows_outside_of_the_bounds_get_a_warning_from_every_chunk(small_samples):
    X, y = pd.DataFrame({"level": [-2.0, 1, np.nan, 0] * 100, "free": -5.0}), np.ones(400, bool)
    tree, box = DecisionTreeClassifier().fit(X[:2], [False, True]), ws.Box(1, bounds={"level": (0, None)})
    (warning,) = audit_chunks(tree, split(90, X, y), box).warnings
    assert "for 100 of their values, in column 'level'." in warning
    assert ws.audit(tree, X, y, box).warnings == [warning]
    assert ws.audit(tree, X[1:4], y[1:4], box).warnings == []


def test_what_needs_every_input_is_refused(small_samples):
    audit = audit_chunks(STUMP, split(100, np.full((300, 1), 0.5), np.ones(300, bool)), ws.Box(1))
    for call in (lambda: audit.counterexamples, lambda: audit.fragile(101), lambda: audit.features(rows=61)):
        with pytest.raises(ws.InputError, match="read in chunks"):
            call()
    assert audit.risk(ws.losses.Hinge()).value == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("chunks", "cause"),
    [
        ([], "no rows"),
        ([np.ones((2, 1))], r"must be \(X, y\)"),
        ([([[1.0]], [True]), ([[1.0, 2.0]], [True])], "row position 1 has other columns"),
        ([([[1.0]], [True], ["a"]), ([[1.0]], [True])], "every chunk has groups"),
        ([([[1.0]], [True]), ([[1.0]], [True], ["a"])], "every chunk has groups"),
        ([([[1.0]], [True]), ([[np.inf]], [True])], "chunk that starts at row position 1"),
    ],
)
def test_bad_chunks(chunks, cause):
    with pytest.raises(ws.InputError, match=cause):
        audit_chunks(positive, chunks, ws.Box(1))
