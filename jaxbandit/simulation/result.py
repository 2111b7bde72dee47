"""What a simulation returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxbandit.settings import InputError


class Replay(NamedTuple):
    """What a policy met on a log. Both are cumulative, [trials, checkpoints]."""

    matched: np.ndarray  # rows on which it played the logged arm, and that rejection sampling kept
    reward: np.ndarray  # of those rows; NaN once it has wanted an arm that was never logged

    def pooled(self) -> np.ndarray:
        """[checkpoints] The mean reward of all trials' matched rows."""
        return _ratio(self.reward.sum(0), self.matched.sum(0))


class RowGroups(NamedTuple):
    """How the final regret on a table is spread over random groups of its rows. Other rows would have given another."""

    excess: np.ndarray  # [trials, groups] the regret on each group's rows, less its share of the whole
    fitted: np.ndarray  # [trials] whether the decision on one row depends on other rows
    in_order: np.ndarray  # [trials] whether every trial meets the rows in one order


@dataclass(frozen=True)
class Result:
    """The trials of one policy on one environment.

    Attributes:
        rounds: [checkpoints]; the last is the horizon.
        regret: [trials, checkpoints], cumulative. NaN on a log, which has `value` and `matched` instead.
        unconverged: [trials] solves that missed their tolerance, and decisions on scores that were not numbers.
        estimate_is_zero: [trials] whether all the policy's estimates were zero at the horizon.
        confusion: [trials, arms, arms] rounds by right arm and played arm; only for labelled data.
        diagnostics: [trials, checkpoints, ...] for each one asked for.
        replay: only for a log.
        weights: [trials, dim] each feature's largest coefficient in size at the horizon; only for named features.
        row_groups: only for a table.
        uniform_regret: [trials] what uniform play would have lost in the same rounds; NaN unless the policy learns.
        compile_seconds, simulate_seconds: as timed by `simulate`.
    """

    rounds: np.ndarray
    regret: np.ndarray
    unconverged: np.ndarray
    estimate_is_zero: np.ndarray
    confusion: np.ndarray | None = None
    diagnostics: dict[str, np.ndarray] = field(default_factory=dict)
    replay: Replay | None = None
    weights: np.ndarray | None = None
    row_groups: RowGroups | None = None
    uniform_regret: np.ndarray | None = None
    compile_seconds: float = 0.0
    simulate_seconds: float = 0.0

    def take(self, trials: slice | np.ndarray) -> "Result":
        """Some of the trials."""
        return Result(self.rounds, *jax.tree.map(lambda array: array[trials], self._by_trial()))

    @staticmethod
    def join(parts: Sequence[tuple[np.ndarray, "Result"]]) -> "Result":
        """Put together (trial indices, result) pairs, in the order of the indices and without repeats."""
        arrays = jax.tree.map(lambda *arrays: np.concatenate(arrays), *(part._by_trial() for _, part in parts))
        order = np.unique(np.concatenate([trials for trials, _ in parts]), return_index=True)[1]
        return Result(parts[0][1].rounds, *arrays).take(order)

    def _by_trial(self) -> tuple[Any, ...]:
        return (
            self.regret,
            self.unconverged,
            self.estimate_is_zero,
            self.confusion,
            self.diagnostics,
            self.replay,
            self.weights,
            self.row_groups,
            self.uniform_regret,
        )

    @property
    def steps(self) -> int:
        return len(self.regret) * int(self.rounds[-1])

    @property
    def steps_per_second(self) -> float:
        """NaN unless the result comes from `simulate`."""
        return self.steps / self.simulate_seconds if self.simulate_seconds else np.nan

    @property
    def regret_mean(self) -> float:
        """The mean final regret."""
        return float(self.regret[:, -1].mean())

    @property
    def regret_se(self) -> float:
        """Its standard error over the trials; NaN for a single one."""
        return float(standard_error(self.regret[:, -1]))

    @property
    def like_uniform(self) -> bool:
        """Whether a policy that learns lost 95% of what uniform play would have, or 85% and no less beyond chance."""
        if self.uniform_regret is None or not (uniform := self.uniform_regret.mean()) > 0:
            return False
        chance = np.fmin(2 * standard_error(self.regret[:, -1] - self.uniform_regret), 0.1 * uniform)
        return bool(self.regret_mean + chance >= 0.95 * uniform)

    @property
    def matched(self) -> np.ndarray:
        """[trials, checkpoints] The rows of a log that have counted so far."""
        return self._replay().matched

    @property
    def value(self) -> np.ndarray:
        """[trials, checkpoints] The mean reward of those rows; NaN while there are none."""
        return _ratio(self._replay().reward, self.matched)

    @property
    def value_mean(self) -> float:
        """The mean reward of all trials' matched rows. Trials share their rows, so their spread is not its error."""
        return float(self._replay().pooled()[-1])

    @property
    def loss(self) -> np.ndarray:
        """[trials] What tuning minimises: the final regret, or on a log the negative of the final value."""
        return -self.value[:, -1] if self.replay else self.regret[:, -1]

    @property
    def loss_mean(self) -> float:
        """For ranking results: the mean final regret, or the negative of `value_mean`. Undefined is infinite."""
        loss = -self.value_mean if self.replay else self.regret_mean
        return np.inf if np.isnan(loss) else loss

    def _replay(self) -> Replay:
        if self.replay is None:
            raise InputError("only a log has a value and matched rows; see `regret`")
        return self.replay

    def __repr__(self) -> str:
        outcome = f"regret {self.regret_mean:.4g} +- {self.regret_se:.2g} after {self.rounds[-1]} rounds"
        if self.replay:
            outcome = (
                f"value {self.value_mean:.4g} on {self.matched[:, -1].mean():.6g} matched of {self.rounds[-1]} rows"
            )
        blind = ", every estimate still zero" if self.estimate_is_zero.all() else ""
        blind += ", no better than uniform play" * self.like_uniform
        return f"Result({outcome}, {len(self.regret)} trials, {self.unconverged.sum()} unconverged{blind})"

    def _repr_html_(self) -> str:
        """A notebook shows the summary above a few checkpoints."""
        import pandas as pd

        shown = np.unique(np.linspace(0, len(self.rounds) - 1, 6).round().astype(int))
        columns = {"regret": self.regret.mean(0), "standard error": standard_error(self.regret)}
        if self.replay:
            columns = {"value": self.replay.pooled(), "matched rows": self.matched.mean(0)}
        table = pd.DataFrame({"row" if self.replay else "round": self.rounds, **columns}).iloc[shown]
        summary = repr(self).removeprefix("Result(").removesuffix(")").replace("+-", "&plusmn;")
        return f"<p>Mean {summary}</p>{table.to_html(index=False, na_rep='', float_format='{:.5g}'.format)}"


def _ratio(total: np.ndarray, count: np.ndarray) -> np.ndarray:
    """NaN where the count is 0."""
    return total / np.where(count > 0, count, np.nan)


def standard_error(values: np.ndarray) -> np.ndarray:
    """Of the mean over the first axis."""
    return values.std(0, ddof=1) / np.sqrt(len(values)) if len(values) > 1 else np.full(values.shape[1:], np.nan)
