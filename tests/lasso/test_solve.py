import jax
import numpy as np
import optax
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit

import jaxbandit as jb
from jaxbandit.lasso import solve
from tests.lasso.problems import (
    KINDS,
    assert_solves,
    logistic_reference,
    make_problem,
    objective,
    reference,
    worst_violation,
)

U, V, Y = np.array([1.0, 1, -1, -1]), np.array([1.0, -1, 1, -1]), np.array([3.0, 1, -1, -3])
BASE = np.column_stack([U, V])
NEARLY_SINGULAR = np.array([[1, 1], [1, 1.1]]), np.array([0.0, -1]), 0.001


@pytest.mark.parametrize("shape", [(60, 12), (15, 40), (50, 120)])
@settings(max_examples=80, derandomize=True, deadline=None)
@given(kind=st.sampled_from(KINDS), seed=st.integers(0, 10**6), log_share=st.floats(-4, 0.1))
def test_agrees_with_scikit_learn(shape, kind, seed, log_share):
    X, y = make_problem(kind, *shape, seed)
    alpha = 10**log_share * np.abs(X.T @ y).max() / len(y)
    fit = solve(X, y, alpha)
    assert fit.converged
    assert_solves(X, y, alpha, fit.coef)


@pytest.mark.parametrize("momentum", [True, False])
def test_coefficients_match_where_they_are_unique(momentum):
    X, y = make_problem("correlated", 60, 12, 0)
    expected = reference(X, y, 0.05)
    assert 0 < np.count_nonzero(expected) < 12
    coef = solve(X, y, 0.05, momentum=momentum).coef
    np.testing.assert_allclose(coef, expected, atol=2e-3)
    np.testing.assert_array_equal(coef == 0, expected == 0)


def test_momentum_gets_further_than_ista_in_the_same_steps():
    X, y = make_problem("correlated", 60, 12, 1)
    fista, ista = (solve(X, y, 0.01, max_iterations=8, momentum=momentum).coef for momentum in (True, False))
    assert objective(X, y, 0.01, fista) < objective(X, y, 0.01, ista)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(kind=st.sampled_from(KINDS), seed=st.integers(0, 10**6))
def test_a_penalty_for_each_coordinate_may_be_zero(kind, seed):
    X, y = make_problem(kind, 60, 12, seed)
    alpha = np.random.default_rng(seed).choice([0, 0.01, 0.3], 12) * np.abs(X.T @ y) / 60
    fit = solve(X, y, alpha)
    assert fit.converged
    assert worst_violation(X, y, alpha, fit.coef) <= 1


@pytest.mark.parametrize(("alpha", "least_support"), [(0.2, 3), (0.02, 33), (0.001, 257)])
def test_supports_that_outgrow_each_working_set(alpha, least_support):
    X, y = make_problem("plain", 400, 800, 0)
    fit = solve(X, y, alpha)
    assert fit.converged
    assert np.count_nonzero(fit.coef) >= least_support
    assert worst_violation(X, y, alpha, fit.coef) <= 1


def test_a_warm_start_saves_iterations():
    X, y = make_problem("correlated", 60, 12, 2)
    cold = solve(X, y, 0.05)
    assert solve(X, y, 0.05, start=cold.coef).iterations == 0
    assert 0 < solve(X, y, 0.0499, start=cold.coef).iterations < cold.iterations


