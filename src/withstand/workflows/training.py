"""The work of `train`: hold out rows, fit, audit, and write it all."""

import hashlib
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import has_fit_parameter

from withstand.arrays import Bools, Ints, Labels
from withstand.audits.classes import collapsed_to
from withstand.audits.overlap import remember
from withstand.audits.wording import MAJORITY, printable
from withstand.data.hashes import file_hash
from withstand.data.tables.frames import span
from withstand.data.tables.labelled import Labelled
from withstand.data.tables.table import Table
from withstand.errors import InputError, check_share, listing
from withstand.files import write_csv
from withstand.learners.parts.smoothed_learner import COLLAPSED
from withstand.perturbations.base import bind
from withstand.storage import archive
from withstand.storage.contents import Column, Contents, remembered_signature
from withstand.storage.opening import MODEL_FILE
from withstand.workflows import learners, tolerant
from withstand.workflows.audit import audit
from withstand.workflows.auditor import Auditor, Finished
from withstand.workflows.outputs import HELD_OUT
from withstand.workflows.radius import Request
from withstand.workflows.settings import Learning, Stages
from withstand.workflows.trade_off import TradeOff


def train(table: Table, target: str, request: Request, learning: Learning, auditor: Auditor) -> Finished:
    """Train on some of the rows, and audit on the rest beside two baselines."""
    options = auditor.options
    check_share("--holdout", learning.holdout)
    by = None if options.by is None else table.find(options.by)
    with auditor.stages(f"Reading {table.path.name}", 1.0) as meter:
        data = Labelled.read(table, target, meter.reach)
    auditor.notes += table.notes
    auditor.check_classes(data.y)
    held = hold_out(data.y, learning.holdout, options.seed)
    offered = len(data.X.columns)
    _vet_columns(data, held, auditor)
    X, y, X_held, y_held = data.X[~held], data.y[~held], data.X[held].reset_index(drop=True), data.y[held]
    columns = [
        Column(name, span=span(values))
        if data.is_numeric(name)
        else Column(name, sorted(values.dropna().unique().tolist(), key=str))
        for name, values in X.items()
    ]
    perturbation = request.perturbation(
        {column.name: column.as_input() for column in columns},
        [name for name in table.names if name not in X],
        lambda: {column.name: column.span for column in columns if column.span is not None},
        auditor.warnings,
    )
    bounded = bind(perturbation, X[:1])[0].bounded
    if not bounded and any(each.figure == "worst_case" for each in auditor.requirements):
        raise InputError("cannot require the worst case: Gaussian noise is unbounded, so it has none")

    name, weights = learners.title(learning), learners.class_weights(learning.class_weight, y)
    robust = learners.robust_model(
        learning, perturbation, auditor.rho, options.seed, options.jobs, weights, bounded
    )
    audits = {}
    for title, model in ({name: robust} | learners.baselines(X, options.seed)).items():
        weighing = learners.weighing(model, weights, y) if title == learners.ORDINARY else {}
        _fit(title, model, X, y, auditor.stages, weighing)
        keywords: dict[str, Any] = auditor.keywords | ({"threshold": None} if title == MAJORITY else {})
        with auditor.stages(f"Auditing {title}", len(X_held)) as meter:
            audits[title] = audit(model, X_held, y_held, perturbation, progress=meter.advance, **keywords)
    if collapsed_to(audits[name]._record) is not None:
        auditor.warnings.append(
            "The perturbation may be too large for the classes to be told apart: try a smaller one, or a larger --rho."
        )
    trade = TradeOff(audits[name], audits[learners.ORDINARY], robust, weights)
    auditor.warnings += trade.warnings()
    auditor.notes += [*trade.notes(), *tolerant.choice(robust)]
    auditor.notes += tolerant.guarantee(robust, request, len(X.columns) < offered, options.confidence)

    data_hash = file_hash(table.path)
    known = remember(remembered_signature(columns), X, X_held, data_hash)
    packed = archive.pack(Contents(robust, perturbation, columns, data.target, auditor.rho, known))
    rows = _held_out_table(data, held)

    def write_model(folder: Path) -> None:
        (folder / MODEL_FILE).write_bytes(packed)
        with (folder / HELD_OUT).open("w", encoding="utf-8", newline="") as file:
            write_csv(rows, file)

    auditor.notes.append(f"Trained on {len(X):,} rows, and audited on the {len(X_held):,} in {HELD_OUT}.")
    finished = auditor.finish(
        audits.pop(name),
        beside=write_model,
        name=name,
        baselines=audits,
        data=HELD_OUT,
        target=data.target,
        lines=_lines(rows),
        groups=None if by is None else _groups(table, by)[held],
        hashes={"data": data_hash, "model": hashlib.sha256(packed).hexdigest()},
    )
    if hasattr(robust, "rules") and not options.as_json:
        finished.text += "\n\nThe tree:\n" + "\n".join(map(printable, robust.rules().split("\n")))
    return finished


