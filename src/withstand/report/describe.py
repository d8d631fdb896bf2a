"""A perturbation in plain words, in the units of the user's own columns."""

import math
from typing import Any

import numpy as np

from withstand.audits.wording import level
from withstand.errors import listing
from withstand.perturbations.ball import NormBall
from withstand.perturbations.base import Measure, Perturbation
from withstand.perturbations.columns import Columns
from withstand.perturbations.finite import Family
from withstand.perturbations.hamming import Hamming
from withstand.perturbations.images import PARAMETER_COUNTS, ImageWarp
from withstand.perturbations.independent import Independent
from withstand.perturbations.laws import Rules
from withstand.perturbations.warp import Warped

EXACT = "exact"
_IMAGE_UNITS = {
    "rotation": "rotation in degrees",
    "shift": "shift in pixels along an axis",
    "brightness": "brightness",
    "contrast": "log contrast",
}
_SIZES = ("below", "above", "relative", "sigma", "step", "minimum", "maximum")


def describe(perturbation: Perturbation, measure: Measure) -> dict[str, Any]:
    """`summary` says how a row is changed, and `rules` lists the columns that share each rule."""
    rules = _rules(perturbation, measure)
    return {
        "kind": type(perturbation).__name__,
        "bounded": bool(measure.bounded),
        "independent": isinstance(measure, Independent),
        "summary": _summary(perturbation, measure, rules),
        "rules": [{"rule": rule, "columns": columns} for rule, columns in rules.items()],
    }


def first_rules(description: dict[str, Any]) -> str:
    """The first few rules in one sentence, if the summary leaves them to a table."""
    rules = [each for each in description["rules"] if each["rule"] != EXACT]
    texts = [
        f"{_some(each['columns'], 3, ', ')}: {each['rule'].replace(', uniformly', '')}" for each in rules
    ]
    return f"{_some(texts, 6)}." if len(rules) > 1 else ""


def number(value: float) -> str:
    """A size or a reading, to six figures."""
    return f"{value:.6g}"


def _summary(perturbation: Perturbation, measure: Measure, rules: dict[str, list[str]]) -> str:
    if isinstance(measure, Independent | NormBall) and not measure.moving.any():
        return "Nothing changes: every column is exact."
    if isinstance(measure, Independent):
        if len(measure.schema.shape) > 1:
            return f"Each value changes independently: {_some(_distinct_rules(measure.rules))}."
        moving, width = int(measure.moving.sum()), measure.schema.width
        which = "The columns change" if moving == width else f"{moving:,} of {width:,} columns change"
        own = [rule for rule in rules if rule != EXACT]
        return f"{which} independently" + (f": {own[0]}." if len(own) == 1 else ", each by its own rule.")
    if isinstance(measure, NormBall):
        return f"The row moves as a whole, uniformly within {_ball(measure)}."
    if isinstance(measure, Warped) and isinstance(measure.function, ImageWarp):
        return _image_changes(measure.function, measure.parameters)
    if isinstance(measure, Warped):
        inner = measure.parameters
        sizes = _ball(inner) if isinstance(inner, NormBall) else _each_parameter(inner)
        return f"The row goes through {_name(measure.function)}, with random parameters: {sizes}."
    if isinstance(measure, Family):
        names = list(dict.fromkeys(map(_name, measure.functions)))
        evenly = "evenly" if np.ptp(measure.weights) == 0 else "by weight"
        return (
            f"The row goes through one of {len(measure.functions):,} maps, picked {evenly}: {_some(names)}."
        )
    if isinstance(perturbation, Hamming):
        columns = listing(perturbation.categories)
        return f"Up to {int(perturbation.radius):,} of these columns take another category, uniformly: {columns}."
    return f"The row changes as in {' '.join(repr(perturbation).split())}."


def _rules(perturbation: Perturbation, measure: Measure) -> dict[str, list[str]]:
    schema = measure.schema
    if len(schema.shape) > 1 or not isinstance(measure, Independent | NormBall):
        return {}
    if isinstance(measure, NormBall):
        texts = [f"radius {number(radius)}" if radius else EXACT for radius in measure.radii]
    else:
        texts = [_rule(*sizes) for sizes in _size_table(measure.rules).tolist()]
    if isinstance(perturbation, Columns):  # the measure has only the swaps of categories that occur
        for column, rule in enumerate(perturbation._by_position(schema)):
            if "swaps" in rule:
                swaps = [f"{start!r} becomes {listing(ends)}" for start, ends in rule["swaps"].items()]
                texts[column] = f"with probability {level(rule['probability'])}, {_some(swaps, 12)}"
    rules: dict[str, list[str]] = {}
    for name, text in zip(schema.columns, texts, strict=True):
        rules.setdefault(text, []).append(str(name) if schema.names else f"column {name}")
    return dict(sorted(rules.items(), key=lambda item: item[0] == EXACT))


def _rule(
    below: float, above: float, relative: float, sigma: float, step: float, least: float, most: float
) -> str:
    if sigma:
        parts = [f"Gaussian noise with standard deviation {number(sigma)}"]
    else:
        sides = [f"{number(size)} {side}" for size, side in ((below, "lower"), (above, "higher")) if size]
        absolute = f"up to {' or '.join(sides)}"
        sizes = [f"up to ±{number(above)}" if below == above else absolute] if below or above else []
        sizes += [f"up to ±{number(100 * relative)}% of the reading"] if relative else []
        parts = [" plus ".join(sizes) + ", uniformly"] if sizes else []
    if step and parts:
        parts.append(f"in steps of {number(step)}")
    if math.isfinite(least) and math.isfinite(most):
        parts.append(f"kept from {number(least)} to {number(most)}")
    elif math.isfinite(least) or math.isfinite(most):
        parts.append(
            f"never below {number(least)}" if math.isfinite(least) else f"never above {number(most)}"
        )
    return ", ".join(parts) or EXACT


def _size_table(rules: Rules) -> Any:
    return np.column_stack([getattr(rules, name) for name in _SIZES])


def _distinct_rules(rules: Rules) -> list[str]:
    return [_rule(*sizes) for sizes in np.unique(_size_table(rules), axis=0).tolist()]


def _each_parameter(parameters: Any) -> str:
    return _some([_rule(*sizes) for sizes in _size_table(parameters.rules).tolist()])


def _image_changes(warp: ImageWarp, parameters: Any) -> str:
    names = [_IMAGE_UNITS[change] for change in warp.changes for _ in range(PARAMETER_COUNTS[change])]
    if isinstance(parameters, NormBall):
        sizes = f"{', '.join(dict.fromkeys(names))}, together within {_ball(parameters)}"
    else:
        rules = zip(names, _size_table(parameters.rules).tolist(), strict=False)
        sizes = "; ".join(dict.fromkeys(f"{name}: {_rule(*each)}" for name, each in rules))
    clipped = "" if warp.bounds is None else " Values are kept from {:g} to {:g}.".format(*warp.bounds)
    return f"The image changes by its {sizes}.{clipped}"


def _ball(ball: NormBall) -> str:
    radii = np.unique(ball.radii[ball.moving])
    size = number(radii[0]) if len(radii) == 1 else "1, with each change measured in its own radius"
    return f"an L{ball.norm:g} ball of radius {size}"


def _name(function: Any) -> str:
    name = getattr(function, "__name__", type(function).__name__)
    return "a function" if name == "<lambda>" else name


def _some(texts: list[str], most: int = 4, separator: str = "; ") -> str:
    rest = [f"and {len(texts) - most:,} more"] if len(texts) > most else []
    return separator.join(texts[:most] + rest)
