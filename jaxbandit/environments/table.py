"""A user's table as a bandit."""

from dataclasses import KW_ONLY
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxbandit.environments.answered import LARGEST_FIT, Answered, answers
from jaxbandit.environments.dataset import Sample, derived
from jaxbandit.environments.user_table import Names, UserTable
from jaxbandit.settings import InputError

if TYPE_CHECKING:
    from jaxbandit.data.columns import Columns

MOST_CONFUSED = 200  # arms of a confusion table
LARGEST_REWARD = 1e15  # beyond it, sums of squares overflow float32


class Table(UserTable, Answered):
    """A file, DataFrame or array whose rows are the rounds, with a label or each arm's reward in every row.

    Attributes:
        label: the column whose values become the arms; with `data`, it may be the values themselves.
        sample: go through the rows once, in an order of each trial's own ("shuffle") or "in-order"; or draw them
            with replacement ("bootstrap").
        rewards: in place of a label, a column for each arm; with `data`, it may be an array [rows, arms].
        arms: the label's values, in the order to give the arms. By default numbers go by size, and words by alphabet.
        cost: [right arm][played arm], in that order of the arms. By default a wrong arm costs 1.

    The other settings are those of `UserTable`.
    """

    kind = "table"
    intercept = True
    lists = (*UserTable.lists, "rewards", "arms")

    label: Any = None
    sample: Sample = "shuffle"
    _: KW_ONLY
    rewards: Any = None
    arms: Any = None
    cost: Any = None
    columns: Names = derived(())  # the arms' names

    def adopt_arrays(self) -> None:
        own = vars(self)
        if (self.label is None) == (self.rewards is None):
            raise InputError("table needs either a `label` column, or `rewards` with a column for each arm")
        if self.rewards is not None and (self.cost is not None or self.arms is not None):
            raise InputError("`cost` and `arms` go with a `label`, not with `rewards`")
        if self.label is not None and np.ndim(self.label) and self.path is not None:
            raise InputError("label must name one column; for a column with each arm's reward, use `rewards`")
        if self.label is not None:
            own["label"] = self.adopt("(label)", self.label) if np.ndim(self.label) else str(self.label)
        if np.ndim(np.asarray(self.rewards, object)) == 2:
            columns = np.asarray(self.rewards).T
            names = getattr(self.rewards, "columns", [f"arm {arm}" for arm in range(len(columns))])
            own["rewards"] = [self.adopt(str(name), column) for name, column in zip(names, columns, strict=True)]
        if self.cost is not None:
            own["cost"] = _checked_cost(self.cost)

    @classmethod
    def holds_array(cls, name: str) -> bool:
        return name in ("label", "cost") or super().holds_array(name)

    def load(self) -> dict[str, Any]:
        table = self.read(self.rewards or [self.label])
        fields, payoffs, outcomes = self._from_label(table) if self.rewards is None else self._from_rewards(table)
        fields |= answers(fields["matrix"], payoffs, outcomes)
        if fields["parameters"] is None:
            fields["remarks"] += (f"oracles: none, as there are over {LARGEST_FIT:,} of both rows and features",)
        return fields

    def _from_label(self, table: "Columns") -> tuple[dict[str, Any], np.ndarray, np.ndarray]:
        from jaxbandit.data.labels import read_label

        name = table.find(self.label)
        table, label, note = read_label(table, name, self.arms, exact=name in map(table.find, self.categorical))
        cost = 1 - np.eye(len(label.names)) if self.cost is None else np.array(self.cost)
        if len(cost) != len(label.names):
            raise InputError(f"cost is for {len(cost)} arms, but there are {len(label.names)}. {note}")
        if self.cost is not None and self.arms is None and table.as_numbers(name)[1].any():
            raise InputError(f"say which arm each row of `cost` is for, with `arms = {list(label.names)}` in its order")
        return self.encoded(table, [name], [note], label) | {"columns": label.names}, 0 - cost, label.codes

    def _from_rewards(self, table: "Columns") -> tuple[dict[str, Any], np.ndarray, np.ndarray]:
        names = tuple(map(table.find, self.rewards))
        if len(set(names)) < max(2, len(names)):
            raise InputError(f"rewards must name two or more different columns, not {list(self.rewards)}")
        payoffs = np.column_stack([table.numbers(name) for name in names])
        for name, column in zip(names, payoffs.T, strict=True):
            table.require(
                name, np.abs(column) <= LARGEST_REWARD, f"this arm's reward, of size at most {LARGEST_REWARD:g}"
            )
        notes = [f"{name}: the reward of arm {arm}" for arm, name in enumerate(names)]
        return self.encoded(table, names, notes) | {"columns": names}, payoffs, np.arange(len(table), dtype=np.int32)

    @property
    def labels(self) -> Names | None:
        """None if a row may have two best arms, or there are too many for each trial to count every pair."""
        if self.rewards is not None or len(self.columns) > MOST_CONFUSED:
            return None
        tied = any(row.count(min(row)) > 1 for row in self.cost or ())
        return None if tied else self.columns

    @property
    def graded(self) -> bool:
        """Whether some wrong arms are worse than others, so that regret does not count mistakes."""
        return self.rewards is not None or (
            self.cost is not None and (self.cost != 1 - np.eye(len(self.cost))).any().item()
        )


def _checked_cost(cost: Any) -> tuple[tuple[float, ...], ...]:
    try:
        matrix = np.asarray(cost, float)
    except (TypeError, ValueError):
        matrix = np.empty(0)
    if matrix.ndim != 2 or len(matrix) != matrix.shape[1] or not np.all(np.abs(matrix) <= LARGEST_REWARD):
        raise InputError("cost must be a square matrix of finite numbers, with a row for each right arm")
    wrong = ~np.eye(len(matrix), dtype=bool)
    if (faults := np.argwhere(wrong & (matrix < matrix.diagonal()[:, None]))).size:
        right, played = faults[0]
        raise InputError(
            f"cost[{right}][{played}] is less than cost[{right}][{right}], but the right arm must cost least"
        )
    return tuple(map(tuple, matrix.tolist()))
