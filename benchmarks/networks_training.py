"""A network trained five ways on MNIST, and judged under a box of radius 0.3 that is clipped to [0, 1].

The learning rates and CVaR's level were chosen for the MLP by training on the first 6,000 training rows and
scoring on the other 2,000. The CNN takes them as they are.
"""

from functools import partial

from common import arguments, timed
from networks_common import BOX, cnn, mlp, mnist

import withstand as ws

NETWORKS = {"mlp": (mlp, 20), "cnn": (cnn, 4)}  # with their epochs
METHODS = {  # the perturbation, the loss and the learning rate
    "plain": (None, None, 0.006),
    "augmentation": (BOX, ws.losses.Average(), 0.012),
    "cvar": (BOX, ws.torch.CVaR(0.1), 0.006),
    "pgd": (BOX, ws.losses.WorstCase(), 0.002),
    "ramp": (BOX, ws.losses.Ramp(0.01), 0.006),
}


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--network", choices=NETWORKS, default="mlp")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--draws", type=int, default=500, help="for each test row's error mass")
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    X, y, X_test, y_test = mnist(given.data)
    make, epochs = NETWORKS[given.network]
    ws.torch.NetworkClassifier(make, BOX, epochs=1).fit(X[:256], y[:256])  # loads what the first fit would

    print(f"{given.network:14}  clean  average  rho=0.1  rho=0.01  seconds")
    scores = {}
    for name in given.methods:
        perturbation, loss, rate = METHODS[name]
        model = ws.torch.NetworkClassifier(
            make, perturbation, loss, draws=8, epochs=epochs, learning_rate=rate, random_state=given.seed
        )
        seconds, _ = timed(partial(model.fit, X, y))
        masses = ws.error_mass(model, X_test, y_test, BOX, draws=given.draws).value
        clean, robust = scores[name] = model.score(X_test, y_test), (masses <= 0.01).mean()
        print(
            f"{name:14} {clean:6.4f} {1 - masses.mean():8.4f} {(masses <= 0.1).mean():8.4f} {robust:9.4f}"
            f" {seconds:8.1f}",
            flush=True,
        )
    if {"ramp", "augmentation"} <= scores.keys():
        targets = (" (target: at least 0)", " (target: at least 2)") if given.network == "mlp" else ("", "")
        pairs = zip(("clean", "at rho=0.01"), scores["ramp"], scores["augmentation"], targets, strict=True)
        for title, ours, theirs, target in pairs:
            print(f"ramp less augmentation, {title}: {100 * (ours - theirs):+.2f} points{target}")


if __name__ == "__main__":
    main()
