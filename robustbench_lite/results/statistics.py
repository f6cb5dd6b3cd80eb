"""Intervals and paired tests. SciPy loads on first use, as it is slow to import."""

from functools import cache

import numpy as np
from numpy.typing import NDArray


@cache
def wilson(successes: int, trials: int, confidence: float = 0.95) -> tuple[float, float]:
    from scipy.stats import binomtest

    # Testing against the observed rate spares the search for a p-value that is not wanted.
    low, high = binomtest(successes, trials, successes / trials).proportion_ci(confidence, "wilson")
    return float(low), float(high)


def rate(hits: NDArray[np.bool_]) -> tuple[float, float, float]:
    """The share of `hits`, and the ends of its 95% interval."""
    count = int(np.count_nonzero(hits))
    return count / len(hits), *wilson(count, len(hits))


def paired_p_value(first: NDArray[np.bool_], second: NDArray[np.bool_]) -> float:
    """McNemar's exact test, from the examples on which the two differ."""
    from scipy.special import bdtr

    gains, losses = np.count_nonzero(first > second), np.count_nonzero(first < second)
    return min(1.0, 2 * float(bdtr(min(gains, losses), gains + losses, 0.5)))
