import itertools

import numpy as np
import pytest
from scipy.stats import binom

from withstand.statistics.binomial import lower_limit
from withstand.statistics.strata import strata_lower_limit, strata_upper_limit


@pytest.mark.parametrize("sizes", [(1, 30), (12, 12), (3, 4, 6)])
def test_no_true_means_are_overstated_too_often(sizes):
    """Every outcome is enumerated, for a grid of true means."""
    sizes = np.array(sizes)
    counts = np.array(list(itertools.product(*map(range, sizes + 1))))
    limits = np.array([strata_lower_limit(each / sizes, sizes, 0.05) for each in counts])
    halved = (limits + np.mean(counts / sizes, axis=1)) / 2
    truths = np.array(list(itertools.product(np.linspace(0, 1, 11), repeat=len(sizes))))
    chances = binom.pmf(counts, sizes, truths[:, None]).prod(axis=2)
    misses = [
        np.sum(chances * (each > truths.mean(axis=1)[:, None]), axis=1).max() for each in (limits, halved)
    ]
    assert misses[0] <= 0.05 < misses[1]


def test_one_stratum_without_a_failure_has_the_exact_limit():
    assert strata_lower_limit(np.ones(1), np.array([20]), 0.025) == pytest.approx(0.025 ** (1 / 20))
    assert strata_upper_limit(np.ones(2), np.array([1, 10**9]), 0.025) == 1


def test_many_classes_cost_little():
    sizes, means = np.full(10, 100), np.full(10, 0.9)
    assert (
        lower_limit(90, 100, 0.025)
        < 0.87
        < strata_lower_limit(means, sizes, 0.025)
        < lower_limit(900, 1000, 0.025)
    )
