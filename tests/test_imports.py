"""Imports point down the layers, and form no circle.

The source is read, not run, so an import also counts inside a function, under `TYPE_CHECKING`, or as a literal
given to `import_module`.
"""

import ast
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components

import withstand as ws

# From the top down. A package may import from its own layer, so long as that makes no circle.
LAYERS = [
    "__main__",
    "cli",
    "workflows",
    "exporting storage report audits learners smoothing theory torch bounds",
    "engine",
    "events",
    "models",
    "perturbations statistics losses",
    "data",
    "extras files parameters randomness",
    "arrays compiling errors kernels limits progress references rounding",
]
DEPTHS = {package: depth for depth, layer in enumerate(LAYERS) for package in layer.split()}

# These only keep a path alive that users' pickles or programs name. Nothing in the source may import them.
OLD_PATHS = {"withstand.schema", "withstand.audits.stream"}

SOURCE = Path(ws.__file__).parent


def module_name(path):
    return ".".join(path.relative_to(SOURCE.parent).with_suffix("").parts).removesuffix(".__init__")


PATHS = {module_name(path): path for path in SOURCE.rglob("*.py")}


def package_of(module):
    return module.split(".")[1]


def home_of(module, name):
    """The module that `from module import name` depends on."""
    if f"{module}.{name}" in PATHS:
        return f"{module}.{name}"
    if module == "withstand" and name in ws._HOMES:
        return f"withstand.{ws._HOMES[name]}"
    return module


def imports_of(source):
    """Our modules that some source imports. Names in a table, as in `storage/codec.py`, are not imports."""
    found = set()
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Import():
                found.update(alias.name for alias in node.names)
            case ast.ImportFrom():
                assert node.level == 0, "write imports in full, so that they can be checked"
                found.update(home_of(node.module, alias.name) for alias in node.names)
            case ast.Call(args=[ast.Constant(value=str(module)), *_]):
                if ast.unparse(node.func).split(".")[-1] == "import_module":
                    found.add(module)
    return {module for module in found if module.startswith("withstand.")}


def circles(edges):
    """Each group of two or more names that all reach each other."""
    names = sorted({name for edge in edges for name in edge})
    graph = np.array([[(source, target) in edges for target in names] for source in names])
    groups = defaultdict(list)
    for name, group in zip(names, connected_components(graph, connection="strong")[1], strict=True):
        groups[group].append(name)
    return [group for group in groups.values() if len(group) > 1]


# The top `__init__.py` is left out: it names every public object, and loads each on first use.
MODULES = PATHS.keys() - OLD_PATHS - {"withstand"}
IMPORTS = {
    (module, target) for module in MODULES for target in imports_of(PATHS[module].read_text(encoding="utf-8"))
}


def test_every_package_has_a_layer():
    assert not {package_of(module) for module in MODULES} - DEPTHS.keys()


def test_every_import_names_a_module_at_its_present_path():
    assert not sorted((module, target) for module, target in IMPORTS if target not in MODULES)


def test_no_import_points_up():
    upward = [
        f"{module} imports {target}"
        for module, target in sorted(IMPORTS)
        if DEPTHS[package_of(target)] < DEPTHS[package_of(module)]
    ]
    assert not upward, "\n".join(upward)


def test_the_packages_of_a_layer_form_no_circle():
    edges = {(package_of(module), package_of(target)) for module, target in IMPORTS}
    found = circles({(source, target) for source, target in edges if DEPTHS[source] == DEPTHS[target]})
    assert not found, "\n".join(map(", ".join, found))


def test_modules_form_no_circle():
    found = circles(IMPORTS)
    assert not found, "\n".join(map(", ".join, found))


@pytest.mark.parametrize("module", sorted(OLD_PATHS))
def test_an_old_path_holds_only_imports(module):
    _docstring, *statements = ast.parse(PATHS[module].read_text(encoding="utf-8")).body
    assert all(isinstance(statement, ast.ImportFrom) for statement in statements)


@pytest.mark.parametrize(
    "source",
    [
        "import withstand.perturbations.box",
        "from withstand.perturbations.box import Box",
        "from withstand.perturbations import box",
        "from withstand import Box",
        "def f():\n    from withstand.perturbations.box import Box",
        "if TYPE_CHECKING:\n    from withstand.perturbations.box import Box",
        "import_module('withstand.perturbations.box').Box",
        "importlib.import_module('withstand.perturbations.box')",
    ],
)
def test_every_form_of_import_is_seen(source):
    assert imports_of(source) == {"withstand.perturbations.box"}


def test_a_circle_is_found_without_its_neighbours():
    assert circles({("a", "b"), ("b", "c"), ("c", "d"), ("d", "b"), ("d", "e")}) == [["b", "c", "d"]]
