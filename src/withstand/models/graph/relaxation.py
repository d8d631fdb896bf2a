"""Linear lower bounds on a ReLU network's scores, by backward relaxation (CROWN: Zhang et al., 2018).

A rectifier whose input may have either sign lies between two lines. Weights on the scores are carried back through
the blocks, and at each rectifier through the line that keeps the sum low, until they are weights on the features.

The bounds are on what the source computes in its floats. Each block's outputs are taken to be the exact ones plus any
error up to `errors`, which also holds the rounding of the doubles here: every sum below is at most as long as the
network is wide, and its terms are no larger than the sizes that those errors are multiples of.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from withstand.arrays import Floats, Ints
from withstand.models.cores.blocks import Block, Layers, Matrix
from withstand.models.graph.domains import Domain, Image, dots
from withstand.models.graph.operation import Span
from withstand.progress import check_in
from withstand.rounding import DOUBLE_EPSILON, block_error

_VALUES_AT_ONCE = 2**16  # in one array, so that the next step finds it in the cache


class Lines(NamedTuple):
    """under·z ≤ rectifier(z) ≤ over·z + lift, for each unit's input z, and known·z ≥ 0."""

    under: Floats
    over: Floats
    lift: Floats
    known: Floats | None = None


class Bound(NamedTuple):
    """`weights` @ features + `constant` is at most the weighted outputs."""

    weights: Floats
    constant: Floats
    pulls: dict[int, Floats]  # the weights that each block's rectifiers had on the way


