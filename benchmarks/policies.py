"""Each policy against the plain NumPy and scikit-learn loop that the tests check it with."""

import multiprocessing
import time
import warnings
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from threadpoolctl import threadpool_limits

import jaxbandit as jb
from jaxbandit.machine import cores
from tests.policies.transcriptions import LOOPS

HORIZONS = {20: 1000, 100: 500, 1000: 200}
SHARED = ("sa-lasso", "dr-lasso", "told-lasso-bandit")
OTHER_KINDS = (
    "sa-lasso",
    "auto",
    "thresholded-lasso",
    "estc",
    "fs-wlasso",
    "l1-ball",
    "mcp-bandit",
    "vbts",
    "rvm-ts",
    "sl-ucb",
)
ARMS, NOISE = 2, 0.5


def loop_seconds(kind, form, dim, link):
    warnings.simplefilter("ignore")
    rng = np.random.default_rng(0)
    beta = np.zeros((ARMS, dim))
    for row in beta:
        row[rng.choice(dim, 5, replace=False)] = rng.random(5)
    extra = {"support-oracle": {"support": [np.flatnonzero(row) for row in beta]}, "told-lasso-bandit": {"sparsity": 5}}
    loop = LOOPS[kind](
        form, ARMS, dim, NOISE, rng, **extra.get(kind, {}), **({"link": link} if link != "linear" else {})
    )
    with threadpool_limits(1):
        start = time.perf_counter()
        for _ in range(HORIZONS[dim]):
            context = rng.standard_normal((ARMS, dim) if form == "shared" else dim)
            arm = loop.act(context)
            mean = context[arm] @ beta[0] if form == "shared" else context @ beta[arm]
            reward = mean + NOISE * rng.standard_normal() if link == "linear" else float(rng.logistic() < mean)
            loop.update(context, arm, reward)
        return time.perf_counter() - start


def policies(options):
    cases = [*((kind, "linear") for kind in LOOPS), ("sa-lasso", "logistic")]
    with ProcessPoolExecutor(cores(), multiprocessing.get_context("spawn")) as pool:
        for kind, link in (case for case in cases if not options.policy or case[0] in options.policy):
            row, form = (
                {"policy": kind + ", logistic" * (link == "logistic")},
                "shared" if kind in SHARED else "per-arm",
            )
            for dim, horizon in HORIZONS.items():
                times = [pool.submit(loop_seconds, kind, form, dim, link) for _ in range(cores())]
                plain = cores() * horizon / np.mean([each.result() for each in times])
                shape = {"correlation": 0} if form == "shared" else {"contexts": "gaussian", "normalise": "none"}
                env = jb.environments.KINDS[form](arms=ARMS, dim=dim, noise=NOISE, link=link, **shape)
                trials = cores() * {20: 128, 100: 32, 1000: 16}[dim]
                speed = jb.simulate(
                    env, jb.policies.KINDS[kind](), horizon=horizon, trials=trials, progress=False
                ).steps_per_second
                row |= {f"d = {dim}": speed, f"ratio at {dim}": speed / plain}
            yield row


def speed(env, policy, horizon, seconds=0.7):
    """Steps per second, with enough trials to take about that long; and the unconverged solves."""
    try:
        result = jb.simulate(env, policy, horizon=horizon, trials=cores(), progress=False)
    except jb.InputError:
        return "too large", 0
    if (repeats := int(seconds / result.simulate_seconds)) > 1:
        result = jb.simulate(env, policy, horizon=horizon, trials=cores() * repeats, progress=False)
    return result.steps_per_second, int(result.unconverged.sum())


def kinds(options):
    """The policies that `policies` has no loop for, at their defaults, and SA Lasso beside them."""
    warnings.simplefilter("ignore")
    for kind in options.policy or OTHER_KINDS:
        timed = {
            f"d = {dim}": speed(jb.environments.Shared(arms=5, dim=dim), jb.policies.KINDS[kind](), horizon=400)
            for dim in HORIZONS
        }
        speeds = {size: each for size, (each, _) in timed.items()}
        yield {"policy": kind, **speeds, "unconverged": sum(count for _, count in timed.values())}


def environments(options):
    """SA Lasso on each synthetic problem, at its default size and with ten times the features."""
    cases = {kind: {"kind": kind} for kind in ("per-arm", "shared", "cube", "hard-instance", "fixed-arms")}
    for setting in (
        *({"contexts": law} for law in ("uniform", "truncated", "elliptical")),
        *({"feature_correlation": 0.5, "feature_pattern": pattern} for pattern in ("equal", "decaying")),
        {"link": "logistic"},
        {"delay": 50},
        {"update_every": 50},
    ):
        cases[", ".join(f"{name} = {value}" for name, value in setting.items())] = {"kind": "shared", **setting}
    warnings.simplefilter("ignore")
    for name, settings in cases.items():
        cls = jb.environments.KINDS[settings.pop("kind")]
        speeds = {dim: speed(cls(dim=dim, **settings), jb.policies.SALasso(0.2), horizon=700)[0] for dim in (130, 1300)}
        yield {"environment": name} | {f"d = {dim}": each for dim, each in speeds.items()}
