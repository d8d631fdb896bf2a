"""The result of an audit."""

import textwrap
import warnings
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import asdict
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from withstand.arrays import Floats
from withstand.audits import advice, masses, tolerance, variants, wording
from withstand.audits.accuracies import accuracies, by_group, groups_of, shown_names
from withstand.audits.classes import NO_CLASSES, class_rows, majority
from withstand.audits.costs import Costs
from withstand.audits.figures import Figure
from withstand.audits.flips import flips
from withstand.audits.fragile import MOST_FRAGILE, fragile_table, row_table
from withstand.audits.record import Record
from withstand.audits.requirements import Requirement
from withstand.audits.warning_signs import trained_on, warnings_about
from withstand.audits.wording import NO_WORST_CASE as NO_WORST_CASE
from withstand.engine.evidence import Verdict
from withstand.engine.problem import Problem
from withstand.engine.results import ErrorMass, ModelSummary
from withstand.errors import InputError, check_share, suggestion
from withstand.events import WRONG_LABEL
from withstand.losses import Average, Loss, Threshold, WorstCase
from withstand.perturbations.base import Perturbation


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

        Parameters
        ----------
        count : int, default 100
            The most rows to give. An audit in chunks may have kept no more than 100.

        Returns
        -------
        pandas.DataFrame
            The columns of `rows`, and two more. For a broken row, `changes` is {column: (before, after)} for a
            counterexample whose needless changes have been undone, and `becomes` is the label that the model gives
            it.
        """
        return fragile_table(self._record, count)

    def curve(
        self, levels: Sequence[float] | None = None, *, rows: int | None = None, draws: int | None = None
    ) -> pd.DataFrame:
        """The share of rows with an error mass of at most ρ, at each of `levels`.

        The limits hold at every ρ at once, so ρ may be chosen afterwards. Masses that are not exact are drawn
        again.

        Parameters
        ----------
        levels : list of float, optional
            The values of ρ. By default they run from a tenth of the audit's or less, up to 0.5.
        rows : int, optional
            The size of the random sample of rows to use. By default a large audit picks one.
        draws : int, optional
            For each row that is not exact. By default the audit's most, or down to a quarter of that where each
            draw calls the model.

        Returns
        -------
        pandas.DataFrame
            For each ρ, the `value`, `lower` and `upper`, and how many `rows` and `draws` they took.
        """
        return masses.curve(self._record, levels, rows, draws)

    def risk(self, loss: Loss) -> Figure:
        """The mean of any loss, with limits for the population.

        The audit already holds the average loss, the worst case and the threshold at its ρ. For any other loss,
        each row that is not exact is drawn again, once for all such losses.

        Parameters
        ----------
        loss : Loss
            One of `withstand.losses`.

        Returns
        -------
        Figure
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

        It needs a table, and a perturbation with a size for each column.

        Parameters
        ----------
        rows : int, optional
            The size of the random sample of rows to use. By default a large audit picks one.

        Returns
        -------
        pandas.DataFrame
            A row for each column, the most to gain first. `gain_if_exact` and `gain_if_twice_as_precise` have
            paired limits, and the gain in proved rows beside them. `rows` is the size of the sample.
        """
        return variants.features(self._record, rows)

    def sweep(
        self, scales: Sequence[float] = (0.25, 0.5, 1, 2, 4), *, rows: int | None = None
    ) -> pd.DataFrame:
        """The accuracies as every size of the perturbation is multiplied by each scale.

        Parameters
        ----------
        scales : list of float, default (0.25, 0.5, 1, 2, 4)
            The multiples.
        rows : int, optional
            The size of the random sample of rows to use. By default a large audit picks one.

        Returns
        -------
        pandas.DataFrame
            A row for each scale, with the columns of `by_group`.

        Examples
        --------
        >>> import withstand as ws
        >>> from sklearn.tree import DecisionTreeClassifier
        >>> model = DecisionTreeClassifier().fit([[-1.0], [1.0]], ["low", "high"])  # splits at 0
        >>> X, y = [[-2.0], [-0.5], [0.5], [2.0]], ["low", "low", "high", "high"]
        >>> ws.audit(model, X, y, ws.Box(1.0)).sweep([0.25, 1, 4]).worst_case.tolist()
        [1.0, 0.5, 0.0]
        """
        return variants.sweep(self._record, self.perturbation, scales, rows)

    def by_class(self) -> pd.DataFrame:
        """The accuracies among the rows of each label, or without labels of each predicted class.

        Returns
        -------
        pandas.DataFrame
            A row for each class, with the columns of `by_group`. Each interval holds on its own, not all at once.
        """
        if not self._record.event.has_classes:
            raise InputError(NO_CLASSES)
        return by_group(self._record, pd.Series(self._record.labels, name="class"))

    def by_group(self, groups: Any = None) -> pd.DataFrame:
        """The accuracies among the rows of each group.

        Parameters
        ----------
        groups : array, optional
            Each row's group, in order. An audit in chunks knows its own, if the chunks had them.

        Returns
        -------
        pandas.DataFrame
            For each group, its number of `rows`, and each accuracy with its limits, such as `clean`, `clean_lower`
            and `clean_upper`. `worst_case_at_most` counts the unknown rows too. Each interval holds on its own, not
            all at once.
        """
        if (series := groups_of(self._record, groups)) is None:
            raise InputError("by_group needs the group of each row")
        return by_group(self._record, series)

    def cost(self, costs: Mapping[Any, float]) -> Costs:
        """The mean cost of a row under each figure, with limits for the population.

        Parameters
        ----------
        costs : {label: float}
            For every class, what it costs to fail on a row of that class, as in ``{"bad": 5, "good": 1}``.

        Returns
        -------
        Costs
            It has `clean`, `average`, `probabilistic` and `worst_case`, as the audit has.
        """
        return Costs(self._record, costs)

    def largest_scale(
        self, requirement: str, column: Hashable | None = None, *, groups: Any = None
    ) -> float | None:
        """The largest multiple of the errors at which a requirement is shown.

        The audit is repeated at fixed scales from 0 up to 100, until the requirement is not shown, which keeps the
        confidence level.

        Parameters
        ----------
        requirement : str
            Such as ``"probabilistic>=0.95"``. It is shown if the figure's lower limit meets it.
        column : str or int, optional
            Scale only this column's error, and leave the others as they are. It is a position only if `X` has no
            names.
        groups : array, optional
            Each row's group, for a requirement on ``every_group``.

        Returns
        -------
        float or None
            None if it is not shown even at 0.
        """
        record, wanted = self._record, Requirement.parse(requirement)
        if trained_on(record):
            raise InputError("the model was trained on these rows, so they show no scale: use held-out rows")
        return tolerance.largest_scales(
            record, self.perturbation, [wanted], groups_of(record, groups), column
        )[0]

    def rows_needed(self, width: float, figure: str = "probabilistic") -> int:
        """About how many held-out rows would bring a figure's limits within `width` of each other.

        It plans for the hardest share within the present limits, and for as many undecided rows in proportion. It
        warns if more draws or a smaller `alpha` would save many of those rows.

        Parameters
        ----------
        width : float
            The whole distance between the limits, such as 0.05.
        figure : {"probabilistic", "clean", "worst_case", "certified"}, default "probabilistic"
            The accuracy to plan for.

        Returns
        -------
        int
        """
        shares = [name for name in self._figures if name != "average"]
        if figure not in shares:
            raise InputError(
                f"rows cannot be planned for {figure!r} in this audit; {suggestion(figure, shares)}"
            )
        rows, remedy = advice.to_narrow(self._record, figure, check_share("the width", width))
        if rows is None:
            undecided = self._figures[figure].undecided / len(self)
            if width <= undecided:
                raise InputError(
                    f"{wording.percent(undecided)} of the rows are undecided, so no number of rows gives a width "
                    f"of {width:g}: raise draws or budget"
                )
            raise InputError(
                f"no number of rows gives a width of {width:g} at alpha = {self.alpha:g}: lower it"
            )
        if remedy:
            warnings.warn(remedy, stacklevel=2)
        return rows

    def __repr__(self) -> str:
        heading, (figures, *more), notes = self._summary()
        lines = wording.text_table(figures)
        for table in more:
            lines += ["", *wording.fitted(table, wording.WIDTH - 2, 3)]
        wrapped = [textwrap.fill(wording.printable(text), wording.WIDTH) for text in (heading, *notes)]
        return "\n".join([wrapped[0], *(f"  {line}".rstrip() for line in lines), *wrapped[1:]])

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

    def _bounded(self, wanted: str) -> Problem:
        if self.worst_case is None:
            raise InputError(f"{NO_WORST_CASE}, and a row has no {wanted}")
        return self._record.whole(wanted)

    def _notes(self) -> list[str]:
        """What a reader of the accuracies must also know."""
        counts = wording.verdict_counts(self._verdicts, self.alpha)
        notes = [f"Worst case: {counts}." if counts else f"{NO_WORST_CASE}."]
        if (event := self._record.event) != WRONG_LABEL:
            notes.insert(0, event.describe(self._record.driver.model.classes))
        if self._flips is not None:
            notes.append(wording.flip_counts(self._flips))
        if undecided := self.probabilistic.undecided:
            notes.append(
                f"Undecided at rho, and counted against each limit: {undecided:,} of {len(self):,} rows."
            )
        return [*notes, *(f"Warning: {warning}" for warning in self.warnings)]

    def _summary(self) -> tuple[str, list[wording.Table], list[str]]:
        event = self._record.event
        table = [[event.noun, "on these rows", f"{wording.level(self.confidence)} limits", "basis"]]
        for name in shown_names(self._figures, event):
            figure = self._figures[name]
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
        tables = [table, self._class_table] if event.has_classes else [table]
        return f"Audit on {len(self):,} rows of {self.model}", tables, self._notes()

    @cached_property
    def _class_table(self) -> wording.Table:
        """The figures of each class, or of the weakest if there are many, and those of the majority class."""
        record, names = self._record, shown_names(self._figures, self._record.event)
        classes = {label: rows for label, rows in class_rows(record).items() if len(rows)}
        found = {
            label: accuracies(
                record.outcomes.take(rows), record.settings, record.driver, bool(self.worst_case)
            )
            for label, rows in classes.items()
        }
        heading, labels = "by class", sorted(classes, key=str if record.labels.dtype == object else None)
        if len(labels) > wording.MOST_ROWS:
            heading = f"weakest of {len(labels):,} classes"
            labels = sorted(labels, key=lambda label: found[label]["probabilistic"].upper)[
                : wording.MOST_ROWS
            ]
        table = [[heading, *(wording.title(name, self.rho, "rho") for name in names)]]
        for label in labels:
            title = wording.class_title(label, len(classes[label]), record.event.is_labelled)
            table += wording.figure_rows(title, [asdict(found[label][name]) for name in names])
        if commonest := majority(record):
            table += wording.figure_rows(
                f"{wording.MAJORITY}, {commonest.label}", [commonest._asdict()] * len(names)
            )
        return table
