"""The public names, signatures, attributes and flags. They may be added to, but never changed or removed.

`python -m tests.golden.surface` stores today's surface, once it is shown to hold all of the stored one.
"""

import contextlib
import inspect
import io
import json
import os
import re
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from unittest import mock

import numpy as np

import withstand as ws
from tests.golden import inputs
from tests.golden.records import as_text, in_order
from withstand import theory
from withstand.cli import main
from withstand.report.document import Report

SURFACE = inputs.STORED / "surface.json"
MODULES = ("", ".losses", ".bounds", ".bounds.capacity", ".theory", ".torch")
DEEP_PATHS = (
    "audits.stream.audit_chunks",
    "report.document.Report",
    "perturbations.cover.cover",
    "learners.ceiling.ceiling",
    "cli.main",
)
COMMANDS = ("", "demo", "init", "train", "audit", "compare", "predict", "plan")
INHERITED = ("get_params", "set_params", "score")  # from scikit-learn, whose signatures are its own affair
# scikit-learn's routing of metadata, and a constructor that takes an internal object.
NOT_PUBLIC = re.compile(r"get_metadata_routing|set_\w+_request|of")


def parameters(function):
    """Each parameter as `name` or `name=default`, under its kind. Annotations are left out."""
    found = {}
    for name, parameter in inspect.signature(function).parameters.items():
        if name != "self" and not name.startswith("_"):
            default = "" if parameter.default is parameter.empty else f"={parameter.default!r}"
            found.setdefault(parameter.kind.name.lower(), []).append(name + default)
    return found


def members(owner):
    """The parameters of each public method of a class or an object, and None for each other attribute."""
    found = {}
    for name in dir(owner):
        if name.startswith("_") or NOT_PUBLIC.fullmatch(name):
            continue
        member = inspect.getattr_static(owner, name)
        is_method = inspect.isfunction(member) or isinstance(member, classmethod | staticmethod)
        found[name] = parameters(getattr(owner, name)) if is_method and name not in INHERITED else None
    return found


def describe(name, thing):
    found = {name: parameters(thing) if callable(thing) and thing is not ws.InputError else None}
    if inspect.isclass(thing) and found[name] is not None:
        settings = inspect.signature(thing).parameters  # a dataclass has their defaults as attributes
        found |= {f"{name}.{key}": value for key, value in members(thing).items() if key not in settings}
    return found


def exported(module_name):
    module, found = import_module(module_name), {}
    for name in module.__all__:
        found |= describe(name, getattr(module, name))
    return found


def deep_paths():
    found = {}
    for path in DEEP_PATHS:
        module, name = path.rsplit(".", 1)
        found |= describe(path, getattr(import_module(f"withstand.{module}"), name))
    return found


def results():
    """The members of what the public functions return, and of fitted estimators."""
    model, (X, y), box = inputs.model("linear"), inputs.rows(inputs.AUDITED), ws.Box(0.1)
    audit, line = ws.audit(model, X, y, box), np.array([[0.0], [1.0]])
    identity, threshold = ws.Finite([np.positive]), theory.FiniteClass([theory.Interval(0.5)])
    objects = {
        "audit": audit,
        "figure": audit.clean,
        "model summary": audit.model,
        "comparison": ws.compare(audit, audit),
        "difference": ws.compare(audit, audit).clean,
        "error mass": ws.error_mass(model, X, y, box),
        "verification": ws.verify(model, X, y, box),
        "certificate": ws.SmoothedClassifier(model, box).certify(X),
        "report": Report(audit, brief=True),
        "guarantee": ws.bounds.finite_class(10),
        "capacity": ws.bounds.capacity.stumps(2),
        "fit": theory.rerm(theory.Stumps(), line, [0, 1], box),
        "complexity": theory.rademacher_complexity(theory.Stumps(), line, [0, 1], box, ws.losses.WorstCase()),
        "niceness": theory.niceness(threshold, line, identity, np.zeros((1, 1)), [0], 0.1),
        "distribution": theory.ProperFailure(2, 0.1).distribution(random_state=0),
        "shattered loss": theory.ShatteredLoss(2, 0.1),
    }
    return {f"{name}.{key}": value for name, each in objects.items() for key, value in members(each).items()}


def flags(command):
    """A command's arguments and flags as its help lists them, with their defaults where those are numbers."""
    with mock.patch.dict(os.environ, COLUMNS="500"), contextlib.redirect_stdout(io.StringIO()) as printed:
        assert main([*command.split(), "--help"]) == 0
    text, found = re.sub(r"\x1b\[[\d;]*m", "", printed.getvalue()), {}
    for name, rest in re.findall(r"^[│|][ *]+(--[\w-]+|[a-z]+)\b(.*)$", text, re.MULTILINE):
        default = re.search(r"\[default: \(?([\d.]+|[a-z-]+)\)?\]", rest)
        found[name] = default[1] if default and default[1] != "detected" else None
    return found


PARTS = {
    **{f"withstand{name}": partial(exported, f"withstand{name}") for name in MODULES},
    "deep paths": deep_paths,
    "results": results,
    **{f"command {command}".strip(): partial(flags, command) for command in COMMANDS},
}


def is_available(part):
    return part != "withstand.torch" or find_spec("torch") is not None


def breaks(stored, found):
    """A sentence for each name whose old uses would no longer work as they did."""
    for name, before in stored.items():
        if name not in found:
            yield f"{name} is gone"
        elif before is not None and not _still_holds(before, found[name]):
            yield f"{name} was {before}, and is now {found[name]}"


def _still_holds(before, now):
    if not (isinstance(before, dict) and isinstance(now, dict)):
        return before == now
    for kind in before.keys() | now.keys():
        old = before.get(kind, [])
        # A parameter that was required may gain a default.
        new = [name if (name := each.split("=")[0]) in old else each for each in now.get(kind, [])]
        kept = in_order(old, new) if kind == "keyword_only" else new[: len(old)] == old
        if not kept or not (kind.startswith("var_") or all("=" in each for each in new if each not in old)):
            return False
    return True


def stored_surface():
    return json.loads(SURFACE.read_text(encoding="utf-8")) if SURFACE.exists() else {}


if __name__ == "__main__":
    surface = {part: compute() for part, compute in PARTS.items()}
    if broken := [
        each for part, stored in stored_surface().items() for each in breaks(stored, surface[part])
    ]:
        raise SystemExit("\n".join(broken))
    SURFACE.write_text(as_text(surface, 2) + "\n", encoding="utf-8")
