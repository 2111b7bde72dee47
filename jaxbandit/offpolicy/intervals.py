"""Limits for the mean of bounded values, which hold for rare rewards and skewed weights too.

A limit is a quantile of the Bayesian bootstrap, after adding one value as extreme as can be: the bound of Gaffke
(2005). For equal weights on 0 and 1, that is Clopper and Pearson's exact interval. The quantile comes from the first
three cumulants, through a gamma law.
"""

import numpy as np

TAIL = 0.025


def upper_limit(values: np.ndarray, most: float, weights: np.ndarray | None = None, tail: float = TAIL) -> float:
    """Of the weighted mean. The added value is `most`, with the largest weight."""
    from scipy.special import gammainccinv, gammaincinv, ndtri

    shares = np.ones(len(values) + 1) if weights is None else np.append(weights, weights.max())
    values, shares = np.append(values, most), shares / shares.sum()
    mean, inverse_size = shares @ values, shares @ shares
    parts = shares * (values - mean)
    if (deviation := np.sqrt(parts @ parts / (1 + inverse_size))) == 0:
        return float(mean)
    skew = 2 * np.sum((parts / deviation) ** 3) / ((1 + inverse_size) * (1 + 2 * inverse_size))
    if abs(skew) < 1e-3:
        return float(min(most, mean - deviation * ndtri(tail)))
    shape = 4 / skew**2
    quantile = (gammainccinv if skew > 0 else gammaincinv)(shape, tail)
    return float(min(most, mean + deviation * (quantile - shape) * skew / 2))


def lower_limit(values: np.ndarray, least: float, weights: np.ndarray | None = None) -> float:
    return -upper_limit(-values, -least, weights)
