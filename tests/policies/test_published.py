"""The numbers of Bastani, Bayati and Khosravi's "Mostly Exploration-Free Algorithms for Contextual Bandits"."""

import functools

import numpy as np
import pytest

import jaxbandit as jb
from jaxbandit import policies

pytestmark = pytest.mark.slow

NAMES = ("greedy", "greedy-first", "oful", "ols-bandit", "bayesian", "prior-free")
# (noise and prior known, intercept): regret after 9820 rounds, as a mean and two standard errors, for each of NAMES.
FINAL_REGRETS = {
    (True, False): [(5.84, 0.19), (5.90, 0.19), (6.48, 0.17), (18.99, 0.57), (9.14, 0.23), (39.83, 1.03)],
    (False, False): [(7.55, 0.27), (7.42, 0.27), (8.47, 0.24), (13.52, 0.28), (15.69, 0.32), (62.22, 1.46)],
    (True, True): [(48.6, 24.6), (12.26, 0.79), (22.34, 1.08), (24.42, 1.06), (15.83, 0.37), (92.26, 1.97)],
    (False, True): [(87.4, 26.0), (19.46, 2.84), (31.15, 1.35), (20.16, 0.54), (25.63, 0.51), (131.57, 2.26)],
}
# The first case, after 1020 rounds.
EARLY_REGRETS = [(5.00, 0.18), (5.05, 0.17), (5.63, 0.16), (13.69, 0.39), (7.46, 0.20), (23.99, 0.49)]
# Warfarin: the share of wrong doses after 1010 and 5520 patients.
ERROR_RATES = {
    "oracle": (0.316, 0.3148),
    "greedy": (0.450, 0.3546),
    "ols-bandit": (0.523, 0.3850),
    "greedy-first": (0.450, 0.3869),
    "bayesian": (0.478, 0.4145),
    "doctors": (0.459, 0.4587),
    "oful": (0.554, 0.4997),
}


def rivals(noise_guess, prior_variance, start=0, least_growth=1e-5):
    return {
        "greedy": policies.Greedy(start=start),
        "greedy-first": policies.GreedyFirst(start=start, least_growth=least_growth),
        "oful": policies.OFUL(delta=0.99, variant="bbk", noise_guess=noise_guess),
        "ols-bandit": policies.OLSBandit(variant="bbk"),
        "bayesian": policies.LinTS(prior_variance=prior_variance, noise_guess=noise_guess),
        "prior-free": policies.LinTS(variant="prior-free", noise_guess=noise_guess),
        "oracle": policies.Oracle(),
        "doctors": policies.Constant(1),
    }


@functools.cache
def synthetic_regrets(name, known, intercept):
    env = jb.environments.PerArm(
        dim=3 + intercept,
        sparsity=3 + intercept,
        noise=0.5,
        spread=0.5**0.5,
        prior="gaussian" if known else "shifted",
        normalise="none",
        intercept=0.2 if intercept else None,
    )
    policy = (rivals(None, 1.0) if known else rivals(100.0, 100.0))[name]
    trials = 1000 if intercept and name == "greedy" else 200  # there, rare trials that abandon an arm make the mean
    result = jb.simulate(env, policy, horizon=9820, trials=trials, checkpoints=[1020], progress=False)
    assert not result.unconverged.any()
    return result.regret


def assert_agrees(regrets, published):
    mean, two_errors = published
    combined_error = np.hypot(regrets.std(ddof=1) / np.sqrt(len(regrets)), two_errors / 2)
    assert regrets.mean() == pytest.approx(mean, abs=4 * combined_error)


@pytest.mark.parametrize(("known", "intercept"), FINAL_REGRETS)
@pytest.mark.parametrize("name", NAMES)
def test_synthetic_regret(name, known, intercept):
    regrets = synthetic_regrets(name, known, intercept)
    assert_agrees(regrets[:, 1], FINAL_REGRETS[known, intercept][NAMES.index(name)])
    if known and not intercept:
        assert_agrees(regrets[:, 0], EARLY_REGRETS[NAMES.index(name)])
    if intercept and name == "greedy":
        assert regrets[:, 1].mean() > synthetic_regrets("greedy-first", known, intercept)[:, 1].mean()


@pytest.mark.parametrize("name", ERROR_RATES)
def test_warfarin_error_rates(name, warfarin_folder):
    env = jb.environments.Warfarin(warfarin_folder / "matrix93.csv", sample="shuffle", scaling="unit-rows", reward=1)
    policy = rivals(1.0, 1.0, start=93, least_growth=1e-20)[name]
    trials = 100 if name == "ols-bandit" else 8  # its early rate is near the edge of the tolerance
    result = jb.simulate(env, policy, horizon=5520, trials=trials, checkpoints=[1010], progress=False)
    early, final = result.regret.mean(0) / result.rounds
    # Fitting as many patients as features can pass a condition number of 10^6, where float32 is a few percent off.
    assert np.mean(result.unconverged > 0) <= 0.05 * (name == "ols-bandit")
    assert early == pytest.approx(ERROR_RATES[name][0], abs=0.02)
    assert final == pytest.approx(ERROR_RATES[name][1], abs=0.002 if name in ("oracle", "doctors") else 0.02)
