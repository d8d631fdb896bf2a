"""Results as plain JSON values, and the first place where two such records differ."""

import dataclasses
import json
import math

import numpy as np
import pandas as pd

DIGITS = 10
RELATIVE, ABSOLUTE = 1e-8, 1e-10
GROWING = ("warnings", "column order")  # lists that may gain entries, if the old ones keep their order


def plain(value):
    """A table becomes a list for each column, and what is missing becomes None."""
    if isinstance(value, pd.DataFrame):
        return {"index": plain(value.index), **{str(name): plain(value[name]) for name in value}}
    if dataclasses.is_dataclass(value):
        return {field.name: plain(getattr(value, field.name)) for field in dataclasses.fields(value)}
    if isinstance(value, dict):
        return {str(key): plain(entry) for key, entry in value.items()}
    if isinstance(value, np.ndarray | np.generic | pd.Series | pd.Index):
        return plain(value.tolist())
    if isinstance(value, list | tuple):
        return [plain(entry) for entry in value]
    if pd.isna(value):
        return None
    if isinstance(value, float):
        if math.isinf(value):
            return str(value)
        return int(value) if value.is_integer() else float(f"{value:.{DIGITS}g}")
    return value


def ordered(table):
    """A table's record, with the order of its columns."""
    return {"column order": list(table), **plain(table)}


def differences(stored, found, path="", relative=RELATIVE):
    """A sentence for each stored value that is gone or has changed. New keys are no difference."""
    if isinstance(stored, dict) and isinstance(found, dict):
        for key, entry in stored.items():
            where = f"{path}/{key}"
            if key not in found:
                yield f"{where} is gone"
            elif key in GROWING:
                if not in_order(entry, found[key]):
                    yield f"{where} held {entry}, and is now {found[key]}"
            else:
                yield from differences(entry, found[key], where, relative)
    elif isinstance(stored, list) and isinstance(found, list):
        if len(stored) != len(found):
            yield f"{path} had {len(stored)} entries, and now has {len(found)}"
            return
        for position, pair in enumerate(zip(stored, found, strict=True)):
            yield from differences(*pair, f"{path}[{position}]", relative)
    elif not _same(stored, found, relative):
        yield f"{path} was {stored!r}, and is now {found!r}"


def in_order(some, every):
    """Whether `every` holds all of `some`, in their order."""
    return [entry for entry in every if entry in some] == some


def _same(stored, found, relative):
    if {type(stored), type(found)} <= {int, float}:
        return math.isclose(stored, found, rel_tol=relative, abs_tol=ABSOLUTE)
    return type(stored) is type(found) and stored == found


def as_text(record, depth):
    """JSON with a line for each key down to `depth`, so that a change reads well in a diff."""
    if not (depth and isinstance(record, dict) and record):
        return json.dumps(record, separators=(",", ":"), ensure_ascii=False)
    lines = (f"{json.dumps(key)}:{as_text(entry, depth - 1)}" for key, entry in record.items())
    return "{\n" + ",\n".join(lines) + "\n}"
