"""The core of layers against PyTorch's own operations, and the relaxation of its convolutions."""

import numpy as np
import pytest
from scipy import sparse

from withstand.models.cores.blocks import Layers, Term
from withstand.models.cores.layers import Wiring
from withstand.models.geometry import Opaque
from withstand.models.graph.domains import Ball, Domain
from withstand.models.graph.operation import Span
from withstand.models.graph.relaxation import Relaxation
from withstand.rounding import SINGLE_EPSILON


@pytest.mark.parametrize("counts_padding", [False, True])
def test_every_layer_gives_the_scores_and_gradients_of_pytorch(counts_padding):
    torch = pytest.importorskip("torch")
    F, random = torch.nn.functional, np.random.default_rng(0)
    shapes = [(4, 1, 3, 2), (4,), (4, 4, 3, 3), (4, 1, 1), (4, 1, 1), (5, 3), (3, 40), (3,)]
    first, bias, second, mean, scale, along, last, offset = (random.normal(size=each) for each in shapes)

    wiring = Wiring((2, 9, 8), SINGLE_EPSILON)
    x = wiring.normalisation(wiring.input, 0.1, 0.3)
    x = wiring.convolution(x, first, bias, (2, 1), [(1, 0), (0, 1)], (1, 2), groups=2)
    x = wiring.rectifier(wiring.normalisation(x, mean, 2.0, scale, 1.0), 0.1)
    x = wiring.sum(x, wiring.convolution(wiring.rectifier(x), second, padding=1))
    x = wiring.average_pool(x, 3, (2, 3), 1, counts_padding)
    x = wiring.rectifier(wiring.dense(x, along))
    x = wiring.selection(x, np.arange(40).reshape(x.shape).T)
    core = wiring.core(wiring.dense(x.reshaped(-1), last, offset))

    T, rows, weights = torch.tensor, random.normal(size=(6, 2, 9, 8)), random.normal(size=(6, 3))
    given = T(rows, requires_grad=True)
    t = F.conv2d(F.pad((given - 0.1) / 0.3, (0, 1, 1, 0)), T(first), T(bias), (2, 1), 0, (1, 2), 2)
    t = F.leaky_relu((t - T(mean)) / 2 * T(scale) + 1, 0.1)
    t = t + F.conv2d(t.relu(), T(second), padding=1)
    t = F.avg_pool2d(t, 3, (2, 3), 1, count_include_pad=counts_padding)
    t = F.linear(F.linear(t, T(along)).relu().permute(0, 3, 2, 1).flatten(1), T(last), T(offset))
    (t * T(weights)).sum().backward()

    flat = rows.reshape(6, -1)
    np.testing.assert_allclose(core.scores(flat), t.detach(), rtol=1e-10)
    np.testing.assert_allclose(core.gradients(core.forward(flat), weights), given.grad.flatten(1), atol=1e-9)


@pytest.mark.parametrize("norm", [2, np.inf])
def test_convolutions_have_the_spans_of_their_dense_matrices_and_those_hold(norm):
    random, wiring = np.random.default_rng(0), Wiring((2, 10, 10), SINGLE_EPSILON)
    x = wiring.input
    for leak in (0, 0.1, 0):
        x = wiring.rectifier(
            wiring.convolution(x, random.normal(size=(2, 2, 3, 3)), [0.3, -0.2], padding=1), leak
        )
    core = wiring.core(wiring.dense(x.reshaped(-1), random.normal(size=(2, 200))))
    rows = random.normal(size=(3, 200))
    box = Span(rows - 0.2, rows + 0.2)
    ball = Ball(
        box, sparse.eye_array(200, format="csr"), Domain(Span(rows, rows)), np.full((3, 200), 0.2), norm
    )
    spans, outputs = Relaxation(core, ball).spans, core.forward(rows)

    for at, (lower, upper) in enumerate(spans[:-1]):  # each unit at its own steepest points
        head = Layers(core.blocks[: at + 1], 200, np.zeros(200))
        for row in range(3):
            slopes = head.gradients([np.tile(each[row], (200, 1)) for each in outputs], np.eye(200))
            steps = (
                np.sign(slopes) if norm > 2 else slopes / (np.linalg.norm(slopes, axis=1)[:, None] + 1e-30)
            )
            values = head.scores(rows[row] + 0.2 * np.vstack([steps, -steps]))
            assert np.all((lower[row] <= values) & (values <= upper[row]))

    for block in core.blocks[:-1]:
        block.terms = [Term(at, weights.toarray(), sizes) for at, weights, sizes in block.terms]
    np.testing.assert_allclose(np.hstack(spans[:-1]), np.hstack(Relaxation(core, ball).spans[:-1]), atol=1e-9)


def test_a_large_network_is_refused_before_it_is_unrolled():
    wiring = Wiring((3, 224, 224), SINGLE_EPSILON)
    with pytest.raises(Opaque, match="multiplications"):
        wiring.convolution(wiring.input, np.ones((64, 3, 7, 7)), stride=2)
    with pytest.raises(Opaque, match="ReLUs"):
        wiring.rectifier(wiring.input)


@pytest.mark.parametrize(
    ("layer", "reason"),
    [
        (lambda w: w.dense(w.input, np.ones((2, 5))), "weights of shape"),
        (lambda w: w.dense(w.input, np.full((2, 4), np.nan)), "missing or infinite"),
        (lambda w: w.convolution(w.input, np.ones((2, 3, 5))), "does not fit"),
        (lambda w: w.normalisation(w.input, deviation=0), "divides"),
        (lambda w: w.normalisation(w.input, np.ones(3)), "constants of shape"),
        (lambda w: w.rectifier(w.input, -1), "slope"),
        (lambda w: w.sum(w.input, w.input.reshaped(-1)), "adds"),
        (lambda w: w.input.reshaped(5), "reshapes"),
    ],
)
def test_what_does_not_fit_is_named(layer, reason):
    with pytest.raises(Opaque, match=reason):
        layer(Wiring((3, 4), SINGLE_EPSILON))
