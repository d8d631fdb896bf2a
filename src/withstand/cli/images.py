"""`withstand audit` for an exported network and an .npz file. Nothing heavy is imported until it runs."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from withstand.cli import console
from withstand.cli.options import group, option
from withstand.errors import InputError, listing

if TYPE_CHECKING:
    from withstand.audits.result import Audit
    from withstand.perturbations.base import Perturbation

_WARPS = ("rotation", "shift", "brightness", "contrast")


def _flag(text: str, metavar: str, **more: Any) -> Any:
    return option("Networks and images (MODEL.pt2 DATA.npz)", text, metavar=metavar, **more)


@dataclass(frozen=True)
class ImageOptions:
    """Each field is a flag."""

    bounds: Annotated[str | None, _flag("Clip the perturbed values, such as to 0,1.", "LOW,HIGH")] = None
    norm: Annotated[float | None, _flag("Make --radius that of a ball in this norm.", "P")] = None
    sigma: Annotated[float | None, _flag("Gaussian noise, in place of --radius.", "S")] = None
    rotation: Annotated[float | None, _flag("Turn by up to this many degrees.", "DEGREES")] = None
    shift: Annotated[float | None, _flag("Move by up to this many pixels along each axis.", "PIXELS")] = None
    brightness: Annotated[float | None, _flag("Add or take up to this much from all values.", "B")] = None
    contrast: Annotated[float | None, _flag("Multiply the contrast by exp(-C) to exp(C).", "C")] = None
    certify: Annotated[
        int | None,
        _flag("Also certify the network smoothed by --sigma, on this many draws a row.", "DRAWS", min=1),
    ] = None
    divide: Annotated[float | None, _flag("Divide the file's values first, such as by 255.", "D")] = None
    shape: Annotated[str | None, _flag("Of an image, if the rows are flat: 28,28.", "H,W")] = None
    rows: Annotated[int | None, _flag("Take a random sample of this many rows.", "N", min=1)] = None

    def refuse_for_tables(self) -> None:
        for name, value in vars(self).items():
            if value is not None:
                raise InputError(f"--{name} is for an exported network and an .npz file, not for a table")


reads_images = group("images", ImageOptions)


def is_network(model: Path, data: Path) -> bool:
    """Whether the files are for `audit_images`, which names what is wrong if only one of them is."""
    return model.suffix.lower() in (".pt2", ".pt", ".pth") or data.suffix.lower() == ".npz"


def audit_images(
    model: Path,
    data: Path,
    images: ImageOptions,
    *,
    out: Path,
    radius: str | None = None,
    spec: Path | None = None,
    target: str | None = None,
    classes: str | None = None,
    allow_pickle: bool = False,
    random_state: int = 0,
    n_jobs: int | None = 1,
    **settings: Any,
) -> "Audit":
    """Audit the network itself. With --certify, also write the log and the plot of its smoothing to `out`."""
    from withstand.audits.outcomes import Settings, examine
    from withstand.audits.result import Audit
    from withstand.cli.arrays import read_arrays
    from withstand.engine.problem import Problem

    _check_files(model, data, spec, allow_pickle)
    checked = Settings.of(**{"rho": 0.01, "confidence": 0.95} | _given(settings))
    shape = _numbers("shape", images.shape, int, (2, 3), "28,28 or 3,32,32")
    X, y, index = read_arrays(data, target, images.divide, shape, images.rows, random_state)
    perturbation = _perturbation(images, radius, X)

    from withstand.cli.exported import load_exported

    module = load_exported(model, None if classes is None else [name.strip() for name in classes.split(",")])
    X, y = module.arranged(X), module.named(y)
    problem = Problem.of(module, X, y, perturbation, random_state, n_jobs)
    with console.progress("Auditing", len(X)) as meter:
        result = Audit(problem, perturbation, checked, *examine(problem, checked, meter.advance), index)
    if images.certify is not None:
        from withstand.smoothing.classifier import SmoothedClassifier

        smoothed = SmoothedClassifier(module, perturbation, random_state=random_state)
        _write_certification(smoothed, X, y, index, images.certify, checked.alpha, out)
    return result


def _given(settings: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if value is not None}


def _check_files(model: Path, data: Path, spec: Path | None, allow_pickle: bool) -> None:
    from withstand.extras import optional

    if model.suffix.lower() != ".pt2":
        raise InputError(f"{model} is not an exported network: write a .pt2 file with torch.export.save")
    if data.suffix.lower() != ".npz":
        raise InputError(f"a network is audited on an .npz file with the arrays X and y, not on {data}")
    if not model.is_file():
        raise InputError(f"there is no model file {model}")
    if spec is not None:
        raise InputError("--spec names a table's columns: for a network, give --radius, --sigma or a warp")
    if not allow_pickle:
        raise InputError(
            f"PyTorch loads {model} with pickle, which can run any code: give --allow-pickle if you trust it"
        )
    optional("torch", "an exported network", "withstand[torch]")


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


def _perturbation(images: ImageOptions, radius: str | None, X: Any) -> "Perturbation":
    from withstand.perturbations.box import Gaussian
    from withstand.perturbations.warp import Warp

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


def _bounds(images: ImageOptions, X: Any) -> tuple[float, float] | None:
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


def _pixel_set(radius: str, norm: float | None, bounds: tuple[float, float] | None, X: Any) -> "Perturbation":
    from withstand.cli.radius import Request
    from withstand.perturbations.ball import Ball
    from withstand.perturbations.box import Box

    request = Request.of(radius, None)
    assert request is not None
    is_box = norm is None or norm == math.inf
    if request.unit == "%":
        if not is_box:
            raise InputError("a ball's --radius cannot be a share of each reading")
        return Box(relative=request.size / 100, bounds=bounds)
    size = request.size * ((float(X.max()) - float(X.min())) / 100 if request.unit else 1)
    return Box(size, bounds=bounds) if is_box or norm is None else Ball(size, norm)


def _write_certification(
    smoothed: Any, X: Any, y: Any, index: Any, draws: int, alpha: float, out: Path
) -> None:
    from withstand.files import staged
    from withstand.torch.certification import certification_log, plot_certified_accuracy, write_log

    with console.progress("Certifying", len(X)) as meter:
        log = certification_log(smoothed, X, y, alpha=alpha, draws=draws, progress=meter.advance)
    with staged(out) as folder:
        write_log(log.assign(idx=index), folder / "certification.tsv")
        title = f"smoothed with σ = {smoothed.perturbation.sigma:g}; {draws:,} draws, α = {alpha:g}"
        plot_certified_accuracy({title: log}).savefig(folder / "certification.png", dpi=150)
    console.say(f"Wrote {out / 'certification.tsv'} and its plot. They are about the smoothed network.")
