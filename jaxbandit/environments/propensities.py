"""Whether a log's propensities can be true, and how far they let it be replayed.

Give an arm's rows the weight 1 / propensity, and the others 0. If the arm is possible everywhere, the mean weight is 1.
"""

from typing import NamedTuple

import numpy as np

ROUNDING = 0.02  # by which a mean weight may be off, as when 1/3 was written 0.33
FALSE_ALARMS = 1e-6  # the chance that true propensities are refused
STAKES = 1 / (1 + 2.0 ** np.arange(-3, 12, 2))
ENOUGH_MATCHES = 100
RARE_ROWS = 0.01  # the most of the rows that replay may keep more rarely than it should
TOLERATED_SHORTFALL = 0.05  # of an arm in an average context
UNREPLAYABLE = "this log cannot be replayed"


def too_heavy(weights: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """For each group of rows, whether its weights' mean over all rows is above 1 beyond doubt.

    A bet on each row's weight cannot gain on average unless that is so, however skewed the weights are.
    """
    others = len(weights) - np.bincount(groups)
    gains = [
        np.bincount(groups, np.log1p(stake * (weights / (1 + ROUNDING) - 1))) + others * np.log1p(-stake)
        for stake in STAKES
    ]
    return np.max(gains, axis=0) > np.log(len(STAKES) * len(others) / FALSE_ALARMS)


class Sampling(NamedTuple):
    """Replay keeps a row with the chance `least` / its propensity."""

    least: float
    note: str
    fault: str | None = None  # why no row is kept


def rejection_sampling(propensities: np.ndarray, arms: int, least: float | None) -> Sampling:
    """`arms` counts those that were logged. `least` is the user's choice, if any."""
    rows, lowest = len(propensities), propensities.min()
    if least is not None:
        return _keeping(propensities, arms, max(least, lowest))
    if lowest * rows < ENOUGH_MATCHES and lowest * arms < 0.1:
        for raised in np.quantile(propensities, [RARE_ROWS, RARE_ROWS / 10], method="higher"):
            if raised * arms >= 0.1 and _shortfall(propensities, arms, raised) <= TOLERATED_SHORTFALL:
                return _keeping(propensities, arms, raised)
        return _impossible(
            f"the least propensity is {lowest:.3g}, so a policy would match about {lowest * rows:.2g} of the {rows:,} "
            "rows. To keep more rows at the price of a bias, set `least_propensity`"
        )
    shortfall, inverse = _shortfall(propensities, arms, lowest), 1 / propensities
    if shortfall - 4 * inverse.std() / np.sqrt(rows) - 5 * inverse.max() / rows > ROUNDING * arms:
        return _impossible(
            f"by its propensities, the logger could play only {arms - shortfall:.3g} of the {arms} arms in an average "
            "context, so the matched rows would be those where a policy agrees with it"
        )
    return _keeping(propensities, arms, lowest)


def _shortfall(propensities: np.ndarray, arms: int, least: float) -> float:
    """How many arms of an average context go unseen. One with a propensity p < `least` counts as 1 - p / least."""
    return max(0.0, arms - float(np.mean(1 / np.maximum(propensities, least))))


def _keeping(propensities: np.ndarray, arms: int, least: float) -> Sampling:
    note = f"replay: a policy matches about {least * len(propensities):,.0f} of the {len(propensities):,} rows"
    if rare := np.count_nonzero(propensities < least):
        share = min(1, _shortfall(propensities, arms, least))
        note += (
            f". The {rare:,} with a propensity below {least:.3g} count too little, which may bias a value by about "
            f"{share:.1%} of the rewards' range"
        )
    return Sampling(float(least), note)


def _impossible(cause: str) -> Sampling:
    fault = f"{UNREPLAYABLE}: {cause}. `evaluate` can still estimate the value of a fixed policy"
    return Sampling(0.0, f"replay: {fault}", fault)
