"""The rows of a PyTorch DataLoader. This file imports PyTorch, so it is loaded only once a loader has been met."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, IterableDataset, SequentialSampler, Subset

from withstand.arrays import Ints
from withstand.errors import InputError, listing


def read_loader(loader: Any, y: Any = None) -> tuple[Tensor, Any]:
    """All the inputs of a DataLoader or Dataset, and `y`, or else the labels that it gives, or else None."""
    if isinstance(loader, Dataset):
        loader = DataLoader(loader, batch_size=256)
    if not isinstance(loader, DataLoader):
        raise InputError(f"the data must be a DataLoader or a Dataset, not a {type(loader).__name__}")
    if y is not None and not _keeps_order(loader):
        raise InputError("this DataLoader picks its own order, so the labels must come from it: pass y=None")
    with torch.random.fork_rng(devices=[]):  # starting a loader takes a number from the global generator
        batches = [_inputs_and_labels(batch) for batch in loader]
    if not batches:
        raise InputError("the data have no rows")
    if len(shapes := {tuple(inputs.shape[1:]) for inputs, _ in batches}) > 1:
        raise InputError(f"the loader's inputs differ in shape: {listing(sorted(shapes), 3)}")
    if y is None and all(labels is not None for _, labels in batches):
        y = np.concatenate([labels.cpu() if isinstance(labels, Tensor) else labels for _, labels in batches])
    X = torch.cat([inputs for inputs, _ in batches])
    return X.float() if X.dtype == torch.bfloat16 else X, y


def with_indices(loader: Any) -> tuple[Any, Ints | None]:
    """A loader of the same rows, and each row's index in the data set beneath any `Subset`, if it has one.

    A loader that picks its own order is asked for it once, and the new one keeps to that order.
    """
    dataset: Any = loader.dataset if isinstance(loader, DataLoader) else loader
    if isinstance(dataset, IterableDataset) or getattr(loader, "batch_sampler", ()) is None:
        return loader, None
    if isinstance(loader, DataLoader):
        with torch.random.fork_rng(devices=[]):
            batches = [[int(index) for index in batch] for batch in loader.batch_sampler or ()]
        if not _keeps_order(loader):
            settings = {"collate_fn": loader.collate_fn, "num_workers": loader.num_workers}
            loader = DataLoader(dataset, batch_sampler=batches, **settings)  # type: ignore[arg-type]
        indices = np.array([index for batch in batches for index in batch], dtype=np.int64)
    else:
        indices = np.arange(len(dataset))
    while isinstance(dataset, Subset):
        indices, dataset = np.asarray(dataset.indices)[indices], dataset.dataset
    return loader, indices


def _keeps_order(loader: DataLoader[Any]) -> bool:
    if isinstance(loader.batch_sampler, list):
        return False
    sampler = getattr(loader.batch_sampler, "sampler", loader.sampler)
    return isinstance(loader.dataset, IterableDataset) or isinstance(sampler, SequentialSampler)


def _inputs_and_labels(batch: Any) -> tuple[Tensor, Any]:
    if isinstance(batch, Mapping):
        names = [name for name in batch if name not in ("label", "labels", "y")]
        parts = [batch[name] for name in (*names, *(batch.keys() - set(names)))] if len(names) == 1 else []
    else:
        parts = list(batch) if isinstance(batch, tuple | list) else [batch]
    if not parts or not isinstance(parts[0], Tensor | np.ndarray):
        raise InputError(
            "each batch of the loader must be inputs, (inputs, labels), or a dict of the inputs and 'labels'"
        )
    return torch.as_tensor(parts[0]).detach().cpu(), parts[1] if len(parts) > 1 else None
