"""Auditing an exported network on an .npz file."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from withstand.arrays import Labels
from withstand.audits.record import Record
from withstand.data.hashes import file_hash
from withstand.engine.problem import Problem
from withstand.errors import InputError, listing
from withstand.extras import optional
from withstand.files import staged
from withstand.perturbations.ball import Ball
from withstand.perturbations.base import Perturbation
from withstand.perturbations.box import Box, Gaussian
from withstand.perturbations.warp import Warp
from withstand.smoothing.classifier import SmoothedClassifier
from withstand.storage.opening import open_model, read_model
from withstand.workflows.arrays import arranged, read_arrays
from withstand.workflows.audit import Audit
from withstand.workflows.auditor import Auditor, Finished
from withstand.workflows.radius import Request
from withstand.workflows.settings import Images

_WARPS = ("rotation", "shift", "brightness", "contrast")


def is_network(model: Path, data: Path) -> bool:
    """Whether the files are for `audit_network`, which names what is wrong if only one of them is."""
    return model.suffix.lower() in (".pt2", ".pt", ".pth") or data.suffix.lower() == ".npz"


def audit_network(
    model: Path,
    data: Path,
    images: Images,
    auditor: Auditor,
    radius: str | None,
    target: str | None,
    classes: str | None,
    allow_pickle: bool,
) -> Finished:
    """Audit the network itself. With --certify, also write the log and the plot of its smoothing."""
    if images.certify is not None and auditor.out is None:
        raise InputError("--certify writes files, so it needs --out")
    if images.resume and images.certify is None:
        raise InputError("--resume goes on with a certification log, so it needs --certify")
    if model.suffix.lower() not in (".pt2", ".onnx"):
        raise InputError(
            f"{model} is not an exported network: write a .pt2 file with torch.export.save, or an .onnx file"
        )
    if data.suffix.lower() != ".npz":
        raise InputError(f"a network is audited on an .npz file with the arrays X and y, not on {data}")
    if images.certify is not None:
        optional("torch", "--certify")
    module, sides = _opened(model, allow_pickle, classes)
    seed = auditor.options.seed
    shape = _numbers("shape", images.shape, int, (2, 3), "28,28 or 3,32,32")
    X, y, index = read_arrays(data, target, images.divide, shape, images.rows, seed)
    perturbation = _perturbation(images, radius, X)
    X, y = arranged(X, sides), y if classes is None else _named(y, module.classes_)
    settings, question = auditor.settings, auditor.question
    problem = Problem.of(
        module,
        X,
        None if question.unlabelled else y,
        perturbation,
        seed,
        auditor.options.jobs,
        threshold=question.threshold,
        within=question.within,
        alpha=settings.alpha,
    )
    problem.index = index
    with auditor.stages("Auditing", len(X)) as meter:
        result = Audit(Record.of(problem, settings, meter.advance), perturbation)
    if images.certify is not None and auditor.out is not None:
        from withstand.torch.certification import certification_log
        from withstand.torch.curve import plot_certified_accuracy

        smoothed = SmoothedClassifier(module, perturbation, random_state=seed)
        alpha, draws, path = settings.alpha, images.certify, auditor.out / "certification.tsv"
        with auditor.stages("Certifying", len(X)) as meter:
            log = certification_log(
                smoothed,
                X,
                y,
                path,
                alpha=alpha,
                draws=draws,
                progress=meter.advance,
                indices=index,
                resume=bool(images.resume),
            )
        with staged(auditor.out) as folder:
            title = f"smoothed with σ = {images.sigma:g}; {draws:,} draws, α = {alpha:g}"
            plot_certified_accuracy({title: log}, confidence=auditor.options.confidence, alpha=alpha).savefig(
                folder / "certification.png", dpi=150
            )
        auditor.notes.append(f"Wrote {path} and its plot. They are about the smoothed network.")
    return auditor.finish(
        result, {"data": file_hash(data), "model": file_hash(model)}, name=model.name, data=data.name
    )


def _opened(path: Path, allow_pickle: bool, classes: str | None) -> tuple[Any, tuple[int | None, ...]]:
    """The network with its outputs named, and the shape of one input, with None for a size that is left open."""
    module = read_model(path, allow_pickle).model
    if path.suffix.lower() == ".onnx":
        if len(getattr(module, "inputs", ())) != 1:
            raise InputError(
                f"an .npz file holds one array of inputs, so {path} must be a graph with one input"
            )
        return open_model(path, allow_pickle, classes).model, module.inputs[0].shape[1:]
    if classes is not None:
        module.classes_ = np.array([name.strip() for name in classes.split(",")], dtype=object)
    return module, module.sides


def _named(y: Labels, classes: Labels) -> Labels:
    """Class numbers as the names that the user gave the outputs. Other labels are matched as text."""
    if set(y.astype(str).tolist()) <= set(classes.astype(str).tolist()):
        return y.astype(str).astype(classes.dtype)
    is_numbered = y.dtype.kind in "iu" and y.min() >= 0 and y.max() < len(classes)
    return classes[y] if is_numbered else y


def _given(settings: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if value is not None}


def _numbers(name: str, text: str | None, kind: type, lengths: tuple[int, ...], example: str) -> Any:
    if text is None:
        return None
    try:
        numbers = tuple(map(kind, text.split(",")))
    except ValueError:
        numbers = ()
    if len(numbers) not in lengths or any(map(math.isnan, numbers)):
        raise InputError(f"--{name} must be such as {example}, not {text!r}")
    return numbers


def _perturbation(images: Images, radius: str | None, X: Any) -> Perturbation:
    warps = _given({name: getattr(images, name) for name in _WARPS})
    kinds = [*_given({"radius": radius, "sigma": images.sigma}), *list(warps)[:1]]
    if not kinds:
        raise InputError(
            "give --radius, --sigma, or some of --rotation, --shift, --brightness and --contrast"
        )
    if len(kinds) > 1:
        raise InputError(f"give one kind of perturbation, not {listing(f'--{kind}' for kind in kinds)}")
    if images.certify is not None and not images.sigma:
        raise InputError("--certify needs the noise to smooth over: give --sigma above 0")
    if images.norm is not None and radius is None:
        raise InputError("--norm needs --radius")
    bounds = _bounds(images, X)
    if radius is not None:
        return _pixel_set(radius, images.norm, bounds, X)
    return Warp.image(**warps, bounds=bounds) if warps else Gaussian(images.sigma)


def _bounds(images: Images, X: Any) -> tuple[float, float] | None:
    bounds = _numbers("bounds", images.bounds, float, (2,), "0,1")
    if bounds is None:
        return None
    if images.sigma is not None or images.norm not in (None, math.inf):
        raise InputError("--bounds clips a box or a warp: to clip other noise, do so inside the network")
    if X.min() < bounds[0] or X.max() > bounds[1]:
        raise InputError(
            f"the data run from {X.min():g} to {X.max():g}, beyond --bounds {images.bounds}: "
            "scale them, as with --divide 255"
        )
    return bounds


def _pixel_set(radius: str, norm: float | None, bounds: tuple[float, float] | None, X: Any) -> Perturbation:
    request = Request.of(radius, None)
    assert request is not None
    is_box = norm is None or norm == math.inf
    if request.unit == "%":
        if not is_box:
            raise InputError("a ball's --radius cannot be a share of each reading")
        return Box(relative=request.size / 100, bounds=bounds)
    size = request.size * ((float(X.max()) - float(X.min())) / 100 if request.unit else 1)
    return Box(size, bounds=bounds) if is_box or norm is None else Ball(size, norm)
