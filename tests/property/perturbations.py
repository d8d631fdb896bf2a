"""The perturbations: each is drawn as a pair of what withstand is given, and the oracle's own set.

To add a kind, add a line to `PERTURBATIONS`. To add a rule of `Columns`, write its law and draw it in `_rule`.
"""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from functools import partial

import numpy as np

import withstand as ws
from tests.property.laws import Exact, Interval, law_of
from tests.property.sets import FewChanges, Listed, NormBall, Product

UNITS = [
    "1",
    "0.5",
    "2",
    "3",
    "1.5",
    "0.37",
]  # sizes in units of a column's grid, most of which end on thresholds


def _size(choose, column, units=UNITS):
    return float(column.unit * Decimal(choose(units)))


def _relative(choose, column):
    return choose([0.1, 0.25]) * (1 if abs(column.levels[0]) < 50 * column.unit else 1e-6)


def _bounds(choose, column):
    return float(choose(column.levels[[3, 9, 12]])), float(choose(column.levels[[-4, -9, 12]]))


def _wide(table):
    """The columns of numbers on a full grid."""
    return [position for position in table.having("number") if not table.columns[position].coded]


def _sizes(choose, table, units=UNITS):
    """A size in one of its three forms, and what it comes to for each column."""
    numbers, form = table.having("number"), choose(["number", "mapping", "array"])
    sizes = np.zeros(len(table.columns))
    if form == "number":
        sizes[numbers] = size = _size(
            choose, min((table.columns[p] for p in numbers), key=lambda c: c.unit), units
        )
        return size, sizes
    for position in numbers:
        sizes[position] = _size(
            choose, table.columns[position], units if position == numbers[0] else [*units, "0"]
        )
    named = {table.columns[position].key: float(sizes[position]) for position in numbers if sizes[position]}
    return named if form == "mapping" else sizes.tolist(), sizes


def _box(table, radii):
    return Product(table, [Interval(radius, radius) if radius else Exact() for radius in radii.tolist()])


def box(choose, table, fitted):
    radius, radii = _sizes(choose, table)
    return ws.Box(radius), _box(table, radii)


def relative_box(choose, table, fitted):
    radius, radii = choose([lambda: (0, np.zeros(len(table.columns))), lambda: _sizes(choose, table)])()
    share = min(_relative(choose, table.columns[position]) for position in table.having("number"))
    laws = [
        Interval(size, size, share) if column.role == "number" else Exact()
        for column, size in zip(table.columns, radii.tolist(), strict=True)
    ]
    return ws.Box(radius, share), Product(table, laws)


def bounded_box(choose, table, fitted):
    radius, radii = _sizes(choose, table)
    members, bounds = _box(table, radii), {}
    for position in _wide(table):
        column, size = table.columns[position], float(radii[position])
        low, high = _bounds(choose, column)
        bounds[column.key] = low, high = choose([(low, high), (low, None), (None, high)])
        members.laws[position] = Interval(
            size, size, min=-math.inf if low is None else low, max=math.inf if high is None else high
        )
    return ws.Box(radius, bounds=bounds), members


def ball(choose, table, fitted):
    (radius, radii), norm = _sizes(choose, table), choose([2, 1, 3, math.inf])
    members = _box(table, radii)
    return ws.Ball(radius, norm), members if norm == math.inf else NormBall(members, radii, norm)


def gaussian(choose, table, fitted):
    sigma, sigmas = _sizes(choose, table, ["0.5", "0.2", "1"])
    return ws.Gaussian(sigma), Product(table, [Interval(sigma=s) if s else Exact() for s in sigmas.tolist()])


def _takes_missing(fitted, position):
    """Whether the user's model answers when this column is missing."""
    row = np.array([[column.levels[0] for column in fitted.table.columns]] * 2)
    row[0, position] = np.nan
    try:
        fitted.predict(fitted.table.build(row[:1]))
        fitted.predict(fitted.table.build(row))
    except (ValueError, TypeError):
        return False
    column = fitted.table.columns[position]
    return column.type.content != "flags" and not column.loses_missing


