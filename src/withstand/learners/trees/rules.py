"""One tree in words, on the user's own columns."""

from collections.abc import Iterator

import numpy as np

from withstand.learners.parts.encoding import Encoding
from withstand.learners.trees.bins import NEARLY_ZERO
from withstand.models.geometry import Trees


def describe_leaf(label: object, share: float, weight: float | None, unit: str) -> str:
    """A leaf's class, that class's probability, and its training rows if they are known."""
    rows = "" if weight is None else f", {weight:,.0f} {unit}{'s' * (round(weight) != 1)}"
    return f"{label} ({share:.0%}{rows})"


def as_rules(trees: Trees, encoding: Encoding, leaves: list[str], digits: int) -> str:
    """Nested conditions. `leaves` has the words for each node, of which only the leaves' are used."""

    def lines(node: int, indent: str, word: str = "if") -> Iterator[str]:
        if trees.feature[node] < 0:
            yield indent + leaves[node]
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
