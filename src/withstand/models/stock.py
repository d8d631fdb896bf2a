"""Whether an object is just what its library made. Only then does an importer know what its `predict` does.

A check against the source on probes cannot stand in for this: it sees a difference only if a probe falls on it.
"""

import sys
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from withstand.models.geometry import Opaque

# Whose code may stand in a class beside its library's own, as a base or a decorator. Mocks may not.
_SHARED = (sys.stdlib_module_names - {"unittest"}) | {"sklearn", "numpy", "scipy", "typing_extensions"}


def library_of(thing: Any) -> str:
    """The package in which an object's class is written."""
    return str(type(thing).__module__).partition(".")[0]


def is_a(model: Any, module: str, name: str) -> bool:
    """Whether a model is of a library's class. That library is not imported to find out."""
    return module in sys.modules and isinstance(model, getattr(sys.modules[module], name))


def alteration(things: Iterable[Any], library: str) -> str:
    """What sets one of the objects apart from `library`'s own, or "" if nothing does."""
    methods: dict[type, set[str]] = {}
    for thing in things:
        kind: type = type(thing)
        if kind not in methods:
            if library_of(thing) != library:
                return f"a {kind.__name__} is not one of {library}'s own classes, and may work in its own way"
            members = _members(kind)
            _, methods[kind], replaced = _methods(kind, library, (*members, *map(id, members.values())))
            for name in replaced:
                return f"the method {name} of the class {kind.__name__} has been replaced"
        for name in methods[kind].intersection(getattr(thing, "__dict__", ())):
            return f"the method {name} of this {kind.__name__} has been replaced"
    return ""


def require_stock(things: Iterable[Any], library: str) -> None:
    """Raise `Opaque` unless each object is exactly of one of the library's classes, with no method replaced."""
    if cause := alteration(things, library):
        raise Opaque(cause)


def _members(kind: type) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for base in kind.__mro__[-2::-1]:
        members.update(vars(base).copy())
    return members


@lru_cache(256)
def _methods(kind: type, library: str, state: tuple[str | int, ...]) -> tuple[Any, set[str], list[str]]:
    """A class's members, the names of its methods, and of those that come from elsewhere.

    `state` has each member's name and address, so a class that is patched later is looked at again. The cache holds
    the members too, so that no other object can come to have one of those addresses.
    """
    members = _members(kind)
    names = {name for name, each in members.items() if _is_method(each)}
    origins = {name: _origin(members[name]) for name in sorted(names)}
    return members, names, [name for name, at in origins.items() if at != library and at not in _SHARED]


def _is_method(member: Any) -> bool:
    """scikit-learn's conditional methods are descriptors that keep the function as `fn`."""
    return (callable(member) and not isinstance(member, type)) or hasattr(member, "fn")


def _origin(member: Any) -> str:
    """The package that a method was written in. `functools.wraps` copies a module's name, but not its globals."""
    names = getattr(member, "__globals__", None)
    return str(names.get("__name__")).partition(".")[0] if isinstance(names, dict) else library_of(member)
