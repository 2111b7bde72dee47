"""Intervals for means over trials. On a table they also allow for which rows it happens to hold."""

from typing import Any, NamedTuple

import jax
import numpy as np

from jaxbandit.simulation.result import RowGroups, standard_error

CONFIDENCE = 0.95


class Sample(NamedTuple):
    """A measurement in each trial."""

    values: np.ndarray  # [trials, ...]
    rows: RowGroups | None = None
    share: Any = 1.0  # [...] how much of the rows' effect on the final regret shows in each value
    final: Any = None  # [trials] that regret

    def mean(self) -> np.ndarray:
        return self.values.mean(0)

    def minus(self, other: "Sample", times: float = 1.0) -> "Sample":
        """On the trials that both have. Trial i faced the same draws in each."""
        common = min(len(self.values), len(other.values))
        values = self.values[:common] - times * other.values[:common]
        if not (self.rows and other.rows):
            return Sample(values)
        first, second = jax.tree.map(lambda each: each[:common], (self.rows, other.rows))
        rows = RowGroups(first.excess - times * second.excess, first.fitted | second.fitted, first.in_order)
        return Sample(values, rows, self.share, self.final[:common] - times * other.final[:common])

    def error(self) -> np.ndarray:
        """The standard error of the mean."""
        return np.sqrt(standard_error(self.values) ** 2 + self._row_variance()[0])

    def half_width(self, comparisons: int = 1) -> np.ndarray:
        """Of Student's interval for the mean. Bonferroni's rule lets `comparisons` hold at once."""
        from scipy.special import stdtrit

        of_trials, (of_rows, groups) = standard_error(self.values) ** 2, self._row_variance()
        part = np.divide(of_rows, of_trials + of_rows, out=np.zeros_like(of_trials), where=of_rows > 0)
        freedom = 1 / ((1 - part) ** 2 / max(1, len(self.values) - 1) + part**2 / (groups - 1))  # Satterthwaite's
        return stdtrit(freedom, 1 - (1 - CONFIDENCE) / (2 * comparisons)) * np.sqrt(of_trials + of_rows)

    def _row_variance(self) -> tuple[Any, int]:
        """That of the mean over other tables of the same kind, and the number of groups that show it."""
        if self.rows is None:
            return 0.0, 2
        excess = self.rows.excess.astype(float)
        groups = max(2, int(excess.any(0).sum()))
        scale = groups / (groups - 1)
        variance = scale * np.sum(excess.mean(0) ** 2 - standard_error(excess) ** 2)  # less what the trials explain
        if self.rows.fitted.any():
            # A pair of rows, of which one is learnt from and one decided, shows only by half in each one's group.
            # Even that is too little on a table that happens to show no pattern. There, by the law of total variance,
            # it is a trial's whole variance less that between trials.
            whole = scale * np.square(excess).sum(1).mean()
            variance = np.fmax(2 * variance, whole - len(excess) * standard_error(self.final) ** 2)
        return np.fmax(0, variance) * self.share**2, groups


def ratio_of_means(first: Sample, second: Sample) -> tuple[float, float]:
    """On the trials that both have, with the half-width of its interval by the delta method."""
    common = min(len(first.values), len(second.values))
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = first.values[:common].mean() / (divisor := second.values[:common].mean())
        return float(ratio), float(first.minus(second, ratio).half_width() / divisor)
