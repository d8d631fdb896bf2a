"""The strategy that puts one entry of each registry together, as a user could."""

import itertools
import warnings
from dataclasses import dataclass
from decimal import Decimal
from functools import cache

import numpy as np
from catboost import CatBoostError
from hypothesis import event as note_event
from hypothesis import reject
from hypothesis import strategies as st
from sklearn.pipeline import make_pipeline

from tests.property.events import EVENTS, Event
from tests.property.fitted import Fitted
from tests.property.models import MODELS
from tests.property.perturbations import PERTURBATIONS, Perturbation
from tests.property.steps import STEPS, Step
from tests.property.tables import COLUMN_TYPES, INDEXES, Column, Table

# The middle and the spacing of a column's 25 readings. Near Unix times, float32 has steps of 128.
GRIDS = [
    (0, "1"),
    (0, "0.1"),
    (0, "0.5"),
    (12, "1"),
    (5, "0.1"),
    (0, "0.01"),
    (1_700_000_000, "50"),
    (0, "3e29"),
]
CODES = [(0, "1"), (1, "1"), ("0.1", "0.1")]  # the first and the spacing of four codes
TRAINING_ROWS = 200
CHOICES = 112  # the most that a case takes
REFUSALS = (ValueError, TypeError, RuntimeError, CatBoostError)  # of a table, by the user's own library


@dataclass(repr=False)
class Case:
    step: Step
    fitted: Fitted
    kind: Perturbation
    set: object  # the oracle's account of the perturbation
    event: Event
    cells: np.ndarray
    # What withstand is given. A planted fault changes one of these.
    model: object
    X: object
    y: np.ndarray
    perturbation: object

    @property
    def table(self):
        return self.fitted.table

    @property
    def has_geometry(self):
        """Whether withstand has to import the model, and settle its rows."""
        return self.fitted.entry.imported and self.kind.geometric

    @property
    def arguments(self):
        return self.model, self.X, self.y if self.event.labelled else None, self.perturbation

    def __repr__(self):
        return (
            f"<{self.event.name} {self.event.keywords} of {self.fitted.entry.name} "
            f"after {self.step.name}, classes {self.fitted.classes.tolist()}, "
            f"{len(self.cells)} rows of {self.table.columns}, {self.kind.name}: {self.perturbation!r}>"
        )

    def _repr_pretty_(self, printer, cycle):  # Hypothesis would otherwise print every field
        printer.text(repr(self))


def _roles(kind, step, model):
    """How the model may read a column of this type."""
    direct = step.families is None
    if kind.family in model.categories and direct:
        return ["category"]
    taken = kind.family in (model.families if direct else step.families)
    if kind.content == "flags":
        return ["flag"] * (taken and model.takes_flags)
    encoded = step.encodes and kind.family not in ("sparse", "spelled", "numerals")
    return ["number"] * (taken and kind.content == "numbers") + ["category"] * encoded


def _go_together(kind, step, model):
    if step.name != "bare" and (model.fit or "plain" not in model.families):
        return False
    if model.splits_categories and (step.families or kind.family != "category"):
        return False
    if kind.container == "sparse" and ("sparse" not in model.families or not np.isnan(model.marker)):
        return False
    if step.name == "sparse-one-hot" and "sparse" not in model.families:
        return False
    roles = _roles(kind, step, model)
    return bool(roles) and (kind.container in ("pandas", "polars") or "number" in roles)


@cache
def _combinations(pinned):
    found = [each for each in itertools.product(COLUMN_TYPES, STEPS, MODELS) if _go_together(*each)]
    return [each for each in found if set(pinned) <= {entry.name for entry in each}]


def _grid(first, unit, count):
    return np.array([float(Decimal(first) + tick * Decimal(unit)) for tick in range(count)])


def _column(choose, key, kind, role, coded, marker):
    if kind.content != "numbers":
        return Column(key, kind, role, np.arange(2.0 if kind.content == "flags" else 4.0), Decimal(1), True)
    if coded:
        grids = [(_grid(first, unit, 4), unit) for first, unit in CODES]
    else:
        grids = [(_grid(middle - 12 * Decimal(unit), unit, 25), unit) for middle, unit in GRIDS]
    levels, unit = choose([(levels, unit) for levels, unit in grids if kind.holds(levels, levels).all()])
    return Column(key, kind, role, levels, Decimal(unit), coded, marker if role == "number" else np.nan)


def _table(choose, lead, step, model, needs_codes):
    """Two to four columns. The first has numbers on a full grid, and one is of the `lead` type."""
    frame = lead.container in ("pandas", "polars")
    kinds = [kind for kind in COLUMN_TYPES if kind.container == lead.container] if frame else [lead]
    offers = [(kind, role) for kind in kinds for role in _roles(kind, step, model)]
    leads = [offer for offer in offers if offer[0] is lead]
    numbers = [offer for offer in offers if offer[1] == "number"]
    if not numbers:
        reject()
    categories = [offer for offer in offers if offer[1] == "category"]
    lead_numbers = [offer for offer in leads if offer[1] == "number"]
    # Columns that are all of one type reach a model in that type, and a mixture in another.
    others = lead_numbers if lead_numbers and choose([True, False]) else offers
    chosen = [choose(lead_numbers or numbers), choose(others if lead_numbers else leads)]
    chosen += [choose(categories)] if categories and choose([True, True, False]) else []
    chosen += [choose(others)] * choose([0, 1])
    # A model's marker is the user's only if no step has changed the numbers.
    marker = model.marker if step.keeps_values and np.isnan(step.marker) else step.marker
    columns = []
    for position, (kind, role) in enumerate(chosen):
        coded = role == "category" or (position == 1 and needs_codes) or position == 3
        columns.append(_column(choose, "badc"[position] if frame else position, kind, role, coded, marker))
    if frame and not model.fit and choose([False, False, True]):
        extra = choose([kind for kind in kinds if kind.family in ("plain", "text", "polars")])
        columns.insert(choose([0, len(columns)]), _column(choose, "extra", extra, "ignored", False, np.nan))
    return Table(columns, model.absent)


