import pytest
from scipy.stats import binomtest

from withstand.errors import InputError
from withstand.statistics.planning import least_whole, rows_for_width, width_for_rows


def widest(rows, confidence):
    intervals = (binomtest(count, rows).proportion_ci(confidence) for count in range(rows + 1))
    return max(interval.high - interval.low for interval in intervals)


@pytest.mark.parametrize(("width", "confidence"), [(0.3, 0.95), (0.25, 0.9), (0.4, 0.99)])
def test_rows_for_width_suffice_whatever_the_accuracy(width, confidence):
    rows = rows_for_width(width, confidence)
    assert widest(rows, confidence) <= width < widest(rows - 1, confidence)


def test_a_high_accuracy_needs_fewer_rows_and_tested_rows_more():
    assert rows_for_width(0.02, accuracy=0.95) < rows_for_width(0.02) < rows_for_width(0.02, alpha=0.001)
    assert width_for_rows(100, accuracy=1) == pytest.approx(1 - 0.025**0.01)


def test_an_unreachable_width_is_refused():
    with pytest.raises(InputError, match="alpha"):
        rows_for_width(0.001, alpha=0.01)


@pytest.mark.parametrize("answer", [1, 2, 3, 17, 2**40, 10**300 + 1])
def test_least_whole(answer):
    assert least_whole(lambda number: number >= answer, 1, 2**2000) == answer