def _swaps(choose, fitted, position):
    column = fitted.table.columns[position]
    levels = column.levels[~column.is_missing(column.stored(column.levels))].tolist()
    targets = levels + [np.nan] * 2 * _takes_missing(fitted, position)
    swaps = {choose(levels): [choose(targets[::-1]) for _ in range(choose([1, 2, 3]))] for _ in range(3)}
    return {"swaps": swaps, "probability": choose([0.1, 0.5, 1.0])}


def _rule(choose, column, kind):
    """A rule with sizes."""
    size = partial(_size, choose, column)
    if kind == "sigma":
        rule = {"sigma": size(["0.5", "0.2"])} | choose([{}, {"step": float(column.unit)}])
    else:
        rule = choose([lambda: {"radius": size()}, lambda: {"below": size([*UNITS, "0"]), "above": size()}])()
        if column.role == "number" and choose([False, False, True]):
            rule["relative"] = _relative(choose, column)
    if kind == "step":
        rule["step"] = size(["1", "1", "2", "0.5"])
    if not column.has_exact_steps:
        rule.pop("step", None)
    if not column.coded and choose([False, False, True]):
        low, high = _bounds(choose, column)
        rule |= choose([{"min": low}, {"max": high}, {"min": low, "max": high}])
    return rule


def _written(column, rule):
    if "swaps" not in rule:
        return rule
    swaps = {column.spell(origin): [*map(column.spell, targets)] for origin, targets in rule["swaps"].items()}
    return {**rule, "swaps": swaps}


def columns(kinds, choose, table, fitted):
    """A rule for each column. Those of numbers are of one of the `kinds`, and coded ones may have swaps."""
    rules = {}
    for position in table.having("number", "category", "flag"):
        column = table.columns[position]
        stepped = column.type.content == "numbers" and column.type.family != "category"
        if column.coded and ("swaps" in kinds or not stepped):
            rules[position] = _swaps(choose, fitted, position) if "swaps" in kinds else "exact"
        else:
            kind = choose(
                [kind for kind in kinds if kind != "swaps"] if column.role == "number" else ["step"]
            )
            rules[position] = kind if kind == "exact" else _rule(choose, column, kind)
    named = {table.columns[p].key: _written(table.columns[p], rule) for p, rule in rules.items()}
    laws = [law_of(rules.get(position, "exact")) for position in range(len(table.columns))]
    return ws.Columns(named), Product(table, laws)


def default_rule(choose, table, fitted):
    """A default reaches what the model reads as numbers, and with a step also categories that are held as numbers."""
    finest = min((table.columns[position] for position in table.having("number")), key=lambda c: c.unit)
    rule = {"radius": _size(choose, finest)} | choose([{}, {"step": float(finest.unit)}])
    if finest.unit > 1e22 and not all(table.columns[p].has_exact_steps for p in table.having("number")):
        rule.pop("step", None)
    # Whether a category dtype holds its integers "as numbers" is left open, so those are named.
    named = {c.key: "exact" for c in table.columns if c.role == "category" and c.type.family == "category"}
    laws = [
        law_of(rule)
        if column.role == "number"
        or (
            "step" in rule
            and column.role == "category"
            and column.type.content == "numbers"
            and column.key not in named
        )
        else Exact()
        for column in table.columns
    ]
    return ws.Columns(named, default=rule), Product(table, laws)


def _shifted(table, changes, cells):
    moved = cells.copy()
    for position, change in changes.items():
        column, values = table.columns[position], cells[:, position]
        moved[:, position] = np.where(column.is_missing(values), values, column.stored(values + change))
    return moved


def _in_users_form(table, change, X, *arguments):
    """A map of cells, as a user's function. It refuses types that the user did not give."""
    assert not table.changed_types(X), f"a map was given {table.changed_types(X)}"
    return table.build(change(table.read(X), *arguments))