def _rows(generator, table, count, gaps, stride=1, between=0.0):
    """Readings on every `stride`-th level, with a share `between` levels, and missing ones where `gaps` allows."""
    cells = []
    for column in table.columns:
        values = generator.choice(column.levels[:: 1 if column.coded else stride], count)
        if not column.coded:
            finer = _grid(repr(float(column.levels[0])), column.unit / 10, 240)
            finer = generator.choice(finer[column.holds(finer)], count)
            values = np.where(generator.random(count) < between, finer, values)
        markers = [column.marker] * (not np.isnan(column.marker) and not column.coded)
        for missing in markers + [np.nan] * (gaps and not column.loses_missing):
            if column.holds(np.array([missing]))[0]:
                values = np.where(generator.random(count) < 0.08, missing, values)
        cells.append(column.stored(values))
    return np.column_stack(cells)


def _labels(generator, table, cells, classes):
    """Every column matters, and so does being missing."""
    score = generator.normal(0, 0.3, len(cells))
    for position in table.having("number", "category", "flag"):
        column, values = table.columns[position], cells[:, position]
        share = (values - column.levels[0]) / np.ptp(column.levels) * 2 - 1
        effect = generator.choice([-1, 1]) * share + np.sin(generator.uniform(2, 7) * share)
        score += np.where(column.is_missing(values), generator.choice([-2, 2]), effect)
    return np.array(classes)[np.argsort(np.argsort(score)) * len(classes) // len(cells)]


def _fit(table, step, entry, cells, y):
    X = table.own(table.build(cells))
    if entry.fit:
        return entry.fit(table, X, y)
    transformers = step.make(table)
    return step.wrap(make_pipeline(*transformers, entry.make()) if transformers else entry.make()).fit(X, y)


def _reaches_unstated_codes(perturbation, table):
    """A user's own step does not say that it reads categories, so a size for all columns moves numeric codes."""
    is_for_all = getattr(perturbation, "default", None) != "exact"
    return is_for_all and any(table.columns[at].type.content == "numbers" for at in table.having("category"))


@st.composite
def cases(draw, rows, *pinned, kinds=PERTURBATIONS, events=EVENTS[:1]):
    """A fitted model, up to `rows` rows and a perturbation. `pinned` names a column type, a step or a model."""
    # With a draw for each choice, Hypothesis would spend most examples on near copies of the last. These bytes are
    # new each time, and still shrink towards the first option of each list.
    # All zeros are left out, since they would be every test's first case.
    picks = iter(draw(st.binary(min_size=CHOICES, max_size=CHOICES).filter(any)))

    def choose(options):
        return options[next(picks) * len(options) // 256]

    event = events[draw(st.integers(0, len(events) - 1))] if len(events) > 1 else events[0]
    listed = _combinations(pinned)
    entries = {entry.name: entry for *_, entry in listed}
    entries = {name: event.entry(entry) for name, entry in entries.items()}
    combinations = [(lead, step, entries[entry.name]) for lead, step, entry in listed if entries[entry.name]]
    for part in (2, 1, 0):
        name = choose(list(dict.fromkeys(each[part].name for each in combinations)))
        combinations = [each for each in combinations if each[part].name == name]
    ((lead, step, entry),), kind, _ = combinations, choose(kinds), next(picks)
    table = _table(choose, lead, step, entry, kind.needs_codes)
    labels = [[0, 1], [0, 1, 2]] + [["ok", "bad"], [False, True], [7, -1, 3]] * entry.any_labels
    classes = choose([each for each in labels if not (entry.multiclass if len(each) == 2 else entry.binary)])
    gaps = step.takes_missing and (step.imputes or entry.takes_missing) and choose([False, True])
    generator = np.random.default_rng([next(picks) for _ in range(4)])
    training = _rows(generator, table, TRAINING_ROWS, gaps, stride=choose([1, 2]))
    count = min(rows, kind.most_rows)
    if not (kind.exhaustive or (entry.imported and kind.geometric)):
        count = min(count, 20 + rows // 50)  # every draw and every step of the search calls the model
    cells = _rows(generator, table, count, gaps, between=0.2)
    X = table.build(cells)
    if table.container == "pandas":
        X.index = choose(INDEXES)(count)
    with warnings.catch_warnings(action="ignore"):
        try:
            model = _fit(table, step, entry, training, _labels(generator, table, training, classes))
            fitted = Fitted(entry, step, table, model, np.array(classes))
            event = event.settled(event, fitted, X, generator)
            y = event.targets(fitted, X, generator)
        except REFUSALS as error:
            note_event(f"refused by {entry.name} after {step.name}: {str(error)[:80]}")
            reject()
        perturbation, members = kind.draw(choose, table, fitted, *[cells] * kind.sees_rows)
        if step.name == "own-step" and _reaches_unstated_codes(perturbation, table):
            reject()
        if kind.sees_rows:
            X = table.build(cells).set_axis(X.index) if table.container == "pandas" else table.build(cells)
            y = event.targets(fitted, X, generator)
    return Case(step, fitted, kind, members, event, cells, model, X, y, perturbation)
