"""The mean cost of a row, where a failure costs more in some classes than in others."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from withstand.arrays import Ints
from withstand.audits import wording
from withstand.audits.accuracies import accuracy, names_in, shown_names
from withstand.audits.classes import class_meant, class_rows
from withstand.audits.figures import Figure, evidence, weighted
from withstand.audits.masses import complement
from withstand.audits.record import Record
from withstand.data.vocabulary import Vocabulary
from withstand.errors import InputError, check_positive, listing
from withstand.statistics.mean import mean_lower_limit, mean_upper_limit


class Costs:
    """The mean cost of a row under each of an audit's figures. `Audit.cost` makes one.

    A row costs its label's price if it does not count in the figure, and nothing if it does. Where rows are
    unknown, `value` is the most that these rows could cost.

    Attributes
    ----------
    clean, average, probabilistic : Figure
        Each has a `value`, and `lower` and `upper` limits for the population.
    worst_case, certified : Figure or None
        None where the audit's is.

    Examples
    --------
    >>> import withstand as ws
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> model = DecisionTreeClassifier().fit([[-1.0], [1.0]], ["low", "high"])  # splits at 0
    >>> X, y = [[-2.0], [-0.5], [0.5], [2.0]], ["low", "low", "high", "high"]
    >>> costs = ws.audit(model, X, y, ws.Box(1.0)).cost({"low": 1, "high": 5})
    >>> costs.clean.value, costs.worst_case.value
    (0.0, 1.5)
    """

    def __init__(self, record: Record, costs: Any) -> None:
        classes = class_rows(record)
        prices = _prices(costs, list(classes), record.driver.model.classes is None)
        found = {name: _cost(name, record, classes, prices) for name in names_in(record.driver)}
        self.clean, self.average, self.probabilistic = (
            found["clean"],
            found["average"],
            found["probabilistic"],
        )
        self.worst_case, self.certified = found.get("worst_case"), found.get("certified")
        self._shown = {name: found[name] for name in shown_names(found, record.event)}
        self._rows, self._settings, self._dearest = len(record), record.settings, max(prices.values())

    def __repr__(self) -> str:
        heading, table = self._summary()
        return "\n".join([heading, *(f"  {line}" for line in wording.text_table(table))])

    def _repr_html_(self) -> str:
        heading, table = self._summary()
        return wording.html_table(heading, [table], [])

    def _summary(self) -> tuple[str, list[list[str]]]:
        digits = 4 - math.ceil(math.log10(self._dearest))

        def price(cost: float, rounding: Any = round) -> str:
            return f"{rounding(round(cost * 10.0**digits, 6)) / 10.0**digits:,.{max(digits, 0)}f}"

        table = [["cost", "on these rows", f"{wording.level(self._settings.confidence)} limits"]]
        for name, figure in self._shown.items():
            value = ", ".join(wording.amount(figure.value, figure.extent, price))
            limits = wording.limits(figure.lower, figure.upper, price)
            table.append([wording.title(name, self._settings.rho, "rho"), value, limits])
        return f"Mean cost of a row, on {self._rows:,} rows", table


def _prices(costs: Any, classes: list[Any], may_have_more: bool) -> dict[Any, float]:
    """Every class needs a price, even one without rows, since the limits rest on the dearest."""
    if not isinstance(costs, Mapping | pd.Series):
        raise InputError(f"the costs must be {{label: the cost of a failure}}, not {costs!r}")
    prices: dict[Any, float] = {}
    for written, cost in costs.items():
        is_new = may_have_more and Vocabulary(classes).get(written) is None
        label = written if is_new else class_meant(written, classes)
        if label in prices:
            raise InputError(f"class {label!r} has two costs")
        prices[label] = check_positive(f"the cost of class {label!r}", cost, zero=True)
    if unpriced := [label for label in classes if label not in prices]:
        raise InputError(f"every class needs a cost, and there is none for {listing(unpriced)}")
    if not any(prices.values()):
        raise InputError("some class must cost more than 0")
    return prices


def _cost(name: str, record: Record, classes: dict[Any, Ints], prices: dict[Any, float]) -> Figure:
    """The limits are those of a mean in [0, 1]: the share of the dearest price that each row saves."""
    outcomes, settings, driver = record.outcomes, record.settings, record.driver
    dearest, stakes = max(prices.values()), np.zeros(len(record))
    for label, rows in classes.items():
        stakes[rows] = prices[label] / dearest
    found, tail = evidence(name, outcomes, settings, driver), (1 - settings.confidence) / 2
    least, most = found.allowed_for(
        mean_lower_limit(1 - stakes * (1.0 - found.shown), tail),
        mean_upper_limit(1 - stakes * (1.0 - found.possible), tail),
    )
    present = {label: rows for label, rows in classes.items() if len(rows)}
    risks = [complement(accuracy(name, outcomes.take(rows), settings, driver)) for rows in present.values()]
    weights = np.array([prices[label] * len(rows) / len(record) for label, rows in present.items()])
    cost = weighted(risks, weights, dearest * (1 - most), dearest * (1 - least))
    return replace(cost, basis="at most") if cost.extent else cost
