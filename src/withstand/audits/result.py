"""The result of an audit."""

import textwrap
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from withstand.arrays import Floats
from withstand.audits import masses, variants, wording
from withstand.audits.accuracies import accuracies, by_group, group_series
from withstand.audits.figures import Figure
from withstand.audits.flips import flips
from withstand.audits.fragile import MOST_FRAGILE, fragile_table, row_table
from withstand.audits.record import Record
from withstand.audits.warning_signs import warnings_about
from withstand.engine.evidence import Verdict
from withstand.engine.problem import Problem
from withstand.engine.results import ErrorMass, ModelSummary
from withstand.errors import InputError, check_share, suggestion
from withstand.losses import Average, Loss, Threshold, WorstCase
from withstand.perturbations.base import Perturbation
from withstand.statistics.planning import rows_for_width

NO_WORST_CASE = "Gaussian noise is unbounded, so it has no worst case"


class AuditResult:
    """All of an `Audit` but its `save`, which needs the report that is built on this."""

    def __init__(self, record: Record, perturbation: Perturbation) -> None:
        self._record, settings = record, record.settings
        driver = self._record.driver
        self.perturbation, self.model = perturbation, ModelSummary.of(driver)
        self.rho, self.confidence, self.alpha = settings.rho, settings.confidence, settings.alpha
        self._figures = found = accuracies(record.outcomes, settings, driver, driver.measure.bounded)
        self.clean, self.average, self.probabilistic = (
            found["clean"],
            found["average"],
            found["probabilistic"],
        )
        self.worst_case, self.certified = found.get("worst_case"), found.get("certified")

    def __len__(self) -> int:
        return len(self._record)

    @cached_property
    def rows(self) -> pd.DataFrame:
        """Each row's label, prediction, error mass with limits, and verdict, under the index of `X`.

        `robust` says whether the mass is at most ρ, and is missing where the draws left that undecided.
        """
        return row_table(self._record, slice(None))

    @cached_property
    def counterexamples(self) -> Any:
        """Inputs in the form of `X`. A broken row's is in its set and misclassified; the others are unchanged."""
        inputs = self._bounded("counterexample").measure.schema.decode(self._record.points.copy())
        return inputs.set_axis(self._record.index) if isinstance(inputs, pd.DataFrame) else inputs

    @cached_property
    def safe_scale(self) -> Floats:
        """The largest multiple of the perturbation at which each row is proved safe, or 0."""
        problem = self._bounded("safe scale")
        settings = self._record.settings
        if (scales := problem.safe_scales(settings.budget)) is not None:
            return scales
        self.__dict__ = vars(
            type(self)(Record.of(problem, settings, seen=self._record.seen), self.perturbation)
        )
        return np.zeros(len(self))

    @cached_property
    def warnings(self) -> list[str]:
        """Signs that the figures do not mean what they seem to, such as rows that the model was trained on."""
        return [*self._record.seen, *warnings_about(self._record, self.perturbation)]

    def fragile(self, count: int = MOST_FRAGILE) -> pd.DataFrame:
        """The `rows` that are right unperturbed and have the greatest error mass, the worst first.

        For a broken row, `changes` is {column: (before, after)} for a counterexample whose needless changes have
        been undone, and `becomes` is the label that the model gives it.
        """
        return fragile_table(self._record, count)

    def curve(
        self, levels: Sequence[float] | None = None, *, rows: int | None = None, draws: int | None = None
    ) -> pd.DataFrame:
        """The share of rows with an error mass of at most ρ, at each of `levels`.

        The limits hold at every ρ at once, so ρ may be chosen afterwards. Masses that are not exact are drawn
        again, `draws` times each, on a random sample of `rows` rows. The table says how many of each it took.
        """
        return masses.curve(self._record, levels, rows, draws)

    def risk(self, loss: Loss) -> Figure:
        """The mean of any loss, with limits for the population.

        The audit already holds the average loss, the worst case and the threshold at its ρ. For any other loss,
        each row that is not exact is drawn again, once for all such losses.
        """
        if not isinstance(loss, Loss):
            raise InputError(f"the loss must be one such as losses.Ramp(0.01), not {loss!r}")
        if isinstance(loss, WorstCase):
            if self.worst_case is None:
                raise InputError(NO_WORST_CASE)
            return masses.complement(self.worst_case)
        if loss in (Average(), Threshold(self.rho)):
            return masses.complement(self.average if loss == Average() else self.probabilistic)
        return masses.risk(self._record, loss, self._fixed_masses)

    def features(self, *, rows: int | None = None) -> pd.DataFrame:
        """For each column, the accuracy at ρ that is gained if it is exact, and if it is twice as precise.

        Each gain has paired limits, and the gain in proved rows beside it. A large audit is repeated on a random
        sample of its rows, whose size the table gives and `rows` sets.
        """
        return variants.features(self._record, rows)

    def sweep(
        self, scales: Sequence[float] = (0.25, 0.5, 1, 2, 4), *, rows: int | None = None
    ) -> pd.DataFrame:
        """The accuracies as every size of the perturbation is multiplied by each scale. `rows` is as in `features`."""
        return variants.sweep(self._record, self.perturbation, scales, rows)

    def by_class(self) -> pd.DataFrame:
        """The accuracies among the rows of each label. Each interval holds on its own, not all at once."""
        return by_group(self._record, pd.Series(self._record.labels, name="class"))

    def by_group(self, groups: Any = None) -> pd.DataFrame:
        """The same for `groups`, which has an entry for each row in order. An audit in chunks knows its own."""
        own = self._record.streamed.groups if self._record.streamed else None
        if groups is None and own is None:
            raise InputError("by_group needs the group of each row")
        return by_group(self._record, group_series(own if groups is None else groups, len(self)))

    def rows_needed(self, width: float, figure: str = "probabilistic") -> int:
        """About how many held-out rows would bring a figure's limits within `width` of each other.

        It plans for the hardest share within the present limits, and for as many undecided rows in proportion.
        """
        shares = [name for name in self._figures if name != "average"]
        if figure not in shares:
            raise InputError(
                f"rows cannot be planned for {figure!r} in this audit; {suggestion(figure, shares)}"
            )
        known = self._figures[figure]
        undecided = known.undecided / len(self)
        if check_share("the width", width) <= undecided:
            raise InputError(
                f"{wording.percent(undecided)} of the rows are undecided, so no number of rows gives a width of "
                f"{width:g}: raise draws or budget"
            )
        hardest = float(np.clip(0.5, known.lower, known.upper))
        return rows_for_width(width - undecided, self.confidence, hardest, self._test_level(figure))

    def __repr__(self) -> str:
        heading, table, notes = self._summary()
        wrapped = [textwrap.fill(wording.printable(text), wording.WIDTH) for text in (heading, *notes)]
        return "\n".join([wrapped[0], *(f"  {line}" for line in wording.text_table(table)), *wrapped[1:]])

    def _repr_html_(self) -> str:
        return wording.html_table(*self._summary())

    @cached_property
    def _fixed_masses(self) -> ErrorMass:
        record = self._record
        if record.masses.exact.all():
            return record.masses
        return masses.fixed_masses(record, record.sample(record.available, 0), record.settings.draws)

    @cached_property
    def _flips(self) -> list[dict[str, Any]] | None:
        return flips(self._record)

    @cached_property
    def _verdicts(self) -> dict[str, int]:
        """How many rows have each verdict that this audit can give."""
        counts = np.bincount(self._record.outcomes.verdicts, minlength=len(Verdict))
        possible = [
            Verdict.PROVED,
            *[Verdict.CERTIFIED] * bool(self.certified),
            Verdict.BROKEN,
            Verdict.UNKNOWN,
        ]
        return {verdict.name.lower(): int(counts[verdict]) for verdict in possible if self.worst_case}

    def _test_level(self, name: str) -> float:
        """How often a row is wrongly counted in a figure."""
        return self.alpha * (name == "certified" or (name == "probabilistic" and self._record.driver.samples))

    def _bounded(self, wanted: str) -> Problem:
        if self.worst_case is None:
            raise InputError(f"{NO_WORST_CASE}, and a row has no {wanted}")
        return self._record.whole(wanted)

    def _notes(self) -> list[str]:
        """What a reader of the accuracies must also know."""
        counts = wording.verdict_counts(self._verdicts, self.alpha)
        notes = [f"Worst case: {counts}." if counts else f"{NO_WORST_CASE}."]
        if undecided := self.probabilistic.undecided:
            notes.append(
                f"Undecided at rho, and counted against each limit: {undecided:,} of {len(self):,} rows."
            )
        return [*notes, *(f"Warning: {warning}" for warning in self.warnings)]

    def _summary(self) -> tuple[str, list[list[str]], list[str]]:
        table = [["accuracy", "on these rows", f"{wording.level(self.confidence)} limits", "basis"]]
        for name, figure in self._figures.items():
            value = ", ".join(wording.amount(figure.value, figure.extent))
            basis = "some rows unknown" if figure.extent else figure.basis
            table.append(
                [
                    wording.title(name, self.rho, "rho"),
                    value,
                    wording.limits(figure.lower, figure.upper),
                    basis,
                ]
            )
        return f"Audit on {len(self):,} rows of {self.model}", table, self._notes()
