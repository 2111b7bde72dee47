"""Plays some trials of some settings to the horizon on one device, and gathers their results on the host."""

import itertools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import numpy as np

from jaxbandit.environments.base import LoggedRound
from jaxbandit.policies import Policy
from jaxbandit.simulation.diagnostics import PULLS
from jaxbandit.simulation.job import Job
from jaxbandit.simulation.programs import Played, Stack, compile_programs
from jaxbandit.simulation.result import Replay, Result
from jaxbandit.simulation.trial import Segment


class Player:
    """A job's programs, compiled for one device."""

    def __init__(self, job: Job, device: Any) -> None:
        self.job, self.device, self.x64 = job, device, jax.config.read("jax_enable_x64")
        self.spent: list[Any] = []
        with jax.default_device(device):
            self.env, self.programs = jax.device_put(job.env.bare()), compile_programs(job)

    def play(self, policies: Sequence[Policy], indices: np.ndarray, advance: Callable[[int], None]) -> list[Result]:
        """Return a result for each policy on at most `plan.trials` trials. `advance` is told the steps done."""
        with jax.default_device(self.device), jax.enable_x64(self.x64):  # both are local to a thread
            job, programs, plan = self.job, self.programs, self.job.plan
            groups = [policies[first : first + plan.settings] for first in range(0, len(policies), plan.settings)]
            stacks = [jax.device_put(Stack.of(group, plan.settings)) for group in groups]
            records = [_Record(job, len(group), len(indices)) for group in groups]
            trials = programs.new_trials(
                self.env, np.uint32(job.seed), np.resize(indices, plan.trials).astype(np.int32)
            )
            progress = [programs.begin(self.env, stack, trials, self._spent_progress()) for stack in stacks]
            for first in range(0, job.horizon, plan.length):
                segment = programs.draw(self.env, trials, np.int32(first))
                for (start, stop), i in itertools.product(self._spans(first), range(len(stacks))):
                    span = np.int32(start - first), np.int32(stop - first)
                    progress[i], played = programs.play(stacks[i], progress[i], segment, *span)
                    records[i].add(start, stop, slice(*span), segment, played)
                    if programs.diagnose and stop in job.rounds:
                        records[i].add_diagnostics(stop, programs.diagnose(self.env, trials, progress[i]))
                    advance(len(groups[i]) * len(indices) * (stop - start))
            self.spent.extend(progress)
            return [result for record in records for result in record.results()]

    def _spent_progress(self) -> Any:
        try:
            return self.spent.pop()
        except IndexError:
            return self.programs.blank()

    def _spans(self, first: int) -> Iterator[tuple[int, int]]:
        """The stretches of a segment to play in one call: diagnostics need a halt at each checkpoint."""
        rounds, last = self.job.rounds, min(first + self.job.plan.length, self.job.horizon)
        halts = rounds[(first < rounds) & (rounds < last)].tolist() if self.programs.diagnose else []
        return itertools.pairwise([first, *halts, last])


class _Record:
    """Sums what happens between checkpoints, in float64: a running sum in float32 would drift."""

    def __init__(self, job: Job, settings: int, trials: int) -> None:
        self.job, self.shape = job, (settings, trials, len(job.rounds))
        self.lanes = np.s_[:settings, :trials]  # the rest of a call is padding
        self.regret = np.full(self.shape, np.nan if job.env.replayed else 0.0)
        self.replay = Replay(np.zeros(self.shape), np.zeros(self.shape)) if job.env.replayed else None
        self.confusion: np.ndarray | None = None
        self.diagnostics: dict[str, np.ndarray] = {}

    def add(self, start: int, stop: int, span: slice, segment: Segment, played: Played) -> None:
        rounds, drawn = self.job.rounds, segment.rounds
        arm_count = (drawn.logged if isinstance(drawn, LoggedRound) else drawn.means).shape[-1]
        low, high = np.searchsorted(rounds, [start + 1, stop])
        edges = np.concatenate([[0], rounds[low:high] - start])
        arms = np.asarray(played.arms)[self.lanes][..., span]

        def of_trials(field: Any) -> np.ndarray:
            return np.asarray(field)[: self.shape[1], span]

        def accumulate(total: np.ndarray, each_round: np.ndarray) -> None:
            total[..., low : high + 1] += np.add.reduceat(each_round, edges, axis=-1, dtype=np.float64)

        counted = None
        if isinstance(drawn, LoggedRound) and self.replay:
            counted = of_trials(drawn.kept) & (of_trials(drawn.arm) == arms)
            accumulate(self.replay.matched, counted)
            # Once a policy wants an arm that the log never shows, nothing can tell what it would have earned.
            unknown = ~np.asarray(drawn.logged)[0, 0].take(arms, mode="clip")
            accumulate(self.replay.reward, np.where(unknown, np.nan, counted * of_trials(drawn.reward)))
        else:
            accumulate(self.regret, np.asarray(played.regret)[self.lanes][..., span])
        if self.job.env.labels and not isinstance(drawn, LoggedRound):
            right = of_trials(drawn.means).argmax(-1)
            counts = _cross_counts(right, arm_count, arms, arm_count)
            self.confusion = counts if self.confusion is None else self.confusion + counts
        if PULLS in self.job.diagnostics:
            checkpoint = np.searchsorted(rounds, np.arange(start, stop) + 1) - low
            counts = _cross_counts(checkpoint, high + 1 - low, arms, arm_count, counted)
            self._diagnostic(PULLS, (arm_count,))[:, :, low : high + 1] += counts
        self.last = played

    def add_diagnostics(self, t: int, values: dict[str, Any]) -> None:
        checkpoint = np.searchsorted(self.job.rounds, t)
        for name, value in values.items():
            self._diagnostic(name, value.shape[2:])[:, :, checkpoint] = np.asarray(value)[self.lanes]

    def results(self) -> list[Result]:
        if PULLS in self.diagnostics:
            self.diagnostics[PULLS] = self.diagnostics[PULLS].cumsum(2)
        failures, is_zero = np.asarray(self.last.failures, np.int64), np.asarray(self.last.estimate_is_zero)
        arrays = self.regret.cumsum(2), failures[self.lanes], is_zero[self.lanes], self.confusion, self.diagnostics
        replay = self.replay and Replay(self.replay.matched.cumsum(2).astype(np.int64), self.replay.reward.cumsum(2))
        fields = *arrays, replay, self._weights()
        return [Result(self.job.rounds, *jax.tree.map(operator.itemgetter(i), fields)) for i in range(self.shape[0])]

    def _weights(self) -> np.ndarray | None:
        weights, names = self.last.weights, self.job.env.feature_names
        if weights is None or not names or weights.shape[-1] != len(names):
            return None
        return np.array(weights, np.float32)[self.lanes]

    def _diagnostic(self, name: str, shape: tuple[int, ...]) -> np.ndarray:
        if name not in self.diagnostics:
            self.diagnostics[name] = np.zeros(self.shape + shape)
        return self.diagnostics[name]


def _cross_counts(
    rows: np.ndarray, row_count: int, arms: np.ndarray, arm_count: int, counted: np.ndarray | None = None
) -> np.ndarray:
    """[settings, trials, row_count, arm_count] The rounds of `arms` [settings, trials, rounds], by row and arm."""
    lanes = np.arange(arms[..., 0].size).reshape(*arms.shape[:2], 1)
    cells = ((lanes * row_count + rows) * arm_count + arms).ravel()
    counts = np.bincount(
        cells if counted is None else cells[counted.ravel()], minlength=lanes.size * row_count * arm_count
    )
    return counts.reshape(*arms.shape[:2], row_count, arm_count)