@pytest.mark.parametrize(
    ("X", "y", "alpha", "start", "expected"),
    [
        (BASE, Y, 0.5, None, [1.5, 0.5]),
        (np.column_stack([U, 0 * U, V]), Y, 0.5, None, [1.5, 0, 0.5]),
        (np.column_stack([U, 0 * U, V]), Y, 0.5, [0, 7, 0], [1.5, 0, 0.5]),
        (0 * BASE, Y, 0.5, None, [0, 0]),
        (BASE, Y, 0, None, [2, 1]),
        (BASE, Y, 1.99, None, [0.01, 0]),
        (BASE, Y, 2, None, [0, 0]),
        (BASE, Y, 5, [1.5, 0.5], [0, 0]),
        (U[:, None], Y, 0.5, None, [1.5]),
        (BASE, U * V, 0, None, [0, 0]),
    ],
)
def test_small_cases(X, y, alpha, start, expected):
    fit = solve(X, y, alpha, start=start)
    assert fit.converged
    assert fit.coef.shape == (len(expected),)
    np.testing.assert_allclose(fit.coef, expected, rtol=1e-4)


def test_zero_targets_converge_at_once():
    fit = solve(BASE, 0 * Y, 0.5)
    assert (fit.coef.tolist(), bool(fit.converged), int(fit.iterations)) == ([0, 0], True, 0)


def test_each_problem_of_a_batch_gets_what_it_gets_alone():
    hard = np.vstack([NEARLY_SINGULAR[0]] * 2), np.tile(NEARLY_SINGULAR[1], 2), 0.001
    problems = [(BASE, Y, 0.5), (0 * BASE, Y, 0.5), hard]
    together = jax.vmap(solve)(*map(np.array, zip(*problems, strict=True)))
    assert together.converged.all()
    np.testing.assert_allclose(together.coef, [[1.5, 0.5], [0, 0], [9.138, -9.18]], rtol=1e-3)
    assert together.iterations[:2].tolist() == [int(solve(*problem).iterations) for problem in problems[:2]]


def test_opposite_columns():
    w = np.array([1.0, -1, 2, -2])
    X = np.column_stack([w, -w])
    coef = solve(X, 2 * w, 0.5).coef
    assert coef[0] - coef[1] == pytest.approx(1.8, rel=1e-4)
    assert objective(X, 2 * w, 0.5, coef) == pytest.approx(0.95, rel=1e-4)


@pytest.mark.parametrize(("x_unit", "y_unit"), [(1, 1), (1e3, 1), (1e-3, 1), (1, 1e6), (1e-6, 1e-6), (1e6, 1e-4)])
def test_a_nearly_singular_problem_in_any_units(x_unit, y_unit):
    X, y, alpha = NEARLY_SINGULAR
    fit = solve(X * x_unit, y * y_unit, alpha * x_unit * y_unit)
    assert fit.converged
    np.testing.assert_allclose(fit.coef * x_unit / y_unit, [9.138, -9.18], rtol=3e-4)


def test_a_cap_that_comes_too_early_is_reported():
    fit = solve(*NEARLY_SINGULAR, max_iterations=5)
    assert not fit.converged
    assert fit.iterations <= 5


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((BASE, Y, -1), "alpha must not be negative"),
        ((BASE, Y[:3], 1), "shape"),
        ((U, Y, 1), "shape"),
        ((BASE, Y, [1, 1, 1]), "alpha has shape"),
        ((BASE, [1, np.nan, 1, 1], 1), "y holds a value that is not finite"),
    ],
)
def test_bad_input_is_refused(arguments, cause):
    with pytest.raises(jb.InputError, match=cause):
        solve(*arguments)


@pytest.mark.parametrize(("y", "alpha"), [(Y, -1.0), (Y * np.nan, 0.5)])
def test_bad_values_under_jit_do_not_pass_for_a_solution(y, alpha):
    assert not jax.jit(solve)(BASE, y, alpha).converged


def test_float64_follows_jax():
    X, y = make_problem("plain", 60, 12, 3)
    with jax.enable_x64(True):
        coef = solve(X, y, 0).coef
    np.testing.assert_allclose(coef, np.linalg.lstsq(X, y)[0], rtol=1e-11)


def logistic_objective(X, y, alpha, coef):
    logits = X @ np.asarray(coef, float)
    return np.mean(np.logaddexp(0, logits) - y * logits) + alpha * np.abs(coef).sum()


