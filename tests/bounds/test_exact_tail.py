import itertools
import math
from fractions import Fraction

import numpy as np
import pytest
from scipy.stats import beta

from withstand.bounds.exact_tail import message_cost, tail_limit


@pytest.mark.parametrize(("errors", "trials"), [(0, 1), (0, 500), (1, 24_996), (30, 100), (40_000, 200_000)])
@pytest.mark.parametrize("level", [0.05, 1e-8, 1e-60])
def test_the_limit_is_clopper_and_pearsons(errors, trials, level):
    exact = beta.isf(level, errors + 1, trials - errors)
    assert 0 <= tail_limit(errors, trials, math.log(level)) - exact < 1e-8


def test_the_limit_at_a_level_below_any_float():
    risk = Fraction(tail_limit(3, 3000, -2000.0))
    tail = sum(math.comb(3000, count) * risk**count * (1 - risk) ** (3000 - count) for count in range(4))
    assert -2000.001 < math.log(tail.numerator) - math.log(tail.denominator) <= -2000
    assert tail_limit(5, 5, -1.0) == tail_limit(0, 0, -1.0) == 1


def test_the_shares_of_all_messages_sum_to_at_most_one():
    """Every sequence of sets out of four rows, up to a total size of five. A lone set counts for two kinds."""
    sets = [rows for size in range(1, 5) for rows in itertools.combinations(range(4), size)]

    def messages(room):
        for rows in sets:
            if len(rows) <= room:
                yield [len(rows)]
                yield from ([len(rows), *rest] for rest in messages(room - len(rows)))

    shares = [(2 if len(sizes) == 1 else 1) * math.exp(-message_cost(4, sizes)) for sizes in messages(5)]
    assert 0.6 < np.sum(shares) <= 5 / 6
