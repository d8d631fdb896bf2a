"""What a user can set, and how a workflow reports progress. Nothing heavy is imported, so that help stays quick."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from enum import StrEnum
from typing import Literal, Protocol


class Meter(Protocol):
    """The progress of one stage. Its `total` may be revised as a file is read."""

    total: float | None

    def advance(self, amount: float) -> None: ...

    def reach(self, done: float) -> None: ...


Stages = Callable[[str, float | None], AbstractContextManager[Meter]]  # starts one, from its title and total


@dataclass(frozen=True)
class Auditing:
    """How `train`, `audit` and `compare` audit and report."""

    rho: float | None = None
    require: list[str] | None = None
    by: str | None = None
    confidence: float = 0.95
    draws: int | None = None
    alpha: float = 0.001
    budget: float = 1.0
    brief: bool = False
    seed: int = 0
    jobs: int = 1
    as_json: bool = False


@dataclass(frozen=True)
class Question:
    """What counts as a failure, if not a wrong label."""

    threshold: float | None = None
    within: float | None = None
    unlabelled: bool = False


@dataclass(frozen=True)
class Learning:
    """Which model to train, and on what."""

    learner: Literal["boosting", "tree", "linear", "perturb-and-smooth", "compression"] = "boosting"
    worst_case: bool = False
    gamma: str | None = None  # a number, or auto
    base: Literal["boosting", "tree", "linear"] | None = None
    copies: int | None = None
    holdout: float = 0.25
    class_weight: str | None = None
    threshold: float | None = None
    max_clean_loss: float | None = None


@dataclass(frozen=True)
class Images:
    """How to read and perturb a network's inputs."""

    bounds: str | None = None
    norm: float | None = None
    sigma: float | None = None
    rotation: float | None = None
    shift: float | None = None
    brightness: float | None = None
    contrast: float | None = None
    certify: int | None = None
    divide: float | None = None
    shape: str | None = None
    rows: int | None = None
    resume: bool | None = None


class ModelClass(StrEnum):
    """The classes of models whose capacity is known."""

    linear = "linear"
    tree = "tree"
    ensemble = "ensemble"
    stumps = "stumps"
    thresholds = "thresholds"
    intervals = "intervals"
    boxes = "boxes"
    finite = "finite"
