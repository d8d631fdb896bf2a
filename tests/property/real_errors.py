"""The errors of real instruments, each with the oracle's own account of its set.

These kinds see the rows that will be examined, and may change them in place to rows that their rules allow.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from hypothesis import reject
from scipy.stats import norm

import withstand as ws
from tests.property.laws import Exact, Interval, law_of
from tests.property.perturbations import (
    Perturbation,
    _rule,
    _shifted,
    _size,
    _takes_missing,
    _wide,
    columns,
)
from tests.property.sets import Listed, Points, Product, same

# Of u and v, which are readings in units of their grids, from about −12 to 12.
SHAPES = [
    "U",
    "U * V / 9",
    "U - V",
    "abs(U) - 4",
    "U ** 2 / 12 - V",
    "max(U, -V)",
    "exp(U / 9) + V",
    "9 * sqrt(abs(U * V)) / (40 + V)",
    "round(U / 2) * log(3 + V ** 2)",
]
FUNCTIONS = {"max": np.maximum, "round": np.round, "exp": np.exp, "log": np.log, "sqrt": np.sqrt}


@dataclass
class OrMissing:
    law: object
    chance: float

    def __getattr__(self, name):
        return getattr(self.law, name)

    def members(self, column, x, cuts, scale=1.0):
        return [*self.law.members(column, x, cuts, scale), np.nan]

    def atoms(self, column, x, cuts, scale=1.0):
        kept = [(value, mass * (1 - self.chance)) for value, mass in self.law.atoms(column, x, cuts, scale)]
        return [*kept, (np.nan, self.chance)]

    def contains(self, column, x, value):
        return bool(column.is_missing(value)) or self.law.contains(column, x, value)


class Biased(Interval):
    """A uniform bias plus Gaussian noise."""

    def reach(self, x, scale=1.0):
        return x - self.below - 8.5 * self.sigma, x + self.above + 8.5 * self.sigma

    def atoms(self, column, x, cuts, scale=1.0):
        low, high = self.reach(x)
        edges = np.unique(np.clip([low, high, *cuts], low, high))
        ends = (edges - x + np.array([[self.below], [-self.above]])) / self.sigma
        integrals = ends * norm.cdf(ends) + norm.pdf(ends)
        masses = np.diff(integrals[0] - integrals[1]) * self.sigma / (self.below + self.above)
        return list(zip(edges[:-1] + 0.381966 * np.diff(edges), masses, strict=True))


def _joined(parts):
    """The points of single rows, as those of all."""
    if any(part is None for part in parts):
        return None
    owners = np.repeat(np.arange(len(parts)), [len(part.cells) for part in parts])
    return Points(owners, *(np.concatenate(each) for each in list(zip(*parts, strict=True))[1:]))


@dataclass
class ByRow:
    """Each row has a set of its own."""

    set_of: Callable
    bounded: bool
    has_doubles: bool

    def members(self, rows, fitted, scales):
        pairs = zip(rows, scales, strict=True)
        return _joined(
            [self.set_of(row).members(row[None], fitted, np.array([scale])) for row, scale in pairs]
        )

    def weighed(self, rows, fitted):
        return _joined([self.set_of(row).weighed(row[None], fitted) for row in rows])

    def rounding(self, rows):
        return np.array([self.set_of(row).rounding(row[None])[0] for row in rows])

    def contains(self, rows, points):
        pairs = zip(rows, points, strict=True)
        return np.array([self.set_of(row).contains(row[None], point[None])[0] for row, point in pairs], bool)


@dataclass
class Following:
    """A product, after which one column follows others. No cut tells where its labels change."""

    product: Product
    target: int
    sources: list
    formula: Callable
    bounded = True

    @property
    def has_doubles(self):
        return self.product.table.columns[self.target].type.single or self.product.has_doubles

    def _completed(self, rows, cells):
        columns, cells = self.product.table.columns, cells.copy()
        absent = np.any([columns[at].is_missing(rows[:, at]) for at in (self.target, *self.sources)], axis=0)
        follows = ~absent & np.any(cells[:, self.sources] != rows[:, self.sources], axis=1)
        cells[:, self.target] = np.where(follows, self.formula(cells), rows[:, self.target])
        return cells

    def members(self, rows, fitted, scales):
        """The product's, and points between those and the row in the columns that have no steps."""
        owners, cells, _ = self.product.members(rows, fitted, scales)
        shares = np.random.default_rng(0).random((4, *cells.shape))
        anchors = cells[np.searchsorted(owners, owners)]
        continuous = [law.continuous for law in self.product.laws]
        between = np.where(continuous, anchors + shares * (cells - anchors), cells)
        owners, cells = np.tile(owners, 5), np.vstack([cells, *between])
        return Points(owners, self._completed(rows[owners], cells))

    def weighed(self, rows, fitted):
        if any(law.continuous for law in self.product.laws):
            return None
        owners, cells, masses = self.product.weighed(rows, fitted)
        return Points(owners, self._completed(rows[owners], cells), masses)

    def rounding(self, rows):
        return np.zeros(len(rows))

    def contains(self, rows, points):
        wanted, others = self._completed(rows, points), points.copy()
        others[:, self.target] = rows[:, self.target]
        follows = same(wanted, points) | same(self.product.table.stored(wanted), points)
        return self.product.contains(rows, others) & follows