def finite(choose, table, fitted):
    maps = [lambda cells: cells] * choose([1, 0])
    for sign in (1, -1, 1):
        position = choose(_wide(table))
        maps.append(partial(_shifted, table, {position: sign * _size(choose, table.columns[position])}))
    weights = choose([None, list(range(1, len(maps) + 1))])
    given = ws.Finite([partial(_in_users_form, table, each) for each in maps], weights)
    return given, Listed(maps, np.array(weights or [1] * len(maps)))


def _shifts(choose, table):
    radii = np.zeros(len(table.columns))
    for position in _wide(table)[:2]:
        radii[position] = _size(choose, table.columns[position])
    return radii, np.flatnonzero(radii)


def warp(choose, table, fitted):
    radii, moving = _shifts(choose, table)

    def shift(cells, theta):
        return _shifted(table, dict(zip(moving, theta.T, strict=True)), cells)

    return ws.Warp(partial(_in_users_form, table, shift), ws.Box(radii[moving].tolist())), _box(table, radii)


def metric_ball(choose, table, fitted):
    radii, moving = _shifts(choose, table)

    def shift(cells, radius, rng):
        changes = {position: radius * radii[position] * rng.uniform(-1, 1, len(cells)) for position in moving}
        return _shifted(table, changes, cells)

    class Chebyshev(ws.MetricBall):
        def sample_ball(self, X, radius, rng):
            return _in_users_form(table, shift, X, radius, rng)

        def log_volume_ratio(self, outer, inner):
            return len(moving) * math.log(outer / inner)

    return Chebyshev(1.0), _box(table, radii)


def _rotated(table, turns, cells):
    """Each column moves on by some of its levels. A marker that is listed among them is a value like any other."""
    moved = cells.copy()
    for position, turn in turns.items():
        column, values = table.columns[position], cells[:, position]
        levels = column.stored(column.levels)
        targets = levels[(np.searchsorted(levels, values) + turn) % len(levels)]
        moved[:, position] = np.where(np.isnan(values), values, targets)
    return moved


def hamming(choose, table, fitted):
    coded = {
        p: table.columns[p] for p in table.having("number", "category", "flag") if table.columns[p].coded
    }
    radius = choose([1, 2])
    every = {
        turns: partial(_rotated, table, dict(zip(coded, turns, strict=True)))
        for turns in itertools.product(*(range(len(column.levels)) for column in coded.values()))
    }
    near = [each for turns, each in every.items() if np.count_nonzero(turns) <= radius]
    everything = Listed([*every.values()], np.ones(len(every)))
    categories = {column.key: [*map(column.spell, column.levels)] for column in coded.values()}
    return ws.Hamming(radius, categories), FewChanges(near, np.ones(len(near)), radius, everything)


@dataclass(frozen=True)
class Perturbation:
    name: str
    draw: Callable  # (choose, table, fitted) -> what withstand is given, and the oracle's set
    needs_codes: bool = False
    geometric: bool = True  # whether an imported model's geometry settles its rows, and gives safe scales
    exhaustive: bool = False  # whether any model's rows are settled
    smoothable: bool = True
    most_rows: float = math.inf
    sees_rows: bool = False  # whether `draw` also takes the cells, which it may change in place


PERTURBATIONS = [
    Perturbation("box", box),
    Perturbation("relative-box", relative_box),
    Perturbation("bounded-box", bounded_box),
    Perturbation("ball", ball),
    Perturbation("gaussian", gaussian, smoothable=False),
    Perturbation("intervals", partial(columns, ["interval", "step", "exact"])),
    Perturbation("steps", partial(columns, ["step"])),
    Perturbation("swaps", partial(columns, ["exact", "interval", "step", "swaps"]), needs_codes=True),
    Perturbation("sigmas", partial(columns, ["sigma", "interval", "swaps"]), smoothable=False),
    Perturbation("default", default_rule),
    Perturbation("finite", finite, geometric=False, exhaustive=True, smoothable=False),
    Perturbation("warp", warp, geometric=False, smoothable=False),
    Perturbation("hamming", hamming, needs_codes=True),
    Perturbation("metric-ball", metric_ball, geometric=False, smoothable=False, most_rows=4),
]
