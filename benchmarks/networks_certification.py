"""Gaussian certification against ART's on one CNN, and the share of an audit that the CNN's forward pass takes."""

import time
from functools import partial

import numpy as np
from art.estimators.certification.randomized_smoothing import PyTorchRandomizedSmoothing
from common import arguments, timed
from networks_common import BOX, cnn, mnist
from scipy.stats import norm
from torch import nn

import withstand as ws

SIGMA, RADII, DRAWS, ALPHA = 0.5, (0.5, 1.0, 1.5), 100_000, 0.001


def against_art(module: nn.Module, many: np.ndarray, count: int) -> None:
    """ART takes the same time for every row, so it gets few. Ours depends on the few rows that are near the radius."""
    X = many[:count]
    peer = PyTorchRandomizedSmoothing(
        module,
        nn.CrossEntropyLoss(),
        X.shape[1:],
        10,
        device_type="cpu",
        sample_size=100,
        scale=SIGMA,
        alpha=ALPHA,
    )
    smoothed = ws.SmoothedClassifier(module, ws.Gaussian(SIGMA))
    np.random.seed(0)  # noqa: NPY002 (ART draws from the global generator)
    peer.certify(X[:1], n=100)
    smoothed.certify(X[:1], draws=100)

    their_time, (labels, radii) = timed(lambda: peer.certify(X, n=DRAWS, batch_size=512))
    full_time, full = timed(lambda: smoothed.certify(X, ALPHA, draws=DRAWS))

    # A radius is σ·Φ⁻¹ of a lower limit on a share, and two such limits differ as two binomial shares do.
    ours, theirs = norm.cdf(full.radius / SIGMA), norm.cdf(radii / SIGMA)
    pooled = (ours + theirs) / 2
    deviations = np.abs(ours - theirs) / np.sqrt(2 * pooled * (1 - pooled) / DRAWS)
    same_label = np.where(full.radius > 0, full.label, -1) == labels
    print(f"{len(X)} rows, sigma {SIGMA}, {DRAWS:,} draws, alpha {ALPHA}")
    print(f"  the same label or abstention: {same_label.sum()} rows")
    print(f"  mean radius: ours {full.radius.mean():.4f}, ART {radii.mean():.4f}")
    print(f"  largest gap: {deviations.max():.2f} standard errors (target: within sampling error, about 3)")
    print(f"  largest radius: ours {full_time:.1f} s, ART {their_time:.1f} s, {their_time / full_time:.1f}x")
    for radius in RADII:
        our_time, decided = timed(partial(smoothed.certify, many, ALPHA, radius=radius, draws=DRAWS))
        same_verdict = decided.certified[:count] == (radii > radius)
        print(
            f"radius {radius} on {len(many)} rows: {decided.certified.sum()} certified, "
            f"{their_time / count * len(many) / our_time:.0f}x as fast (target: at least 10x)\n"
            f"  draws a row: median {np.median(decided.draws):,.0f}, mean {decided.draws.mean():,.0f}; "
            f"ART's verdict on {same_verdict.sum()} of its {count} rows",
            flush=True,
        )


def forward_share(module: nn.Module, X: np.ndarray, y: np.ndarray) -> None:
    ws.audit(module, X[:2], y[:2], BOX)
    marks = []
    with (
        module.register_forward_pre_hook(lambda *_: marks.append(-time.process_time())),
        module.register_forward_hook(lambda *_: marks.append(time.process_time())),
    ):
        seconds, _ = timed(lambda: ws.audit(module, X, y, BOX))
    share = sum(marks) / seconds
    print(
        f"an audit of {len(X)} rows: {seconds:.1f} s, {share:.1%} in the forward pass (target: at least 80%)"
    )


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--rows", type=int, default=10, help="to find the largest radius of")
    parser.add_argument("--decided", type=int, default=300, help="rows to decide each radius for")
    given = parser.parse_args()
    X, y, X_test, y_test = mnist(given.data)
    learner = ws.torch.NetworkClassifier(cnn, ws.Gaussian(SIGMA), ws.losses.Average(), draws=2, epochs=5)
    module = learner.fit(X, y).module_
    forward_share(module, X_test[:300], y_test[:300])
    against_art(module, X_test[: given.decided], given.rows)


if __name__ == "__main__":
    main()
