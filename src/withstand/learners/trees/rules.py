"""One tree in words, on the user's own columns."""

from collections.abc import Iterator

import numpy as np

from withstand.arrays import Floats, Labels
from withstand.learners.parts.encoding import Encoding
from withstand.learners.trees.bins import NEARLY_ZERO
from withstand.models.geometry import Trees


def as_rules(
    trees: Trees, encoding: Encoding, labels: Labels, shares: Floats, weights: Floats | None, digits: int
) -> str:
    """Nested conditions. `labels`, their `shares` and the training rows' `weights` are by node."""

    def lines(node: int, indent: str, word: str = "if") -> Iterator[str]:
        if trees.feature[node] < 0:
            count = None if weights is None else round(weights[node])
            rows = "" if count is None else f", {count:,} row{'s' * (count != 1)}"
            yield f"{indent}{labels[node]} ({shares[node]:.0%}{rows})"
            return
        condition, met, failed = _condition(trees, node, encoding, digits)
        yield f"{indent}{word} {condition}:"
        yield from lines(met, indent + "    ")
        if trees.feature[failed] >= 0:
            yield from lines(failed, indent, "else if")
        else:
            yield f"{indent}else:"
            yield from lines(failed, indent + "    ")

    return "\n".join(lines(0, ""))


def _condition(trees: Trees, node: int, encoding: Encoding, digits: int) -> tuple[str, int, int]:
    """A split in words, and the children for rows that meet and fail it. A missing number fails any comparison."""
    index, threshold = int(trees.feature[node]), trees.threshold[node]
    name, left, right = encoding.input_name(index), int(trees.left[node]), int(trees.right[node])
    if encoding.levels[index] != -1:
        return name, right, left
    if np.isinf(threshold):
        return f"{name} is missing", right, left
    whole = len(f"{abs(threshold):.0f}")
    rounded = 0.0 if 0 < threshold <= NEARLY_ZERO else threshold
    written = repr(float(threshold)) if digits == 17 else f"{rounded:.{max(digits, whole + 1)}g}"
    return (
        (f"{name} > {written}", right, left)
        if trees.missing_left[node]
        else (f"{name} <= {written}", left, right)
    )