def hold_out(y: Labels, share: float, seed: int) -> Bools:
    """A mask of rows picked without regard to their labels, so that they are as i.i.d. as the file's."""
    held = np.random.default_rng(seed).permutation(len(y)) < round(share * len(y))
    if not held.any() or len(pd.unique(y[~held])) < 2:
        raise InputError(
            f"{len(y):,} rows are too few to hold out a share of {share:g} and train on two classes: "
            "add rows, or change --holdout"
        )
    return held


def _vet_columns(data: Labelled, held: Bools, auditor: Auditor) -> None:
    """Leave out the columns that nothing can be learnt from, and say what was made of the rest."""
    declared = data.table.declared_text()
    identifiers = [name for name in data.identifiers() if name not in declared]
    useless = {
        "has no values": [name for name, values in data.X.items() if values[~held].isna().all()],
        "is text that differs in nearly every row": [
            name for name in identifiers if not data.is_numeric(name)
        ],
    }
    for cause, names in useless.items():
        if names:
            auditor.notes.append(f"Left out, since each {cause}: {listing(names)}.")
            data.X = data.X.drop(columns=names, errors="ignore")
    if data.X.columns.empty:
        raise InputError(f"{data.table.path} has no column to learn from: each is empty, or an identifier")
    if texts := [name for name in data.X if not data.is_numeric(name)]:
        auditor.notes.append(f"Read as categories, which only swaps in a --spec perturb: {listing(texts)}.")
    if numbered := [name for name in identifiers if name in data.X]:
        auditor.warnings.append(
            f"The model uses what looks like an identifier: {listing(numbered)}. See --drop."
        )
    counts = pd.Series(data.y).value_counts()
    if (counts == 1).any():
        auditor.warnings.append(f"Only one row has the label {listing(counts.index[counts == 1])}.")


def _fit(
    title: str, model: Any, X: pd.DataFrame, y: Labels, stages: Stages, keywords: dict[str, Any]
) -> None:
    reports = has_fit_parameter(model, "progress")
    with stages(f"Training {title}", 1.0 if reports else None) as meter, warnings.catch_warnings():
        warnings.filterwarnings("ignore", COLLAPSED)  # the audit says so
        model.fit(X, y, **keywords, **({"progress": meter.reach} if reports else {}))


def _groups(table: Table, name: str) -> pd.Series:
    """As categories, so that a group which has no held-out row is known to be lacking."""
    values = np.concatenate([block.values(name) for block in table.blocks()])
    return pd.Series(values, name=name).infer_objects().astype("category")


def _lines(rows: pd.DataFrame) -> Ints:
    """The line on which each row starts once it is written. A cell may hold line breaks, but a name cannot."""
    heights = np.ones(len(rows), dtype=np.int64)
    for _, column in rows.select_dtypes(exclude="number").items():
        heights += column.astype("string").str.count(r"\r\n?|\n").to_numpy(np.int64, na_value=0)
    return 2 + np.cumsum(heights) - heights


def _held_out_table(data: Labelled, held: Bools) -> pd.DataFrame:
    """The held-out rows in the file's order, with the columns that the model does not use, as plain text."""
    rows = data.X[held].assign(**{data.target: data.y[held]})
    if unused := [name for name in data.table.names if name not in rows]:
        blocks = (
            pd.DataFrame({name: block.values(name) for name in unused}) for block in data.table.blocks()
        )
        rows = rows.join(pd.concat(blocks, ignore_index=True))
    return rows[data.table.names]
