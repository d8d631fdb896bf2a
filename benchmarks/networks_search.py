"""The share of rows that the search breaks, beside PGD, on networks whose gradients are hidden or masked.

Every model has the weights of one MLPClassifier, trained on MNIST. PGD runs on the plain network in PyTorch, with 50
steps of cross-entropy from each of 5 random starts, and its points are then given to the model in question.
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import torch
from networks_common import mnist
from sklearn.neural_network import MLPClassifier
from torch import nn

import withstand as ws

RADIUS, STEPS, STARTS = 0.06, 50, 5
MASKS = {
    "in PyTorch": lambda net, x: net(x),
    "softmax(20·logits)": lambda net, x: (20 * net(x)).softmax(dim=1),
    "input rounded to 8 bits": lambda net, x: net((255 * x).round() / 255),
    "both": lambda net, x: (20 * net((255 * x).round() / 255)).softmax(dim=1),
    "input cast to bytes": lambda net, x: net((255 * x).to(torch.uint8).float() / 255),
    "input rounded in NumPy": lambda net, x: net(torch.from_numpy(np.round(255 * x.numpy()) / 255)),
    "ripple on the input": lambda net, x: net(x + 0.002 * torch.sin(5000 * x)),
    "NaN gradients": lambda net, x: net(torch.where(x > 2, (x - 2).sqrt(), x)),
    "hidden layer rounded": lambda net, x: net[2:]((16 * net[:2](x)).round() / 16),
    "under no_grad": lambda net, x: torch.no_grad()(net)(x),
    "outputs through NumPy": lambda net, x: torch.from_numpy(net(x).detach().numpy()),
}


class Masked(nn.Module):
    def __init__(self, net, function):
        super().__init__()
        self.net, self.function = net, function

    def forward(self, x):
        return self.function(self.net, x)


def in_torch(mlp: MLPClassifier) -> nn.Sequential:
    layers = []
    for weights, bias in zip(mlp.coefs_, mlp.intercepts_, strict=True):
        layers += [nn.Linear(*weights.shape), nn.ReLU()]
        layers[-2].load_state_dict({"weight": torch.tensor(weights.T), "bias": torch.tensor(bias)})
    return nn.Sequential(*layers[:-1])


def pgd(net: nn.Module, X: np.ndarray, y: np.ndarray) -> list[np.ndarray]:
    """The last point of each start."""
    rows, labels, points = torch.tensor(X), torch.tensor(y), []
    lower, upper = (rows - RADIUS).clamp(0, 1), (rows + RADIUS).clamp(0, 1)
    for _ in range(STARTS):
        x = lower + (upper - lower) * torch.rand_like(rows)
        for _ in range(STEPS):
            loss = nn.functional.cross_entropy(net(x.requires_grad_()).double(), labels, reduction="sum")
            x = (x.detach() + 5 * RADIUS / STEPS * torch.autograd.grad(loss, x)[0].sign()).clamp(lower, upper)
        points.append(x.numpy())
    return points


def labels_of(model, X: np.ndarray) -> np.ndarray:
    if not isinstance(model, nn.Module):
        return model.predict(X)
    with torch.no_grad():
        return model(torch.tensor(X)).argmax(dim=1).numpy()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--rows", type=int, default=500)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    X_train, y_train, X, y = mnist(arguments.data)
    X, y = X.reshape(len(X), -1)[: arguments.rows], y[: arguments.rows]
    mlp = MLPClassifier((128, 64), max_iter=20, random_state=0).fit(X_train.reshape(-1, 784), y_train)
    net = in_torch(mlp)
    points = pgd(net, X, y)
    models = {"MLPClassifier": mlp} | {name: Masked(net, mask) for name, mask in MASKS.items()}
    print("| model | PGD | withstand | seconds | warning |\n|---|---|---|---|---|")
    for name, model in models.items():
        theirs = np.any([labels_of(model, each) != y for each in [X, *points]], axis=0).mean()
        start = time.process_time()
        found = ws.verify(model, X, y, ws.Box(RADIUS, bounds=(0, 1)))
        seconds, ours = time.process_time() - start, np.mean(found.verdict == "broken")
        cause = "".join(each.split(": ")[1].split(".")[0] for each in found.warnings if "masked" in each)
        print(f"| {name} | {theirs:.1%} | {ours:.1%} | {seconds:.1f} | {cause} |", flush=True)


if __name__ == "__main__":
    main()
