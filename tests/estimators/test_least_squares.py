import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxbandit.estimators import LeastSquares, SteadiedLeastSquares
from tests.estimators.fitting import fit_rows, prediction_error, warfarin_sample
from tests.policies.transcriptions import steadied_least_squares

ROWS, DIM = 100, 12
PREFIXES = [1, 2, 3, 5, 7, 8, 11, 12, 13, 20, 50, 100]


def low_rank(rng, angle=None):
    factors = rng.normal(size=(ROWS, 7))
    if angle:
        factors[1] = factors[0] + angle * factors[1]
    return factors @ rng.normal(size=(7, DIM))


def survey(rng):
    """Two sets of indicators, which are collinear, beside a year and an income."""
    indicators = [np.eye(levels)[rng.integers(levels, size=ROWS)] for levels in (3, 7)]
    return np.column_stack([*indicators, rng.normal(2000, 10, ROWS).round(), rng.normal(5e4, 1e4, ROWS).round()])


DESIGNS = {
    "plain": lambda rng: rng.normal(size=(ROWS, DIM)),
    "tiny": lambda rng: 1e-8 * rng.normal(size=(ROWS, DIM)),
    "huge": lambda rng: 1e8 * rng.normal(size=(ROWS, DIM)),
    "columns in many units": lambda rng: rng.normal(size=(ROWS, DIM)) * rng.permutation(np.logspace(-4, 4, DIM)),
    "rows of many sizes": lambda rng: rng.normal(size=(ROWS, DIM)) * 10 ** rng.uniform(-2, 2, (ROWS, 1)),
    "repeated rows": lambda rng: rng.normal(size=(9, DIM))[rng.integers(9, size=ROWS)],
    "repeated and zero columns": lambda rng: rng.normal(size=(ROWS, 6))[:, np.arange(DIM) // 2] * (np.arange(DIM) > 2),
    "low rank": low_rank,
    "low rank in many units": lambda rng: low_rank(rng) * rng.permutation(np.logspace(0, 4, DIM)),
    "low rank with nearly parallel first rows": lambda rng: low_rank(rng, angle=1e-3),
    "survey": survey,
}


def assert_matches_numpy(rows, targets, prefixes, tolerance):
    _, coefs, ranks = jax.device_get(fit_rows(LeastSquares(), rows, targets))
    for n in prefixes:
        expected, _, rank, _ = np.linalg.lstsq(rows[:n], targets[:n], rcond=1e-13)
        assert ranks[n - 1] == rank, f"after {n} rows"
        assert prediction_error(rows, coefs[n - 1], expected) < tolerance, f"after {n} rows"


def condition(rows):
    """Over the directions that the rows span, with the columns' units taken out."""
    values = np.linalg.svd(rows / np.maximum(np.abs(rows).max(0), 1e-300), compute_uv=False)
    return values[0] / values[values > 1e-12 * values[0]].min()


@pytest.mark.parametrize("design", DESIGNS)
def test_the_rank_and_the_solution_of_minimum_norm_are_those_of_float64(design):
    compared = 0
    for seed in range(20):
        rng = np.random.default_rng(seed)
        rows, targets = DESIGNS[design](rng), rng.normal(size=ROWS)
        conditions = np.array([condition(rows[:n]) for n in range(1, ROWS + 1)])
        # Past 10^5 a direction is within rounding of the others. A recursion keeps the error of its worst step.
        prefixes = [n for n in PREFIXES if conditions[n - 1] < 1e5]
        # The targets are pure noise, so errors are in units of the fit's own sampling error.
        assert_matches_numpy(rows, targets, prefixes, tolerance=min(1e-4 + 1e-6 * conditions.max(), 0.05))
        compared += len(prefixes)
    assert compared >= 0.9 * 20 * len(PREFIXES)


@pytest.mark.parametrize("design", ["rows of many sizes", "low rank with nearly parallel first rows", "survey"])
def test_float64_removes_what_error_remains_on_the_hardest_designs(design):
    for seed in range(20):
        rng = np.random.default_rng(seed)
        with jax.enable_x64():
            assert_matches_numpy(DESIGNS[design](rng), rng.normal(size=ROWS), PREFIXES, tolerance=1e-5)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.integers(1, DIM), st.floats(0.1, 1), st.integers(0, 10**6))
def test_sparse_whole_numbers_of_any_rank(rank, density, seed):
    rng = np.random.default_rng(seed)
    factors = rng.integers(-2, 3, (ROWS, rank)) * (rng.random((ROWS, rank)) < density)
    factors[0, 0] = 1
    rows = factors @ rng.integers(1, 4, (rank, DIM)).astype(float)
    assert_matches_numpy(rows, rng.normal(size=ROWS), PREFIXES, tolerance=1e-3)


@pytest.mark.parametrize("estimator", [LeastSquares(), SteadiedLeastSquares()])
def test_rows_of_zeros_teach_nothing(estimator):
    rng = np.random.default_rng(0)
    rows, targets = rng.normal(size=(ROWS, DIM)), rng.normal(size=ROWS)
    rows[:3] = rows[8::10] = 0
    fit, coefs, _ = fit_rows(estimator, rows, targets)
    assert not coefs[:3].any() and getattr(fit, "unconverged", 0) == 0
    np.testing.assert_allclose(coefs[-1], np.linalg.lstsq(rows, targets)[0], atol=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_raw_warfarin_columns_at_every_rank(seed, warfarin_folder):
    assert_matches_numpy(*warfarin_sample(warfarin_folder, seed), [*range(1, 130), 300, 700, 1500], tolerance=2e-3)


def assert_steadied_matches_numpy(rows, targets, prefixes):
    fit, coefs, _ = jax.device_get(fit_rows(SteadiedLeastSquares(), rows, targets))
    assert fit.unconverged == 0
    for n in prefixes:
        assert prediction_error(rows, coefs[n - 1], steadied_least_squares(rows[:n], targets[:n])) < 3e-3, n


@pytest.mark.parametrize("design", ["plain", "tiny", "huge", "repeated rows", "low rank", "low rank in many units"])
def test_steadied_least_squares_is_ridge_until_the_rank_is_full(design):
    for seed in range(5):
        rng = np.random.default_rng(seed)
        assert_steadied_matches_numpy(DESIGNS[design](rng), rng.normal(size=ROWS), PREFIXES)


def test_steadied_least_squares_on_raw_warfarin_columns(warfarin_folder):
    assert_steadied_matches_numpy(*warfarin_sample(warfarin_folder, 0), [*range(1, 130), 300, 700, 1500])


@pytest.mark.parametrize("gap", [1, 0.1, 1e-2, 1e-3, 1e-4, 3e-5, 1e-5, 3e-6])
def test_nearly_equal_columns_are_fitted_rightly_or_counted_as_unconverged(gap):
    for seed in range(20):
        rng = np.random.default_rng(seed)
        rows, targets = rng.normal(size=(ROWS, DIM)), rng.normal(size=ROWS)
        rows[:, 1] = rows[:, 0] + 2 * gap * rows[:, 1]
        fit, coefs, _ = fit_rows(LeastSquares(), rows, targets)
        error = prediction_error(rows, coefs[-1], np.linalg.lstsq(rows, targets)[0])
        assert gap < 0.1 if fit.unconverged else error < 5e-3
