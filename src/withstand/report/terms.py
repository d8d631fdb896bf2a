"""The page's words for success and failure, which depend on what the audit counts as a failure."""

from typing import Any, NamedTuple


class Terms(NamedTuple):
    right: str  # a row without a failure is …
    goes_wrong: str  # a change …
    target: str  # what a row's output is held against
    output: str  # what the model gives


def terms(event: dict[str, Any]) -> Terms:
    """Without labels nothing is right or wrong: the model's output stays, or it changes."""
    if event["labelled"]:
        if event["has_classes"]:
            return Terms("right", "makes the model wrong", "label", "label")
        return Terms("within tolerance", "takes the prediction out of tolerance", "target", "prediction")
    if event["has_classes"]:
        return Terms("stable", "alters the decision", "decision", "decision")
    return Terms("stable", "moves the output beyond the tolerance", "output", "output")