class Relaxation:
    """The spans of a network's hidden units on each row's domain, and the lines that follow from them.

    Spans come from interval arithmetic. If it `is_tight`, those that hold both signs get a backward pass too.
    """

    @np.errstate(all="ignore")
    def __init__(self, core: Layers, domain: Domain, is_tight: bool = True) -> None:
        self.core, self.domain = core, domain
        self.spans: list[Span] = []  # of each block's outputs, before its rectifier
        self.errors: list[Floats] = []
        self.lines: list[Lines] = []
        self.asked = np.zeros(
            len(domain.middle), dtype=np.int64
        )  # how often the spans rest on `domain.least`
        widths = [core.width, *(len(block.bias) for block in core.blocks)]
        self.at_once = max(64, _VALUES_AT_ONCE // max(widths))
        self._own_rounding = 4 * DOUBLE_EPSILON * (sum(widths) + 16)
        sources = [domain]
        for at, block in enumerate(core.blocks):
            span = self._by_intervals(block, sources)
            self.spans.append(span)
            if at == len(core.blocks) - 1:
                break
            if not at and isinstance(domain, Image) and domain.lengths is not None:
                self._tighten_first(domain)
            elif is_tight if at else isinstance(domain, Image):
                self._tighten(at)
            self.lines.append(self._lines(block, span))
            sources.append(Domain(Span(*map(block.rectified, span))))
        # Elsewhere the source may overflow, and a NaN that comes of it may end in any label.
        self.is_known = np.all([np.isfinite(each).all(axis=1) for each in self.errors], axis=0)

    @np.errstate(all="ignore")
    def bound(self, on_scores: Floats, owners: Ints, lines: Callable[[int], Lines] | None = None) -> Bound:
        """On the weighted scores. `lines` may give each question its own for a block."""
        last = len(self.core.blocks) - 1
        pulls: dict[int, Floats] = {}
        constant = self._through(last, on_scores, owners, pulls) + on_scores @ self.core.base
        return self._back(last, pulls, constant, owners, lines)

    @np.errstate(all="ignore")
    def least(self, bound: Bound, owners: Ints) -> Floats:
        """The least that a bound is on its domain, or −∞ if nothing is known."""
        values = bound.constant + self.domain.least(bound.weights, owners)
        return np.where(self.is_known[owners] & np.isfinite(values), values, -np.inf)

    def least_scores(self, on_scores: Floats, owners: Ints) -> Floats:
        """The same for any number of questions, a few at a time."""
        values = np.empty(len(owners))
        for part in self.parts(len(owners)):
            values[part] = self.least(self.bound(on_scores[part], owners[part]), owners[part])
        return values

    def parts(self, count: int) -> list[slice]:
        return [slice(first, first + self.at_once) for first in range(0, count, self.at_once)]

    def lines_of(self, at: int, owners: Ints) -> Lines:
        under, over, lift, _ = self.lines[at]
        return Lines(under[owners], over[owners], lift[owners])

    def _by_intervals(self, block: Block, sources: list[Domain]) -> Span:
        middle, radius, size, largest = block.bias, 0.0, block.bias_size, np.ones(len(self.asked))
        for at, weights, sizes in block.terms:
            source = sources[at]
            own = np.abs(source.middle) + source.radius
            middle = middle + source.middle @ weights.T
            radius = radius + source.radius @ block.absolute[at].T
            size, largest = size + own @ sizes.T, np.maximum(largest, own.max(axis=1))
        error = block_error(block.roundings, size, block.gain * largest[:, None], self.core.epsilon)
        self.errors.append(np.ascontiguousarray(error + self._own_rounding * (size + error)))
        return Span(middle - radius - self.errors[-1], middle + radius + self.errors[-1])

    def _tighten_first(self, domain: Image) -> None:
        block, (lower, upper) = self.core.blocks[0], self.spans[0]
        own = domain.spans(block.terms[0].weights).widened(self.errors[0])
        np.fmax(lower, own.lower + block.bias, out=lower)
        np.fmin(upper, own.upper + block.bias, out=upper)
        self.asked += 2 * len(block.bias)

    def _tighten(self, at: int) -> None:
        """The end nearer to zero goes first, since the other hardly matters for a unit that then has one sign."""
        lower, upper = self.spans[at]
        owners, units = np.nonzero((lower < 0) & (upper > 0))
        signs = np.where((lower + upper)[owners, units] > 0, 1.0, -1.0)
        for _ in range(2):
            least = np.empty(len(owners))
            for part in self.parts(len(owners)):
                least[part] = self._least_units(at, owners[part], units[part], signs[part])
            self.asked += np.bincount(owners, minlength=len(self.asked))
            for end, sign in ((lower, 1), (upper, -1)):
                places = owners[signs == sign], units[signs == sign]
                end[places] = sign * np.maximum(sign * end[places], least[signs == sign])
            owners, units, signs = owners[least < 0], units[least < 0], -signs[least < 0]

    def _least_units(self, at: int, owners: Ints, units: Ints, signs: Floats) -> Floats:
        block, pulls = self.core.blocks[at], {}
        constant = signs * block.bias[units] - self.errors[at][owners, units]
        for source, matrix, _ in block.terms:
            weights = matrix[units]
            if sparse.issparse(weights):
                weights.data *= np.repeat(signs, np.diff(weights.indptr))
                if source and len(block.terms) == 1:
                    return self._least_sparse(source - 1, weights, constant, owners)
            pulls[source] = weights.toarray() if sparse.issparse(weights) else weights * signs[:, None]
        return self._least_from(at, pulls, constant, owners)

    def _least_sparse(self, at: int, pull: Matrix, constant: Floats, owners: Ints) -> Floats:
        """A convolution's unit reads few others, so the first step back is taken on those alone."""
        block, (under, over, lift, _) = self.core.blocks[at], self.lines[at]
        questions = np.repeat(np.arange(len(owners)), np.diff(pull.indptr))
        places, falling = owners[questions] * len(block.bias) + pull.indices, np.minimum(pull.data, 0)
        pull.data = falling * over.take(places) + (pull.data - falling) * under.take(places)
        terms = falling * lift.take(places) - np.abs(pull.data) * self.errors[at].take(places)
        constant = constant + np.bincount(questions, terms, len(owners)) + pull @ block.bias
        passed = {source: pull @ matrix for source, matrix, _ in block.terms}
        pulls = {source: each.toarray() if sparse.issparse(each) else each for source, each in passed.items()}
        return self._least_from(at, pulls, constant, owners)

    def _least_from(self, top: int, pulls: dict[int, Floats], constant: Floats, owners: Ints) -> Floats:
        bound = self._back(top, pulls, constant, owners)
        values = bound.constant + self.domain.least(bound.weights, owners)
        return np.where(np.isfinite(values), values, -np.inf)

    def _lines(self, block: Block, span: Span) -> Lines:
        """The chord above, and below whichever of the rectifier's two slopes leaves less area."""
        lower, upper, leak = *span, block.leak
        under = np.where(upper > -lower, 1.0, leak)
        is_open = (lower < 0) & (upper > 0)
        over = np.where(is_open, (upper - leak * lower) / (upper - lower), under)
        lift = np.maximum((leak - over) * lower, (1 - over) * upper) * (1 + self._own_rounding)
        return Lines(*map(np.ascontiguousarray, (under, over, np.where(is_open, lift, 0.0))))

    def _through(self, at: int, weights: Floats, owners: Ints, pulls: dict[int, Floats]) -> Floats:
        """Carry weights on a block's outputs to its sources. What is left over is a constant."""
        block = self.core.blocks[at]
        for source, matrix, _ in block.terms:
            passed = weights @ matrix
            pulls[source] = pulls[source] + passed if source in pulls else np.ascontiguousarray(passed)
        return np.asarray(weights @ block.bias - dots(np.abs(weights), self.errors[at][owners]))

    def _back(
        self,
        top: int,
        pulls: dict[int, Floats],
        constant: Floats,
        owners: Ints,
        lines: Callable[[int], Lines] | None = None,
    ) -> Bound:
        check_in()
        for at in reversed(range(top)):
            if (pull := pulls.get(at + 1)) is None:
                continue
            under, over, lift, known = lines(at) if lines else self.lines_of(at, owners)
            falling = np.minimum(pull, 0)
            weights = falling * over + (pull - falling) * under
            if known is not None:
                weights -= known
            constant = constant + dots(falling, lift) + self._through(at, weights, owners, pulls)
        return Bound(pulls.pop(0), constant, {source - 1: pull for source, pull in pulls.items()})