@dataclass
class Then:
    """One of some maps, and then a product that leaves their columns as they are."""

    maps: Listed
    product: Product

    def __getattr__(self, name):
        return getattr(self.product, name)

    def members(self, rows, fitted, scales):
        first = self.maps.weighed(rows, fitted)
        second = self.product.members(first.cells, fitted, scales[first.owners])
        return Points(first.owners[second.owners], second.cells)

    def weighed(self, rows, fitted):
        first = self.maps.weighed(rows, fitted)
        if (second := self.product.weighed(first.cells, fitted)) is None:
            return None
        return Points(first.owners[second.owners], second.cells, first.masses[second.owners] * second.masses)

    def contains(self, rows, points):
        return np.any([self.product.contains(each(rows), points) for each in self.maps.maps], axis=0)


@dataclass
class Line:
    """Gaussian noise of rank one: each column moves by its slope times one normal number."""

    box: Product
    slopes: np.ndarray
    bounded = False

    def rounding(self, rows):
        return self.box.rounding(rows)

    def weighed(self, rows, fitted):
        if self.box.weighed(rows[:1], fitted) is None:
            return None
        return _joined([self._atoms(row, fitted) for row in rows])

    def _atoms(self, row, fitted):
        present = [not column.is_missing(x) for column, x in zip(self.box.table.columns, row, strict=True)]
        slopes = self.slopes * present
        crossings = [(fitted.cuts[at] - row[at]) / slopes[at] for at in np.flatnonzero(slopes)]
        edges = np.unique(np.clip(np.concatenate([[-8.5, 8.5], *crossings]), -8.5, 8.5))
        cells = row + (edges[:-1] + 0.381966 * np.diff(edges))[:, None] * slopes
        return Points(None, cells, np.diff(norm.cdf(edges)))


def _keyed(table, rules):
    return {table.columns[position].key: rule for position, rule in rules.items()}


def _laws(table, rules):
    return [law_of(rules.get(position, "exact")) for position in range(len(table.columns))]


def missing(choose, table, fitted, cells):
    given, members = columns(["interval", "step", "exact", "swaps"], choose, table, fitted)
    rules = dict(given.rules)
    able = [at for at in table.having("number", "category") if _takes_missing(fitted, at)]
    for position in able[: choose([2, 1, 3])] or reject():
        key, chance = table.columns[position].key, choose([0.1, 0.5, 1.0])
        rules[key] = ({} if rules[key] == "exact" else rules[key]) | {"missing": chance}
        members.laws[position] = OrMissing(members.laws[position], chance)
    return ws.Columns(rules), members


def biased(choose, table, fitted, cells):
    rules, laws = {}, [Exact()] * len(table.columns)
    for position in _wide(table)[:2]:
        size = partial(_size, choose, table.columns[position])
        rules[position] = {"below": size(["1", "0", "0.37"]), "above": size(), "sigma": size(["0.5", "0.2"])}
        laws[position] = Biased(**rules[position])
    return ws.Columns(_keyed(table, rules), default="exact"), Product(table, laws)


def row_sizes(choose, table, fitted, cells):
    """A frame names the column that has the sizes. For an array, they are a table."""
    holders = [at for at in table.having("ignored", "number") if table.columns[at].type.content == "numbers"]
    source, target = holders[choose([-1, 0])], _wide(table)[0]
    holder, column = table.columns[source], table.columns[target]
    levels = holder.levels[~holder.is_missing(holder.stored(holder.levels)) & (holder.levels >= 0)]
    cells[:, source] = holder.stored(np.resize(levels[::-1], len(cells)))
    times = 2.0 ** round(math.log2(2 * float(column.unit) / levels.max()))
    if table.container in ("pandas", "polars"):
        key = choose(["radius", "above", "sigma"])
        rule = {"step": float(column.unit)} if column.has_exact_steps and choose([False, True]) else {}
        given = ws.Columns({column.key: rule | {key: holder.key, "times": times}}, default="exact")
    else:
        (key, kind), rule = choose([("radius", ws.Box), ("sigma", ws.Gaussian)]), {}
        given = kind(times * cells[:, [source]] * (np.arange(len(table.columns)) == target))

    def set_of(row):
        size = times * row[source]
        return Product(table, _laws(table, {target: rule | {key: size}} if size else {}))

    return given, ByRow(set_of, key != "sigma", column.type.single and not rule)


def _in_units(column):
    return f"((`{column.key}` - {float(np.median(column.levels))!r}) / {float(column.unit)!r})"


