"""`help()` is complete for every public name, and every example in a docstring runs as it is printed."""

import doctest
import inspect
import pkgutil
import re
from functools import cached_property
from importlib import import_module
from importlib.util import find_spec

import pytest

import withstand as ws
from tests.golden.surface import DEEP_PATHS, MODULES, is_available

# Users get these from functions and never call their constructors, so they have Attributes and no Parameters.
RESULTS = (
    "workflows.audit.Audit",
    "audits.auc.Areas",
    "audits.compare.Comparison",
    "audits.costs.Costs",
    "audits.differences.Difference",
    "audits.figures.Figure",
    "bounds.capacity.Capacity",
    "bounds.guarantee.Guarantee",
    "engine.ranges.ScoreRange",
    "engine.results.ErrorMass",
    "engine.results.ModelSummary",
    "engine.results.Verification",
    "smoothing.certificate.Certificate",
    "theory.base.Fit",
    "theory.complexity.Complexity",
    "theory.constructions.Distribution",
    "theory.metric.Niceness",
)
NEEDS = {"export": "onnxruntime", "plot_certified_accuracy": "matplotlib"}

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def at(path):
    return pkgutil.resolve_name(f"withstand.{path}")


def name_of(thing):
    return f"{thing.__module__.removeprefix('withstand.')}.{thing.__qualname__}"


def is_ours(thing):
    return getattr(thing, "__module__", "").startswith("withstand.")


def public_names():
    modules = [import_module(f"withstand{name}") for name in MODULES if is_available(f"withstand{name}")]
    exported = [getattr(module, name) for module in modules for name in module.__all__]
    found = [*exported, *map(at, DEEP_PATHS), *map(at, RESULTS)]
    return [thing for thing in dict.fromkeys(found) if not inspect.ismodule(thing)]


def members(owner):
    """The public methods and properties that we wrote. `of` is a constructor from internal objects."""
    for name in dir(owner):
        member = inspect.getattr_static(owner, name)
        if (not name.startswith("_") or name == "__call__") and name != "of":
            inner = (getattr(member, key, None) for key in ("__func__", "fget", "func"))
            if is_ours(function := next(filter(None, inner), member)) and inspect.isfunction(function):
                yield function, isinstance(member, property | cached_property)


PUBLIC = public_names()
CLASSES = list(filter(inspect.isclass, PUBLIC))
MEMBERS = dict(member for owner in CLASSES for member in members(owner))
METHODS = [function for function, is_property in MEMBERS.items() if not is_property]


def sections(thing):
    """The text under each NumPy-style heading. A class does not get by on its base's docstring."""
    text = inspect.cleandoc(thing.__doc__ or "") if inspect.isclass(thing) else inspect.getdoc(thing) or ""
    summary, *rest = re.split(r"\n\n(\w+)\n-{3,}\n", text)
    return {"Summary": summary, **dict(zip(rest[::2], rest[1::2], strict=True))}


def entries(thing, heading):
    """The names that a section describes, in order, each with its type and default."""
    found = re.findall(r"^([*\w, ]+?)(?: : (.*))?\n    \S", sections(thing).get(heading, ""), re.MULTILINE)
    return {name.lstrip("*"): kind for names, kind in found for name in names.split(", ")}


def parameters(thing):
    if thing is ws.InputError:  # a built-in exception has no signature
        return inspect.signature(lambda *args: None).parameters
    if thing in map(at, RESULTS):
        return {}
    return {
        name: each
        for name, each in inspect.signature(thing).parameters.items()
        if name not in ("self", "cls")
    }


def run(test, folder, monkeypatch):
    """Run a docstring's examples in an empty folder, and return the variables that they leave."""
    monkeypatch.chdir(folder)
    report = []
    outcome = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(
        test, out=report.append, clear_globs=False
    )
    assert outcome.attempted and not outcome.failed, "".join(report)
    return test.globs


@pytest.mark.parametrize("thing", [*PUBLIC, *METHODS], ids=name_of)
def test_parameters_and_results_are_described(thing):
    found, described, actual = sections(thing), entries(thing, "Parameters"), parameters(thing)
    assert found["Summary"]
    assert list(described) == list(actual)
    stated = {
        name: match[1] for name in described if (match := re.search(r", default (.*)", described[name]))
    }
    assert {name: repr(actual[name].default) for name in stated} == {
        name: value.replace('"', "'") for name, value in stated.items()
    }
    has_default = {name for name, each in actual.items() if each.default is not each.empty}
    assert has_default == {*stated, *(name for name, kind in described.items() if kind.endswith("optional"))}
    gives_something = inspect.isfunction(thing) and inspect.signature(thing).return_annotation is not None
    assert ("Returns" in found) == gives_something


def test_every_property_is_described():
    properties = [
        (owner, function) for owner in CLASSES for function, is_property in members(owner) if is_property
    ]
    bare = [
        name_of(function)
        for owner, function in properties
        if not inspect.getdoc(getattr(owner, function.__name__))
        and function.__name__ not in entries(owner, "Attributes")
    ]
    assert properties and not bare


def test_the_classes_of_results_are_all_listed():
    """A scorer is only called, and `Slots` is only a model."""
    returned = {
        inspect.signature(each).return_annotation for each in filter(inspect.isfunction, PUBLIC + METHODS)
    }
    assert {each.__name__ for each in returned - {*CLASSES} if is_ours(each)} == {"RobustScorer", "Slots"}


@pytest.mark.parametrize("thing", PUBLIC, ids=name_of)
def test_the_example_runs_on_its_own_and_has_the_attributes_described(thing, tmp_path, monkeypatch):
    if thing.__name__ in NEEDS:
        pytest.importorskip(NEEDS[thing.__name__])
    test = doctest.DocTestParser().get_doctest(sections(thing)["Examples"], {}, name_of(thing), None, 0)
    left, attributes = run(test, tmp_path, monkeypatch).values(), entries(thing, "Attributes")
    made = [value for value in left if type(value) is thing]
    assert [name for name in attributes if not any(hasattr(each, name) for each in made)] == []
    held = {
        name for each in made for name in vars(each) if not name.startswith("_") and not hasattr(thing, name)
    }
    if thing in map(at, RESULTS):
        assert attributes and held <= attributes.keys()


def other_examples():
    """Those of public methods run on their own too. Those of modules and internal names see their module."""
    names = [
        each.name for each in pkgutil.walk_packages(ws.__path__, "withstand.") if "__main__" not in each.name
    ]
    done, alone = {*map(name_of, PUBLIC)}, {*map(name_of, METHODS)}
    for name in names:
        try:
            module = import_module(name)
        except ModuleNotFoundError as error:
            if find_spec(error.name) is not None or error.name.startswith("withstand"):
                raise
            continue  # an extra that is not installed
        for test in doctest.DocTestFinder().find(module):
            test.name = test.name.removeprefix("withstand.")
            test.globs = {} if test.name in alone else test.globs
            if test.examples and test.name not in done:
                yield test


@pytest.mark.parametrize("test", list(other_examples()), ids=lambda test: test.name)
def test_every_other_example_runs(test, tmp_path, monkeypatch):
    run(test, tmp_path, monkeypatch)
