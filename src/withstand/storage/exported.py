"""A network that `torch.export.save` wrote."""

import logging
import zipfile
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from withstand.arrays import Labels
from withstand.errors import InputError, first_line
from withstand.models.network import output_matrix


class ExportedNetwork(nn.Module):
    """Takes a batch of any size, although a program is exported for one size or a range of them."""

    classes_: Labels  # only if the user has named the outputs

    def __init__(self, program: Any) -> None:
        super().__init__()
        names = program.graph_signature.user_inputs
        examples = [node.meta["val"] for node in program.graph.nodes if node.name in names]
        if len(names) != 1 or not (examples[0].is_floating_point() and examples[0].ndim > 1):
            raise InputError("the exported network must take one input: a batch of real numbers")
        batch, *sides = examples[0].shape
        self.sides = tuple(side if isinstance(side, int) else None for side in sides)
        self.least = self.most = batch
        if not isinstance(batch, int):
            limits = program.range_constraints[batch.node.expr]
            self.least, self.most = int(limits.lower), int(min(limits.upper, 2**31))
        self.keyword = next(iter(program.example_inputs[1]), None) if program.example_inputs else None
        self.program, self.input_type = program.module(), examples[0].dtype

    @property
    def exported_sizes(self) -> tuple[int, int]:
        """The least and the greatest batch that the program itself is run on."""
        return max(1, self.least), self.most

    def train(self, mode: bool = True) -> "ExportedNetwork":
        """The program has its mode built in."""
        self.training = mode
        return self

    def forward(self, inputs: Tensor) -> Tensor:
        if None not in self.sides:
            inputs = inputs.reshape(len(inputs), *self.sides)  # type: ignore[arg-type]
        return torch.cat([self._padded(part) for part in inputs.to(self.input_type).split(self.most)])

    def _padded(self, inputs: Tensor) -> Tensor:
        count = len(inputs)
        if count < self.least:
            inputs = torch.cat([inputs, inputs[-1:].expand(self.least - count, *inputs.shape[1:])])
        output = self.program(**{self.keyword: inputs}) if self.keyword else self.program(inputs)
        return output_matrix(output, len(inputs))[:count]


def load_exported(path: Path) -> ExportedNetwork:
    """This unpickles, so the user must have said that they trust the file."""
    if not zipfile.is_zipfile(path):
        raise InputError(f"{path} is not an exported network: write one with torch.export.save")
    logger = logging.getLogger("torch.export")
    was_off, logger.disabled = logger.disabled, True  # it logs a whole traceback before it raises
    try:
        return ExportedNetwork(torch.export.load(path))
    except InputError:
        raise
    except Exception as error:  # unpickling runs any code, so it can raise anything
        raise InputError(f"cannot load {path} as an exported network: {first_line(error)}") from error
    finally:
        logger.disabled = was_off
