"""Columns whose errors go beyond a fixed law each: a bias beside noise, sizes that the row gives, or correlations."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from withstand.arrays import Floats, Ints, Keys
from withstand.errors import InputError
from withstand.perturbations import reading_laws
from withstand.perturbations.compound import CompoundRegion
from withstand.perturbations.correlations import Correlations
from withstand.perturbations.independent import Independent
from withstand.perturbations.laws import Rules
from withstand.perturbations.product import Product
from withstand.perturbations.reading_laws import BLOCK, SIZES, Mixing, Sizing
from withstand.perturbations.wording import Description, number, rule_text, some, table_summary


@dataclass(eq=False)
class Readings(CompoundRegion):
    """The rules of `inner`, in which a size that has a source is a multiple of the row's value in that column."""

    inner: Independent
    sources: Ints  # as in `Sizing`
    correlations: Correlations | None

    @classmethod
    def of(
        cls, rules: Independent, sources: Ints | None = None, correlations: Correlations | None = None
    ) -> "Readings | Independent":
        """The rules themselves, if they are the whole law."""
        if sources is None:
            sources = np.full((len(SIZES), rules.schema.width), -1)
        measure = cls(rules, sources, correlations)
        return measure if measure.name else rules

    def __post_init__(self) -> None:
        super().__post_init__()
        self.sizing = Sizing(np.array([getattr(self.inner.rules, name) for name in SIZES]), self.sources)
        has_bias = self.sizing.given[:3].any(axis=0)
        features = {
            "sizes that are read from a column": np.any(self.sources >= 0),
            "correlated noise": self.correlations is not None,
            "a bias plus noise": np.any(has_bias & (self.inner.rules.sigma > 0)),
        }
        self.name = next((name for name, holds in features.items() if holds), "")

    @property
    def product(self) -> Product:
        return _AnyReach(self.schema, self.inner.rules)

    @cached_property
    def mixing(self) -> sparse.csr_array:
        """Turns independent normal numbers into those of each column, with a row for each."""
        width, linked = self.schema.width, self.correlations
        alone = np.setdiff1d(np.flatnonzero(self.inner.rules.sigma), linked.columns if linked else [])
        picks = sparse.eye_array(width, format="csc")
        together = [picks[:, linked.columns] @ sparse.csc_array(linked.factor)] if linked else []
        return sparse.hstack([picks[:, alone], *together], format="csr")

    def sizes(self, rows: Floats) -> Floats:
        """Each of `SIZES` for each row and column, and 0 for a missing value."""
        read = np.where(self.sources >= 0, rows[:, self.sources], 1.0)
        return np.nan_to_num(self.sizing.given * read).transpose(1, 0, 2) * ~np.isnan(rows)

    def rules_at(self, row: Floats) -> Rules:
        """With one row's own sizes."""
        return self.inner.rules._replace(**dict(zip(SIZES, self.sizes(row[None])[:, 0].copy(), strict=True)))

    def check(self, rows: Floats) -> None:
        for kind, column in np.argwhere(self.sources >= 0).tolist():
            source = self.sources[kind, column]
            if len(wrong := np.flatnonzero(~(rows[:, source] >= 0) & ~np.isnan(rows[:, column]))):
                value, names = rows[wrong[0], source], self.schema.columns
                raise InputError(
                    f"column {names[source]!r} gives the size of the errors of {names[column]!r}, but is "
                    f"{'missing' if np.isnan(value) else number(value)} at row position {wrong[0]}"
                )

    def _void_rules(self) -> Iterator[str]:
        """Whether a step is too large depends on the row, where the size does."""
        steps = np.where(
            (self.sources >= 0).any(axis=0) | (self.inner.rules.sigma > 0), 0, self.inner.rules.step
        )
        return replace(self.inner, rules=self.inner.rules._replace(step=steps))._void_rules()

    def describe(self) -> Description:
        texts = [self._text(column) for column in range(self.schema.width)]
        manner = "with correlated noise" if self.correlations else "independently"
        summary = table_summary(texts, int(self.moving.sum()), manner)
        if np.any(self.sources >= 0):
            summary += " Some sizes are read from the row, as it was recorded."
        is_table = len(self.schema.shape) == 1
        return Description(summary, texts if is_table else [], independent=self.correlations is None)

    def as_parameters(self, names: Sequence[str] = ()) -> str:
        return self.inner.as_parameters(names) + ", correlated" * (self.correlations is not None)

    def draw_by_column(self, rows: Floats, keys: Keys, start: int, count: int) -> Floats:
        out, matrix = np.empty((*rows.shape, count)), self.mixing
        reading_laws.fill_draws(
            self.sizing,
            Mixing(matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64), matrix.data),
            self._scratch(),
            np.ascontiguousarray(rows),
            np.ascontiguousarray(keys),
            start,
            np.empty((matrix.shape[1], min(count, BLOCK))),
            out,
        )
        return out

    def hull(self, rows: Floats, scale: float | Floats = 1.0) -> tuple[Floats, Floats]:
        lower, upper, scales = (
            np.empty(rows.shape),
            np.empty(rows.shape),
            np.full(len(rows), scale, np.float64),
        )
        reading_laws.fill_ends(self.sizing, self._scratch(), np.ascontiguousarray(rows), scales, lower, upper)
        return lower, upper

    def project(self, rows: Floats, points: Floats) -> Floats:
        out = np.array(points, dtype=np.float64, order="C")
        reading_laws.fill_nearest(self.sizing, self._scratch(), np.ascontiguousarray(rows), out)
        return out

    def values(self, rows: Floats, column: int) -> Floats | None:
        sources = self.sources[:, column]
        if np.all(sources < 0):
            return self.inner.values(rows, column)
        rows = rows[~np.isnan(rows[:, column])]
        rows = rows[np.unique(rows[:, [column, *sources[sources >= 0]]], axis=0, return_index=True)[1]]
        found = [np.empty(0)]
        for row in rows:
            if (members := Product(self.schema, self.rules_at(row)).members(column, row[column])) is None:
                return None
            found.append(members)
        return np.unique(np.concatenate(found))

    def _scratch(self) -> Rules:
        """Rules into which a kernel may write each row's sizes."""
        return self.inner.rules._replace(**dict(zip(SIZES, self.sizing.given.copy(), strict=True)))

    def _text(self, column: int) -> str:
        if column in self.inner.swap_texts:
            return self.inner.swap_texts[column]
        rules, names = self.inner.rules, self.schema.columns
        sizes = [
            size if source < 0 or not size else f"{number(size)} × " * (size != 1) + str(names[source])
            for size, source in zip(
                self.sizing.given[:, column].tolist(), self.sources[:, column].tolist(), strict=True
            )
        ]
        below, above, relative, sigma = sizes
        text = rule_text(
            below, above, relative, sigma, rules.step[column], rules.minimum[column], rules.maximum[column]
        )
        if self.correlations and sizes[-1] and (others := self.correlations.strongest(column)):
            label = "{}" if self.schema.names else "column {}"
            pairs = [f"{value:.2g} with {label.format(names[other])}" for other, value in others]
            text += f", correlated {some(pairs, 3, ', ')}"
        return text


class _AnyReach(Product):
    """A value does not tell how many steps it may take, since its row's size does."""

    def members(self, column: int, value: float) -> Floats | None:
        return super().members(column, value) if self.swapped[column] else None