def derived(choose, table, fitted, cells):
    target, *others = _wide(table)[:1] + table.having("number", "ignored")
    sources = [at for at in others if at != target and table.columns[at].type.content == "numbers"][
        :2
    ] or reject()
    column, first, second = (table.columns[at] for at in (target, sources[0], sources[-1]))
    if any(each.type.single and each.is_blurred for each in (first, second)):
        reject()  # whether such a source has moved, and so whether the column follows, hangs on a rounding
    shape = choose(SHAPES)
    sources = sources if "V" in shape else sources[:1]
    shape = shape.replace("U", _in_units(first)).replace("V", _in_units(second))
    text = f"{float(np.median(column.levels))!r} + {float(column.unit)!r} * ({shape})"

    def formula(cells):
        code = text
        for at in sources:
            code = code.replace(f"`{table.columns[at].key}`", f"cells[:, {at}]")
        return eval(code, FUNCTIONS | {"cells": cells})

    rules = {at: _rule(choose, table.columns[at], choose(["interval", "step"])) for at in sources}
    members = Following(Product(table, _laws(table, rules)), target, sources, formula)
    values = column.stored(formula(cells))
    fits = column.holds(values) & ~np.isnan(values + cells[:, target]) & (np.arange(len(cells)) % 3 > 0)
    cells[fits, target] = values[fits]
    return ws.Columns(_keyed(table, rules | {target: {"derived": text}}), default="exact"), members


def _moved_on(group, turn, cells):
    """The indicator moves on by some places, unless it is the last."""
    moved, values = cells.copy(), cells[:, group]
    moves = (values[:, :-1] == 1).any(axis=1) & ~np.isnan(values).any(axis=1)
    moved[np.ix_(moves, group)] = np.roll(values[moves], turn, axis=1)
    return moved


def one_hot(choose, table, fitted, cells):
    def takes_both(column):
        is_known = column.role != "category" or {0.0, 1.0} <= set(column.levels)
        return column.type.content != "words" and is_known and column.holds(np.array([0.0, 1.0])).all()

    group = [at for at, column in enumerate(table.columns) if takes_both(column)][::-1][:3]
    if len(group) < 2:
        reject()
    states = np.arange(len(cells)) % (len(group) + 1)  # the last has no indicator on
    cells[:, group] = np.where(np.isnan(cells[:, group]), np.nan, states[:, None] == np.arange(len(group)))
    try:
        fitted.predict(table.build(cells))
    except ValueError:  # as Box and Cox's transformation does at 0
        reject()
    keys, chance, turns = [table.columns[at].key for at in group], choose([0.1, 0.5]), range(1, len(group))
    swaps = {key: [other for other in keys if other != key] for key in keys[:-1]}
    rules = {at: _rule(choose, table.columns[at], "interval") for at in _wide(table) if at not in group}
    groups = {"kind": {"columns": keys, "swaps": swaps, "probability": chance}}
    maps = Listed(
        [partial(_moved_on, group, turn) for turn in (0, *turns)],
        np.array([1 - chance, *(chance / len(turns) for _ in turns)]),
    )
    given = ws.Columns(_keyed(table, rules), default="exact", one_hot=groups)
    return given, Then(maps, Product(table, _laws(table, rules)))


def empirical(choose, table, fitted, cells):
    errors = np.zeros((4, len(table.columns)))
    for position in _wide(table)[:2]:
        errors[:, position] = [sign * _size(choose, table.columns[position]) for sign in (1, -1, 0, 1)]
    maps = [partial(_shifted, table, dict(enumerate(error))) for error in errors]
    frame = pd.DataFrame(errors, columns=[column.key for column in table.columns])
    return ws.Empirical(choose([errors, frame.iloc[:, _wide(table)[::-1]]])), Listed(maps, np.ones(4))


def correlated(choose, table, fitted, cells):
    slopes, moving = np.zeros(len(table.columns)), table.having("number")[:2]
    for position in moving:
        slopes[position] = choose([1, -1]) * _size(choose, table.columns[position], ["0.5", "0.2", "1"])
    rules = {position: {"sigma": abs(slopes[position])} for position in moving}
    first, second = (table.columns[position].key for position in (moving[0], moving[-1]))
    pairs = {first: {second: np.sign(slopes[moving[0]]) * np.sign(slopes[moving[-1]])}}
    given = choose(
        [ws.Gaussian(cov=np.outer(slopes, slopes)), ws.Columns(_keyed(table, rules), "exact", pairs)]
    )
    return given, Line(Product(table, _laws(table, rules)), slopes)


_kind = partial(Perturbation, smoothable=False, sees_rows=True)
REAL_ERRORS = [
    _kind("missing", missing),
    _kind("biased", biased),
    _kind("row-sizes", row_sizes, most_rows=100),
    _kind("derived", derived, most_rows=200),
    _kind("one-hot", one_hot, most_rows=200),
    _kind("empirical", empirical, geometric=False, exhaustive=True),
    _kind("correlated", correlated, most_rows=100),
]
