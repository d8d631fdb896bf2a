"""The view of a module, with its layers if they can be imported."""

from functools import partial
from typing import Any

import numpy as np
from torch import nn

from withstand.arrays import Floats
from withstand.models.black_box import Asked, Seen
from withstand.models.cores.layers import tie_error
from withstand.models.geometry import Geometry, Link, Opaque
from withstand.models.importers.tape import Tape, followed
from withstand.models.importers.torch.recording import Ending, Recording
from withstand.models.network import Network, import_network, to_host
from withstand.perturbations.base import Measure


def view(module: nn.Module, measure: Measure, rows: Floats, asked: Asked) -> Seen:
    return with_geometry(import_network(module, measure.schema, in_logits=asked.number).asking(asked), rows)


def with_geometry(network: Network, rows: Floats) -> Seen:
    return network, partial(_geometry, network, rows)


def _geometry(network: Network, rows: Floats) -> Geometry:
    width, functions = network.schema.width, set()
    least, most = getattr(network.source, "exported_sizes", (1, network.batch_size))
    most = max(least, min(most, network.batch_size))

    def follow(tape: Tape) -> None:
        ending = _recorded(network, tape, _trial_rows(rows, tape.count))
        tape.end(ending.scores)
        functions.add(ending.function)

    def scores(X: Any) -> Floats:
        """Those behind a last softmax are seen only in a recording."""
        probes, parts = network.schema.encode(X), []
        for first in range(0, len(probes), most):
            part = probes[first : first + most]
            inputs = part[np.arange(max(least, len(part))) % len(part)]
            values = _recorded(network, Tape(len(inputs), width, wires=False), inputs).values
            parts.append(to_host(values).reshape(len(inputs), -1)[: len(part)])
        return np.concatenate(parts)

    tape = followed(follow, width, least, most)
    if len(functions) > 1:
        raise Opaque("its last function changes from one batch to the next")
    function = functions.pop()
    return Geometry(
        tape.core(),
        scores,
        link=_link(network, function, tape),
        is_regression=network.classes is None,
        error=tie_error(tape.epsilon) if function else 0.0,
    )


def _trial_rows(rows: Floats, count: int) -> Floats:
    """Rows near the data and far from them, and no two alike. What a module works out from its input unseen, in another
    thread or in compiled code, then differs from row to row, and does not pass for a constant."""
    random = np.random.default_rng(count)
    own = rows[random.integers(len(rows), size=count)]
    return own + random.normal(size=own.shape) * (1 + np.abs(own)) * np.geomspace(1e3, 1e-3, count)[:, None]


def _recorded(network: Network, tape: Tape, rows: Floats) -> Ending:
    with network.running():
        return Recording(network.source, tape).run(network.outputs, network.tensor(rows))


def _link(network: Network, function: str, tape: Tape) -> Link | None:
    """How `Network.number` follows from the scores. The view has guessed what the outputs are, and may be wrong."""
    epsilon = tape.epsilon
    if tape.width > 1:
        is_known = tape.width == 2 and network.gives_chances == (function == "softmax")
        return Link("logistic", epsilon=epsilon) if is_known else None
    if network.asked.number:
        return Link("logistic" if function else "identity", epsilon=epsilon)
    if bool(network.threshold) != bool(function):
        raise Opaque("its one output is taken for a probability with no sigmoid before it, or the reverse")
    return Link("logistic", epsilon=epsilon)
