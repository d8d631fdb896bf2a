"""What `certify` returns."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from withstand.arrays import Bools, Floats, Ints, Labels
from withstand.engine.driver import granted
from withstand.engine.evidence import Verdict, joined
from withstand.engine.results import verdict_names
from withstand.smoothing.evidence import Examined


class Certificate:
    """For each row, whether the smoothed model keeps its `label` on the whole of the row's set.

    A `verdict` of "proved" is certain, and holds for `predict` itself. One of "certified" is about the exact
    plurality, and is false with probability at most `alpha` for each row. `predict` samples that plurality, so it
    can still stray at a point of the set where the vote is close.

    Attributes
    ----------
    label : ndarray
        What `predict` gives each row.
    alpha : float
        As it was given.

    Examples
    --------
    >>> import withstand as ws
    >>> certificate = ws.SmoothedClassifier(lambda X: X[:, 0] > 0, ws.Box(0.5)).certify([[2.0], [-0.1]])
    >>> certificate.label.tolist(), certificate.certified.tolist()
    ([True, False], [True, False])
    """

    def __init__(
        self,
        label: Labels,
        parts: Sequence[Examined],
        alpha: float,
        sigma: float | None,
        has_set: bool,
        index: pd.Index | None = None,
    ) -> None:
        self.label, self.alpha = label, alpha
        self._parts, self._sigma, self._has_set = parts, sigma, has_set
        self._index = index
        self._evidence = joined([part.evidence for part in parts])
        self._verdicts = granted(self._evidence.proved, self._evidence.holds)

    @property
    def certified(self) -> Bools:
        """Where the row is proved or certified. Gaussian noise with no set asks for any radius above 0."""
        return self._evidence.holds

    @property
    def verdict(self) -> Labels:
        """For each row, "proved", "certified" or "unknown"."""
        return verdict_names(self._verdicts)

    @property
    def method(self) -> Labels:
        """What certified the row: "geometry", "V-ball", "shift" or "Gaussian", or "" if nothing did."""
        return self._evidence.methods

    @property
    def reason(self) -> Labels:
        """Why the row is not certified, or "" where it is."""
        return self._evidence.reasons

    @property
    def draws(self) -> Ints:
        """How many draws its tests took, beside the vote for its label."""
        return self._evidence.draws

    @cached_property
    def scale(self) -> Floats:
        """The largest multiple of the set that the evidence certifies, under the same `alpha`.

        It is at least 1 just where the row is certified, and is found when first asked for. A test that stopped
        early shows little more than it had to. With no set, this is `radius`.
        """
        return np.concatenate([part.scales() for part in self._parts]) if self._has_set else self.radius

    @cached_property
    def radius(self) -> Floats:
        """Cohen's radius σ·Φ⁻¹(1 − p), within which the label holds in ℓ2; NaN if the noise is not Gaussian.

        It covers the columns that have noise, and takes the least σ among them.
        """
        if self._sigma is None:
            return np.full(len(self), np.nan)
        return self._sigma * np.concatenate([part.radii() for part in self._parts])

    def to_frame(self) -> pd.DataFrame:
        """The certificates as a table.

        Returns
        -------
        pandas.DataFrame
            A row for each row, under the index of `X`. It has `scale` if there is a set, and `radius` under
            Gaussian noise.
        """
        sizes = ["scale"] * self._has_set + ["radius"] * (self._sigma is not None)
        names = ["label", "certified", "verdict", *sizes, "method", "draws", "reason"]
        return pd.DataFrame({name: getattr(self, name) for name in names}, index=self._index)

    def __len__(self) -> int:
        return len(self.label)

    def __repr__(self) -> str:
        counts = np.bincount(self._verdicts, minlength=len(Verdict))
        return (
            f"<Certificate of {len(self):,} rows: {counts[Verdict.PROVED]:,} proved, "
            f"{counts[Verdict.CERTIFIED]:,} certified at alpha = {self.alpha:g}, "
            f"{counts[Verdict.UNKNOWN]:,} unknown>"
        )