@pytest.mark.parametrize("shape", [(60, 12), (15, 40)])
@settings(max_examples=40, derandomize=True, deadline=None)
@given(kind=st.sampled_from(KINDS), seed=st.integers(0, 10**6), log_share=st.floats(-3, 0))
def test_the_logistic_fit_agrees_with_scikit_learn(shape, kind, seed, log_share):
    X, scores = make_problem(kind, *shape, seed)
    y = (scores > np.median(scores)) * 1.0
    alpha = 10**log_share * np.abs(X.T @ (y - 0.5)).max() / len(y)
    fit = solve(X, y, alpha, link="logistic")
    assert fit.converged
    expected = logistic_objective(X, y, alpha, logistic_reference(X, y, alpha).coef_[0])
    assert logistic_objective(X, y, alpha, fit.coef) <= expected * (1 + 1e-4)
    slope = X.T @ (y - expit(X @ np.asarray(fit.coef, float))) / len(y)
    assert np.all(np.abs(slope) <= 1.001 * alpha + 1e-6 * np.abs(X).mean(0))


@pytest.mark.parametrize("rows", [2, 5])
def test_a_logistic_fit_on_a_few_rows_of_many_columns_converges(rows):
    """Long steps saturate the loss, where it looks flat. They must not pass for progress."""
    rng = np.random.default_rng(rows)
    X, y = rng.normal(size=(40, rows, 90)), rng.integers(2, size=(40, rows)) * 1.0
    for alpha in (0.04, 0.002):
        fits = jax.vmap(lambda X, y, alpha=alpha: solve(X, y, alpha, link="logistic", max_iterations=20_000))(X, y)
        assert fits.converged.all()
        slopes = np.einsum("prd,pr->pd", X, y - expit(np.einsum("prd,pd->pr", X, np.asarray(fits.coef, float)))) / rows
        assert np.abs(slopes).max(1) == pytest.approx(alpha, rel=2e-3)


def test_the_optax_transformation_is_ista():
    X, y = make_problem("plain", 60, 12, 4)
    optimiser = optax.chain(optax.sgd(0.3), jb.lasso.proximal(optax.constant_schedule(0.3), 0.1))

    def step(_, carry):
        gradient = jax.grad(lambda params: optax.l2_loss((X * params["coef"]).sum(1), y).mean())(carry[0])
        updates, state = optimiser.update(gradient, carry[1], carry[0])
        return optax.apply_updates(carry[0], updates), state

    start = {"coef": jax.numpy.ones(12)}
    coef = jax.lax.fori_loop(0, 300, step, (start, optimiser.init(start)))[0]["coef"]
    expected = reference(X, y, 0.1)
    np.testing.assert_allclose(coef, expected, atol=1e-5)
    np.testing.assert_array_equal(coef == 0, expected == 0)


@pytest.mark.parametrize("dtype", [np.float64, np.int64])
def test_columns_are_centred_before_they_are_narrowed(dtype):
    X, y = (BASE + np.array([1.7e9, 0])).astype(dtype), (Y + 3e9).astype(dtype)
    fit, along = solve(X, y, 0.5, fit_intercept=True), jb.lasso.path(X, y, [0.5], fit_intercept=True)
    np.testing.assert_allclose([fit.coef, along.coef[0]], [[1.5, 0.5]] * 2, rtol=1e-4)
    assert fit.converged and np.mean(y - X @ np.float64(fit.coef)) == pytest.approx(fit.intercept, abs=1e-3)
    with pytest.raises(jb.InputError, match="X, in column 0, would lose its differences"):
        solve(X, Y, 0.5)


def test_a_sparse_matrix_is_accepted():
    from scipy import sparse

    for form in sparse.csr_matrix, sparse.coo_array:
        np.testing.assert_allclose(solve(form(BASE), Y, 0.5, fit_intercept=True).coef, [1.5, 0.5], rtol=1e-4)
