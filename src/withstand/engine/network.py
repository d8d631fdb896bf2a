"""The solver for a PyTorch network: draws on its device, and a search by its gradients."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from withstand.arrays import Bools, Floats, Ints, Keys
from withstand.engine.device import (
    Space,
    Warps,
    device_draws,
    draws_on_device,
    is_continuous,
    space_of,
    to_host,
)
from withstand.engine.evidence import Batch, Findings, Verdict, put
from withstand.engine.gradient_search import GradientSearch
from withstand.engine.solver import VALUES_AT_ONCE, Solver
from withstand.errors import InputError
from withstand.models.network import Network
from withstand.perturbations.ball import NormBall, vector_norms
from withstand.perturbations.base import Measure, Region
from withstand.perturbations.warp import Warped
from withstand.randomness import Stream, subkeys


class NetworkSolver(Solver):
    """Samples and searches, and so never proves a row safe."""

    method = "sampling, and projected gradient steps"

    model: Network

    def __init__(self, model: Network, measure: Measure) -> None:
        super().__init__(model, measure)
        self._on_device = draws_on_device(measure)
        self.values_at_once = max(VALUES_AT_ONCE, model.batch_size * measure.schema.width)
        self.chunk_rows = 64 if model.device.type == "cpu" else 1024

    def count_errors(self, batch: Batch, start: int, count: int) -> tuple[Ints, Floats]:
        if not self._on_device:
            return super().count_errors(batch, start, count)
        with self.model.running():
            labels = self._label_positions(batch)
            errors, witnesses = torch.zeros_like(labels), self.model.tensor(batch.rows)
            numbers = torch.zeros_like(labels)
            for group, first, draws in self._blocks(batch.rows, batch.keys, start, count):
                wrong = self._positions(draws) != labels[group, None]
                found, picks = wrong.max(dim=1)
                news = found & (errors[group] == 0)
                picked = draws[torch.arange(len(draws), device=draws.device), picks]
                witnesses[group] = torch.where(news[:, None], picked, witnesses[group])
                numbers[group] = torch.where(news, first + picks, numbers[group])
                errors[group] += wrong.sum(dim=1)
        points = to_host(witnesses)
        if isinstance(self.measure, Warped):  # the device's image is only close to the function's on an array
            for row in torch.nonzero(errors)[:, 0].tolist():
                one = batch.take([row])
                points[row] = self.measure.draw(one.rows, one.keys, int(numbers[row]), 1)[0, 0]
        return errors.cpu().numpy(), points

    def labels_of_draws(self, rows: Floats, keys: Keys, start: int, count: int) -> Ints:
        """Where the label of each draw of `count_errors` stands in `classes`, with shape (rows, count)."""
        if not self._on_device:
            draws = self.measure.draw(rows, keys, start, count).reshape(-1, rows.shape[1])
            return self.model.codes(self.model.predict(draws)).reshape(len(rows), count)
        labels = np.empty((len(rows), count), dtype=np.int64)
        with self.model.running():
            for group, first, block in self._blocks(rows, keys, start, count):
                labels[group, first - start :][:, : block.shape[1]] = self._positions(block).cpu().numpy()
        return labels

    def search(self, batch: Batch, budget: float, findings: Findings) -> None:
        """Gradient steps, and then the search by answers alone wherever gradients are a poor guide.

        They are for a row that met no slope, for steps and swaps, and among a warp's many local peaks.
        """
        unknown = np.flatnonzero(findings.verdicts == Verdict.UNKNOWN)
        guided = np.zeros(len(batch.rows), dtype=bool)
        at_once = max(1, self.model.batch_size // 4)  # a backward pass keeps every layer's output
        for first in range(0, len(unknown), at_once):
            group = unknown[first : first + at_once]
            guided[group] = self._climb(batch, group, budget, findings)
        rest = np.flatnonzero(
            (findings.verdicts == Verdict.UNKNOWN) & ~(guided & is_continuous(self.measure))
        )
        part = Findings.none(batch.rows[rest])
        super().search(batch.take(rest), budget, part)
        put(findings, rest, part)

    def confirm(self, batch: Batch, which: Ints, points: Floats, findings: Findings) -> Bools:
        """Points are first rounded to the module's type, inwards, so that what it sees is in the set."""
        if isinstance(self.measure, Region) and is_continuous(self.measure) and len(which):
            points = _rounded_inwards(self.measure, batch.rows[which], points, self.model.dtype)
        return super().confirm(batch, which, points, findings)

    def _blocks(
        self, rows: Floats, keys: Keys, start: int, count: int
    ) -> Iterator[tuple[slice, int, Tensor]]:
        """Draws that fill one forward pass each: their rows, the number of the first, and the draws."""
        size, centres = self.model.batch_size, self.model.tensor(rows)
        lost = np.nan_to_num(rows - to_host(centres))
        remainders = self.model.tensor(lost) if lost.any() else None
        each = -(-count // -(-count // size))
        for first_row in range(0, len(rows), size // each):
            group = slice(first_row, first_row + size // each)
            left = None if remainders is None else remainders[group]
            for first in range(start, start + count, each):
                number = min(each, start + count - first)
                yield (
                    group,
                    first,
                    device_draws(self.measure, centres[group], keys[group], first, number, left),
                )

    def _positions(self, draws: Tensor) -> Tensor:
        return self.model.positions(draws.flatten(0, 1)).reshape(draws.shape[:2])

    def _label_positions(self, batch: Batch) -> Tensor:
        return torch.tensor(self.model.codes(batch.labels), device=self.model.device)

    def _climb(self, batch: Batch, group: Ints, budget: float, findings: Findings) -> Bools:
        """Search some rows by gradient, and tell which of them met a slope."""
        part = batch.take(group)
        with self.model.running(gradients=True):
            space = space_of(self.measure, self.model.tensor(part.rows))
            if space is None:
                return np.zeros(len(group), dtype=bool)
            keys = subkeys(part.keys, Stream.SEARCH)
            search = GradientSearch(self.model.logits, space, self._label_positions(part), keys)
            try:
                search.run(budget)
            except InputError:  # some modules work only without autograd, such as those that call NumPy
                search.sloped[:] = False
        found = (search.leads >= 0).cpu().numpy()
        if found.any():
            self.confirm(batch, group[found], self._members(part.rows, space, search)[found], findings)
        return search.sloped.cpu().numpy()

    def _members(self, rows: Floats, space: Space, search: GradientSearch) -> Floats:
        """The inputs at the search's positions. A row that was wrong from the start is its own counterexample."""
        if isinstance(space, Warps):
            measure, parameters = space.measure, to_host(space.parameters.inputs(search.positions))
            return measure.apply(rows, measure.parameters.project(measure.origins(len(rows)), parameters))
        stayed = (search.positions == space.origins()).all(dim=1).cpu().numpy()
        return np.where(stayed[:, None], rows, to_host(space.inputs(search.positions)))


def _rounded_inwards(region: Region, rows: Floats, points: Floats, dtype: torch.dtype) -> Floats:
    """Each value moves to the next number of `dtype` on the side of its row, which keeps it in a box or ball.

    A row may not be of that type itself. A value with no such number before its row's takes the row's, rounded,
    and in a ball the other changes shrink to pay for that.
    """
    anchors, points = region.project(rows, rows), region.project(rows, points)
    own = to_host(torch.tensor(anchors).to(dtype))
    if isinstance(region, NormBall):
        costs = np.nan_to_num(own - anchors) / np.where(region.moving, region.radii, np.inf)
        shrink = np.maximum(1 - 1e-12 - vector_norms(costs, region.norm), 0)
        points = anchors + (points - anchors) * shrink[:, None]
    sides = np.sign(points - anchors)
    nearest = torch.tensor(points).to(dtype)
    inwards = torch.nextafter(nearest, torch.tensor(np.where(sides > 0, -np.inf, np.inf)).to(dtype))
    rounded = np.where((to_host(nearest) - points) * sides > 0, to_host(inwards), to_host(nearest))
    return np.where((rounded - anchors) * sides > 0, rounded, own)
