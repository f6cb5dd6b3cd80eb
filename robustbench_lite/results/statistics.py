"""Intervals and paired tests. SciPy loads on first use, as it is slow to import."""

from functools import cache


@cache
def wilson(successes: int, trials: int, confidence: float = 0.95) -> tuple[float, float]:
    from scipy.stats import binomtest

    low, high = binomtest(successes, trials).proportion_ci(confidence, "wilson")
    return float(low), float(high)


@cache
def paired_p_value(only_first: int, only_second: int) -> float:
    """McNemar's exact test, from the examples on which the two differ."""
    from scipy.stats import binomtest

    return float(binomtest(only_first, only_first + only_second).pvalue) if only_first + only_second else 1.0
