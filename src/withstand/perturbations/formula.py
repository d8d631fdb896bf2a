"""The formula of a derived column: its value at points, and its range on boxes.

The text is parsed into a list of steps, and never run. A range holds every value that the steps give in doubles.
"""

import ast
import math
import re
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from withstand.arrays import Bools, Floats
from withstand.errors import InputError, suggestion

Interval = tuple[Floats, Floats]

_LONGEST = 2000  # characters
_SLACK = 2.0**-46  # 64 roundings: far more than a library's exp, log or power errs by
# A column in backticks, a number, or a word with the bracket that makes it a function.
_TOKEN = re.compile(r"`([^`]+)`|(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|([^\W\d]\w*)(\s*\()?")


def _outwards(lower: Floats, upper: Floats) -> Interval:
    return _defined(lower - (np.abs(lower) * _SLACK + 1e-300), upper + (np.abs(upper) * _SLACK + 1e-300))


def _defined(lower: Floats, upper: Floats) -> Interval:
    """An end such as 0·∞ bounds nothing."""
    return np.where(np.isnan(lower), -np.inf, lower), np.where(np.isnan(upper), np.inf, upper)


def _spanned(*values: Floats) -> Interval:
    stacked = np.array(np.broadcast_arrays(*values))
    return stacked.min(axis=0), stacked.max(axis=0)


def _unless_zero_in(divisor: Interval, lower: Floats, upper: Floats) -> Interval:
    has_zero = (divisor[0] <= 0) & (divisor[1] >= 0)
    return np.where(has_zero, -np.inf, lower), np.where(has_zero, np.inf, upper)


# Rounding never changes the order of two sums, products, quotients or roots. So those reach their extremes in
# doubles at the ends, and need no allowance.


def _sum(first: Interval, second: Interval) -> Interval:
    return first[0] + second[0], first[1] + second[1]


def _difference(first: Interval, second: Interval) -> Interval:
    return first[0] - second[1], first[1] - second[0]


def _product(first: Interval, second: Interval) -> Interval:
    return _spanned(*(one * other for one in first for other in second))


def _quotient(first: Interval, second: Interval) -> Interval:
    return _unless_zero_in(second, *_spanned(*(one / other for one in first for other in second)))


def _negative(values: Interval) -> Interval:
    return -values[1], -values[0]


def _absolute(values: Interval) -> Interval:
    return _spanned(*(np.abs(each) for each in (*values, np.clip(0.0, *values))))


def _power(base: Interval, exponents: Interval) -> Interval:
    exponent = float(exponents[0])
    if not exponent.is_integer():
        base = _not_negative(base)
    ends = _outwards(*_spanned(*(np.power(each, exponent) for each in (*base, np.clip(0.0, *base)))))
    return _unless_zero_in(base, *ends) if exponent < 0 else ends


def _not_negative(values: Interval) -> Interval:
    return np.maximum(values[0], 0.0), np.maximum(values[1], 0.0)


def _rounded(values: Floats, places: Any = 0) -> Floats:
    return np.round(values, int(places))


def _rising(function: Callable[..., Floats]) -> Callable[..., Interval]:
    """The range of a function that never falls as an argument grows."""
    return lambda *arguments: (
        function(*(each[0] for each in arguments)),
        function(*(each[1] for each in arguments)),
    )


def _logarithm(function: Callable[..., Floats]) -> Callable[..., Interval]:
    return lambda values: _outwards(*_rising(function)(_not_negative(values)))


class _Operation(NamedTuple):
    value: Callable[..., Floats]
    forwards: Callable[..., Interval]
    # From the ranges of the result and the arguments, to a range for each argument.
    backwards: Callable[..., Sequence[Interval]] = lambda result, *arguments: arguments
    counts: tuple[int, ...] = (1,)  # of its arguments


