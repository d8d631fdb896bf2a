"""Trees in LightGBM's text format."""

import json
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from withstand.arrays import Floats, Labels
from withstand.errors import InputError, listing
from withstand.exporting.portable import UNSEEN, Portable, Runtime
from withstand.extras import optional
from withstand.learners.parts.importances import split_gains, summed_upwards
from withstand.learners.trees.bins import NEARLY_ZERO
from withstand.models.geometry import Ensemble, Trees

_CATEGORICAL, _DEFAULT_LEFT, _NAN_IS_MISSING = 1, 2, 8  # bits of a split's decision type
_HUGE = 1e300  # what LightGBM writes for an infinite threshold


def written(portable: Portable) -> Runtime:
    """The text, as LightGBM reads it."""
    if not isinstance(portable.core, Ensemble):
        raise InputError("LightGBM's format holds trees, and this model is linear: export it to a .onnx file")
    lightgbm = optional("lightgbm", "an export to LightGBM's format")
    trees, model, encoding = portable.core.trees, portable.model, portable.encoding
    text = "\n".join(_lines(portable, trees))
    booster = lightgbm.Booster(model_str=text)
    splits = trees.feature >= 0
    inputs = trees.feature[splits]
    gaps_matter = np.unique(encoding.columns[inputs[np.isnan(encoding.levels[inputs])]])

    def run(table: pd.DataFrame) -> tuple[Labels, Floats]:
        output = booster.predict(table.astype({table.columns[at]: "category" for at in encoding.categories}))
        if output.ndim == 2:
            return model.classes_[output.argmax(axis=1)], output
        return model.classes_[(output > model.threshold_).astype(np.intp)], np.column_stack(
            [1 - output, output]
        )

    def as_read(rows: Floats) -> Floats:
        rows[:, gaps_matter] = np.where(rows[:, gaps_matter] == UNSEEN, np.nan, rows[:, gaps_matter])
        return np.where(np.abs(rows) <= NEARLY_ZERO, 0.0, rows)

    cautions = []
    if len(gaps_matter):
        cautions.append(
            "LightGBM reads a category that the model never saw as missing. The model tells the two apart in column "
            f"{listing(map(encoding.column_name, gaps_matter))}, so such a row may get another answer; ONNX has no "
            "such limit."
        )
    if np.any(splits & (trees.threshold >= -NEARLY_ZERO) & (trees.threshold < NEARLY_ZERO)):
        cautions.append(
            "LightGBM reads a number within 1e-35 of zero as zero, and the model has a threshold there."
        )
    return Runtime(text.encode(), run, as_read, _usage(portable), cautions)


def _usage(portable: Portable) -> str:
    classes, encoding = portable.model.classes_.tolist(), portable.encoding
    output = f"the probabilities of {listing(classes)}"
    if len(classes) == 2:
        output = (
            f"the probability of {classes[1]!r}: decide for that above {portable.model.threshold_:g}, and otherwise "
            f"for {classes[0]!r}"
        )
    texts = f", with {listing(map(encoding.column_name, encoding.categories))} as pandas categoricals"
    return (
        f"Give LightGBM the columns in their order{texts * bool(encoding.categories)}. It returns {output}."
    )


