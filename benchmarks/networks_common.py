"""What the network benchmarks share: the MNIST split, the two networks, and one thread."""

from pathlib import Path

import numpy as np
import torch
from torch import nn

import withstand as ws

BOX = ws.Box(0.3, bounds=(0, 1))
TRAINING_ROWS = 8000


def mnist(folder: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The first 8,000 images and labels, and the last 2,000."""
    torch.set_num_threads(1)
    with np.load(folder / "mnist.npz") as file:
        X, y = (file["X"] / np.float32(255)).reshape(-1, 1, 28, 28), file["y"].astype(np.int64)
    return X[:TRAINING_ROWS], y[:TRAINING_ROWS], X[TRAINING_ROWS:], y[TRAINING_ROWS:]


def mlp() -> nn.Module:
    return nn.Sequential(nn.Flatten(), nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 10))


def cnn() -> nn.Module:
    return nn.Sequential(
        *(nn.Conv2d(1, 16, 4, stride=2, padding=1), nn.ReLU()),
        *(nn.Conv2d(16, 32, 4, stride=2, padding=1), nn.ReLU()),
        *(nn.Flatten(), nn.Linear(32 * 7 * 7, 100), nn.ReLU(), nn.Linear(100, 10)),
    )