_OPERATORS = {
    ast.Add: _Operation(np.add, _sum, lambda z, x, y: (_difference(z, y), _difference(z, x))),
    ast.Sub: _Operation(np.subtract, _difference, lambda z, x, y: (_sum(z, y), _difference(x, z))),
    ast.Mult: _Operation(np.multiply, _product, lambda z, x, y: (_quotient(z, y), _quotient(z, x))),
    ast.Div: _Operation(np.divide, _quotient, lambda z, x, y: (_product(z, y), _quotient(x, z))),
    ast.Pow: _Operation(np.power, _power),
    ast.USub: _Operation(np.negative, _negative, lambda z, x: [_negative(z)]),
    ast.UAdd: _Operation(np.positive, lambda x: x, lambda z, x: [z]),
}
_FUNCTIONS = {
    "abs": _Operation(np.abs, _absolute, lambda z, x: [(-z[1], z[1])]),
    "sqrt": _Operation(
        np.sqrt,
        lambda x: _rising(np.sqrt)(_not_negative(x)),
        lambda z, x: [_rising(np.square)(_not_negative(z))],
    ),
    "exp": _Operation(np.exp, lambda x: _outwards(*_rising(np.exp)(x))),
    "log": _Operation(np.log, _logarithm(np.log)),
    "log10": _Operation(np.log10, _logarithm(np.log10)),
    "min": _Operation(np.minimum, _rising(np.minimum), counts=(2,)),
    "max": _Operation(np.maximum, _rising(np.maximum), counts=(2,)),
    "round": _Operation(_rounded, _rising(_rounded), counts=(1, 2)),
}
_OPERATIONS = {kind.__name__: each for kind, each in _OPERATORS.items()} | _FUNCTIONS


class _Step(NamedTuple):
    """An operation on earlier results, or else a number. The first results are the columns."""

    operation: str = ""
    arguments: tuple[int, ...] = ()
    number: float = 0.0


@dataclass(frozen=True)
class Formula:
    """Arithmetic on some columns. Each method takes their values in the order of `names`.

    >>> formula = Formula.parse("torque * `shaft speed` / 1000")
    >>> formula.names, float(formula.value([np.float64(40), np.float64(1500)]))
    (('torque', 'shaft speed'), 60.0)
    """

    text: str
    names: tuple[str, ...]
    steps: tuple[_Step, ...]
    result: int

    @classmethod
    def parse(cls, text: Any) -> Self:
        """Raises `InputError` with the end of a sentence about the formula."""
        if not isinstance(text, str):
            raise InputError(f'must be a text such as "torque * speed", not {text!r}')
        if len(text) > _LONGEST:
            raise InputError(f"has {len(text):,} characters, and the limit is {_LONGEST:,}")
        names = tuple(dict.fromkeys(filter(None, map(_column_in, _TOKEN.finditer(text)))))
        if not names:
            raise InputError(f"{text!r} names no column")
        # With a stand-in for each column, one that is called `yield` is no keyword.
        plain = _with_columns(text, lambda name: f" _{names.index(name)} ")
        builder = _Builder(len(names))
        try:
            result = builder.add(ast.parse(" ".join(plain.split()), mode="eval").body)
        except InputError as error:
            raise InputError(f"{text!r} {error}") from None
        except (SyntaxError, ValueError, OverflowError, RecursionError, MemoryError):
            raise InputError(
                f"{text!r} cannot be read: use + - * / ** and brackets, with `backticks` around a name that has "
                "spaces or signs"
            ) from None
        return cls(text, names, tuple(builder.steps), result)

    def renamed(self, rename: Callable[[str], Hashable]) -> str:
        """The text with other names for its columns."""
        if all(rename(name) == name for name in self.names):
            return self.text
        return _with_columns(self.text, lambda name: f"`{rename(name)}`")

    @np.errstate(all="ignore")
    def value(self, columns: Sequence[Floats]) -> Floats:
        results: list[Any] = list(columns)
        for operation, arguments, number in self.steps:
            given = [results[each] for each in arguments]
            results.append(_OPERATIONS[operation].value(*given) if operation else number)
        return np.asarray(results[self.result])

    def range(self, columns: Sequence[Interval]) -> Interval:
        """What holds the value wherever it is a number."""
        return self._ranges(columns)[self.result]

    @np.errstate(all="ignore")
    def narrowed(self, columns: Sequence[Interval], wanted: Interval) -> tuple[list[Interval], Bools]:
        """The ranges of the columns and, last, of the value, where that is in `wanted`; and where it cannot be."""
        ranges = self._ranges(columns)
        ranges[self.result] = _common(ranges[self.result], wanted)
        for place, (operation, arguments, _) in reversed(list(enumerate(self.steps, len(columns)))):
            if operation:
                given = [ranges[each] for each in arguments]
                allowed = _OPERATIONS[operation].backwards(_outwards(*ranges[place]), *given)
                for each, interval in zip(arguments, allowed, strict=True):
                    ranges[each] = _common(ranges[each], _outwards(*interval))
        is_empty = np.any(np.broadcast_arrays(*(lower > upper for lower, upper in ranges)), axis=0)
        return [*ranges[: len(columns)], ranges[self.result]], np.asarray(is_empty)

    @np.errstate(all="ignore")
    def _ranges(self, columns: Sequence[Interval]) -> list[Interval]:
        ranges = list(columns)
        for operation, arguments, number in self.steps:
            given = [ranges[each] for each in arguments]
            ends = _OPERATIONS[operation].forwards(*given) if operation else (np.array(number),) * 2
            ranges.append(_defined(*ends))
        return ranges


