"""Sampling a PyTorch network with draws that are made on its device."""

from collections.abc import Iterator
from math import ceil

import numpy as np
import torch
from torch import Tensor

from withstand.arrays import Floats, Ints, Keys, Labels
from withstand.engine.device import device_draws, draws_on_device
from withstand.engine.estimators.sampling import Sampling
from withstand.engine.evidence import Batch
from withstand.engine.methods import VALUES_AT_ONCE, Case
from withstand.events import WrongLabel
from withstand.models.black_box import Asked
from withstand.models.network import Network, to_host


class DeviceSampling(Sampling):
    takes = Network

    def lacks(self, case: Case) -> str | None:
        if not (isinstance(case.event, WrongLabel) and case.model.asked == Asked()):
            return "only labels are judged on a device"
        return None if draws_on_device(case.measure) else "the measure has no draws on a device"

    def title(self, case: Case) -> str:
        return "sampling, and projected gradient steps"

    def chunk_rows(self, case: Case) -> int:
        return 64 if _network(case).device.type == "cpu" else 1024

    def draws_at_once(self, case: Case) -> int:
        return max(VALUES_AT_ONCE // case.measure.schema.width, _network(case).batch_size)

    def count_errors(self, case: Case, batch: Batch, start: int, count: int) -> tuple[Ints, Floats]:
        model = _network(case)
        with model.running():
            labels = _label_positions(model, batch)
            errors, witnesses = torch.zeros_like(labels), model.tensor(batch.rows)
            numbers = torch.zeros_like(labels)
            for group, first, draws in _blocks(case, batch.rows, batch.keys, start, count):
                wrong = _positions(model, draws) != labels[group, None]
                found, picks = wrong.max(dim=1)
                first_seen = found & (errors[group] == 0)
                picked = draws[torch.arange(len(draws), device=draws.device), picks]
                witnesses[group] = torch.where(first_seen[:, None], picked, witnesses[group])
                numbers[group] = torch.where(first_seen, first + picks, numbers[group])
                errors[group] += wrong.sum(dim=1)
        points = to_host(witnesses)
        if not case.measure.projects:  # a warp's image on the device is only close to its image on an array
            for row in torch.nonzero(errors)[:, 0].tolist():
                one = batch.take([row])
                points[row] = case.measure.draw(one.rows, one.keys, int(numbers[row]), 1)[0, 0]
        return errors.cpu().numpy(), points

    def labels_of_draws(self, case: Case, rows: Floats, keys: Keys, start: int, count: int) -> Labels:
        model, positions = _network(case), np.empty((len(rows), count), dtype=np.int64)
        assert model.classes is not None
        with model.running():
            for group, first, block in _blocks(case, rows, keys, start, count):
                positions[group, first - start :][:, : block.shape[1]] = (
                    _positions(model, block).cpu().numpy()
                )
        return np.asarray(model.classes[positions.ravel()])


METHODS = [DeviceSampling()]


def _network(case: Case) -> Network:
    assert isinstance(case.model, Network)
    return case.model


def _blocks(
    case: Case, rows: Floats, keys: Keys, start: int, count: int
) -> Iterator[tuple[slice, int, Tensor]]:
    """Draws that fill one forward pass each: their rows, the number of the first, and the draws."""
    model = _network(case)
    size, centres = model.batch_size, model.tensor(rows)
    lost = np.nan_to_num(rows - to_host(centres))
    remainders = model.tensor(lost) if lost.any() else None
    passes = ceil(count / size)  # for one row
    each = ceil(count / passes)
    for first_row in range(0, len(rows), size // each):
        group = slice(first_row, first_row + size // each)
        left = None if remainders is None else remainders[group]
        for first in range(start, start + count, each):
            number = min(each, start + count - first)
            yield group, first, device_draws(case.measure, centres[group], keys[group], first, number, left)


def _positions(model: Network, draws: Tensor) -> Tensor:
    return model.positions(draws.flatten(0, 1)).reshape(draws.shape[:2])


def _label_positions(model: Network, batch: Batch) -> Tensor:
    return torch.tensor(model.codes(batch.labels), device=model.device)
