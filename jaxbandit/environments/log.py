"""Logged decisions, replayed. Li, Chu, Langford and Wang (2011), with their rejection sampling."""

import numbers
from dataclasses import KW_ONLY
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandit import random
from jaxbandit.environments.base import LoggedRound
from jaxbandit.environments.dataset import Sample, derived
from jaxbandit.environments.table import LARGEST_REWARD
from jaxbandit.environments.user_table import Names, UserTable
from jaxbandit.problem import Problem
from jaxbandit.settings import Arms, Data, InputError, checked

if TYPE_CHECKING:
    from jaxbandit.data.columns import Columns

COLUMNS = ("arm", "reward", "propensity")
LEAST_PROPENSITY = 1e-30
ROUNDING = 0.005  # of a uniform propensity that was written with two decimals


class LoggedRows(NamedTuple):
    contexts: np.ndarray  # [rows, dim] as encoded
    arms: np.ndarray  # [rows] from 0
    rewards: np.ndarray  # [rows]
    propensities: np.ndarray  # [rows]


class Log(UserTable):
    """Past decisions, a row each: the context, the arm played, its reward, and the chance with which it was chosen.

    Attributes:
        arm, reward, propensity: the names of those columns; with `data`, they may be the values themselves.
        uniform: state that every arm had the same chance, so that no propensities are needed.
        arms: the arm column's values in the order to give the arms, or their number if they are 0, 1, 2 and so on.
            By default those that occur: numbers by size, and words by alphabet.
        sample: go through the rows in an order of each trial's own ("shuffle") or "in-order"; or draw them with
            replacement ("bootstrap"), which flatters a policy that can remember rows.

    The other settings are those of `UserTable`.
    """

    kind = "log"
    replayed = True
    lists = (*UserTable.lists, "arms")

    _: KW_ONLY
    arm: Any = "arm"
    reward: Any = "reward"
    propensity: Any = "propensity"
    uniform: bool = False
    arms: Any = None
    sample: Sample = "shuffle"
    arm_names: Names = derived(())
    played: Data = derived()  # [rows]
    paid: Data = derived()  # [rows]
    chances: Data = derived()  # [rows]
    least_chance: Data = derived()
    noise: Data = derived()
    logged: Data = derived()  # [arms] whether any row has the arm

    def adopt_arrays(self) -> None:
        own = vars(self)
        for name in COLUMNS:
            is_array = np.ndim(np.asarray(own[name], object)) > 0
            own[name] = self.adopt(name, own[name]) if is_array else str(name if own[name] is None else own[name])
        if isinstance(self.arms, numbers.Number):
            own["arms"] = range(checked("arms", self.arms, Arms))

    @classmethod
    def holds_array(cls, name: str) -> bool:
        return name in COLUMNS or super().holds_array(name)

    def load(self) -> dict[str, Any]:
        from jaxbandit.data.features import respelt, some
        from jaxbandit.data.labels import read_label

        table = self.read([self.arm, self.reward, self.propensity])
        arm, reward, propensity = table.find(self.arm), table.find(self.reward), self._propensity_column(table)
        reserved = [arm, reward] if propensity is None else [arm, reward, propensity]
        if len(set(reserved)) < len(reserved):
            raise InputError(f"arm, reward and propensity must be different columns, not {reserved}")
        # Rows are refused and not left out, as which ones lack a value may well depend on the reward.
        exact = arm in map(table.find, self.categorical)
        table.require(arm, table.categories(arm, exact).codes >= 0, "the arm that was played")
        _, (played, names, merged), _ = read_label(table, arm, self.arms, exact)
        paid = table.numbers(reward)
        table.require(reward, np.abs(paid) <= LARGEST_REWARD, f"a reward, of size at most {LARGEST_REWARD:g}")
        chances, counts = self._chances(table, propensity, len(names)), np.bincount(played, minlength=len(names))

        listed = [f"{name[:25]} (arm {number}, {counts[number]:,} rows)" for number, name in enumerate(names)]
        spread = f"from {chances.min():.3g} to {chances.max():.3g}"
        notes = [
            f"{arm}: the arm played: {some(listed, most=12)}{respelt(merged)}",
            f"{reward}: the reward, with mean {paid.mean():.4g}",
            f"logging was uniform over {len(names)} arms"
            if self.uniform
            else f"{propensity}: the propensity, {spread}",
            f"replay: a policy matches about {chances.min() * len(table):,.0f} of the {len(table):,} rows",
        ]
        fields = {"played": played, "paid": paid, "chances": chances, "least_chance": chances.min()}
        fields["noise"] = np.ptp(paid) / 2  # a reward is subgaussian with half its range
        return self.encoded(table, reserved, notes) | fields | {"arm_names": names, "logged": counts > 0}

    def _propensity_column(self, table: "Columns") -> str | None:
        try:
            return table.find(self.propensity)
        except InputError as error:
            if self.uniform and self.propensity == "propensity":
                return None
            raise InputError(
                f"{error} A log needs each row's chance of its arm: name that column with `propensity`, "
                "or set `uniform` to true if every arm had the same chance"
            ) from None

    def _chances(self, table: "Columns", name: str | None, arms: int) -> np.ndarray:
        if name is not None:
            given = table.numbers(name)
            if not self.uniform:
                table.require(name, (given >= LEAST_PROPENSITY) & (given <= 1), "a propensity above 0 and at most 1")
                return given
            agrees = np.isnan(given) | ((given > 0) & np.isclose(given, 1 / arms, atol=ROUNDING))
            table.require(name, agrees, f"{1 / arms:.3g}, as `uniform` is set and there are {arms} arms")
        return np.full(len(table), 1 / arms)

    def rows(self) -> LoggedRows:
        """The rows in use, as a policy sees them."""
        every = LoggedRows(self.matrix, self.played, self.paid, self.chances)
        return every if self.subset is None else LoggedRows(*(column[self.subset] for column in every))

    def problem(self, instance: Any = None) -> Problem:
        return Problem("per-arm", len(self.arm_names), self.matrix.shape[1], noise=self.noise, intercept=True)

    def draw(self, instance: Array | None, key: Array, t: Array) -> LoggedRound:
        row_key, coin_key = jax.random.split(key)
        row = self.row(instance, row_key, t)
        context, arm, reward, chance = (
            jnp.asarray(column)[row] for column in (self.matrix, self.played, self.paid, self.chances)
        )
        # Every arm in every context is then logged and kept with the same chance, which is the least.
        kept = random.uniform(coin_key) * chance <= self.least_chance
        return LoggedRound(context, arm, reward, kept, jnp.asarray(self.logged))