def _common(first: Interval, second: Interval) -> Interval:
    return np.maximum(first[0], second[0]), np.minimum(first[1], second[1])


def _column_in(token: re.Match[str]) -> str | None:
    quoted, word, bracket = token.groups()
    return quoted or (None if bracket or word == "pi" else word)


def _with_columns(text: str, spell: Callable[[str], str]) -> str:
    return _TOKEN.sub(lambda token: spell(name) if (name := _column_in(token)) else token[0], text)


class _Builder:
    """Turns a syntax tree into steps, and works out those that depend on no column."""

    def __init__(self, columns: int) -> None:
        self.columns = columns
        self.steps: list[_Step] = []

    def add(self, node: ast.expr) -> int:
        """The place of a node's result."""
        match node:
            case ast.Name(id="pi"):
                return self._number(math.pi)
            case ast.Name(id=name):
                return int(name.removeprefix("_"))
            case ast.Constant(value=int(number) | float(number)):
                return self._number(float(number))
            case ast.BinOp(op=ast.BitXor()):
                raise InputError("has a ^: write a power as **")
            case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
                return self._operation(type(operator).__name__, (self.add(left), self.add(right)))
            case ast.UnaryOp(operator, operand) if type(operator) in _OPERATORS:
                return self._operation(type(operator).__name__, (self.add(operand),))
            case ast.Call(ast.Name(id=name), arguments, []):
                if name not in _FUNCTIONS:
                    raise InputError(f"calls the unknown function {name!r}; {suggestion(name, _FUNCTIONS)}")
                if len(arguments) not in (counts := _FUNCTIONS[name].counts):
                    wanted = " or ".join(map(str, counts))
                    raise InputError(f"gives {name} {len(arguments)} arguments, and it takes {wanted}")
                return self._operation(name, tuple(map(self.add, arguments)))
        raise SyntaxError

    def _number(self, number: float) -> int:
        if not math.isfinite(number):
            raise InputError("has a part that is not a finite number")
        self.steps.append(_Step(number=number))
        return self.columns + len(self.steps) - 1

    def _operation(self, name: str, arguments: tuple[int, ...]) -> int:
        numbers = [self._number_at(each) for each in arguments]
        if name == "Pow" and numbers[1] is None:
            raise InputError("has a column in an exponent: use exp and log for that")
        if name == "round" and len(numbers) == 2 and numbers[1] not in range(-15, 16):
            raise InputError("must round to a whole number of places, from -15 to 15")
        if None not in numbers:
            with np.errstate(all="ignore"):
                return self._number(float(_OPERATIONS[name].value(*numbers)))
        self.steps.append(_Step(name, arguments))
        return self.columns + len(self.steps) - 1

    def _number_at(self, place: int) -> float | None:
        if place < self.columns or self.steps[place - self.columns].operation:
            return None
        return self.steps[place - self.columns].number