def _lines(portable: Portable, trees: Trees) -> Iterator[str]:
    """LightGBM's trees have one output each, so with more than two classes each of ours is written once for each."""
    categories, scores = portable.encoding.categories, portable.leaf_scores()
    scores[next(portable.spans())] += portable.offsets
    scores = scores[:, 1:] - scores[:, :1] if scores.shape[1] == 2 else scores
    outputs = scores.shape[1]
    ranges = [
        ":".join(map(str, range(-1, len(categories[column]))))
        if column in categories
        else f"[{-_HUGE}:{_HUGE}]"
        for column in range(portable.width)
    ]
    yield "tree"
    yield from _fields(
        version="v4",
        num_class=outputs,
        num_tree_per_iteration=outputs,
        label_index=0,
        max_feature_idx=portable.width - 1,
        objective="binary sigmoid:1" if outputs == 1 else f"multiclass num_class:{outputs}",
        feature_names=_names(portable),
        feature_infos=ranges,
    )
    # TreeSHAP divides by these counts. A model that was stored without them gets one row in each leaf.
    at_leaves = np.maximum(np.round(getattr(portable.model, "leaf_weights_", 1.0)), 1) * (trees.feature < 0)
    counts = summed_upwards(trees, at_leaves)
    means = summed_upwards(trees, scores * at_leaves[:, None]) / counts[:, None]
    values = np.where(trees.feature[:, None] < 0, scores, means)
    gains = split_gains(trees._replace(value=scores), at_leaves) / outputs
    for index, span in enumerate(portable.spans()):
        nodes = np.arange(span.start, span.stop)
        splits, leaves = nodes[trees.feature[span] >= 0], nodes[trees.feature[span] < 0]
        structure = _structure(portable, trees, splits, leaves)
        for output in range(outputs):
            yield f"Tree={index * outputs + output}"
            yield from _fields(
                **structure,
                split_gain=gains[splits],
                leaf_value=values[leaves, output],
                leaf_weight=counts[leaves],
                leaf_count=counts[leaves].astype(np.int64),
                internal_value=values[splits, output],
                internal_weight=counts[splits],
                internal_count=counts[splits].astype(np.int64),
                is_linear=0,
                shrinkage=1,
            )
    yield "end of trees\n"
    yield f"pandas_categorical:{json.dumps([categories[column] for column in sorted(categories)] or None)}\n"


def _structure(portable: Portable, trees: Trees, splits: Any, leaves: Any) -> dict[str, Any]:
    """One tree's splits. Leaf i is written as the child −i − 1, and a set of categories as words of 32 bits."""
    encoding = portable.encoding
    numbers = {node: index for index, node in enumerate(splits)} | {
        node: ~at for at, node in enumerate(leaves)
    }
    written, boundaries, words = [], [0], list[int]()
    for node in splits:
        column, level = encoding.columns[trees.feature[node]], encoding.levels[trees.feature[node]]
        left, right = numbers[trees.left[node]], numbers[trees.right[node]]
        if level == -1:
            kind = _NAN_IS_MISSING | _DEFAULT_LEFT * int(trees.missing_left[node])
            written.append((column, min(trees.threshold[node], _HUGE), kind, left, right))
            continue
        # The members of the set go left, and a missing value is never one.
        count = len(encoding.categories[column])
        members, sides = (
            ((1 << count) - 1, (left, right)) if np.isnan(level) else (1 << int(level), (right, left))
        )
        written.append((column, len(boundaries) - 1, _NAN_IS_MISSING | _CATEGORICAL, *sides))
        words += [members >> shift & 0xFFFFFFFF for shift in range(0, max(members.bit_length(), 1), 32)]
        boundaries.append(len(words))
    names = ("split_feature", "threshold", "decision_type", "left_child", "right_child")
    fields = {name: [each[at] for each in written] for at, name in enumerate(names)}
    sets = {"cat_boundaries": boundaries, "cat_threshold": words} if words else {}
    return {"num_leaves": len(leaves), "num_cat": len(boundaries) - 1, **fields, **sets}


def _names(portable: Portable) -> list[str]:
    """Spaces part the names in the file, and LightGBM puts them into JSON without escaping them."""
    if not hasattr(portable.model, "feature_names_in_"):
        return [f"Column_{column}" for column in range(portable.width)]
    names = pd.Index(
        [re.sub(r'[\s"\\\x00-\x1f]', "_", name) or "_" for name in portable.model.feature_names_in_]
    )
    if names.has_duplicates:
        raise InputError(
            f"two columns would both be called {listing(names[names.duplicated()], 1)} in LightGBM"
        )
    return names.tolist()


def _fields(**fields: Any) -> Iterator[str]:
    """A line for each field, and then a blank one."""
    for name, value in fields.items():
        yield f"{name}={' '.join(map(str, value)) if isinstance(value, list | np.ndarray) else value}"
    yield ""
